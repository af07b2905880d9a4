"""The numbers of open edges in the two chains of a pair."""

import jax
import jax.numpy as jnp

from .engine import Engine, Operation
from .kernels.cells import SPARE_CELLS, lane_of
from .kernels.scalars import Integers, int64
from .pair import PairState


def count_open(state: PairState, wanted: jax.Array, engine: Engine) -> jax.Array:
    """Return the lower and the upper chain's count. Unless `wanted`, return zeros at no cost."""
    operation = Operation(count_both, _count_at_once, suits_gpu=True)
    orders = jnp.array([wanted, lane_of(state.cells)], jnp.int64)
    return engine.run(operation, [jnp.zeros(2, jnp.int64)], [state.cells, orders])[0]


def _count_at_once(totals: jax.Array, cells: jax.Array, orders: jax.Array) -> list[jax.Array]:
    edges = cells[:-SPARE_CELLS]
    chains = jnp.stack([edges >> lane_of(cells), edges]) & 1
    return [orders[0] * chains.sum(axis=1, dtype=totals.dtype)]


def count_both(totals: Integers, cells: Integers, orders: Integers) -> None:
    """Sum each chain's open bits, given whether to and the width of half a cell."""
    if orders[0]:
        lane, lower, upper = int64(orders[1]), int64(0), int64(0)
        for edge in range(len(cells) - SPARE_CELLS):
            cell = int64(cells[edge])
            lower += cell >> lane & 1
            upper += cell & 1
        totals[0], totals[1] = lower, upper
