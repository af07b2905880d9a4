"""The recursion on Galton–Watson trees, on which the wired message is random."""

import math
from typing import NamedTuple

import jax
import numpy as np

from ... import _checks
from ..._random import Key, for_purpose
from ...graphs.ensembles import Offspring, offspring_law
from . import population
from .elementwise import checked
from .population import Families, one_number, standard_error

_MARGIN = 2  # on a transient, which near a threshold fades more slowly than a geometric series


class OffspringRecursion(NamedTuple):
    """The wired recursion, averaged over Galton–Watson trees, those that die out included.

    Each error is a standard error. Those of the two limits add an allowance for what is left of
    the transient, and are ∞ if the boundary's influence has not begun to fall.

    Attributes:
        connection: the chance that the root is in an infinite cluster, from the last quarter of
            the heights.
        connection_error: its error.
        rate: the factor per level by which the boundary's influence falls, over the same heights.
            If every vertex has d children, it is β*.
        rate_error: its error.
        heights: 0, 1, …, height.
        connections: at each height, the chance that the root is joined to the wired last level.
        connections_error: their errors, which are 1/samples where no sampled tree survives.
        log_influence: at each height, the logarithm of the influence: the amount by which that
            chance falls if one vertex of the last level is made free, summed over those vertices.
        log_influence_error: their errors, as for `SpatialMixing.log_gap_error`.
    """

    connection: float
    connection_error: float
    rate: float
    rate_error: float
    heights: np.ndarray
    connections: np.ndarray
    connections_error: np.ndarray
    log_influence: np.ndarray
    log_influence_error: np.ndarray

    def __repr__(self) -> str:
        return (
            f"connection {self.connection:.6g} ± {self.connection_error:.2g}, "
            f"rate {self.rate:.6g} ± {self.rate_error:.2g}, from heights up to {self.heights[-1]}"
        )


def offspring_recursion(
    key: Key, p: float, q: float, offspring: Offspring, height: int = 60, samples: int = 2**16
) -> OffspringRecursion:
    """Measure the connection probability and the decay rate on wired Galton–Watson trees.

    Args:
        key: a JAX key or an integer seed.
        p: in (0, 1).
        q: the cluster weight.
        offspring: the probabilities of 0, 1, 2, … children, as for `rc.graphs.galton_watson`.
        height: the greatest height, at least 8.
        samples: the number of messages, shared among 16 populations.
    """
    p, q = one_number("p", checked("p", p)), one_number("q", checked("q", q))
    families, size = Families.of(*offspring_law(offspring)), population.population_size(samples)
    height = _checks.integer("height", height, *population.HEIGHTS)
    if p in (0, 1) or not families.children.any():
        raise ValueError("there is no rate to fit at p = 0, at p = 1, or if no vertex has children")
    most = int(families.children.max())
    _checks.integer("the largest number of children", most, 1, population.MAX_DEGREE - 1)

    # As θ tends to 1, the gap over 1 − θ tends to the influence.
    key, log_free = for_purpose(key, "offspring recursion"), population.LOG_INFINITESIMAL
    history = jax.device_get(population.evolve(key, p, q, families, log_free, height, size))
    log_gap, log_gap_error = population.pooled_gap(history, size)

    length, factors = height // 4, np.exp(np.diff(history.log_gap))
    rounding = 4 * np.finfo(float).eps * abs(log_gap[-1])
    fading = factors[:, -length:].mean()
    # Along a line of only children, a message forgets the boundary no faster than p̂ per level.
    along_a_line = p / (p + q * (1 - p)) if 1 in families.children else 0
    connection, connection_error = _limit(history.connection, length, fading)
    rate, rate_error = _limit(factors, length, max(fading, along_a_line))
    connections = np.mean(history.connection, axis=0)
    # Once every member's tree has died out, those that survive are merely too rare to be held.
    unseen = (connections == 0) / (population.POPULATIONS * size)
    return OffspringRecursion(
        connection=connection,
        connection_error=connection_error,
        rate=rate,
        rate_error=float(rate_error + rate * rounding),
        heights=np.arange(height + 1),
        connections=connections,
        connections_error=standard_error(history.connection) + unseen,
        log_influence=log_gap - log_free,
        log_influence_error=log_gap_error,
    )


def _limit(series: _checks.Array, length: int, fading: float) -> tuple[float, float]:
    """Return the mean over the last heights and its error, if a transient fades by this factor."""
    last = np.mean(series[:, -length:], axis=1)
    change = last - np.mean(series[:, -2 * length : -length], axis=1)
    if fading >= 1:
        return float(last.mean()), math.inf
    # What noise does not explain of that change is the first term of a geometric series.
    drift = math.sqrt(max(change.mean() ** 2 - standard_error(change) ** 2, 0))
    to_come = drift * fading**length / (1 - fading**length)
    return float(last.mean()), float(standard_error(last) + _MARGIN * to_come)
