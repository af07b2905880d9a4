"""The stream of `_random.bits`, for kernels whose need of random numbers depends on the data."""

from collections.abc import Callable

import numpy as np

from .scalars import Value, float64, int64

uint64: Callable[[Value], int] = np.uint64  # type: ignore[assignment]

# SplitMix64's three constants, as signed numbers, since a literal in a kernel must fit int64.
INCREMENT = 0x9E3779B97F4A7C15 - 2**64
_FIRST_FACTOR = 0xBF58476D1CE4E5B9 - 2**64
_SECOND_FACTOR = 0x94D049BB133111EB - 2**64


def bits(counter: int, tweak: int) -> int:
    """Return the 64 bits that belong to a counter, which advances by `INCREMENT`."""
    z = (counter ^ (counter >> uint64(30))) * uint64(int64(_FIRST_FACTOR)) + tweak
    z = (z ^ (z >> uint64(27))) * uint64(int64(_SECOND_FACTOR))
    return z ^ (z >> uint64(31))


def below(random_bits: int, bound: int) -> int:
    """Turn 64 random bits into a uniform whole number below `bound` < 2³²."""
    half = uint64(32)
    low = ((random_bits << half) >> half) * uint64(bound)
    return int64(((random_bits >> half) * uint64(bound) + (low >> half)) >> half)


def uniform(random_bits: int) -> float:
    """Turn 64 random bits into a float that is uniform on [0, 1)."""
    return float64(int64(random_bits >> uint64(11))) / 2.0**53
