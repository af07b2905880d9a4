"""Complete graphs, tori and boxes."""

import math
from collections.abc import Sequence

import numpy as np

from .. import _checks
from ..graph import MAX_EDGES, Graph


def complete(n: int) -> Graph:
    """Return the complete graph, with its edges (u, v), u < v, in lexicographic order."""
    n = _checks.integer("n", n, 1)
    if n * (n - 1) // 2 > MAX_EDGES:
        raise ValueError(
            f"the complete graph on {n:,} vertices has more than {MAX_EDGES:,} edges: "
            "rc.mean_field samples it without listing them"
        )
    return Graph(np.stack(np.triu_indices(n, 1), axis=1, dtype=np.int32), n)


def torus(shape: int | Sequence[int]) -> Graph:
    """Return the periodic lattice with these sides, its vertices numbered in C order.

    In d dimensions, edge v·d + a joins v to its successor along axis a. So a side of 1 gives loops,
    and a side of 2 gives doubled edges.
    """
    sites = _sites(shape)
    return Graph(_bonds(sites).reshape(-1, 2), sites.size)


def box(shape: int | Sequence[int], boundary: str = "free") -> Graph:
    """Return the torus of this shape without the edges that wrap around.

    Args:
        shape: the number of vertices along each axis.
        boundary: "free", or "wired" to make one class of the vertices on the outer faces.
    """
    _checks.choice("boundary", boundary, ("free", "wired"))
    sites = _sites(shape)
    bonds = _bonds(sites)
    graph = Graph(bonds[bonds[..., 0] < bonds[..., 1]], sites.size)
    outer = np.full(sites.shape, boundary == "wired")
    outer[(slice(1, -1),) * sites.ndim] = False
    return graph.with_boundary(outer.ravel())


def _sites(shape: int | Sequence[int]) -> np.ndarray:
    sides = [_checks.integer("a side", side, 1) for side in np.atleast_1d(shape).tolist()]
    _checks.integer("the dimension", len(sides), 1, 30)
    if math.prod(sides) * len(sides) > MAX_EDGES:
        raise ValueError(
            f"a lattice of shape {tuple(sides)} is past the limit of {MAX_EDGES:,} edges: "
            "shorten its sides"
        )
    return np.arange(math.prod(sides), dtype=np.int32).reshape(sides)


def _bonds(sites: np.ndarray) -> np.ndarray:
    bonds = np.empty((sites.size, sites.ndim, 2), np.int32)
    bonds[..., 0] = sites.reshape(-1, 1)
    for axis in range(sites.ndim):
        bonds[:, axis, 1] = np.roll(sites, -1, axis).ravel()
    return bonds
