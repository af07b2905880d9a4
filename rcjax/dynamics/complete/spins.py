"""What the chains on colour counts share, alone and in coupled pairs."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ... import _checks, _random
from ..._pytree import pytree, static
from ...engines.engine import EngineChoice
from ...mean_field import phases, starts
from ...mean_field.starts import Start
from . import clusters, queue
from .chain import CompleteChain

MOST_COLOURS = 2**24


@pytree
class SpinChain(CompleteChain[jax.Array]):
    """A chain whose state is the int64 number of vertices of each of q colours."""

    q: int = static()

    measure: ClassVar[str] = "largest class"

    def __init__(self, n: int, lam: ArrayLike, q: int, *, engine: EngineChoice = "auto") -> None:
        super().__init__(n, lam, engine)
        if isinstance(q, float) and q % 1:
            raise ValueError(
                f"this dynamics needs a whole q, got {q:g}: use 'chayes-machta' or 'glauber'"
            )
        self.q = _checks.integer("q, the number of colours,", q, 1, MOST_COLOURS)

    def init(self, start: Start = "disordered") -> jax.Array:
        """Start from "disordered", "ordered" or "one-colour", favouring colour 0, or q counts."""
        return jnp.asarray(starts.counts(start, self.n, self.lam, self.q), jnp.int64)

    def coupled(self) -> "SpinCoupling":
        """Return two of these chains, coupled."""
        raise NotImplementedError

    @property
    def least_size(self) -> int:
        """The least that the largest class can be."""
        return math.ceil(self.n / self.q)

    def escape_target(self, q: float, phase: str) -> phases.Target:
        """Return the largest classes at which the chain has left a phase."""
        return phases.class_target(self.n, float(self.lam), self.q, phase)

    def largest(self, counts: jax.Array) -> jax.Array:
        """Return the size of the largest colour class."""
        return counts.max()

    def _counts(self, state: jax.Array) -> jax.Array:
        return self._parts(state, self.q, "colour counts")

    def _percolate(self, key: jax.Array, counts: jax.Array) -> queue.Clusters:
        return queue.percolate(key, self.n, self.lam / self.n, counts, self.engine, self.q)

    def _describe(
        self, key: jax.Array, counts: jax.Array, percolation: queue.Clusters, cutoff: ArrayLike
    ) -> dict[str, jax.Array]:
        edges = queue.count_edges(key, percolation, self.lam / self.n)
        values = {"open_edges": edges, "largest_class": counts.max(), "counts": counts}
        return values | clusters.describe(percolation.sizes, cutoff, self.engine)


@pytree
class SpinCoupling:
    """Two chains, as counts of shape (2, q), that can meet and then stay together."""

    chain: SpinChain
    labelled: ClassVar[bool]

    def init(self, first: Start = "one-colour", second: Start = "disordered") -> jax.Array:
        """Start each as the single chain does. If both favour a colour, it is not the same."""
        favouring = [isinstance(start, str) and start != "disordered" for start in (first, second)]
        other = jnp.roll(self.chain.init(second), int(all(favouring)))
        pair = jnp.stack([self.chain.init(first), other])
        return pair if self.labelled else jnp.sort(pair, descending=True)

    def step(self, key: _random.Key, pair: jax.Array) -> jax.Array:
        """Advance both chains, each by its own law. Every step needs a fresh key."""
        raise NotImplementedError

    def _pair(self, state: jax.Array) -> jax.Array:
        if getattr(state, "shape", ())[:-1] != (2,):
            raise ValueError("the state must be two lists of counts, as this coupling's init gives")
        return state

    def met(self, pair: jax.Array) -> jax.Array:
        """Tell whether the chains agree, as they then do for ever."""
        return (pair[0] == pair[1]).all()
