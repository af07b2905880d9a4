"""A user's JAX function, known by what it computes and not by its name or address."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from ..dynamics.observables import Snapshot
from ..ensemble import store


@dataclasses.dataclass(frozen=True)
class Observable:
    """A function of a snapshot. Equal ones share compiled code and may resume each other's runs.

    The digest covers the traced operations and every constant, so it changes when a variable that
    the function closes over does.
    """

    name: str
    digest: str
    rank: int
    reads_colours: bool
    opaque: Any  # the function itself, if it calls back into Python, which no digest can see
    function: Callable[[Snapshot], Any] = dataclasses.field(compare=False)

    def __call__(self, snapshot: Snapshot) -> jax.Array:
        """Return the value as one array."""
        return jax.numpy.asarray(self.function(snapshot))


def traced(name: str, function: Callable[[Snapshot], Any], shapes: Snapshot) -> Observable:
    """Trace the function on a snapshot of these shapes, and check what it returns."""
    if not callable(function):
        raise TypeError(f"the observable {name} must be a function of a snapshot")
    try:
        # A fresh lambda, since JAX would answer for the function itself from its cache.
        program, value = jax.make_jaxpr(lambda state: function(state), return_shape=True)(shapes)
    except (TypeError, AttributeError, IndexError) as error:
        colours = "None for this dynamics" if shapes.colours is None else "one per vertex"
        cause = str(error).partition("\n")[0]
        raise TypeError(
            f"the observable {name} must be a JAX function of a snapshot, with the fields "
            f"configuration, labels, sizes and colours ({colours}): {cause}"
        ) from error
    if getattr(getattr(value, "dtype", None), "kind", "O") not in "biuf":
        raise TypeError(f"the observable {name} must return one real number or array, got {value}")
    text = re.sub(r" at 0x[0-9a-f]+", "", str(program))
    jaxpr = program.jaxpr
    reads_colours = shapes.colours is not None and any(
        operand is jaxpr.invars[-1] for operand in _operands(jaxpr)
    )
    digest = store.digest(text, *_constants(program))
    opaque = function if re.search(r"(pure|io)_callback", text) else None
    return Observable(name, digest, len(value.shape), reads_colours, opaque, function)


def _operands(jaxpr: Any) -> list[Any]:
    return [*(operand for step in jaxpr.eqns for operand in step.invars), *jaxpr.outvars]


def _constants(program: Any) -> Iterator[np.ndarray]:
    """Yield the values that the text of a program leaves out, those of nested programs too."""
    jaxpr = getattr(program, "jaxpr", program)
    literals = [operand.val for operand in _operands(jaxpr) if hasattr(operand, "val")]
    for value in (*getattr(program, "consts", ()), *literals):
        is_key = jax.dtypes.issubdtype(jax.typeof(value).dtype, jax.dtypes.prng_key)
        yield np.asarray(jax.random.key_data(value) if is_key else value)
    for step in jaxpr.eqns:
        for parameter in step.params.values():
            for inner in parameter if isinstance(parameter, tuple) else (parameter,):
                if hasattr(inner, "eqns"):
                    yield from _constants(inner)
