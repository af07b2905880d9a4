"""Weak spatial mixing on the d-ary tree, by populations of messages."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ... import _checks
from ..._random import Key, for_purpose
from . import population
from .elementwise import checked
from .maps import log_phi
from .population import POPULATIONS, Families, one_number, population_size, standard_error
from .solutions import decay_rate, fixed_points

_MAX_LEVELS = 1000
_LEAST_FALL = 0.1  # of the gap over the fitted heights, for the rate to have an error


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
    theta, size = one_number("theta", _checks.real("theta", theta, 0, 1)), population_size(samples)
    height = _checks.integer("height", height, *population.HEIGHTS)
    if p in (0, 1) or theta == 1:
        raise ValueError("there is no rate to fit at p = 0, p = 1 or theta = 1: move it inside")
    population.check_both_leaves(theta, size)

    key, regular = for_purpose(key, "spatial mixing"), Families.regular(degree - 1)
    history = jax.device_get(
        population.evolve(key, p, q, regular, math.log1p(-theta), height, size)
    )
    log_gap, log_gap_error = population.pooled_gap(history, size)
    window = np.arange(height - max(height // 4, 3), height + 1)
    slopes = np.polyfit(window, history.log_gap[:, window].T, 1)[0]
    # The transient dies at least as fast as the gap, so the drift still to come is a geometric
    # series that starts from the drift seen in the window.
    fall = -np.expm1(log_gap[-1] - log_gap[window[0]])
    drift = 2 * np.ptp(np.diff(log_gap[window])) / fall if fall > _LEAST_FALL else math.inf
    rounding = 4 * np.finfo(float).eps * abs(log_gap[-1])
    rate = math.exp(slopes.mean())
    return SpatialMixing(
        heights=np.arange(height + 1),
        log_gap=log_gap,
        log_gap_error=log_gap_error,
        rate=rate,
        rate_error=float(rate * (standard_error(slopes) + drift + rounding)),
        decay_rate=float(decay_rate(p, q, degree)),
    )


def least_theta(key: Key, p: float, q: float, degree: int, samples: int = 2**16) -> LeastTheta:
    """Find the least θ for which a θ-wired boundary still leads to y*, and not to 1.

    It is positive only for p_u ≤ p < p_s. Elsewhere every θ > 0 leads to y*, and the result is 0.
    `samples` messages are shared among 16 populations, each of which resolves θ to 16/samples.
    """
    key, size = for_purpose(key, "spatial mixing"), population_size(samples)
    p, q, degree = _parameters(p, q, degree)
    points = jax.device_get(fixed_points(p, q, degree))
    if not (points.stable[0] and points.exists[2]):
        return LeastTheta(0.0, 0.0)
    watershed = points.log_values[1 if points.exists[1] else 2]
    thetas = (np.asarray(_least_wired(key, p, q, degree, watershed, size)) - 0.5) / size
    return LeastTheta(float(thetas.mean()), math.hypot(standard_error(thetas), 0.5 / size))


def _parameters(p: float, q: float, degree: int) -> tuple[float, float, int]:
    whole = _checks.integer("degree", degree, 3, population.MAX_DEGREE)
    return one_number("p", checked("p", p)), one_number("q", checked("q", q)), whole


@partial(jax.jit, static_argnames="size")
def _least_wired(
    key: jax.Array, p: float, q: float, degree: int, watershed: float, size: int
) -> jax.Array:
    """For each population, the least number of wired leaves from which it reaches y*."""

    def undecided(state: tuple[int, jax.Array]) -> jax.Array:
        # Φ is increasing, so a population that lies on one side of a fixed point stays there.
        level, log_y = state
        return (log_y.min() < watershed) & (log_y.max() > watershed) & (level < _MAX_LEVELS)

    def search(key: jax.Array) -> jax.Array:
        def climb(state: tuple[int, jax.Array]) -> tuple[int, jax.Array]:
            level, log_y = state
            level_key, terms = jax.random.fold_in(key, level), log_phi(log_y, p, q)
            return level + 1, population.sum_over_children(level_key, terms, degree - 1, size)

        def halve(_: int, bracket: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            few, enough = bracket
            middle = (few + enough) // 2
            leaves = jnp.where(jnp.arange(size) < middle, jnp.inf, 0)
            reaches = jax.lax.while_loop(undecided, climb, (0, leaves))[1].mean() > watershed
            return jnp.where(reaches, few, middle), jnp.where(reaches, middle, enough)

        return jax.lax.fori_loop(0, (size - 1).bit_length(), halve, (0, size))[1]

    return jax.lax.map(search, jax.random.split(key, POPULATIONS))
