"""The results at the points of a grid, as one labelled Dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from .passage import PassageTimes

Position = tuple[int, ...]

# These are coordinates over the grid even where they happen not to vary.
_ALWAYS_BY_POINT = ("seed", "budget", "num_vertices", "num_edges")


def tabulate(result: Any) -> xr.Dataset:
    """Return one point's result as a Dataset, with its main estimates if it holds waiting times."""
    if isinstance(result, xr.Dataset):
        return result
    if not isinstance(result, PassageTimes):
        if np.ndim(result) != 2:
            raise TypeError(
                "a scanned job must return a Dataset, waiting times or configurations, "
                f"got {type(result).__name__}"
            )
        return xr.Dataset({"configuration": (("sample", "edge"), np.asarray(result))})
    columns: dict[str, Any] = {"censored": result.censored}
    for name, estimate in result.estimates().items():
        hidden = np.nan if estimate.lower_bound else 1.0  # a bound must not pass for the value
        columns |= {
            name: hidden * estimate.value,
            f"{name}_error": hidden * estimate.standard_error,
            f"{name}_low": estimate.low,
            f"{name}_high": estimate.high,
        }
    return result.dataset.assign(columns)


def combine(axes: Mapping[str, Sequence[Any]], points: Mapping[Position, xr.Dataset]) -> xr.Dataset:
    """Stack the points along the axes. Missing points and the edges that a graph lacks are NaN.

    Attributes that all points share stay attributes. Other scalar ones become coordinates.
    """
    shape = tuple(map(len, axes.values()))
    rows = list(points.values())
    shared, varying = {}, []
    for name, value in rows[0].attrs.items():
        values: list[Any] = [row.attrs.get(name) for row in rows]
        if name in axes or any(other is None for other in values):
            continue
        if name not in _ALWAYS_BY_POINT and all(np.array_equal(value, other) for other in values):
            shared[name] = value
        elif not any(map(np.ndim, values)):
            varying.append(name)

    def stacked(arrays: list[np.ndarray], filler: Any) -> np.ndarray:
        dtype = np.result_type(*{array.dtype for array in arrays})
        whole = np.empty(shape + arrays[0].shape, dtype)
        if len(arrays) < np.prod(shape):
            whole = np.full(whole.shape, filler, np.result_type(dtype, np.array(filler).dtype))
        for position, array in zip(points, arrays, strict=True):
            whole[position] = array
        return whole

    aligned = _padded(rows)
    first = aligned[0]
    variables = {
        name: ((*axes, *first[name].dims), stacked([row[name].values for row in aligned], np.nan))
        for name in first.variables
        if name not in first.dims
    }
    for name in varying:
        facts = [np.asarray(row.attrs[name]) for row in rows]
        variables[name] = (tuple(axes), stacked(facts, np.zeros((), facts[0].dtype)))
    variables["done"] = (tuple(axes), stacked([np.array(True)] * len(rows), False))
    coords: dict[Any, Any] = {**axes, **{str(dim): first[dim].values for dim in first.dims}}
    facts_by_point = [*varying, "done", *first.coords]
    attrs = shared | {"partial": int(len(rows) < np.prod(shape))}
    return xr.Dataset(variables, coords, attrs).set_coords(facts_by_point)


def _padded(rows: list[xr.Dataset]) -> tuple[xr.Dataset, ...]:
    """Give the Datasets the same sizes."""
    ragged = {dim for dim in rows[0].dims if len({row.sizes[dim] for row in rows}) > 1}
    # xarray would pad truth values as Python objects.
    flags = [name for name, x in rows[0].items() if x.dtype == bool and ragged & set(x.dims)]
    rows = [row.assign(row[flags].astype(np.float32)) for row in rows]
    labelled = [row.assign_coords({dim: row[dim].values for dim in row.dims}) for row in rows]
    return xr.align(*labelled, join="outer", copy=False)
