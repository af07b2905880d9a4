"""What the dynamics whose state is a colouring share."""

import functools
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from .. import _checks, _random
from .._checks import Array
from .._pytree import pytree, static
from ..engines.engine import Engine
from ..model import RandomCluster
from .edwards_sokal import ClusterState, Percolator, checked_colours, colour


@pytree
class SpinDynamics:
    """A dynamics whose state is one int32 colour per vertex. A subclass defines `move`."""

    sites: Array  # for each vertex, the least one that it must agree with
    q: Array  # int64
    engine: Engine = static()
    takes_field: ClassVar[bool] = True
    warm_up: ClassVar[int] = 0  # the Swendsen–Wang steps that `rc.sample` takes from a start

    def move(self, key: jax.Array, colours: jax.Array) -> jax.Array:
        """Return the next colours, given int32 ones for this graph."""
        raise NotImplementedError

    @property
    def nanoseconds(self) -> float:
        """The rough cost of a step on one CPU core."""
        raise NotImplementedError

    def init(self, start: ArrayLike = 0) -> jax.Array:
        """Start from one colour for all, or one per vertex, as `rc.colour_clusters` gives."""
        if not np.ndim(start):
            start = _checks.array_module(start).full(len(self.sites), start)
        return jnp.asarray(checked_colours(self.q, self.sites, start))

    @jax.jit
    def step(self, key: _random.Key, colours: jax.Array) -> jax.Array:
        """Return the next colours. Every step needs a fresh key."""
        if not isinstance(colours, Array) or not jnp.issubdtype(colours.dtype, jnp.integer):
            raise TypeError("the state must be colours, as init returns them: an integer array")
        if colours.shape != self.sites.shape:
            raise ValueError(
                f"the colours have shape {colours.shape}, but the graph has {len(self.sites):,} "
                "vertices: a state belongs to the graph that made it"
            )
        return self.move(_random.spend(key), colours.astype(jnp.int32))

    def for_sampling(self, model: RandomCluster) -> "_WithEdges":
        """Return the chain that also draws a configuration from the colours after each step."""
        return _WithEdges(self, Percolator(model, self.engine), model.field_if_any)


@pytree
class _WithEdges:
    spins: SpinDynamics
    percolator: Percolator
    field: Array | None

    @property
    def nanoseconds(self) -> float:
        return self.spins.nanoseconds + self.percolator.nanoseconds

    def random_init(self, key: jax.Array, is_open: jax.Array) -> ClusterState:
        is_open = is_open | (self.percolator.p == 1)
        state = ClusterState(is_open, self.percolator.label(is_open))
        if self.spins.warm_up:
            key, warming_key = jax.random.split(key)
            warm = functools.partial(self._warmed, warming_key)
            state = jax.lax.fori_loop(0, self.spins.warm_up, warm, state)
        return state._replace(colours=colour(key, state.labels, self.spins.q, self.field))

    def _warmed(self, key: jax.Array, step: jax.Array, state: ClusterState) -> ClusterState:
        colour_key, edge_key = jax.random.split(_random.fold(key, step))
        colours = colour(colour_key, state.labels, self.spins.q, self.field)
        is_open = self.percolator.percolate(edge_key, colours)
        return ClusterState(is_open, self.percolator.label(is_open))

    def step(self, key: jax.Array, state: ClusterState) -> ClusterState:
        spin_key, edge_key = jax.random.split(key)
        colours = self.spins.step(spin_key, state.colours)
        is_open = self.percolator.percolate(edge_key, colours)
        return ClusterState(is_open, self.percolator.label(is_open), colours)

    def labels(self, state: ClusterState) -> jax.Array:
        return state.labels

    def essentials(self, state: ClusterState) -> jax.Array:
        assert state.colours is not None
        return state.colours.astype(jnp.uint16)  # a step draws the edges anew

    def rebuild(self, first: ClusterState, colours: jax.Array) -> ClusterState:
        return first._replace(colours=colours.astype(jnp.int32))


class Arcs(NamedTuple):
    """Both directions of every edge but the loops, sorted by their near ends."""

    first: Array  # int32 per vertex and one more: where its arcs begin
    far_ends: Array  # int32 per arc
    edges: Array  # per arc: its edge, or for padding the number of edges


def arcs_of(ends: Array, n: int) -> Arcs:
    """Return the arcs of the edges with these ends, on n vertices."""
    xp = _checks.array_module(ends)
    # Loops pull nowhere, so they go behind the last vertex's arcs, with one more as padding.
    ends = xp.pad(ends, ((0, 1), (0, 0)))
    near = xp.where(ends[:, :1] == ends[:, 1:], n, ends).ravel()
    order = xp.argsort(near, stable=True)
    first = xp.searchsorted(near[order], xp.arange(n + 1, dtype=near.dtype)).astype(np.int32)
    return Arcs(first, ends.ravel()[order ^ 1], order // 2)
