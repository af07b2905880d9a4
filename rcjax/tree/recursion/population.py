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
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from ... import _checks, _random, _threefry
from ...engines.engine import WIDE_VECTORS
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


class Families(NamedTuple):
    """An offspring law: the numbers of children that can occur, and their probabilities.

    On a regular tree each is a single number.
    """

    children: _checks.Array
    chances: _checks.Array

    @staticmethod
    def of(children: ArrayLike, chances: ArrayLike) -> "Families":
        """Return the law with impossible families added, so that many laws share one program."""
        spare = (0, -np.size(children) % _FAMILIES_AT_ONCE)
        return Families(np.pad(children, spare), np.pad(chances, spare))

    @staticmethod
    def regular(children: int) -> "Families":
        """Return the law in which every vertex has so many children."""
        return Families(np.array(children), np.array(1.0))


class History(NamedTuple):
    """What the populations show, by population and height."""

    connection: _checks.Array  # the mean chance that the root reaches the wired boundary
    log_gap: _checks.Array  # of the mean amount by which it falls short under the θ-wired one
    unseen: _checks.Array  # the most that one member could add to the gap, relative to the others


class _Members(NamedTuple):
    """A population, as the logarithms of each member's two messages or of their factors Φ."""

    wired: jax.Array  # on a regular tree a single number, which all members share
    own: jax.Array  # under the θ-wired boundary


Terms = TypeVar("Terms", bound="_checks.Array | _Members")


class _Level(NamedTuple):
    """One height."""

    plain: _Members
    tilted: _Members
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


@partial(jax.jit, static_argnames=("height", "size"), compiler_options=WIDE_VECTORS)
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
        wired = jnp.full((size,) if families.children.ndim else (), jnp.inf, jnp.float64)
        free_leaves = _Members(wired, jnp.zeros(size))
        leaves = _Members(wired, jnp.where(is_wired, jnp.inf, free_leaves.own))
        return jax.lax.scan(level, _Level(leaves, free_leaves, jnp.float64(log_free)), keys[1:])[1]

    return jax.lax.map(population, jax.random.split(key, POPULATIONS))


def _weighted(message: Decay, weight: float) -> jax.Array:
    """Return (y − 1 + weight)/y."""
    return message.lost + weight * message.left


def _observed(state: _Level, q: float) -> History:
    # A connection probability is 1 − q/(y − 1 + q), so two differ by q · deficit · both factors.
    of_wired, of_own = (1 / _weighted(decay(log_y), q) for log_y in state.tilted)
    both, at_wired = (of_wired * of_own).mean(), of_wired.mean()
    return History(
        connection=connection(state.plain.wired, q).mean(),
        log_gap=state.log_deficit + jnp.log(q) + jnp.log(both),
        unseen=jnp.maximum(jnp.maximum(at_wired, 1 / q) * at_wired / both - 1, 0),
    )


def _parents(key: jax.Array, state: _Level, p: float, q: float, families: Families) -> _Level:
    """Return the next level.

    Let a be a child's 1/Φ under the wired boundary, and a + δ that under the θ-wired one. With k
    children, the parent's deficit is Π(aᵢ + δᵢ) − Πaᵢ, whose mean is (E a + E δ)ᵏ − (E a)ᵏ.
    """
    size, (children, chances) = len(state.plain.own), families
    plain, tilted = jax.tree.map(lambda log_y: log_phi(log_y, p, q), (state.plain, state.tilted))
    least = plain.wired.min()
    a = jnp.exp(least - plain.wired)  # up to a common factor
    log_mean_a = jnp.log(a.mean()) - least

    edge_weight = p + q * (1 - p)
    of_wired, of_own = (1 / _weighted(decay(log_y), edge_weight) for log_y in state.tilted)
    delta_per_deficit = edge_weight * of_wired * of_own  # but for the factor p
    log_odds = state.log_deficit + jnp.log(p * delta_per_deficit.mean()) - log_mean_a
    rise = jax.nn.softplus(jnp.maximum(log_odds, _LOG_LINEAR))  # log((E a + E δ) / E a)
    log_by_family = jnp.log(chances) + children * (log_mean_a + rise)
    log_by_family += jnp.log(-jnp.expm1(-children * rise))
    log_deficit = jax.nn.logsumexp(log_by_family) + jnp.minimum(log_odds - _LOG_LINEAR, 0)

    by_delta_key, plain_key, tilted_key = jax.random.split(key, 3)
    by_a_key, *family_keys = jax.random.split(_random.for_purpose(key, "families"), 3)
    if children.ndim:
        counts = _resample(family_keys[0], children, chances, size)
        tilted_counts = _resample(family_keys[1], children, jax.nn.softmax(log_by_family), size)
        by_a = _resample(by_a_key, plain, a, size)
    else:
        counts, tilted_counts, by_a = children, children, plain
    by_delta = _resample(by_delta_key, tilted, delta_per_deficit, size)
    return _Level(
        sum_over_children(plain_key, plain, counts, size),
        _tilted_sum(tilted_key, by_a, by_delta, tilted_counts, rise),
        log_deficit,
    )


def sum_over_children(
    key: jax.Array, terms: Terms, counts: _checks.Array | int, size: int
) -> Terms:
    """Give each member so many random members as children, and add up their terms."""

    def members(child: int) -> jax.Array:
        positions = child * size + jnp.arange(size, dtype=jnp.int64)
        return _random.below(_random.bits(key, positions), size)[0]

    return _sum_over(members, terms, counts, size)


def _tilted_sum(
    key: jax.Array, by_a: _Members, by_delta: _Members, counts: _checks.Array, rise: jax.Array
) -> _Members:
    """Add up log Φ over each member's children, in the law weighted by that member's deficit.

    Expanding Π(aᵢ + δᵢ) − Πaᵢ, each child is weighted by δ with chance 1 − e^−rise, given that at
    least one is, and otherwise by a.
    """
    size = len(by_a.own)
    both = jax.tree.map(lambda x, y: jnp.concatenate([x, y]) if x.ndim else x, by_a, by_delta)
    first_key, key = _random.split(key)
    uniform = jax.random.uniform(_threefry.quick(first_key), (size,))
    first = jnp.floor(-jnp.log1p(uniform * jnp.expm1(-counts * rise)) / rise)
    first = jnp.minimum(first, counts - 1)

    def members(child: int) -> jax.Array:
        child_key = _threefry.quick(_random.fold(key, child))
        member, fraction = jnp.divmod(size * jax.random.uniform(child_key, (size,)), 1)
        is_tilted = (child == first) | ((child > first) & (fraction < -jnp.expm1(-rise)))
        return member.astype(jnp.int32) + size * is_tilted

    return _sum_over(members, both, counts, size)


def _sum_over(
    members: Callable[[int], jax.Array], terms: Terms, counts: _checks.Array | int, size: int
) -> Terms:
    """Add up the terms of each parent's children, where `members(k)` are the k-th children."""

    def add_child(child: int, totals: Terms) -> Terms:
        chosen = members(child)

        def add(total: jax.Array, term: jax.Array) -> jax.Array:
            return total + jnp.where(child < counts, term[chosen], 0) if term.ndim else total

        return jax.tree.map(add, totals, terms)

    start = jax.tree.map(lambda term: jnp.zeros(size) if term.ndim else counts * term, terms)
    return jax.lax.fori_loop(0, jnp.max(counts), add_child, start)


def _resample(key: jax.Array, terms: Terms, weights: _checks.Array, size: int) -> Terms:
    """Repeat each member in proportion to its weight, by systematic sampling."""
    sums = jnp.cumsum(weights)
    ends = (sums / sums[-1] * size + jax.random.uniform(key)).astype(jnp.int32)
    chosen = jnp.repeat(jnp.arange(len(ends)), jnp.diff(ends, prepend=0), total_repeat_length=size)
    return jax.tree.map(lambda term: term[chosen] if term.ndim else term, terms)


def _mean_deficit(members: _Members) -> tuple[jax.Array, jax.Array]:
    """The log of the members' mean of 1/y − 1/y_wired, and its standard error."""
    log_wired, log_y = members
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
    log_wired = state.plain.wired.min()
    can_tell = common & (measured + log_wired > _LOG_VISIBLE) & jnp.isfinite(log_wired)
    strayed = abs(state.log_deficit - measured) > _STRAY_ERRORS * error
    return jnp.where(can_tell & strayed, measured, state.log_deficit)
