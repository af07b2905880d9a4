"""Fitting an exponential law to whole-number times, and testing the fit."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from .cells import Cells
from .survival import Estimate, LifeTable

_SEARCHED = 5.0  # how far the cells' best log scale may lie from that of the times themselves


class ExponentialFit(NamedTuple):
    """The law without memory, P(T > t) = exp(−t / scale), and Pearson's test of it.

    The test refits the scale on its own cells and gives up a degree of freedom for it, so `p_value`
    is valid for a fitted scale, with ties and with censoring at the budget.
    """

    scale: Estimate
    chi_square: float
    degrees_of_freedom: int
    p_value: float

    def survival(self, times: ArrayLike) -> np.ndarray:
        """Return P(T > t) under the fitted law."""
        return np.exp(-np.maximum(times, 0) / self.scale.value)


def fit(table: LifeTable, confidence: float) -> ExponentialFit:
    """Fit by maximum likelihood, or raise a ValueError that says why not."""
    cuts, observed = Cells.of(table, "an exponential fit").for_test()
    if table.times[0] == 0:
        raise ValueError("an exponential fit needs times above 0, and some arrived at their start")
    rate = table.tail_rate(0, confidence)
    scale = Estimate(
        1 / rate.value, 1 / rate.high, 1 / rate.low, rate.standard_error / rate.value**2
    )
    ends = np.r_[0, np.floor(cuts), np.inf]

    def log_chances(log_scale: float) -> np.ndarray:
        decay = ends / math.exp(log_scale)
        return np.log(-np.expm1(-np.diff(decay))) - decay[:-1]

    bounds = math.log(scale.value) - _SEARCHED, math.log(scale.value) + _SEARCHED
    best = optimize.minimize_scalar(lambda x: -observed @ log_chances(x), bounds=bounds).x
    expected = table.size * np.exp(log_chances(best))
    with np.errstate(divide="ignore", over="ignore"):
        chi_square = float(((observed - expected) ** 2 / expected).sum())
    freedom = len(observed) - 2
    return ExponentialFit(scale, chi_square, freedom, float(special.chdtrc(freedom, chi_square)))
