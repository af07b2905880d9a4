"""A multigraph with a boundary partition."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from . import _checks
from ._checks import Array
from ._pytree import pytree, replace, static

if TYPE_CHECKING:
    from .graphs.geometry import Geometry

Vertices: TypeAlias = Array | Iterable[int]  # a list of vertices, or a mask

MAX_EDGES = 250_000_000  # the engines count edges in 28 bits
MAX_VERTICES = 2**30
FREE = -1
FEW_CHILDREN = 30  # trees within this degree take two bytes per vertex


@pytree
class Rooting:
    """A tree hung from vertex 0. The bounds are rounded up, so that similar trees share code."""

    parent: Array  # int32, one per vertex; the root is its own parent
    depth_bound: int = static()
    degree_bound: int = static()


@pytree
class Graph:
    """A multigraph on the vertices 0, …, n − 1, with a boundary partition.

    A graph is a pytree: it passes through `jit`, and graphs of one shape can be stacked for `vmap`
    with `rcjax.graphs.stack`.

    Args:
        edges: pairs of vertices, shape (m, 2). Loops and repeated edges are allowed.
        num_vertices: n, isolated vertices included.
        wired: disjoint classes of vertices. The vertices of a class count as one.
        labels: a name for each vertex.
        weights: a number for each edge, at least 0. A model uses them only if they are in its p or
            β, as in `rc.Potts(graph, beta * graph.weights, q)`.
        geometry: where the vertices of a periodic lattice lie.

    Labels, weights and geometry stay on the host: they do not pass through `jit` or `stack`.

    Attributes:
        wiring: int32, one per vertex: the number of its wired class, or −1 if it is free.
        rooting: each vertex's parent if the edges are known to form a tree, else None.
        single_class: whether it is known that at most one class is wired.
    """

    edges: Array
    wiring: Array
    rooting: Rooting | None
    single_class: bool = static()

    def __init__(
        self,
        edges: Array | Iterable[Sequence[int]],
        num_vertices: int,
        wired: Iterable[Iterable[int]] = (),
        *,
        labels: Sequence[Hashable] | None = None,
        weights: np.ndarray | Sequence[float] | None = None,
        geometry: "Geometry | None" = None,
    ) -> None:
        n = _checks.integer("num_vertices", num_vertices, 1, MAX_VERTICES)
        self.edges = _checked_edges(edges, n)
        self.wiring = _wiring(wired, n)
        self.rooting = (
            None if _checks.is_traced(self.edges) else _rooting(np.asarray(self.edges), n)
        )
        self.single_class = bool(self.wiring.max() <= 0)
        if labels is not None and len(labels) != n:
            raise ValueError(f"labels must name each of the {n} vertices, got {len(labels)} names")
        self._labels = labels
        self._weights = None if weights is None else _checked_weights(weights, self.num_edges)
        self._geometry = geometry

    @property
    def num_vertices(self) -> int:
        """The number of vertices, before any are wired together."""
        return self.wiring.shape[-1]

    @property
    def num_edges(self) -> int:
        """The number of edges, loops and repeats included."""
        return self.edges.shape[-2]

    @property
    def labels(self) -> Sequence[Hashable]:
        """Each vertex's name in the file or networkx graph that it came from, else its number."""
        labels = vars(self).get("_labels")
        return range(self.num_vertices) if labels is None else labels

    @property
    def weights(self) -> np.ndarray | None:
        """Each edge's weight in the file, matrix or networkx graph that it came from, if any."""
        return vars(self).get("_weights")

    @property
    def geometry(self) -> "Geometry | None":
        """The periods, cells, positions and displacements of a periodic lattice, else None.

        `rc.graphs.torus`, `triangular` and `honeycomb` set it, and a new boundary keeps it.
        """
        return vars(self).get("_geometry")

    @property
    def wired(self) -> tuple[np.ndarray, ...]:
        """The wired classes, each an increasing array of vertices."""
        wiring = np.asarray(self.wiring)
        members = np.flatnonzero(wiring != FREE)
        members = members[np.argsort(wiring[members], kind="stable")]
        cuts = np.flatnonzero(np.diff(wiring[members])) + 1
        return tuple(np.split(members, cuts)) if members.size else ()

    @property
    def representatives(self) -> Array:
        """For each vertex, the least vertex of its wired class, or itself if it is free."""
        n, wiring = self.num_vertices, self.checked().wiring
        vertices = np.arange(n, dtype=np.int32)
        if _checks.is_traced(wiring):
            classes = jnp.where(wiring == FREE, n, wiring)
            least = jnp.full_like(classes, n).at[classes].min(vertices, mode="drop")
            return jnp.where(wiring == FREE, vertices, least[wiring])
        wiring = np.asarray(wiring)
        members = np.flatnonzero(wiring != FREE)
        _, first, which = np.unique(wiring[members], return_index=True, return_inverse=True)
        vertices[members] = members[first][which]
        return vertices

    def checked(self) -> "Graph":
        """Return this one graph, or refuse it if its arrays are out of range.

        JAX rebuilds a graph from any arrays, as in `jax.tree.map`, without checking them.
        """
        n = self.num_vertices
        if self.edges.ndim != 2 or self.wiring.ndim != 1:
            raise ValueError("the graph is a stack of graphs: use it inside vmap, or take one")
        message = f"a graph's edges must hold numbers from 0 to {n - 1}, and its wiring those or -1"
        holds = _checks.require(_all_in(self.edges, 0, n) & _all_in(self.wiring, FREE, n), message)
        edges = _clamped(self.edges, holds, 0, n)
        wiring = _clamped(self.wiring, holds, FREE, n)
        return replace(self, edges=edges, wiring=wiring)

    def with_wired(self, wired: Iterable[Iterable[int]]) -> "Graph":
        """Return the same edges with these wired classes instead."""
        wiring = _wiring(wired, self.num_vertices)
        return replace(self, wiring=wiring, single_class=bool(wiring.max() <= 0))

    def with_boundary(self, vertices: Vertices) -> "Graph":
        """Return the same edges with one wired class: a mask or a list, which may be traced."""
        mask = _checks.subset("vertices", vertices, self.num_vertices)
        return replace(self, wiring=mask.astype(np.int32) - 1, single_class=True)

    def with_wiring(self, wiring: Array | Sequence[int]) -> "Graph":
        """Return the same edges with a class number below n, or −1, per vertex. May be traced."""
        array = _checks.array_module(wiring).asarray(wiring)
        if array.shape != (self.num_vertices,):
            raise ValueError(f"wiring must have shape ({self.num_vertices},), got {array.shape}")
        if _checks.is_traced(array):
            checked = _traced_indices("wiring", array, FREE, self.num_vertices)
            return replace(self, wiring=checked, single_class=False)
        classes = np.unique(_checks.indices("wiring", array[array != FREE], self.num_vertices))
        renumbered = np.where(array == FREE, FREE, np.searchsorted(classes, array))
        return replace(self, wiring=renumbered.astype(np.int32), single_class=len(classes) <= 1)

    def __repr__(self) -> str:
        if not isinstance(self.wiring, Array):
            return f"Graph(edges={self.edges!r}, wiring={self.wiring!r})"
        text = f"{self.num_vertices:,} vertices, {self.num_edges:,} edges"
        text += "" if self.weights is None else " with weights"
        if self.wiring.ndim == 1 and not _checks.is_traced(self.wiring):
            classes = self.wired
            wired = f"{sum(map(len, classes)):,} vertices wired in {len(classes):,} class"
            text += f", {wired}{'es' * (len(classes) > 1)}" if classes else ", free boundary"
        return f"Graph({text})"


def _all_in(array: Array, least: int, n: int) -> Array:
    return (array.min(initial=least) >= least) & (array.max(initial=least) < n)


def _clamped(array: Array, holds: Array, least: int, n: int) -> Array:
    """Return a traced array that is in range, and whose use runs the check behind `holds`."""
    if not _checks.is_traced(array):
        return array
    return jnp.where(holds, jnp.clip(array, least, n - 1), least).astype(np.int32)


def _traced_indices(name: str, array: jax.Array, least: int, n: int) -> Array:
    """Return int32 values in [least, n). Others are an error once the result is used."""
    array = jax.lax.stop_gradient(array).astype(np.float64)  # which holds every index exactly
    holds = _all_in(array, least, n) & (array == jnp.round(array)).all()
    message = f"{name} must hold whole numbers from {least} to {n - 1}"
    return _clamped(array, _checks.require(holds, message), least, n)


def _checked_weights(weights: np.ndarray | Sequence[float], m: int) -> np.ndarray:
    if _checks.is_traced(weights):
        raise TypeError("weights cannot be traced: give the model one p or beta per edge instead")
    array = np.asarray(_checks.real("weights", weights, 0))
    if array.shape != (m,):
        raise ValueError(f"weights must be one per edge, shape ({m},), got shape {array.shape}")
    array.flags.writeable = False
    return array


def _checked_edges(edges: Array | Iterable[Sequence[int]], n: int) -> Array:
    if not isinstance(edges, Array):
        edges = list(edges)
        if any(np.shape(edge) != (2,) for edge in edges[:1]) or len(set(map(len, edges))) > 1:
            raise ValueError("edges must be pairs of vertices, with shape (m, 2)")
    traced = _checks.is_traced(edges)
    array = jnp.asarray(edges) if traced else np.asarray(edges)
    if array.shape != (0,) and (array.ndim != 2 or array.shape[1] != 2):
        raise ValueError(f"edges must have shape (m, 2), got {array.shape}")
    _checks.integer("the number of edges", len(array), 0, MAX_EDGES)
    if traced:
        return _traced_indices("edges", jnp.reshape(array, (-1, 2)), 0, n)
    checked = np.ascontiguousarray(_checks.indices("edges", array, n).reshape(-1, 2))
    checked.flags.writeable = False
    return checked


def _wiring(wired: Iterable[Iterable[int]], n: int) -> np.ndarray:
    if _checks.is_traced(wired):
        raise TypeError("wired cannot be traced: use graph.with_boundary or graph.with_wiring")
    wiring = np.full(n, FREE, np.int32)
    classes = 0
    for vertices in wired:
        if not isinstance(vertices, Iterable) or getattr(vertices, "ndim", 1) == 0:
            raise ValueError("wired lists classes of vertices: for one class write wired=[[0, 1]]")
        members = _checks.indices("wired", vertices, n).ravel()
        taken = members[wiring[members] != FREE]
        if taken.size:
            raise ValueError(f"wired classes must be disjoint, but vertex {taken[0]} is in two")
        wiring[members] = classes
        classes += members.size > 0
    wiring.flags.writeable = False
    return wiring


def _rooting(edges: np.ndarray, n: int) -> Rooting | None:
    if len(edges) != n - 1:
        return None
    if np.array_equal(edges[:, 1], np.arange(1, n)) and (edges[:, 0] < edges[:, 1]).all():
        parent = np.concatenate([np.zeros(1, np.int32), edges[:, 0]])
    else:
        from scipy import sparse

        adjacency = sparse.coo_array((np.ones(n - 1), tuple(edges.T)), shape=(n, n))
        reached, parent = sparse.csgraph.breadth_first_order(adjacency, 0, directed=False)
        if len(reached) < n:
            return None
        parent[0] = 0
    depth_bound, ancestor = 1, parent
    while ancestor.any():
        depth_bound, ancestor = 2 * depth_bound, ancestor[ancestor]
    bushy = np.bincount(parent).max() > FEW_CHILDREN
    return Rooting(parent, depth_bound, MAX_EDGES if bushy else FEW_CHILDREN)
