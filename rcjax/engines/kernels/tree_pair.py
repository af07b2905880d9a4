"""Replays updates on a tree with at most one wired class.

The cell of an edge also stands for the vertex below it, and counts that vertex's routes: the
children through which it reaches the boundary, plus one if it is wired itself. An edge's ends are
joined without it iff both reach the boundary. Both chains are handled at once, each in its half of
the word, and the only unpredictable branch is the rare climb past the parent.
"""

from .cells import (
    COUNTDOWN,
    END,
    FLAG,
    MEMO,
    ORIGIN,
    SPARE_CELLS,
    STAMP,
    STEPS,
    STOP,
    counted,
    goes_on,
    is_meeting,
    settle,
)
from .scalars import ON_GPU, Integers, int64

ROUTE = 4


def _carry(lane: int) -> int:
    return min(lane - 1, 30)  # the top bit of a half, but short of the sign bit


def no_routes(lane: int) -> int:
    """Return the half of a cell with no routes. One more carries into its top bit."""
    return (1 << _carry(lane)) - ROUTE


def _climb(cells: Integers, above: Integers, vertex: int, sole: int, fed: int, lane: int) -> int:
    """Return the chains of `sole` in which the vertex, or one further up, has another route."""
    found = 0
    while sole:
        rest = int64(cells[vertex]) - (fed & sole) * ROUTE
        other = sole & rest >> _carry(lane)
        found |= other
        sole = (sole ^ other) & rest
        vertex = int64(above[vertex])
    return found


def _spread(
    cells: Integers, above: Integers, vertex: int, changed: int, fed: int, lane: int
) -> None:
    """Pass a route that the chains of `changed` have gained or lost up the tree."""
    while changed:
        rest = int64(cells[vertex]) - (fed & changed) * ROUTE
        cells[vertex] = rest + (changed & ~fed) * ROUTE
        changed &= rest & ~(rest >> _carry(lane))
        vertex = int64(above[vertex])


def _run(
    cells: Integers,
    above: Integers,
    stream: Integers,
    i: int,
    end: int,
    countdown: int,
    meeting: bool,
    lane: int,
) -> tuple[int, int]:
    """Apply the updates from i on, until the end or until the countdown runs out."""
    both, carry = 1 | 1 << lane, _carry(lane)
    coming = int64(stream[i])
    coming_parent = int64(above[coming >> 2])
    while i < end and countdown:
        if ON_GPU:
            update = int64(stream[i])
            parent = int64(above[update >> 2])
        else:  # reading one update ahead hides two cache misses behind a mispredicted branch
            update, parent = coming, coming_parent
            coming = int64(stream[min(i + 1, end - 1)])
            coming_parent = int64(above[coming >> 2])
        edge = update >> 2
        if_apart = (update >> 1 & 1) * both
        asks = (update & 1) * both ^ if_apart
        old = int64(cells[edge])
        reaches = old >> carry & both
        fed = old & reaches

        # `rest` is the parent without this edge's route, and `sole` holds the chains in which that
        # route would be the only one to pass through the parent and on upwards.
        rest = int64(cells[parent]) - fed * ROUTE
        joined = reaches & rest >> carry
        sole = (reaches ^ joined) & rest
        now = if_apart ^ (asks & joined)
        if sole & (asks | (now ^ fed)):
            grandparent = int64(above[parent])
            now ^= asks & _climb(cells, above, grandparent, sole & asks, fed, lane)
            _spread(cells, above, grandparent, sole & (now ^ fed), fed, lane)

        new = old & ~(both | FLAG) | now
        if not ON_GPU or new != old:
            if not ON_GPU or now & reaches != fed:
                cells[parent] = rest + (now & reaches) * ROUTE
            cells[edge] = new
            countdown -= counted(old, new, meeting, lane)
        i += 1
    return i, countdown


def _recount(cells: Integers, above: Integers, wired: Integers, lane: int) -> None:
    """Count the routes afresh, by passing one up from each wired vertex."""
    both = 1 | 1 << lane
    for cell in range(len(cells)):
        cells[cell] = int64(cells[cell]) & both * (1 | FLAG) | both * no_routes(lane)
    for cell in range(len(cells) - SPARE_CELLS, len(cells)):
        cells[cell] = both * no_routes(lane)
    for cell in range(len(cells)):
        if wired[cell]:
            _spread(cells, above, cell, both, 0, lane)


def _replay(
    cells: Integers,
    tally: Integers,
    above: Integers,
    wired: Integers,
    stream: Integers,
    limits: Integers,
    lane: int,
) -> None:
    if tally[MEMO] != limits[STAMP]:  # the routes are another boundary's, or unknown
        _recount(cells, above, wired, lane)
        tally[MEMO] = limits[STAMP]
    start, count = limits[ORIGIN], limits[END] - limits[ORIGIN]
    while goes_on(tally, limits[END], limits[STOP]):
        i, countdown = tally[STEPS] - start, tally[COUNTDOWN]
        if is_meeting(tally):  # spelt out twice, so that the compiler makes a loop for each
            i, countdown = _run(cells, above, stream, i, count, countdown, True, lane)
        else:
            i, countdown = _run(cells, above, stream, i, count, countdown, False, lane)
        settle(cells, tally, start + i, countdown, lane)


def replay_narrow(
    cells: Integers,
    tally: Integers,
    above: Integers,
    wired: Integers,
    stream: Integers,
    limits: Integers,
) -> None:
    """Replay on cells of 16 bits."""
    _replay(cells, tally, above, wired, stream, limits, 8)


def replay_wide(
    cells: Integers,
    tally: Integers,
    above: Integers,
    wired: Integers,
    stream: Integers,
    limits: Integers,
) -> None:
    """Replay on cells of 64 bits, which can count any number of children."""
    _replay(cells, tally, above, wired, stream, limits, 32)
