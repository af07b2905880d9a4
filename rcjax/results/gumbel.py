"""Fitting a Gumbel law to whole-number times, and testing the fit."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .cells import Cells
from .survival import Estimate, LifeTable, normal_estimate

_FINEST_CELLS = 1000
_LEAST_REDUCED = -50  # P(T > t) is 1 below this, and the exponential would soon overflow
_MOST_NEWTON_STEPS = 100
_NEGLIGIBLE_GAIN = 1e-6  # in the log-likelihood


class GumbelFit(NamedTuple):
    """The law P(T ≤ t) = exp(−exp(−(t + ½ − location) / scale)), and Pearson's test of it.

    The test refits both parameters on its own cells and gives up a degree of freedom for each, so
    `p_value` is valid for fitted parameters, with ties and with censoring at the budget.
    """

    location: Estimate
    scale: Estimate
    chi_square: float
    degrees_of_freedom: int
    p_value: float

    def survival(self, times: ArrayLike) -> np.ndarray:
        """Return P(T > t) under the fitted law."""
        reduced = (np.asarray(times) + 0.5 - self.location.value) / self.scale.value
        return -np.expm1(-np.exp(-np.maximum(reduced, _LEAST_REDUCED)))


def fit(table: LifeTable, confidence: float) -> GumbelFit:
    """Fit by maximum likelihood on grouped times, or raise a ValueError that says why not."""
    cells = Cells.of(table, "a Gumbel fit")
    test_cuts, observed = cells.for_test()
    _, _, chances = _maximise(test_cuts, observed)
    expected = table.size * chances
    chi_square, freedom = float(((observed - expected) ** 2 / expected).sum()), len(observed) - 3
    values, errors, _ = _maximise(*cells.pooled(cells.events / _FINEST_CELLS))
    location, scale = (normal_estimate(values[k], errors[k], confidence) for k in range(2))
    return GumbelFit(
        location, scale, chi_square, freedom, float(special.chdtrc(freedom, chi_square))
    )


def _maximise(cuts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return location and scale, their standard errors, and the fitted chance of each cell."""
    span = cuts[-1] - cuts[0]
    design = np.column_stack([np.ones(len(cuts)), (cuts - cuts[0]) / span])

    def cell_chances(line: np.ndarray) -> np.ndarray:
        decay = np.exp(-design @ line)
        return np.exp(-np.r_[decay, 0]) * -np.expm1(np.diff(np.r_[np.inf, decay, 0]))

    def by_cell(at_cuts: np.ndarray) -> np.ndarray:
        return np.diff(at_cuts, axis=0, prepend=0, append=0)

    # In the intercept and slope of −log(−log F) the likelihood is concave: damped Newton converges.
    first, last = -np.log(-np.log(counts.cumsum()[[0, -2]] / counts.sum()))
    line = np.array([first, last - first])
    for _ in range(_MOST_NEWTON_STEPS):
        chances, decay = cell_chances(line), np.exp(-design @ line)
        slopes = (decay * np.exp(-decay))[:, None] * design
        bends = ((decay - 1)[:, None] * slopes)[:, :, None] * design[:, None]
        scores = by_cell(slopes) / chances[:, None]
        information = scores.T * counts @ scores
        information -= np.tensordot(counts, by_cell(bends) / chances[:, None, None], 1)
        step = np.linalg.solve(information, counts @ scores)
        if counts @ scores @ step < _NEGLIGIBLE_GAIN:
            break
        with np.errstate(all="ignore"):
            while not counts @ np.log(np.fmax(cell_chances(line + step), 0) / chances) >= 0:
                step /= 2
        line += step
    intercept, slope = line
    scale = span / slope
    jacobian = scale * np.array([[-1, intercept / slope], [0, -1 / slope]])
    errors = np.sqrt(np.diag(jacobian @ np.linalg.solve(information, jacobian.T)))
    return np.array([cuts[0] - intercept * scale, scale]), errors, chances
