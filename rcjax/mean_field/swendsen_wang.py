"""Swendsen–Wang dynamics on the colour counts of the complete graph."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import _checks, _random
from .._checks import Array
from .._pytree import pytree, static
from . import queue


@pytree
class SwendsenWang:
    """Swendsen–Wang dynamics for the Potts model with p = lam / n. The state is the counts."""

    n: int = static()
    lam: Array
    q: int = static()

    def __init__(self, n: int, lam: Any, q: int) -> None:
        self.n = _checks.integer("n", n, 1, 2**31 - 2)
        self.lam = _checks.real("lam", lam, 0, self.n)
        self.q = _checks.integer("q", q, 1)

    def init(self, start: Any = "disordered") -> jax.Array:
        """Start from "disordered" or from q counts that add up to n."""
        if isinstance(start, str):
            _checks.choice("start", start, ("disordered",))
            start = (self.n + np.arange(self.q)[::-1]) // self.q
        return jnp.asarray(start, jnp.int64)

    @jax.jit
    def step(self, key: _random.Key, counts: jax.Array) -> jax.Array:
        """Percolate within each colour class and give every cluster a uniform colour."""
        edge_key, colour_key = jax.random.split(_random.as_key(key))
        delays = queue.delays(edge_key, self.n, self.lam / self.n)
        colours, _ = _random.below(_random.bits(colour_key, jnp.arange(self.n)), self.q)
        return queue.percolate(delays, counts, colours.astype(jnp.int32), self.q).astype(jnp.int64)
