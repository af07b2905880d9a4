"""The p at which a quantity's curves for two sizes cross."""

import math

import numpy as np
from scipy import optimize, special

from .functions import Quantity, as_function, estimate_at, evaluate
from .pools import Weighted
from .quantities import Means
from .reweighting import Runs, pooled, runs_of
from .survival import Estimate, Withheld, check_chance, normal_estimate

_GRID = 100
_MARGIN = 3  # beyond the outermost runs, in standard deviations of their open edges
_SIGNIFICANT = 2.5  # errors by which the curves must part on each side
_TRIED_SHARES = (0.5, 0.25, 0.75, 1.0, 0.1)  # of the way along each side


def crossing(
    one: Runs, other: Runs, function: Quantity = "binder_ratio", *, confidence: float = 0.95
) -> Estimate:
    """Return the p at which two graphs have the same value of a quantity, by reweighting.

    If the curves cross several times, this is the steepest crossing. If they do not clearly cross
    within the reach of the runs, the value is NaN and the result's `reason` says why. For complete
    graphs from `rc.mean_field.sample`, the result is lam instead of p.

    Args:
        one: a run, a list of runs or a scan over p, on one graph and at one q.
        other: the same for another graph, usually of another size.
        function: the quantity, as for `rc.estimate`.
        confidence: the level of the interval.
    """
    confidence = check_chance("confidence", confidence)
    first, second = _Curve(one, function), _Curve(other, function)
    if first.q != second.q or first.is_complete != second.is_complete:
        raise ValueError("the two curves must be of one model: the same q, and the same sampler")
    for curve in first, second:
        if not curve.pool.runs:
            return Withheld(str(curve.pool.all_runs[0].veto))

    def gap(x: float) -> float:
        return first.value(x) - second.value(x)

    def gap_error(x: float) -> float | str:
        a, b = first.estimate(x), second.estimate(x)
        return a.reason or b.reason or math.hypot(a.standard_error, b.standard_error)

    lows, highs = zip(first.reach(), second.reach(), strict=True)
    grid = np.linspace(max(lows), min(highs), _GRID)
    gaps = np.array([gap(x) for x in grid])
    known = grid[np.isfinite(gaps)]
    if not len(known):
        return Withheld("too little overlap: no point is near runs of both sizes; add some")
    steepness = np.where(gaps[:-1] * gaps[1:] <= 0, np.abs(np.diff(gaps)), 0)
    if not steepness.any():
        return Withheld(f"no crossing: none between {known[0]:.6g} and {known[-1]:.6g}; add runs")

    k = int(steepness.argmax())
    root = optimize.brentq(gap, grid[k], grid[k + 1])
    if isinstance(error := gap_error(root), str):
        return Withheld(error)
    for side in _side(gaps, k, -1), _side(gaps, k + 1, 1):
        tried = (side[int(share * (len(side) - 1))] for share in _TRIED_SHARES)
        errors = ((abs(gaps[at]), gap_error(grid[at])) for at in tried)
        if not any(not isinstance(own, str) and size > _SIGNIFICANT * own for size, own in errors):
            return Withheld(
                f"no crossing: the curves meet near {root:.6g} but do not clearly part on both "
                "sides; use more draws, or add runs"
            )
    slope = steepness[k] / (grid[k + 1] - grid[k])
    return normal_estimate(root, error / abs(slope), confidence)


def _side(gaps: np.ndarray, start: int, step: int) -> list[int]:
    """Return the positions from `start` onwards over which the gap keeps its sign."""
    side = [start]
    while 0 <= side[-1] + step < len(gaps) and gaps[side[-1] + step] * gaps[start] > 0:
        side.append(side[-1] + step)
    return side


class _Curve:
    """A quantity on one graph, against x: that is p, or lam on the complete graph."""

    def __init__(self, given: Runs, quantity: Quantity) -> None:
        runs = runs_of(given)
        if len({run.q for run in runs}) > 1:
            raise ValueError("the runs of a curve must share one q: select it with .sel")
        self.pool, self.q = pooled(runs, moves_p=True, moves_q=False), runs[0].q
        self.function = as_function(quantity, runs[0])
        self.is_complete = "lam" in runs[0].facts
        self._per_p = runs[0].num_vertices if self.is_complete else 1

    def reach(self) -> tuple[float, float]:
        """Return a range of x beyond which the runs tell nothing."""
        centres = special.logit([run.p for run in self.pool.runs])
        margins = _MARGIN / np.maximum([run["open_edges"].std() for run in self.pool.runs], 1)
        low, high = special.expit([(centres - margins).min(), (centres + margins).max()])
        return low * self._per_p, high * self._per_p

    def value(self, x: float) -> float:
        """Return the quantity, or NaN where the runs tell too little."""
        if not 0 < x < self._per_p:
            return math.nan
        point = self._at(x)
        return math.nan if point.reason else evaluate(self.function, Means(point))

    def estimate(self, x: float) -> Estimate:
        """Return the quantity with its error."""
        return estimate_at(self._at(x), self.function, 0.95)

    def _at(self, x: float) -> Weighted:
        return Weighted(self.pool, np.asarray(x / self._per_p), self.q)
