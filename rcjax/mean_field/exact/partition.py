"""The FK model on the complete graph, summed exactly by recursions that only add."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln, logsumexp

from ... import _checks
from ...exact.ranges import Reals, apply

MOST_VERTICES = 20_000  # the time grows as n²
_INSIDE = 1e-100, 1 - 2.0**-53  # what stands in for p = 0 and p = 1


def log_partition(n: int, lam: Reals, q: Reals) -> jax.Array:
    """Return log Z, the sum of p^open (1 − p)^closed q^clusters, for real q > 0.

    Like `mean_open_edges` and `mean_clusters`, it broadcasts and differentiates in `lam` and `q`.
    """
    return _checked_statistics(n, lam, q)[0]


def mean_open_edges(n: int, lam: Reals, q: Reals) -> jax.Array:
    """Return the exact mean number of open edges."""
    return _checked_statistics(n, lam, q)[1]


def mean_clusters(n: int, lam: Reals, q: Reals) -> jax.Array:
    """Return the exact mean number of clusters, isolated vertices included."""
    return _checked_statistics(n, lam, q)[2]


def _checked_statistics(n: int, lam: Reals, q: Reals) -> tuple[jax.Array, jax.Array, jax.Array]:
    n = _checks.integer("n", n, 1, MOST_VERTICES)
    p, q = _checks.real("lam", lam, 0, n) / n, _checks.real("q", q, 0, strict=True)
    return apply(functools.partial(_statistics, n), p, q)


@functools.partial(jax.jit, static_argnums=0)
@functools.partial(jnp.vectorize, excluded={0})
def _statistics(n: int, p: jax.Array, q: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    # Keep the logarithms finite at p = 0 and 1, without losing the derivative there.
    inside = p + jax.lax.stop_gradient(jnp.clip(p, *_INSIDE) - p)
    log_z, (by_p, by_q) = _log_z(n, inside, q), _gradient(n, inside, q)
    return log_z, p * (n * (n - 1) / 2 + (1 - p) * by_p), q * by_q


def _sum_over_clusters(n: int, p: jax.Array, q: jax.Array) -> jax.Array:
    """Z(m) = q Σ P(a given vertex's cluster has k vertices) Z(m − k)."""
    connected, size = log_connected(n, p), jnp.arange(n + 1)
    factorials = gammaln(size + 1.0)

    def terms(m: jax.Array, log_z: jax.Array) -> jax.Array:
        return _log_cluster_law(m, size, p, connected, factorials) + log_z[m - size] + jnp.log(q)

    return _fill(n, 1, terms)[n]


_log_z = jax.custom_jvp(_sum_over_clusters, nondiff_argnums=(0,))
_gradient = jax.jacfwd(_sum_over_clusters, (1, 2))


@_log_z.defjvp
def _log_z_tangent(
    n: int, point: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    """Go forwards even under `grad`, which would otherwise store n² numbers."""
    by_p, by_q = _gradient(n, *point)
    return _log_z(n, *point), by_p * tangents[0] + by_q * tangents[1]


def _fill(n: int, first: int, terms: Callable[[jax.Array, jax.Array], jax.Array]) -> jax.Array:
    """Fill a table of logarithms: 0 before `first`, and then the sum of terms(m, table)."""

    def fill(m: jax.Array, table: jax.Array) -> jax.Array:
        return table.at[m].set(logsumexp(terms(m, table)))

    return jax.lax.fori_loop(first, n + 1, fill, jnp.zeros(n + 1, jnp.float64))


@functools.partial(jax.jit, static_argnums=0)
def log_connected(n: int, p: jax.Array) -> jax.Array:
    """Return the log probability that G(m, p) is connected, for m up to n.

    Without vertex 1, let the cluster of vertex 2 have k vertices. It must be joined to vertex 1,
    which must connect the others.
    """
    size = jnp.arange(n + 1)
    factorials = gammaln(size + 1.0)
    joined = jnp.log(-jnp.expm1(jnp.maximum(size, 1) * jnp.log1p(-p)))

    def terms(m: jax.Array, connected: jax.Array) -> jax.Array:
        cluster = _log_cluster_law(m - 1, size, p, connected, factorials)
        return cluster + joined + connected[m - size]

    return _fill(n, 2, terms)


def _log_cluster_law(
    m: jax.Array, size: jax.Array, p: jax.Array, connected: jax.Array, factorials: jax.Array
) -> jax.Array:
    ways = factorials[m - 1] - factorials[size - 1] - factorials[m - size]
    isolated = size * (m - size) * jnp.log1p(-p)
    return jnp.where((size >= 1) & (size <= m), ways + connected + isolated, -jnp.inf)


@functools.partial(jax.jit, static_argnums=0)
def cluster_laws(n: int, p: jax.Array) -> jax.Array:
    """Return at [m − 1, k] the probability that a given vertex of G(m, p) has a cluster of k."""
    size = jnp.arange(n + 1)
    laws = _log_cluster_law(size[1:, None], size, p, log_connected(n, p), gammaln(size + 1.0))
    return jax.nn.softmax(laws)
