"""Complete graphs and lattices, and the lattices' known critical points."""

import math
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from .. import _checks
from .._checks import Array
from ..graph import MAX_EDGES, Graph
from .geometry import Bond, Geometry

Lattice = Literal["square", "triangular", "honeycomb"]

_AT_120_DEGREES = np.array([[1, 0], [-1 / 2, math.sqrt(3) / 2]])
_NEWTON_STEPS = 8  # the first guess is within a factor 1.4 for every q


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
    return _periodic(_cubic(shape))


def triangular(shape: int | Sequence[int]) -> Graph:
    """Return the periodic triangular lattice on a rhombus of L × L or L₀ × L₁ vertices.

    Vertices are numbered in C order. Edges 3v, 3v + 1 and 3v + 2 join v to the vertices (1, 0),
    (0, 1) and (1, 1) further on, along axes that meet at 120°.
    """
    bonds = tuple(Bond(0, 0, step) for step in [(1, 0), (0, 1), (1, 1)])
    return _periodic(Geometry(_two_sides(shape), _AT_120_DEGREES, np.zeros((1, 2)), bonds))


def honeycomb(shape: int | Sequence[int]) -> Graph:
    """Return the periodic honeycomb lattice on a rhombus of L × L or L₀ × L₁ cells.

    Cell c, in C order, holds the vertices 2c and 2c + 1. Edges 3c, 3c + 1 and 3c + 2 join 2c to the
    odd vertices of the cells (0, 0), (−1, 0) and (−1, −1) further on, along axes that meet at 120°.
    """
    bonds = tuple(Bond(0, 1, step) for step in [(0, 0), (-1, 0), (-1, -1)])
    sites = np.array([[0, 0], [2 / 3, 1 / 3]])
    return _periodic(Geometry(_two_sides(shape), math.sqrt(3) * _AT_120_DEGREES, sites, bonds))


def box(shape: int | Sequence[int], boundary: Literal["free", "wired"] = "free") -> Graph:
    """Return the torus of this shape without the edges that wrap around.

    Args:
        shape: the number of vertices along each axis.
        boundary: "free", or "wired" to make one class of the vertices on the outer faces.
    """
    _checks.choice("boundary", boundary, ("free", "wired"))
    geometry = _cubic(shape)
    edges = _edges(geometry)
    outer = np.full(geometry.periods, boundary == "wired")
    outer[(slice(1, -1),) * outer.ndim] = False
    return Graph(edges[edges[:, 0] < edges[:, 1]], outer.size).with_boundary(outer.ravel())


def critical_p(lattice: Lattice, q: float | Array) -> Array:
    """Return the critical p of the infinite square, triangular or honeycomb lattice.

    With v = p / (1 − p) it solves v² = q, v³ + 3v² = q or v³ − 3qv = q². That is proved for q ≥ 1
    and expected below. q may be an array, and may be traced.
    """
    _checks.choice("lattice", lattice, get_args(Lattice))
    q = _checks.real("q", q, 0, strict=True)
    xp = _checks.array_module(q)
    if lattice == "square":
        return xp.sqrt(q) / (1 + xp.sqrt(q))
    v = xp.minimum(xp.sqrt(q) / math.sqrt(3), xp.cbrt(q))
    for _ in range(_NEWTON_STEPS):
        v = v - (v * (v + 3) - q / v) / (3 * v + 6)
    # The honeycomb is the dual of the triangular lattice, and dual odds multiply to q.
    return v / (1 + v) if lattice == "triangular" else q / (q + v)


def _sides(shape: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(_checks.integer("a side", side, 1) for side in np.atleast_1d(shape).tolist())


def _two_sides(shape: int | Sequence[int]) -> tuple[int, ...]:
    sides = _sides(shape) * (2 if np.ndim(shape) == 0 else 1)
    if len(sides) != 2:
        raise ValueError(f"this lattice is planar, so its shape has two sides, got {sides}")
    return sides


def _cubic(shape: int | Sequence[int]) -> Geometry:
    sides = _sides(shape)
    axes = np.eye(_checks.integer("the dimension", len(sides), 1, 30), dtype=int)
    bonds = tuple(Bond(0, 0, tuple(step)) for step in axes.tolist())
    return Geometry(sides, axes.astype(float), np.zeros((1, len(sides))), bonds)


def _periodic(geometry: Geometry) -> Graph:
    return Graph(_edges(geometry), geometry.num_cells * len(geometry.sites), geometry=geometry)


def _edges(geometry: Geometry) -> np.ndarray:
    if geometry.num_cells * len(geometry.bonds) > MAX_EDGES:
        raise ValueError(
            f"a lattice of shape {geometry.periods} is past the limit of {MAX_EDGES:,} edges: "
            "shorten its sides"
        )
    first_vertices = len(geometry.sites) * np.arange(geometry.num_cells, dtype=np.int32)
    grid = first_vertices.reshape(geometry.periods)
    edges = np.empty((geometry.num_cells, len(geometry.bonds), 2), np.int32)
    for index, bond in enumerate(geometry.bonds):
        axes = tuple(np.flatnonzero(bond.step).tolist())
        further = np.roll(grid, [-bond.step[axis] for axis in axes], axes) if axes else grid
        edges[:, index, 0] = first_vertices + bond.tail
        edges[:, index, 1] = further.ravel() + bond.head
    return edges.reshape(-1, 2)
