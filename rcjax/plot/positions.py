"""Where to draw the vertices of a graph."""

import numpy as np

from .. import graphs
from ..graph import Graph

_MOST_SPRUNG = 500


def place(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """Return each vertex's point, and each edge's vector from its tail to its head.

    An edge that wraps around a torus points out of the picture, and so misses its head.
    """
    edges, sides = np.asarray(graph.edges), _sides(graph)
    if sides is not None:
        points = np.stack(np.divmod(np.arange(graph.num_vertices), sides[1]), axis=1)
        steps = (points[edges[:, 1]] - points[edges[:, 0]]) % sides
        return points[:, ::-1] * [1.0, -1.0], steps[:, ::-1] * [1.0, -1.0]
    points = _sprung(graph) if graph.rooting is None else _radial(graph)
    return points, points[edges[:, 1]] - points[edges[:, 0]]


def _sides(graph: Graph) -> tuple[int, int] | None:
    """Recognise a two-dimensional torus or box, whose first edge leads to the second row."""
    n, edges = graph.num_vertices, np.asarray(graph.edges)
    width = int(edges[0, 1]) if len(edges) else 0
    if width < 2 or n % width:
        return None
    sides = n // width, width
    known = (np.array_equal(make(sides).edges, edges) for make in (graphs.box, graphs.torus))
    return sides if any(known) else None


def _radial(graph: Graph) -> np.ndarray:
    """Put the root at the centre, and give each subtree an angle in proportion to its leaves."""
    assert graph.rooting is not None
    parent, depth = np.asarray(graph.rooting.parent), graphs.depths(graph)
    downwards = np.argsort(depth, kind="stable")[1:]
    leaves = np.zeros(len(parent))
    for vertex in downwards[::-1]:
        leaves[vertex] = max(leaves[vertex], 1)
        leaves[parent[vertex]] += leaves[vertex]
    next_free, middle = np.zeros(len(parent)), np.zeros(len(parent))
    for vertex in downwards:
        next_free[vertex] = next_free[parent[vertex]]
        next_free[parent[vertex]] += leaves[vertex]
        middle[vertex] = next_free[vertex] + leaves[vertex] / 2
    angle = 2 * np.pi * middle / max(leaves[0], 1)
    return depth[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)


def _sprung(graph: Graph) -> np.ndarray:
    import networkx

    if graph.num_vertices > _MOST_SPRUNG:
        raise ValueError(
            f"only trees and two-dimensional lattices are laid out beyond {_MOST_SPRUNG} vertices, "
            f"and this graph has {graph.num_vertices:,}: pass positions"
        )
    simple = networkx.empty_graph(graph.num_vertices)
    simple.add_edges_from(np.asarray(graph.edges).tolist())
    # Unseen edges keep the components from drifting apart.
    networkx.add_path(simple, [min(part) for part in networkx.connected_components(simple)])
    return np.array(list(networkx.spring_layout(simple, seed=0, iterations=100).values()))
