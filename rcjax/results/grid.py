"""The results at the points of a grid, as one labelled Dataset."""

import contextlib
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from . import sizes
from .draws import Draws
from .estimates import derivatives_of, means_of
from .functions import estimate_at
from .mixing import MixingProfile
from .passage import PassageTimes
from .points import POINT_ID, packed_arrays
from .pools import Unweighted
from .quantities import READY_MADE, Undefined
from .rare import RareEscape
from .survival import Estimate, normal_estimate

Position: TypeAlias = tuple[int, ...]
Outcome: TypeAlias = PassageTimes | MixingProfile | RareEscape | xr.Dataset | ArrayLike

# These are coordinates over the grid even where they happen not to vary.
_ALWAYS_BY_POINT = ("seed", "budget", "num_vertices", "num_edges")
_CONFIDENCE = 0.95


def tabulate(result: Outcome) -> xr.Dataset:
    """Return one point's result as a Dataset, with its main estimates."""
    columns: dict[str, float | str]
    if isinstance(result, PassageTimes | MixingProfile):
        dataset, columns = result.dataset, {"censored": result.censored}
        for name, estimate in result.estimates(_CONFIDENCE).items():
            columns |= _columns(name, estimate)
    elif isinstance(result, RareEscape):
        dataset, columns = result.dataset, _columns("mean_time", result.mean(_CONFIDENCE))
    elif isinstance(result, xr.Dataset):
        dataset, columns = result, _of_draws(result)
    elif np.ndim(result) == 2:
        dataset = xr.Dataset({"configuration": (("sample", "edge"), np.asarray(result))})
        counts = dataset["configuration"].values.sum(axis=1)
        error = counts.std(ddof=1) / np.sqrt(len(counts)) if len(counts) > 1 else np.nan
        columns = _columns("mean_open_edges", normal_estimate(counts.mean(), error, _CONFIDENCE))
    else:
        raise TypeError(
            "a scanned job must return a Dataset, waiting times or configurations, "
            f"got {type(result).__name__}"
        )
    dataset = sizes.with_means(dataset)
    return dataset.assign({name: x for name, x in columns.items() if name not in dataset})


def _columns(name: str, estimate: Estimate) -> dict[str, float | str]:
    hidden = estimate.lower_bound  # a bound must not pass for the value
    return {
        name: math.nan if hidden else estimate.value,
        f"{name}_error": math.nan if hidden else estimate.standard_error,
        f"{name}_low": estimate.low,
        f"{name}_high": estimate.high,
    }


def _of_draws(run: xr.Dataset) -> dict[str, float | str]:
    """Return the means with their diagnostics and derivatives, and the ready-made quantities."""
    names = [str(name) for name in run if run[name].dims == ("chain", "draw")]
    if not names:
        return {}
    draws = Draws(run)
    columns: dict[str, float | str] = {}
    means = means_of(draws, names)
    for name, found in means.items():
        columns |= _columns(f"mean_{name}", normal_estimate(found.mean, found.error, _CONFIDENCE))
        columns |= {f"tau_{name}": found.tau, f"tau_{name}_error": found.tau_error}
        columns |= {f"ess_{name}": found.ess, f"reason_{name}": found.reason or ""}
    if not draws.knows_model:
        return columns
    for parameter, slopes in derivatives_of(draws, means, names)._asdict().items():
        for name, found in slopes.items():
            slope = normal_estimate(found.mean, found.error, _CONFIDENCE)
            columns |= _columns(f"d{parameter}_{name}", slope)
    for name, function in READY_MADE.items():
        with contextlib.suppress(Undefined):
            if name not in run:
                estimate = estimate_at(Unweighted(draws), function, _CONFIDENCE)
                columns |= _columns(name, estimate) | {f"reason_{name}": estimate.reason or ""}
    return columns


def combine(
    axes: Mapping[str, Sequence[float | str]], points: Mapping[Position, xr.Dataset]
) -> xr.Dataset:
    """Stack the points along the axes. Missing points and the edges that a graph lacks are NaN.

    Attributes that all points share stay attributes. Other scalar ones become coordinates.
    """
    shape = tuple(map(len, axes.values()))
    rows = list(points.values())
    shared, varying = {}, []
    for name, value in rows[0].attrs.items():
        if name in axes or any(row.attrs.get(name) is None for row in rows):
            continue
        values = [row.attrs[name] for row in rows]
        if name not in _ALWAYS_BY_POINT and all(np.array_equal(value, other) for other in values):
            shared[name] = value
        elif not any(map(np.ndim, values)):
            varying.append(name)

    def stacked(arrays: Mapping[Position, ArrayLike], filler: ArrayLike = np.nan) -> np.ndarray:
        parts = [np.asarray(part) for part in arrays.values()]
        gaps = len(arrays) < np.prod(shape)
        if parts[0].dtype.kind in "UO":
            filler = ""
        dtypes = {part.dtype for part in parts} | ({np.asarray(filler).dtype} if gaps else set())
        whole = np.empty(shape + parts[0].shape, np.result_type(*dtypes))
        if gaps:
            whole[...] = filler
        for position, array in arrays.items():
            whole[position] = array
        return whole

    padded = dict(zip(points, _padded(rows), strict=True))
    coords: dict[Hashable, object] = dict(axes.items())
    coords["done"] = [*axes], stacked(dict.fromkeys(points, True), False)
    for name in varying:
        facts = {position: row.attrs[name] for position, row in points.items()}
        coords[name] = [*axes], stacked(facts, np.zeros_like(rows[0].attrs[name]))
    packed, ids = packed_arrays(rows, shared)
    if packed:
        shared |= packed
        coords[POINT_ID] = [*axes], stacked(dict(zip(points, ids, strict=True)), 0)
    variables: dict[Hashable, object] = {}
    for row in padded.values():  # some dynamics record more than others
        for name, variable in row.variables.items():
            if name in row.dims:
                coords[name] = variable
            elif name not in coords and name not in variables:
                arrays = {at: other[name].values for at, other in padded.items() if name in other}
                into = coords if name in row.coords else variables
                into[name] = [*axes, *variable.dims], stacked(arrays)
    return xr.Dataset(variables, coords, shared | {"partial": int(len(rows) < np.prod(shape))})


def _padded(rows: list[xr.Dataset]) -> tuple[xr.Dataset, ...]:
    """Give the Datasets the same sizes."""
    dims = {dim for row in rows for dim in row.dims}
    longest = {dim: max(row.sizes.get(dim, 0) for row in rows) for dim in dims}
    labelled = []
    for row in rows:
        short = {dim for dim, size in row.sizes.items() if size < longest[dim]}
        # xarray would pad truth values as Python objects.
        flags = [name for name in row if row[name].dtype == bool and short & set(row[name].dims)]
        row = row.assign({name: row[name].astype(np.float32) for name in flags})
        labelled.append(row.assign_coords({dim: row[dim].values for dim in row.dims}))
    return xr.align(*labelled, join="outer", copy=False)
