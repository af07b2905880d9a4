"""Observables of periodic lattices, to pass to `rc.sample` as `observables=`.

What a function closes over becomes a constant of the compiled program, and is hashed to identify a
run. So these keep only tables as small as a side or a seam, and JAX builds the rest.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from .dynamics.observables import Snapshot
from .engines.amplitudes import UNIT, squared_amplitudes
from .engines.engine import Engine, EngineChoice
from .engines.labels import label_clusters
from .engines.winding import winds
from .graph import Graph
from .graphs.geometry import Geometry

__all__ = ["structure_factor", "wrapping"]


def wrapping(graph: Graph, *, engine: EngineChoice = "auto") -> Callable[[Snapshot], jax.Array]:
    """Return a function that tells, for each axis, whether some cluster wraps around it.

    A cluster wraps around an axis if a cycle of its open edges has a winding number other than 0
    along it, whatever that cycle does along the other axes. Wiring joins no cycle.

    Args:
        graph: the model's graph, from `rc.graphs.torus`, `triangular` or `honeycomb`.
        engine: "auto", "compiled" or "xla". All give the same bits.
    """
    geometry, chosen = _geometry("wrapping", graph), Engine.named(engine)
    windings = geometry.windings
    seams = np.flatnonzero(windings.any(axis=1)).astype(np.int32)
    seam_ends, seam_windings = np.asarray(graph.edges)[seams], windings[seams].T

    def wraps(snapshot: Snapshot) -> jax.Array:
        _check_snapshot("wrapping", graph, snapshot)
        is_open = jnp.asarray(snapshot.configuration, bool)
        alone = jnp.arange(graph.num_vertices, dtype=jnp.int32)
        pieces = label_clusters(_inner_edges(geometry), is_open.at[seams].set(False), alone, chosen)
        return winds(pieces, seam_ends, is_open[seams], seam_windings, chosen)

    return wraps


def structure_factor(
    graph: Graph, *, engine: EngineChoice = "auto"
) -> Callable[[Snapshot], jax.Array]:
    """Return a function that gives, for each axis, S(k) at the least wave vector along it.

    S(k) is the sum of |Σ exp(ik·x)|² over the clusters, divided by the number of vertices, so S(0)
    is `second_moment`. Record it under the name "structure_factor", and `rc.estimate` gives the
    correlation length.

    Args:
        graph: the model's graph, from `rc.graphs.torus`, `triangular` or `honeycomb`.
        engine: "auto", "compiled" or "xla". All give the same bits.
    """
    geometry, chosen = _geometry("structure_factor", graph), Engine.named(engine)
    tables = [_wave(geometry, axis) for axis in range(len(geometry.periods))]
    by_part_cell_and_site = (2, *geometry.periods, len(geometry.sites))

    def factors(snapshot: Snapshot) -> jax.Array:
        _check_snapshot("structure_factor", graph, snapshot)
        waves = jnp.stack([jnp.broadcast_to(table, by_part_cell_and_site) for table in tables])
        squares = squared_amplitudes(snapshot.labels, waves.reshape(len(tables), 2, -1), chosen)
        return squares / graph.num_vertices

    return factors


def _geometry(name: str, graph: Graph) -> Geometry:
    if not isinstance(graph, Graph):
        raise TypeError(
            f"{name} takes a graph and returns the function to record, as in "
            f'observables={{"{name}": rc.observables.{name}(model.graph)}}; '
            f"got {type(graph).__name__}"
        )
    if graph.geometry is None:
        raise ValueError(
            f"{name} needs a periodic lattice, and this graph has no geometry: pass the graph as "
            "rc.graphs.torus, triangular or honeycomb returns it, outside jit"
        )
    return graph.geometry


def _check_snapshot(name: str, graph: Graph, snapshot: Snapshot) -> None:
    shapes = np.shape(snapshot.labels), np.shape(snapshot.configuration)
    if shapes != ((graph.num_vertices,), (graph.num_edges,)):
        raise ValueError(
            f"{name} was made for a lattice of {graph.num_vertices:,} vertices and "
            f"{graph.num_edges:,} edges, but the labels and the configuration have the shapes "
            f"{shapes[0]} and {shapes[1]}: make it from the model's own graph"
        )


def _inner_edges(geometry: Geometry) -> jax.Array:
    """Return the lattice's edges, except that those across a seam join arbitrary vertices."""
    sites, periods = len(geometry.sites), geometry.periods
    strides = sites * geometry.num_cells // np.cumprod(periods)
    in_first_cell = [(bond.tail, bond.head + strides @ bond.step) for bond in geometry.bonds]
    first_vertices = sites * jnp.arange(geometry.num_cells, dtype=jnp.int32)
    ends = first_vertices[:, None] + np.array(in_first_cell, np.int32).reshape(1, -1)
    return jnp.clip(ends, 0, sites * geometry.num_cells - 1).reshape(-1, 2)


def _wave(geometry: Geometry, axis: int) -> np.ndarray:
    """Return the cosine and sine of an axis's longest wave, to broadcast over cells and sites."""
    period = geometry.periods[axis]
    others = [other for other in range(len(geometry.periods)) if other != axis]
    coordinates = np.arange(period)[:, None] + geometry.sites[:, axis]
    phases = np.expand_dims(2 * np.pi * coordinates / period, others)
    return np.rint(UNIT * np.stack([np.cos(phases), np.sin(phases)])).astype(np.int32)
