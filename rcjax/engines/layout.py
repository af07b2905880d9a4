"""The arrays through which the engines see a graph. All pairs on one graph share them."""

from typing import Any

import numpy as np

from .. import _checks
from .._checks import Array
from .._pytree import pytree, static
from ..graph import FEW_CHILDREN, FREE, Graph

SPARE_CELLS = 2  # after the edges' cells: a tree's root, then a cell above it that stays empty


@pytree
class TreeLayout:
    """A tree with at most one wired class. Each vertex is known by the edge above it."""

    above: Array  # uint32 per cell: the cell of the parent
    wired: Array  # bool per cell
    depth_bound: int = static()
    dtype: Any = static()


@pytree
class GraphLayout:
    """Any graph, with each wired class contracted and isolated vertices left out."""

    ends: Array  # uint32 per cell: two vertices; the spare cells are loops
    first: Array  # uint32 per vertex and one more: where its arcs begin
    arcs: Array  # uint32 per arc: its far end and its edge
    dtype: Any = static(default=np.uint8)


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
    return TreeLayout(above.astype(np.uint32), wired, graph.rooting.depth_bound, dtype)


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
    return GraphLayout(*(array.astype(np.uint32) for array in (ends, first, arcs)))
