"""The formats that both engines share: updates, the cell of an edge, and a pair's tally.

An update is `edge << 2 | order`. Edge number m is a spare, and closing it does nothing.

A cell holds both chains of a pair: the upper one in its low half and the lower one in its high
half, `lane` bits further up. A single chain is a pair of equal ones. Within a half, bit 0 says that
the edge is open, bit 1 is a flag, and the rest belongs to the kernel.
"""

from typing import Any

# An order's two bits say whether to open the edge if its ends are joined without it, and if not.
CLOSE, IF_JOINED, IF_APART, OPEN = range(4)

# In the low half the flag marks a watched edge that has differed from the start and has not been
# updated. In the high half it marks an edge that is not watched.
FLAG = 2

STEPS, UNCOVERED, DIFFERING, COVERED_AT, MET_AT, HORIZON = range(6)
NOT_YET = -1
NEVER = 1 << 40  # replaces a countdown that has run out, so that it cannot do so again


def differs(cell: Any, lane: int) -> Any:
    """Tell whether a watched edge is open in the upper chain alone."""
    return cell & (1 | (1 | FLAG) << lane) == 1


def count_down(
    tally: Any, time: int, uncovered: int, differing: int, old: int, new: int, lane: int
) -> tuple[int, int]:
    """Account for one changed cell, and note the time when a countdown runs out."""
    uncovered -= old >> 1 & 1
    differing += differs(new, lane) - differs(old, lane)
    if uncovered == 0:
        tally[COVERED_AT] = time
        uncovered = NEVER
    if differing == 0:
        tally[MET_AT] = time
        differing = NEVER
    return uncovered, differing
