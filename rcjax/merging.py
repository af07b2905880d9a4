"""One result from independent runs of one job."""

import itertools
import os
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
import xarray as xr

from .calls import tree_samples
from .ensemble import hosts, store
from .ensemble.jobs import draws, heads
from .loading import presented
from .results import grid, mixing, rare, sizes
from .results.density import DensityOfStates
from .results.mixing import MixingProfile
from .results.passage import EVENTS, PassageTimes
from .results.points import points_of

Path: TypeAlias = str | os.PathLike[str]
WithDataset: TypeAlias = PassageTimes | MixingProfile | DensityOfStates | rare.RareEscape
Result: TypeAlias = WithDataset | xr.Dataset | np.ndarray | jax.Array

# Attributes that do not decide the law of a replica. So are those that end in "_version".
_INCIDENTAL = {
    *("seed", "key", "budget", "partial", "engine", "device", "remark", "burn_in_witness"),
    "confidence",  # at which a mixing profile was first shown
    "periods",  # the edges say which graph it is
    "horizon",  # a rare escape's pilot chooses it, and any that it chooses is long enough
}
_MERGED = "merged "  # before the kind of draws, which are saved just as they are returned
_PERFECT = "perfect samples"


def merge(results: Iterable[Result | Path], *, out: Path | None = None) -> Result:
    """Return one result with the replicas of independent runs of one job, each counted once.

    A replica is known by its run's seed and its number there, which the result keeps as the
    coordinates `source_seed` and `source_index`. One that occurs twice is taken from the run in
    which it went further, with a warning.

    Args:
        results: waiting times, mixing profiles, rare escapes, densities of states, draws, perfect
            or tree samples, or scans over one grid; or their files.
        out: a new netCDF file for the result, which `rc.load` reads.
    """
    if isinstance(results, str | os.PathLike | Result):
        raise TypeError("results must be a list of results or of paths, such as [first, second]")
    runs = [_dataset(result) for result in results]
    if not runs:
        raise ValueError("results is empty: there is nothing to merge")
    kinds = sorted({run.attrs["kind"] for run in runs})
    if len(kinds) > 1:
        raise ValueError(f"the results must be of one kind, but are {' and '.join(kinds)}")
    merged = _merged_scans(runs) if kinds == ["scan"] else _merged(runs)
    if out is not None:
        hosts.on_first(lambda: _save(merged, out))
    return _presented(merged)


def _dataset(result: Result | Path) -> xr.Dataset:
    """Return any result as a Dataset with its `kind`."""
    if isinstance(result, str | os.PathLike):
        result, _ = store.read(result)
        if "draw" in result.dims and "elapsed" in result.coords and "done" not in result.coords:
            result = draws.present(result)
    if isinstance(result, WithDataset):
        result = result.dataset
    if isinstance(result, np.ndarray | jax.Array) and result.dtype == bool and result.ndim == 2:
        kind = _PERFECT if isinstance(result, np.ndarray) else tree_samples.KIND
        configurations = {"configuration": (("sample", "edge"), np.asarray(result))}
        finished = {"finished": ("sample", np.ones(len(result), bool))}
        return xr.Dataset(configurations, finished, {"kind": kind, "partial": 0})
    if not isinstance(result, xr.Dataset) or "kind" not in result.attrs:
        raise TypeError(
            "each result must be waiting times, draws, perfect samples, a scan or a path, with "
            f"the attributes that its run gave it; got {type(result).__name__}"
        )
    if "done" in result.coords and not result["done"].ndim:
        ((_, result),) = points_of(result)
    return result.assign_attrs(kind=result.attrs["kind"].removeprefix(_MERGED))


def _presented(merged: xr.Dataset) -> Any:
    return merged if "draw" in merged.dims else presented(merged)


def _merged(runs: list[xr.Dataset]) -> xr.Dataset:
    dim = next((dim for dim in ("chain", "pair", "sample") if dim in runs[0].dims), None)
    if dim is None:
        raise ValueError("the results have no chains, pairs or samples to merge")
    if runs[0].attrs["kind"] in (_PERFECT, tree_samples.KIND):
        if not all(run["finished"].all() for run in runs):
            raise ValueError("a run has unfinished samples: resume it before merging")
        if not all(_has_sources(run) for run in runs):
            return _merged_arrays(runs)
    runs = sizes.in_one_form([heads.as_coordinate(run) for run in runs], dim)
    attrs = _shared_attributes(runs)
    runs = _without_repeats([_with_sources(run, dim) for run in runs], dim)
    attrs["budget"] = max(run.attrs["budget"] for run in runs)
    attrs["partial"] = max(run.attrs["partial"] for run in runs)
    if "draw" in runs[0].dims:
        attrs["kind"] = _MERGED + attrs["kind"]
        runs = _equally_long(runs)
        attrs["partial"] = int("recorded" in runs[0].coords)
    else:
        _check_censoring(runs, attrs["budget"])
    if attrs["kind"] == mixing.KIND:
        runs = mixing.equally_long(runs)

    shared = set.intersection(*(set(run.coords) for run in runs))
    summed = [name for name in runs[0] if dim not in runs[0][name].dims]
    parts = [run.drop_vars([*summed, *(set(run.coords) - shared)]) for run in runs]
    merged = xr.concat(parts, dim, data_vars="all", coords="minimal", compat="equals", join="exact")
    merged = merged.assign({name: sum(run[name] for run in runs) for name in summed})
    merged = merged.assign_coords({dim: np.arange(merged.sizes[dim])}).drop_encoding()
    merged.attrs = attrs
    return heads.as_attribute(merged)


def _shared_attributes(runs: Sequence[xr.Dataset]) -> dict:
    """Return the attributes of the whole, having checked that the runs answer one question."""
    attrs = {}
    for name in dict.fromkeys(itertools.chain(*(run.attrs for run in runs))):
        values = [run.attrs.get(name, "missing") for run in runs]
        others = [value for value in values if not np.array_equal(values[0], value)]
        if not others:
            attrs[name] = values[0]
        elif name in ("engine", "device"):
            known = (str(run.attrs[name]).split(" and ") for run in runs if name in run.attrs)
            attrs[name] = " and ".join(sorted(set(itertools.chain(*known))))
        elif name not in _INCIDENTAL and not name.endswith("_version"):
            shown = "" if np.ndim(values[0]) else f" ({values[0]} and {others[0]})"
            raise ValueError(f"the results are not runs of one job: they differ in {name}{shown}")
    if any(set(run.data_vars) != set(runs[0].data_vars) for run in runs):
        raise ValueError("the results hold different variables: select the same ones in each")
    return {name: value for name, value in attrs.items() if name not in ("seed", "key")}


def _has_sources(run: xr.Dataset) -> bool:
    return "source_seed" in run.coords or "key" in run.attrs or "seed" in run.attrs


def _with_sources(run: xr.Dataset, dim: str) -> xr.Dataset:
    """Label each replica with its run's seed and its number in that run."""
    if "source_seed" in run.coords:
        return run
    if not _has_sources(run) or len(np.unique(run[dim])) < run.sizes[dim]:
        raise ValueError(
            f"a result has lost its seed or repeats a {dim}'s number, as after xr.concat: "
            "merge the runs themselves"
        )
    high, low = map(int, run.attrs["key"]) if "key" in run.attrs else (0, int(run.attrs["seed"]))
    seeds = np.full(run.sizes[dim], high << 32 | low, np.uint64)
    return run.assign_coords(source_seed=(dim, seeds), source_index=(dim, run[dim].values))


def _without_repeats(runs: list[xr.Dataset], dim: str) -> list[xr.Dataset]:
    """Keep each replica where it went furthest, or else in the largest run that has it."""
    counts = np.array([run.sizes[dim] for run in runs])
    seeds = np.concatenate([run["source_seed"].values for run in runs])
    indices = np.concatenate([run["source_index"].values for run in runs])
    progress = np.concatenate([_progress(run, dim) for run in runs])
    order = np.lexsort((-counts.repeat(counts), -progress, indices, seeds))
    again = (np.diff(seeds[order]) == 0) & (np.diff(indices[order]) == 0)
    kept = np.ones(len(order), bool)
    kept[order[1:][again]] = False
    if kept.all():
        return runs
    warnings.warn(
        f"{again.sum():,} {dim}s occur more than once, and count once each: "
        "independent runs need different seeds",
        stacklevel=4,
    )
    masks = np.split(kept, counts.cumsum()[:-1])
    for run, mask in zip(runs, masks, strict=True):
        summed = [str(name) for name in run if dim not in run[name].dims]
        if summed and mask.any() and not mask.all():
            raise ValueError(
                f"two results share some {dim}s, whose part in the sum {summed[0]} is not "
                "recorded: leave one of them out"
            )
    return [run.isel({dim: mask}) for run, mask in zip(runs, masks, strict=True) if mask.any()]


def _progress(run: xr.Dataset, dim: str) -> np.ndarray:
    for name in "elapsed", "recorded":
        if name in run.coords:
            return run[name].values
    return np.full(run.sizes[dim], run.sizes.get("draw", 0))


def _equally_long(runs: list[xr.Dataset]) -> list[xr.Dataset]:
    """Pad shorter chains with NaN, as those of a partial run are."""
    numbers = max((run["draw"].values for run in runs), key=len)
    if not all(np.array_equal(run["draw"], numbers[: run.sizes["draw"]]) for run in runs):
        raise ValueError("the results hold different selections of draws: select after merging")
    lengths = [_progress(run, "chain") for run in runs]
    if all((own == len(numbers)).all() for own in lengths):
        return [run.drop_vars("recorded", errors="ignore") for run in runs]
    padded = []
    for run, own in zip(runs, lengths, strict=True):
        floats = {name: x.astype(np.promote_types(x.dtype, np.float16)) for name, x in run.items()}
        padded.append(
            run.assign(floats).reindex(draw=numbers).assign_coords(recorded=("chain", own))
        )
    return padded


def _check_censoring(runs: list[xr.Dataset], budget: int) -> None:
    """Refuse times that are censored at different budgets, since the statistics assume one."""
    for run, event in itertools.product(runs, EVENTS):
        if event in run and run.attrs["budget"] < budget and not run[event].all():
            raise ValueError(
                f"a run has times censored at {run.attrs['budget']:,}, and another has the budget "
                f"{budget:,}: extend the first with max_steps={budget}"
            )


def _merged_arrays(runs: list[xr.Dataset]) -> xr.Dataset:
    """Join perfect samples of which some have no seed, so that only their values tell repeats."""
    if len({run.sizes["edge"] for run in runs}) > 1:
        raise ValueError("the results are not runs of one job: they differ in num_edges")
    if known := [run for run in runs if _has_sources(run)]:
        _shared_attributes(known)
    arrays = sorted((run["configuration"].values.astype(bool) for run in runs), key=len)
    for short, long in itertools.combinations(arrays, 2):
        offsets = np.arange(len(long) - len(short) + 1)
        for row, configuration in enumerate(short):
            offsets = offsets[(long[offsets + row] == configuration).all(axis=1)]
            if not len(offsets):
                break
        else:
            raise ValueError(
                "one array of perfect samples is part of another, so they seem to share a seed: "
                "use different seeds, or merge their files, which record the seeds"
            )
    joined = np.concatenate([run["configuration"].values.astype(bool) for run in runs])
    return _dataset(joined).assign_attrs(kind=runs[0].attrs["kind"])


def _merged_scans(scans: list[xr.Dataset]) -> xr.Dataset:
    """Merge the scans point by point, and estimate each point afresh."""
    axes = {str(axis): scans[0][axis].values.tolist() for axis in scans[0]["done"].dims}
    for scan in scans:
        if {axis: scan[axis].values.tolist() for axis in scan["done"].dims} != axes:
            raise ValueError("the scans must have the same grid: select the shared points by .sel")
        if not scan["done"].all():
            raise ValueError("a scan was stopped before it finished all its points: resume it")
    points = {}
    for alike in zip(*(points_of(scan.transpose(*axes, ...)) for scan in scans), strict=True):
        (position, first), runs = alike[0], [run for _, run in alike]
        if "configuration" in first and "draw" not in first.dims:
            merged = _merged_arrays([_dataset(run["configuration"].values > 0) for run in runs])
            points[position] = grid.tabulate(_presented(merged))
            points[position].attrs = _shared_attributes(runs)
        else:
            points[position] = grid.tabulate(_presented(_merged(list(map(_dataset, runs)))))
    data = grid.combine(axes, points)
    return data.assign_attrs(kind="scan", job=scans[0].attrs["job"])


def _save(merged: xr.Dataset, out: Path) -> None:
    with store.claim(out) as path:
        if path.exists() and not store.read(path)[0].equals(merged):
            raise ValueError(f"{out} holds another result, which would be lost: choose a new path")
        store.write(path, merged)
