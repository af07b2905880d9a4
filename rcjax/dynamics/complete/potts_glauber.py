"""Heat-bath Glauber dynamics on the colour counts of the complete graph."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ... import _checks, _random
from ..._pytree import pytree, replace, static
from ...engines.engine import EngineChoice, Operation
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
        engine: "auto" or "compiled". There is no form in plain XLA.
    """

    updates: int = static()

    has_xla_form: ClassVar[bool] = False

    def __init__(
        self,
        n: int,
        lam: ArrayLike,
        q: int,
        *,
        updates: int | None = None,
        engine: EngineChoice = "auto",
    ) -> None:
        super().__init__(n, lam, q, engine=engine)
        wanted = self.n if updates is None else updates
        self.updates = _checks.integer("updates", wanted, 1, MOST_VERTICES)

    @property
    def nanoseconds(self) -> float:
        """The rough cost of a step on one CPU core."""
        return 60 * (self.updates + self.q) + 200

    @property
    def scratch_bytes(self) -> int:
        """The rough memory that a step needs."""
        return 32 * self.n + 64 * self.q

    @property
    def unit(self) -> str:
        """What a step is."""
        return f"{'sweeps' if self.updates == self.n else 'steps'} of {self.updates:,} updates"

    def coupled(self) -> "PottsGlauberCoupling":
        """Return two of these chains, coupled."""
        return replace(PottsGlauberCoupling(self.n, self.lam, self.q), chain=self)

    @jax.jit
    def step(self, key: _random.Key, counts: jax.Array) -> jax.Array:
        """Apply `updates` updates. Every step needs a fresh key."""
        key, times = _random.spend(key), jnp.arange(self.updates)
        vertices, _ = _random.below(_random.bits(key, times), self.n)
        coins = _random.uniform(_random.bits(key, self.updates + times))
        coupling = jnp.minimum(-jnp.log1p(-self.lam / self.n), _FROZEN)
        leaves = 1 << (self.q - 1).bit_length()
        members = jnp.pad(self._counts(counts).astype(jnp.int64), (leaves, leaves - self.q))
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

    def __init__(
        self,
        n: int,
        lam: ArrayLike,
        q: int,
        *,
        updates: int | None = None,
        engine: EngineChoice = "auto",
    ) -> None:
        self.chain = PottsGlauber(n, lam, q, updates=updates, engine=engine)

    @jax.jit
    def step(self, key: _random.Key, pair: jax.Array) -> jax.Array:
        """Advance both chains, each by its own law. Every step needs a fresh key."""
        return jax.vmap(self.chain.step, (None, 0))(key, self._pair(pair))
