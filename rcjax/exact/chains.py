"""Spectral gaps and mixing times."""

import collections
import itertools
import math
from collections.abc import Iterator

import numpy as np

from .. import _checks
from ..model import RandomCluster
from .elimination import LONGEST, green, too_slow
from .enumeration import law
from .transitions import ExactDynamics, transition_matrix

POWERS_BYTES = 2**30  # matrix powers beyond this are computed again
_MOST_DENSE_STATES = 256  # up to which all the eigenvalues are as quick to find as one


def spectral_gap(
    model: RandomCluster, dynamics: ExactDynamics = "glauber", active: int = 1
) -> float:
    """Return 1 minus the second eigenvalue of `transition_matrix`, for up to 12 edges.

    It is found as the inverse of the Green function's largest eigenvalue, so a gap of 1e-30 has as
    many correct digits as a gap of 0.1.
    """
    from scipy.sparse.linalg import eigsh

    moves = transition_matrix(model, dynamics, active)
    if len(moves) == 1:
        return 1.0
    root = np.sqrt(law(model))
    ground = root.argmax()
    exits = moves[:, ground].copy()
    exits[ground] = 1
    moves[ground] = moves[:, ground] = 0
    visits = np.sqrt(green(moves, exits))
    visits[ground, ground] = 0
    # Reversibility makes this similar to the Green function, without dividing by the law.
    symmetric = np.multiply(visits, visits.T, out=moves)
    symmetric -= np.outer(symmetric @ root, root)
    symmetric -= np.outer(root, root @ symmetric)
    if len(root) <= _MOST_DENSE_STATES:
        return float(1 / np.linalg.eigvalsh(symmetric)[-1])
    guess = np.random.default_rng(0).standard_normal(len(root))
    return float(1 / eigsh(symmetric, 1, which="LA", v0=guess, tol=1e-13)[0][0])


def mixing_time(
    model: RandomCluster,
    dynamics: ExactDynamics = "glauber",
    epsilon: float = 0.25,
    active: int = 1,
) -> int:
    """Return the first step at which every start is closer than `epsilon` to equilibrium.

    Distance is total variation, and a step is one of `transition_matrix`. For up to 12 edges.
    """
    epsilon = float(_checks.real("epsilon", epsilon, 1e-12, 1, strict=True))
    matrix = transition_matrix(model, dynamics, active)
    return first_mixed_time(matrix, np.asarray(law(model)), epsilon)


def first_mixed_time(matrix: np.ndarray, stationary: np.ndarray, epsilon: float) -> int:
    """Return the first power of the matrix with every row closer than `epsilon` to `stationary`."""

    def unmixed(rows: np.ndarray) -> np.ndarray:
        return np.array([np.abs(row - stationary).sum() / 2 >= epsilon for row in rows])

    if 1 - stationary.min() < epsilon:
        return 0
    # Find the last unmixed time bit by bit from the top, following only the unmixed starts.
    rows, time = None, 0
    powers = itertools.takewhile(lambda power: unmixed(power).any(), _squares(matrix))
    while recent := collections.deque(enumerate(powers), max(1, POWERS_BYTES // matrix.nbytes)):
        while recent:
            bit, power = recent.pop()
            later = power if rows is None else rows @ power
            if (far := unmixed(later)).any():
                rows, time = later[far], time + (1 << bit)
        powers = itertools.islice(_squares(matrix), bit)  # type: ignore[assignment]
    return time + 1


def _squares(matrix: np.ndarray) -> Iterator[np.ndarray]:
    for _ in range(int(math.log2(LONGEST))):
        yield matrix
        matrix = matrix @ matrix
        matrix /= matrix.sum(axis=1, keepdims=True)  # or the error in a row's sum would double
    raise too_slow()
