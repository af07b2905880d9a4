"""The thresholds p_u ≤ p_c ≤ p_s, and the least q that gives a stated decay rate.

The degree may be any real number above 2.
"""

import jax
import jax.numpy as jnp

from ..._roots import bisect, implicit_root
from ...exact.ranges import Reals
from . import branch
from .elementwise import arrays, partial_derivative, threshold
from .maps import decay


def _first_order(q: jax.Array, value: jax.Array, bound: jax.Array) -> jax.Array:
    """The value for q > 2, else the bound. Rounding must not lift it above the bound."""
    overshoot = jax.lax.stop_gradient(jnp.maximum(value - bound, 0))
    return jnp.where(q > 2, value - overshoot, bound)


@threshold
def p_s(q: Reals, degree: Reals) -> jax.Array:
    """Return q/(d + q − 1), above which the trivial fixed point is unstable.

    The degree d + 1 may be real. On a Galton–Watson tree, d is the mean number of children.
    """
    q, degree = arrays(q, degree)
    return branch.branching_point(q, degree)


@threshold
def p_c(q: Reals, degree: Reals) -> jax.Array:
    """Return the p at which the two phases have the same Bethe free energy; p_s for q ≤ 2."""
    q, degree = arrays(q, degree)
    # p_c = (1 − (q − 1)^(−2/Δ)) / (1 − 1/(q − 1)), which is 0/0 at q = 2.
    log_rest = jnp.log(jnp.where(q > 2, q - 1, 1))
    part, whole = decay(2 / degree * log_rest), decay(log_rest)
    far = part.lost / jnp.where(q > 4, whole.lost, 1)
    crossing = jnp.where(q > 4, far, 2 / degree * part.mean / whole.mean)
    return _first_order(q, crossing, p_s(q, degree))


@threshold
def p_u(q: Reals, degree: Reals) -> jax.Array:
    """Return the p below which 1 is the only fixed point; p_s for q ≤ 2."""
    q, degree = arrays(q, degree)
    above_two = jnp.where(q > 2, q, 3)
    least = branch.odds(branch.fold(above_two, degree), above_two, degree)
    tangency = jnp.where(least < 1, least / (1 + least), 1 - 1 / (1 + least))
    return _first_order(q, tangency, p_c(q, degree))


def _rate_shortfall(u: jax.Array, a: jax.Array, d: jax.Array) -> jax.Array:
    """log(d⁻ᵃ/β*) at p_s, where β* = (d sinh(u/2) / sinh(du/2))² whatever q is."""
    return (d - 1) * u - 2 * jnp.log(decay(u).mean / decay(d * u).mean) - a * jnp.log(d)


@threshold
def least_q(degree: Reals, a: Reals = 1.0) -> jax.Array:
    """Return the real q above which β* < d⁻ᵃ at p = p_s, and therefore at every p ≥ p_s.

    The least whole number of colours is `floor(least_q(degree, a)) + 1`.
    """
    degree, a = arrays(degree, a)

    def solve(a: jax.Array, d: jax.Array) -> jax.Array:
        return bisect(lambda u: _rate_shortfall(u, a, d), 0, (a + 2) * jnp.log(d) / (d - 1))

    u = implicit_root(_rate_shortfall, solve, a, degree - 1)
    # The odds are linear in q, and at p_s they equal q/(d − 1).
    constant, slope = partial_derivative(branch.odds, 1, u, jnp.zeros(()), degree)
    return constant / (1 / (degree - 2) - slope)
