"""Exact answers for the chains on colour counts, with all their digits however slow the chain."""

import collections
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special
from scipy.sparse import linalg

from .. import _checks
from ..exact.elimination import green
from . import phases, starts, transitions

_BUILDERS: dict[str, Callable[[int, float, int], tuple[np.ndarray, np.ndarray, Any]]] = {
    "swendsen-wang": transitions.swendsen_wang,
    "potts-glauber": transitions.potts_glauber,
}
_POWERS_BYTES = 2**30
_LONGEST = 1e280


def spectral_gap(n: int, lam: float, q: int, dynamics: str = "swendsen-wang") -> float:
    """Return the exact gap of Swendsen–Wang on sorted counts, or Potts Glauber on labelled ones."""
    return LumpedChain(n, lam, q, dynamics).spectral_gap()


class LumpedChain:
    """The exact Markov chain of the colour counts.

    Swendsen–Wang permutes the colours freely, so its counts are sorted, largest first. Potts
    Glauber keeps their labels, and its unit of time is one update of one vertex.

    Args:
        n: the number of vertices: at q = 3, up to 241 for Swendsen–Wang and 429 for Potts Glauber.
        lam: n p, with 0 < p < 1.
        q: the number of colours.
        dynamics: "swendsen-wang" or "potts-glauber".

    Attributes:
        states: the counts, of shape (states, q).
        matrix: the transition probabilities; for Potts Glauber, a SciPy sparse array.
        stationary, log_stationary: the Potts law of the states, and its logarithm.
    """

    def __init__(self, n: int, lam: float, q: int, dynamics: str = "swendsen-wang") -> None:
        build = _BUILDERS[_checks.choice("dynamics", dynamics, _BUILDERS)]
        self.n, self.lam, _ = phases.check_parameters(n, lam, q)
        self.q, self.dynamics = _checks.integer("q", q, 2, 10_000), dynamics
        p = float(_checks.real("lam", lam, 0, self.n, strict=True)) / self.n
        self.states, labellings, self.matrix = build(self.n, p, self.q)
        weights = transitions.log_class_weight(np.arange(self.n + 1), p)[self.states].sum(axis=1)
        self.log_stationary = special.log_softmax(weights + labellings)
        self.stationary = np.exp(self.log_stationary)

    def index(self, start: Any) -> int:
        """Return the row of "ordered", "disordered", or q counts that add up to n."""
        counts = starts.counts(start, self.n, np.array(self.lam), self.q)
        if self.dynamics == "swendsen-wang":
            counts = np.sort(counts)[::-1]
        return int((self.states == counts).all(axis=1).argmax())

    def hitting_times(self, target: Any) -> np.ndarray:
        """Return the mean time from each state to the target: a mask of states, or their rows."""
        inside = np.asarray(_checks.subset("target", target, len(self.states)))
        if not inside.any():
            raise ValueError("target holds no state, so it is never hit: include at least one")
        return _green_operator(self.matrix, inside)(np.ones(len(inside)))

    def escape_time(self, start: str = "disordered") -> float:
        """Return the mean time from a phase's fixed point to `class_target`."""
        target = phases.class_target(self.n, self.lam, self.q, start)
        return float(self.hitting_times(target.reached(self.states.max(axis=1)))[self.index(start)])

    def spectral_gap(self) -> float:
        """Return 1 minus the second eigenvalue. A small gap comes from the Green function."""
        size = len(self.states)
        if size == 1:
            return 1.0
        if isinstance(self.matrix, np.ndarray):
            # When Swendsen–Wang is fast its eigenvalues may crowd, which defeats iteration.
            root = np.sqrt(self.matrix)
            if (gap := 1 - np.linalg.eigvalsh(root * root.T)[-2]) > 1e-3:
                return float(gap)
        accumulate = _green_operator(self.matrix, np.arange(size) == self.stationary.argmax())

        def inverse(values: np.ndarray) -> np.ndarray:
            sums = accumulate(values - self.stationary @ values)
            return sums - self.stationary @ sums

        if size <= 20:
            return float(1 / np.linalg.eigvals([*map(inverse, np.eye(size))]).real.max())
        operator = linalg.LinearOperator((size, size), inverse, dtype=float)
        guess = np.random.default_rng(0).standard_normal(size)
        return float(1 / linalg.eigs(operator, 1, v0=guess, tol=1e-13)[0][0].real)

    def mixing_time(self, epsilon: float = 1 / (2 * math.e)) -> int:
        """Return the first time at which every start is closer than `epsilon` to equilibrium.

        Distance is the total variation between laws of the counts. For up to 5,000 states.
        """
        epsilon = float(_checks.real("epsilon", epsilon, 1e-9, 1, strict=True))
        if len(self.states) > transitions.MOST_SORTED_STATES:
            raise ValueError(
                f"a mixing time needs {transitions.MOST_SORTED_STATES:,} states or fewer, got "
                f"{len(self.states):,}: take a smaller n, or use spectral_gap"
            )
        if 1 - self.stationary.min() < epsilon:
            return 0
        matrix = _dense(self.matrix)

        def unmixed(rows: np.ndarray) -> np.ndarray:
            return rows[np.abs(rows - self.stationary).sum(axis=1) >= 2 * epsilon]

        def squares() -> Any:
            power = matrix
            for _ in range(int(math.log2(_LONGEST))):
                yield power
                power = power @ power
                power /= power.sum(axis=1, keepdims=True)
            raise _too_slow()

        # Fix the bits of the last unmixed time from the top. Powers that do not fit are redone.
        powers: Any = itertools.takewhile(lambda power: len(unmixed(power)), squares())
        rows, time = None, 0
        while kept := collections.deque(enumerate(powers), _POWERS_BYTES // matrix.nbytes):
            powers = itertools.islice(squares(), kept[0][0])
            while kept:
                bit, power = kept.pop()
                if len(later := unmixed(power if rows is None else rows @ power)):
                    rows, time = later, time + 2**bit
        return time + 1


def _dense(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _too_slow() -> ValueError:
    return ValueError(f"the chain needs over {_LONGEST:g} steps: take a smaller n or lam")


def _green_operator(matrix: Any, target: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return the map from f to the expected sum of f along the chain, until it hits the target.

    Cut into blocks as wide as its band, the matrix is block tridiagonal. The blocks are eliminated
    in turn, and no step subtracts.
    """
    free = np.flatnonzero(~target)
    moves, exits = matrix[free][:, free], matrix[free] @ target.astype(float)
    width = len(free)
    if not isinstance(moves, np.ndarray):
        width = np.abs(np.subtract(*moves.nonzero())).max(initial=0)
    width = max(width, 32)
    blocks = [slice(first, first + width) for first in range(0, len(free), width)]
    before = [slice(0), *blocks][: len(blocks)]
    back = [moves[block, last] for block, last in zip(blocks, before, strict=True)]
    onward = [moves[block, block.stop : block.stop + width] for block in blocks]
    visits: list[np.ndarray] = []
    with np.errstate(all="ignore"):
        for i, block in enumerate(blocks):
            within = moves[block, block]
            if visits:
                excursions = back[i] @ visits[-1]
                within = within + excursions @ onward[i - 1]
                exits[block] += excursions @ exits[before[i]]
            visits.append(green(_dense(within), exits[block] + onward[i].sum(axis=1)))
            if not visits[-1].max() < _LONGEST:
                raise _too_slow()

    def accumulate(values: np.ndarray) -> np.ndarray:
        sums = np.ravel(values)[free]
        for i, block in enumerate(blocks):
            sums[block] = visits[i] @ (sums[block] + back[i] @ sums[before[i]])
        for i in reversed(range(len(blocks) - 1)):
            sums[blocks[i]] += visits[i] @ (onward[i] @ sums[blocks[i + 1]])
        return np.bincount(free, sums, len(target))

    return accumulate
