"""The shots of the rare-event estimator, for any reversible chain and any source of states.

`results/rare.py` explains the estimate that is made from them.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from .. import _random
from .._pytree import Tree, pytree, static
from ..dynamics.protocol import Stepper
from ..ensemble import driver
from ..ensemble.job import Cost, Run
from ..ensemble.jobs.passage import Passage, Walk
from ..mean_field.exact.umbrella import Bias
from ..mean_field.phases import Target
from ..results import rare
from ..results.rare import ENTERING, FIXED, FUTURE, LEGS, PAST, RareEscape

LEAST_SAMPLES = 500
_LEAST_PILOT_PATHS = 10
_DONE = len(LEGS)

# Mean times, in lengths of a reactive path. Below the first, waiting is exact and as cheap. Above
# the second, it makes under 0.1% of difference where in the phase a chain starts.
_HARDLY_A_BARRIER, _START_IS_FORGOTTEN = 10, 1000
_PLAINLY_FORGOTTEN = 15  # the height of a barrier, as a logarithm, that needs no pilot to say so
_DIRECT_SHARE = 0.25  # of the samples that wait for an escape, where there is hardly a barrier

Record: TypeAlias = dict[str, jax.Array]  # what a result keeps of how a state was drawn


@pytree
class Escape:
    """A reversible chain, the two sets of states to pass between, and the bias of the draws."""

    chain: Stepper[Tree]
    parts: Callable[[Tree], jax.Array]  # a state's sizes, of which the sets judge the largest
    home: Target
    target: Target
    bias: Bias
    first: Tree  # the state from which the time counts
    purpose: str = static()  # of its keys


class Drawn(NamedTuple):
    """Independent states from the biased law: in a table, or made on the host one by one."""

    state_of: Callable[[Tree], tuple[Tree, Record]]  # a pytree, given a sample's input or index
    supply: Callable[[jax.Array, int], Tree] | None = None  # as in `Run`
    prepare: Callable[[Tree], Tree] = lambda made: made


class Waits(NamedTuple):
    """What follows the shots, which give the time from where reactive paths enter the phase."""

    direct: bool = False  # whether to wait for escapes from the first state instead
    horizon: int = 0  # the longest wait


class _Sample(NamedTuple):
    leg: jax.Array
    current: Tree
    drawn: Tree
    origin: Tree  # the last state in the phase
    log_path_bias: jax.Array  # of the sum of the bias along both shots
    steps: jax.Array  # by leg
    escaped: jax.Array  # by leg: whether it ended in the target
    chosen: jax.Array  # to wait, if the waits are direct
    record: Record


def _where(condition: jax.Array, if_true: Tree, if_false: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


@pytree
class _Shooting(Walk[_Sample]):
    """Runs the `LEGS` of one sample in turn."""

    escape: Escape
    state_of: Callable[[Tree], tuple[Tree, Record]]
    waits: Waits

    def start(self, key: jax.Array, given: Tree) -> _Sample:
        escape = self.escape
        drawn, record = self.state_of(given)
        parts = escape.parts(drawn)
        inside, log_bias = escape.home.reached(parts.max()), jnp.asarray(escape.bias(parts))
        arrived = escape.target.reached(parts.max())
        return _Sample(
            # A state in the phase or the target can only be an end of a path: it is its own past.
            leg=jnp.where(inside | arrived, FUTURE, PAST).astype(jnp.int64),
            current=drawn,
            drawn=drawn,
            origin=drawn,
            log_path_bias=log_bias,
            steps=jnp.zeros(len(LEGS), jnp.int64),
            escaped=arrived & (jnp.arange(len(LEGS)) == PAST),
            chosen=jax.random.bernoulli(
                _random.for_purpose(key, f"{escape.purpose}: wait"), _DIRECT_SHARE
            ),
            record={"inside": inside, "log_bias": log_bias, **record},
        )

    def arrived(self, state: _Sample) -> jax.Array:
        return state.leg == _DONE

    def step_key(self, key: jax.Array, steps: jax.Array) -> jax.Array:
        return _random.fold(_random.for_purpose(key, self.escape.purpose), steps)

    def step(self, key: jax.Array, state: _Sample) -> _Sample:
        escape = self.escape
        moved = escape.chain.step(key, state.current)
        parts = escape.parts(moved)
        at_home, at_target = escape.home.reached(parts.max()), escape.target.reached(parts.max())
        shooting, on_leg = state.leg <= FUTURE, jnp.arange(len(LEGS)) == state.leg
        log_bias = jnp.where(shooting, escape.bias(parts), -jnp.inf)
        state = state._replace(
            origin=_where(shooting & at_home, moved, state.origin),
            log_path_bias=jnp.logaddexp(state.log_path_bias, log_bias),
            steps=state.steps + on_leg.astype(jnp.int64),
            escaped=state.escaped | (on_leg & at_target),
        )
        waited_enough = state.steps[state.leg] >= self.waits.horizon
        over = at_target | jnp.where(shooting, at_home, waited_enough)
        leg = self._next_leg(state)
        first = _where(leg == ENTERING, state.origin, escape.first)
        first = _where(leg == FUTURE, state.drawn, first)
        return state._replace(
            leg=jnp.where(over, leg, state.leg), current=_where(over, first, moved)
        )

    def _next_leg(self, state: _Sample) -> jax.Array:
        reactive = state.escaped[PAST] != state.escaped[FUTURE]
        directly = jnp.where(state.chosen, FIXED, _DONE)
        correcting = jnp.where(reactive & (self.waits.horizon > 0), ENTERING, _DONE)
        after_shots = jnp.where(self.waits.direct, directly, correcting)
        return jnp.where(state.leg == FUTURE, after_shots, state.leg + 1)

    def values(self, state: _Sample) -> dict[str, jax.Array]:
        shots = {"log_path_bias": state.log_path_bias, "steps": state.steps}
        return state.record | shots | {"escaped": state.escaped}


class Estimator(NamedTuple):
    """An escape, with all that the driver needs to run its shots."""

    escape: Escape
    height: float  # the logarithm of how much rarer the top of the barrier is than the phase
    cost: Cost
    parameters: Mapping[str, object]
    notes: Mapping[str, object]
    progress: bool
    batch: int | None

    def choose_waits(
        self, key: _random.Key, draw: Callable[[jax.Array, int], Drawn], samples: int
    ) -> Waits:
        """Judge the barrier by separate samples, so that a saved run can be extended to more."""
        if self.height > _PLAINLY_FORGOTTEN:
            return Waits()
        key, size = _random.for_purpose(key, "rare escape pilot"), LEAST_SAMPLES
        while True:
            shots = self._shoot(key, draw(key, size), size, Waits(), lambda dataset: dataset)
            if shots["finished"].all() and rare.on_path(shots).sum() >= _LEAST_PILOT_PATHS:
                break
            if size >= samples or not shots["finished"].all():
                raise ValueError(rare.trouble(shots))
            size *= 2
        flux = rare.flux(rare.Shots.of(shots))
        lengths = flux.times.sum() / flux.path_steps
        if lengths < _HARDLY_A_BARRIER:
            return Waits(direct=True, horizon=rare.LONGEST_SAMPLE)
        if lengths < _START_IS_FORGOTTEN:
            # Two paths' lengths later both starts are forgotten, so only that much is simulated.
            return Waits(horizon=int(2 * flux.path_steps))
        return Waits()

    def estimate(
        self, key: _random.Key, drawn: Drawn, samples: int, waits: Waits, out: driver.Out
    ) -> RareEscape:
        """Shoot from the states, and return the estimate or raise the reason why there is none."""
        result = self._shoot(key, drawn, samples, waits, rare.present, out)
        if isinstance(result, RareEscape):
            return result
        raise ValueError(rare.trouble(result))

    def _shoot(
        self,
        key: _random.Key,
        drawn: Drawn,
        samples: int,
        waits: Waits,
        present: Callable[[xr.Dataset], object],
        out: driver.Out = None,
    ) -> Tree:
        walk = _Shooting(self.escape, drawn.state_of, waits)
        spec = Run(
            rare.KIND,
            Passage(jax.tree.map(np.asarray, walk), None),
            self.cost,
            samples,
            rare.LONGEST_SAMPLE,
            {**self.parameters, "direct": int(waits.direct), "horizon": waits.horizon},
            present=present,
            replica_dim="sample",
            dims={"steps": ("leg",), "escaped": ("leg",)},
            coords={"leg": list(LEGS)},
            notes=self.notes,
            supply=drawn.supply,
            prepare=drawn.prepare,
            portable=False,
        )
        return driver.run(key, spec, out=out, progress=self.progress, batch=self.batch)
