"""Evaluates a user's JAX function so that its integer arithmetic does not overflow.

No one dtype would do: `sizes**4` outgrows int64 at 256² vertices, and floats cannot index. So the
function is traced as written, and then replayed with a bound on each value. An operation whose
bound is past its dtype runs in int64, or else in float64.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, Var

from .. import _checks
from .._pytree import Tree
from . import functions

_WIDTHS = tuple(map(np.dtype, (np.int32, np.int64, np.float64)))
_SMALL = 1 << 12  # constants of up to so many entries are worked out, for a tight bound

# Bounds on results, from those on the operands and the terms that go into one entry.
_GROWTH: dict[str, Callable[..., float]] = {
    "add": lambda terms, a, b: a + b,
    "sub": lambda terms, a, b: a + b,
    "mul": lambda terms, a, b: a * b,
    "square": lambda terms, a: a * a,
    "integer_pow": lambda terms, a: a**terms,
    "reduce_sum": lambda terms, a: a * terms,
    "cumsum": lambda terms, a: a * terms,
    "reduce_prod": lambda terms, a: a**terms,
    "cumprod": lambda terms, a: a**terms,
    "dot_general": lambda terms, a, b: a * b * terms,
    "scatter-add": lambda terms, a, places, b: a + b * terms,
}
# Operations that work as well on wider numbers, and give nothing larger than they are given.
_CARRYING = {
    *("neg", "abs", "sign", "div", "rem", "max", "min", "clamp", "reduce_max", "reduce_min"),
    *("reshape", "squeeze", "broadcast_in_dim", "transpose", "rev", "concatenate", "stack", "pad"),
    *("slice", "dynamic_slice", "gather", "scatter", "select_n", "copy"),
}
# Operations that read wider numbers as they are.
_READING = {"eq", "ne", "lt", "le", "gt", "ge", "argmax", "argmin", "convert_element_type"}
_INDEX_OPERANDS = {
    "gather": slice(1, 2),
    "scatter": slice(1, 2),
    "scatter-add": slice(1, 2),
    "dynamic_slice": slice(1, None),
    "select_n": slice(0, 1),
}


class _Value(NamedTuple):
    array: Tree
    bound: float  # on the size of its entries, if they are integers


def without_overflow(function: Callable[[Tree], Tree], argument: Tree, largest: int) -> Tree:
    """Return `function(argument)`, given a bound on the integers that the function can read."""
    program, shapes = functions.trace(function, argument)
    leaves = [_bounded(leaf, largest) for leaf in jax.tree.leaves(argument)]
    results = [value.array for value in _replay(program, leaves, largest)]
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _bounded(array: Tree, largest: float) -> _Value:
    dtype = jax.typeof(array).dtype
    if not jnp.issubdtype(dtype, jnp.integer):
        return _Value(array, 1 if dtype == bool else largest)
    if _checks.is_traced(array):
        return _Value(array, min(largest, jnp.iinfo(dtype).max))
    return _Value(array, np.abs(np.asarray(array, np.float64)).max(initial=0))


def _replay(program: ClosedJaxpr, arguments: Sequence[_Value], largest: int) -> list[_Value]:
    jaxpr = program.jaxpr
    constants = [_bounded(constant, largest) for constant in program.consts]
    known = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *arguments), strict=True))

    def read(operand: Var | Literal) -> _Value:
        return _bounded(operand.val, largest) if isinstance(operand, Literal) else known[operand]

    for step in jaxpr.eqns:
        results = _apply(step, [read(operand) for operand in step.invars], largest)
        known.update(zip(step.outvars, results, strict=True))
    return [read(operand) for operand in jaxpr.outvars]


def _apply(step: JaxprEqn, operands: list[_Value], largest: int) -> list[_Value]:
    name, arrays = step.primitive.name, [operand.array for operand in operands]
    written: Tree = [operand.aval for operand in step.invars]
    results: Tree = [result.aval for result in step.outvars]
    if not (_checks.is_traced(arrays) or step.effects) and all(r.size <= _SMALL for r in results):
        with jax.ensure_compile_time_eval():
            return [_bounded(array, largest) for array in _bind(step, arrays, written)]
    if name == "jit":
        return _replay(step.params["jaxpr"], operands, largest)

    indices = range(len(operands))[_INDEX_OPERANDS.get(name, slice(0))]
    numbers = [
        k for k, aval in enumerate(written) if aval.dtype in _WIDTHS[:2] and k not in indices
    ]
    width = max((jax.typeof(arrays[k]).dtype for k in numbers), key=_WIDTHS.index, default=None)
    bound = max((value.bound for k, value in enumerate(operands) if k not in indices), default=0)
    if name in _GROWTH:
        with np.errstate(all="ignore"):
            bound = _GROWTH[name](_terms(step), *(np.float64(value.bound) for value in operands))
    elif name not in _CARRYING | _READING or name.startswith("arg"):
        # What else makes integers counts entries, or numbers them.
        bound = max(bound, *(aval.size for aval in (*written, *results)), 0)
    if width is None or name not in _GROWTH.keys() | _CARRYING | _READING:
        return [_Value(array, bound) for array in _bind(step, arrays, written)]

    changes: dict[str, object] = {}
    if name in _GROWTH:
        needed = next(w for w in _WIDTHS if w.kind == "f" or bound <= np.iinfo(w).max)
        width = max(width, needed, key=_WIDTHS.index)
    if name == "dot_general" and results[0].dtype in _WIDTHS[:2]:
        changes["preferred_element_type"] = width
    if name == "convert_element_type" and results[0].dtype in _WIDTHS[:2]:
        is_widened = width != written[0].dtype
        changes = (
            {"new_dtype": max(width, results[0].dtype, key=_WIDTHS.index)} if is_widened else {}
        )
    for k in numbers:
        written[k] = written[k].update(dtype=width)
    (array,) = _bind(step, arrays, written, **changes)
    if name == "div" and width.kind == "f":
        array = jnp.trunc(array)
    return [_Value(array, 1 if array.dtype == bool else bound)]


def _terms(step: JaxprEqn) -> float:
    """Return how many numbers are added or multiplied, at most, for one entry of the result."""
    operand: Tree = step.invars[-1].aval
    if step.primitive.name == "dot_general":
        (_, axes), _ = step.params["dimension_numbers"]
    else:
        axes = step.params.get("axes", range(operand.ndim))
    return step.params.get("y", math.prod(operand.shape[axis] for axis in axes))


def _bind(step: JaxprEqn, arrays: Tree, avals: Tree, **changes: object) -> list[jax.Array]:
    """Do one operation, with each operand in the dtype of its abstract value."""
    operands = [
        array if jax.typeof(array).dtype == aval.dtype else jnp.asarray(array).astype(aval.dtype)
        for array, aval in zip(arrays, avals, strict=True)
    ]
    parameters = step.primitive.get_bind_params(step.params | changes)
    result = step.primitive.bind(*operands, **parameters)
    return result if step.primitive.multiple_results else [result]
