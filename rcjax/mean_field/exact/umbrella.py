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
LOG_NOTHING = -1e300  # unlike −∞, it can be subtracted from itself


class Bias(NamedTuple):
    """The log density of a biased law against the model's, up to a constant."""

    by_largest: Array

    def __call__(self, counts: Array) -> Array:
        """Return it for sizes of classes or clusters, along the last axis. They may be traced."""
        xp = _checks.array_module(self, counts)
        largest = counts.max(axis=-1)
        ties = (counts == largest[..., None]).sum(axis=-1)
        return xp.asarray(self.by_largest)[largest] + xp.log(ties.astype(np.float64))


class Ends(NamedTuple):
    """The way of an escape, in terms of a size that tells the phases apart."""

    home: Target  # the phase to leave
    saddle: float  # the top of the barrier, roughly
    target: Target


class Shares(NamedTuple):
    """Where the draws go."""

    phase: float  # these give its mass
    ridge: float  # those near the top of the barrier give the flux
    flat: float  # these bound the weight of a path that jumps over the barrier
    slope: float = 0  # these lie evenly between the phase and the top
    target: float = 0  # these end the paths that jump into the target from far below it

    def sizes(self, every: np.ndarray, target: Target) -> np.ndarray:
        """Return those of the sizes that are drawn."""
        return every if self.target else every[~target.reached(every)]


def flattened(
    sizes: np.ndarray, mass: np.ndarray, most: int, ends: Ends, shares: Shares
) -> tuple[np.ndarray, Bias, float]:
    """Return the chance to give each size, the bias that this makes, and the barrier's log height.

    Args:
        sizes: the values to draw of the size that tells the phases apart.
        mass: the logarithm of their probabilities in the model, up to a constant.
        most: the greatest value that the size can have.
        ends: where the escape begins, culminates and ends.
        shares: where the draws go.
    """

    def among(chosen: np.ndarray, log_weights: np.ndarray | int) -> np.ndarray:
        return special.softmax(np.where(chosen, log_weights, LOG_NOTHING))

    at_home, at_target = ends.home.reached(sizes), ends.target.reached(sizes)
    in_phase = at_home | ((sizes > ends.saddle) == ends.home.upwards) & ~at_target
    ridge = among(~at_home & ~at_target, -mass / 2)
    chances = shares.phase * among(in_phase, mass) + shares.ridge * ridge
    chances += shares.flat * among(~at_target, 0) + shares.slope * among(in_phase & ~at_home, 0)
    chances += shares.target * among(at_target, mass)
    by_largest = np.full(most + 1, -np.inf)
    with np.errstate(divide="ignore"):  # a size far inside the target is never drawn
        by_largest[sizes] = np.log(chances) - mass
    return chances, Bias(by_largest), float(mass[in_phase].max() - mass[ridge.argmax()])


class Umbrella:
    """A law on colour counts that is the Potts law times a known function of the largest class.

    The size of colour 0 is drawn from a law of our choosing, and the other colours from the Potts
    law given that size and given that none exceeds a cap just above it. Draws in which colour 0 is
    not the largest are dropped. Sizes that share a cap share one table of partial sums.

    Args:
        n, p, q: the model.
        ends: the way of the escape, by the largest class.
        shares: where the draws go.
    """

    def __init__(self, n: int, p: float, q: int, ends: Ends, shares: Shares) -> None:
        sizes = shares.sizes(np.arange(math.ceil(n / q), n + 1), ends.target)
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
        self.chances, self.log_bias, self.height = flattened(sizes, mass, n, ends, shares)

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
        scale = np.maximum(terms.max(axis=1), LOG_NOTHING)
        return np.exp(terms - scale[:, None]), scale


def _blocks(values: np.ndarray, cap: int) -> Iterator[np.ndarray]:
    rows = max(_BLOCK // (cap + 1), 1)
    return (values[first : first + rows] for first in range(0, len(values), rows))
