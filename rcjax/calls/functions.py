"""A user's JAX function, known by what it computes and not by its name or address."""

import dataclasses
import re
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Var

from .._pytree import Tree
from ..ensemble import store

_LEAVES_JAX = re.compile(r"(pure|io|buffer)_callback|ffi_call")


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
    token = object() if _LEAVES_JAX.search(text) else None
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


def _constants(program: Tree) -> Iterator[np.ndarray]:
    """Yield the values that the text of a program leaves out, those of nested programs too."""
    jaxpr = program.jaxpr if isinstance(program, ClosedJaxpr) else program
    literals = [operand.val for operand in operands(jaxpr) if isinstance(operand, Literal)]
    yield from map(as_numbers, (*getattr(program, "consts", ()), *literals))
    for step in jaxpr.eqns:
        for parameter in step.params.values():
            for inner in parameter if isinstance(parameter, tuple) else (parameter,):
                if hasattr(inner, "eqns"):
                    yield from _constants(inner)
