"""The formats that both engines share: updates, the cell of an edge, and a pair's tally.

An update is `edge << 2 | order`. Edge number m is a spare, and closing it does nothing.

A cell holds both chains of a pair: the upper one in its low half and the lower one in its high
half, `lane` bits further up. A single chain is a pair of equal ones. Within a half, bit 0 says that
the edge is open, bit 1 is a flag, and the rest belongs to the kernel.
"""

import jax

from .scalars import Integers, Value, int64

# An order's two bits say whether to open the edge if its ends are joined without it, and if not.
CLOSE, IF_JOINED, IF_APART, OPEN = range(4)

# In the low half the flag marks a watched edge that has differed from the start and has not been
# updated. In the high half it marks an edge that is not watched.
FLAG = 2

SPARE_CELLS = 2  # after the edges' cells: a tree's root, then a cell above it that stays empty

# The countdown counts flagged edges until the cover time. Only then can the chains meet, and it
# counts the edges on which they differ. After that it stays at NEVER.
# The memo is the kernel's own. It may save time, and 0 is always valid.
STEPS, COUNTDOWN, COVERED_AT, MET_AT, MEMO = range(5)
NOT_YET = -1
NEVER = 1 << 40

# A replay's limits: the time of the stream's first update, the time at which to end, whether to
# end at the meeting too, a tree's stamp, and whether another kernel will finish what this leaves.
ORIGIN, END, STOP, STAMP, MAY_LEAVE = range(5)

# Off trees a cell is one byte, and sets of chains are written like its open bits.
LANE = 4
UPPER, LOWER = 1, 1 << LANE
BOTH = UPPER | LOWER


def lane_of(cells: jax.Array) -> int:
    """Return the number of bits in half a cell."""
    return 4 * cells.dtype.itemsize


def asks(update: int) -> int:
    """Return 1 if an update's outcome depends on whether the edge's ends are joined, else 0."""
    return (update ^ update >> 1) & 1


def obeyed(old: int, update: int, joined: int) -> int:
    """Return a one-byte cell after an update, given the chains in which its ends are joined."""
    if_apart, not_watched = (update >> 1 & 1) * BOTH, old & (FLAG << LANE)
    return not_watched | if_apart ^ (-asks(update) & joined)


def differs(cell: Value, lane: int) -> Value:
    """Tell whether a watched edge is open in the upper chain alone."""
    return cell & (1 | (1 | FLAG) << lane) == 1


def is_meeting(tally: Integers) -> bool:
    """Tell whether the countdown is that of the differing edges."""
    return (tally[COVERED_AT] != NOT_YET) & (tally[MET_AT] == NOT_YET)


def counted(old: int, new: int, meeting: bool, lane: int) -> int:
    """Return what one changed cell takes off the countdown."""
    if meeting:
        return int64(differs(old, lane)) - int64(differs(new, lane))
    return old >> 1 & 1


def settle(cells: Integers, tally: Integers, time: int, countdown: int, lane: int) -> None:
    """Write the clock and the countdown. If that has run out, note the time and start the next."""
    if countdown == 0 and tally[COVERED_AT] == NOT_YET:
        tally[COVERED_AT] = time
        for edge in range(len(cells)):
            countdown += int64(differs(int64(cells[edge]), lane))
    if countdown == 0:
        tally[MET_AT] = time
        countdown = NEVER
    tally[STEPS], tally[COUNTDOWN] = time, countdown


def goes_on(tally: Integers | jax.Array, end: Value, stop: Value) -> Value:
    """Tell whether a replay has more to do before its end or, with `stop`, before the meeting."""
    return (tally[STEPS] < end) & ((stop == 0) | (tally[MET_AT] == NOT_YET))
