"""Heat-bath Glauber dynamics for the Potts model."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from .. import _checks, _random
from .._checks import Array
from .._pytree import pytree, replace, static
from ..engines.engine import Engine, EngineChoice
from ..engines.spins import DIGIT_BITS, MAX_COLOURS, RADIX, Pulls, recolour
from ..model import RandomCluster
from .edwards_sokal import Percolator, number_of_colours
from .spins import SpinDynamics, arcs_of

_PULL_BITS = 56  # all the strengths of unequal edges add up to about 2 to this power
_LEAST_PALETTE = 32


@pytree
class PottsGlauber(SpinDynamics):
    """Heat-bath Glauber dynamics on colourings, for a whole number q up to 65,536.

    An update picks a uniform vertex and redraws its colour given all the others. A step is as many
    updates as there are vertices. Vertices that must agree, because they are wired or joined by
    edges with p = 1, count as one and are redrawn as often as one. The state is the colours: int32,
    one per vertex.

    Args:
        model: the model, such as `rc.Potts(graph, beta, q)`. Its graph, p and q may be traced.
        engine: "auto", "compiled" or "xla". The attribute `engine` says which one runs.
    """

    pulls: Pulls
    own_vertices: np.int64 | None  # if the others are padding
    updates: int = static()  # in a step
    unit: ClassVar[str] = "sweeps"

    def __init__(self, model: RandomCluster, *, engine: EngineChoice = "auto") -> None:
        percolator, xp = Percolator(model, engine), _checks.array_module(model)
        self.model, q = model, number_of_colours(model, MAX_COLOURS)
        rigid = xp.broadcast_to(percolator.p == 1, model.graph.num_edges)
        sites = percolator.representatives
        if xp is jnp or rigid.any():
            sites = percolator.label(rigid)
        self.sites, self.engine, self.updates = sites, percolator.engine, len(sites)
        self.q, self.pulls = q, _pulls(model, sites, q, self.engine)
        self.own_vertices = None

    def within(self, vertices: np.int64, edges: np.int64) -> "PottsGlauber":
        """Return the dynamics of the first vertices and edges, if the others are padding."""
        return replace(self, own_vertices=vertices)

    def move(self, key: jax.Array, colours: jax.Array) -> jax.Array:
        """Apply one sweep of updates."""
        # After a change of q, the colours that no longer exist become the last one.
        colours = jnp.minimum(colours, self.q.astype(jnp.int32) - 1)
        if len(self.pulls.first) - 1 > len(colours):
            colours = jnp.pad(colours, (0, 1))  # the ghost
        positions = 2 * jnp.arange(self.updates, dtype=jnp.uint32)
        count = len(self.sites) if self.own_vertices is None else self.own_vertices
        vertices, _ = _random.below(_random.bits(key, positions), count)
        if self.own_vertices is not None:  # the updates beyond a sweep go to the padding
            vertices = jnp.where(jnp.arange(self.updates) < count, vertices, len(self.sites) - 1)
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


def palette_for(q: Array) -> int:
    """Return the size of a table with room for q colours, which many values of q share."""
    if _checks.is_traced(q):
        return MAX_COLOURS
    return max(1 << (int(q) - 1).bit_length(), _LEAST_PALETTE)


def _pulls(model: RandomCluster, sites: Array, q: Array, engine: Engine) -> Pulls:
    xp, n = _checks.array_module(model, sites), len(sites)
    ends = xp.asarray(sites)[model.graph.edges]
    beta = -xp.log1p(-xp.where(model.p < 1, model.p, 0))
    ghosts = 0 if model.field_if_any is None else 1
    if ghosts:  # a field is an edge from each vertex to one more, which keeps colour 0
        beta = xp.concatenate([xp.broadcast_to(beta, len(ends)), xp.full(n, model.field_if_any)])
        ends = xp.concatenate([ends, xp.column_stack([sites, xp.full(n, n, np.int32)])])
    if beta.ndim:
        unit, digits = xp.maximum(beta.sum(), 1) / 2.0**_PULL_BITS, _PULL_BITS // DIGIT_BITS + 1
        strengths = xp.round(beta / unit).astype(np.int64)
    else:
        unit, digits, strengths = beta, 32 // DIGIT_BITS, xp.ones(len(ends), np.int64)
    powers = xp.exp(-unit * np.outer(float(RADIX) ** np.arange(digits), np.arange(RADIX)))

    first, far_ends, edges = arcs_of(xp.asarray(ends), n + ghosts)
    degree_bound = len(ends) + 1
    if xp is not jnp:
        degree_bound = 1 << int(np.diff(first)[:n].max()).bit_length()
    degree_bound = engine.pick(compiled=0, xla=degree_bound)  # a new bound would recompile
    strengths = xp.pad(strengths, (0, 1))[edges]
    return Pulls(first, far_ends, strengths, powers, q, palette_for(q), degree_bound)
