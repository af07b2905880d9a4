"""The calling convention of the recursion's functions: checked, broadcast and compiled once."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, ParamSpec, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from ... import _checks
from ...engines.engine import WIDE_VECTORS

Reals: TypeAlias = Any  # a number or an array from the caller; a float64 array inside the function
P = ParamSpec("P")
T = TypeVar("T")

_GRID = 1 << 14
_BLOCK = 50_000  # points of a grid at once, which bounds the scratch memory

# Within these, no second derivative overflows on its way to a finite result.
RANGES = {
    "y": (1, math.inf),
    "p": (0, 1),
    "q": (1e-50, 1e150),
    "degree": (3, 1e15),
    "a": (1e-6, 100),
}


def checked(name: str, value: Any) -> _checks.Array:
    """Return an argument of the recursion as float64, if it lies in its range."""
    if isinstance(value, int):
        value = float(value)
    if name == "y" and not _checks.is_traced(value):  # a wired vertex sends the message ∞
        _checks.real(name, np.nan_to_num(value, nan=np.nan), *RANGES[name])
        return np.asarray(value, np.float64)
    array = _checks.real(name, value, *RANGES[name])
    if name == "degree" and not _checks.is_traced(array) and (array % 1).any():
        raise ValueError(f"degree must be a whole number, got {array[array % 1 != 0][0]}")
    return array


def elementwise(function: Callable[P, T]) -> Callable[P, T]:
    """Compile a function, and check the arguments named in RANGES. The others are static.

    A traced argument cannot raise, so where it is out of range the result is NaN.
    """
    signature = inspect.signature(function)

    def guarded(**arguments: Any) -> T:
        valid: Any = True
        for name, (least, most) in RANGES.items():
            if name in arguments:
                valid &= (least <= arguments[name]) & (arguments[name] <= most)
        mask = jnp.where(valid, 1.0, jnp.nan)

        def masked(leaf: jax.Array) -> jax.Array:
            extra_axes = range(mask.ndim, leaf.ndim)
            return leaf * jnp.expand_dims(mask, extra_axes) if leaf.dtype == float else leaf

        return jax.tree.map(masked, function(**arguments))  # type: ignore[call-arg]

    def in_blocks(**arguments: Any) -> T:
        """Cut only the longest axis, so that work on one argument is still shared by the others."""
        arrays = {name: x for name, x in arguments.items() if name in RANGES}
        shape = jnp.broadcast_shapes(*(x.shape for x in arrays.values()))
        axis, length = int(np.argmax(shape)), max(shape)
        count = min(-(-math.prod(shape) // _BLOCK), length)
        back = axis - len(shape)
        along = {name: x for name, x in arrays.items() if x.ndim >= -back and x.shape[back] > 1}

        def cut(x: jax.Array) -> jax.Array:
            rows = jnp.arange(length + -length % count).reshape(count, -1)
            return jnp.moveaxis(x.take(rows, back, mode="clip"), back - 1, 0)

        def join(leaf: jax.Array) -> jax.Array:
            whole = jax.lax.collapse(jnp.moveaxis(leaf, 0, axis), axis, axis + 2)
            return jax.lax.slice_in_dim(whole, 0, length, axis=axis)

        blocks = jax.lax.map(lambda block: guarded(**arguments | block), jax.tree.map(cut, along))
        return jax.tree.map(join, blocks)

    guarded.__name__ = in_blocks.__name__ = function.__name__
    jit = functools.partial(jax.jit, static_argnames=signature.parameters.keys() - RANGES.keys())
    compiled, for_grids = jit(guarded), jit(in_blocks, compiler_options=WIDE_VECTORS)

    @functools.wraps(function)
    def public(*args: P.args, **kwargs: P.kwargs) -> T:
        arguments = signature.bind(*args, **kwargs).arguments
        arrays = {name: checked(name, arguments[name]) for name in RANGES if name in arguments}
        shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
        if math.prod(shape) < _GRID or _checks.is_traced(arrays):
            return compiled(**arguments | arrays)
        with jax.ensure_compile_time_eval():  # which makes this jit outermost
            return for_grids(**arguments | arrays)

    return public


def partial_derivative(function: Callable[..., T], index: int, *arguments: Any) -> tuple[T, T]:
    """Return an elementwise function's value, and its derivative in one argument."""

    def of_one(x: jax.Array) -> T:
        return function(*arguments[:index], x, *arguments[index + 1 :])

    return jax.jvp(of_one, (arguments[index],), (jnp.ones_like(arguments[index]),))
