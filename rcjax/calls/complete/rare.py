"""Mean escape times of Swendsen–Wang dynamics, far beyond the reach of direct simulation.

This runs the chains. `results/rare.py` explains the estimate that is made from them.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from ... import _checks, _random
from ..._checks import Array
from ..._pytree import pytree, static
from ...dynamics.protocol import Stepper
from ...ensemble import driver
from ...ensemble.job import Run
from ...ensemble.jobs.passage import Passage, Walk
from ...mean_field import phases, theory
from ...mean_field.exact.umbrella import Bias, Umbrella
from ...mean_field.theory import Phase
from ...results import rare
from ...results.rare import ENTERING, FIXED, FUTURE, LEAST_PATHS, LEGS, PAST
from ...results.rare import RareEscape as RareEscape
from . import catalogue

MOST_VERTICES = 50_000
MOST_COUNTS = 10**8  # samples times colours
_LEAST_SAMPLES = 500
_LEAST_PILOT_PATHS = 10
_DRAWN_TOGETHER = 1000  # fixed, so that a larger run begins with the samples of a smaller one
_LONGEST_SAMPLE = 400_000  # steps
_DONE = len(LEGS)

# Mean times, in lengths of a reactive path. Below the first, waiting is exact and as cheap. Above
# the second, it makes under 0.1% of difference where in the phase a chain starts.
_HARDLY_A_BARRIER, _START_IS_FORGOTTEN = 10, 1000
_DIRECT_SHARE = 0.25  # of the samples that wait for an escape, where there is hardly a barrier


class _Waits(NamedTuple):
    """What follows the shots, which give the time from where reactive paths enter the phase."""

    direct: bool = False  # whether to wait for escapes from the fixed point instead
    horizon: int = 0  # the longest wait


class _Sample(NamedTuple):
    leg: jax.Array
    counts: jax.Array
    drawn: jax.Array
    origin: jax.Array  # the last state in the phase
    log_path_bias: jax.Array  # of the sum of the bias along both shots
    steps: jax.Array  # by leg
    escaped: jax.Array  # by leg: whether it ended in the target
    chosen: jax.Array  # to wait, if the waits are direct


@pytree
class _Shooting(Walk[_Sample]):
    """Runs the `LEGS` of one sample in turn."""

    chain: Stepper[jax.Array]
    home: phases.Target
    target: phases.Target
    bias: Bias
    fixed_point: Array
    drawn: Array  # by sample
    waits: _Waits
    purpose: str = static()  # of its keys

    def start(self, key: jax.Array, given: jax.Array) -> _Sample:
        drawn = jnp.asarray(self.drawn)[given]
        return _Sample(
            # A state in the phase can only begin a path, so it is its own past.
            leg=jnp.where(self.home.reached(drawn.max()), FUTURE, PAST).astype(jnp.int64),
            counts=drawn,
            drawn=drawn,
            origin=drawn,
            log_path_bias=jnp.asarray(self.bias(drawn)),
            steps=jnp.zeros(len(LEGS), jnp.int64),
            escaped=jnp.zeros(len(LEGS), bool),
            chosen=jax.random.bernoulli(
                _random.for_purpose(key, f"{self.purpose}: wait"), _DIRECT_SHARE
            ),
        )

    def arrived(self, state: _Sample) -> jax.Array:
        return state.leg == _DONE

    def step_key(self, key: jax.Array, steps: jax.Array) -> jax.Array:
        return _random.fold(_random.for_purpose(key, self.purpose), steps)

    def step(self, key: jax.Array, state: _Sample) -> _Sample:
        counts = self.chain.step(key, state.counts)
        at_home, at_target = self.home.reached(counts.max()), self.target.reached(counts.max())
        shooting, current = state.leg <= FUTURE, jnp.arange(len(LEGS)) == state.leg
        log_bias = jnp.where(shooting, self.bias(counts), -jnp.inf)
        state = state._replace(
            origin=jnp.where(shooting & at_home, counts, state.origin),
            log_path_bias=jnp.logaddexp(state.log_path_bias, log_bias),
            steps=state.steps + current.astype(jnp.int64),
            escaped=state.escaped | (current & at_target),
        )
        over = at_target | jnp.where(
            shooting, at_home, state.steps[state.leg] >= self.waits.horizon
        )
        leg = self._next_leg(state)
        first = jnp.select(
            [leg == FUTURE, leg == ENTERING], [state.drawn, state.origin], self.fixed_point
        )
        return state._replace(
            leg=jnp.where(over, leg, state.leg), counts=jnp.where(over, first, counts)
        )

    def _next_leg(self, state: _Sample) -> jax.Array:
        reactive = state.escaped[PAST] != state.escaped[FUTURE]
        directly = jnp.where(state.chosen, FIXED, _DONE)
        correcting = jnp.where(reactive & (self.waits.horizon > 0), ENTERING, _DONE)
        after_shots = jnp.where(self.waits.direct, directly, correcting)
        return jnp.where(state.leg == FUTURE, after_shots, state.leg + 1)

    def values(self, state: _Sample) -> dict[str, jax.Array]:
        return {
            "inside": self.home.reached(state.drawn.max()),
            "log_bias": jnp.asarray(self.bias(state.drawn)),
            "log_path_bias": state.log_path_bias,
            "steps": state.steps,
            "escaped": state.escaped,
        }


def rare_escape_time(
    key: _random.Key,
    n: int,
    lam: float,
    q: int,
    start: Phase = "disordered",
    samples: int = 20_000,
    *,
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> RareEscape:
    """Estimate the mean of `escape_times` for Swendsen–Wang dynamics, however long it is.

    Args:
        key: a JAX key or an integer seed. Runs at different n are independent, even with one key.
        n: the number of vertices.
        lam: n p, between λ_s and λ_S.
        q: the number of colours, at least 3.
        start: the phase to leave, "disordered" or "ordered".
        samples: the number of states to shoot from. The error falls as its square root.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many samples run at once; by default what suits the device.
    """
    driver.check_concrete("rare escape times", key, lam, q)
    n, lam, _ = phases.check_parameters(_checks.integer("n", n, 1, MOST_VERTICES), lam, q)
    q = _checks.integer("q", q, 1, MOST_COUNTS // _DRAWN_TOGETHER)
    samples = _checks.integer("samples", samples, _LEAST_SAMPLES, MOST_COUNTS // max(q, 10))
    plan = _planner(n, lam, q, start)

    def pilot(size: int) -> xr.Dataset:
        own = _random.for_purpose(key, "rare escape pilot")
        spec = dataclasses.replace(plan(own, size, _Waits()), present=lambda dataset: dataset)
        return _finished(driver.run(own, spec, progress=progress, batch=batch))

    spec = plan(key, samples, _choose_waits(pilot, samples))
    result = driver.run(key, spec, out=out, progress=progress, batch=batch)
    if isinstance(result, RareEscape):
        return result
    raise _too_few(_finished(result))


def _planner(n: int, lam: float, q: int, start: Phase) -> Callable[[_random.Key, int, _Waits], Run]:
    """Build the biased law, and return a function that makes a run of samples from it."""
    target = phases.class_target(n, lam, q, start)
    home = phases.class_target(n, lam, q, "ordered" if target.upwards else "disordered")
    p = float(_checks.real("lam", lam, 0, n, strict=True)) / n
    rare.check_exponent(n * float(theory.barrier(lam, q, start)))
    saddle = n * (1 + (q - 1) * float(theory.theta_star(lam, q))) / q
    umbrella = Umbrella(n, p, q, home, target, saddle)
    setup = catalogue.set_up(n, lam, q, "swendsen-wang", [start], None, "auto")
    fixed_point = phases.phase_counts(n, lam, q, start)
    purpose = f"{rare.KIND} at {n}"  # so that one seed gives independent errors at different n

    def plan(key: _random.Key, samples: int, waits: _Waits) -> Run:
        generator = _random.host_generator(_random.for_purpose(key, f"{purpose}: umbrella"))
        blocks = range(math.ceil(samples / _DRAWN_TOGETHER))
        drawn = np.concatenate([umbrella.draw(generator, _DRAWN_TOGETHER) for _ in blocks])
        walk = _Shooting(
            setup.chain, home, target, umbrella.log_bias, fixed_point, drawn, waits, purpose
        )
        own = {"start": start, "target": target.level}
        return Run(
            rare.KIND,
            Passage(jax.tree.map(np.asarray, walk), None),
            setup.cost,
            samples,
            _LONGEST_SAMPLE,
            setup.parameters | own | {"direct": int(waits.direct), "horizon": waits.horizon},
            present=rare.present,
            replica_dim="sample",
            dims={"steps": ("leg",), "escaped": ("leg",)},
            coords={"leg": list(LEGS)},
            notes=setup.notes,
            portable=False,
        )

    return plan


def _choose_waits(pilot: Callable[[int], xr.Dataset], samples: int) -> _Waits:
    """Judge the barrier by separate samples, so that a saved run can be extended to more."""
    size = _LEAST_SAMPLES
    while rare.on_path(shots := pilot(size)).sum() < _LEAST_PILOT_PATHS:
        if size >= samples:
            raise _too_few(shots)
        size *= 2
    flux = rare.flux(shots)
    lengths = flux.times.sum() / flux.path_steps
    if lengths < _HARDLY_A_BARRIER:
        return _Waits(direct=True, horizon=_LONGEST_SAMPLE)
    if lengths < _START_IS_FORGOTTEN:
        # Two paths' lengths later both starts are forgotten, so only that much is simulated.
        return _Waits(horizon=int(2 * flux.path_steps))
    return _Waits()


def _finished(shots: xr.Dataset) -> xr.Dataset:
    if not shots["finished"].all():
        raise ValueError(f"a sample was still undecided after {_LONGEST_SAMPLE:,} steps: lower n")
    return shots


def _too_few(shots: xr.Dataset) -> ValueError:
    return ValueError(
        f"only {rare.on_path(shots).sum()} of {shots.sizes['sample']:,} samples joined the two "
        f"phases, and an honest interval needs {LEAST_PATHS}: raise samples"
    )
