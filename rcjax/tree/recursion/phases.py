"""What the fixed points say about the infinite tree and about large random regular graphs."""

from typing import Literal, get_args

import jax
import jax.numpy as jnp

from ... import _checks
from ...exact.ranges import Reals, defined_where
from .elementwise import arrays, elementwise
from .maps import connection, decay
from .solutions import fixed_points, log_fixed_point
from .thresholds import p_s, p_u

Phase = Literal["ordered", "disordered"]
Solution = Literal["ordered", "disordered", "unstable"]  # a phase, or the pass between the two


@elementwise
def root_connection(p: Reals, q: Reals, degree: Reals, regular: bool = False) -> jax.Array:
    """Return the chance that the root of the infinite wired tree is in an infinite cluster.

    The root has d children, or `degree` children if `regular`.
    """
    p, q, degree = arrays(p, q, degree)
    children = degree if regular else degree - 1
    chance = connection(log_fixed_point(p, q, degree) * (children / (degree - 1)), q)
    # At p = 1 the message is ∞ and has no derivative; this term restores the curvature.
    return chance - jnp.where((p == 1) & (children == 2), q * (1 - p) ** 2, 0)


def _log_message(p: jax.Array, q: jax.Array, degree: jax.Array, phase: Solution) -> jax.Array:
    if _checks.choice("phase", phase, get_args(Solution)) == "ordered":
        return log_fixed_point(p, q, degree)
    if phase == "unstable":
        return _log_unstable_message(p, q, degree)
    return jnp.zeros(jnp.broadcast_shapes(p.shape, q.shape, degree.shape))


def _log_unstable_message(p: jax.Array, q: jax.Array, degree: jax.Array) -> jax.Array:
    """The middle fixed point, which meets y* at p_u and 1 at p_s, and is NaN outside the window."""
    _, middle, largest = jnp.moveaxis(fixed_points(p, q, degree).log_values, -1, 0)
    lowest, highest = p_u(q, degree), p_s(q, degree)
    in_window = (q > 2) & (lowest <= p) & (p <= highest) & (p < 1)
    return defined_where(in_window, jnp.where(p == lowest, largest, middle), p, q)


def _log_edge_factor(p: jax.Array, q: jax.Array, joined: jax.Array) -> jax.Array:
    """log(1 − p + p(joined + (1 − joined)/q)), by the form that keeps its digits."""
    loss = p * (1 - joined) * (1 - 1 / q)
    small = loss < 0.5
    factor = 1 - p + p * (joined + (1 - joined) / q)
    return jnp.where(small, jnp.log1p(-jnp.where(small, loss, 0)), jnp.log(factor))


@elementwise
def bethe_free_energy(p: Reals, q: Reals, degree: Reals, phase: Solution = "ordered") -> jax.Array:
    """Return a phase's Bethe value of (log Z)/n on a regular graph; the larger one dominates.

    The `"ordered"` phase has the message y*, and the `"disordered"` phase has the message 1.
    `"unstable"` is the fixed point between them, and gives NaN unless q > 2 and p_u ≤ p ≤ p_s.
    """
    p, q, degree = arrays(p, q, degree)
    log_y = _log_message(p, q, degree, phase)
    joined = connection(log_y, q)
    inverse, complement, *_ = decay(log_y * (degree / (degree - 1)))
    vertex = jnp.log(complement + q * inverse) + degree * _log_edge_factor(p, q, joined)
    return vertex - degree / 2 * _log_edge_factor(p, q, joined**2)


@elementwise
def barrier(p: Reals, q: Reals, degree: Reals, phase: Phase = "disordered") -> jax.Array:
    """Return the Bethe free energy per vertex that lies between a phase and the unstable point.

    On a random regular graph with n vertices, the time to escape from that phase is predicted to
    grow like exp(n · barrier). The result is NaN unless q > 2 and p_u ≤ p ≤ p_s.
    """
    _checks.choice("phase", phase, get_args(Phase))
    height = bethe_free_energy(p, q, degree, phase) - bethe_free_energy(p, q, degree, "unstable")
    return height - jax.lax.stop_gradient(jnp.minimum(height, 0))  # rounding may dip below 0


@elementwise
def edge_density(p: Reals, q: Reals, degree: Reals, phase: Solution = "ordered") -> jax.Array:
    """Return the chance that an edge is open in the `"ordered"` or the `"disordered"` phase.

    `"unstable"` gives the density at the top of the barrier, or NaN where there is no barrier.
    """
    p, q, degree = arrays(p, q, degree)
    joined = connection(_log_message(p, q, degree, phase), q) ** 2
    weight = p * (joined + (1 - joined) / q)
    return weight / (weight + (1 - p))
