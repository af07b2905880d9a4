"""From the tallies of chains in windows to the density of states, with its noise.

Ω(b) is the sum of q^clusters over the configurations with b of the m edges open. Opening one more
edge divides that weight by q if the edge runs between two clusters. So with A such edges,

    Ω(b + 1) / Ω(b) = (m − b − (1 − 1/q) E[A | b]) / (b + 1).

The chains are independent. Giving each one's deviation from the pooled mean a random sign
therefore makes a variant of the estimate that differs from it as it does from the truth.
"""

import functools
import math

import numpy as np
import xarray as xr
from scipy import ndimage, special

from .autocorrelation import widening
from .diagnostics import rounded_up
from .survival import Estimate, Withheld, normal_estimate

TOTAL = "total_"  # before the name of an observable, for its sum over the draws at each count
LEAST_CHAINS = 4  # in each window

# The rows of every array of variants.
ESTIMATE, BY_START, RANDOM = 0, 1, slice(2, None)

_RANDOM_VARIANTS = 256
_LEAST_VISITS = 2  # to each count, from each start
_FALSE_ALARM = 1e-4  # the chance that any window of a sound run is taken for unmixed
_USUAL_ERRORS, _MOST_ERRORS = 2, 4  # deviations that are common, and that chance cannot explain
_ROUNDING = 1e-9
_SATURATED = 0.05  # log Ω is taken for known where the clusters left over can add no more to it


class Ratios:
    """The density of states of one run, and the means at each count, each with its variants.

    Attributes:
        least, most: the edge counts that the windows cover.
        chains: the number in each window.
        reason: why there is no estimate, if there is none. Nothing below then exists.
        log_density: log Ω for b = 0, …, m. Outside the windows it is −inf, unless `saturated`.
        log_density_noise: each variant's deviation from that, by variant and covered count.
        saturated: whether the windows end where Ω is known for all greater counts.
    """

    def __init__(self, dataset: xr.Dataset) -> None:
        self._dataset, attrs = dataset, dataset.attrs
        self._m, self._q = int(attrs["num_edges"]), float(attrs["q"])
        self._bounds = np.asarray(attrs["range_of_windows"])
        self.least, self.most = int(self._bounds[0]), int(self._bounds[-1]) - 1
        self._widths = np.diff(self._bounds)
        self.chains = dataset.sizes["chain"] // len(self._widths)
        self._used = np.arange(dataset.sizes["place"]) < self._widths[:, None]
        self._order = np.argsort(dataset["window"].values, kind="stable")
        self._visits = self._by_window(dataset["visits"].values)
        self._from_open = self._by_window(dataset["from_open"].values).astype(bool)
        self.reason = self._unfinished() or self._unvisited() or self._solve()

    def _by_window(self, values: np.ndarray) -> np.ndarray:
        """Arrange an array along the replicas by window and chain."""
        return values[self._order].reshape(len(self._widths), self.chains, *values.shape[1:])

    def _unfinished(self) -> str | None:
        if not self._dataset.attrs["partial"] or self._visits.any(axis=2).all():
            return None
        return "unfinished: some chains have no draws yet; the same call resumes a saved run"

    def _unvisited(self) -> str | None:
        starts = self._from_open[:, :, None], ~self._from_open[:, :, None]
        fewest = np.minimum(*(self._visits.sum(axis=1, where=start) for start in starts))
        if fewest[self._used].min() >= _LEAST_VISITS:
            return None
        count = self.least + int(fewest[self._used].argmin())
        return (
            f"too short: the chains from one extreme seldom had {count:,} open edges; "
            f"use draws={self._longer(self.draws)} and {self.longer_burn_in}"
        )

    @property
    def draws(self) -> int:
        """The draws of the longest chain."""
        return int(self._dataset.attrs["budget"] - self._dataset.attrs["burn_in"])

    @property
    def longer_burn_in(self) -> str:
        """The advice for chains that remember their starts."""
        return f"burn_in={self._longer(max(self._dataset.attrs['burn_in'], self.draws // 4))}"

    @staticmethod
    def _longer(steps: int) -> int:
        return rounded_up(4 * max(steps, 25))

    @functools.cached_property
    def _signs(self) -> np.ndarray:
        """Return each chain's sign in each variant, by window, variant and chain."""
        shape = len(self._widths), _RANDOM_VARIANTS, self.chains
        random = 2 * np.random.default_rng(0).integers(2, size=shape, dtype=np.int8) - 1
        by_start = np.where(self._from_open, 1, -1)[:, None]
        return np.concatenate([np.zeros_like(by_start), by_start, random], axis=1, dtype=np.float32)

    def _pooled(self, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean by window and place, and each chain's part in its error."""
        totals = self._by_window(totals)
        visits = np.maximum(self._visits.sum(axis=1, keepdims=True), 1)
        mean = totals.sum(axis=1, keepdims=True) / visits
        # A chain drew the mean towards itself, which makes its deviation look smaller.
        parts = (totals - self._visits * mean) / np.sqrt(visits * (visits - self._visits).clip(1))
        if (totals % 1 == 0).all():  # a count that never varied might yet have done so, by one
            unseen = 1 / (visits * np.sqrt(self._widths[:, None, None] * self.chains))
            # Chains alternate between the starts, so these signs favour neither.
            parts += unseen * np.resize([1, 1, -1, -1], (self.chains, 1))
        return mean[:, 0], parts * self._used[:, None]

    def _noise(self, parts: np.ndarray) -> np.ndarray:
        """Return each variant's deviation from the estimate, by variant and count."""
        return (self._signs @ parts.astype(np.float32)).swapaxes(0, 1)[:, self._used]

    def means(self, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean of a tally at each covered count, and each variant's deviation."""
        mean, parts = self._pooled(totals)
        return mean[self._used], self._noise(parts)

    def _solve(self) -> str | None:
        """Chain the ratios together from the known ends, unless they contradict each other.

        The work is on the excess of log Ω over the log of the number of configurations.
        """
        attrs, m, log_q = self._dataset.attrs, self._m, math.log(self._q)
        log_gains, parts = self._log_gains()
        by_chain = parts.sum(axis=2)
        if unmixed := self._unmixed_window(by_chain):
            return unmixed
        excess, noise = _sums_below(log_gains), _sums_below(self._noise(parts))
        if _depends_on_start(noise[:, -1]):
            return (
                "chains disagree: across the windows, those from one extreme see more edges "
                f"between clusters; use {self.longer_burn_in}"
            )
        at_none, at_all = attrs["most_clusters"] * log_q, attrs["least_clusters"] * log_q
        doubt = self._doubt_at_most()
        self.saturated = doubt < _SATURATED

        if self.least > 0:
            excess, noise = excess - excess[-1] + at_all, noise - noise[:, -1:]
        elif not self.saturated:
            excess += at_none
        else:  # both ends are known, and the noisy windows take up the misfit between them
            misfit, its_noise = at_none + excess[-1] - at_all, noise[:, -1].copy()
            its_noise[RANDOM] += np.resize([doubt, -doubt], _RANDOM_VARIANTS)
            if abs(misfit) > _MOST_ERRORS * self.error(its_noise) + _ROUNDING * (at_none + 1):
                return (
                    f"chains disagree: the windows add up to a log Ω that is off by {misfit:.3g} "
                    f"where it is known; use {self.longer_burn_in}"
                )
            share = self._share_of_noise(by_chain)
            excess += at_none - misfit * share
            noise -= np.outer(its_noise, share.astype(noise.dtype))

        b = np.arange(m + 1)
        log_choose = -special.betaln(b + 1, m - b + 1) - math.log(m + 1)
        known = (b >= self.least) & ((b <= self.most) | self.saturated)
        self.log_density = np.where(known, log_choose + excess[self.places(b)], -np.inf)
        self.log_density_noise = noise
        return None

    def _log_gains(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the log of each ratio over that for q = 1, and each chain's part in its error."""
        between, parts = self._pooled(self._dataset["between_clusters"].values)
        counts = self._bounds[:-1, None] + np.arange(between.shape[1])
        closed = np.maximum(self._m - counts, 1)
        gains = np.maximum(1 - between / closed, 0) + between / (closed * self._q)
        slopes = np.where(counts < self.most, (1 / self._q - 1) / (closed * gains), 0)
        return np.log(gains[self._used]), parts * slopes[:, None]

    def _doubt_at_most(self) -> float:
        """Bound what the clusters that are still apart at the greatest count add to log Ω.

        By Jensen's inequality that is at most log q times their mean number, which falls with the
        count. One more draw than was seen is taken to have had such a cluster.
        """
        if self.most == self._m:
            return 0.0
        clusters = self._by_window(self._dataset[TOTAL + "clusters"].values)[-1].sum()
        spare = (clusters + 1) / self._visits[-1].sum() - self._dataset.attrs["least_clusters"]
        return float(spare * math.log(self._q))

    def places(self, counts: np.ndarray) -> np.ndarray:
        """Return where the counts are in arrays over the covered ones, or where the nearest is."""
        return np.clip(counts, self.least, self.most) - self.least

    @property
    def widening(self) -> float:
        """The factor on an error that may rest on the chains of one window alone."""
        return widening(self.chains - 1)

    def error(self, variants: np.ndarray) -> np.ndarray:
        """Return the standard error of whatever has these variants along its first axis."""
        # Starts that differ by more than chance explains leave a bias of about that size.
        by_start = np.abs(variants[BY_START] - variants[ESTIMATE]) / _USUAL_ERRORS
        return np.maximum(self.widening * _spread(variants), by_start)

    def estimate(self, variants: np.ndarray, confidence: float, scale: float = 0) -> Estimate:
        """Return the estimate of a number from its variants, unless it depends on the start.

        Where there is no noise, the error is that of rounding the number, or one of size `scale`.
        """
        if _depends_on_start(variants):
            return Withheld(
                f"chains disagree: the value depends on the start; use {self.longer_burn_in}"
            )
        rounding = _ROUNDING * max(abs(variants[ESTIMATE]), scale)
        error = max(float(self.error(variants)), rounding)
        return normal_estimate(variants[ESTIMATE], error, confidence)

    def _share_of_noise(self, by_chain: np.ndarray) -> np.ndarray:
        """Return how much of the variance of the whole sum of log ratios lies below each count."""
        # Unsmoothed, a window whose chains happened to agree would be trusted too much.
        by_window = ndimage.convolve1d((by_chain**2).sum(axis=1), [1, 2, 1])
        below = _sums_below(np.repeat(by_window / self._widths, self._widths))
        return below / below[-1] if below[-1] else below

    def _unmixed_window(self, by_chain: np.ndarray) -> str | None:
        """Apply Student's test to the two starts in each window."""
        half = self.chains // 2
        opened = by_chain[self._from_open].reshape(-1, half)
        closed = by_chain[~self._from_open].reshape(-1, half)
        gaps = np.abs(opened.mean(axis=1) - closed.mean(axis=1))
        errors = np.sqrt((opened.var(axis=1, ddof=1) + closed.var(axis=1, ddof=1)) / half)
        critical = -special.stdtrit(self.chains - 2, _FALSE_ALARM / (2 * len(by_chain)))
        unmixed = np.flatnonzero(gaps > critical * errors)
        if not len(unmixed):
            return None
        low, end = self._bounds[unmixed[0] : unmixed[0] + 2]
        return (
            f"chains disagree: those with {low:,} to {end - 1:,} open edges remember their "
            f"starts; use {self.longer_burn_in}"
        )


def _spread(variants: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean((variants[RANDOM] - variants[ESTIMATE]) ** 2, axis=0))


def _depends_on_start(variants: np.ndarray) -> bool:
    by_start = abs(variants[BY_START] - variants[ESTIMATE])
    return by_start > _MOST_ERRORS * _spread(variants) + _ROUNDING * abs(variants[ESTIMATE])


def _sums_below(terms: np.ndarray) -> np.ndarray:
    return np.cumsum(terms, axis=-1) - terms
