"""What the discarded burn-in tells about the draws that were kept.

The way down from a far start is, reversed, the way in which the stationary chain would go there.
So a start that lingers just beyond the range of the draws shows a phase that a longer run would
visit, and how much one visit would move the mean. Its approach to the mean also shows how much of
the start is left when the draws begin. Both sizes are added to the errors.
"""

import math

import numpy as np

from .diagnostics import ChainMean, Design, rounded_up

NOTABLE_WIDENING = 1.5
_REACH = 2  # an unseen visit goes this many times as far as the farthest draw
_SAFETY = 1.5  # on both sizes; experiments/10_error_bars.py measures the coverage that it gives
_NEGLIGIBLE = 0.2  # in errors
_SIGNIFICANT = 3  # in errors of the mean over one start's chains at one sweep
_FITTED_FALL = math.e**2  # the last fall by this factor gives the rate of approach
_MOST_LEFT = 2  # in errors


class BurnIn:
    """The evidence of one observable, the witness, whose burn-in was recorded.

    Args:
        head: the witness over (chain, sweep), at the first sweeps of the burn-in.
        witness: its draws, over (chain, draw).
        found: their estimate.
        sweeps: the number of sweeps up to each draw.
        design: how the draws were made.

    Attributes:
        widening: the least factor by which every error grows.
        reason: why the burn-in was too short, if it was.
    """

    def __init__(
        self,
        head: np.ndarray,
        witness: np.ndarray,
        found: ChainMean,
        sweeps: np.ndarray,
        design: Design,
    ) -> None:
        deviation = float(witness.std(dtype=np.float64))
        self._scores = (witness - np.float64(found.mean)) / deviation
        spacing = (sweeps[-1] - sweeps[0]) / (len(sweeps) - 1)
        visits, left, slowest = [], 0.0, 0.0
        for group in design.by_start():
            paths = (head[group] - np.float64(found.mean)) / deviation
            side = math.copysign(1, paths[:, 0].mean())
            farthest = self._scores.max() if side > 0 else -self._scores.min()
            first, second = _visit(side * paths, _REACH * farthest, found.tau * spacing)
            visits.append((side * first, second))
            height, time = _approach(side * paths)
            if height:
                left += group.mean() * height * np.exp((head.shape[1] - sweeps) / time).mean()
                slowest = max(slowest, time)
        # What one visit would add to the means of the scores and of their squares.
        self._visit = np.array(max(visits, key=lambda sums: abs(sums[0]))) / spacing / witness.size

        error = found.error / deviation
        self._lingers = abs(self._visit[0]) > _NEGLIGIBLE * error
        self.widening = math.hypot(1, _SAFETY * self._visit[0] / error, _SAFETY * left / error)
        self.reason = None
        if left > _MOST_LEFT * error:
            enough = rounded_up(sweeps[0] + slowest * math.log(left / error / _NEGLIGIBLE))
            self.reason = f"drifting: the start still biases the draws; use burn_in={enough}"

    def widened(self, series: np.ndarray, found: ChainMean) -> ChainMean:
        """Return the estimate of a series, with what the burn-in adds to its error."""
        error = found.error * self.widening
        if self._lingers:
            # A visit moves a variance far more than a mean, so fit a parabola in the witness.
            scores = self._scores.ravel()
            powers = np.stack([scores, scores**2 - 1])
            centred = series.ravel() - np.float64(found.mean)
            parabola = np.linalg.lstsq(powers @ powers.T, powers @ centred)[0]
            error = max(error, math.hypot(found.error, _SAFETY * parabola @ self._visit))
        # A phase that the draws seldom visit is missing from their autocorrelations too.
        tau_error = math.inf if self.widening > NOTABLE_WIDENING else found.tau_error
        return found._replace(error=error, tau_error=tau_error)


def _visit(paths: np.ndarray, reach: float, tau: float) -> tuple[float, float]:
    """Return the sums of the scores and of their squares on the way down from `reach`.

    Only the share counts by which that way is slower than the relaxation of the draws themselves.
    """
    descending = np.minimum.accumulate(paths, axis=1) > 1
    near = np.where(descending & (paths < reach), paths, 0)
    area = near.sum(axis=1).mean()
    ordinary = near.max(axis=1).mean() * (tau + 0.5)
    if area <= ordinary:
        return 0.0, 0.0
    share = 1 - ordinary / area
    return share * area, share * (near**2).sum(axis=1).mean()


def _approach(paths: np.ndarray) -> tuple[float, float]:
    """Fit an exponential to the chains' mean. Return its height at the last sweep, and its time.

    The height is 0 if the mean is not seen to fall.
    """
    mean = paths.mean(axis=0)
    noise = _SIGNIFICANT / math.sqrt(len(paths))
    faded = np.flatnonzero(mean < noise)
    end = int(faded[0]) if len(faded) else len(mean) - 1
    level = max(mean[end], noise)
    if mean[0] < math.e * level:
        return 0.0, 0.0
    high = np.flatnonzero(mean[:end] > _FITTED_FALL * level)
    begin = int(high[-1]) if len(high) else 0
    time = (end - begin) / math.log(mean[begin] / level)
    return level * math.exp((end + 1 - len(mean)) / time), time
