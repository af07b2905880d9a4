"""The fixed points of g, the decay rate β* = g′(y*), and their sensitivities."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ...exact.ranges import Reals
from . import branch
from .elementwise import arrays, elementwise, partial_derivative
from .maps import log_phi
from .thresholds import p_s, p_u

#: A few words for each number that `regime` returns.
REGIMES = (
    "below p_u",
    "between p_u and p_s",
    "above p_s",
    "at p_u or p_s, with q > 2",
    "at p_u = p_s, with q ≤ 2",
)
_BELOW, _BETWEEN, _ABOVE, _AT_AN_END, _CRITICAL = range(len(REGIMES))


class Sensitivities(NamedTuple):
    """A quantity and its total derivatives, which follow y* as p or q moves."""

    value: jax.Array
    dp: jax.Array
    dq: jax.Array


class FixedPoints(NamedTuple):
    """The trivial, the middle and the largest fixed point of g, along a last axis of length 3.

    Attributes:
        values: the messages y. A slot whose fixed point does not exist repeats the trivial one, 1.
        log_values: log y, which stays finite where y overflows.
        slopes: g′(y).
        stable: whether it attracts every message near it.
        exists: whether the slot holds a fixed point of its own: `values[exists]` lists each once.
    """

    values: jax.Array
    log_values: jax.Array
    slopes: jax.Array
    stable: jax.Array
    exists: jax.Array


def _below_one(p: jax.Array) -> jax.Array:
    """Keep p = 1, whose limits are put in afterwards, out of formulas that divide by 1 − p."""
    return jnp.where(p == 1, 0.5, p)


def _slope(log_y: jax.Array, p: jax.Array, q: jax.Array, degree: jax.Array) -> jax.Array:
    """g′ at a fixed point, where it equals the derivative of log g in log y."""
    return (degree - 1) * partial_derivative(log_phi, 0, log_y, p, q)[1]


@elementwise
def log_fixed_point(p: Reals, q: Reals, degree: Reals) -> jax.Array:
    """Return log y*, which is finite for every p < 1."""
    p, q, degree = arrays(p, q, degree)
    return jnp.where(p == 1, jnp.inf, (degree - 1) * branch.upper_root(_below_one(p), q, degree))


@jax.custom_jvp
def _fixed_point(p: jax.Array, q: jax.Array, degree: jax.Array) -> jax.Array:
    return jnp.exp(log_fixed_point(p, q, degree))


@_fixed_point.defjvp
def _fixed_point_tangent(
    arguments: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    # y* multiplies last and saturates: in reverse mode it would come first, and ∞ · 0 is NaN.
    y = _fixed_point(*arguments)
    largest = jnp.finfo(y.dtype).max
    total = jnp.zeros_like(y)
    for index, tangent in enumerate(tangents[:2]):
        slope = partial_derivative(log_fixed_point, index, *arguments)[1]
        slope *= jnp.where(jnp.isinf(y), 0, y)
        total += jnp.where(jnp.isinf(slope), jnp.sign(slope) * largest, slope) * tangent
    return y, total


@elementwise
def fixed_point(p: Reals, q: Reals, degree: Reals) -> jax.Array:
    """Return y*, the largest fixed point of g: the root's message on the infinite wired tree.

    It is 1 below p_u. At p = 1, and where it overflows, it is ∞ with derivatives 0.
    """
    return _fixed_point(*arrays(p, q, degree))


@elementwise
def decay_rate(p: Reals, q: Reals, degree: Reals) -> jax.Array:
    """Return β* = g′(y*), the factor by which the boundary's influence falls with each level."""
    p, q, degree = arrays(p, q, degree)
    inside, closed = _below_one(p), 1 - p
    rate = _slope((degree - 1) * branch.upper_root(inside, q, degree), inside, q, degree)
    # At p = 1 the rate is 0, and its expansion to second order in 1 − p gives its derivatives.
    linear = jnp.where(degree == 3, 2, 0)
    quadratic = jnp.where(degree == 3, 2 * (q - 1), jnp.where(degree == 4, 3, 0))
    return jnp.where(p == 1, closed * (linear + quadratic * closed), rate)


@elementwise
def sensitivities(
    p: Reals, q: Reals, degree: Reals, of: Callable[..., jax.Array] = decay_rate
) -> Sensitivities:
    """Return β* with its derivatives in p and in q, for whole arrays of parameters at once.

    `of` may be any other elementwise function of (p, q, degree), such as `fixed_point`.
    """
    p, q, degree = arrays(p, q, degree)
    value, linear = jax.linearize(lambda p, q: of(p, q, degree), p, q)
    dp = linear(jnp.ones_like(p), jnp.zeros_like(q))
    return Sensitivities(value, dp, linear(jnp.zeros_like(p), jnp.ones_like(q)))


@elementwise
def regime(p: Reals, q: Reals, degree: Reals) -> jax.Array:
    """Return which case of Theorem 2.6 holds, as an index into `REGIMES`."""
    return _regime(*arrays(p, q, degree))


def _regime(p: jax.Array, q: jax.Array, degree: jax.Array) -> jax.Array:
    upper = p_s(q, degree)
    ordered = log_fixed_point(p, q, degree) > 0
    between = (p > p_u(q, degree)) & (p < upper)
    cases = [(p > upper) | (p == 1), (p == upper) & (q <= 2), ~ordered, between]
    return jnp.select(cases, [_ABOVE, _CRITICAL, _BELOW, _BETWEEN], _AT_AN_END)


@elementwise
def fixed_points(p: Reals, q: Reals, degree: Reals) -> FixedPoints:
    """Return every fixed point of g in [1, ∞], with its slope and its stability."""
    p, q, degree = arrays(p, q, degree)
    case = _regime(p, q, degree)
    three = case == _BETWEEN
    inside = jnp.where(three, p, 0.5)
    log_middle = jnp.where(three, (degree - 1) * branch.lower_root(inside, q, degree), 0)
    log_largest = log_fixed_point(p, q, degree)
    below, ordered = (p < p_s(q, degree)), log_largest > 0

    def slots(*columns: jax.Array | float) -> jax.Array:
        return jnp.stack(jnp.broadcast_arrays(*columns), axis=-1)

    slopes = (_slope(log_y, p, q, degree) for log_y in (jnp.zeros(case.shape), log_middle))
    return FixedPoints(
        values=slots(1.0, jnp.exp(log_middle), fixed_point(p, q, degree)),
        log_values=slots(0.0, log_middle, log_largest),
        slopes=slots(*slopes, decay_rate(p, q, degree)),
        stable=slots(below | (case == _CRITICAL), False, ordered & ~(below & (case == _AT_AN_END))),
        exists=slots(True, three, ordered),
    )
