"""The sizes of the graphs in a run whose replicas drew graphs of different sizes.

Such a run has coordinates along its replicas in place of the attributes that describe one graph.
"""

import numpy as np
import xarray as xr

OWN = {"num_vertices": "own_vertices", "num_edges": "own_edges"}  # by the attribute it replaces
GRAPH_ARRAYS = ("edge_tails", "edge_heads", "wiring")
OF_ONE_GRAPH = (*OWN, *GRAPH_ARRAYS, "periods")


def differ(run: xr.Dataset) -> bool:
    """Tell whether the run records a size for each replica."""
    return OWN["num_edges"] in run.coords


def of_each(run: xr.Dataset, name: str, replicas: int) -> np.ndarray:
    """Return "num_vertices" or "num_edges" for each replica, whether or not they differ."""
    if differ(run):
        return np.asarray(run[OWN[name]].values, np.int64)
    if name not in run.attrs:
        raise AttributeError(f"the run does not record {name}")
    return np.full(replicas, run.attrs[name], np.int64)


def described(counts: np.ndarray) -> str:
    """Return a few words on the numbers of vertices or edges."""
    if counts.min() == counts.max():
        return f"{counts.min():,}"
    return f"{counts.min():,} to {counts.max():,}, {counts.mean():,.1f} on average"


def with_means(run: xr.Dataset) -> xr.Dataset:
    """Give the run its mean sizes as attributes, by which a scan labels its point."""
    if not differ(run):
        return run
    return run.assign_attrs({name: float(run[own].mean()) for name, own in OWN.items()})


def in_one_form(runs: list[xr.Dataset], dim: str) -> list[xr.Dataset]:
    """If any run has a size for each replica, give that to those whose graphs all had one size."""
    if not any(map(differ, runs)):
        return runs
    recast = []
    for run in runs:
        coords = {own: (dim, of_each(run, name, run.sizes[dim])) for name, own in OWN.items()}
        recast.append(run.assign_coords(coords))
        recast[-1].attrs = {k: value for k, value in run.attrs.items() if k not in OF_ONE_GRAPH}
    return recast
