"""The engine: whether an operation runs as a scalar kernel or as plain JAX."""

import enum
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp

from .. import _checks, _process
from .._checks import Array
from . import bridge
from .bridge import Plain, Scratch
from .source import Kernel

T = TypeVar("T")

EngineChoice: TypeAlias = "Literal['auto', 'compiled', 'xla'] | Engine"

# XLA leaves half of an AVX-512 register unused unless asked. Only an outermost jit can ask.
WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}


class Operation(NamedTuple):
    """One computation for one replica, written twice."""

    kernel: Kernel  # changes the state in place: kernel(*state, *scratch, *inputs)
    plain: Plain | None = None  # returns the new state: plain(*state, *inputs)
    suits_gpu: bool = False  # whether `plain` keeps a GPU busy, and so stands in there


class Engine(enum.StrEnum):
    """How operations run.

    `COMPILED` names no device. Each operation takes its form when JAX compiles the program around
    it, which is when the device is known. `XLA` is plain JAX everywhere.
    """

    COMPILED = "compiled"
    XLA = "xla"

    @staticmethod
    def named(choice: EngineChoice) -> "Engine":
        """Return the engine that a user asks for. "auto" is the compiled one, on any device."""
        name = _checks.choice("engine", choice, ("auto", "compiled", "xla"))
        return Engine.COMPILED if name == "auto" else Engine(name)

    def run(
        self,
        operation: Operation,
        state: Sequence[Array],
        inputs: Sequence[Array],
        scratch: Sequence[Scratch] = (),
    ) -> Sequence[jax.Array]:
        """Return the state as the operation leaves it."""
        _process.check()
        if self is Engine.COMPILED:
            parallel = operation.plain if operation.suits_gpu else None
            return bridge.call(operation.kernel, state, inputs, scratch, parallel)
        if operation.plain is None:
            raise ValueError('this dynamics has no form in plain XLA: use engine="auto"')
        with jax.numpy_dtype_promotion("standard"):  # whatever the caller has set for their code
            return operation.plain(*map(jnp.asarray, (*state, *inputs)))

    def pick(self, *, compiled: T, xla: T) -> T:
        """Return the one of two figures, such as costs, that holds for this engine."""
        return compiled if self is Engine.COMPILED else xla

    __repr__: Callable[..., str] = str.__repr__
