"""The law of the number of open edges at one p, and its phases, from a density of states."""

from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from scipy import optimize, special

from .. import _checks
from .ratios import ESTIMATE, Ratios

Phase: TypeAlias = Literal["disordered", "ordered"]
PHASES: tuple[Phase, ...] = get_args(Phase)

NEGLIGIBLE_MASS = 1e-8
_DEPTH_OF_TAILS = 30  # counts whose log probability is this far below every peak are left out
_SIGNIFICANT = 3  # the depth of a valley between two phases, in its standard errors
_LEAST_DEPTH = 1e-3


class EdgeLaw(NamedTuple):
    """The law of the number b of open edges at one p.

    Attributes:
        log_probability: for b = 0, …, m. It is −inf at counts that no window covers.
        error: the standard error of each.
        peaks: the likeliest b of each phase: two, the disordered one first, or only one. A phase
            counts however little weight it has, if a valley deeper than the noise sets it apart.
        valley: the least likely b between two peaks, or None.
        reason: why there is no estimate. The arrays are then NaN, and there are no peaks.
    """

    log_probability: np.ndarray
    error: np.ndarray
    peaks: tuple[int, ...] = ()
    valley: int | None = None
    reason: str | None = None

    def __repr__(self) -> str:
        if self.reason:
            return f"no estimate ({self.reason})"
        arrays = f"log_probability, error: arrays of {len(self.error):,} entries"
        return f"EdgeLaw({arrays}; peaks={self.peaks}, valley={self.valley})"


class Tilted:
    """A density of states weighed at one p. Methods return a value for each variant.

    Attributes:
        counts: the edge counts that matter, in a row.
        log_law: their log probabilities, by variant and count.
        log_partition: log Z, by variant.
        peaks, valley: as in `EdgeLaw`.
    """

    def __init__(self, ratios: Ratios, p: float) -> None:
        self._ratios, m = ratios, len(ratios.log_density) - 1
        b = np.arange(m + 1)
        self._log_weights = ratios.log_density + special.xlogy(b, p) + special.xlog1py(m - b, -p)
        self.peaks, self.valley = self._phases()
        lowest = self._log_weights[list(self.peaks)].min()
        first, last = np.flatnonzero(self._log_weights > lowest - _DEPTH_OF_TAILS)[[0, -1]]
        self.counts = b[first : last + 1]
        log_weights = self._variants(self.counts)
        self.log_partition = special.logsumexp(log_weights, axis=1)
        self.log_law = log_weights - self.log_partition[:, None]

    def _variants(self, counts: np.ndarray) -> np.ndarray:
        noise = self._ratios.log_density_noise[:, self._ratios.places(counts)]
        return self._log_weights[counts] + noise

    def _phases(self) -> tuple[tuple[int, ...], int | None]:
        """Find the deepest valley, and the peak on each side of it."""
        heights = self._log_weights
        left, right = np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1]
        possible = np.isfinite(heights)
        depths = np.subtract(
            np.minimum(left, right), heights, out=np.zeros_like(heights), where=possible
        )
        valley = int(depths.argmax())
        if depths[valley] > _LEAST_DEPTH:
            peaks = int(heights[:valley].argmax()), valley + int(heights[valley:].argmax())
            rises = self._variants(np.array(peaks)) - self._variants(np.array([valley]))
            if (rises[ESTIMATE] > _SIGNIFICANT * self._ratios.error(rises)).all():
                return peaks, valley
        return (int(heights.argmax()),), None

    def law(self) -> EdgeLaw:
        """Return the law at every count."""
        ratios = self._ratios
        by_place = ratios.error(ratios.log_density_noise - self.log_partition[:, None])
        error = by_place[ratios.places(np.arange(len(self._log_weights)))]
        log_probability = self._log_weights - self.log_partition[ESTIMATE]
        return EdgeLaw(log_probability, error, self.peaks, self.valley)

    def log_law_of(self, phase: Phase) -> np.ndarray:
        """Return `log_law` with −inf beyond the phase. Each variant finds its own valley."""
        valleys = self.counts[self._valley_places(), None]
        is_ordered = self.counts >= valleys
        wanted = _checks.choice("phase", phase, PHASES) == "ordered"
        return np.where(is_ordered == wanted, self.log_law, -np.inf)

    def _valley_places(self) -> np.ndarray:
        first, last = np.array(self.peaks) - self.counts[0]
        return first + 1 + self.log_law[:, first + 1 : last].argmin(axis=1)

    def log_odds(self) -> np.ndarray:
        """Return the logarithm of the ordered phase's weight over the disordered one's."""
        disordered, ordered = (special.logsumexp(self.log_law_of(one), axis=1) for one in PHASES)
        return ordered - disordered

    def barrier(self, phase: Phase | None) -> np.ndarray:
        """Return log P(peak) − log P(valley), for the phase or else for the lower peak."""
        if phase is None:
            return np.minimum(*map(self.barrier, PHASES))
        floor = np.take_along_axis(self.log_law, self._valley_places()[:, None], axis=1)[:, 0]
        return self.log_law_of(phase).max(axis=1) - floor

    def chances(self, phase: Phase | None) -> np.ndarray:
        """Return the probabilities by variant and count, given the phase if there is one."""
        return special.softmax(self.log_law if phase is None else self.log_law_of(phase), axis=1)


def equal_peaks(ratios: Ratios) -> float | None:
    """Return the p at which two peaks are equally high and furthest above their valley, if any.

    They are where a straight stretch of the concave envelope of log Ω touches it.
    """
    slopes = np.diff(ratios.log_density[ratios.least : ratios.most + 1])
    if not len(slopes):
        return None
    envelope = optimize.isotonic_regression(slopes, increasing=False).x
    gaps = np.cumsum(envelope - slopes)
    return float(special.expit(-envelope[gaps.argmax()])) if gaps.max() > _LEAST_DEPTH else None
