"""The job that runs each replica until something happens: a meeting, an escape, an arrival."""

import abc
from collections.abc import Callable
from typing import Generic, NamedTuple

import jax
import jax.numpy as jnp

from ... import _checks, _random
from ..._pytree import Tree, pytree, static
from ...dynamics import protocol
from ...dynamics.protocol import State, Stepper
from ..job import Job, Report

_USUAL_WORK = 10**8  # steps times the size of a chain
_LEAST_STEPS = 1000


def step_budget(max_steps: int | None, size: int) -> int:
    """Return the steps after which to give up: by default 1e8 / size, and at least 1000."""
    if max_steps is None:
        return max(_USUAL_WORK // size, _LEAST_STEPS)
    return _checks.integer("max_steps", max_steps, 1)


class Walk(abc.ABC, Generic[State]):
    """One replica's way to its event, as a pytree with pure methods.

    Whatever is accumulated along the path belongs in the state, and comes out through `values`.
    A walk that has arrived at its start takes no step, and so is one independent draw.
    """

    @abc.abstractmethod
    def start(self, key: jax.Array, given: Tree) -> State:
        """Return the first state, from the replica's key and its input or else its index."""

    @abc.abstractmethod
    def arrived(self, state: State) -> jax.Array:
        """Tell whether the walk is over."""

    def step(self, key: jax.Array, state: State) -> State:
        """Return the state one step later."""
        return state

    def step_key(self, key: jax.Array, steps: jax.Array) -> jax.Array:
        """Return the key for `step`, from the replica's key and the steps so far."""
        return _random.fold(key, steps)

    def advance(
        self, key: jax.Array, state: State, steps: jax.Array, until: jax.Array
    ) -> tuple[State, jax.Array]:
        """Return a later state and its time, at most `until`. By default this is one `step`."""
        due = steps < until
        moved = self.step(self.step_key(key, steps), state)
        return jax.tree.map(lambda new, old: jnp.where(due, new, old), moved, state), steps + due

    def values(self, state: State) -> dict[str, jax.Array]:
        """Return what to report beside the time and the event, or in their place."""
        return {}

    def essentials(self, state: State) -> Tree:
        """Return what a checkpoint must keep."""
        return state

    def rebuild(self, first: State, kept: Tree) -> State:
        """Undo `essentials`, given what `start` returns."""
        return kept


@pytree
class Until(Walk[State]):
    """Steps a dynamics from one state until a condition holds. The condition is a pytree too."""

    dynamics: Stepper[State]
    first: State
    condition: Callable[[State], jax.Array]

    def start(self, key: jax.Array, given: Tree) -> State:
        """Return the state that all replicas start from."""
        return self.first

    def arrived(self, state: State) -> jax.Array:
        """Tell whether the condition holds."""
        return self.condition(state)

    def step(self, key: jax.Array, state: State) -> State:
        """Take one step of the dynamics."""
        return self.dynamics.step(key, state)

    def essentials(self, state: State) -> Tree:
        """Keep what the dynamics asks to."""
        return protocol.essentials(self.dynamics, state)

    def rebuild(self, first: State, kept: Tree) -> State:
        """Undo `essentials`."""
        return protocol.rebuild(self.dynamics, first, kept)


class _Progress(NamedTuple):
    walker: Tree
    steps: jax.Array
    arrived: jax.Array


@pytree
class Passage(Job):
    """Runs a walk until it arrives, and reports `times`, the event and the walk's own values.

    With no name for the event, only the walk's values are reported.
    """

    walk: Walk[Tree]
    event: str | None = static()

    def start(self, key: jax.Array, given: Tree) -> _Progress:
        """Return the first state, which may have arrived already."""
        first = jax.tree.map(jnp.asarray, self.walk.start(key, given))
        return _Progress(first, jnp.int64(0), jnp.asarray(self.walk.arrived(first)))

    def step(self, key: jax.Array, state: _Progress, until: jax.Array) -> tuple[_Progress, None]:
        """Advance, unless the replica has arrived or must pause."""
        limit = jnp.where(state.arrived, state.steps, until)
        walker, steps = self.walk.advance(key, state.walker, state.steps, limit)
        # A state that was rebuilt holds only what the next step needs, so it is not judged.
        arrived = jnp.where(steps > state.steps, self.walk.arrived(walker), state.arrived)
        return _Progress(walker, steps, arrived), None

    def report(self, state: _Progress) -> Report:
        """Say where the replica stands."""
        values = {} if self.event is None else {"times": state.steps, self.event: state.arrived}
        values |= self.walk.values(state.walker)
        elapsed = jnp.where(state.arrived, values.get("times", state.steps), state.steps)
        return Report(state.arrived, elapsed, values)

    def essentials(self, state: _Progress) -> _Progress:
        """Keep the clock, and what the walk asks to."""
        return state._replace(walker=self.walk.essentials(state.walker))

    def rebuild(self, first: _Progress, essentials: _Progress) -> _Progress:
        """Undo `essentials`."""
        return essentials._replace(walker=self.walk.rebuild(first.walker, essentials.walker))
