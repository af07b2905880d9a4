"""The entries of the lists that contraction works on.

Here an edge's state, and any set of chains, has bit 0 for the upper chain and bit 1 for the lower.
"""

from .scalars import int64, uint32

CHAINS = 3


def join(low: int, high: int) -> int:
    """Return two halves as one number."""
    return low | high << 32


def halves(number: int) -> tuple[int, int]:
    """Undo `join`."""
    return uint32(number), uint32(number >> 32)


def edge_of(word: int) -> int:
    """Return the edge of an entry."""
    return int64(uint32(word)) >> 2


def number_of(word: int) -> int:
    """Return the place of an update's answer."""
    return word >> 32


def outcome(word: int, joined: int) -> int:
    """Return the chains in which an update opens its edge, given those that join its ends."""
    return -(word & 1) & joined | -(word >> 1 & 1) & ~joined
