"""Percolation on complete graphs without any edges, as the busy periods of a queue.

The m vertices of a class arrive at independent exponential times of rate −log(1 − p), and each is
served for one unit of time. Whoever is still away arrives during a service with probability p, as
if joined to the vertex being served, so the busy periods are the clusters of G(m, p). Vertices are
numbered in order of arrival, class after class, and a cluster is known by its first vertex.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from ... import _random
from ..._checks import Array
from ...engines import bridge
from ...engines.kernels import busy_periods

_FEW = 4  # up to this many classes or labels, comparing with each beats a scatter


class Percolation(NamedTuple):
    """The clusters of one percolation."""

    totals: jax.Array  # int32: the vertices under each label; a cluster has its first vertex's
    sizes: jax.Array  # int32: each cluster's size at its last vertex, and 0 elsewhere
    untested: jax.Array  # float64: the pairs that may hold an edge beyond the spanning forest


def _scalar() -> bool:
    """Tell whether running sums are scalar loops, which suit a CPU, or parallel scans."""
    return jax.default_backend() == "cpu"


def percolate(
    key: jax.Array, n: int, p: Array, counts: jax.Array, num_labels: int = 1
) -> Percolation:
    """Percolate within classes whose counts add up to n, and label each cluster uniformly."""
    noise = _random.bits(key, jnp.arange(n))
    delays = jnp.log(_random.uniform(noise)) * -jnp.abs(1 / jnp.log1p(-p))
    serve = _serve_in_turn if _scalar() else _serve_at_once
    return serve(delays, counts.astype(jnp.int32), draw_labels(key, n, num_labels), num_labels)


def draw_labels(key: jax.Array, n: int, num_labels: int) -> jax.Array:
    """Return the uniform label that `percolate` gives each vertex under this key."""
    return _random.below(_random.bits(key, n + jnp.arange(n)), num_labels)[0].astype(jnp.int32)


def _serve_in_turn(
    delays: jax.Array, counts: jax.Array, labels: jax.Array, num_labels: int
) -> Percolation:
    zeros = jnp.zeros(num_labels, jnp.int32), jnp.zeros_like(labels), jnp.float64(0)
    return Percolation(*bridge.call(busy_periods.serve, zeros, [delays, counts, labels]))


def _serve_at_once(
    delays: jax.Array, counts: jax.Array, labels: jax.Array, num_labels: int
) -> Percolation:
    """Run the queue. A vertex comes its delay, over the number still away, after the one before."""
    vertex = jnp.arange(len(delays), dtype=jnp.int32)
    end, opens_class = _classes(vertex, counts)
    idle = counts.max().astype(jnp.float64) + 1  # a pause that empties any queue
    pause = jnp.where(opens_class, idle, jnp.minimum(delays / (end - vertex), idle))
    walk = jnp.cumsum(pause - 1)
    waits = lax.cummax(walk) - walk
    first = lax.cummax(jnp.where(waits == 0, vertex, 0))
    return Percolation(
        add_up(jnp.ones_like(first), labels.at[first].get(mode="promise_in_bounds"), num_labels),
        jnp.where(jnp.append(first[1:] > vertex[:-1], True), vertex - first + 1, 0),
        jnp.floor(waits).sum(),  # a vertex may have an edge to each whose service it sits through
    )


def _classes(vertex: jax.Array, counts: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return where each vertex's class ends, and whether the vertex is its first."""
    ends = jnp.cumsum(counts, dtype=jnp.int32)
    starts = ends - counts
    if len(counts) > _FEW:
        marks = jnp.zeros_like(vertex).at[starts].max(ends, mode="drop")
        return lax.cummax(marks), marks > 0
    end, is_first = jnp.zeros_like(vertex), jnp.zeros_like(vertex, bool)
    for start, stop in zip(starts, ends, strict=True):
        end, is_first = jnp.where(vertex >= start, stop, end), is_first | (vertex == start)
    return end, is_first


def pack_last(sizes: jax.Array, more: jax.Array) -> jax.Array:
    """Add more clusters at the far end, where there is a free place for each of their vertices."""
    if _scalar():
        return bridge.call(busy_periods.pack_last, [sizes], [more])[0]
    return sizes.at[len(sizes) - jnp.cumsum(more, dtype=jnp.int32)].add(more, mode="drop")


def add_up(weights: jax.Array, labels: jax.Array, num_labels: int) -> jax.Array:
    """Sum int32 weights by label. Labels from `num_labels` on are left out."""
    if num_labels > _FEW:
        return jnp.zeros(num_labels, jnp.int32).at[labels].add(weights, mode="drop")
    parts = (jnp.where(labels == label, weights, 0) for label in range(num_labels))
    return jnp.stack([part.sum(dtype=jnp.int32) for part in parts])


def count_edges(key: jax.Array, clusters: Percolation, p: Array) -> jax.Array:
    """Draw the number of open edges, jointly with the clusters."""
    surplus = jax.random.binomial(key, clusters.untested, p, dtype=jnp.float64)
    return (clusters.sizes == 0).sum(dtype=jnp.int64) + surplus.astype(jnp.int64)
