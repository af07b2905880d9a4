"""What a dynamics is, and how rcjax asks one for the things that it may leave out."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar, runtime_checkable

import jax

from .._pytree import Tree

State = TypeVar("State")


@runtime_checkable
class Dynamics(Protocol[State]):
    """One Markov chain on a graph, as two pure JAX functions.

    The state is a pytree of arrays with the field `configuration`, one truth value per edge. If it
    also has `colours`, from 0 to q − 1 for each vertex, `rc.sample` records their observables.
    Nothing need inherit from this class. All of these members are optional:

    Attributes:
        name, unit: what results call the dynamics, and its steps.
        model: the model that it samples. `rc.sample` then refuses any other.
        takes_field: whether it allows for the field of `rc.Potts`, which is otherwise refused.
        options: numbers and words by name, for the attributes of a result.
        nanoseconds: the rough cost of a step on one CPU core, for sizing batches.
        scratch_bytes: likewise, the memory that a step uses beside the state.
        slowness: the factor by which to lengthen the default burn-in.
        observe(state): more values for `rc.sample` to record, by name.
        labels(state): the least vertex of each vertex's cluster, which saves finding them.
        random_init(key, configuration): replaces `init` in `rc.sample`.
        for_sampling(model): the dynamics that `rc.sample` runs in place of this object.
        essentials(state): what a checkpoint keeps; by default the whole state.
        rebuild(first, essentials): undoes that, given the chain's first state.
    """

    def init(self, configuration: jax.Array, /) -> State:
        """Return the state with these open edges."""

    def step(self, key: jax.Array, state: State, /) -> State:
        """Return the next state, with the same shapes. Every step gets a fresh key."""


class Stepper(Protocol[State]):
    """Anything that moves a state: a dynamics, a coupled pair, or a chain of counts."""

    def step(self, key: jax.Array, state: State, /) -> State:
        """Return the next state, with the same shapes. Every step gets a fresh key."""


def shortcut(dynamics: object, name: str) -> Callable[..., Any] | None:
    """Return an optional method that relies on what `step` does with the state, if there is one.

    A subclass with its own `step` does not inherit such a method, which may no longer be true.
    """
    for cls in type(dynamics).__mro__:
        if name in vars(cls):
            method = getattr(dynamics, name)
            return method if callable(method) else None
        if "step" in vars(cls):
            break
    return None


def essentials(dynamics: object, state: Tree) -> Tree:
    """Return what a checkpoint must keep of a state."""
    keep = shortcut(dynamics, "essentials")
    return keep(state) if keep and shortcut(dynamics, "rebuild") else state


def rebuild(dynamics: object, first: State, kept: Tree) -> State:
    """Undo `essentials`, given the chain's first state."""
    undo = shortcut(dynamics, "rebuild")
    return undo(first, kept) if undo and shortcut(dynamics, "essentials") else kept
