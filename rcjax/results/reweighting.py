"""Means at other values of p and q than those that were run."""

from typing import TypeAlias

import numpy as np
import xarray as xr

from .. import _checks
from .diagnostics import ChainMean
from .draws import Draws, Names
from .points import points_of
from .pools import Pool, Weighted
from .summary import Summary, notes_on

Runs: TypeAlias = xr.Dataset | list[xr.Dataset] | tuple[xr.Dataset, ...]

_POOLED_AXES = ("p", "beta", "lam", "q", "dynamics")
_OF_THE_GRAPH = ("n", "num_vertices", "num_edges", "edge_tails", "edge_heads", "wiring")


def reweight(
    run: Runs, p: float | None = None, q: float | None = None, *, names: Names = None
) -> Summary:
    """Return what `rc.summarize` gives, at nearby parameters.

    Where the draws overlap too little with the model asked for, the mean is NaN and `reason` says
    so. An observable must not itself involve p or q, and one that may involve colours keeps its q.

    Args:
        run: draws as from `rc.sample`, or a list or a scan of runs on one graph, used together.
        p: by default the run's. On the complete graph it is lam / n.
        q: by default the run's.
        names: the variables; by default all but those along edges, vertices or colours.
    """
    point = weighted(runs_of(run), p, q)
    first, *others = point.runs
    means = {}
    for name, label, index in first.entries(names):
        if obstacle := point.obstacle(name):
            means[label] = ChainMean(reason=obstacle)
        elif names is not None or all(name in other for other in others):
            means[label] = point.mean([each.entry(name, index) for each in point.runs])
    return Summary(means, notes=notes_on(point.runs))


def runs_of(given: Runs) -> list[Draws]:
    """Return the runs in a Dataset, a scan or a list, which must all be on one graph."""
    runs = []
    for dataset in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(dataset, xr.Dataset):
            raise TypeError(f"a run must be an xarray Dataset, got {type(dataset).__name__}")
        if "done" not in dataset.coords:
            runs.append(Draws(dataset))
            continue
        for axis, size in dataset["done"].sizes.items():
            if size > 1 and axis not in _POOLED_AXES:
                raise ValueError(f"the scan's runs differ in {axis}: select one value with .sel")
        runs += [Draws(point) for _, point in points_of(dataset)]
    if not runs:
        raise ValueError("there are no finished runs to use")
    if any(run.design.fresh for run in runs):
        raise ValueError(
            "a disorder average cannot be reweighted, since each chain has its own model: "
            "run at the parameters that you want"
        )
    if len({run.facts.get("field", 0) for run in runs}) > 1:
        raise ValueError("the runs differ in field: reweighting moves only p and q")
    for name in _OF_THE_GRAPH:
        values = [run.facts[name] for run in runs if name in run.facts]
        if not all(np.array_equal(values[0], value) for value in values):
            raise ValueError(f"the runs must be on one graph, but they differ in {name}")
    return runs


def weighted(runs: list[Draws], p: float | None, q: float | None) -> Weighted:
    """Return the runs' draws as they stand for p and q. None means the value that all share."""
    ps, qs = [run.p for run in runs], [np.asarray(run.q) for run in runs]
    at_p = _shared("p", ps) if p is None else _one_number("p", p, 1)
    at_q = _shared("q", qs) if q is None else _one_number("q", q, np.inf)
    moves_p = not all(np.array_equal(at_p, own) for own in ps)
    return Weighted(pooled(runs, moves_p, any(at_q != own for own in qs)), at_p, float(at_q))


def pooled(runs: list[Draws], moves_p: bool, moves_q: bool) -> Pool:
    """Return the pool of runs that can be reweighted in these parameters."""
    for run in runs:
        if moves_p and (run.p.ndim or run.p in (0, 1)):
            raise ValueError("reweighting in p needs runs with one p, strictly between 0 and 1")
        if moves_p and "open_edges" not in run:
            raise ValueError("reweighting in p needs open_edges, which the run did not record")
        if moves_q and (obstacle := run.obstacle_in_q("clusters")):
            raise ValueError(f"the run cannot be reweighted in q. It is {obstacle}")
    return Pool(runs, moves_p, moves_q)


def _shared(name: str, values: list[np.ndarray]) -> np.ndarray:
    if not all(np.array_equal(values[0], value) for value in values):
        raise ValueError(f"the runs differ in {name}: pass the {name} that you want")
    return values[0]


def _one_number(name: str, value: float, most: float) -> np.ndarray:
    number = np.asarray(_checks.real(name, value, 0, most, strict=True))
    if number.ndim:
        raise ValueError(f"{name} must be one number, got shape {number.shape}")
    return number
