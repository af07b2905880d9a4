"""The result of any job that waits for an event: coupling, meeting, escape or arrival."""

import functools
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from .. import _checks, _formats
from .._formats import Json
from . import exponential, gumbel
from .exponential import ExponentialFit
from .gumbel import GumbelFit
from .points import as_run
from .survival import Estimate, LifeTable, Survival, check_chance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EVENTS = ("coalesced", "escaped", "arrived")
_QUANTILES = {"median": 0.5, "90% quantile": 0.9, "99% quantile": 0.99}


class PassageTimes:
    """Independent waiting times, some perhaps censored, and their statistics.

    No statistic takes a censored time for an event. All rest on the Kaplan–Meier estimate, so
    those of a partial run do not favour the quick replicas.

    Args:
        dataset: a run's Dataset, or one point selected from the Dataset of `rc.scan`.

    Attributes:
        dataset: all that the run recorded, with its parameters in `attrs`.
        times: for each replica, the time of its event, or else the time that it has run.
        coalesced, escaped, arrived: whether the event happened. A result has the one that suits
            its job, and `event` is its name.
        kind, unit: what the times are, and what they count.
    """

    coalesced: np.ndarray
    escaped: np.ndarray
    arrived: np.ndarray

    def __init__(self, dataset: xr.Dataset) -> None:
        events = [name for name in EVENTS if name in dataset]
        if "times" not in dataset or not events or dataset["times"].ndim != 1:
            raise ValueError(
                "the Dataset must hold the times of one run, with coalesced, escaped or arrived: "
                "from a scan, select one point"
            )
        if dataset.attrs.get("kind") == "scan":
            dataset = as_run(dataset)
            dataset["times"] = dataset["times"].astype(np.int64)  # a partial scan pads with NaN
        self.dataset = dataset
        self.times: np.ndarray = dataset["times"].values
        self.event = events[0]
        self._happened = np.asarray(dataset[self.event].values, bool)
        self.unit = dataset.attrs.get("unit", "steps")
        self.kind = dataset.attrs.get("kind", "times")
        setattr(self, self.event, self._happened)

    @functools.cached_property
    def _table(self) -> LifeTable:
        return LifeTable(self.times, self._happened)

    @property
    def censored(self) -> int:
        """The number of replicas whose event has not happened."""
        return int((~self._happened).sum())

    @property
    def partial(self) -> bool:
        """Whether the run was stopped before every replica had its event or reached the budget."""
        return bool(self.dataset.attrs.get("partial", 0))

    @property
    def tail_start(self) -> int:
        """The time from which `tail_rate` measures: the last k^(2/3) of k events come after it."""
        return self._table.tail_start()

    def mean(self, confidence: float = 0.95) -> Estimate:
        """Return the mean time. With any replica censored it is only a lower bound."""
        return self._table.mean(confidence)

    def quantile(self, level: float, confidence: float = 0.95) -> Estimate:
        """Return the least t with P(T ≤ t) ≥ level. Beyond the data it is only a lower bound."""
        return self._table.quantile(level, confidence)

    def survival(self, confidence: float = 0.95) -> Survival:
        """Return P(T > t) at each distinct time, with a pointwise confidence band."""
        return self._table.curve(confidence)

    def tail_rate(self, confidence: float = 0.95, *, start: int | None = None) -> Estimate:
        """Return r in P(T > t) ∝ exp(−r t), from the times past `start`, by default `tail_start`.

        With censored replicas it is the rate before the budget, which later decay need not keep.
        """
        start = self.tail_start if start is None else _checks.integer("start", start)
        return self._table.tail_rate(start, confidence)

    def gumbel(self, confidence: float = 0.95) -> GumbelFit:
        """Fit a Gumbel law and test the fit.

        Raises:
            ValueError: with fewer than 50 events, too few distinct times, or a partial run.
        """
        return gumbel.fit(self._table, check_chance("confidence", confidence))

    def exponential(self, confidence: float = 0.95) -> ExponentialFit:
        """Fit an exponential law, which escapes over a high barrier follow, and test the fit.

        Raises:
            ValueError: with fewer than 50 events, too few distinct times, or a partial run.
        """
        return exponential.fit(self._table, check_chance("confidence", confidence))

    @property
    def law(self) -> str:
        """The law that `summary` and `plot` compare the times with: "exponential" or "Gumbel"."""
        return "exponential" if self.event == "escaped" else "Gumbel"

    def fit(self, confidence: float = 0.95) -> ExponentialFit | GumbelFit:
        """Return `exponential` for escape times, and `gumbel` for all others."""
        return (self.exponential if self.law == "exponential" else self.gumbel)(confidence)

    def summary(self, confidence: float = 0.95) -> str:
        """Describe the run and its statistics. `print` shows this too."""
        lines = [self._heading()]
        if self.dataset.attrs.get("remark"):
            lines.append(str(self.dataset.attrs["remark"]))
        rows = {self.event: self.census(), **self._rows(confidence)}
        lines.append(_formats.table(rows.items(), "<", indent=2))
        lines.append(f"Brackets are {100 * confidence:g}% confidence intervals.")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        rows = [(self.event, self.census()), ("mean", _described_mean(self.mean()))]
        brief = _formats.table(rows, "<", indent=2)
        return f"{self._heading()}\n{brief}\nBrackets are at 95%; summary() tells more."

    def _heading(self) -> str:
        attrs, count = self.dataset.attrs, len(self.times)
        replicas = self._replica if count == 1 else f"{self._replica}s"
        parts = [f"{self.kind} of {count:,} {replicas}", f"in {self.unit}"]
        if "engine" in attrs:
            parts.append(f"{attrs['engine']} engine")
        if "device" in attrs:
            parts.append(f"on {attrs['device']}")
        return ("PARTIAL " if self.partial else "") + ", ".join(parts)

    @property
    def _replica(self) -> str:
        return str(self.dataset["times"].dims[0])

    def census(self) -> str:
        """Say how many replicas had their event, and what became of the rest."""
        census = f"{len(self.times) - self.censored:,} of {len(self.times):,}"
        if self.partial:
            waiting = len(self.times) - self._table.size
            return f"{census}; {self.censored - waiting:,} censored, {waiting:,} not started"
        if self.censored:
            return f"{census}; {self.censored:,} censored at the budget of {self.times.max():,}"
        return census

    def _rows(self, confidence: float) -> dict[str, str]:
        rows = {"mean": _described_mean(self.mean(confidence))}
        rows |= {name: str(self.quantile(level, confidence)) for name, level in _QUANTILES.items()}
        rate = self.tail_rate(confidence)
        beyond = f"  beyond {self.tail_start:,}" if rate.value > 0 else ""
        rows["tail decay rate"] = f"{rate}{beyond}"
        try:
            fit = self.fit(confidence)
        except ValueError as reason:
            return rows | {f"{self.law} fit": f"none: {reason}"}
        verdict = "rejected" if fit.p_value < 1 - confidence else "not rejected"
        test = f"χ² = {fit.chi_square:.1f} on {fit.degrees_of_freedom} degrees of freedom"
        for name, value in fit._asdict().items():
            if isinstance(value, Estimate):
                rows[f"{self.law} {name}"] = str(value)
        return rows | {f"{self.law} fit": f"{verdict}: {test}, p-value {fit.p_value:.2g}"}

    def to_dict(self, confidence: float = 0.95) -> dict[str, Json]:
        """Return the run's scalar parameters and its statistics as strict JSON.

        What is unknown or infinite, such as the upper limit of a censored mean, is None.
        """
        scalars = {name: value for name, value in self.dataset.attrs.items() if not np.ndim(value)}
        entries = scalars | self._statistics(confidence)
        return {name: _formats.plain(value) for name, value in entries.items()}

    def _statistics(self, confidence: float) -> dict[str, object]:
        fits: dict[str, object] = {}
        for fit in (self.gumbel, self.exponential) if self.law == "exponential" else (self.gumbel,):
            try:
                fits[fit.__name__] = fit(confidence)
            except ValueError as reason:
                fits[fit.__name__] = {"declined": str(reason)}
        return {
            "partial": self.partial,
            f"{self._replica}s": len(self.times),
            self.event: len(self.times) - self.censored,
            "censored": self.censored,
            "confidence": confidence,
            "mean": self.mean(confidence),
            "quantiles": {level: self.quantile(level, confidence) for level in _QUANTILES.values()},
            "tail_rate": self.tail_rate(confidence)._asdict() | {"start": self.tail_start},
            **fits,
        }

    def estimates(self, confidence: float = 0.95) -> dict[str, Estimate]:
        """Return the estimates that `rc.scan` tabulates for each point, by name."""
        return {"mean_time": self.mean(confidence), "median_time": self.quantile(0.5, confidence)}

    def curves(self, confidence: float = 0.95) -> dict[str, Survival]:
        """Return the survival curves that `plot` draws, by label. The times' own comes first."""
        return {self.kind.removesuffix("s"): self.survival(confidence)}

    def plot(self, confidence: float = 0.95, *, title: str | None = None) -> "Figure":
        """Draw the law of the times and their survival curve, as `rc.plot.passage_times` does."""
        from ..plot.passage import passage_times

        return passage_times(self, confidence, title=title)


def _described_mean(mean: Estimate) -> str:
    return f"{mean}  (a lower bound only)" if mean.lower_bound and mean.value > 0 else str(mean)
