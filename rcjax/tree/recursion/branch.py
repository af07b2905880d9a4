"""The branch of fixed points above 1, in the variable u = log Φ(y) = (log y)/d.

Solved for p, g(y) = y reads p/(1 − p) = odds(u). This function is convex, and the trivial fixed
point is divided out of it. Its value at 0 gives p_s, its minimum gives p_u, and the two sides of
the minimum are the unstable and the stable fixed point.
"""

import jax
import jax.numpy as jnp

from ..._roots import bisect, implicit_root
from .elementwise import partial_derivative
from .maps import decay

_EPSILON = 2.0**-52
_STEPS = 6
_LEAST_ROOT = 1e-300  # keeps a root that exists apart from the trivial one
_ODDS_ROUNDING = 16  # rounding errors in the odds, at most


def _odds_fraction(u: jax.Array, q: jax.Array, degree: jax.Array) -> tuple[jax.Array, jax.Array]:
    m = degree - 2
    one, many = decay(u), decay(m * u)
    common = m * many.top * one.bottom
    rest = (one.lost + q * one.left) * many.left * one.top * many.bottom
    return one.lost * common + rest, one.left * common


def odds(u: jax.Array, q: jax.Array, degree: jax.Array) -> jax.Array:
    """Return z − 1 + (z − 1 + q)(z − 1)/(z^d − z) at z = eᵘ."""
    return jnp.divide(*_odds_fraction(u, q, degree))


def _odds_slope(u: jax.Array, q: jax.Array, degree: jax.Array) -> jax.Array:
    return partial_derivative(odds, 0, u, q, degree)[1]


def _equation(u: jax.Array, p: jax.Array, q: jax.Array, degree: jax.Array) -> jax.Array:
    top, bottom = _odds_fraction(u, q, degree)
    return (1 - p) * top - p * bottom


def branching_point(q: jax.Array, degree: jax.Array) -> jax.Array:
    """Return p_s, where the branch meets the trivial fixed point."""
    return q / (degree - 2 + q)


def fold(q: jax.Array, degree: jax.Array) -> jax.Array:
    """Return the u at which the odds are least, for q > 2."""

    def solve(q: jax.Array, degree: jax.Array) -> jax.Array:
        return bisect(lambda u: _odds_slope(u, q, degree), 0, jnp.log1p(q / (degree - 2)))

    return implicit_root(_odds_slope, solve, q, degree)


def lower_root(p: jax.Array, q: jax.Array, degree: jax.Array) -> jax.Array:
    """Return the unstable fixed point's u, for p_u < p < p_s."""

    def solve(p: jax.Array, q: jax.Array, degree: jax.Array) -> jax.Array:
        return bisect(lambda u: -_equation(u, p, q, degree), 0, fold(q, degree))

    return implicit_root(_equation, solve, p, q, degree)


def upper_root(p: jax.Array, q: jax.Array, degree: jax.Array) -> jax.Array:
    """Return the largest fixed point's u, which is 0 if the branch has none, for p < 1."""
    u = implicit_root(_equation, _solve_upper, p, q, degree)
    return jnp.where(u > 0, u, 0)


def _parabola(u: jax.Array, p: jax.Array, q: jax.Array, degree: jax.Array) -> tuple[jax.Array, ...]:
    """(1 − p) odds(u) − p, its first two derivatives, and p, all times one positive factor.

    The factor clears the denominators. XLA stores every quotient that is used twice, and without
    any it fuses a whole step of the solver.
    """

    def fraction(u: jax.Array) -> tuple[jax.Array, jax.Array]:
        return _equation(u, p, q, degree), _odds_fraction(u, q, degree)[1]

    ((f, h), (df, dh)), (_, (ddf, ddh)) = partial_derivative(
        lambda u: partial_derivative(fraction, 0, u), 0, u
    )
    cross = df * h - f * dh
    return f * h**2, cross * h, (ddf * h - f * ddh) * h - 2 * dh * cross, p * h**3


def _solve_upper(p: jax.Array, q: jax.Array, degree: jax.Array) -> jax.Array:
    """Step to the larger root of the local parabola, or to its vertex if it has no root.

    Unlike Newton's method this stays fast at a double root, and the last parabola tells whether
    there is a root at all, so p_u is never needed.
    """

    def step(index: int, u: jax.Array) -> jax.Array:
        value, slope, curvature, size = _parabola(u, p, q, degree)
        discriminant = slope**2 - 2 * value * curvature
        # Staying one rounding error right of a double root gives derivatives the correct sign.
        rounding = _EPSILON * size * jnp.abs(curvature)
        simple = (discriminant > rounding) & (slope > 0)
        past_vertex = jnp.sqrt(jnp.maximum(discriminant, rounding)) - slope
        numerator = jnp.where(simple, -2 * value, past_vertex)
        moved = u + numerator / jnp.where(simple, slope + jnp.sqrt(discriminant), curvature)
        # The allowance covers the rounding of the odds, and of p_u itself.
        touches = (1 - p) * discriminant >= -2 * rounding * (_ODDS_ROUNDING * (1 - p) + p)
        exists = (p > branching_point(q, degree)) | ((q > 2) & touches & jnp.isfinite(discriminant))
        return jnp.where(exists | (index < _STEPS - 1), jnp.maximum(moved, _LEAST_ROOT), 0)

    # Φ < 1/(1 − p), so this start lies above every root.
    shape = jnp.broadcast_shapes(p.shape, q.shape, degree.shape)
    return jax.lax.fori_loop(0, _STEPS, step, jnp.broadcast_to(-jnp.log1p(-p), shape))
