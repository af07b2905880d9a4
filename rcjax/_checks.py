"""Checks of arguments. A traced value is checked when its program runs."""

import math
import numbers
from collections.abc import Collection, Iterable
from types import ModuleType
from typing import Any, TypeAlias, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from . import _process

Array: TypeAlias = jax.Array | np.ndarray
Subset: TypeAlias = Array | Iterable[int]  # a mask, or a list of indices
Values = TypeVar("Values", bound=Array)
Word = TypeVar("Word", bound=str)


def is_traced(*values: object) -> bool:
    """Tell whether any leaf of the values is being traced by `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def array_module(*values: object) -> ModuleType:
    """Return `jax.numpy` for traced values, else NumPy, which has nothing to compile."""
    return jnp if is_traced(*values) else np


def integer(name: str, value: object, least: int = 0, most: int = 2**62) -> int:
    """Return a whole number in [least, most] as an int. Floats such as 1e6 count as whole."""
    _process.check()
    if is_traced(value):
        raise TypeError(f"{name} sets a shape, so it cannot be traced: pass a Python integer")
    number = value.item() if isinstance(value, Array | np.generic) and not value.shape else value
    if isinstance(number, bool) or not isinstance(number, numbers.Real) or number % 1 != 0:
        raise ValueError(f"{name} must be a whole number, got {value!r}")
    whole = int(cast(int, number))
    if whole < least:
        raise ValueError(f"{name} must be at least {least:,}, got {whole:,}")
    if whole > most:
        raise ValueError(f"{name} must be at most {most:,}, got {whole:,}")
    return whole


def real(
    name: str,
    value: object,
    least: float = -math.inf,
    most: float = math.inf,
    *,
    strict: bool = False,
) -> Array:
    """Return finite values in [least, most], or in (least, most) if `strict`, as float64.

    A traced value outside the range becomes NaN.
    """
    _process.check()
    xp = array_module(value)
    if xp is np and np.asarray(value).dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a real number, got {value!r}")
    array = xp.array(value, np.float64)
    inside = (least < array) & (array < most) if strict else (least <= array) & (array <= most)
    valid = inside & xp.isfinite(array)
    if xp is jnp:
        return array * jnp.where(valid, 1.0, jnp.nan)  # so that a derivative is NaN too
    if not valid.all():
        left = "(" if strict or math.isinf(least) else "["
        right = ")" if strict or math.isinf(most) else "]"
        raise ValueError(
            f"{name} must lie in {left}{least:g}, {most:g}{right}, got {array[~valid].flat[0]}"
        )
    return array


def require(holds: Array | np.bool_ | bool, message: str) -> Array:
    """Refuse a false condition: now, or if it is traced then when the returned True is used."""

    def refuse(value: Array | np.bool_ | bool) -> np.ndarray:
        if not np.all(value):
            raise ValueError(message)
        return np.asarray(value)

    if not is_traced(holds):
        return refuse(holds)
    # Unlike a `cond`, the loop calls Python only after a failure, even under vmap.
    return jax.lax.while_loop(
        lambda value: ~value.all(),
        lambda value: jax.pure_callback(refuse, value, value, vmap_method="expand_dims"),
        jnp.asarray(holds),
    )


def checked(value: Values, holds: Array | np.bool_ | bool, message: str) -> Values:
    """Return the value if the condition holds. Whatever uses the value waits for the check."""
    passed = require(holds, message)
    if not is_traced(passed):
        return value
    return cast(Values, jnp.where(passed, value, jnp.zeros_like(value)))


def state_type(state: object, cls: type) -> None:
    """Refuse the state of another kind of dynamics."""
    if not isinstance(state, cls):
        raise TypeError(f"the state must come from this dynamics' init, got {type(state).__name__}")


def choice(name: str, value: Word, options: Collection[str]) -> Word:
    """Return the value if it is one of the options."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}")
    return value


def indices(name: str, values: Any, size: int) -> np.ndarray:
    """Return whole numbers in [0, size) as an int32 array of the same shape."""
    array = np.asarray(values if isinstance(values, Array) else list(values))
    if array.size and (
        array.dtype.kind not in "iuf" or (array.dtype.kind == "f" and (array % 1).any())
    ):
        raise ValueError(f"{name} must hold whole numbers, got {array.dtype} values")
    if array.size and (array.min() < 0 or array.max() >= size):
        stray = array[(array < 0) | (array >= size)].flat[0]
        raise ValueError(f"{name} must hold numbers from 0 to {size - 1}, got {stray}")
    return array.astype(np.int32)


def subset(name: str, members: Subset, size: int) -> Array:
    """Return a subset of range(size), given as a boolean mask or as indices, as a mask."""
    array: Array
    if isinstance(members, str) or not isinstance(members, Iterable):
        raise TypeError(f"{name} must be a mask or a list of indices, got {members!r}")
    if is_traced(members):
        array = jnp.asarray(members)
    else:
        array = np.asarray(members if isinstance(members, Array) else list(members))
    if array.dtype == bool:
        if array.shape != (size,):
            raise ValueError(f"{name} as a mask must have shape ({size},), got {array.shape}")
        return array
    if array.ndim != 1:
        raise ValueError(f"{name} must be a mask or a list of indices, got shape {array.shape}")
    if is_traced(array):
        inside = ((array >= 0) & (array < size)).all()
        message = f"{name} must hold numbers from 0 to {size - 1}"
        return checked(jnp.zeros(size, bool).at[array].set(True), inside, message)
    if size > 2 and len(array) == size and np.isin(array, (0, 1)).all():
        raise ValueError(f"{name} holds only 0 and 1: if it is a mask, give it the dtype bool")
    mask = np.zeros(size, bool)
    mask[indices(name, array, size)] = True
    return mask
