"""Confidence bounds on the total variation from equilibrium that hold at all times at once."""

import math
from typing import NamedTuple

import numpy as np

from .survival import exact_upper_limit

_RUNGS_PER_ROOT = 4  # so rungs are closer together than the standard error of a proportion
_PAIRS_PER_SCOUT = 4
_STILL_FAR = 1 / 4


class Staircase(NamedTuple):
    """A bound that is 1 at first, and falls to each of the `levels` at its time."""

    times: np.ndarray
    levels: np.ndarray

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return the bound at these times."""
        return np.r_[1.0, self.levels][np.searchsorted(self.times, times, "right")]


def upper_bound(times: np.ndarray, met: np.ndarray, risk: float) -> Staircase:
    """Return a bound on P(T > t) that fails, at any t at all, with at most this risk.

    The risk is shared among a ladder of order statistics, which depends on the number of pairs
    alone. A pair that has not met counts as later than all times.
    """
    pairs = len(times)
    angles = np.linspace(0, math.pi / 2, math.ceil(_RUNGS_PER_ROOT * math.sqrt(pairs)))
    ranks = np.unique(np.round((pairs - 1) * np.sin(angles) ** 2).astype(int))
    reached = ranks[ranks < met.sum()]
    levels = exact_upper_limit(pairs - 1 - reached, pairs, risk / len(ranks))
    return Staircase(np.sort(times[met])[reached], levels)


class Contrast(NamedTuple):
    """Two ordered chains' open edges, by pair and time, and what telling them apart proves.

    The chance that a threshold lies between the two counts is the difference between the chains'
    chances of exceeding it. Times `weight`, that is at most the distance from equilibrium.
    """

    fewer: np.ndarray
    more: np.ndarray
    weight: float

    def separated(self, pairs: np.ndarray, record: int, threshold: int) -> int:
        """Return the number of these pairs in which only the upper chain exceeds the threshold."""
        fewer, more = self.fewer[pairs, record], self.more[pairs, record]
        return int(((fewer <= threshold) & (threshold < more)).sum())

    def best_threshold(self, pairs: np.ndarray, record: int) -> tuple[int, int]:
        """Return a threshold that separates the most of these pairs, and how many it does."""
        fewer, more = np.sort(self.fewer[pairs, record]), np.sort(self.more[pairs, record])
        counts = np.searchsorted(fewer, fewer, "right") - np.searchsorted(more, fewer, "right")
        if not counts.any():
            return 0, 0
        # The middle of a gap between the chains is the likeliest to suit other pairs too.
        begin = int(fewer[counts.argmax()])
        end = int(more[np.searchsorted(more, begin, "right")])
        return (begin + end - 1) // 2, int(counts.max())


def lower_bound(contrasts: list[Contrast], risk: float) -> np.ndarray:
    """Return a bound at each recorded time. Any of them fails with at most this risk.

    Some of the pairs, the scouts, choose a contrast and a threshold for each time. The others, the
    judges, measure it. Choosing and measuring on the same pairs would bias the bound upwards.
    """
    pairs, records = contrasts[0].fewer.shape
    is_scout = np.arange(pairs) % _PAIRS_PER_SCOUT == 0
    scouts, judges = np.flatnonzero(is_scout), np.flatnonzero(~is_scout)
    weights, expected, separated = np.zeros((3, records))
    for record in range(records):
        for contrast in contrasts:
            threshold, count = contrast.best_threshold(scouts, record)
            if (found := contrast.weight * count / len(scouts)) > expected[record]:
                expected[record], weights[record] = found, contrast.weight
                separated[record] = contrast.separated(judges, record, threshold)
    risks = np.full(records, risk / max(int(np.count_nonzero(weights)), 1))
    if expected[-1] >= _STILL_FAR:  # the chain is slow, and the last time is the one that matters
        risks /= 2
        risks[-1] += risk / 2
    bound = weights * (1 - exact_upper_limit(len(judges) - separated, len(judges), risks))
    # The distance never grows, so a bound holds at all earlier times too.
    return np.maximum.accumulate(bound[::-1])[::-1]
