"""A tree or a unicyclic graph as a rooted forest, linked for passes up and down."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ... import _checks, _process
from ..._checks import Array
from ...graph import FREE, Graph
from ...model import RandomCluster, check_model
from .linking import link
from .network import Bounds, Network, read

_SAMPLERS = "use rc.sample or rc.perfect_samples, or rc.exact on a small graph"
_LEAST_BOUNDS = Bounds(levels=17, children=32)  # so that small trees of one size share a program


class Forest(NamedTuple):
    """A tree hung from vertex 0, or the trees that hang from the vertices of a cycle.

    Each vertex owns the edge to its parent, or on the cycle the edge to the next vertex.
    """

    downwards: Network
    wired: jax.Array  # bool
    owner: jax.Array  # one per edge
    cycle: jax.Array | None  # its vertices in order

    @property
    def upwards(self) -> Network:
        """The network in which values flow from the leaves to the roots."""
        return self.downwards.reversed()

    @property
    def parent(self) -> jax.Array:
        """Each vertex's parent, or n at a root."""
        return self.downwards.parent

    @property
    def is_root(self) -> jax.Array:
        """A mask of vertex 0 of a tree, or of the vertices on the cycle."""
        return self.parent == len(self.parent)

    def by_owner(self, values: Array) -> jax.Array:
        """Move values from the edges to their owners. The root of a tree gets 0."""
        if not jnp.ndim(values):
            return jnp.where(self.is_root & (self.cycle is None), jnp.zeros_like(values), values)
        zeros = jnp.zeros(len(self.parent), values.dtype)
        return zeros.at[self.owner].set(values, unique_indices=True)


class _Round(NamedTuple):
    """What a graph with a cycle needs beside each vertex's parent."""

    owner: Array
    cycle: Array


def forest_of(model: RandomCluster) -> Forest:
    """Hang the model's graph, or refuse a graph or a boundary that has no recursion."""
    _process.check()
    graph = check_model(model).graph
    wired = _single_class(graph)
    if graph.rooting is not None:
        bounds = _bounds(graph.rooting.depth_bound, graph.rooting.degree_bound)
        return _hang(graph.rooting.parent, graph.edges, wired, None, bounds)
    n, m = graph.num_vertices, graph.num_edges
    if m == n and _checks.is_traced(graph.edges):
        raise TypeError("a graph with a cycle cannot be traced here: trace only p and q")
    if m == n and (hung := _hang_from_cycle(np.asarray(graph.edges))):
        parent, around = hung
        return _hang(parent, graph.edges, wired, around, _cycle_bounds(parent, around.cycle))
    if m == n - 1 and _checks.is_traced(graph.edges):
        raise ValueError(
            f"the traced graph is not known to be a tree: build it outside jit, or {_SAMPLERS}"
        )
    fault = "is not connected" if m <= n else "has more than one cycle"
    raise ValueError(f"the graph {fault}, so the tree recursion does not apply: {_SAMPLERS}")


def _single_class(graph: Graph) -> Array:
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


def _hang_from_cycle(edges: np.ndarray) -> tuple[np.ndarray, _Round] | None:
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
    return parent, _Round(owner, np.array(cycle, np.int32))


def _bounds(depth: int, children: int) -> Bounds:
    return Bounds(max(depth + 1, _LEAST_BOUNDS.levels), max(children, _LEAST_BOUNDS.children))


def _cycle_bounds(parent: np.ndarray, cycle: Array) -> Bounds:
    """Bound the trees on a cycle by powers of two."""
    ancestor = parent.copy()
    ancestor[cycle] = cycle
    depth = 1
    while not np.array_equal(higher := ancestor[ancestor], ancestor):
        depth, ancestor = 2 * depth, higher
    return _bounds(depth, 1 << int(np.bincount(parent).max()).bit_length())


@partial(jax.jit, static_argnames="bounds")
def _hang(
    parent: jax.Array, edges: jax.Array, wired: jax.Array, around: _Round | None, bounds: Bounds
) -> Forest:
    # Where the caller's jit makes these constants, the compiler must not run the passes itself.
    parent, edges, wired, around = lax.optimization_barrier((parent, edges, wired, around))
    none = len(parent)
    if around is not None:
        owner, cycle = map(jnp.asarray, around)
        return Forest(link(parent.at[cycle].set(none), bounds), wired, owner, cycle)
    tails, heads = edges.T
    owner = jnp.where(read(parent, tails) == heads, tails, heads)
    return Forest(link(parent.at[0].set(none), bounds), wired, owner, None)
