"""Gaussian elimination for Markov chains that never subtracts (Grassmann, Taksar and Heyman)."""

import itertools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from scipy import sparse

Matrix: TypeAlias = "np.ndarray | sparse.csr_array"

LONGEST = 1e280


def too_slow() -> ValueError:
    """Return the error for a time that would soon overflow."""
    return ValueError(f"the chain needs over {LONGEST:g} steps: take a smaller or milder model")


def dense(matrix: Matrix) -> np.ndarray:
    """Return a NumPy or SciPy sparse array as a NumPy one."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def green(moves: np.ndarray, exits: np.ndarray) -> np.ndarray:
    """Return the expected visits to each state from each start, before the chain exits.

    Every entry has a small relative error, however rarely the chain exits.

    Args:
        moves: the transition probabilities between states. The diagonal is ignored.
        exits: each state's probability of leaving them all.
    """
    if len(exits) == 1:
        return 1 / exits[:, None]
    first, second = slice(len(exits) // 2), slice(len(exits) // 2, None)
    across, back = moves[first, second], moves[second, first]
    within = green(moves[first, first], exits[first] + across.sum(axis=1))
    arrivals, excursions = within @ across, back @ within
    visits = np.empty(moves.shape)
    visits[second, second] = green(
        moves[second, second] + back @ arrivals, exits[second] + excursions @ exits[first]
    )
    visits[first, second] = arrivals @ visits[second, second]
    visits[second, first] = visits[second, second] @ excursions
    visits[first, first] = within + visits[first, second] @ excursions
    return visits


def green_operator(
    matrix: Matrix, target: np.ndarray, firsts: Iterable[int]
) -> Callable[[np.ndarray], np.ndarray]:
    """Return the map from f to the expected sum of f along the chain, until it hits the target.

    Args:
        matrix: the transition probabilities, dense or sparse.
        target: a mask of states.
        firsts: where each block of the other states begins. The chain must move only between
            neighbouring blocks, which are eliminated in turn.
    """
    free = np.flatnonzero(~target)
    moves, exits = matrix[free][:, free], matrix[free] @ target.astype(float)
    blocks = [slice(*span) for span in itertools.pairwise([*firsts, len(free)])]
    before = [slice(0), *blocks][: len(blocks)]
    back = [moves[block, last] for block, last in zip(blocks, before, strict=True)]
    onward = [moves[block, after] for block, after in itertools.pairwise([*blocks, slice(0)])]
    visits: list[np.ndarray] = []
    with np.errstate(all="ignore"):
        for i, block in enumerate(blocks):
            within = moves[block, block]
            if visits:
                excursions = back[i] @ visits[-1]
                within = within + excursions @ onward[i - 1]
                exits[block] += excursions @ exits[before[i]]
            visits.append(green(dense(within), exits[block] + onward[i].sum(axis=1)))
            if not visits[-1].max() < LONGEST:
                raise too_slow()

    def accumulate(values: np.ndarray) -> np.ndarray:
        sums = np.ravel(values)[free]
        for i, block in enumerate(blocks):
            sums[block] = visits[i] @ (sums[block] + back[i] @ sums[before[i]])
        for i in reversed(range(len(blocks) - 1)):
            sums[blocks[i]] += visits[i] @ (onward[i] @ sums[blocks[i + 1]])
        return np.bincount(free, sums, len(target))

    return accumulate
