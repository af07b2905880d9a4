"""The functions that a user gives `rc.sample` to record."""

import dataclasses
import re
from collections.abc import Callable, Collection, Mapping
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ..dynamics.observables import Snapshot
from ..ensemble import store
from . import functions
from .functions import Fingerprint
from .widening import may_overflow, without_overflow

Observables: TypeAlias = Mapping[str, Callable[[Snapshot], ArrayLike]]


@dataclasses.dataclass(frozen=True)
class Observable:
    """A function of a snapshot. Equal ones share compiled code and may resume each other's runs."""

    name: str
    fingerprint: Fingerprint
    largest: int  # a bound on the integers in a snapshot
    rank: int
    reads_colours: bool
    function: Callable[[Snapshot], ArrayLike] = dataclasses.field(compare=False)

    def __call__(self, snapshot: Snapshot) -> jax.Array:
        """Return the value as one array."""
        return jnp.asarray(without_overflow(self.function, snapshot, self.largest))


def traced_all(
    observables: Observables | None, shapes: Snapshot, palette: int, taken: Collection[str]
) -> tuple[Observable, ...]:
    """Trace the functions on a snapshot of these shapes, in the order of their names."""
    if observables is None:
        return ()
    if not isinstance(observables, Mapping):
        raise TypeError('observables must be a dict of functions by name, such as {"mine": f}')
    for name in observables:
        check_name(name, taken)
    return tuple(traced(name, observables[name], shapes, palette) for name in sorted(observables))


def check_name(name: str, taken: Collection[str]) -> None:
    """Refuse a name that a result cannot give to an observable."""
    if not isinstance(name, str) or not re.fullmatch(r"\w+", name) or name in taken:
        raise ValueError(
            f"an observable cannot be named {name!r}: choose a word of letters, digits and "
            "underscores that the result does not already use"
        )


def check_value(name: str, value: jax.ShapeDtypeStruct) -> None:
    """Refuse a value that a result cannot hold."""
    if getattr(getattr(value, "dtype", None), "kind", "O") not in "biuf":
        raise TypeError(f"the observable {name} must return one real number or array, got {value}")


def traced(
    name: str, function: Callable[[Snapshot], ArrayLike], shapes: Snapshot, palette: int
) -> Observable:
    """Trace one function, and check what it returns."""
    if not callable(function):
        raise TypeError(f"the observable {name} must be a function of a snapshot")
    try:
        program, value = functions.trace(function, shapes)
    except (TypeError, AttributeError, IndexError) as error:
        colours = "None for this dynamics" if shapes.colours is None else "one per vertex"
        raise TypeError(
            f"the observable {name} must be a JAX function of a snapshot, with the fields "
            f"configuration, labels, sizes and colours ({colours}): {functions.first_line(error)}"
        ) from error
    check_value(name, value)
    last_field = program.jaxpr.invars[-1]
    reads_colours = shapes.colours is not None and any(
        operand is last_field for operand in functions.operands(program.jaxpr)
    )
    fingerprint, largest = functions.fingerprint(program), max(shapes.labels.size, palette)
    if may_overflow(function, shapes, largest):  # then values saved without widening are suspect
        fingerprint = dataclasses.replace(fingerprint, digest=store.digest(fingerprint.digest))
    return Observable(name, fingerprint, largest, len(value.shape), reads_colours, function)
