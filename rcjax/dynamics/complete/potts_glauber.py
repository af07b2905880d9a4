"""Heat-bath Glauber dynamics on the colour counts of the complete graph."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ... import _checks, _random
from ..._pytree import pytree, static
from ...engines.engine import Operation
from ...engines.kernels import complete_spins
from .clusters import CUTOFF, MOST_VERTICES
from .spins import SpinChain, SpinCoupling

_FROZEN = 100.0  # stands for the infinite coupling at p = 1; any p < 1 gives less than 37


@pytree
class PottsGlauber(SpinChain):
    """Glauber dynamics for the Potts model on n vertices. The state is the q colour counts.

    An update picks a vertex and gives it a colour that k others have with weight (1 − p)^−k.

    Args:
        n: the number of vertices.
        lam: n p, which may be traced.
        q: the number of colours.
        updates: the number of updates in one `step`; by default one sweep, n.
    """

    updates: int = static()

    def __init__(self, n: int, lam: Any, q: int, *, updates: int | None = None) -> None:
        SpinChain.__init__(self, n, lam, q)
        wanted = self.n if updates is None else updates
        self.updates = _checks.integer("updates", wanted, 1, MOST_VERTICES)

    @jax.jit
    def step(self, key: _random.Key, counts: jax.Array) -> jax.Array:
        """Apply `updates` updates. Every step needs a fresh key."""
        key, times = _random.as_key(key), jnp.arange(self.updates)
        vertices, _ = _random.below(_random.bits(key, times), self.n)
        coins = _random.uniform(_random.bits(key, self.updates + times))
        coupling = jnp.minimum(-jnp.log1p(-self.lam / self.n), _FROZEN)
        leaves = 1 << (self.q - 1).bit_length()
        members = jnp.pad(counts.astype(jnp.int64), (leaves, leaves - self.q))
        members, _ = self.engine.run(
            Operation(complete_spins.update),
            [members, jnp.zeros(2 * leaves, jnp.float64)],
            [vertices.astype(jnp.int32), coins, jnp.array([self.q, coupling], jnp.float64)],
        )
        return members[leaves : leaves + self.q]

    @jax.jit
    def step_and_observe(
        self, key: _random.Key, counts: jax.Array, cutoff: ArrayLike = CUTOFF
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        """Return what `step` does, with its observables and those of a percolation of it."""
        key = _random.as_key(key)
        counts = self.step(key, counts)
        percolation = self._percolate(_random.fold(key, 2), counts)
        return counts, self._describe(_random.fold(key, 1), counts, percolation, cutoff)


@pytree
class PottsGlauberCoupling(SpinCoupling):
    """Two Potts Glauber chains on labelled counts, of shape (2, q), with common random numbers.

    Takes the arguments of `PottsGlauber`.
    """

    labelled = True

    def __init__(self, n: int, lam: Any, q: int, *, updates: int | None = None) -> None:
        self.chain = PottsGlauber(n, lam, q, updates=updates)

    @jax.jit
    def step(self, key: _random.Key, pair: jax.Array) -> jax.Array:
        """Advance both chains, each by its own law. Every step needs a fresh key."""
        return jax.vmap(self.chain.step, (None, 0))(key, pair)
