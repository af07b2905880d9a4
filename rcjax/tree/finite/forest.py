"""A tree or a unicyclic graph as a rooted forest, linked for passes up and down."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ... import _checks
from ...graph import FREE, Graph
from ...model import RandomCluster, check_model
from .sweep import Network, read, write

_SAMPLERS = "use rc.sample or rc.perfect_samples, or rc.exact on a small graph"


class Forest(NamedTuple):
    """A tree hung from vertex 0, or the trees that hang from the vertices of a cycle.

    Each vertex owns the edge to its parent, or on the cycle the edge to the next vertex. Siblings
    are chained, so that any degree costs two links per vertex. In links, n stands for none.
    """

    parent: jax.Array
    elder: jax.Array  # the previous sibling
    youngest: jax.Array  # the last child
    above: jax.Array  # the next sibling, or the parent of a last child
    order: jax.Array  # depth first, younger siblings first
    wired: jax.Array  # bool
    owner: jax.Array  # one per edge
    cycle: jax.Array | None  # its vertices in order

    @property
    def is_root(self) -> jax.Array:
        """A mask of vertex 0 of a tree, or of the vertices on the cycle."""
        return self.parent == len(self.parent)

    @property
    def downwards(self) -> Network:
        """The network in which each vertex reads the one above it."""
        return Network(self.order, (self.above,), (self.elder, self.youngest))

    def by_owner(self, values: Any) -> jax.Array:
        """Move values from the edges to their owners. The root of a tree gets 0."""
        if not jnp.ndim(values):
            return jnp.where(self.is_root & (self.cycle is None), jnp.zeros_like(values), values)
        zeros = jnp.zeros(len(self.parent), values.dtype)
        return zeros.at[self.owner].set(values, unique_indices=True)


def forest_of(model: RandomCluster) -> Forest:
    """Hang the model's graph, or refuse a graph or a boundary that has no recursion."""
    graph = check_model(model).graph
    wired = _single_class(graph)
    if graph.rooting is not None:
        return _link(graph.rooting.parent, graph.edges, wired, None)
    n, m = graph.num_vertices, graph.num_edges
    if m == n and _checks.is_traced(graph.edges):
        raise TypeError("a graph with a cycle cannot be traced here: trace only p and q")
    if m == n and (hung := _hang_from_cycle(np.asarray(graph.edges))):
        return _link(hung[0], graph.edges, wired, hung[1:])
    if m == n - 1 and _checks.is_traced(graph.edges):
        raise ValueError(
            f"the traced graph is not known to be a tree: build it outside jit, or {_SAMPLERS}"
        )
    fault = "is not connected" if m <= n else "has more than one cycle"
    raise ValueError(f"the graph {fault}, so the tree recursion does not apply: {_SAMPLERS}")


def _single_class(graph: Graph) -> Any:
    if graph.single_class:
        return graph.wiring != FREE
    if _checks.is_traced(graph.wiring):
        raise ValueError(
            f"a traced boundary must be one class: set it by graph.with_boundary, or {_SAMPLERS}"
        )
    wiring = np.asarray(graph.wiring)
    classes = np.flatnonzero(np.bincount(wiring[wiring != FREE]) > 1)
    if len(classes) > 1:
        raise ValueError(
            f"the tree recursion allows one wired class, got {len(classes)}: {_SAMPLERS}"
        )
    return np.isin(wiring, classes)


def _hang_from_cycle(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Return each vertex's successor towards and around the cycle, the owners, and the cycle."""
    from scipy import sparse

    n = len(edges)
    adjacency = sparse.coo_array((np.ones(n), tuple(edges.T)), shape=(n, n))
    reached, parent = sparse.csgraph.breadth_first_order(adjacency, 0, directed=False)
    if len(reached) < n:
        return None
    tails, heads = edges.T
    owner = np.where(parent[tails] == heads, tails, np.where(parent[heads] == tails, heads, 0))
    owned = np.zeros(n, np.int32)
    owned[owner] = np.arange(n)
    # The edge that closes the cycle has no owner yet, or lost its owner to a parallel edge.
    closing = np.flatnonzero((owner == 0) | (owned[owner] != np.arange(n)))[0]
    vertex, successor, edge = tails[closing], heads[closing], closing
    while vertex >= 0:  # turn round the path from there to vertex 0, whose parent is negative
        following, following_edge = parent[vertex], owned[vertex]
        parent[vertex], owner[edge] = successor, vertex
        vertex, successor, edge = following, vertex, following_edge
    cycle = [tails[closing]]
    while parent[cycle[-1]] != cycle[0]:
        cycle.append(parent[cycle[-1]])
    return parent, owner, np.array(cycle, np.int32)


@jax.jit
def _link(parent: jax.Array, edges: jax.Array, wired: jax.Array, around: Any) -> Forest:
    # Where the caller's jit makes these constants, the compiler must not run the passes itself.
    parent, edges, wired, around = lax.optimization_barrier((parent, edges, wired, around))
    n = len(parent)
    none, vertices = jnp.int32(n), jnp.arange(n, dtype=jnp.int32)
    tails, heads = edges.T
    owner, cycle = around or (jnp.where(read(parent, tails) == heads, tails, heads), None)
    parent = parent.at[0 if cycle is None else cycle].set(none)

    def adopt(carry: tuple[jax.Array, jax.Array], vertex: jax.Array) -> tuple[Any, jax.Array]:
        youngest, elder = carry  # read a step ahead: a read before the write would copy the array
        youngest = write(youngest, parent[vertex], vertex)
        return (youngest, youngest[parent[vertex + 1]]), elder

    (youngest, _), elder = lax.scan(adopt, (jnp.full(n + 1, none), none), vertices)

    def visit(carry: tuple[jax.Array, jax.Array], _: None) -> tuple[Any, jax.Array]:
        vertex, after = carry  # after[v] comes next when the subtree of v is done
        after = write(
            after, vertex, jnp.where(elder[vertex] == none, after[parent[vertex]], elder[vertex])
        )
        return (jnp.where(youngest[vertex] == none, after[vertex], youngest[vertex]), after), vertex

    _, order = lax.scan(visit, (youngest[n], jnp.full(n + 1, none)), length=n)
    elder = jnp.where(parent == none, none, elder)
    above = parent.at[elder].set(vertices, mode="drop")
    return Forest(parent, elder, youngest[:n], above, order, wired, owner, cycle)
