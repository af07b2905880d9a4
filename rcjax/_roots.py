"""Roots of scalar equations, elementwise, differentiated through the equation alone."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

Elementwise = Callable[..., jax.Array]

_MAGNITUDE_BITS = 63  # of a float64


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def implicit_root(equation: Elementwise, solve: Elementwise, *parameters: jax.Array) -> jax.Array:
    """Return x = solve(*parameters), with derivatives from equation(x, *parameters) = 0.

    Derivatives of every order come from the equation, so the solver is never differentiated. At a
    multiple root, where ∂equation/∂x vanishes and no derivative exists, they are 0. Traced values
    must enter as parameters, not through closures.
    """
    return solve(*parameters)


@implicit_root.defjvp
def _implicit_tangent(
    equation: Elementwise,
    solve: Elementwise,
    parameters: tuple[jax.Array, ...],
    tangents: tuple[jax.Array, ...],
) -> tuple[jax.Array, jax.Array]:
    root = implicit_root(equation, solve, *parameters)
    _, slope = jax.jvp(lambda x: equation(x, *parameters), (root,), (jnp.ones_like(root),))
    _, shift = jax.jvp(partial(equation, root), parameters, tangents)
    flat = slope == 0
    return root, shift * jnp.where(flat, 0, -1 / jnp.where(flat, 1, slope))


def bisect(function: Elementwise, low: ArrayLike, high: ArrayLike) -> jax.Array:
    """Return, to the last bit, where a function rises through 0 in [low, high], with 0 ≤ low.

    The function must be at most 0 before that point and positive after it. The result is `low` if
    it is positive throughout and `high` if it never is. Floats are halved by their bit patterns,
    so a root of 1e-300 is found as precisely as one near 1.
    """
    low, high = (jnp.abs(jnp.asarray(end, jnp.float64)) for end in (low, high))
    shape = jnp.broadcast_shapes(jax.eval_shape(function, low).shape, high.shape)

    def halve(_: int, bracket: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        below, above = bracket
        middle = below + (above - below) // 2
        past = function(middle.view(jnp.float64)) > 0
        return jnp.where(past, below, middle), jnp.where(past, middle, above)

    below, above = (jnp.broadcast_to(end, shape).view(jnp.int64) for end in (low, high))
    return jax.lax.fori_loop(0, _MAGNITUDE_BITS, halve, (below, above + 1))[0].view(jnp.float64)
