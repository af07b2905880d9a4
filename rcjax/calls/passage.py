"""First-passage times of any dynamics."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from .. import _checks, _random
from .._pytree import Tree, pytree
from ..dynamics import protocol
from ..dynamics.protocol import State, Stepper
from ..ensemble import driver, store
from ..ensemble.job import Cost, Run
from ..ensemble.jobs.passage import Passage, Walk, step_budget
from ..results.passage import PassageTimes
from . import choosing, functions
from .choosing import Held
from .widening import without_overflow

_KIND = "passage times"
_NANOSECONDS_PER_ENTRY = 10  # of the state, for a dynamics that does not give its cost
_SCRATCH_BYTES_PER_ENTRY = 24


@pytree
class _OwnWalk(Walk[Tree]):
    dynamics: Held
    condition: Held
    first: Tree

    def start(self, key: jax.Array, given: jax.Array) -> Tree:
        return self.first

    def arrived(self, state: Tree) -> jax.Array:
        return jnp.asarray(without_overflow(self.condition.value, state, choosing.entries(state)))

    def step_key(self, key: jax.Array, steps: jax.Array) -> jax.Array:
        return _random.fold(_random.for_purpose(key, _KIND), steps)

    def step(self, key: jax.Array, state: Tree) -> Tree:
        return self.dynamics.value.step(key, state)

    def essentials(self, state: Tree) -> Tree:
        return protocol.essentials(self.dynamics.value, state)

    def rebuild(self, first: Tree, kept: Tree) -> Tree:
        return protocol.rebuild(self.dynamics.value, first, kept)


def first_passage(
    key: _random.Key,
    dynamics: Stepper[State],
    start: State,
    arrived: Callable[[State], ArrayLike],
    replicas: int = 100,
    max_steps: int | None = None,
    *,
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> PassageTimes:
    """Count the steps from one state until a condition holds, for many independent chains.

    Args:
        key: a JAX key or an integer seed.
        dynamics: any object with `step(key, state)`: a chain or a coupled pair, built in or not.
        start: the first state, as the dynamics' `init` returns it.
        arrived: a JAX function from a state to one truth value. If it holds at the start, the
            time is 0.
        replicas: the number of independent chains.
        max_steps: the steps after which a chain is censored; by default 1e8 over the number of
            entries in the state, and at least 1000.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many chains run at once; by default what suits the device.
    """
    driver.check_concrete(_KIND, key, dynamics, start)
    replicas = _checks.integer("replicas", replicas, 1)
    if isinstance(dynamics, type) or not hasattr(dynamics, "step"):
        raise TypeError(
            f"dynamics must be an object with step, such as rc.Glauber(model), got {dynamics!r:.60}"
        )
    if isinstance(start, str):
        raise TypeError(f"start must be a state: pass dynamics.init({start!r})")
    built_in = choosing.is_built_in(dynamics)
    held, any_key = Held.of(dynamics, built_in), jax.random.key(0)
    start = choosing.settled(start, held.shapes(_step, any_key, start))
    held, parameters = choosing.identify(dynamics, held, _step, any_key, start)
    condition = _condition(arrived, start)

    # Colours may be no part of a checkpoint, yet decide whether the start has arrived.
    kept = jax.tree.leaves((protocol.essentials(dynamics, start), getattr(start, "colours", None)))
    if built_in:
        parameters |= vars(dynamics)["model"].to_parameters()
    parameters |= {"start": store.digest(*kept), "arrived_digest": condition.digest}
    entries = choosing.entries(start)
    nanoseconds = getattr(dynamics, "nanoseconds", _NANOSECONDS_PER_ENTRY * entries)
    scratch = getattr(dynamics, "scratch_bytes", 0) + _SCRATCH_BYTES_PER_ENTRY * entries
    spec = Run(
        _KIND,
        Passage(_OwnWalk(held, condition, start), "arrived"),
        Cost(nanoseconds + entries, scratch),
        replicas,
        step_budget(max_steps, entries),
        parameters,
        present=PassageTimes,
        notes={"unit": getattr(dynamics, "unit", "steps")},
        opaque=held.opaque or condition.opaque,
        portable=built_in,
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)


def _step(dynamics: Stepper[State], key: jax.Array, state: State) -> State:
    return dynamics.step(key, state)


def _condition(arrived: Callable[[State], ArrayLike], start: State) -> Held:
    """Return the function for the job to hold, if it gives one truth value."""
    wanted = "arrived must be a JAX function from a state to one truth value"
    try:
        _, value = functions.trace(arrived, start)
    except (TypeError, AttributeError, IndexError) as error:
        raise TypeError(f"{wanted}: {functions.first_line(error)}") from error
    if (getattr(value, "shape", None), getattr(value, "dtype", None)) != ((), bool):
        raise TypeError(f"{wanted}, got {value}")
    return Held.of(arrived).identified(lambda function, state: function(state), start)
