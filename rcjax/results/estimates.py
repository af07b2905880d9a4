"""Means of recorded observables, and their derivatives in p and q, with honest errors."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from .. import _formats
from .._formats import Json
from .diagnostics import ChainMean, estimate

# If one of these shows that the chains have not mixed, no other observable is believed either.
_WITNESSES = ("open_edges", "clusters", "largest_cluster", "largest_class")
_COLOURLESS = (
    *("open_edges", "clusters", "largest_cluster", "second_cluster", "large_vertices"),
    *("second_moment", "fourth_moment", "boundary_connected", "configuration"),
)
_OF_COLOURS = ("largest_class", "magnetisation", "colours", "counts")
_MOST_ROWS = 12  # of a repr
_LONG_DIMS = {"edge", "vertex", "colour"}


class Summary(Mapping[str, ChainMean]):
    """A `ChainMean` for each observable by name. Entries of arrays are named like `sizes[3]`."""

    def __init__(
        self, estimates: Mapping[str, ChainMean], heading: str = "mean", device: str | None = None
    ) -> None:
        self._estimates, self._heading, self.device = dict(estimates), heading, device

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
            figures = f"{found.tau:,.1f}", f"{found.ess:,.0f}", f"{found.r_hat:.3f}"
            tau, ess, r_hat = (text.replace("nan", "–") for text in figures)
            rows.append((name, value, tau, ess, r_hat))
        notes = [f"({number}) {reason}" for reason, number in reasons.items()]
        if self.device:
            notes.append(f"Sampled on {self.device}.")
        return "\n".join([_formats.table(rows), *notes])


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


def summarize(dataset: xr.Dataset, names: str | Sequence[str] | None = None) -> Summary:
    """Return each observable's mean, Monte Carlo error, autocorrelation time, ESS and R-hat.

    If the chains disagree, drift, are frozen or are too short, the mean and the error are NaN and
    `reason` says why.

    Args:
        dataset: draws over (chain, draw), as from `rc.sample` or `rc.mean_field.sample`.
        names: the variables; by default all but those along edges, vertices or colours.
    """
    draws = _Draws(dataset)
    means = {label: draws.mean(series) for _, label, series in draws.entries(names)}
    return Summary(means, device=dataset.attrs.get("device"))


def derivatives(dataset: xr.Dataset, names: str | Sequence[str] | None = None) -> Derivatives:
    """Return the derivatives of each mean in p and in q, with errors, from the same draws.

    They are Cov(f, open edges) / (p (1 − p)) and Cov(f, clusters) / q, for an observable f that
    does not itself involve p or q. There is none in q for observables that may involve colours,
    such as those added to a run with colours afterwards. With one p per edge, that in p moves them
    all equally and needs `configurations=True`. On the complete graph p is lam / n.
    The result's `.p[name]` and `.q[name]` are estimates as from `rc.summarize`.

    Args:
        dataset: draws as from `rc.sample` or `rc.mean_field.sample`, with their attributes.
        names: the variables; by default all but those along edges, vertices or colours.
    """
    draws = _Draws(dataset)
    # One point of a scan has some of its parameters as coordinates.
    given = dataset.attrs | {name: at.item() for name, at in dataset.coords.items() if not at.ndim}
    if "q" not in given or not ("p" in given or {"lam", "n"} <= set(given)):
        raise ValueError("the dataset has lost its attributes p and q: copy them from the run")
    p = np.asarray(given["p"] if "p" in given else given["lam"] / given["n"])
    scores = {"p": _score_of_p(draws.dataset, p), "q": _score_of_q(draws.dataset, given["q"])}
    coloured = any(name in dataset and dataset[name].count() for name in _OF_COLOURS)
    colourless = [*_COLOURLESS, *given.get("colourless_observables", "").split(", ")]
    found: dict[str, dict[str, ChainMean]] = {"p": {}, "q": {}}
    for name, label, series in draws.entries(names):
        own = draws.mean(series)
        for parameter, score in scores.items():
            if parameter == "q" and coloured and name not in colourless:
                slope = ChainMean(reason="undefined: it may involve colours, which need a whole q")
            elif isinstance(score, str) or own.reason:
                slope = ChainMean(reason=score if isinstance(score, str) else own.reason)
            else:
                # The error of a covariance is, to first order, that of the mean of these products.
                slope = draws.mean((series - np.float64(own.mean)) * (score - score.mean()))
            found[parameter][label] = slope
    return Derivatives(Summary(found["p"], "d mean/dp"), Summary(found["q"], "d mean/dq"))


def _score_of_p(dataset: xr.Dataset, p: np.ndarray) -> np.ndarray | str:
    """Return the derivative of each draw's log weight, up to a constant, or why there is none."""
    if ((p == 0) | (p == 1)).any():
        return "undefined: the covariance needs every p strictly between 0 and 1"
    if len(np.unique(p)) > 1:
        if "configuration" not in dataset:
            return "not recorded: with one p per edge, sample with configurations=True"
        is_open = dataset.configuration.transpose("chain", "draw", "edge").values
        return np.einsum("cde,e->cd", is_open, 1 / (p * (1 - p)))
    if "open_edges" not in dataset or not p.size:
        return "not recorded: the derivative in p needs open_edges"
    return dataset.open_edges.values / (p * (1 - p)).flat[0]


def _score_of_q(dataset: xr.Dataset, q: float) -> np.ndarray | str:
    if "clusters" not in dataset:
        return "not recorded: the derivative in q needs clusters"
    return dataset.clusters.values / q


class _Draws:
    """The complete draws of a Dataset, and whether its chains can be believed at all."""

    def __init__(self, dataset: xr.Dataset) -> None:
        if not isinstance(dataset, xr.Dataset):
            raise TypeError(f"dataset must be an xarray Dataset, got {type(dataset).__name__}")
        if "draw" not in dataset.dims:
            raise ValueError("the dataset has no dimension draw: pass the result of rc.sample")
        if "chain" not in dataset.dims:
            own = {
                name: dataset[name].values[None]
                for name in ("start", "recorded")
                if name in dataset
            }
            dataset = dataset.expand_dims("chain").assign_coords(
                {name: ("chain", value) for name, value in own.items()}
            )
        if any(dataset[name].ndim > 2 for name in _WITNESSES if name in dataset):
            raise ValueError("the dataset holds several runs: select one with .sel")
        if not dataset.sizes["chain"]:
            raise ValueError("the dataset has no chains: select at least one")
        if "start" not in dataset.coords:
            dataset = dataset.assign_coords(start=("chain", np.zeros(dataset.sizes["chain"])))
        self.dataset = _complete(dataset).transpose("chain", "draw", ...)
        self.starts = self.dataset.start.values
        self.independent = dataset.attrs.get("dynamics") == "perfect"
        self.veto = None
        for name in () if self.independent else _WITNESSES:
            if name in dataset and estimate(self.dataset[name].values, self.starts).unmixed:
                self.veto = f"chains disagree: {name} shows that they have not mixed"
                break

    def entries(self, names: str | Sequence[str] | None) -> Iterator[tuple[str, str, np.ndarray]]:
        """Yield each number that is drawn: its variable's name, its own name, and its series."""
        drawn = {
            str(name): variable
            for name, variable in self.dataset.items()
            if {"chain", "draw"} <= set(variable.dims)
        }
        if names is None:
            names = [name for name in drawn if not _LONG_DIMS & set(drawn[name].dims)]
        for name in [names] if isinstance(names, str) else names:
            if name not in drawn:
                raise ValueError(f"the dataset has no draws of {name!r}: it has {', '.join(drawn)}")
            values = drawn[name].values
            for index in np.ndindex(values.shape[2:]):
                yield name, f"{name}{list(index) or ''}", values[:, :, *index]

    def mean(self, series: np.ndarray) -> ChainMean:
        """Return the estimate of a series over (chain, draw)."""
        found = estimate(series, self.starts, self.independent)
        return found.withheld(self.veto) if self.veto and not found.unmixed else found


def _complete(dataset: xr.Dataset) -> xr.Dataset:
    """Cut a partial run to its largest block of chains and draws that has every start in it."""
    if "recorded" not in dataset.coords:
        return dataset
    lengths = (dataset.draw < dataset.recorded).sum("draw").values
    starts = dataset.start.values
    most = min(lengths[starts == start].max() for start in np.unique(starts))
    options = np.sort(np.minimum(lengths, most))[::-1]
    length = options[np.argmax(options * np.arange(1, len(options) + 1))]
    return dataset.isel(chain=lengths >= length, draw=slice(length))


def _rounded(mean: float, error: float) -> str:
    """Show two digits of the error, and the mean to the same place."""
    place = math.floor(math.log10(error)) - 1
    if -8 <= place <= 5:
        return " ± ".join(f"{round(x, -place):,.{max(-place, 0)}f}" for x in (mean, error))
    digits = math.floor(math.log10(max(abs(mean), error))) - place
    return f"{mean:.{digits}e} ± {error:.1e}"
