"""Trees, and the random boundaries that are put on their leaves."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from .. import _checks
from .._pytree import replace
from .._random import Key, host_generator
from ..graph import FREE, MAX_EDGES, Graph, Vertices

Boundary = Literal["wired", "free", "root-wired"]
Extra = int | Sequence[int] | np.ndarray  # how many vertices, or which
Partition = Sequence[int] | np.ndarray | None


def tree(
    degree: int,
    height: int,
    *,
    regular: bool = False,
    boundary: Boundary = "wired",
    theta: float | None = None,
    extra: Extra = 0,
    partition: Partition = None,
    key: Key | None = None,
) -> Graph:
    """Return the complete tree whose inner vertices have `degree` − 1 children.

    Vertices are numbered breadth first from the root 0, and edge e joins e + 1 to its parent.

    Args:
        degree: the vertex degree Δ, at least 2.
        height: the number of edges between the root and a leaf.
        regular: give the root Δ children too.
        boundary: "wired" (the leaves form one class), "root-wired" (with the root) or "free".
        theta: wire each leaf with this probability only.
        extra: the Q leaves of a (θ, Q)-wired boundary, or their number; see `wire`.
        partition: the classes of those leaves; see `wire`.
        key: needed for `theta`, and for a number of `extra` leaves.
    """
    children = _checks.integer("degree", degree, 2, MAX_EDGES) - 1
    height = _checks.integer("height", height, 0, MAX_EDGES)
    _checks.choice("boundary", boundary, get_args(Boundary))
    if theta is not None and boundary == "free":
        raise ValueError("theta wires leaves, so it cannot be combined with a free boundary")
    top = children + bool(regular)
    levels = min(height, 64)  # enough to pass the limit, without a huge power
    m = top * (height if children == 1 else (children**levels - 1) // (children - 1))
    if m > MAX_EDGES:
        raise ValueError(
            f"a tree of degree {degree} and height {height} has more than {MAX_EDGES:,} edges: "
            "lower the height or the degree"
        )
    edges = np.zeros((m, 2), np.int32)
    edges[:, 1] = np.arange(1, m + 1, dtype=np.int32)
    edges[top:, 0] = np.arange(m - top, dtype=np.int32) // children + 1
    last_level = np.arange(edges[-1, 0] + 1 if m else 0, m + 1, dtype=np.int32)
    wiring = _draw_wiring(key, m + 1, last_level, theta, extra, partition, boundary != "free")
    if boundary == "root-wired":
        wiring[0] = 0
    return _with_drawn(Graph(edges, m + 1), wiring)


def wire(
    key: Key,
    graph: Graph,
    theta: float,
    *,
    vertices: Vertices | None = None,
    extra: Extra = 0,
    partition: Partition = None,
) -> Graph:
    """Return the graph with a θ-wired or (θ, Q)-wired boundary in place of its own.

    Graphs that differ only in the key share one pytree structure, so they share compiled code.

    Args:
        key: a JAX key or an integer seed.
        graph: any graph.
        theta: each of the vertices joins the main wired class with this probability.
        vertices: a list or a mask; by default the leaves.
        extra: Q of the vertices, which follow `partition` instead of θ; or the number Q, to choose
            them uniformly.
        partition: a class for each extra vertex: 0 is the main class, 1, 2, … are classes of their
            own, and −1 is free. By default they form one class of their own.
    """
    n = graph.num_vertices
    chosen = (
        leaves(graph)
        if vertices is None
        else np.flatnonzero(_checks.subset("vertices", vertices, n))
    )
    return _with_drawn(graph, _draw_wiring(key, n, chosen, theta, extra, partition))


def leaves(graph: Graph) -> np.ndarray:
    """Return the vertices of degree 1, in order. The root 0 is a leaf only if it is alone."""
    is_leaf = np.bincount(np.ravel(graph.edges), minlength=graph.num_vertices) == 1
    is_leaf[0] = graph.num_vertices == 1
    return np.flatnonzero(is_leaf).astype(np.int32)


def depths(graph: Graph) -> np.ndarray:
    """Return each vertex's distance from vertex 0 along edges, or −1 if no path leads to it."""
    if graph.rooting is not None:
        parent = np.asarray(graph.rooting.parent)
    else:
        from scipy import sparse

        ends, shape = tuple(np.asarray(graph.edges).T), (graph.num_vertices,) * 2
        adjacency = sparse.coo_array((np.ones(graph.num_edges), ends), shape=shape)
        _, parent = sparse.csgraph.breadth_first_order(adjacency, 0, directed=False)
    depth = np.where(parent < 0, np.int32(-1), np.int32(1))
    depth[0] = 0
    ancestor = np.maximum(parent, 0)
    while ancestor.any():
        depth, ancestor = depth + depth[ancestor], ancestor[ancestor]
    return depth


def _draw_wiring(
    key: Key | None,
    n: int,
    vertices: np.ndarray,
    theta: float | None,
    extra: Extra,
    partition: Partition,
    wired: bool = True,
) -> np.ndarray:
    counted = np.isscalar(extra) or getattr(extra, "ndim", 1) == 0
    count = _checks.integer("extra", extra, 0, len(vertices)) if counted else 0
    if key is None and (theta is not None or count):
        raise ValueError("a random boundary needs a key: pass key=0, or any other seed")
    if theta is not None and _checks.real("theta", theta, 0, 1).shape:
        raise ValueError(f"theta must be one number, got shape {np.shape(theta)}")
    rng = host_generator(key) if key is not None else np.random.default_rng(0)
    wiring = np.full(n, FREE, np.int32)
    if wired:
        wiring[vertices if theta is None else vertices[rng.random(len(vertices)) < theta]] = 0
    special = (
        rng.choice(vertices, count, replace=False)
        if counted
        else _checks.indices("extra", extra, n)
    )
    if special.ndim != 1 or len(np.unique(special)) < len(special):
        raise ValueError("extra must list distinct vertices; give their classes as partition")
    strays = special[~np.isin(special, vertices)]
    if strays.size:
        raise ValueError(f"extra must list boundary vertices, such as leaves, got {strays[0]}")
    classes = np.ones(len(special), np.int32) if partition is None else np.asarray(partition)
    if classes.shape != special.shape or (
        classes.size and (classes.dtype.kind not in "iu" or classes.min() < FREE)
    ):
        raise ValueError(
            f"partition must give each of the {len(special)} extra vertices a whole number from "
            f"-1 up, got {partition!r}"
        )
    own = np.unique(classes[classes > 0])
    wiring[special] = np.where(classes > 0, np.searchsorted(own, classes) + 1, classes)
    return wiring


def _with_drawn(graph: Graph, wiring: np.ndarray) -> Graph:
    # The static field must not depend on whether the main class came out empty.
    single_class = bool(wiring.max() <= 0)
    if not single_class and not (wiring == 0).any():
        wiring -= wiring > 0
    return replace(graph, wiring=wiring, single_class=single_class)
