"""Evaluates a user's JAX function so that its integer arithmetic does not overflow.

No one dtype would do: `sizes**4` outgrows int64 at 256² vertices, and floats cannot index. So the
function is traced as written, and then replayed with a bound on each value. An operation whose
bound is past its dtype runs in int64, or else in float64.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, Var, jaxpr_as_fun

from .. import _checks
from .._pytree import Tree
from . import functions

_INTEGERS: tuple[np.dtype, ...] = np.dtype(np.int32), np.dtype(np.int64)  # others wrap by choice
_WIDTHS = (*_INTEGERS, np.dtype(np.float64))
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
    "scatter-add": lambda terms, a, b: a + b * terms,
}
_PRODUCTS = {"mul", "square", "integer_pow", "reduce_prod", "cumprod", "dot_general"}
# Operations that work as well on wider numbers, and give nothing larger than they are given.
_CARRYING = {
    *("neg", "abs", "sign", "div", "rem", "max", "min", "clamp", "reduce_max", "reduce_min"),
    *("reshape", "squeeze", "broadcast_in_dim", "transpose", "rev", "concatenate", "stack", "pad"),
    *("slice", "dynamic_slice", "gather", "scatter", "select_n", "copy", "tile"),
    *("cummax", "cummin", "scatter-max", "scatter-min", "dynamic_update_slice"),
}
_BITWISE = {"and", "or", "xor", "not", "shift_right_arithmetic"}  # which carry integers alone
_ARRANGING = {"sort", "top_k", "split", "unstack"}  # with several results, and any mix of dtypes
# Operations that read wider numbers as they are.
_READING = {"eq", "ne", "lt", "le", "gt", "ge", "argmax", "argmin", "convert_element_type"}
_RESULT_DTYPES = "new_dtype", "preferred_element_type"
_SCATTERS: dict[str, Callable[..., jax.Array]] = {
    "scatter-add": jax.lax.scatter_add,
    "scatter-max": jax.lax.scatter_max,
    "scatter-min": jax.lax.scatter_min,
}
_INDEX_OPERANDS = {
    "gather": slice(1, 2),
    **dict.fromkeys(("scatter", *_SCATTERS), slice(1, 2)),
    "dynamic_update_slice": slice(2, None),
    "dynamic_slice": slice(1, None),
    "select_n": slice(0, 1),
}


class _Value(NamedTuple):
    array: Tree
    bound: float  # on the size of its entries, if they are integers
    at_risk: bool = False  # whether it comes of a product that might have overflowed


def without_overflow(function: Callable[[Tree], Tree], argument: Tree, largest: int) -> Tree:
    """Return `function(argument)`, given a bound on the integers that the function can read."""
    results, shapes = _replayed(function, argument, largest)
    return jax.tree.unflatten(jax.tree.structure(shapes), [value.array for value in results])


def may_overflow(function: Callable[[Tree], Tree], shapes: Tree, largest: int) -> bool:
    """Tell whether the function as written has a product that its dtype might not hold."""
    flags: list[bool] = []

    def replay(argument: Tree) -> None:
        flags.extend(value.at_risk for value in _replayed(function, argument, largest)[0])

    functions.trace(replay, shapes)
    return any(flags)


def _replayed(
    function: Callable[[Tree], Tree], argument: Tree, largest: int
) -> tuple[list[_Value], Tree]:
    program, shapes = functions.trace(function, argument)
    leaves = [_bounded(leaf, largest) for leaf in jax.tree.leaves(argument)]
    return _replay(program, leaves, largest), shapes


def _bounded(array: Tree, largest: float) -> _Value:
    dtype = jax.typeof(array).dtype
    if not jnp.issubdtype(dtype, jnp.integer):
        return _Value(array, 1 if dtype == np.bool_ else largest)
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
    dtypes = [aval.dtype for aval in _avals(step.invars)]
    is_small = all(aval.size <= _SMALL for aval in _avals(step.outvars))
    if is_small and not step.effects and not _checks.is_traced(arrays):
        with jax.ensure_compile_time_eval():
            return [_bounded(array, largest) for array in _bind(step, arrays, dtypes)]
    if name == "jit":
        return _replay(step.params["jaxpr"], operands, largest)
    if name == "cond" and step.params.get("branches_platforms") is None:
        return _either(step, operands, largest)

    indices = range(len(operands))[_INDEX_OPERANDS.get(name, slice(0))]
    numbers = [k for k in range(len(operands)) if k not in indices]
    bound = _bound(step, [operands[k].bound for k in numbers])
    at_risk = any(operand.at_risk for operand in operands)
    integers = [k for k in numbers if dtypes[k] in _INTEGERS]
    width = _widest(_WIDTHS[0], *(jax.typeof(arrays[k]).dtype for k in integers))
    widens = name in _GROWTH.keys() | _CARRYING | _READING or (
        name in _BITWISE and width.kind == "i"
    )
    if name in _ARRANGING:
        dtypes = [jax.typeof(array).dtype for array in arrays]
    elif not widens:
        _check_as_written(step, operands, largest)
    if not integers or not widens:
        return [_Value(array, bound, at_risk) for array in _bind(step, arrays, dtypes)]

    if name in _GROWTH:
        enough = next((dtype for dtype in _INTEGERS if bound <= np.iinfo(dtype).max), _WIDTHS[-1])
        at_risk |= name in _PRODUCTS and _widest(width, enough) != width
        width = _widest(width, enough)
    changes = {}
    if width != dtypes[integers[0]]:
        # An operation that names the dtype of its result must not narrow it again.
        named = [key for key in _RESULT_DTYPES if step.params.get(key) in _INTEGERS]
        changes = {key: _widest(width, step.params[key]) for key in named}
    for k in integers:
        dtypes[k] = width
    (array,) = _bind(step, arrays, dtypes, **changes)
    if name == "div" and width.kind == "f":
        array = jnp.trunc(array)
    return [_Value(array, 1 if array.dtype.kind == "b" else bound, at_risk)]


def _either(step: JaxprEqn, operands: list[_Value], largest: int) -> list[_Value]:
    """Evaluate every branch of a `cond` and pick one, as `vmap` would."""
    which, *given = operands
    branches = [_replay(branch, given, largest) for branch in step.params["branches"]]
    results = []
    for values in zip(*branches, strict=True):
        arrays, bounds, risks = zip(*values, strict=True)
        results.append(_Value(jnp.stack(arrays)[which.array], max(bounds), any(risks)))
    return results


def _check_as_written(step: JaxprEqn, operands: list[_Value], largest: int) -> None:
    """Refuse an operation that cannot be widened, if a product before or inside it needs that."""
    dtypes = [aval.dtype for aval in _avals(step.invars)]
    at_risk = any(
        operand.at_risk and dtype in _INTEGERS and operand.bound > np.iinfo(dtype).max
        for operand, dtype in zip(operands, dtypes, strict=True)
    )
    for inner in step.params.values():
        if isinstance(inner, ClosedJaxpr):
            shapes = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in inner.in_avals]
            at_risk |= may_overflow(functools.partial(_evaluated, inner), shapes, largest)
    if at_risk:
        raise ValueError(
            f"a product of integers may overflow in or before `{step.primitive.name}`, which rcjax "
            "cannot widen: convert its factors with .astype(float)"
        )


def _evaluated(program: ClosedJaxpr, arguments: Tree) -> Tree:
    return jaxpr_as_fun(program)(*arguments)


def _avals(variables: Sequence[Var | Literal]) -> list[Tree]:
    return [variable.aval for variable in variables]


def _widest(*dtypes: np.dtype) -> np.dtype:
    return max(dtypes, key=_WIDTHS.index)


def _bound(step: JaxprEqn, bounds: list[float]) -> float:
    """Return a bound on an operation's results, from those on the numbers that it is given."""
    name = step.primitive.name
    if name in _GROWTH:
        with np.errstate(all="ignore"):
            return _GROWTH[name](_terms(step), *map(np.float64, bounds))
    if name in _CARRYING or name == "convert_element_type":
        return max(bounds)
    # What else makes integers counts entries, or numbers them.
    sizes = [aval.size for aval in _avals([*step.invars, *step.outvars])]
    return max(sizes if name in _READING else [0, *bounds, *sizes])


def _terms(step: JaxprEqn) -> float:
    """Return how many numbers are added or multiplied, at most, for one entry of the result."""
    operand: Tree = step.invars[-1].aval
    if step.primitive.name == "dot_general":
        (_, axes), _ = step.params["dimension_numbers"]
    else:
        axes = step.params.get("axes", range(operand.ndim))
    return step.params.get("y", math.prod(operand.shape[axis] for axis in axes))


def _bind(
    step: JaxprEqn, arrays: list[Tree], dtypes: list[np.dtype], **changes: object
) -> list[jax.Array]:
    """Do one operation, with each operand in the dtype given for it."""
    operands = [
        array if jax.typeof(array).dtype == dtype else jnp.asarray(array).astype(dtype)
        for array, dtype in zip(arrays, dtypes, strict=True)
    ]
    if scatter := _SCATTERS.get(step.primitive.name):  # its parameters hold the old dtype
        options = {key: step.params[key] for key in ("dimension_numbers", "mode")}
        return [scatter(*operands, **options)]
    parameters = step.primitive.get_bind_params(step.params | changes)
    result = step.primitive.bind(*operands, **parameters)
    return result if step.primitive.multiple_results else [result]
