"""The results at the points of a grid, as one labelled Dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from .estimates import summarize
from .passage import PassageTimes
from .survival import normal_estimate

Position = tuple[int, ...]

# These are coordinates over the grid even where they happen not to vary.
_ALWAYS_BY_POINT = ("seed", "budget", "num_vertices", "num_edges")


def tabulate(result: Any) -> xr.Dataset:
    """Return one point's result as a Dataset, with its main estimates."""
    if isinstance(result, PassageTimes):
        dataset, estimates = result.dataset.assign(censored=result.censored), result.estimates()
    elif isinstance(result, xr.Dataset):
        names = [str(name) for name in result if result[name].dims == ("chain", "draw")]
        means = summarize(result, names) if names else {}
        dataset = result
        estimates = {
            f"mean_{name}": normal_estimate(found.mean, found.error, 0.95)
            for name, found in means.items()
        }
    elif np.ndim(result) == 2:
        dataset = xr.Dataset({"configuration": (("sample", "edge"), np.asarray(result))})
        counts = dataset["configuration"].values.sum(axis=1)
        error = counts.std(ddof=1) / np.sqrt(len(counts)) if len(counts) > 1 else np.nan
        estimates = {"mean_open_edges": normal_estimate(counts.mean(), error, 0.95)}
    else:
        raise TypeError(
            "a scanned job must return a Dataset, waiting times or configurations, "
            f"got {type(result).__name__}"
        )
    columns: dict[str, float] = {}
    for name, estimate in estimates.items():
        hidden = np.nan if estimate.lower_bound else 1.0  # a bound must not pass for the value
        columns |= {
            name: hidden * estimate.value,
            f"{name}_error": hidden * estimate.standard_error,
            f"{name}_low": estimate.low,
            f"{name}_high": estimate.high,
        }
    return dataset.assign(columns)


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

    def stacked(arrays: dict[Position, Any], filler: Any = np.nan) -> np.ndarray:
        gaps = len(arrays) < np.prod(shape)
        dtypes = {np.asarray(part).dtype for part in [*arrays.values(), *[filler] * int(gaps)]}
        whole = np.empty(shape + np.shape(next(iter(arrays.values()))), np.result_type(*dtypes))
        if gaps:
            whole[...] = filler
        for position, array in arrays.items():
            whole[position] = array
        return whole

    padded = dict(zip(points, _padded(rows), strict=True))
    coords: dict[Any, Any] = {
        **axes,
        "done": ([*axes], stacked(dict.fromkeys(points, True), False)),
    }
    for name in varying:
        facts = {position: row.attrs[name] for position, row in points.items()}
        coords[name] = [*axes], stacked(facts, np.zeros_like(rows[0].attrs[name]))
    variables: dict[Any, Any] = {}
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
