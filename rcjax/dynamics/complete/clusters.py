"""Clusters by size alone: an int32 array of n entries in no order, each a cluster's size or 0."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ... import _checks, _random
from ..._checks import Array
from ...engines.engine import Engine
from ...engines.sizes import rank_sizes
from . import queue

MOST_VERTICES = 2**31 - 2
CUTOFF = 10  # the default M of S_M


def check_size(n: int, lam: ArrayLike) -> tuple[int, Array]:
    """Return the number of vertices and one lam, if p = lam / n is a probability."""
    n = _checks.integer("n", n, 1, MOST_VERTICES)
    return n, one_number("lam", lam, 0, n)


def one_number(name: str, value: ArrayLike, *bounds: float, strict: bool = False) -> Array:
    """Return a real number within the bounds, and refuse an array of several."""
    number = _checks.real(name, value, *bounds, strict=strict)
    if number.shape:
        raise ValueError(f"{name} must be one number, got shape {number.shape}: loop, or use vmap")
    # A traced number out of range is now NaN, which no count or size could pass on.
    return _checks.checked(number, number == number, f"the traced {name} is out of its range")


def cluster_sizes(key: _random.Key, n: int, lam: ArrayLike) -> jax.Array:
    """Draw the cluster sizes of G(n, lam / n): n entries in no order, padded with zeros."""
    return _cluster_sizes(_random.for_purpose(key, "cluster sizes"), *check_size(n, lam))


@functools.partial(jax.jit, static_argnums=1)
def _cluster_sizes(key: jax.Array, n: int, lam: Array) -> jax.Array:
    return queue.percolate(key, n, lam / n, jnp.array([n]), Engine.COMPILED).sizes


def colour_red(key: _random.Key, sizes: ArrayLike, alpha: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """Colour each cluster red with probability alpha. Returns the red sizes and the other sizes.

    Given the red vertices, an FK sample splits into two independent ones, of cluster weights
    alpha q and (1 − alpha) q and with the same p. For alpha = 1 / q the red one is percolation.
    """
    sizes = jnp.asarray(sizes)
    if sizes.ndim != 1 or not jnp.issubdtype(sizes.dtype, jnp.integer):
        raise ValueError(f"sizes must be a list of integers, got {sizes.dtype} {sizes.shape}")
    key = _random.for_purpose(key, "colour red")
    return _colour_red(key, sizes, one_number("alpha", alpha, 0, 1))


@jax.jit
def _colour_red(key: jax.Array, sizes: jax.Array, alpha: Array) -> tuple[jax.Array, jax.Array]:
    red = jnp.where(_random.bernoulli(_random.bits(key, jnp.arange(len(sizes))), alpha), sizes, 0)
    return red, sizes - red


def describe(sizes: jax.Array, cutoff: ArrayLike, engine: Engine) -> dict[str, jax.Array]:
    """Return the cluster observables. `large_vertices` is |S_M| for M = cutoff."""
    names = "clusters", "largest_cluster", "second_cluster", "large_vertices"
    return dict(zip(names, rank_sizes(sizes, cutoff, engine), strict=True))
