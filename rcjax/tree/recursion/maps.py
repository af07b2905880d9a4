"""The message recursion: a vertex's message is the product of Φ over its children's messages."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ...exact.ranges import Reals
from .elementwise import arrays, elementwise

Number = jax.Array | float

_UNBOUNDED = 1e100  # at p = 1, messages above this are passed on as they are
_SERIES_BELOW = 0.25
_SERIES = tuple((-1) ** k / math.factorial(k + 1) for k in range(12))


class Decay(NamedTuple):
    """e⁻ˣ, 1 − e⁻ˣ, and (1 − e⁻ˣ)/x as a fraction that is never 0/0."""

    left: jax.Array
    lost: jax.Array
    top: jax.Array
    bottom: jax.Array

    @property
    def mean(self) -> jax.Array:
        """(1 − e⁻ˣ)/x."""
        return self.top / self.bottom


def decay(x: jax.Array) -> Decay:
    """Return e⁻ˣ and its relatives for x in [0, ∞], with derivatives that keep their digits.

    `expm1` would not do: its derivative is expm1 + 1, which rounds to 0 long before e⁻ˣ does.
    """
    small = x < _SERIES_BELOW
    near = jnp.where(small, x, 0)
    series: Number = _SERIES[-1]
    for coefficient in _SERIES[-2::-1]:
        series = series * near + coefficient
    left = jnp.exp(-x)
    lost = jnp.where(small, near * series, 1 - left)
    return Decay(left, lost, jnp.where(small, series, lost), jnp.where(small, 1, x))


def _excess(inverse: jax.Array, complement: jax.Array, p: Number, q: Number) -> jax.Array:
    """Φ(y) − 1 from 1/y and 1 − 1/y, in which nothing cancels or overflows."""
    return p * complement / ((1 - p) * complement + (p + q * (1 - p)) * inverse)


def log_phi(log_y: jax.Array, p: Number, q: Number) -> jax.Array:
    """Return log Φ(y) from log y, with no check of the arguments."""
    inverse, complement, *_ = decay(log_y)
    return jnp.log1p(_excess(inverse, complement, p, q))


def connection(log_y: jax.Array, q: Number) -> jax.Array:
    """Return (y − 1)/(y + q − 1): the chance that a root with message y reaches the boundary."""
    inverse, complement, *_ = decay(log_y)
    return complement / (complement + q * inverse)


def _excess_at(y: jax.Array, p: jax.Array, q: jax.Array) -> jax.Array:
    near = jnp.where(y < 2, y, 1)
    complement = jnp.where(y < 2, (near - 1) / near, 1 - 1 / y)
    # There Φ(y) = y, and the quotient's derivatives would overflow.
    unbounded = (p == 1) & (y > _UNBOUNDED)
    return jnp.where(unbounded, y, _excess(jnp.where(unbounded, 1, 1 / y), complement, p, q))


@elementwise
def phi(y: Reals, p: Reals, q: Reals) -> jax.Array:
    """Return Φ(y) = (y + (q − 1)(1 − p)) / ((1 − p)y + p + (q − 1)(1 − p)), for y in [1, ∞].

    It is the factor that a child with message y gives to its parent's message.
    """
    y, p, q = arrays(y, p, q)
    return 1 + _excess_at(y, p, q)


@elementwise
def g(y: Reals, p: Reals, q: Reals, degree: Reals) -> jax.Array:
    """Return g(y) = Φ(y)^d: the message of a vertex whose d = degree − 1 children all send y."""
    y, p, q, degree = arrays(y, p, q, degree)
    log_g = (degree - 1) * jnp.log1p(_excess_at(y, p, q))
    overflows = jnp.isinf(jnp.exp(log_g))
    return jnp.where(overflows, jnp.inf, jnp.exp(jnp.where(overflows, 0, log_g)))
