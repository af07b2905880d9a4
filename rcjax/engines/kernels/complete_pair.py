"""Plans a block of updates for a coupled pair on the complete graph, for contraction to replay.

An update whose uniform is below p marks its edge, and any other closes it in both chains. So an
open edge is marked or, in the upper chain, pristine: not yet updated. Only marks and the updates of
such edges are planned, and the others are counted. Those edges live in slots, with `ends` and
`cells` as contraction takes them. Slots are freed between blocks.

At first the pristine edges are HIDDEN. They connect the upper chain, which therefore opens every
edge that is marked, so both halves of a cell follow the lower chain. Time is continuous, and
`listed` logs the marks. At a time fixed in advance the pristine edges are DUE to be drawn. From
then on they are LISTED in the order of their updates, time counts updates, and the cells hold the
pair. Only a spanning tree of the pristine edges needs slots.

A pair is LOST if they prove not to be connected, or if an array is full.
"""

from math import log, log1p
from typing import TypeAlias

from .cells import CLOSE, COUNTDOWN, FLAG, IF_JOINED, OPEN, SPARE_CELLS, UPPER
from .edge_table import ABSENT, Table, buckets_for, enter, find, index, random_edge
from .pristine import draw_others, enter_distinct, last_forest, scatter
from .scalars import Floats, Integers, int64
from .variates import fraction, poisson

HIDDEN, DUE, LISTED, LOST = range(4)

# In `counts`. The pristine edges are `listed[FIRST:LAST]`. While they are hidden that range is
# empty, and the clock counts the planned updates alone.
STAGE, CLOCK, SLOTS, FIRST, LAST, PLANNED = range(6)
COUNTS = 6

# In `spans`: the time for which the pristine edges have been hidden, and the sum over the edges
# of how long each was marked in that time.
ELAPSED, EXPOSURE = range(2)

# In `model`: the chances of opening if the ends are joined and if not, and when to draw.
P, P_HAT, DUE_AT = range(3)

# The arrays `ends`, `cells`, `marked` and `roster`, which lists the marked slots.
Slots: TypeAlias = tuple[Integers, Integers, Integers, Integers]

# The arrays `counts`, `spans`, `dice` and `model`.
Course: TypeAlias = tuple[Integers, Floats, Integers, Floats]


def _compact(slots: Slots, counts: Integers) -> int:
    """Free the slots whose edges are closed in the upper chain. Returns how many are marked."""
    ends, cells, marked, roster = slots
    holds_upper = counts[STAGE] == LISTED
    kept = members = 0
    for slot in range(counts[SLOTS]):
        cell = int64(cells[slot])
        is_open = cell & UPPER if holds_upper else int64(marked[slot])
        is_marked = is_open & int64(cell & FLAG == 0)
        ends[kept], cells[kept], marked[kept], roster[members] = ends[slot], cell, is_marked, kept
        kept += is_open
        members += is_marked
    for slot in range(kept, counts[SLOTS]):
        cells[slot] = marked[slot] = 0
    counts[SLOTS] = kept
    return members


def _reveal(slots: Slots, course: Course, known: Table, up: Integers) -> int:
    """Draw the pristine edges, set the clock, and load the upper chain. Returns the new stage."""
    ends, cells, _, _ = slots
    counts, spans, dice, model = course
    listed, _, _, _ = known
    n, rate, used, first = len(up), 1 - model[P], counts[SLOTS], counts[LAST]
    ever_marked = enter_distinct(known, first)
    pristine, unseen = scatter(dice, n * (n - 1) // 2 - ever_marked, rate * model[DUE_AT])
    unseen += poisson(dice, rate * (ever_marked * model[DUE_AT] - spans[EXPOSURE]))
    counts[CLOCK] += unseen
    last = first + pristine
    if last > len(listed) or used + n > len(ends):
        return LOST
    draw_others(dice, known, first, last, n)
    counts[LAST], counts[SLOTS] = last, last_forest(up, listed, first, last, ends, used)
    for slot in range(counts[SLOTS]):
        cells[slot] |= UPPER if slot < used else UPPER | FLAG
    return LISTED if counts[SLOTS] == used + n - 1 else LOST


def _comes_in_time(course: Course, wait: float, rate: float, members: int) -> bool:
    """Let continuous time pass, and tell whether the next update precedes the time that is due."""
    _, spans, _, model = course
    left = model[DUE_AT] - spans[ELAPSED]
    in_time = wait < rate * left
    span = wait / rate if in_time else left
    spans[ELAPSED] += span
    spans[EXPOSURE] += members * span
    return in_time


def _mark(slots: Slots, table: Table, edge: int, used: int, members: int) -> tuple[int, int, int]:
    """Return the edge's slot, which may be new, and the numbers of slots used and marked."""
    ends, _, marked, roster = slots
    slot = find(table, edge)
    if slot == ABSENT:
        slot, ends[used] = used, edge
        enter(table, slot)
        used += 1
    roster[members] = slot
    members += 1 - int64(marked[slot])
    marked[slot] = 1
    return slot, used, members


def _fill(
    slots: Slots,
    course: Course,
    in_slots: Table,
    pristine: Table,
    members: int,
    n: int,
    stream: Integers,
    clocks: Integers,
) -> None:
    """Plan updates until the stream or the slots are full, or the stage ends."""
    ends, _, marked, roster = slots
    counts, _, dice, model = course
    listed, _, _, _ = pristine
    stage, clock, used = counts[STAGE], counts[CLOCK], counts[SLOTS]
    first, last = counts[FIRST], counts[LAST]

    # Weights are m times the chances of one update, and also the rates in continuous time.
    m, closing = n * (n - 1) / 2, 1 - model[P]
    marking, opening = m * model[P], m * model[P_HAT]
    planned = 0
    while planned < len(stream) and used < len(ends) - SPARE_CELLS:
        closable = members + last - first
        weight, wait = marking + closing * closable, -log(fraction(dice))
        if stage == HIDDEN:
            if last == len(listed) or not _comes_in_time(course, wait, weight, members):
                stage = DUE  # with a full list, it will be LOST
                break
        elif closable == 0:  # both chains are empty, so they have met
            break
        else:  # skip a geometric number of updates
            clock += int64(wait / -log1p(-min(weight / m, 1.0)))
        clock += 1

        coin = fraction(dice) * weight
        if coin < marking or closable == 0:
            edge = random_edge(dice, n)
            if stage == HIDDEN:
                listed[last] = edge
                first = last = last + 1
            elif first < last and find(pristine, edge) >= first:
                edge = listed[first]  # the list's order is random, and says which one it is
                first += 1
            slot, used, members = _mark(slots, in_slots, edge, used, members)
            order = OPEN if coin < opening else IF_JOINED
        else:
            place, order = min(int64((coin - marking) / closing), closable - 1), CLOSE
            if place < members:
                members -= 1
                slot = int64(roster[place])
                roster[place], marked[slot] = roster[members], 0
            else:
                slot = find(in_slots, listed[first])
                first += 1
                if slot == ABSENT:  # the upper chain's clusters do not depend on this edge
                    continue
        stream[planned], clocks[planned] = slot << 2 | order, clock
        planned += 1
    counts[STAGE], counts[CLOCK], counts[SLOTS] = stage, clock, used
    counts[FIRST], counts[LAST], counts[PLANNED] = first, last, planned


def plan(
    ends: Integers,
    cells: Integers,
    marked: Integers,
    listed: Integers,
    tally: Integers,
    counts: Integers,
    spans: Floats,
    dice: Integers,
    stream: Integers,
    clocks: Integers,
    slot_links: Integers,
    slot_heads: Integers,
    list_links: Integers,
    list_heads: Integers,
    roster: Integers,
    up: Integers,
    model: Floats,
    wanted: Integers,
) -> None:
    """If a block is wanted, write its updates to the stream and the time of each to `clocks`."""
    counts[PLANNED] = 0
    if wanted[0] == 0 or counts[STAGE] == LOST:
        return
    slots, course, n = (ends, cells, marked, roster), (counts, spans, dice, model), len(up)
    members = _compact(slots, counts)
    if counts[STAGE] == DUE:
        known = (listed, list_links, list_heads, int64(len(list_heads)))
        counts[STAGE] = _reveal(slots, course, known, up)
        tally[COUNTDOWN] = n - 1  # the last pristine edge is among the tree's
    if counts[STAGE] == LOST or counts[SLOTS] >= len(ends) - SPARE_CELLS:
        counts[STAGE] = LOST
        return
    in_slots = (ends, slot_links, slot_heads, int64(len(slot_heads)))
    pristine = (listed, list_links, list_heads, buckets_for(counts[LAST] - counts[FIRST]))
    index(in_slots, 0, counts[SLOTS])
    index(pristine, counts[FIRST], counts[LAST])
    _fill(slots, course, in_slots, pristine, members, n, stream, clocks)
