"""Populations of messages, which stand for their law on a regular or a Galton–Watson tree.

A θ-wired boundary wires each leaf independently with chance θ, so the subtrees of one level are
independent and have one law. A member of a population is one such subtree, known by two messages:
that under the wired boundary, and that under the θ-wired one. Each member of the next level takes
its children at random from the members. Independent populations give the errors.

The mean gap between the boundaries may come from subtrees too rare for any population to hold. So
a second, tilted population stands for the same law weighted by the deficit 1/y − 1/y_wired, and the
mean deficit is carried beside it. The gap is that mean times the tilted mean of a bounded factor.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from ... import _checks, _random
from .maps import Decay, connection, decay, log_phi

POPULATIONS = 16
MAX_SAMPLES = 2**28
MAX_DEGREE = 10_000
HEIGHTS = 8, 100_000
LOG_INFINITESIMAL = -700.0  # a chance of a free leaf so small that no two such leaves interact

_LEAST_POPULATION = 16
_LEAST_OF_EACH_KIND = 32  # of leaf, wired or free, to be expected in one population
_LOG_VISIBLE = -10  # relative deficits below this are too near rounding for members to measure
_STRAY_ERRORS = 4
_FAMILIES_AT_ONCE = 32
_LOG_LINEAR = -100  # below these odds the deficit is linear in them
_WIRED = 0  # the column of a population that holds the wired message; the other holds y


class Families(NamedTuple):
    """An offspring law: the numbers of children that can occur, and their probabilities."""

    children: _checks.Array
    chances: _checks.Array

    @staticmethod
    def of(children: ArrayLike, chances: ArrayLike) -> "Families":
        """Return the law with impossible families added, so that many laws share one program."""
        spare = (0, -np.size(children) % _FAMILIES_AT_ONCE)
        return Families(np.pad(children, spare), np.pad(chances, spare))


class History(NamedTuple):
    """What the populations show, by population and height."""

    connection: _checks.Array  # the mean chance that the root reaches the wired boundary
    log_gap: _checks.Array  # of the mean amount by which it falls short under the θ-wired one
    unseen: _checks.Array  # the most that one member could add to the gap, relative to the others


class _Level(NamedTuple):
    """One height. A population has a row for each member, with the logarithms of its messages."""

    plain: jax.Array
    tilted: jax.Array
    log_deficit: jax.Array


def population_size(samples: int) -> int:
    """Return the members of one population."""
    least = _LEAST_POPULATION * POPULATIONS
    return _checks.integer("samples", samples, least, MAX_SAMPLES) // POPULATIONS


def one_number(name: str, value: _checks.Array) -> float:
    """Refuse an array or a traced value."""
    if value.shape or _checks.is_traced(value):
        raise ValueError(f"{name} must be one plain number: loop over several values")
    return float(value)


def check_both_leaves(theta: float, size: int) -> None:
    """Refuse a θ for which a population would hold too few wired leaves, or too few free ones."""
    rarer = min(theta, 1 - theta)
    if 0 < rarer * size < _LEAST_OF_EACH_KIND:
        needed = POPULATIONS * math.ceil(min(_LEAST_OF_EACH_KIND / rarer, 1e18))
        raise ValueError(f"theta = {theta} needs samples ≥ {needed:,}, to hold both kinds of leaf")


def standard_error(values: _checks.Array) -> np.ndarray:
    """Return the standard error of the mean over the populations."""
    return np.std(values, axis=0, ddof=1) / math.sqrt(len(values))


def pooled_gap(history: History, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return, by height, the logarithm of the gap in all populations together, and its error."""
    log_gap = np.logaddexp.reduce(history.log_gap) - math.log(POPULATIONS)
    allowance = history.unseen.mean(axis=0) / (POPULATIONS * size)
    return log_gap, standard_error(np.exp(history.log_gap - log_gap)) + allowance


@partial(jax.jit, static_argnames=("height", "size"))
def evolve(
    key: jax.Array, p: float, q: float, families: Families, log_free: float, height: int, size: int
) -> History:
    """Follow the populations from the leaves up to a height. `log_free` is log(1 − θ)."""

    def level(state: _Level, key: jax.Array) -> tuple[_Level, History]:
        state = state._replace(log_deficit=_corrected(state))
        return _parents(key, state, p, q, families), _observed(state, q)

    def population(key: jax.Array) -> History:
        keys = jax.random.split(key, height + 2)
        is_wired = jax.random.bernoulli(keys[0], -jnp.expm1(log_free), (size,))
        free_leaves = jnp.zeros((size, 2)).at[:, _WIRED].set(jnp.inf)
        leaves = jnp.where(is_wired[:, None], jnp.inf, free_leaves)
        return jax.lax.scan(level, _Level(leaves, free_leaves, jnp.float64(log_free)), keys[1:])[1]

    return jax.lax.map(population, jax.random.split(key, POPULATIONS))


def _weighted(message: Decay, weight: float) -> jax.Array:
    """Return (y − 1 + weight)/y."""
    return message.lost + weight * message.left


def _observed(state: _Level, q: float) -> History:
    # A connection probability is 1 − q/(y − 1 + q), so two differ by q · deficit · both factors.
    of_wired, of_own = (1 / _weighted(decay(log_y), q) for log_y in state.tilted.T)
    both, at_wired = (of_wired * of_own).mean(), of_wired.mean()
    return History(
        connection=connection(state.plain[:, _WIRED], q).mean(),
        log_gap=state.log_deficit + jnp.log(q) + jnp.log(both),
        unseen=jnp.maximum(jnp.maximum(at_wired, 1 / q) * at_wired / both - 1, 0),
    )


def _parents(key: jax.Array, state: _Level, p: float, q: float, families: Families) -> _Level:
    """Return the next level.

    Let a be a child's 1/Φ under the wired boundary, and a + δ that under the θ-wired one. With k
    children, the parent's deficit is Π(aᵢ + δᵢ) − Πaᵢ, whose mean is (E a + E δ)ᵏ − (E a)ᵏ.
    """
    size, (children, chances) = len(state.plain), families
    plain, tilted = log_phi(state.plain, p, q), log_phi(state.tilted, p, q)
    least = plain[:, _WIRED].min()
    a = jnp.exp(least - plain[:, _WIRED])  # up to a common factor
    log_mean_a = jnp.log(a.mean()) - least

    edge_weight = p + q * (1 - p)
    of_wired, of_own = (1 / _weighted(decay(log_y), edge_weight) for log_y in state.tilted.T)
    delta_per_deficit = edge_weight * of_wired * of_own  # but for the factor p
    log_odds = state.log_deficit + jnp.log(p * delta_per_deficit.mean()) - log_mean_a
    rise = jax.nn.softplus(jnp.maximum(log_odds, _LOG_LINEAR))  # log((E a + E δ) / E a)
    log_by_family = jnp.log(chances) + children * (log_mean_a + rise)
    log_by_family += jnp.log(-jnp.expm1(-children * rise))
    log_deficit = jax.nn.logsumexp(log_by_family) + jnp.minimum(log_odds - _LOG_LINEAR, 0)

    by_delta_key, plain_key, tilted_key = jax.random.split(key, 3)
    by_a_key, *family_keys = jax.random.split(_random.for_purpose(key, "families"), 3)
    counts = _resample(family_keys[0], children, chances, size)
    tilted_counts = _resample(family_keys[1], children, jax.nn.softmax(log_by_family), size)
    by_a = _resample(by_a_key, plain, a, size)
    by_delta = _resample(by_delta_key, tilted, delta_per_deficit, size)
    return _Level(
        sum_over_children(plain_key, plain, counts),
        _tilted_sum(tilted_key, by_a, by_delta, tilted_counts, rise),
        log_deficit,
    )


def sum_over_children(key: jax.Array, terms: jax.Array, counts: jax.Array) -> jax.Array:
    """Give each member so many random members as children, and add up their rows of `terms`."""
    size = len(terms)

    def add_child(child: int, total: jax.Array) -> jax.Array:
        positions = child * size + jnp.arange(size, dtype=jnp.int64)
        rows = terms[_random.below(_random.bits(key, positions), size)[0]]
        return total + jnp.where((child < counts)[:, None], rows, 0)

    return jax.lax.fori_loop(0, counts.max(), add_child, jnp.zeros_like(terms))


def _tilted_sum(
    key: jax.Array, by_a: jax.Array, by_delta: jax.Array, counts: jax.Array, rise: jax.Array
) -> jax.Array:
    """Add up log Φ over each member's children, in the law weighted by that member's deficit.

    Expanding Π(aᵢ + δᵢ) − Πaᵢ, each child is weighted by δ with chance 1 − e^−rise, given that at
    least one is, and otherwise by a.
    """
    size, both = len(by_a), jnp.concatenate([by_a, by_delta])
    first_key, key = jax.random.split(key)
    uniform = jax.random.uniform(first_key, (size,))
    first = jnp.floor(-jnp.log1p(uniform * jnp.expm1(-counts * rise)) / rise)
    first = jnp.minimum(first, counts - 1)

    def add_child(child: int, total: jax.Array) -> jax.Array:
        member, fraction = jnp.divmod(
            size * jax.random.uniform(_random.fold(key, child), (size,)), 1
        )
        is_tilted = (child == first) | ((child > first) & (fraction < -jnp.expm1(-rise)))
        rows = both[member.astype(jnp.int32) + size * is_tilted]
        return total + jnp.where((child < counts)[:, None], rows, 0)

    return jax.lax.fori_loop(0, counts.max(), add_child, jnp.zeros_like(by_a))


def _resample(
    key: jax.Array, values: _checks.Array, weights: _checks.Array, size: int
) -> jax.Array:
    """Repeat each row in proportion to its weight, by systematic sampling."""
    sums = jnp.cumsum(weights)
    ends = (sums / sums[-1] * size + jax.random.uniform(key)).astype(jnp.int32)
    return jnp.repeat(values, jnp.diff(ends, prepend=0), axis=0, total_repeat_length=size)


def _mean_deficit(members: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The log of the members' mean of 1/y − 1/y_wired, and its standard error."""
    log_wired, log_y = members.T
    least = log_y.min()
    deficits = jnp.exp(least - log_y) * -jnp.expm1(log_y - log_wired)
    deficits = jnp.where(log_y < log_wired, deficits, 0)
    mean = deficits.mean()
    return jnp.log(mean) - least, deficits.std() / mean / math.sqrt(len(log_y))


def _corrected(state: _Level) -> jax.Array:
    """Reset the carried mean if it has strayed from the members, as it does while they are near 1.

    The plain population can tell only if the deficit is neither rare nor lost to rounding.
    """
    measured, error = _mean_deficit(state.plain)
    common = _mean_deficit(state.tilted)[0] < measured + math.log(2)
    log_wired = state.plain[:, _WIRED].min()
    can_tell = common & (measured + log_wired > _LOG_VISIBLE) & jnp.isfinite(log_wired)
    strayed = abs(state.log_deficit - measured) > _STRAY_ERRORS * error
    return jnp.where(can_tell & strayed, measured, state.log_deficit)
