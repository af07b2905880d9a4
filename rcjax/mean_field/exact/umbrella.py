"""Exact draws from the Potts law, reweighted so that the barrier is as common as the phase."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from ... import _checks
from ..._checks import Array
from ..phases import Target
from .transitions import log_class_weight

MOST_TERMS = 4 * 10**9
_BLOCK = 2**20
_CAP_RATIO = 1.15
_TERMS_PER_CALL = 5000  # what a call of NumPy costs, in terms
_LOG_NOTHING = -1e300  # unlike −∞, it can be subtracted from itself
_PHASE_SHARE, _RIDGE_SHARE, _FLAT_SHARE = 0.25, 0.5, 0.25


class Bias(NamedTuple):
    """The log density of an `Umbrella` against the Potts law, up to a constant."""

    by_largest: Array

    def __call__(self, counts: Array) -> Array:
        """Return it for unlabelled counts along the last axis, which may be traced."""
        xp = _checks.array_module(self, counts)
        largest = counts.max(axis=-1)
        ties = (counts == largest[..., None]).sum(axis=-1)
        return xp.asarray(self.by_largest)[largest] + xp.log(ties.astype(np.float64))


class Umbrella:
    """A law on colour counts that is the Potts law times a known function of the largest class.

    The size of colour 0 is drawn from a law of our choosing, and the other colours from the Potts
    law given that size and given that none exceeds a cap just above it. Draws in which colour 0 is
    not the largest are dropped. Sizes that share a cap share one table of partial sums.

    Args:
        n, p, q: the model.
        home, target: the phase to leave and the phase to reach, which is never drawn.
        saddle: the largest class at the top of the barrier, roughly.
    """

    def __init__(
        self, n: int, p: float, q: int, home: Target, target: Target, saddle: float
    ) -> None:
        sizes = np.arange(math.ceil(n / q), n + 1)
        sizes = sizes[~target.reached(sizes)]
        self.n, self.q, self.sizes = n, q, sizes
        self.weights = log_class_weight(np.arange(n + 1), p)
        steps = np.ceil(np.log1p(sizes - n // q) / np.log(_CAP_RATIO))
        caps = np.maximum(n // q - 1 + _CAP_RATIO**steps, sizes).astype(int)
        caps[2 * sizes >= n] = n // 2
        self.groups = [(cap, np.flatnonzero(caps == cap)) for cap in np.unique(caps)]
        terms = sum(
            (q - 3) * (cap * n + _TERMS_PER_CALL) + cap * len(group) for cap, group in self.groups
        )
        if terms > MOST_TERMS:
            raise ValueError(
                f"the estimator's tables are too large at n = {n:,}, q = {q:,}: lower either"
            )
        self.tables = [self._partial_sums(cap) for cap, _ in self.groups]
        mass = self.weights[sizes]
        for (cap, group), table in zip(self.groups, self.tables, strict=True):
            mass[group] += self._add_colour(table[-1], n - sizes[group], cap)
        # Draws near the barrier give the flux, and those in the phase its mass. The flat part
        # bounds the weight of a path that jumps over the barrier.
        at_home = home.reached(sizes)
        in_phase = at_home | ((sizes > saddle) == home.upwards)
        phase = special.softmax(np.where(in_phase, mass, -np.inf))
        ridge = special.softmax(np.where(at_home, _LOG_NOTHING, -mass / 2))
        self.chances = _PHASE_SHARE * phase + _RIDGE_SHARE * ridge + _FLAT_SHARE / len(sizes)
        by_largest = np.full(n + 1, -np.inf)
        by_largest[sizes] = np.log(self.chances) - mass
        self.log_bias = Bias(by_largest)

    def draw(self, generator: np.random.Generator, samples: int) -> np.ndarray:
        """Return independent counts, of shape (samples, q)."""
        kept = np.empty((0, self.q), np.int64)
        while len(kept) < samples:
            counts = self._propose(generator, samples)
            kept = np.r_[kept, counts[counts[:, 0] == counts.max(axis=1)]]
        return kept[:samples]

    def _propose(self, generator: np.random.Generator, samples: int) -> np.ndarray:
        chosen = generator.choice(len(self.sizes), samples, p=self.chances)
        counts = np.empty((samples, self.q), np.int64)
        counts[:, 0] = self.sizes[chosen]
        for (cap, group), table in zip(self.groups, self.tables, strict=True):
            for rows in _blocks(np.flatnonzero(np.isin(chosen, group)), cap):
                left = self.n - counts[rows, 0]
                for colour, sums in enumerate(reversed(table), 1):
                    mass = self._terms(sums, left, cap)[0].cumsum(axis=1)
                    level = (1 - generator.random((len(rows), 1))) * mass[:, -1:]
                    counts[rows, colour] = (mass < level).sum(axis=1)
                    left -= counts[rows, colour]
                counts[rows, -1] = left
        return counts

    def _partial_sums(self, cap: int) -> list[np.ndarray]:
        """The log weight of 1 to q − 2 colours, none above the cap, by their total."""
        totals = np.arange(self.n + 1)
        first = np.where(totals <= cap, self.weights, -np.inf)
        return list(
            itertools.accumulate(
                range(self.q - 3),
                lambda sums, _: self._add_colour(sums, totals, cap),
                initial=first,
            )
        )

    def _add_colour(self, sums: np.ndarray, totals: np.ndarray, cap: int) -> np.ndarray:
        blocks = (self._terms(sums, block, cap) for block in _blocks(totals, cap))
        with np.errstate(divide="ignore"):
            return np.concatenate([np.log(terms.sum(axis=1)) + scale for terms, scale in blocks])

    def _terms(
        self, sums: np.ndarray, totals: np.ndarray, cap: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weight of each count of one more colour, for each total, and the rows' log scales."""
        padded = np.r_[sums[::-1], np.full(cap, -np.inf)]
        terms = np.lib.stride_tricks.sliding_window_view(padded, cap + 1)[self.n - totals]
        terms += self.weights[: cap + 1]
        scale = np.maximum(terms.max(axis=1), _LOG_NOTHING)
        return np.exp(terms - scale[:, None]), scale


def _blocks(values: np.ndarray, cap: int) -> Iterator[np.ndarray]:
    rows = max(_BLOCK // (cap + 1), 1)
    return (values[first : first + rows] for first in range(0, len(values), rows))
