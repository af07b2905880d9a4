"""The points of a scan, each as the Dataset that its job returned."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..ensemble import store
from ..ensemble.jobs.heads import HEAD

POINT_ID = "point_id"
_IDS = "point_ids"
_PACKED = ("periods", HEAD)  # the array attributes that the analysis of a point needs
_ID_DIGITS = 12  # hexadecimal, so that a float64 holds an id


def packed_arrays(
    points: Sequence[xr.Dataset], shared: Collection[Hashable]
) -> tuple[dict[str, np.ndarray], list[int]]:
    """Return the arrays that differ between points as flat attributes, and an id for each point.

    As coordinates they would need dimensions, which multiply the rows of `to_dataframe()`. An id
    is a hash of the arrays, so a point never finds another's, even after `xr.concat` of two scans.
    """
    packed = {}
    for name in _PACKED:
        arrays = [point.attrs[name] for point in points if name in point.attrs]
        if arrays and name not in shared:
            packed[f"{name}_by_point"] = np.concatenate(arrays)
            sizes = [np.size(point.attrs.get(name, ())) for point in points]
            packed[f"{name}_bounds"] = np.cumsum([0, *sizes])
    digests = [store.digest(*(point.attrs.get(name, ()) for name in _PACKED)) for point in points]
    ids = [int(digest[:_ID_DIGITS], 16) for digest in digests]
    return (packed | {_IDS: np.array(ids)} if packed else {}), ids


def _unpack(facts: dict[str, Any]) -> None:
    """Replace the packed arrays among a point's facts by its own."""
    places = np.flatnonzero(np.equal(np.ravel(facts.pop(_IDS, ())), facts.pop(POINT_ID, -1)))
    for name in _PACKED:
        flat, bounds = (np.ravel(facts.pop(name + part, ())) for part in ("_by_point", "_bounds"))
        if len(places) and len(flat):
            begin, end = bounds[places[0] : places[0] + 2]
            facts |= {name: flat[begin:end]} if begin < end else {}


def scalar_coordinates(dataset: xr.Dataset) -> dict[str, object]:
    """Return the values that a selection has fixed."""
    coordinates = {str(name): dataset.variables[name] for name in dataset.coords}
    return {name: value.values.item() for name, value in coordinates.items() if not value.ndim}


def points_of(scan: xr.Dataset) -> Iterator[tuple[tuple[int, ...], xr.Dataset]]:
    """Yield each finished point, with its position in the grid."""
    done = scan["done"]
    for position in np.ndindex(done.shape):
        if done.values[position]:
            yield position, as_run(scan.isel(dict(zip(done.dims, position, strict=True))))


def as_run(point: xr.Dataset) -> xr.Dataset:
    """Return a selected point without its estimates and padding, and with its facts in `attrs`."""
    if point["done"].ndim:
        raise ValueError("the dataset holds several runs: select one with .sel")
    if not point["done"]:
        raise ValueError("the scan was stopped before it finished this point: resume it")
    facts = point.attrs | scalar_coordinates(point)
    facts |= {"kind": facts.get("job", ""), "partial": 0}
    for name in "done", "job", "key":  # they describe the scan
        facts.pop(name, None)
    _unpack(facts)
    scalars = [name for name, variable in point.variables.items() if not variable.ndim]
    run = _unpadded(point.drop_vars(scalars))
    run.attrs = facts
    return run


def _unpadded(point: xr.Dataset) -> xr.Dataset:
    """Drop the variables, edges and the like that only other points have."""
    absent = []
    used: dict[Hashable, np.ndarray] = {}
    for name, variable in point.variables.items():
        if variable.dtype.kind != "f":
            continue
        present = ~np.isnan(variable.values)
        if not present.any():
            absent.append(name)
            continue
        for axis, dim in enumerate(variable.dims):
            if dim not in ("chain", "draw"):
                others = tuple(k for k in range(variable.ndim) if k != axis)
                used[dim] = present.any(axis=others) | used.get(dim, False)
    return point.drop_vars(absent).isel({dim: at for dim, at in used.items() if not at.all()})
