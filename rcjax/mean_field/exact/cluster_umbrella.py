"""Exact draws of FK cluster sizes, reweighted so that the barrier is as common as the phase.

A set of k vertices weighs w(k) as a cluster, so sizes of which N(k) equal k have a probability
proportional to the product of w(k)^N(k) / N(k)!. The sum z(m) of that over all ways to split m
vertices obeys m z(m) = Σ k w(k) z(m − k), whose terms give the law of one vertex's cluster.
"""

import math

import numpy as np

from .partition import log_connected
from .transitions import log_class_weight
from .umbrella import LOG_NOTHING, Ends, Shares, flattened

_CAP_RATIO = 1.3
_SURPLUS = 1.3  # proposals for each draw that is wanted, so that one round is usually enough


class ClusterUmbrella:
    """A law on cluster sizes that is the FK law times a known function of the largest cluster.

    The size of one cluster is drawn from a law of our choosing, and the others from the FK law
    given that size and given that none exceeds a cap just above it. Draws in which the first is
    not the largest are dropped. Sizes that share a cap share one table of z.

    Args:
        n, p, q: the model, for any real q > 0.
        ends: the way of the escape, by the largest cluster.
        shares: where the draws go.
    """

    def __init__(self, n: int, p: float, q: float, ends: Ends, shares: Shares) -> None:
        every = np.arange(n + 1)
        self.n, self.sizes = n, shares.sizes(every[1:], ends.target)
        weights = math.log(q) + np.asarray(log_connected(n, p)) + log_class_weight(every, p)
        self.terms = weights + np.log(np.maximum(every, 1))  # log k w(k)
        rounded = _CAP_RATIO ** np.ceil(np.log(self.sizes) / math.log(_CAP_RATIO))
        caps = np.minimum(np.maximum(rounded.astype(int), self.sizes), n // 2)
        self.caps, self.table_of = np.unique(caps, return_inverse=True)
        self.log_z = self._partial_sums(n - self.sizes[0])
        mass = weights[self.sizes] + self.log_z[self.table_of, n - self.sizes]
        self.chances, self.log_bias, self.height = flattened(self.sizes, mass, n, ends, shares)

    def _partial_sums(self, most: int) -> np.ndarray:
        """Return log z(m) by cap and m, up to the most vertices that a first cluster can leave."""
        # All caps' terms lie in one row. Zeros before each table stand for a negative m.
        margin, starts = self.caps[-1], np.cumsum(self.caps) - self.caps
        tables = np.full((len(self.caps), margin + most + 1), LOG_NOTHING)
        tables[:, margin] = 0
        sizes = np.concatenate([np.arange(1, cap + 1) for cap in self.caps])
        origins = np.repeat(np.arange(len(self.caps)) * tables.shape[1] + margin, self.caps)
        before, factors = origins - sizes, self.terms[sizes]
        for m in range(1, most + 1):
            terms = factors + tables.ravel()[m:].take(before)
            scale = np.maximum.reduceat(terms, starts)
            sums = np.add.reduceat(np.exp(terms - np.repeat(scale, self.caps)), starts)
            tables[:, margin + m] = scale + np.log(sums / m)
        return tables[:, margin:]

    def draw(self, generator: np.random.Generator, samples: int) -> np.ndarray:
        """Return independent cluster sizes, of shape (samples, n), padded with zeros."""
        kept = np.empty((0, self.n), np.int32)
        while len(kept) < samples:
            sizes = self._propose(generator, int(_SURPLUS * samples))
            kept = np.r_[kept, sizes[sizes[:, -1] == sizes.max(axis=1)]]
        return kept[:samples]

    def _propose(self, generator: np.random.Generator, samples: int) -> np.ndarray:
        """Put the first cluster last, and grow the others of all samples a vertex at a time."""
        chosen = generator.choice(len(self.sizes), samples, p=self.chances)
        table, left = self.table_of[chosen], self.n - self.sizes[chosen]
        sizes = np.zeros((self.n, samples), np.int32)
        sizes[-1], cap = self.sizes[chosen], self.caps[table]
        size, lot = np.zeros(samples, int), generator.random(samples)
        for vertex in range(left.max()):
            size = np.minimum(size + 1, left)
            log_total = np.log(np.maximum(left, 1)) + self.log_z[table, left]
            lot -= np.exp(self.terms[size] + self.log_z[table, left - size] - log_total)
            complete = (lot < 0) | (size == np.minimum(left, cap))
            sizes[vertex] = size * complete
            left, size = left - sizes[vertex], size - sizes[vertex]
            lot = np.where(complete, generator.random(samples), lot)
        return sizes.T
