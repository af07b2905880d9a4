"""What every chain on the complete graph has, and what the calls ask of one."""

from collections.abc import Sequence
from typing import ClassVar, Generic, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ... import _checks, _random
from ..._checks import Array
from ..._pytree import pytree, replace, static
from ...engines.engine import Engine, EngineChoice
from ...mean_field import phases
from ...mean_field.starts import Start
from ..protocol import State
from . import clusters


@pytree
class CompleteChain(Generic[State]):
    """A chain on n vertices with p = lam / n. Unless it says otherwise, it is an FK chain."""

    n: int = static()
    lam: Array
    engine: Engine = static()
    checks_state: bool = static()

    measure: ClassVar[str] = "largest cluster"  # what `largest` returns
    has_xla_form: ClassVar[bool] = True
    start_rank: ClassVar[int] = 1  # the dimensions of a state as `init` takes it

    def __init__(self, n: int, lam: ArrayLike, engine: EngineChoice) -> None:
        self.n, self.lam = clusters.check_size(n, lam)
        self.engine, self.checks_state = Engine.named(engine), True
        if self.engine is Engine.XLA and not self.has_xla_form:
            raise ValueError(
                "the Glauber dynamics on the complete graph have no form in plain XLA: use "
                'engine="auto"'
            )

    def init(self, start: Start = "disordered") -> State:
        """Return the first state."""
        raise NotImplementedError

    def step(self, key: _random.Key, state: State) -> State:
        """Return the next state. Every step needs a fresh key."""
        raise NotImplementedError

    def step_and_observe(
        self, key: _random.Key, state: State, cutoff: ArrayLike = clusters.CUTOFF
    ) -> tuple[State, dict[str, jax.Array]]:
        """Return what `step` does, and its observables."""
        raise NotImplementedError

    def largest(self, state: State) -> jax.Array:
        """Return the size by which the phases are told apart."""
        raise NotImplementedError

    @property
    def nanoseconds(self) -> float:
        """The rough cost of a step on one CPU core."""
        raise NotImplementedError

    @property
    def scratch_bytes(self) -> int:
        """The rough memory that a step needs beside the state."""
        raise NotImplementedError

    @property
    def unit(self) -> str:
        """What a step is."""
        return "steps"

    @property
    def options(self) -> dict[str, int]:
        """What a result records beside n, lam and q."""
        return {}

    @property
    def slowness(self) -> int:
        """The factor by which to lengthen the default burn-in."""
        return 1

    @property
    def least_size(self) -> int:
        """The least value of `largest`."""
        return 1

    def escape_target(self, q: float, phase: str) -> phases.Target:
        """Return the values of `largest` at which the chain has left a phase."""
        return phases.cluster_target(self.n, float(self.lam), q, phase)

    def for_starts(self, starts: Sequence[Start]) -> Self:
        """Return the chain for an ensemble: its states all come from `init` of these starts."""
        return replace(self, checks_state=False)

    def _parts(self, state: jax.Array, length: int, what: str) -> jax.Array:
        """Return a state that splits the n vertices into so many parts, and refuse any other."""
        if not isinstance(state, Array) or not jnp.issubdtype(state.dtype, jnp.integer):
            raise TypeError(f"the state must be {what}, as this chain's init returns them")
        if state.shape != (length,):
            raise ValueError(
                f"the state must hold {length:,} {what}, got shape {state.shape}: it belongs to "
                "another n, q or dynamics, or is a stack of states, which needs vmap"
            )
        if not self.checks_state:
            return state
        fits = (state.min() >= 0) & (state.sum(dtype=jnp.int64) == self.n)
        message = f"the state's {what} must add up to n = {self.n:,}: it belongs to another n"
        return _checks.checked(state, fits, message)
