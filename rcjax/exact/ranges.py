"""Traced values cannot raise when they are out of range, so they make exact answers NaN."""

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from .. import _checks
from .._checks import Array
from ..model import RandomCluster

Reals: TypeAlias = float | Sequence[float] | np.floating | np.integer | Array
Result = TypeVar("Result")


@jax.custom_jvp
def _nan_where(invalid: jax.Array, value: jax.Array) -> jax.Array:
    """NaN where invalid and 0 elsewhere, as is each of its derivatives in the value."""
    return jnp.broadcast_arrays(jnp.where(invalid, jnp.nan, 0.0), value)[0]


@_nan_where.defjvp
def _nan_where_tangent(
    primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    nans = _nan_where(*primals)
    return nans, nans * tangents[1]


def defined_where(valid: Array, result: Result, *arguments: Array) -> Result:
    """Make the floats of a result NaN where not valid, with every derivative in the arguments.

    `jnp.where` would leave derivatives of 0. Truth values become False. The mask covers the
    leading axes of each leaf.
    """
    nans = _nan_where(~jnp.asarray(valid), jnp.asarray(sum(arguments), jnp.float64))

    def spoil(leaf: jax.Array) -> jax.Array:
        aligned = jnp.expand_dims(nans, range(nans.ndim, leaf.ndim))
        if leaf.dtype == bool:
            return leaf & ~jnp.isnan(aligned)
        return leaf + aligned if leaf.dtype == np.float64 else leaf

    return jax.tree.map(spoil, result)


def apply(function: Callable[..., Result], *arguments: Array) -> Result:
    """Call an elementwise function on results of `_checks.real`, and let no branch hide a NaN."""
    result = function(*arguments)
    if not _checks.is_traced(arguments):
        return result
    return defined_where(~jnp.isnan(sum(arguments)), result, *arguments)


def answer_for(model: RandomCluster, answer: Result) -> Result:
    """Return an answer about the model, which is NaN if a traced p or q is out of range."""
    if not _checks.is_traced(model.p, model.q):
        return answer
    p, q = model.p, model.q
    valid = jnp.all((p >= 0) & (p <= 1)) & (q > 0) & jnp.isfinite(q)
    return defined_where(valid, answer, p.sum(), q)
