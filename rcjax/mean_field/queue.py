"""Percolation on complete graphs without any edges, as the busy periods of a queue.

The m vertices of a class arrive at independent exponential times of rate −log(1 − p), and each is
served for one unit of time. Whoever is still away arrives during a service with probability p, as
if joined to the vertex being served, so the busy periods are the clusters of G(m, p). Vertices are
numbered in order of arrival, class after class, and a cluster is known by its first vertex.
"""

import jax
import jax.numpy as jnp
from jax import lax

from .. import _random
from .._checks import Array

_FEW = 4  # up to this many classes or labels, comparing with each beats a scatter


def delays(key: jax.Array, n: int, p: Array) -> jax.Array:
    """Draw n exponential times, each of which ends within one service with probability p."""
    return jnp.log(_random.uniform(_random.bits(key, jnp.arange(n)))) * (1 / jnp.log1p(-p))


def waiting_times(delays: jax.Array, counts: jax.Array) -> jax.Array:
    """Return how long each vertex waits for service, in classes whose counts add up to n."""
    vertex = jnp.arange(len(delays), dtype=jnp.int32)
    ends = jnp.cumsum(counts).astype(jnp.int32)
    starts = ends - counts.astype(jnp.int32)
    if len(counts) <= _FEW:
        end, first = jnp.zeros_like(vertex), jnp.zeros_like(vertex, bool)
        for c in range(len(counts)):
            end, first = jnp.where(vertex >= starts[c], ends[c], end), first | (vertex == starts[c])
    else:
        marks = jnp.zeros_like(vertex).at[starts].max(ends, mode="drop")
        end, first = lax.cummax(marks), marks > 0
    idle = counts.max() + 1.0  # a pause that empties any queue
    pause = jnp.where(first, idle, jnp.minimum(jnp.abs(delays) / (end - vertex), idle))
    walk = jnp.cumsum(pause - 1)
    return lax.cummax(walk) - walk


def totals_by_label(waits: jax.Array, labels: jax.Array, size: int) -> jax.Array:
    """Count the vertices under each label in range(size); a cluster has its first vertex's."""
    first = lax.cummax(jnp.where(waits == 0, jnp.arange(len(waits), dtype=jnp.int32), 0))
    return add_up(jnp.ones_like(first), labels.at[first].get(mode="promise_in_bounds"), size)


def percolate(delays: jax.Array, counts: jax.Array, labels: jax.Array, size: int) -> jax.Array:
    """Percolate within each class and return `totals_by_label`: the whole pass of a step."""
    return totals_by_label(waiting_times(delays, counts), labels, size)


def add_up(weights: jax.Array, labels: jax.Array, size: int) -> jax.Array:
    """Sum int32 weights by label. Labels from `size` on are left out."""
    if size <= _FEW:
        sums = [jnp.where(labels == c, weights, 0).sum(dtype=jnp.int32) for c in range(size)]
        return jnp.stack(sums)
    return jnp.zeros(size, jnp.int32).at[labels].add(weights, mode="drop")


def count_edges(key: jax.Array, waits: jax.Array, p: Array) -> jax.Array:
    """Draw the number of open edges, jointly with the clusters that the waiting times give.

    Whoever waits has an edge to the vertex being served on arrival, and has one with probability p
    to each vertex whose whole service it sits through.
    """
    surplus = jax.random.binomial(key, jnp.floor(waits).sum(), p, dtype=jnp.float64)
    return (waits > 0).sum(dtype=jnp.int64) + surplus.astype(jnp.int64)
