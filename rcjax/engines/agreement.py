"""Which edges join vertices of one colour.

XLA would recompute hashed colours inside both gathers, and transpose a batch on the way.
"""

from typing import Any

import jax
import jax.numpy as jnp

from .._checks import Array
from . import bridge
from .kernels.scalars import uint32


def agreeing(edges: Array, colours: Array, among: Array, engine: str) -> jax.Array:
    """Narrow a mask of edges to those whose ends share a colour. A negative one is none."""
    if engine == "compiled":
        return bridge.call(narrow, [among.astype(jnp.uint8)], [edges, colours])[0] != 0
    at, ends = jnp.asarray(colours).at, jnp.asarray(edges).astype(jnp.uint32)
    tail, head = (at[end].get(mode="promise_in_bounds") for end in ends.T)
    return jnp.logical_and(among, (tail == head) & (tail >= 0))


def narrow(among: Any, edges: Any, colours: Any) -> None:
    """The compiled form of `agreeing`, without a branch."""
    for edge in range(len(among)):
        tail, head = colours[uint32(edges[2 * edge])], colours[uint32(edges[2 * edge + 1])]
        among[edge] &= uint32((tail == head) & (tail >= 0))
