"""The relaxation time of a monotone chain, from the tail of its coupling time."""

import math

import numpy as np

from .survival import Estimate, LifeTable, Withheld, check_chance, exact_upper_limit

_LEAST_MEETINGS = 16
_MOST_IN_TAIL = 1 / 2  # of the pairs: with more, what is fitted is the bulk of the law
_LEAST_ALLOWANCE = 0.05  # two modes of nearly one rate keep the fit off by a few per cent for long


def relaxation_time(
    times: np.ndarray, met: np.ndarray, num_edges: int, confidence: float
) -> Estimate:
    """Return 1 / gap in updates, from a finished run of pairs that began at the two extremes.

    The chance per update that a pair meets, given that it has not yet, tends to the gap. The value
    is the inverse of that chance in the tail. At a finite time it can still be on either side of
    its limit, so neither end of the interval is the fit's own.

    Args:
        times: each pair's coupling time under random scan, or the budget if it is censored.
        met: whether each pair has met.
        num_edges: the number of edges. Each waits that long for its update, so no relaxation time
            is shorter.
        confidence: the level of the interval.
    """
    risk = (1 - check_chance("confidence", confidence)) / 2
    if num_edges <= 1:  # one update gives equilibrium
        return Estimate(1.0, 1.0, 1.0, 0.0)
    table = LifeTable(times, met)
    start = table.tail_start()
    in_tail = float(np.mean((times > start) | ~met))
    rate = table.tail_rate(start, confidence)
    if not met.all() and in_tail > _MOST_IN_TAIL:
        return Withheld("censored: too few pairs have met to show the tail, so raise max_steps")
    if met.sum() < _LEAST_MEETINGS or math.isnan(rate.value):
        return Withheld(f"too few pairs: the tail needs at least {_LEAST_MEETINGS} that have met")

    fitted = _inverse_gap(rate.value)
    # Under a Gumbel law, the chance of meeting has reached at least the part P(T ≤ t) of its limit.
    low = _inverse_gap(rate.high) * (1 - max(in_tail, _LEAST_ALLOWANCE))
    high = max(_certain_limit(times, met, risk), num_edges)
    low = min(max(low, num_edges), high)
    error = fitted * (fitted - 1) * rate.standard_error
    return Estimate(float(min(max(fitted, low), high)), float(low), float(high), error)


def _inverse_gap(rate: float) -> float:
    """Return 1 / gap, given that 1 − gap = exp(−rate)."""
    return -1 / math.expm1(-rate)


def _certain_limit(times: np.ndarray, met: np.ndarray, risk: float) -> float:
    """Return the upper confidence limit that follows from (1 − gap)^t ≤ P(T > t) at a late time.

    It holds even if the slowest mode hides behind faster ones for as long as the pairs last.
    """
    pairs = len(times)
    later = max(round(pairs**0.25), int((~met).sum()))  # about the number that makes it least
    time = np.sort(times)[pairs - later - 1] if met.sum() > pairs - later else times.max()
    return _inverse_gap(-math.log(exact_upper_limit(later, pairs, risk)) / int(time))
