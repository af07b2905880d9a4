"""The arrays through which the engines see a graph. All pairs on one graph share them."""

import numpy as np

from .. import _checks, _random
from .._checks import Array
from .._pytree import pytree, static
from ..graph import FEW_CHILDREN, FREE, Graph
from .kernels.cells import SPARE_CELLS


@pytree
class TreeLayout:
    """A tree with at most one wired class. Each vertex is known by the edge above it."""

    above: Array  # uint32 per cell: the cell of the parent
    wired: Array  # uint8 per cell: 1 if the vertex below the edge is wired
    stamp: Array  # int64: a hash of both, by which a state knows that its route counts hold
    depth_bound: int = static()
    dtype: type = static()


@pytree
class GraphLayout:
    """Any graph, with each wired class contracted and isolated vertices left out."""

    ends: Array  # int64 per cell: two vertices, as its halves; the spare cells are loops
    first: Array  # uint32 per vertex and one more: where its arcs begin
    arcs: Array  # uint32 per arc: its far end and its edge
    dtype: type = static(default=np.uint8)


Layout = TreeLayout | GraphLayout


def lay_out(graph: Graph) -> Layout:
    """Return the fastest layout that suits the graph, which may be traced."""
    if graph.rooting is None or not graph.single_class:
        return lay_out_graph(graph)
    xp, m = _checks.array_module(graph), graph.num_edges
    parent = xp.asarray(graph.rooting.parent)
    u, v = xp.asarray(graph.edges).T
    vertex_of_cell = xp.append(xp.where(parent[v] == u, v, u), 0)
    cell_of_vertex = xp.argsort(vertex_of_cell, stable=True)
    above = xp.append(cell_of_vertex[parent[vertex_of_cell[:m]]], np.full(SPARE_CELLS, m + 1))
    wired = xp.append(xp.asarray(graph.wiring)[vertex_of_cell] != FREE, False)
    dtype = np.uint16 if graph.rooting.degree_bound <= FEW_CHILDREN else np.int64
    above, wired = above.astype(np.uint32), wired.astype(np.uint8)
    return TreeLayout(above, wired, _stamp(above, wired), graph.rooting.depth_bound, dtype)


def _stamp(above: Array, wired: Array) -> Array:
    """Return a hash that is never 0."""
    cells = _checks.array_module(above, wired).arange(len(above), dtype=np.uint64)
    words = cells << 32 | above.astype(np.uint64) << 1 | wired.astype(np.uint64)
    return (_random.mix(words).sum() | np.uint64(1)).astype(np.int64)


def lay_out_graph(graph: Graph) -> GraphLayout:
    """Return the layout that suits every graph."""
    xp, m = _checks.array_module(graph), graph.num_edges
    tails = xp.asarray(graph.representatives)[graph.edges].ravel()
    order = xp.argsort(tails, stable=True)
    sorted_tails = tails[order]
    ranks = xp.cumsum(xp.diff(sorted_tails, prepend=sorted_tails[:1]) > 0)
    ends = ranks[xp.argsort(order)]
    first = xp.searchsorted(ranks, xp.arange(min(graph.num_vertices, 2 * m + 1) + 1))
    arcs = xp.stack([ends[order ^ 1], order // 2], axis=1)
    ends = xp.pad(ends.reshape(m, 2), ((0, SPARE_CELLS), (0, 0)))
    pairs = ends[:, 0].astype(np.int64) | ends[:, 1].astype(np.int64) << 32
    return GraphLayout(pairs, first.astype(np.uint32), arcs.astype(np.uint32))
