"""Counts over a list of cluster sizes that is padded with zeros."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from .engine import Engine, Operation
from .kernels.scalars import Integers, int64


def rank_sizes(sizes: jax.Array, cutoff: ArrayLike, engine: Engine) -> jax.Array:
    """Return the clusters, the largest size, the second, and the vertices in sizes above cutoff."""
    operation, totals = Operation(rank, _rank_at_once, suits_gpu=True), jnp.zeros(4, jnp.int64)
    return engine.run(operation, [totals], [sizes, jnp.asarray(cutoff, jnp.int64)])[0]


def _rank_at_once(totals: jax.Array, sizes: jax.Array, cutoff: jax.Array) -> list[jax.Array]:
    largest = sizes.max()
    tied = (sizes == largest).sum() > 1
    second = jnp.where(tied, largest, jnp.where(sizes < largest, sizes, 0).max())
    large = jnp.where(sizes > cutoff, sizes, 0).sum()
    return [jnp.array([(sizes > 0).sum(), largest, second, large], totals.dtype)]


def rank(totals: Integers, sizes: Integers, cutoff: Integers) -> None:
    """Fill the totals in two passes, each of which the compiler can vectorise."""
    clusters = largest = large = second = ties = int64(0)
    most = cutoff[0]
    for k in range(len(sizes)):
        size = int64(sizes[k])
        clusters += int64(size > 0)
        largest = max(largest, size)
        large += size if size > most else 0
    for k in range(len(sizes)):
        size = int64(sizes[k])
        ties += int64(size == largest)
        second = max(second, size if size < largest else 0)
    totals[0], totals[1], totals[3] = clusters, largest, large
    totals[2] = largest if ties > 1 else second
