"""The law of the number of open edges, from chains that were each held at one such number.

Opening one more uniform edge multiplies q^clusters by a factor whose mean is called the gain. Among
m edges, the chances of b + 1 and of b open ones have the ratio gain · (m − b)/(b + 1) · p/(1 − p).
"""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import special


class Gains(NamedTuple):
    """The gains that the samples of a rare escape on a graph have measured."""

    levels: np.ndarray  # by sample: its number of open edges
    gains: np.ndarray  # by sample
    counts: np.ndarray  # every number from the least level to the greatest
    num_edges: int
    p: float

    @staticmethod
    def of(dataset: xr.Dataset) -> "Gains":
        """Read them from a finished run."""
        levels, attrs = dataset["level"].values.astype(np.int64), dataset.attrs
        counts = np.arange(levels.min(), levels.max() + 1)
        return Gains(levels, dataset["gain"].values, counts, attrs["num_edges"], attrs["p"])

    def log_law(self, kept: np.ndarray) -> np.ndarray:
        """Return the log chance of each of `counts`, up to a constant, from a mask of samples.

        The gain is smooth, so it is interpolated at a count that no sample has.
        """
        kept = kept & (self.levels < self.num_edges)  # with every edge open, there is no gain
        samples = np.bincount(self.levels[kept])
        seen = np.flatnonzero(samples)
        means = np.bincount(self.levels[kept], self.gains[kept])[seen] / samples[seen]
        b = self.counts[:-1]
        ratios = np.interp(b, seen, means) * (self.num_edges - b) / (b + 1)
        return np.r_[0, np.cumsum(np.log(ratios) + special.logit(self.p))]
