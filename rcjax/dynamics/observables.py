"""What is measured on a configuration."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .. import _checks
from .._checks import Array
from .._pytree import Tree, pytree, replace, static
from ..engines.census import take_census
from ..engines.engine import Engine, EngineChoice
from ..graph import FREE, Graph
from ..model import RandomCluster, Start, as_configuration
from .edwards_sokal import ClusterState, Labeller

NAMES = (
    *("open_edges", "clusters", "largest_cluster", "second_moment", "fourth_moment"),
    *("boundary_connected", "largest_class", "magnetisation", "field_magnetisation"),
)
_EDGES_AT_ONCE = 2**22


class Snapshot(NamedTuple):
    """What a function given to `rc.sample` sees of one chain."""

    configuration: jax.Array  # bool per edge: whether it is open
    labels: jax.Array  # int32 per vertex: the least vertex of its cluster
    sizes: jax.Array  # int32 per vertex: the size of the cluster with that label, else 0
    colours: jax.Array | None  # int32 per vertex, or None if the dynamics has no colours


@pytree
class Observer:
    """Measures the standard observables."""

    roots: Array  # a vertex of each wired class
    wired: Array  # how many vertices are wired
    q: Array
    engine: Engine = static()
    palette: int = static()
    in_field: bool = static()

    def __init__(self, model: RandomCluster, engine: Engine, palette: int = 1) -> None:
        graph = model.graph
        self.wired = (graph.wiring != FREE).sum()
        if _checks.is_traced(graph.wiring):
            self.roots = _root_per_vertex(graph.wiring)
        else:
            self.roots = np.unique(np.asarray(graph.representatives)[graph.wiring != FREE])
        self.q, self.engine, self.palette = model.q, engine, palette
        self.in_field = model.field_if_any is not None

    def on_boundary(self, wiring: Array) -> "Observer":
        """Return the observer for another boundary, with shapes that do not depend on it."""
        roots = _root_per_vertex(wiring) if len(self.roots) else self.roots
        return replace(self, roots=roots, wired=(wiring != FREE).sum())

    def measure(self, state: ClusterState) -> tuple[dict[str, jax.Array], Snapshot]:
        """Return the observables by name, and the state with its cluster sizes."""
        is_open, labels, colours = state.configuration, state.labels, state.colours
        n, spins = len(labels), np.zeros(0, np.int32) if colours is None else colours
        census = take_census(is_open, labels, self.roots, spins, self.palette, self.engine)
        values = {
            "open_edges": census.open_edges,
            "clusters": census.clusters,
            "largest_cluster": census.largest_cluster,
            "second_moment": census.squares.astype(jnp.float64) / n,
            "fourth_moment": census.fourth_powers / n,
        }
        if len(self.roots):
            values["boundary_connected"] = jnp.where(self.wired > 0, census.rooted - self.wired, 0)
        if colours is not None:
            values["largest_class"] = census.largest_class
            values["magnetisation"] = self.magnetisation(census.largest_class, n)
            if self.in_field:
                values["field_magnetisation"] = self.magnetisation((colours == 0).sum(), n)
        return values, Snapshot(is_open, labels, census.sizes, colours)

    def magnetisation(self, count: jax.Array, n: int | Array) -> jax.Array:
        """Return the magnetisation along a colour that so many of the n vertices have."""
        excess = (self.q * count.astype(jnp.float64) - n) / (n * (self.q - 1))
        return jnp.where(self.q > 1, excess, 1)


def _root_per_vertex(wiring: Array) -> Array:
    """List the wired vertices, with repeats. A free one stands in only if nothing is wired."""
    xp, wired = _checks.array_module(wiring), wiring != FREE
    return xp.where(wired, xp.arange(len(wired)), wired.argmax()).astype(np.int32)


def cluster_labels(
    graph: Graph, configuration: Start, *, engine: EngineChoice = "auto"
) -> jax.Array:
    """Return, for each vertex, the least vertex of its cluster after wiring, as int32.

    Args:
        graph: the graph and its boundary. It may be traced.
        configuration: "open", "closed", or one truth value per edge along the last axis.
        engine: "auto", "compiled" or "xla". All give the same bits.
    """
    return _each(Labeller.label, Labeller(graph, engine), _configurations(graph, configuration))


def observe(
    graph: Graph, configuration: Start, *, engine: EngineChoice = "auto"
) -> dict[str, jax.Array]:
    """Return the cluster observables that `rc.sample` records, by name.

    Args:
        graph: the graph and its boundary. It may be traced.
        configuration: "open", "closed", or one truth value per edge along the last axis.
        engine: "auto", "compiled" or "xla". All give the same bits.
    """
    labeller = Labeller(graph, engine)
    tools = labeller, Observer(RandomCluster(graph, 0, 1), labeller.engine)
    return _each(_values, tools, _configurations(graph, configuration))


def _configurations(graph: Graph, given: Start) -> Array:
    """Check one configuration, or an array of them."""
    if not isinstance(given, str):
        given = _checks.array_module(given).asarray(given)
        if given.shape[-1:] == (graph.num_edges,):
            flat = as_configuration("configuration", given.ravel(), given.size)
            return flat.reshape(given.shape)
    return as_configuration("configuration", given, graph.num_edges)


def _values(tools: tuple[Labeller, Observer], is_open: jax.Array) -> dict[str, jax.Array]:
    labeller, observer = tools
    values, _ = observer.measure(ClusterState(is_open, labeller.label(is_open)))
    return values


@functools.partial(jax.jit, static_argnums=0)
def _each(function: Callable[[Tree, jax.Array], Tree], tools: Tree, is_open: Array) -> Tree:
    """Apply the function to each configuration, a few at a time so that memory stays bounded."""
    *leading, m = is_open.shape
    rows = is_open.reshape(np.prod(leading, dtype=int), m)
    batch = min(max(_EDGES_AT_ONCE // (m + 1), 2), max(len(rows), 1))
    results = jax.lax.map(functools.partial(function, tools), rows, batch_size=batch)
    return jax.tree.map(lambda leaf: leaf.reshape((*leading, *leaf.shape[1:])), results)
