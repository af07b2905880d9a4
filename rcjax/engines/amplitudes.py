"""The squared sums of waves over each cluster.

Every sum is of integers, so that its order, which differs between devices, changes no bit.
"""

import jax
import jax.numpy as jnp
import numpy as np

from .._checks import Array
from .bridge import Scratch
from .engine import Engine, Operation
from .kernels.scalars import Floats, Integers, Value, float64, int64

UNIT = 2**30  # the integer that stands for a wave's value 1
_TOTAL_BITS = 61


def squared_amplitudes(labels: Array, waves: Array, engine: Engine) -> jax.Array:
    """Return, for each wave, the sum over the clusters of |its sum over the cluster|².

    Args:
        labels: each vertex's cluster, from 0 to n − 1.
        waves: int32, shape (waves, 2, n): real and imaginary parts, of modulus `UNIT`.
        engine: how to run.
    """
    n = len(labels)
    # No total exceeds n², so it fits an int64 with this many ticks to 1.
    ticks = 2.0 ** (_TOTAL_BITS - (n * n).bit_length())
    operation = Operation(add_squares, _add_at_once, suits_gpu=True)
    parts, scale = waves.reshape(-1, n), np.array([2 * ticks / UNIT**2])
    inputs, scratch = [jnp.clip(labels, 0, n - 1), parts, scale], [Scratch(n, np.int64)]
    # Unsigned, or the protection of observables against overflow would add them up as floats.
    (totals,) = engine.run(operation, [np.zeros(len(parts), np.uint64)], inputs, scratch)
    return totals.reshape(-1, 2).sum(axis=1).astype(jnp.float64) / ticks


def _add_at_once(
    totals: jax.Array, labels: jax.Array, waves: jax.Array, scale: jax.Array
) -> list[jax.Array]:
    sums = jnp.zeros(waves.shape, jnp.int64).at[:, labels].add(waves.astype(jnp.int64))
    half_ticks = (jnp.square(sums.astype(jnp.float64)) * scale[0]).astype(totals.dtype)
    return [_rounded(half_ticks).sum(axis=1)]


def _rounded(half_ticks: Value) -> Value:
    """Round as integers. A compiler may fuse a float's + 0.5 with its product, or may not."""
    return (half_ticks + 1) >> 1


def add_squares(
    totals: Integers, sums: Integers, labels: Integers, waves: Integers, scale: Floats
) -> None:
    """Sum each wave by label, and then add up the squares, each scaled and rounded."""
    n, factor = len(labels), scale[0]
    for wave in range(len(totals)):
        for label in range(n):
            sums[label] = 0
        for vertex in range(n):
            sums[labels[vertex]] += int64(waves[wave * n + vertex])
        total = int64(0)
        for label in range(n):
            amplitude = float64(sums[label])
            total += _rounded(int64(amplitude * amplitude * factor))
        totals[wave] = total
