"""The points of a scan, each as the Dataset that its job returned."""

from collections.abc import Hashable, Iterator

import numpy as np
import xarray as xr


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
    if "periods" in point.coords:
        facts["periods"] = point["periods"].dropna("period").values.astype(int)
    scalars = [name for name, variable in point.variables.items() if not variable.ndim]
    run = _unpadded(point.drop_vars([*scalars, "periods", "period"], errors="ignore"))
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
