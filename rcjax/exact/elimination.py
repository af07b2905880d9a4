"""Gaussian elimination for Markov chains that never subtracts (Grassmann, Taksar and Heyman)."""

import numpy as np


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
