"""Mean escape times of Swendsen–Wang dynamics, far beyond the reach of direct simulation.

Call a path reactive if it leaves the starting phase and reaches the target without returning. In
the stationary chain, the mean time from entering the phase to reaching the target is the mass of
the states that were last in the phase, over the rate of reactive paths. The chain is reversible, so
two independent shots from one state are its past and its future. The states are drawn from a
biased law, and a reactive path counts as 1 over the sum of the bias along it, since any of its
states might have been drawn. No dividing surface is needed, so jumps do no harm.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import special
from tqdm import tqdm

from ... import _checks, _random
from ...dynamics.complete.swendsen_wang import SwendsenWang
from ...mean_field import phases, theory
from ...mean_field.exact.umbrella import Umbrella
from ...results.survival import Estimate, normal_estimate

MOST_VERTICES = 50_000
MOST_COUNTS = 10**8
_LEAST_PATHS = 30
_LONGEST_SHOT = 100_000
_BATCH_VERTICES = 2**15
_LARGEST_EXPONENT = 650

Step = Callable[[np.ndarray], np.ndarray]


@dataclasses.dataclass(frozen=True)
class RareEscape:
    """A mean escape time in Swendsen–Wang steps, estimated without waiting for an escape.

    Attributes:
        n, lam, q, start, samples: the arguments of `rare_escape_time`.
        target: the largest classes that end an escape.
        log_time, log_error: the natural logarithm of the mean time, and its standard error.
        paths: how many of the samples lay on a path from one phase to the other.
        path_steps: the mean length of such a path.
    """

    n: int
    lam: float
    q: int
    start: str
    samples: int
    target: phases.Target
    log_time: float
    log_error: float
    paths: int
    path_steps: float

    def mean(self, confidence: float = 0.95) -> Estimate:
        """Return the mean time, with an interval that is symmetric in its logarithm."""
        logs = normal_estimate(self.log_time, self.log_error, confidence)
        value, low, high = map(math.exp, logs[:3])
        return Estimate(value, low, high, value * self.log_error)

    def summary(self, confidence: float = 0.95) -> str:
        """Describe the estimate in a few lines."""
        mean = self.mean(confidence)
        return (
            f"rare-event estimate for swendsen-wang at n = {self.n:,}, lam = {self.lam:.8g}, "
            f"q = {self.q}, in steps\nFrom the {self.start} phase's fixed point, until the largest "
            f"class is {self.target}.\n  mean   {mean.value:.3g}  [{mean.low:.3g}, {mean.high:.3g}]"
            f"\n  paths  {self.paths:,} of {self.samples:,} samples, {self.path_steps:.1f} steps "
            f"long on average\nBrackets are {100 * confidence:g}% confidence intervals."
        )

    __repr__ = summary

    def to_dict(self, confidence: float = 0.95) -> dict[str, Any]:
        """Return the parameters and the estimate as plain Python values."""
        mean = self.mean(confidence)._asdict()
        return vars(self) | {"target": self.target.level, "confidence": confidence, "mean": mean}


def rare_escape_time(
    key: _random.Key,
    n: int,
    lam: float,
    q: int,
    start: str = "disordered",
    samples: int = 20_000,
    *,
    progress: bool = False,
) -> RareEscape:
    """Estimate the mean of `escape_times` for Swendsen–Wang dynamics, however long it is.

    Args:
        key: a JAX key or an integer seed.
        n: the number of vertices.
        lam: n p, between λ_s and λ_S.
        q: the number of colours, at least 3.
        start: the phase to leave, "disordered" or "ordered".
        samples: the number of states to shoot from. The error falls as its square root.
        progress: whether to show a progress bar for the shots, which take most of the time.
    """
    generator = _random.host_generator(key)
    n, lam, _ = phases.check_parameters(_checks.integer("n", n, 1, MOST_VERTICES), lam, q)
    q = _checks.integer("q", q, 1, MOST_COUNTS // 1000)
    samples = _checks.integer("samples", samples, 500, MOST_COUNTS // max(q, 10))
    target = phases.class_target(n, lam, q, start)
    home = phases.class_target(n, lam, q, "ordered" if target.upwards else "disordered")
    p = float(_checks.real("lam", lam, 0, n, strict=True)) / n
    _check_exponent(n * float(theory.barrier(lam, q, start)))
    saddle = n * (1 + (q - 1) * float(theory.theta_star(lam, q))) / q
    umbrella = Umbrella(n, p, q, home, target, saddle)
    step = _stepper(_random.as_key(key), SwendsenWang(n, lam, q))

    drawn = umbrella.draw(generator, samples)
    paths = _sample_paths(step, umbrella, drawn, home, target, progress)
    found = len(paths.rows)
    if found < _LEAST_PATHS:
        raise ValueError(
            f"only {found} of {samples:,} samples joined the two phases, too few for an honest "
            "interval: raise samples"
        )
    first = phases.phase_counts(n, lam, q, start)
    share = special.softmax(paths.log_rate)
    path_steps = float(share @ paths.steps)
    log_stay = paths.log_stay - special.logsumexp(paths.log_rate)
    _check_exponent(special.logsumexp(log_stay))
    stay = np.exp(log_stay)
    stay[paths.rows] += share * (paths.steps - 1)
    if stay.sum() < 10 * path_steps:  # hardly a barrier: waiting is exact, and as cheap
        times = _wait(step, np.tile(first, (samples // 4, 1)), target, 2**62)[:, :1]
        estimate = _jackknife(np.c_[times, np.ones_like(times)], lambda total, count: total / count)
    else:
        # The flux gives the time from where paths enter the phase, not from its fixed point. Two
        # paths' lengths later both starts are forgotten, so only that much is simulated.
        steps = int(2 * path_steps) if stay.sum() < 1000 * path_steps else 0
        entering = _wait(step, paths.origin, target, steps)
        fixed = _wait(step, np.tile(first, (found, 1)), target, steps)
        terms = np.zeros((samples, 5))
        terms[paths.rows] = np.c_[share[:, None] * entering, fixed, np.ones(found)]
        estimate = _jackknife(np.c_[stay, terms], _from_fixed_point)
    return RareEscape(n, lam, q, start, samples, target, *estimate, found, path_steps)


def _check_exponent(log_time: float) -> None:
    if log_time > _LARGEST_EXPONENT:
        raise ValueError(f"the time, about exp({log_time:.0f}), is too long for a float: lower n")


def _from_fixed_point(*sums: np.ndarray) -> np.ndarray:
    mass, entering_steps, entering_left, fixed_steps, fixed_left, chains = sums
    return (fixed_steps + fixed_left * ((mass - entering_steps) / entering_left)) / chains


def _jackknife(terms: np.ndarray, time: Callable[..., np.ndarray]) -> tuple[float, float]:
    """Return the log of a function of the sums of independent rows, and its standard error."""
    sums = terms.sum(axis=0)
    without_each = np.log(time(*(sums - terms).T))
    return math.log(time(*sums)), float(without_each.std() * math.sqrt(len(terms) - 1))


def _stepper(key: jax.Array, chain: SwendsenWang) -> Step:
    """Return a function that steps any number of chains afresh, in batches of one shape."""
    batch, calls = min(max(_BATCH_VERTICES // (chain.n + chain.q), 4), 256), itertools.count()

    def step(counts: np.ndarray) -> np.ndarray:
        padded = np.resize(counts, (-(-len(counts) // batch), batch, chain.q))
        moved = [_step_batch(chain, key, next(calls), part) for part in padded]
        return np.concatenate(moved)[: len(counts)]

    return step


@jax.jit
def _step_batch(chain: SwendsenWang, key: jax.Array, call: int, counts: jax.Array) -> jax.Array:
    return jax.vmap(chain.step)(jax.random.split(_random.fold(key, call), len(counts)), counts)


class _Paths(NamedTuple):
    log_stay: np.ndarray  # each sample's part in the mass that is in the phase or returning to it
    rows: np.ndarray  # the samples on a reactive path, which the other fields describe
    log_rate: np.ndarray
    steps: np.ndarray
    origin: np.ndarray  # the last state in the phase


def _sample_paths(
    step: Step,
    umbrella: Umbrella,
    drawn: np.ndarray,
    home: phases.Target,
    target: phases.Target,
    progress: bool,
) -> _Paths:
    """Shoot twice from each state. One in the phase can only begin a path, so it is shot once."""
    inside = home.reached(drawn.max(axis=1))
    ends = np.r_[drawn, drawn]
    log_bias, steps = np.full(len(ends), -np.inf), np.zeros(len(ends), np.int64)
    running = np.flatnonzero(np.r_[~inside, np.ones_like(inside)])
    with tqdm(total=len(running), unit=" shots", disable=not progress, leave=False) as bar:
        for _ in range(_LONGEST_SHOT):
            ends[running] = moved = step(ends[running])
            steps[running] += 1
            log_bias[running] = np.logaddexp(log_bias[running], umbrella.log_bias(moved))
            largest = moved.max(axis=1)
            running = running[~(home.reached(largest) | target.reached(largest))]
            bar.update(len(moved) - len(running))
            if not len(running):
                break
        else:
            raise ValueError(f"a shot reached neither phase in {_LONGEST_SHOT:,} steps: lower n")
    past, future = home.reached(ends.max(axis=1)).reshape(2, -1)
    own = umbrella.log_bias(drawn)
    rows = np.flatnonzero(past != future)
    along = np.logaddexp(own, np.logaddexp(*log_bias.reshape(2, -1)))
    # Between the phases either shot may be the past, so each order counts half.
    log_rate = np.where(inside, 0, -math.log(2)) - along
    return _Paths(
        np.where(inside | (past & future), -own, -np.inf),
        rows,
        log_rate[rows],
        steps.reshape(2, -1).sum(axis=0)[rows],
        ends[rows + len(drawn) * future[rows]],
    )


def _wait(step: Step, counts: np.ndarray, target: phases.Target, steps: int) -> np.ndarray:
    """Run for so many steps. Return each chain's steps until the target, and 1 if still short."""
    spent, waiting = np.zeros(len(counts)), np.ones(len(counts), bool)
    for _ in range(steps):
        counts = step(counts)
        spent += waiting
        short = ~target.reached(counts.max(axis=1))
        counts, waiting[waiting.nonzero()] = counts[short], short
        if not len(counts):
            break
    return np.c_[spent, waiting]
