"""What the chains on colour counts share, alone and in coupled pairs."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ... import _checks, _random
from ..._checks import Array
from ..._pytree import pytree, static
from ...engines.engine import Engine, EngineChoice
from ...mean_field import starts
from . import clusters, queue

MOST_COLOURS = 2**24


@pytree
class SpinChain:
    """A chain whose state is the int64 number of vertices of each of q colours."""

    n: int = static()
    lam: Array
    q: int = static()
    engine: Engine = static()

    def __init__(self, n: int, lam: Any, q: int, *, engine: EngineChoice = "auto") -> None:
        self.engine = Engine.named(engine)
        self.n, self.lam = clusters.check_size(n, lam)
        self.q = _checks.integer("q, the number of colours,", q, 1, MOST_COLOURS)

    def init(self, start: Any = "disordered") -> jax.Array:
        """Start from "ordered", with colour 0 dominant, "disordered", or q counts that sum to n."""
        return jnp.asarray(starts.counts(start, self.n, self.lam, self.q), jnp.int64)

    def step(self, key: _random.Key, counts: jax.Array) -> jax.Array:
        """Return the next counts. Every step needs a fresh key."""
        raise NotImplementedError

    def largest(self, counts: jax.Array) -> jax.Array:
        """Return the size of the largest colour class."""
        return counts.max()

    def _percolate(self, key: jax.Array, counts: jax.Array) -> queue.Percolation:
        return queue.percolate(key, self.n, self.lam / self.n, counts, self.engine, self.q)

    def _describe(
        self, key: jax.Array, counts: jax.Array, percolation: queue.Percolation, cutoff: ArrayLike
    ) -> dict[str, jax.Array]:
        edges = queue.count_edges(key, percolation, self.lam / self.n)
        values = {"open_edges": edges, "largest_class": counts.max(), "counts": counts}
        return values | clusters.describe(percolation.sizes, cutoff)


@pytree
class SpinCoupling:
    """Two chains, as counts of shape (2, q), that can meet and then stay together."""

    chain: SpinChain
    labelled: ClassVar[bool]

    def init(self, first: Any = "ordered", second: Any = "disordered") -> jax.Array:
        """Start each as the single chain does. Two "ordered" starts favour different colours."""
        both_ordered = all(
            isinstance(start, str) and start == "ordered" for start in (first, second)
        )
        other = jnp.roll(self.chain.init(second), int(both_ordered))
        pair = jnp.stack([self.chain.init(first), other])
        return pair if self.labelled else jnp.sort(pair, descending=True)

    def met(self, pair: jax.Array) -> jax.Array:
        """Tell whether the chains agree, as they then do for ever."""
        return (pair[0] == pair[1]).all()
