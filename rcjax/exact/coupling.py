"""The law of the time at which the all-open and all-closed Glauber chains meet."""

import functools
import math

import numpy as np
from scipy import sparse

from .. import _checks
from ..model import RandomCluster
from .elimination import green_operator
from .ranges import Reals
from .transitions import check_chain, heat_bath

MAX_EDGES = 8
STEPPED = 8192  # updates followed one by one; only slow modes outlive them
SLOW_MODES = 40
NEGLIGIBLE = 1e-17
_EXHAUSTED = 1e-12  # a new direction this short, relatively, is rounding error


def coupling_time(model: RandomCluster) -> "CouplingLaw":
    """Return the exact law of the times that `rc.coupling_times` samples, for up to 8 edges."""
    check_chain(model, MAX_EDGES, "sample it with rc.coupling_times")
    if model.q < 1:
        raise ValueError(f"the coupling is monotone only for q ≥ 1, got q = {float(model.q):g}")
    return CouplingLaw(*_pair_chain(model))


class CouplingLaw:
    """The law of a coupling time T, counted in updates. `coupling_time` returns it.

    Attributes:
        mean: the mean of T.
        std: its standard deviation.
    """

    def __init__(self, moves: sparse.csr_array, disagreements: np.ndarray) -> None:
        """Take the pair chain, sorted by the edges in disagreement. The last state is the start."""
        self._moves = moves
        # An update changes the disagreements by at most one, so eliminate a level at a time.
        firsts = np.unique(disagreements[disagreements > 0], return_index=True)[1]
        self._total_until_met = green_operator(moves, disagreements == 0, firsts)
        self._apart = (disagreements > 0).astype(np.float64)
        means = self._total_until_met(self._apart)
        self.mean = float(means[-1])
        self.std = math.sqrt(max(0, self._total_until_met(2 * means - 1)[-1] - self.mean**2))

    def cdf(self, t: Reals) -> np.ndarray:
        """Return P(T ≤ t) for a number or an array of numbers."""
        steps = np.floor(_checks.real("t", t))
        table, survival = self._first_steps
        last = len(table) - 1
        cdf = np.where(steps < 0, 0, table[np.clip(steps, 0, last).astype(int)])
        if survival[-1] > NEGLIGIBLE and (steps > last).any():
            weights, log_rates = self._slow_modes
            beyond = np.maximum(steps - last, 0)[..., None]
            cdf = cdf - (np.expm1(beyond * log_rates) @ weights).real
        return np.clip(cdf, 0, 1)

    def __repr__(self) -> str:
        return f"CouplingLaw(mean={self.mean:.6g}, std={self.std:.6g})"

    @functools.cached_property
    def _first_steps(self) -> tuple[np.ndarray, np.ndarray]:
        """The first values of the CDF, and each state's chance of being apart after them."""
        chances = np.column_stack([1 - self._apart, self._apart])
        table = [chances[-1, 0]]
        while len(table) <= STEPPED and chances[-1, 1] > NEGLIGIBLE:
            chances = self._moves @ chances
            table.append(chances[-1, 0])
        return np.array(table), chances[:, 1]

    @functools.cached_property
    def _slow_modes(self) -> tuple[np.ndarray, np.ndarray]:
        """The tail as a sum of geometric terms, by Arnoldi's method on the Green function."""
        survival = self._first_steps[1]
        basis = survival[None] / np.linalg.norm(survival)
        images = np.empty((0, len(survival)))
        while len(images) < len(basis):
            images = np.vstack([images, self._total_until_met(basis[-1])])
            fresh = images[-1] - basis @ images[-1] @ basis
            fresh -= basis @ fresh @ basis
            length = np.linalg.norm(fresh)
            if len(basis) < SLOW_MODES and length > _EXHAUSTED * np.linalg.norm(images[-1]):
                basis = np.vstack([basis, fresh / length])
        lifetimes, modes = np.linalg.eig(basis @ images.T)
        weights = basis[:, -1] @ modes * np.linalg.solve(modes, basis @ survival)
        slow = lifetimes.real > 2
        rates = 1 / lifetimes[slow]
        # NumPy's complex log1p loses small arguments.
        decay = np.log1p(np.abs(rates) ** 2 - 2 * rates.real) / 2
        return weights[slow], decay + 1j * np.angle(1 - rates)


def _pair_chain(model: RandomCluster) -> tuple[sparse.csr_array, np.ndarray]:
    closes, opens = heat_bath(model)
    size, m = opens.shape
    states = np.arange(size)
    is_subset = (states[:, None] & ~states) == 0
    lower, upper = np.nonzero(is_subset)
    order = np.argsort(np.bitwise_count(lower ^ upper), kind="stable")
    lower, upper = lower[order], upper[order]
    number = np.zeros((size, size), np.int32)
    number[lower, upper] = np.arange(len(order))
    low, high, bits = lower[:, None], upper[:, None], 1 << np.arange(m)
    targets = [(low & ~bits, high & ~bits), (low | bits, high | bits), (low & ~bits, high | bits)]
    split = opens[upper] * closes[lower] - opens[lower] * closes[upper]
    chances = np.hstack([closes[upper], opens[lower], split]) / max(m, 1)
    columns = np.hstack([number[target] for target in targets])
    rows = np.repeat(np.arange(len(order)), 3 * m)
    moves = sparse.csr_array((chances.ravel(), (rows, columns.ravel())), shape=(len(order),) * 2)
    moves.eliminate_zeros()
    return moves, np.bitwise_count(lower ^ upper)
