"""Binomial and Poisson numbers for kernels, exact but for rounding however large their means.

`dice` holds the two uint64 words of a stream, the first of which moves on with every draw.
"""

from math import log, log1p, sqrt

from .scalars import Integers, float64, int64
from .stream import INCREMENT, bits, uint64

_GRAIN = 2.0**-52


def next_bits(dice: Integers) -> int:
    """Draw 64 bits."""
    counter = dice[0]
    dice[0] = counter + uint64(int64(INCREMENT))
    return bits(counter, dice[1])


def fraction(dice: Integers) -> float:
    """Draw a uniform number from (0, 1), ends excluded."""
    return (float64(int64(next_bits(dice) >> uint64(12))) + 0.5) * _GRAIN


def _normal(dice: Integers) -> float:
    """Marsaglia's polar method."""
    x, square = 0.0, 1.0
    while square >= 1:
        x, y = 2 * fraction(dice) - 1, 2 * fraction(dice) - 1
        square = x * x + y * y
    return x * sqrt(-2 * log(square) / square)


def _arrival(dice: Integers, rank: int) -> float:
    """Draw the time of a Poisson process's point of this rank, by Marsaglia and Tsang's method."""
    centre = rank - 1 / 3
    step, accepted = 0.0, False
    while not accepted:
        x = _normal(dice)
        step = x / sqrt(9 * centre)
        if step > -1:
            # 1 − v + log v for v = (1 + step)³, in a form that keeps its digits at large ranks.
            loss = 3 * (log1p(step) - step) - step * step * (3 + step)
            accepted = log(fraction(dice)) < x * x / 2 + centre * loss
    return centre * (1 + step) * (1 + step) * (1 + step)


def binomial(dice: Integers, trials: int, chance: float) -> int:
    """Count how many of so many uniforms fall below the chance.

    Drawing the order statistic nearest to the chance settles all those on one side of it, and
    leaves about the square root of the doubt.
    """
    count = 0
    while trials > 0 and 0 < chance < 1:
        rank = min(int64(trials * chance) + 1, trials)
        before = _arrival(dice, rank)
        pivot = before / (before + _arrival(dice, trials + 1 - rank))
        if pivot < chance:
            count, trials, chance = count + rank, trials - rank, (chance - pivot) / (1 - pivot)
        else:
            trials, chance = rank - 1, chance / pivot
    return count + trials if chance >= 1 else count


def poisson(dice: Integers, mean: float) -> int:
    """Count a Poisson process's points up to the time `mean`."""
    count, rank, pivot = 0, 0, 0.0
    while pivot < mean:
        count, mean = count + rank, mean - pivot
        rank = int64(mean) + 1
        pivot = _arrival(dice, rank)
    return count + binomial(dice, rank - 1, mean / pivot) if rank else 0
