"""Estimates by name, and the table that shows them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .. import _formats
from .._formats import Json
from .burn_in import NOTABLE_WIDENING
from .diagnostics import ChainMean
from .draws import Draws

_MOST_ROWS = 12  # of a repr
_PLAIN_PLACES = range(-8, 6)  # powers of ten at which an error needs no exponent


class Summary(Mapping[str, ChainMean]):
    """A `ChainMean` for each observable by name. Entries of arrays are named like `sizes[3]`.

    Attributes:
        notes: the sentences under the table, such as the device that made the draws.
    """

    def __init__(
        self, estimates: Mapping[str, ChainMean], heading: str = "mean", notes: Sequence[str] = ()
    ) -> None:
        self._estimates, self._heading, self.notes = dict(estimates), heading, tuple(notes)

    def __getitem__(self, name: str) -> ChainMean:
        return self._estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._estimates)

    def __len__(self) -> int:
        return len(self._estimates)

    def to_dict(self) -> dict[str, Json]:
        """Return strict JSON, by observable and field. What is unknown or infinite is None."""
        return {name: _formats.plain(found) for name, found in self.items()}

    def __str__(self) -> str:
        return self._table(list(self))

    def __repr__(self) -> str:
        if len(self) <= _MOST_ROWS:
            return str(self)
        rest = f"… and {len(self) - _MOST_ROWS:,} more, which print shows"
        return f"{self._table(list(self)[:_MOST_ROWS])}\n{rest}"

    def _table(self, names: list[str]) -> str:
        reasons: dict[str, int] = {}
        rows = [("", f"{self._heading} ± error", "tau", "ESS", "R-hat")]
        for name in names:
            found = self[name]
            if found.reason:
                value = f"no estimate ({reasons.setdefault(found.reason, len(reasons) + 1)})"
            else:
                value = _rounded(found.mean, found.error)
            figures = _tau(found), f"{found.ess:,.0f}", f"{found.r_hat:.3f}"
            tau, ess, r_hat = (text.replace("nan", "–") for text in figures)
            rows.append((name, value, tau, ess, r_hat))
        footnotes = [f"({number}) {reason}" for reason, number in reasons.items()]
        return "\n".join([_formats.table(rows), *footnotes, *self.notes])


class Derivatives(NamedTuple):
    """The derivatives of the means in `p` and in `q`, each a `Summary`."""

    p: Summary
    q: Summary

    def to_dict(self) -> dict[str, Json]:
        """Return strict JSON, by parameter, observable and field."""
        return {"p": self.p.to_dict(), "q": self.q.to_dict()}

    def __str__(self) -> str:
        return f"{self.p}\n\n{self.q}"

    def __repr__(self) -> str:
        return f"{self.p!r}\n\n{self.q!r}"


def notes_on(runs: Sequence[Draws]) -> list[str]:
    """Return what a reader of a table should know about the runs behind it."""
    notes = []
    if any(run.design.fresh for run in runs):
        notes.append("Each chain has its own disorder, and errors are taken across the chains.")
    widening = max(
        (run.burn_in.widening for run in runs if run.burn_in and not run.veto), default=1
    )
    if widening > NOTABLE_WIDENING:
        notes.append(
            f"Errors are widened at least {widening:.1f} times, because the burn-in lingered in a "
            "phase that the draws seldom visit."
        )
    if devices := sorted({run.device for run in runs if run.device}):
        notes.append(f"Sampled on {' and '.join(devices)}.")
    return notes


def _tau(found: ChainMean) -> str:
    if math.isinf(found.tau_error):
        return f"≥ {found.tau:,.1f}"
    if not found.tau_error > 0:
        return f"{found.tau:,.1f}"
    decimals = 2 if found.tau_error < 0.1 else 1
    return f"{found.tau:,.{decimals}f} ± {found.tau_error:,.{decimals}f}"


def _rounded(mean: float, error: float) -> str:
    """Show two digits of the error, and the mean to the same place."""
    place = math.floor(math.log10(error)) - 1
    if place in _PLAIN_PLACES:
        return " ± ".join(f"{round(x, -place):,.{max(-place, 0)}f}" for x in (mean, error))
    digits = math.floor(math.log10(max(abs(mean), error))) - place
    return f"{mean:.{digits}e} ± {error:.1e}"
