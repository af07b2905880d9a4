"""The job that runs a chain or a pair until something happens: an escape or a meeting."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ... import _checks, _random
from ..._pytree import pytree, static
from ...mean_field.phases import Target
from ..job import Job, Report


def step_budget(max_steps: int | None, n: int) -> int:
    """Return the steps after which to give up: by default 1e8 / n, and at least 1000."""
    if max_steps is None:
        return max(10**8 // n, 1000)
    return _checks.integer("max_steps", max_steps, 1)


class _State(NamedTuple):
    chain: Any
    steps: jax.Array
    arrived: jax.Array


@pytree
class Passage(Job):
    """Steps a chain until it reaches the target or, with no target, a pair until it has met."""

    dynamics: Any
    first: Any
    target: Target | None
    event: str = static()

    def _arrived(self, state: Any) -> jax.Array:
        if self.target is None:
            return self.dynamics.met(state)
        return self.target.reached(self.dynamics.largest(state))

    def start(self, key: jax.Array, index: jax.Array) -> _State:
        """Return the first state, which has not arrived."""
        return _State(self.first, jnp.int64(0), jnp.bool_(False))

    def step(self, key: jax.Array, state: _State, until: jax.Array) -> tuple[_State, None]:
        """Take one step, unless the replica has arrived or must pause."""
        due = ~state.arrived & (state.steps < until)
        moved = self.dynamics.step(_random.fold(key, state.steps), state.chain)
        after = _State(moved, state.steps + 1, self._arrived(moved))
        return jax.tree.map(lambda new, old: jnp.where(due, new, old), after, state), None

    def report(self, state: _State) -> Report:
        """Say where the replica stands."""
        values = {"times": state.steps, self.event: state.arrived}
        return Report(state.arrived, state.steps, values)
