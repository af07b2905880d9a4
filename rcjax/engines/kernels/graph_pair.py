"""Replays updates on any graph.

The stream is known in advance, and so are the edges that the next block of updates cannot close.
Large clusters of those edges are marked as anchors before the block. Two vertices of one anchor are
joined, and a search ends as soon as both of its sides touch one, so on an expander it takes a few
steps instead of √n. Opening or closing an edge costs nothing. The length of a block, the horizon,
follows the work observed; it and the anchors affect speed alone.
"""

from .cells import COUNTDOWN, FLAG, MEMO, OPEN, STEPS, counted, goes_on, is_meeting, settle
from .scalars import Integers, int64, uint64
from .search import (
    BOTH,
    FIRST_ANCHOR,
    FRAGILE,
    LANE,
    LOWER,
    NO_MORE_ANCHORS,
    UPPER,
    Arrays,
    flood,
    search,
    unmark,
)

_SEEDS = 16  # attempts to find a large cluster, per chain and block
_LEAST_ANCHOR = 24  # vertices
_LEAST_EDGES = 256  # the seeds alone cost as much as flooding a graph of this size


def _plant(
    graph: Arrays, ends: Integers, stream: Integers, start: int, stop: int, chain: int, bit: int
) -> tuple[int, int]:
    """Flood from the ends of some of the block's edges, with anchor bits from `bit` upwards.

    Returns the next free bit, and the number of seeds that lie in an anchor.
    """
    marks, own, hits = graph[1], -bit, 0
    for attempt in range(_SEEDS):
        edge = int64(stream[start + (stop - start) * attempt // _SEEDS]) >> 2
        seed = int64(ends[2 * edge + attempt % 2])
        if not marks[seed] & own and bit < NO_MORE_ANCHORS:
            size = flood(graph, seed, chain, bit)
            if size < _LEAST_ANCHOR:
                unmark(graph, 0, size, bit)
            else:
                bit *= 2
        hits += int64(marks[seed] & own != 0)
    return bit, hits


def _anchor(
    graph: Arrays, ends: Integers, stream: Integers, start: int, stop: int
) -> tuple[int, int, int]:
    """Mark a block's anchors. Returns the bits of the lower chain's and of all, and the hits."""
    cells = graph[0]
    for i in range(start, stop):
        update = int64(stream[uint64(i)])
        cells[update >> 2] |= FRAGILE * int64(update & OPEN != OPEN)
    bit, hits = _plant(graph, ends, stream, start, stop, LOWER, FIRST_ANCHOR)
    lower_anchors = bit - FIRST_ANCHOR
    if 4 * hits < _SEEDS:  # otherwise the lower chain's anchors serve the upper one well enough
        bit, hits = _plant(graph, ends, stream, start, stop, UPPER, bit)
    return lower_anchors, bit - FIRST_ANCHOR, hits


def _next_horizon(horizon: int, done: int, work: int, hits: int, edges: int) -> int:
    """Balance searching against flooding, which scans up to two arcs per edge. 0 means off."""
    if work > 4 * edges:
        return done if 2 * done < edges else 0
    if horizon == 0 or (hits == 0 and horizon > edges):
        return 0
    if work > edges and 2 * hits > _SEEDS:
        return horizon - horizon // 4
    return min(max(horizon, 2 * done if 8 * work < edges else done + done // 4 + 1), 2 * edges)


def _run_certain(
    graph: Arrays,
    ends: Integers,
    stream: Integers,
    i: int,
    end: int,
    countdown: int,
    meeting: bool,
    anchors: int,
) -> tuple[int, int]:
    """Apply updates from i on, until the end, the countdown's end, or one that needs a search."""
    cells, marks = graph[0], graph[1]
    while i < end and countdown:
        update = int64(stream[uint64(i)])
        edge = update >> 2
        asks = (update ^ update >> 1) & 1
        if asks and not marks[ends[2 * edge]] & marks[ends[2 * edge + 1]] & anchors:
            break
        old = int64(cells[edge])
        new = old & FLAG << LANE | (update & 1) * BOTH
        cells[edge] = new
        countdown -= counted(old, new, meeting, LANE)
        i += 1
    return i, countdown


def _run(
    graph: Arrays,
    ends: Integers,
    stream: Integers,
    i: int,
    end: int,
    tally: Integers,
    anchors: tuple[int, int],
    allowance: int,
) -> tuple[int, int, int]:
    """Apply updates from i on, until the end, the countdown's end, or the allowance's.

    Returns the position reached, the countdown, and the arcs scanned.
    """
    cells, countdown, meeting, work = graph[0], tally[COUNTDOWN], is_meeting(tally), 0
    lower_anchors, all_anchors = anchors
    while work <= allowance:
        if meeting:  # spelt out twice, so that the compiler makes a loop for each
            i, countdown = _run_certain(graph, ends, stream, i, end, countdown, True, lower_anchors)
        else:
            i, countdown = _run_certain(
                graph, ends, stream, i, end, countdown, False, lower_anchors
            )
        if i == end or countdown == 0:
            break
        update = int64(stream[uint64(i)])
        edge = update >> 2
        old, cells[edge] = int64(cells[edge]), 0
        u, v = int64(ends[2 * edge]), int64(ends[2 * edge + 1])
        joined, scanned = search(graph, u, v, lower_anchors, all_anchors)
        new = old & FLAG << LANE | (update >> 1 & 1) * BOTH ^ joined
        cells[edge] = new
        countdown -= counted(old, new, meeting, LANE)
        i, work = i + 1, work + scanned
    return i, countdown, work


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
    """Replay the stream. The marks are clear before and after."""
    graph = (cells, marks, queue, first, arcs)
    edges = max(len(cells), _LEAST_EDGES)
    start, count, stop = tally[STEPS], limits[0], limits[1]
    # A short stream cannot repay a flood.
    horizon = max(tally[MEMO], 0) if 64 * count >= edges else 0
    while goes_on(tally, start + count, stop):
        i = begin = tally[STEPS] - start
        end, lower_anchors, all_anchors, hits, work = count, 0, 0, 0, 0
        if horizon:
            end = i + (count - i) // max((count - i + horizon // 2) // horizon, 1)
            lower_anchors, all_anchors, hits = _anchor(graph, ends, stream, begin, end)

        while goes_on(tally, start + end, stop) and work <= 4 * edges:
            i, countdown, scanned = _run(
                graph, ends, stream, i, end, tally, (lower_anchors, all_anchors), 4 * edges - work
            )
            settle(cells, tally, start + i, countdown, LANE)
            work += scanned

        if horizon:
            for skipped in range(i, end):
                cells[stream[skipped] >> 2] &= ~FRAGILE
            for vertex in range(len(marks) if all_anchors else 0):
                marks[vertex] = 0
        horizon = _next_horizon(horizon, i - begin, work, hits, edges)
    tally[MEMO] = horizon
