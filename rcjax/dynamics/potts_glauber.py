"""Heat-bath Glauber dynamics for the Potts model."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from .. import _checks, _random
from .._checks import Array
from .._pytree import pytree, static
from ..engines.engine import Engine, EngineChoice
from ..engines.spins import DIGIT_BITS, MAX_COLOURS, RADIX, Pulls, recolour
from ..model import RandomCluster
from .edwards_sokal import ClusterState, Percolator, checked_colours, colour, number_of_colours

_PULL_BITS = 56  # all the strengths of unequal edges add up to about 2 to this power
_LEAST_PALETTE = 32


@pytree
class PottsGlauber:
    """Heat-bath Glauber dynamics on colourings, for a whole number q up to 65,536.

    An update picks a uniform vertex and redraws its colour given all the others. A step is as many
    updates as there are vertices. Vertices that must agree, because they are wired or joined by
    edges with p = 1, count as one and are redrawn as often as one. The state is the colours: int32,
    one per vertex.

    Args:
        model: the model, such as `rc.Potts(graph, beta, q)`. Its graph, p and q may be traced.
        engine: "auto", "compiled" or "xla". The attribute `engine` says which one runs.
    """

    sites: Array  # for each vertex, the least one that it must agree with
    pulls: Pulls
    updates: int = static()  # in a step
    engine: Engine = static()
    unit: ClassVar[str] = "sweeps"

    def __init__(self, model: RandomCluster, *, engine: EngineChoice = "auto") -> None:
        percolator, xp = Percolator(model, engine), _checks.array_module(model)
        self.model, q = model, number_of_colours(model, MAX_COLOURS)
        rigid = xp.broadcast_to(percolator.p == 1, model.graph.num_edges)
        sites = percolator.representatives
        if xp is jnp or rigid.any():
            sites = percolator.label(rigid)
        self.sites, self.engine, self.updates = sites, percolator.engine, len(sites)
        self.pulls = _pulls(model, sites, q, self.engine)

    def init(self, start: ArrayLike = 0) -> jax.Array:
        """Start from one colour for all, or one per vertex, as `rc.colour_clusters` gives."""
        if not np.ndim(start):
            start = _checks.array_module(start).full(len(self.sites), start)
        return jnp.asarray(checked_colours(self.pulls.q, self.sites, start))

    @jax.jit
    def step(self, key: _random.Key, colours: jax.Array) -> jax.Array:
        """Apply one sweep of updates. Every step needs a fresh key."""
        if not isinstance(colours, Array) or not jnp.issubdtype(colours.dtype, jnp.integer):
            raise TypeError("the state must be colours, as init returns them: an integer array")
        # After a change of q, the colours that no longer exist become the last one.
        colours = jnp.minimum(colours.astype(jnp.int32), self.pulls.q.astype(jnp.int32) - 1)
        n = len(self.sites)
        positions = 2 * jnp.arange(self.updates, dtype=jnp.uint32)
        key = _random.spend(key)
        vertices, _ = _random.below(_random.bits(key, positions), n)
        uniforms = _random.uniform(_random.bits(key, positions + 1))
        # A vertex that another stands for has no arcs: its own updates are overwritten here.
        colours = recolour(self.pulls, self.engine, colours, vertices, uniforms)
        return colours.at[self.sites.astype(jnp.uint32)].get(mode="promise_in_bounds")

    @property
    def nanoseconds(self) -> float:
        """The rough cost of a step on one CPU core."""
        n, arcs = len(self.sites), len(self.pulls.far_ends)
        plainly = n * (20 * self.pulls.degree_bound + self.pulls.palette)
        return self.engine.pick(compiled=20 * n + 10 * arcs, xla=plainly) * self.updates / n

    def for_sampling(self, model: RandomCluster) -> "_WithEdges":
        """Return the chain that also draws a configuration from the colours after each sweep."""
        return _WithEdges(self, Percolator(model, self.engine))


@pytree
class _WithEdges:
    spins: PottsGlauber
    percolator: Percolator

    @property
    def nanoseconds(self) -> float:
        return self.spins.nanoseconds + self.percolator.nanoseconds

    def random_init(self, key: jax.Array, is_open: jax.Array) -> ClusterState:
        is_open = is_open | (self.percolator.p == 1)
        labels = self.percolator.label(is_open)
        return ClusterState(is_open, labels, colour(key, labels, self.spins.pulls.q))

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


def palette_for(q: Array) -> int:
    """Return the size of a table with room for q colours, which many values of q share."""
    if _checks.is_traced(q):
        return MAX_COLOURS
    return max(1 << (int(q) - 1).bit_length(), _LEAST_PALETTE)


def _pulls(model: RandomCluster, sites: Array, q: Array, engine: Engine) -> Pulls:
    xp, n = _checks.array_module(model, sites), len(sites)
    ends = xp.asarray(sites)[model.graph.edges]
    beta = -xp.log1p(-xp.where(model.p < 1, model.p, 0))
    if beta.ndim:
        unit, digits = xp.maximum(beta.sum(), 1) / 2.0**_PULL_BITS, _PULL_BITS // DIGIT_BITS + 1
        strengths = xp.round(beta / unit).astype(np.int64)
    else:
        unit, digits, strengths = beta, 32 // DIGIT_BITS, xp.ones(len(ends), np.int64)
    powers = xp.exp(-unit * np.outer(float(RADIX) ** np.arange(digits), np.arange(RADIX)))

    # Loops pull nowhere, so they go behind the last vertex's arcs, with one more as padding.
    ends = xp.pad(ends, ((0, 1), (0, 0)))
    near = xp.where(ends[:, :1] == ends[:, 1:], n, ends).ravel()
    order = xp.argsort(near, stable=True)
    first = xp.searchsorted(near[order], xp.arange(n + 1, dtype=near.dtype)).astype(np.int32)
    degree_bound = len(ends) if xp is jnp else 1 << int(np.diff(first).max()).bit_length()
    degree_bound = engine.pick(compiled=0, xla=degree_bound)  # a new bound would recompile
    far_ends, strengths = ends.ravel()[order ^ 1], xp.pad(strengths, (0, 1))[order // 2]
    return Pulls(first, far_ends, strengths, powers, q, palette_for(q), degree_bound)
