"""The calling convention of the recursion's functions: checked, broadcast and compiled once."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import ParamSpec, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from ... import _checks, _process
from ...engines.engine import WIDE_VECTORS
from ...exact.ranges import Reals, defined_where

P = ParamSpec("P")
T = TypeVar("T")
_Options = tuple[tuple[str, object], ...]  # the static arguments, by name

_GRID = 1 << 14  # points from which a grid is worth a program of its own
_BLOCK = 50_000  # points of a grid at once, which bounds the scratch memory

# Within these, no second derivative overflows on its way to a finite result.
RANGES = {
    "y": (1, math.inf),
    "p": (0, 1),
    "q": (1e-50, 1e150),
    "degree": (3, 1e15),
    "a": (1e-6, 100),
    "real degree": (2 + 1e-6, 1e15),  # one more than a mean number of children
}


def checked(name: str, value: Reals) -> _checks.Array:
    """Return an argument of the recursion as float64, if it lies in its range or is traced."""
    if _checks.is_traced(value):
        _process.check()
        return jnp.asarray(value, jnp.float64)
    if isinstance(value, int):
        value = float(value)
    if name == "y":  # a wired vertex sends the message ∞
        _checks.real(name, np.nan_to_num(value, nan=np.nan), *RANGES[name])
        return np.asarray(value, np.float64)
    if name == "real degree":
        _checks.real("degree", value, 2, strict=True)
    array = _checks.real(name, value, *RANGES[name])
    if name == "degree" and (array % 1).any():
        raise ValueError(f"degree must be a whole number, got {array[array % 1 != 0][0]}")
    return array


def arrays(*values: Reals) -> tuple[jax.Array, ...]:
    """Return the arguments of an `elementwise` function as the arrays that they have become."""
    return tuple(map(jnp.asarray, values))


def _in_range(name: str, value: jax.Array) -> jax.Array:
    least, most = RANGES[name]
    inside = (least <= value) & (value <= most)
    return inside & (value == jnp.floor(value)) if name == "degree" else inside


def elementwise(function: Callable[P, T], *, real_degree: bool = False) -> Callable[P, T]:
    """Compile a function, and check the arguments named in RANGES. The others are static.

    A traced argument cannot raise, so where it is out of range the result is NaN, and so are
    its derivatives. A result that is a whole number has no NaN, so it raises when it is computed.
    """
    signature = inspect.signature(function)
    kinds = {name: name for name in RANGES} | ({"degree": "real degree"} if real_degree else {})

    def guarded(numbers: dict[str, jax.Array], options: _Options) -> T:
        inside = (_in_range(kinds[name], value) for name, value in numbers.items())
        valid = functools.reduce(jnp.logical_and, inside)
        result = function(**numbers, **dict(options))  # type: ignore[call-arg, arg-type]
        return defined_where(valid, result, *numbers.values())

    def in_blocks(numbers: dict[str, jax.Array], options: _Options) -> T:
        """Cut only the longest axis, so that work on one argument is still shared by the others."""
        shape = jnp.broadcast_shapes(*(x.shape for x in numbers.values()))
        axis, length = int(np.argmax(shape)), max(shape)
        count = min(math.ceil(math.prod(shape) / _BLOCK), length)
        from_end = axis - len(shape)  # broadcasting aligns the arguments by their last axes
        varying = {
            name: x for name, x in numbers.items() if x.ndim >= -from_end and x.shape[from_end] > 1
        }

        def cut(x: jax.Array) -> jax.Array:
            rows = jnp.arange(count * math.ceil(length / count)).reshape(count, -1)
            return jnp.moveaxis(x.take(rows, from_end, mode="clip"), from_end - 1, 0)

        def join(leaf: jax.Array) -> jax.Array:
            whole = jax.lax.collapse(jnp.moveaxis(leaf, 0, axis), axis, axis + 2)
            return jax.lax.slice_in_dim(whole, 0, length, axis=axis)

        blocks = jax.tree.map(cut, varying)
        results = jax.lax.map(lambda block: guarded(numbers | block, options), blocks)
        return jax.tree.map(join, results)

    guarded.__name__ = in_blocks.__name__ = function.__name__
    jit = functools.partial(jax.jit, static_argnames="options")
    compiled, for_grids = jit(guarded), jit(in_blocks, compiler_options=WIDE_VECTORS)

    @functools.wraps(function)
    def public(*args: P.args, **kwargs: P.kwargs) -> T:
        arguments = signature.bind(*args, **kwargs).arguments
        numbers = {
            name: checked(kind, arguments[name])
            for name, kind in kinds.items()
            if name in arguments
        }
        options = tuple(item for item in arguments.items() if item[0] not in RANGES)
        if _checks.is_traced(numbers):
            return _refusing(compiled(numbers, options), numbers)
        if math.prod(np.broadcast_shapes(*(x.shape for x in numbers.values()))) < _GRID:
            return compiled(numbers, options)
        with jax.ensure_compile_time_eval():  # which makes this jit outermost
            return for_grids(numbers, options)

    return public


def threshold(function: Callable[P, T]) -> Callable[P, T]:
    """Like `elementwise`, for a function whose degree need not be whole."""
    return elementwise(function, real_degree=True)


def _refusing(result: T, numbers: Mapping[str, _checks.Array]) -> T:
    """Make a result that is a whole number raise if a traced argument is out of range."""
    if not isinstance(result, jax.Array) or not jnp.issubdtype(result.dtype, jnp.integer):
        return result
    whole: jax.Array = result
    for name, value in numbers.items():
        holds = _in_range(name, jnp.asarray(value)).all()
        message = "a traced {} is out of its range, from {:g} to {:g}".format(name, *RANGES[name])
        whole = _checks.checked(whole, holds, message)
    return cast(T, whole)


def partial_derivative(
    function: Callable[..., T], index: int, *arguments: jax.Array
) -> tuple[T, T]:
    """Return an elementwise function's value, and its derivative in one argument."""

    def of_one(x: jax.Array) -> T:
        return function(*arguments[:index], x, *arguments[index + 1 :])

    return jax.jvp(of_one, (arguments[index],), (jnp.ones_like(arguments[index]),))
