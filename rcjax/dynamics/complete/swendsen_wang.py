"""Swendsen–Wang dynamics on the colour counts of the complete graph."""

import math

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from jax.typing import ArrayLike

from ... import _random
from ..._pytree import pytree, replace
from ...engines.engine import EngineChoice
from ...engines.queue import add_up
from . import queue
from .clusters import CUTOFF
from .spins import SpinChain, SpinCoupling


@pytree
class SwendsenWang(SpinChain):
    """Swendsen–Wang dynamics for the Potts model on n vertices. The state is the q colour counts.

    Args:
        n: the number of vertices.
        lam: n p, which may be traced.
        q: the number of colours.
        engine: "auto", "compiled" or "xla". The attribute `engine` says which one runs.
    """

    __init__ = SpinChain.__init__

    @property
    def nanoseconds(self) -> float:
        """The rough cost of a step on one CPU core."""
        return 8 * (self.n + self.q) + 200

    @property
    def scratch_bytes(self) -> int:
        """The rough memory that a step needs."""
        return 32 * self.n

    def coupled(self) -> "SwendsenWangCoupling":
        """Return two of these chains, coupled."""
        return replace(SwendsenWangCoupling(self.n, self.lam, self.q), chain=self)

    @jax.jit
    def step(self, key: _random.Key, counts: jax.Array) -> jax.Array:
        """Percolate within each colour class, and give every cluster a uniform colour."""
        return self._percolate(_random.spend(key), self._counts(counts)).totals.astype(jnp.int64)

    @jax.jit
    def step_and_observe(
        self, key: _random.Key, counts: jax.Array, cutoff: ArrayLike = CUTOFF
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        """Return what `step` does, with its observables and those of the clusters it coloured."""
        key = _random.spend(key)
        percolation = self._percolate(key, self._counts(counts))
        counts = percolation.totals.astype(jnp.int64)
        return counts, self._describe(_random.fold(key, 1), counts, percolation, cutoff)


@pytree
class SwendsenWangCoupling(SpinCoupling):
    """Two Swendsen–Wang chains on sorted counts, of shape (2, q), with common random numbers.

    These alone would keep the chains close, but make meeting exponentially rare in q. So the
    isolated vertices are coloured by a maximal coupling, which makes up the difference.

    Takes the arguments of `SwendsenWang`.
    """

    labelled = False

    def __init__(self, n: int, lam: ArrayLike, q: int, *, engine: EngineChoice = "auto") -> None:
        self.chain = SwendsenWang(n, lam, q, engine=engine)

    @jax.jit
    def step(self, key: _random.Key, pair: jax.Array) -> jax.Array:
        """Advance both chains, each by its own law. Every step needs a fresh key."""
        n, q = self.chain.n, self.chain.q
        key, isolated_key = jax.random.split(_random.as_key(key))

        def without_isolated(counts: jax.Array) -> jax.Array:
            totals, sizes, _ = self.chain._percolate(key, self.chain._counts(counts))
            isolated = (sizes == 1).astype(jnp.int32)
            return totals - add_up(isolated, queue.draw_labels(key, n, q), q)

        completed = _complete_together(
            isolated_key, n, *jax.vmap(without_isolated)(self._pair(pair))
        )
        return jnp.sort(completed, descending=True).astype(jnp.int64)


def _complete_together(key: jax.Array, n: int, first: jax.Array, second: jax.Array) -> jax.Array:
    """Fill two lists of counts up to n with uniform colours, so that they agree if they can."""
    q = len(first)

    def attempt(number: ArrayLike, own: jax.Array, other: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Complete `own`, and accept that for `other` with the ratio of their probabilities."""
        own_key = _random.fold(key, number)
        missing, others_missing = n - own.sum(), n - other.sum()
        added = (jnp.arange(n) < missing).astype(jnp.int32)
        counts = own + add_up(added, queue.draw_labels(own_key, n, q), q)
        log_ratio = (
            _log_factorial_ratio(others_missing, missing)
            + _log_factorial_ratio(counts - own, jnp.maximum(counts - other, 0)).sum()
            + (missing - others_missing).astype(jnp.float64) * math.log(q)
        )
        coin = _random.uniform(_random.bits(own_key, 0))
        return counts, (counts >= other).all() & (jnp.log(coin) < log_ratio)

    # If the first outcome is not shared, the second chain draws until it has one that is not.
    counts, shared = attempt(0, first, second)
    _, others, _ = jax.lax.while_loop(
        lambda carry: carry[2],
        lambda carry: (carry[0] + 1, *attempt(carry[0], second, first)),
        (1, counts, ~shared),
    )
    return jnp.stack([counts, others])


def _log_factorial_ratio(a: jax.Array, b: jax.Array) -> jax.Array:
    logs = gammaln(jnp.stack([a, b]).astype(jnp.float64) + 1)
    return jnp.where(a == b, 0, logs[0] - logs[1])
