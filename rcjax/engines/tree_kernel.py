"""Replays updates on a tree with at most one wired class.

The cell of an edge also stands for the vertex below it, and counts that vertex's routes: the
children through which it reaches the boundary, plus one if it is wired itself. An edge's ends are
joined without it iff both reach the boundary. Both chains are handled at once, each in its half of
the word, and the only unpredictable branch is the rare climb past the grandparent.
"""

from typing import Any

from .cells import DIFFERING, FLAG, STEPS, UNCOVERED, count_down
from .scalars import int64

ROUTE = 4  # one route; the top bit of each half stays clear to catch a carry


def _any_route(cell: int, lane: int) -> int:
    """Return bit 0 of each half whose count of routes is positive."""
    both = 1 | 1 << lane
    carry = min(lane - 1, 30)  # short of the sign bit
    routes = ((1 << carry) - ROUTE) * both
    return ((cell & routes) + routes) >> carry & both


def _climb(cells: Any, above: Any, vertex: int, sole: int, fed: int, lane: int) -> int:
    """Return the chains of `sole` in which the vertex, or one further up, has another route."""
    found = 0
    while sole:
        cell = int64(cells[vertex])
        other = _any_route(cell - (fed & sole) * ROUTE, lane) & sole
        found |= other
        sole &= cell & ~other
        vertex = int64(above[vertex])
    return found


def _spread(cells: Any, above: Any, vertex: int, changed: int, fed: int, lane: int) -> None:
    """Pass a route that the chains of `changed` have gained or lost up the tree."""
    while changed:
        rest = int64(cells[vertex]) - (fed & changed) * ROUTE
        cells[vertex] = rest + (changed & ~fed) * ROUTE
        changed &= rest & ~_any_route(rest, lane)
        vertex = int64(above[vertex])


def _replay(cells: Any, tally: Any, above: Any, stream: Any, limits: Any, lane: int) -> None:
    both = 1 | 1 << lane
    count, stop_at = limits[0], limits[1]
    start, uncovered, differing = tally[STEPS], tally[UNCOVERED], tally[DIFFERING]
    i = 0
    while i < count and differing < stop_at:
        update = int64(stream[i])
        edge = update >> 2
        if_joined, if_apart = (update & 1) * both, (update >> 1 & 1) * both
        asks = if_joined ^ if_apart
        parent = int64(above[edge])
        grandparent = int64(above[parent])
        old = int64(cells[edge])
        reaches = _any_route(old, lane)
        fed = old & reaches

        # Each `rest` is a cell without this edge's route, and each `sole` holds the chains in
        # which that route would be the only one to pass through it.
        rest = int64(cells[parent]) - fed * ROUTE
        joined = reaches & _any_route(rest, lane)
        sole = (reaches ^ joined) & rest
        next_rest = int64(cells[grandparent]) - (fed & sole) * ROUTE
        found = sole & _any_route(next_rest, lane)
        next_sole = (sole ^ found) & next_rest
        now = if_apart ^ (asks & (joined | found))
        if next_sole & (asks | (now ^ fed)):
            beyond = int64(above[grandparent])
            now ^= asks & _climb(cells, above, beyond, next_sole & asks, fed, lane)
            _spread(cells, above, beyond, next_sole & (now ^ fed), fed, lane)

        new = old & ~(both | FLAG) | now
        cells[grandparent] = next_rest + (now & sole) * ROUTE
        cells[parent] = rest + (now & reaches) * ROUTE
        cells[edge] = new
        i += 1
        uncovered, differing = count_down(tally, start + i, uncovered, differing, old, new, lane)
    tally[STEPS], tally[UNCOVERED], tally[DIFFERING] = start + i, uncovered, differing


def replay_narrow(cells: Any, tally: Any, above: Any, stream: Any, limits: Any) -> None:
    """Replay on cells of 16 bits."""
    _replay(cells, tally, above, stream, limits, 8)


def replay_wide(cells: Any, tally: Any, above: Any, stream: Any, limits: Any) -> None:
    """Replay on cells of 64 bits, which can count any number of children."""
    _replay(cells, tally, above, stream, limits, 32)
