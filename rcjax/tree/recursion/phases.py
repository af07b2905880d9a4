"""What the fixed points say about the infinite tree and about large random regular graphs."""

from typing import Literal, get_args

import jax
import jax.numpy as jnp

from ... import _checks
from ...exact.ranges import Reals
from .elementwise import arrays, elementwise
from .maps import connection, decay
from .solutions import log_fixed_point

Phase = Literal["ordered", "disordered"]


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


def _log_message(p: jax.Array, q: jax.Array, degree: jax.Array, phase: Phase) -> jax.Array:
    if _checks.choice("phase", phase, get_args(Phase)) == "ordered":
        return log_fixed_point(p, q, degree)
    return jnp.zeros(jnp.broadcast_shapes(p.shape, q.shape, degree.shape))


def _log_edge_factor(p: jax.Array, q: jax.Array, joined: jax.Array) -> jax.Array:
    """log(1 − p + p(joined + (1 − joined)/q)), by the form that keeps its digits."""
    loss = p * (1 - joined) * (1 - 1 / q)
    small = loss < 0.5
    factor = 1 - p + p * (joined + (1 - joined) / q)
    return jnp.where(small, jnp.log1p(-jnp.where(small, loss, 0)), jnp.log(factor))


@elementwise
def bethe_free_energy(p: Reals, q: Reals, degree: Reals, phase: Phase = "ordered") -> jax.Array:
    """Return a phase's Bethe value of (log Z)/n on a regular graph; the larger one dominates.

    The `"ordered"` phase has the message y*, and the `"disordered"` phase has the message 1.
    """
    p, q, degree = arrays(p, q, degree)
    log_y = _log_message(p, q, degree, phase)
    joined = connection(log_y, q)
    inverse, complement, *_ = decay(log_y * (degree / (degree - 1)))
    vertex = jnp.log(complement + q * inverse) + degree * _log_edge_factor(p, q, joined)
    return vertex - degree / 2 * _log_edge_factor(p, q, joined**2)


@elementwise
def edge_density(p: Reals, q: Reals, degree: Reals, phase: Phase = "ordered") -> jax.Array:
    """Return the chance that an edge is open in the `"ordered"` or the `"disordered"` phase."""
    p, q, degree = arrays(p, q, degree)
    joined = connection(_log_message(p, q, degree, phase), q) ** 2
    weight = p * (joined + (1 - joined) / q)
    return weight / (weight + (1 - p))
