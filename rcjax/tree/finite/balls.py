"""A ball in a graph, and the boundary that a configuration outside induces on it."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ... import _checks
from ...graph import Graph
from ...model import as_configuration

if TYPE_CHECKING:
    from scipy import sparse


@dataclasses.dataclass(frozen=True, eq=False)
class Ball:
    """The vertices within some distance of a centre, and every edge between two of them.

    Attributes:
        graph: the ball, with the parent's wiring. The centre is 0, and distances increase.
        vertices: the parent's number for each vertex of the ball.
        edges: the parent's number for each edge of the ball.
        sphere: the vertices at the full distance, in the ball's numbering.
        parent: the graph that the ball lies in.
    """

    graph: Graph
    vertices: np.ndarray = dataclasses.field(repr=False)
    edges: np.ndarray = dataclasses.field(repr=False)
    sphere: np.ndarray = dataclasses.field(repr=False)
    parent: Graph

    @property
    def tree_excess(self) -> int:
        """The number of edges to remove to leave a tree."""
        return self.graph.num_edges - self.graph.num_vertices + 1

    def boundary(self, configuration: ArrayLike) -> tuple[np.ndarray, ...]:
        """Return the classes of the ball's vertices that are joined outside it, largest first.

        Open edges outside the ball join vertices, and so does the parent's wiring. Singletons are
        left out. Given the edges outside, the law inside is that of `graph.with_wired(classes)`.

        Args:
            configuration: one truth value per edge of the parent. Those in the ball are ignored.
        """
        from scipy.sparse import csgraph

        outside = np.array(as_configuration("configuration", configuration, self.parent.num_edges))
        outside[self.edges] = False
        merged = np.asarray(self.parent.representatives)
        adjacency = _adjacency(merged[np.asarray(self.parent.edges)[outside]], len(merged))
        clusters = csgraph.connected_components(adjacency, directed=False)[1][merged[self.vertices]]
        _, which, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
        classes = self.graph.with_wiring(np.where(sizes[which] > 1, which, -1)).wired
        return tuple(sorted(classes, key=lambda members: (-len(members), members[0])))


def ball(graph: Graph, centre: int, radius: int) -> Ball:
    """Cut out the ball of this radius around a vertex. Wiring does not shorten distances."""
    from scipy.sparse import csgraph

    if not isinstance(graph, Graph):
        raise TypeError(f"graph must be an rcjax Graph, got {type(graph).__name__}")
    if _checks.is_traced(graph) or graph.edges.ndim != 2:
        raise TypeError(
            "a ball is cut on the host from one graph, which cannot be traced or stacked"
        )
    n, ends = graph.num_vertices, np.asarray(graph.edges)
    centre, radius = _checks.integer("centre", centre, 0, n - 1), _checks.integer("radius", radius)
    distance = csgraph.dijkstra(
        _adjacency(ends, n), directed=False, indices=[centre], unweighted=True, limit=radius
    )[0]
    inside = distance <= radius
    vertices = np.flatnonzero(inside)[np.argsort(distance[inside], kind="stable")]
    edges = np.flatnonzero(inside[ends[:, 0]] & inside[ends[:, 1]])
    number = np.zeros(n, np.int32)
    number[vertices] = np.arange(len(vertices))
    classes = np.asarray(graph.wiring)[vertices]
    wiring = np.where(classes < 0, -1, np.unique(classes, return_inverse=True)[1])
    subgraph = Graph(number[ends[edges]], len(vertices)).with_wiring(wiring)
    return Ball(subgraph, vertices, edges, np.flatnonzero(distance[vertices] == radius), graph)


def _adjacency(edges: np.ndarray, n: int) -> "sparse.csr_array":
    from scipy import sparse

    return sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(n, n))
