"""Replays updates on any graph by searching from both ends of each edge that is asked about.

That is the quickest way while few updates ask or clusters are small, and it costs nothing up front.
Once it proves dearer than contraction would be, it leaves the rest of the stream to that.

Arcs `first[x]` to `first[x + 1]` leave vertex x, and `arcs` holds each one's far end and edge. A
vertex's mark says which side of the current search has reached it.
"""

from typing import TypeAlias

from .cells import (
    BOTH,
    COUNTDOWN,
    END,
    LANE,
    LOWER,
    MAY_LEAVE,
    ORIGIN,
    STEPS,
    STOP,
    UPPER,
    asks,
    counted,
    goes_on,
    is_meeting,
    obeyed,
    settle,
)
from .entries import halves
from .scalars import Integers, int64

# The arrays `cells`, `marks`, `queue`, `first` and `arcs`.
Arrays: TypeAlias = tuple[Integers, Integers, Integers, Integers, Integers]

_SIDES = 3  # the marks 1 and 2
_DISAGREEMENT = 4  # among the marks that a side has seen: an edge on which the chains differ

# What contraction costs beyond the searches, in arcs scanned.
_CONTRACTION_PER_CALL, _CONTRACTION_PER_VERTEX = 100, 2
_CONTRACTION_PER_SEARCH, _CONTRACTION_PER_CHANGE = 4, 5
_MOST_TRUST = 32  # its cost up front, over the least saving that must be seen before leaving


def _degree(first: Integers, vertex: int) -> int:
    return int64(first[vertex + 1]) - int64(first[vertex])


def _expand(graph: Arrays, vertex: int, tail: int, chain: int, side: int) -> tuple[int, int]:
    """Mark and queue the neighbours across one chain's open edges, without branching.

    Returns the queue's new tail, and the union of those neighbours' marks.
    """
    cells, marks, queue, first, arcs = graph
    seen = differing = 0
    arc, last = int64(first[vertex]), int64(first[vertex + 1])
    while arc < last:
        neighbour = int64(arcs[2 * arc])
        cell = int64(cells[arcs[2 * arc + 1]])
        mark = int64(marks[neighbour])
        passable = -int64(cell & chain != 0)
        fresh = passable & side & ~mark
        seen |= mark & passable
        differing |= cell ^ (cell >> LANE)
        marks[neighbour] = mark | fresh
        queue[tail] = neighbour
        tail += int64(fresh != 0)
        arc += 1
    return tail, seen | (differing & 1) * _DISAGREEMENT


def _search(graph: Arrays, u: int, v: int) -> tuple[int, int]:
    """Return the chains in which two vertices are joined, and the number of arcs scanned.

    The search always extends the side that has cost less. It starts in the lower chain, since what
    is joined there is joined above, and goes on in the upper one only if that can differ.
    """
    _, marks, queue, first, _ = graph
    half = len(queue) // 2
    marks[u] |= 1
    marks[v] |= 2
    queue[0], queue[half] = u, v
    side, head, tail, seen, due = 1, 0, 1, int64(marks[u]), _degree(first, u)
    far_head, far_tail, far_seen, far_due = half, half + 1, int64(marks[v]), _degree(first, v)
    chain, joined, work = LOWER, BOTH, 0
    while not seen & far_seen & _SIDES:
        if head == tail:
            if chain == UPPER or not seen & _DISAGREEMENT:
                joined = 0
                break
            chain = joined = UPPER
            head, far_head = (side - 1) * half, (2 - side) * half
            continue
        if due > far_due:
            side, head, tail, far_head, far_tail = _SIDES - side, far_head, far_tail, head, tail
            seen, due, far_seen, far_due = far_seen, far_due, seen, due
        vertex = int64(queue[head])
        tail, found = _expand(graph, vertex, tail, chain, side)
        seen |= found
        head += 1
        work += _degree(first, vertex)
        # Charging for the next vertex in advance leaves a hub alone until it has to be scanned.
        due += _degree(first, int64(queue[min(head, tail - 1)]))
    last, far_last = min(tail, far_tail) - 1, max(tail, far_tail) - 1
    for k in range(max(last, far_last - half) + 1):  # one loop is one mispredicted branch
        marks[queue[min(k, last)]] = 0
        marks[queue[min(half + k, far_last)]] = 0
    return joined, work


def _run_certain(
    cells: Integers, stream: Integers, i: int, end: int, countdown: int, meeting: bool
) -> tuple[int, int, int]:
    """Apply updates from i on, until the end, the countdown's end, or one that asks.

    Returns the position reached, the countdown, and about how many cells have changed: the last
    update stands for all, since counting would slow the loop.
    """
    first, old, new = i, 0, 0
    while i < end and countdown:
        update = int64(stream[i])
        if asks(update):
            break
        old = int64(cells[update >> 2])
        new = obeyed(old, update, BOTH)
        cells[update >> 2] = new
        countdown -= counted(old, new, meeting, LANE)
        i += 1
    return i, countdown, (i - first) * int64(new != old)


def _run(
    graph: Arrays, ends: Integers, stream: Integers, tally: Integers, limits: Integers, saving: int
) -> tuple[bool, int]:
    """Apply updates until the end, the countdown's end, or the moment to leave.

    `saving` is what contraction would have saved so far. Returns whether to leave, and that sum.
    """
    cells, marks, _, _, _ = graph
    i, end = tally[STEPS] - limits[ORIGIN], limits[END] - limits[ORIGIN]
    up_front = _CONTRACTION_PER_VERTEX * len(marks) + len(cells) // 4 + _CONTRACTION_PER_CALL
    may_leave, trust = limits[MAY_LEAVE] != 0, 1
    countdown, meeting, leaves = tally[COUNTDOWN], is_meeting(tally), False
    while not leaves:
        if meeting:  # spelt out twice, so that the compiler makes a loop for each
            i, countdown, changes = _run_certain(cells, stream, i, end, countdown, True)
        else:
            i, countdown, changes = _run_certain(cells, stream, i, end, countdown, False)
        if i == end or countdown == 0:
            break
        update = int64(stream[i])
        edge = update >> 2
        old, cells[edge] = int64(cells[edge]), 0
        u, v = halves(ends[edge])
        joined, scanned = _search(graph, int64(u), int64(v))
        cells[edge] = new = obeyed(old, update, joined)
        countdown -= counted(old, new, meeting, LANE)
        i += 1
        saving += scanned - _CONTRACTION_PER_SEARCH - changes * _CONTRACTION_PER_CHANGE
        leaves = saving * trust > up_front and saving * (end - i) > up_front * i and may_leave
        trust = min(2 * trust, _MOST_TRUST)  # one dear search may be chance
    settle(cells, tally, limits[ORIGIN] + i, countdown, LANE)
    return leaves, saving


def replay(
    cells: Integers,
    tally: Integers,
    marks: Integers,
    queue: Integers,
    ends: Integers,
    first: Integers,
    arcs: Integers,
    stream: Integers,
    limits: Integers,
) -> None:
    """Replay the stream, or its beginning. The marks are clear before and after."""
    graph, leaves, saving = (cells, marks, queue, first, arcs), False, 0
    while not leaves and goes_on(tally, limits[END], limits[STOP]):
        leaves, saving = _run(graph, ends, stream, tally, limits, saving)
