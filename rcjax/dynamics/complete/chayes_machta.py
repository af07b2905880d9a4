"""Chayes–Machta dynamics on the cluster sizes of the complete graph."""

import math

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ... import _checks, _random
from ..._checks import Array
from ..._pytree import pytree, static
from ...engines.engine import EngineChoice
from ...engines.queue import add_up, pack_last
from ...mean_field import starts
from ...mean_field.starts import Start
from . import clusters, queue
from .chain import CompleteChain
from .spins import MOST_COLOURS


@pytree
class ChayesMachta(CompleteChain[jax.Array]):
    """Chayes–Machta dynamics for the FK model on n vertices, for real q ≥ 1.

    The state is the cluster sizes: n int32 entries in no order, padded with zeros.

    Args:
        n: the number of vertices.
        lam: n p, which may be traced.
        q: the cluster weight, which may be traced.
        active: the number of active colours, from 1 to ⌊q⌋.
        engine: "auto", "compiled" or "xla". The attribute `engine` says which one runs.
    """

    q: Array
    active: int = static()

    def __init__(
        self,
        n: int,
        lam: ArrayLike,
        q: ArrayLike,
        *,
        active: int = 1,
        engine: EngineChoice = "auto",
    ) -> None:
        super().__init__(n, lam, engine)
        weight = clusters.one_number("q", q, 1)
        most = MOST_COLOURS if _checks.is_traced(q) else min(int(weight), MOST_COLOURS)
        self.active = _checks.integer("active", active, 1, most)
        self.q = _checks.checked(weight, weight >= self.active, "active must be at most q")

    @property
    def nanoseconds(self) -> float:
        """The rough cost of a step on one CPU core."""
        return 15 * self.n + 200

    @property
    def scratch_bytes(self) -> int:
        """The rough memory that a step needs."""
        return 40 * self.n

    @property
    def options(self) -> dict[str, int]:
        """What a result records beside n, lam and q."""
        return {"active": self.active}

    @property
    def slowness(self) -> int:
        """The steps that it takes to redraw a cluster once."""
        return math.ceil(self.q / self.active)

    def init(self, start: Start = "disordered") -> jax.Array:
        """Start from "ordered", "disordered", or cluster sizes that sum to n."""
        return jnp.asarray(starts.sizes(start, self.n, self.lam, self.q), jnp.int32)

    @jax.jit
    def step(self, key: _random.Key, sizes: jax.Array) -> jax.Array:
        """Give a cluster each active colour with probability 1 / q, and percolate within these."""
        key, place = _random.spend(key), jnp.arange(self.n, dtype=jnp.int32)
        sizes = self._parts(sizes, self.n, "cluster sizes").astype(jnp.int32)
        coins = _random.uniform(_random.bits(_random.fold(key, 1), place))
        colours = jnp.minimum(coins * self.q, self.active).astype(jnp.int32)
        counts = add_up(sizes, colours, self.active)
        active_vertices = counts.sum(dtype=jnp.int32)
        classes = jnp.append(counts, self.n - active_vertices)
        fresh = queue.percolate(key, self.n, self.lam / self.n, classes, self.engine).sizes
        # The new clusters take the first places, and those that are kept fill the rest.
        kept = jnp.where(colours == self.active, sizes, 0)
        return pack_last(jnp.where(place < active_vertices, fresh, 0), kept, self.engine)

    @jax.jit
    def step_and_observe(
        self, key: _random.Key, sizes: jax.Array, cutoff: ArrayLike = clusters.CUTOFF
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        """Return what `step` does, and its observables."""
        sizes = self.step(key, sizes)
        return sizes, clusters.describe(sizes, cutoff, self.engine)

    def largest(self, sizes: jax.Array) -> jax.Array:
        """Return the size of the largest cluster."""
        return sizes.max()
