"""Percolation on complete graphs without any edges, as the busy periods of a queue.

The m vertices of a class arrive at independent exponential times of rate −log(1 − p), and each is
served for one unit of time. Whoever is still away arrives during a service with probability p, as
if joined to the vertex being served, so the busy periods are the clusters of G(m, p). Vertices are
numbered in order of arrival, class after class, and a cluster is known by its first vertex.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ... import _random, _threefry
from ..._checks import Array
from ...engines.engine import Engine
from ...engines.queue import busy_periods


class Clusters(NamedTuple):
    """The clusters of one percolation."""

    totals: jax.Array  # int32: the vertices under each label; a cluster has its first vertex's
    sizes: jax.Array  # int32: each cluster's size at its last vertex, and 0 elsewhere
    untested: jax.Array  # float64: the pairs that may hold an edge beyond the spanning forest


def percolate(
    key: jax.Array, n: int, p: Array, counts: jax.Array, engine: Engine, num_labels: int = 1
) -> Clusters:
    """Percolate within classes whose counts add up to n, and label each cluster uniformly."""
    noise = _random.bits(key, jnp.arange(n))
    delays = jnp.log(_random.uniform(noise)) * -jnp.abs(1 / jnp.log1p(-p))
    labels = draw_labels(key, n, num_labels)
    return Clusters(*busy_periods(delays, counts.astype(jnp.int32), labels, num_labels, engine))


def draw_labels(key: jax.Array, n: int, num_labels: int) -> jax.Array:
    """Return the uniform label that `percolate` gives each vertex under this key."""
    return _random.below(_random.bits(key, n + jnp.arange(n)), num_labels)[0].astype(jnp.int32)


def count_edges(key: jax.Array, clusters: Clusters, p: Array) -> jax.Array:
    """Draw the number of open edges, jointly with the clusters."""
    forest = (clusters.sizes == 0).sum(dtype=jnp.int64)
    # At p = 1 all arrive at once, so the service that joins a vertex to the forest looks whole too.
    untested = clusters.untested - jnp.where(p == 1, forest, 0).astype(jnp.float64)
    beyond = jax.random.binomial(_threefry.quick(key), untested, p, dtype=jnp.float64)
    return forest + beyond.astype(jnp.int64)
