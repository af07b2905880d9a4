"""Exact answers for the chains on colour counts, with all their digits however slow the chain."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.sparse import linalg

from ... import _checks
from ...exact.chains import first_mixed_time
from ...exact.elimination import Matrix, dense, green_operator
from .. import phases, starts
from ..theory import Phase
from . import transitions

LumpedDynamics = Literal["swendsen-wang", "potts-glauber"]

_MOST_COLOURS = 10_000
_LEAST_DIRECT_GAP = 1e-3  # a smaller one would lose its digits in 1 − eigenvalue
_MOST_DENSE_STATES = 20
_LEAST_BLOCK = 32
_BUILDERS: dict[str, Callable[[int, float, int], tuple[np.ndarray, np.ndarray, Matrix]]] = {
    "swendsen-wang": transitions.swendsen_wang,
    "potts-glauber": transitions.potts_glauber,
}


def spectral_gap(n: int, lam: float, q: int, dynamics: LumpedDynamics = "swendsen-wang") -> float:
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

    def __init__(
        self, n: int, lam: float, q: int, dynamics: LumpedDynamics = "swendsen-wang"
    ) -> None:
        build = _BUILDERS[_checks.choice("dynamics", dynamics, _BUILDERS)]
        self.n, self.lam, _ = phases.check_parameters(n, lam, q)
        self.q, self.dynamics = _checks.integer("q", q, 2, _MOST_COLOURS), dynamics
        p = float(_checks.real("lam", lam, 0, self.n, strict=True)) / self.n
        self.states, labellings, self.matrix = build(self.n, p, self.q)
        weights = transitions.log_class_weight(np.arange(self.n + 1), p)[self.states].sum(axis=1)
        self.log_stationary = special.log_softmax(weights + labellings)
        self.stationary = np.exp(self.log_stationary)

    def __repr__(self) -> str:
        arguments = f"n={self.n}, lam={self.lam:g}, q={self.q}, dynamics={self.dynamics!r}"
        return f"LumpedChain({arguments}), with {len(self.states):,} states"

    def index(self, start: Phase | ArrayLike) -> int:
        """Return the row of "ordered", "disordered", or q counts that add up to n."""
        counts = starts.counts(start, self.n, np.array(self.lam), self.q)
        if self.dynamics == "swendsen-wang":
            counts = np.sort(counts)[::-1]
        return int((self.states == counts).all(axis=1).argmax())

    def hitting_times(self, target: _checks.Subset) -> np.ndarray:
        """Return the mean time from each state to the target: a mask of states, or their rows."""
        inside = np.asarray(_checks.subset("target", target, len(self.states)))
        if not inside.any():
            raise ValueError("target holds no state, so it is never hit: include at least one")
        return _green_operator(self.matrix, inside)(np.ones(len(inside)))

    def escape_time(self, start: Phase = "disordered") -> float:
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
            if (gap := 1 - np.linalg.eigvalsh(root * root.T)[-2]) > _LEAST_DIRECT_GAP:
                return float(gap)
        accumulate = _green_operator(self.matrix, np.arange(size) == self.stationary.argmax())

        def inverse(values: np.ndarray) -> np.ndarray:
            sums = accumulate(values - self.stationary @ values)
            return sums - self.stationary @ sums

        if size <= _MOST_DENSE_STATES:
            return float(1 / np.linalg.eigvals([*map(inverse, np.eye(size))]).real.max())
        operator = linalg.LinearOperator((size, size), inverse, dtype=float)
        guess = np.random.default_rng(0).standard_normal(size)
        return float(1 / linalg.eigs(operator, 1, v0=guess, tol=1e-13)[0][0].real)

    def mixing_time(self, epsilon: float = 0.5 / math.e) -> int:
        """Return the first time at which every start is closer than `epsilon` to equilibrium.

        Distance is the total variation between laws of the counts. For up to 5,000 states.
        """
        epsilon = float(_checks.real("epsilon", epsilon, 1e-9, 1, strict=True))
        if len(self.states) > transitions.MOST_SORTED_STATES:
            raise ValueError(
                f"a mixing time needs {transitions.MOST_SORTED_STATES:,} states or fewer, got "
                f"{len(self.states):,}: take a smaller n, or use spectral_gap"
            )
        return first_mixed_time(dense(self.matrix), self.stationary, epsilon)


def _green_operator(matrix: Matrix, target: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Cut the matrix into blocks as wide as its band, which makes it block tridiagonal."""
    free = np.flatnonzero(~target)
    width = len(free)
    if not isinstance(matrix, np.ndarray):
        width = np.abs(np.subtract(*matrix[free][:, free].nonzero())).max(initial=0)
    return green_operator(matrix, target, range(0, len(free), max(width, _LEAST_BLOCK)))
