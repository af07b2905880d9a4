"""Weak spatial mixing on the d-ary tree, by populations of messages.

A θ-wired boundary wires each leaf independently with chance θ, so the messages of one level are
independent and have one law. A population stands for that law: each member of the next level takes
d members at random as its children. Independent populations give the errors.

The mean gap may come from boundaries too rare for any population to hold. So a second, tilted
population stands for the same law weighted by the deficit 1/y − 1/y_wired, and the mean deficit is
carried beside it. The gap is that mean times the tilted average of a bounded factor.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ... import _checks, _random
from ..._random import Key, for_purpose
from .elementwise import checked
from .maps import decay, log_phi
from .solutions import decay_rate, fixed_points

POPULATIONS = 16
MAX_SAMPLES = 2**28
MAX_DEGREE = 10_000
_LEAST_OF_EACH_KIND = 32  # of leaf, wired or free, to be expected in one population
_MAX_LEVELS = 1000
_LEAST_POPULATION = 16
_HEIGHTS = 8, 100_000
_LEAST_FALL = 0.1  # of the gap over the fitted heights, for the rate to have an error
_LOG_VISIBLE = -10  # relative deficits below this are too near rounding for members to measure
_STRAY_ERRORS = 4
_LOG_LINEAR = -100  # below these odds the deficit is linear in them


class SpatialMixing(NamedTuple):
    """How fast the root forgets the difference between a wired and a θ-wired boundary.

    Attributes:
        heights: 0, 1, …, height.
        log_gap: the logarithm of the gap at each height. The gap is the mean, over boundaries, of
            the amount by which the root's connection probability falls short of the wired one.
        log_gap_error: its standard error, which is the relative error of the gap, plus an allowance
            for messages that no population holds, which matters only if q or 1/q rivals `samples`.
        rate: the factor per level, fitted to the last quarter of the heights.
        rate_error: the standard error of the rate, plus an allowance for the drift that is left in
            the level-by-level rates. It is ∞ if the gap fell by under 10% over those heights.
        decay_rate: β*, the predicted rate.
    """

    heights: np.ndarray
    log_gap: np.ndarray
    log_gap_error: np.ndarray
    rate: float
    rate_error: float
    decay_rate: float

    @property
    def gap(self) -> np.ndarray:
        """The gap at each height."""
        return np.exp(self.log_gap)

    def __repr__(self) -> str:
        return (
            f"gap {self.gap[-1]:.3g} at height {self.heights[-1]}, "
            f"rate {self.rate:.12g} ± {self.rate_error:.2g}, β* = {self.decay_rate:.12g}"
        )


class _Level(NamedTuple):
    """One height. Messages are held as their logarithms."""

    log_wired: jax.Array
    plain: jax.Array
    tilted: jax.Array
    log_deficit: jax.Array


class LeastTheta(NamedTuple):
    """The least θ from which the messages reach y*, with its sampling error and resolution."""

    theta: float
    error: float


def spatial_mixing(
    key: Key, p: float, q: float, degree: int, theta: float, height: int = 60, samples: int = 2**16
) -> SpatialMixing:
    """Measure the gap between the wired and θ-wired boundaries against height, and fit its rate.

    Args:
        key: a JAX key or an integer seed.
        p: in (0, 1).
        q: the cluster weight.
        degree: the vertex degree; every vertex, the root too, has degree − 1 children.
        theta: the chance that a leaf is wired, in [0, 1).
        height: the greatest height, at least 8.
        samples: the number of messages, shared among 16 populations.
    """
    p, q, degree = _parameters(p, q, degree)
    theta, size = _one("theta", _checks.real("theta", theta, 0, 1)), _population_size(samples)
    height = _checks.integer("height", height, *_HEIGHTS)
    if p in (0, 1) or theta == 1:
        raise ValueError("there is no rate to fit at p = 0, p = 1 or theta = 1: move it inside")
    rarer = min(theta, 1 - theta)
    if 0 < rarer * size < _LEAST_OF_EACH_KIND:
        needed = POPULATIONS * math.ceil(min(_LEAST_OF_EACH_KIND / rarer, 1e18))
        raise ValueError(f"theta = {theta} needs samples ≥ {needed:,}, to hold both kinds of leaf")

    log_gaps, unseen = np.asarray(
        _log_gaps(for_purpose(key, "spatial mixing"), p, q, degree, theta, height, size)
    )
    log_gap = np.logaddexp.reduce(log_gaps) - math.log(POPULATIONS)
    window = np.arange(height - max(height // 4, 3), height + 1)
    slopes = np.polyfit(window, log_gaps[:, window].T, 1)[0]
    # The transient dies at least as fast as the gap, so the drift still to come is a geometric
    # series that starts from the drift seen in the window.
    fall = -np.expm1(log_gap[-1] - log_gap[window[0]])
    drift = 2 * np.ptp(np.diff(log_gap[window])) / fall if fall > _LEAST_FALL else math.inf
    rounding = 4 * np.finfo(float).eps * abs(log_gap[-1])
    rate = math.exp(slopes.mean())
    return SpatialMixing(
        heights=np.arange(height + 1),
        log_gap=log_gap,
        log_gap_error=_standard_error(np.exp(log_gaps - log_gap)) + unseen.mean(axis=0) / samples,
        rate=rate,
        rate_error=float(rate * (_standard_error(slopes) + drift + rounding)),
        decay_rate=float(decay_rate(p, q, degree)),
    )


def least_theta(key: Key, p: float, q: float, degree: int, samples: int = 2**16) -> LeastTheta:
    """Find the least θ for which a θ-wired boundary still leads to y*, and not to 1.

    It is positive only for p_u ≤ p < p_s. Elsewhere every θ > 0 leads to y*, and the result is 0.
    `samples` messages are shared among 16 populations, each of which resolves θ to 16/samples.
    """
    key, size = for_purpose(key, "spatial mixing"), _population_size(samples)
    p, q, degree = _parameters(p, q, degree)
    points = jax.device_get(fixed_points(p, q, degree))
    if not (points.stable[0] and points.exists[2]):
        return LeastTheta(0.0, 0.0)
    watershed = points.log_values[1 if points.exists[1] else 2]
    thetas = (np.asarray(_least_wired(key, p, q, degree, watershed, size)) - 0.5) / size
    return LeastTheta(float(thetas.mean()), math.hypot(_standard_error(thetas), 0.5 / size))


def _one(name: str, value: _checks.Array) -> float:
    if value.shape or _checks.is_traced(value):
        raise ValueError(f"{name} must be one plain number: loop over several values")
    return float(value)


def _parameters(p: float, q: float, degree: int) -> tuple[float, float, int]:
    whole = _checks.integer("degree", degree, 3, MAX_DEGREE)
    return _one("p", checked("p", p)), _one("q", checked("q", q)), whole


def _population_size(samples: int) -> int:
    return (
        _checks.integer("samples", samples, _LEAST_POPULATION * POPULATIONS, MAX_SAMPLES)
        // POPULATIONS
    )


def _standard_error(values: np.ndarray) -> np.ndarray:
    return values.std(axis=0, ddof=1) / math.sqrt(len(values))


def _sum_over_children(key: jax.Array, terms: jax.Array, degree: int) -> jax.Array:
    """Give each member d random members as children, and add up their rows of `terms`."""
    size = len(terms)

    def add_child(child: int, total: jax.Array) -> jax.Array:
        positions = child * size + jnp.arange(size, dtype=jnp.int64)
        return total + terms[_random.below(_random.bits(key, positions), size)[0]]

    return jax.lax.fori_loop(0, degree - 1, add_child, jnp.zeros_like(terms))


def _tilted_sum(
    key: jax.Array, plain: jax.Array, tilted: jax.Array, degree: int, rise: jax.Array
) -> jax.Array:
    """Add up log Φ over d children, in the law weighted by their parent's deficit.

    That deficit is Π(a + δᵢ) − aᵈ, where a + δᵢ is a child's 1/Φ and a the wired one. Expanding
    it, each child is tilted with chance 1 − e^−rise = E δ / (a + E δ), given that at least one is.
    """
    size, both = len(plain), jnp.concatenate([plain, tilted])
    first_key, key = jax.random.split(key)
    uniform = jax.random.uniform(first_key, (size,))
    first = jnp.floor(-jnp.log1p(uniform * jnp.expm1((1 - degree) * rise)) / rise)
    first = jnp.minimum(first, degree - 2)

    def add_child(child: int, total: jax.Array) -> jax.Array:
        member, fraction = jnp.divmod(
            size * jax.random.uniform(_random.fold(key, child), (size,)), 1
        )
        is_tilted = (child == first) | ((child > first) & (fraction < -jnp.expm1(-rise)))
        return total + both[member.astype(jnp.int32) + size * is_tilted]

    return jax.lax.fori_loop(0, degree - 1, add_child, jnp.zeros(size))


def _resample(key: jax.Array, values: jax.Array, weights: jax.Array) -> jax.Array:
    """Repeat each value in proportion to its weight, by systematic sampling."""
    sums = jnp.cumsum(weights)
    ends = (sums / sums[-1] * len(values) + jax.random.uniform(key)).astype(jnp.int32)
    return jnp.repeat(values, jnp.diff(ends, prepend=0), total_repeat_length=len(values))


def _mean_deficit(log_y: jax.Array, log_wired: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The log of the members' mean of 1/y − 1/y_wired, and its standard error."""
    least = log_y.min()
    deficits = jnp.exp(least - log_y) * -jnp.expm1(log_y - log_wired)
    deficits = jnp.where(log_y < log_wired, deficits, 0)
    mean = deficits.mean()
    return jnp.log(mean) - least, deficits.std() / mean / math.sqrt(len(log_y))


def _corrected(
    log_deficit: jax.Array, plain: jax.Array, tilted: jax.Array, log_wired: jax.Array
) -> jax.Array:
    """Reset the carried mean if it has strayed from the members, as it does while they are near 1.

    The plain population can tell only if the deficit is neither rare nor lost to rounding.
    """
    measured, error = _mean_deficit(plain, log_wired)
    common = _mean_deficit(tilted, log_wired)[0] < measured + math.log(2)
    can_tell = common & (measured + log_wired > _LOG_VISIBLE) & jnp.isfinite(log_wired)
    strayed = abs(log_deficit - measured) > _STRAY_ERRORS * error
    return jnp.where(can_tell & strayed, measured, log_deficit)


@partial(jax.jit, static_argnames=("height", "size"))
def _log_gaps(
    key: jax.Array, p: float, q: float, degree: int, theta: float, height: int, size: int
) -> jax.Array:
    """By population and height: the log of the mean gap, and the most that one member could add."""
    k = p + q * (1 - p)

    def level(state: _Level, key: jax.Array) -> tuple[_Level, jax.Array]:
        log_wired, plain, tilted, log_deficit = state
        log_deficit = _corrected(log_deficit, plain, tilted, log_wired)
        wired, own = decay(log_wired), decay(tilted)
        factor, at_wired = (1 / (own.lost + q * own.left)).mean(), 1 / (wired.lost + q * wired.left)
        log_gap = log_deficit + jnp.log(q * at_wired) + jnp.log(factor)
        unseen = jnp.maximum(jnp.maximum(at_wired, 1 / q) / factor - 1, 0)

        weights = 1 / (own.lost + k * own.left)  # δ over the deficit, up to a common factor
        log_odds = log_deficit + jnp.log(p * weights.mean())  # becomes log(E δ / a)
        log_odds += jnp.log(k / ((1 - p) * wired.lost + k * wired.left))
        rise = jax.nn.softplus(jnp.maximum(log_odds, _LOG_LINEAR))
        log_wired, total = (degree - 1) * log_phi(log_wired, p, q), (degree - 1) * rise
        log_deficit = total + jnp.log(-jnp.expm1(-total)) + jnp.minimum(log_odds - _LOG_LINEAR, 0)

        keys = jax.random.split(key, 3)
        terms, biased = log_phi(plain, p, q), _resample(keys[0], log_phi(tilted, p, q), weights)
        plain = _sum_over_children(keys[1], terms, degree)
        tilted = _tilted_sum(keys[2], terms, biased, degree, rise)
        return _Level(log_wired, plain, tilted, log_deficit - log_wired), jnp.stack(
            [log_gap, unseen]
        )

    def population(key: jax.Array) -> jax.Array:
        keys = jax.random.split(key, height + 2)
        plain = jnp.where(jax.random.bernoulli(keys[0], theta, (size,)), jnp.inf, 0)
        leaves = _Level(jnp.float64(jnp.inf), plain, jnp.zeros(size), jnp.log1p(-theta))
        return jax.lax.scan(level, leaves, keys[1:])[1]

    return jnp.moveaxis(jax.lax.map(population, jax.random.split(key, POPULATIONS)), -1, 0)


@partial(jax.jit, static_argnames="size")
def _least_wired(
    key: jax.Array, p: float, q: float, degree: int, watershed: float, size: int
) -> jax.Array:
    """For each population, the least number of wired leaves from which it reaches y*."""

    def undecided(state: tuple[int, jax.Array]) -> jax.Array:
        # Φ is increasing, so a population that lies on one side of a fixed point stays there.
        level, log_y = state
        return (log_y.min() < watershed) & (log_y.max() > watershed) & (level < _MAX_LEVELS)

    def population(key: jax.Array) -> jax.Array:
        def climb(state: tuple[int, jax.Array]) -> tuple[int, jax.Array]:
            level, log_y = state
            terms = log_phi(log_y, p, q)
            return level + 1, _sum_over_children(jax.random.fold_in(key, level), terms, degree)

        def halve(_: int, bracket: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            few, enough = bracket
            middle = (few + enough) // 2
            leaves = jnp.where(jnp.arange(size) < middle, jnp.inf, 0)
            reaches = jax.lax.while_loop(undecided, climb, (0, leaves))[1].mean() > watershed
            return jnp.where(reaches, few, middle), jnp.where(reaches, middle, enough)

        return jax.lax.fori_loop(0, (size - 1).bit_length(), halve, (0, size))[1]

    return jax.lax.map(population, jax.random.split(key, POPULATIONS))
