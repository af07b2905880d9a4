"""A user's JAX function, known by what it computes and not by its name or address."""

import dataclasses
import re
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var

from .. import _checks
from .._pytree import Tree
from ..ensemble import store

_FOREIGN_CALLS = {"pure_callback", "io_callback", "buffer_callback", "ffi_call"}


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """Equal ones stand for equal functions, which may share compiled code and saved runs.

    The digest covers the traced operations and every constant, so it changes when a variable that
    the function closes over does.
    """

    digest: str
    token: object  # unique if the function calls the host, where no digest can see; else None

    @property
    def opaque(self) -> bool:
        """Whether the function could change without changing the digest."""
        return self.token is not None


def trace(function: Callable[..., Tree], *arguments: Tree) -> tuple[ClosedJaxpr, Tree]:
    """Return the function's program for arguments of these shapes, and the shape of its value."""
    # A fresh lambda, since JAX would answer for the function itself from its cache.
    return jax.make_jaxpr(lambda *given: function(*given), return_shape=True)(*arguments)


def fingerprint(program: ClosedJaxpr) -> Fingerprint:
    """Return what identifies a traced function."""
    text = re.sub(r" at 0x[0-9a-f]+", "", str(program))
    steps = (step for inner in _nested(program) for step in _body(inner).eqns)
    token = object() if any(map(_leaves_jax, steps)) else None
    return Fingerprint(store.digest(text, *_constants(program)), token)


def operands(jaxpr: Jaxpr) -> list[Var | Literal]:
    """Return all that a program reads or returns."""
    return [*(operand for step in jaxpr.eqns for operand in step.invars), *jaxpr.outvars]


def as_numbers(leaf: Tree) -> np.ndarray:
    """Return an array, or the data of a key, on the host."""
    is_key = jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(leaf) if is_key else leaf)


def first_line(error: Exception) -> str:
    """Return the cause in one of JAX's long messages."""
    return str(error).partition("\n")[0]


def _body(program: ClosedJaxpr | Jaxpr) -> Jaxpr:
    return program.jaxpr if isinstance(program, ClosedJaxpr) else program


def _nested(program: ClosedJaxpr | Jaxpr) -> Iterator[ClosedJaxpr | Jaxpr]:
    """Yield a program, and all those within it."""
    yield program
    for step in _body(program).eqns:
        for parameter in step.params.values():
            for inner in parameter if isinstance(parameter, tuple) else (parameter,):
                if hasattr(inner, "eqns"):
                    yield from _nested(inner)


def _constants(program: ClosedJaxpr) -> Iterator[np.ndarray]:
    """Yield the values that the text of a program leaves out."""
    for inner in _nested(program):
        literals = [atom.val for atom in operands(_body(inner)) if isinstance(atom, Literal)]
        yield from map(as_numbers, (*getattr(inner, "consts", ()), *literals))


def _leaves_jax(step: JaxprEqn) -> bool:
    """Tell whether an operation runs code that tracing cannot see, other than rcjax's checks."""
    called = getattr(step.params.get("callback"), "callback_func", None)
    is_check = getattr(called, "__module__", None) == _checks.__name__
    return step.primitive.name in _FOREIGN_CALLS and not is_check
