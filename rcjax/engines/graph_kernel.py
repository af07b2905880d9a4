"""Replays updates on any graph.

The stream is known in advance, and so are the edges that the next block of updates cannot close.
Large clusters of those edges are marked as anchors before the block. Two vertices of one anchor are
joined, and a search ends as soon as both of its sides touch one, so on an expander it takes a few
steps instead of √n. Opening or closing an edge costs nothing. The length of a block, the horizon,
follows the work observed; it and the anchors affect speed alone.
"""

from typing import Any

from .cells import DIFFERING, FLAG, HORIZON, OPEN, STEPS, UNCOVERED, count_down
from .scalars import int64
from .search import (
    BOTH,
    FIRST_ANCHOR,
    FRAGILE,
    LANE,
    LOWER,
    NO_MORE_ANCHORS,
    UPPER,
    flood,
    search,
    unmark,
)

_SEEDS = 16  # attempts to find a large cluster, per chain and block
_LEAST_ANCHOR = 24  # vertices


def _plant(
    graph: Any, ends: Any, stream: Any, start: int, stop: int, chain: int, bit: int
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


def _anchor(graph: Any, ends: Any, stream: Any, start: int, stop: int) -> tuple[int, int, int]:
    """Mark a block's anchors. Returns the bits of the lower chain's and of all, and the hits."""
    cells = graph[0]
    for i in range(start, stop):
        update = int64(stream[i])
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


def replay(
    cells: Any,
    tally: Any,
    marks: Any,
    queue: Any,
    ends: Any,
    first: Any,
    arcs: Any,
    stream: Any,
    limits: Any,
) -> None:
    """Replay the stream. The marks are clear before and after."""
    graph = (cells, marks, queue, first, arcs)
    edges = len(cells)
    count, stop_at = limits[0], limits[1]
    start, uncovered, differing = tally[STEPS], tally[UNCOVERED], tally[DIFFERING]
    horizon = tally[HORIZON] if 64 * count >= edges else 0  # a short stream cannot repay a flood
    i = 0
    while i < count and differing < stop_at:
        begin, end = i, count
        lower_anchors = all_anchors = hits = work = 0
        if horizon:
            end = i + (count - i) // max((count - i + horizon // 2) // horizon, 1)
            lower_anchors, all_anchors, hits = _anchor(graph, ends, stream, begin, end)

        while i < end and differing < stop_at:
            update = int64(stream[i])
            edge = update >> 2
            old = int64(cells[edge])
            new = old & FLAG << LANE | (update >> 1 & 1) * BOTH
            if (update ^ update >> 1) & 1:
                u, v = int64(ends[2 * edge]), int64(ends[2 * edge + 1])
                if marks[u] & marks[v] & lower_anchors or u == v:
                    new ^= BOTH
                elif work > 4 * edges:
                    break
                else:
                    cells[edge] = 0
                    joined, scanned = search(graph, u, v, lower_anchors, all_anchors)
                    new ^= joined
                    work += scanned
            cells[edge] = new
            i += 1
            uncovered, differing = count_down(
                tally, start + i, uncovered, differing, old, new, LANE
            )

        if horizon:
            for skipped in range(i, end):
                cells[stream[skipped] >> 2] &= ~FRAGILE
            for vertex in range(len(marks) if all_anchors else 0):
                marks[vertex] = 0
        horizon = _next_horizon(horizon, i - begin, work, hits, edges)
    tally[STEPS], tally[UNCOVERED], tally[DIFFERING] = start + i, uncovered, differing
    tally[HORIZON] = horizon
