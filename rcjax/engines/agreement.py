"""Which edges join vertices of one colour.

On a CPU, XLA would recompute hashed colours inside both gathers, and transpose a batch on the way.
"""

import jax
import jax.numpy as jnp

from .._checks import Array
from .engine import Engine, Operation
from .kernels.scalars import Integers, uint32


def agreeing(edges: Array, colours: Array, among: Array, engine: Engine) -> jax.Array:
    """Narrow a mask of edges to those whose ends share a colour. A negative one is none."""
    operation = Operation(narrow, _narrow_at_once, suits_gpu=True)
    return engine.run(operation, [among.astype(jnp.uint8)], [edges, colours])[0] != 0


def _narrow_at_once(among: jax.Array, edges: jax.Array, colours: jax.Array) -> list[jax.Array]:
    tail, head = (colours.at[end].get(mode="promise_in_bounds") for end in edges.astype("u4").T)
    return [among & ((tail == head) & (tail >= 0))]


def narrow(among: Integers, edges: Integers, colours: Integers) -> None:
    """Clear the edges whose ends differ, without a branch."""
    for edge in range(len(among)):
        tail, head = colours[uint32(edges[2 * edge])], colours[uint32(edges[2 * edge + 1])]
        among[edge] &= uint32((tail == head) & (tail >= 0))
