"""Replays updates on any graph by recursive contraction, at a cost that hardly grows with it.

The edges of a block of updates are known in advance, although the outcomes are not. So:

1. Contract the open edges that the block leaves alone.
2. Settle each update whose edge has become a loop, or has an end that no other edge touches.
3. Renumber what is left, cut it into two blocks, and recurse.

A block is a list of entries: its updates, then the untouched edges on which the chains differ.
Where those are many, the chains are solved one at a time. An entry has a word, with
the update in its low half and the update's number in its high half, and its two ends in one
number. Lists are stacked in `words` and `ends`. The recursion works on a copy of the edges'
states and only notes each answer. One more pass then applies the answers and keeps the clocks.
"""

from typing import TypeAlias

from .cells import (
    BOTH,
    COUNTDOWN,
    END,
    LANE,
    OPEN,
    ORIGIN,
    STEPS,
    STOP,
    counted,
    goes_on,
    is_meeting,
    obeyed,
    settle,
)
from .entries import CHAINS, edge_of, halves, join, number_of
from .leaves import MOST_ENTRIES, solve_leaf
from .scalars import ON_GPU, Integers, int64, prefetch
from .union_find import flatten, unite

# The arrays `states`, `answers`, `words`, `ends`, `up`, `names`, `picked` and `busy`.
Work: TypeAlias = tuple[Integers, ...]

_WAYS = 2
_UPDATES_PER_CARRIED = 4  # with fewer, solving the chains apart is cheaper
_DIFFERING = 1  # the state of an edge that is open in the upper chain alone
_TOUCHED, _SELECTED = 4, 8  # in a state: by the block being reduced, and by the outermost one
_LONE = -1  # in place of a vertex's new name

# A frame of the recursion. Its parts run through the upper chain, the lower, or both at once.
_START, _UPDATES, _ENTRIES, _VERTICES, _PART, _LAST_PART, _FRAME = range(7)
_PICKED = 512
_AHEAD = 24  # entries, whose places in a large graph are fetched into the cache meanwhile


def sizes(cells: int) -> tuple[int, int, int, int]:
    """Return the most updates in a block, and the lengths of `words`, `picked` and `frames`."""
    block = 3 * cells // 4 + 1
    depth = block.bit_length() + 4
    # At worst two lists of 5/4 blocks are followed by lists that halve from a quarter of a block.
    return block, 3 * block + 2 * depth + 8 + _AHEAD, min(_PICKED, 2 * cells), _FRAME * depth


def _changes(update: int, state: int, chains: int, touched: int) -> int:
    """Tell whether an update may change its edge in these chains."""
    # Four bits for each order: the one state that it leaves alone, or 15 if there is none.
    unmoved = (chains << 12 | 0x0FF0) >> (4 * (update & OPEN)) & 15
    return int64(state & (chains | touched) != unmoved)


def _select(
    states: Integers, moves: Integers, stream: Integers, i: int, end: int
) -> tuple[int, int]:
    """List the positions from i on whose updates may change anything, as many as fit.

    Returns their number and the position reached.
    """
    count, room = 0, len(moves) - 1
    while i < end and count < room:
        prefetch(states, int64(stream[min(i + _AHEAD, end - 1)]) >> 2)
        update = int64(stream[i])
        state = int64(states[update >> 2])
        changes = _changes(update, state, CHAINS, _SELECTED)
        if changes or not ON_GPU:
            states[update >> 2] = state | changes * _SELECTED
            moves[count] = i
            count += changes
        i += 1
    return count, i


def _append(work: Work, word: int, pair: int, stop: int, counts: int) -> int:
    """Put an update at the new list's end, where it stays if it counts. Returns the new end."""
    states, _, words, ends, _, _, _, _ = work
    states[edge_of(word)] |= counts * _TOUCHED
    words[stop], ends[stop] = word, pair
    return stop + counts


def _unite_ends(up: Integers, pair: int) -> None:
    u, v = halves(pair)
    unite(up, u, v)


def _prefetch_ends(of_vertices: Integers, pair: int) -> None:
    u, v = halves(pair)
    prefetch(of_vertices, u)
    prefetch(of_vertices, v)


def _contract(
    work: Work, source: Integers, first: int, last: int, whole: bool, chains: int, stop: int
) -> int:
    """Unite the ends of the untouched open edges, and append those on which the chains differ.

    The edges are those of a list, or of the `whole` graph. Returns the new end of the new list.
    """
    states, _, words, ends, up, _, picked, _ = work
    half = len(picked) // 2
    for base in range(first, last, half):
        opened, carried = 0, half
        for k in range(base, min(base + half, last)):
            state = int64(states[k if whole else edge_of(words[k])]) & (chains | _TOUCHED)
            if not ON_GPU:  # picking the edges out first spares a CPU the branch
                picked[opened] = k
                opened += int64(state == chains)
            elif state == chains:
                _unite_ends(up, source[k])
            if chains == CHAINS:
                picked[carried] = k
                carried += int64(state == _DIFFERING)
        for j in range(opened):
            _unite_ends(up, source[picked[j]])
        for j in range(half, carried):
            k = int64(picked[j])
            words[stop], ends[stop] = k << 2 if whole else words[k], source[k]
            stop += 1
    return stop


def _mark_if(busy: Integers, vertex: int, wanted: bool) -> None:
    """A vertex's place is its number plus one, so that a CPU can store to 0 and not branch."""
    if wanted or not ON_GPU:
        busy[(int64(vertex) + 1) * int64(wanted)] = 1


def _rename(work: Work, start: int, stop: int, vertices: int) -> int:
    """Move a list's ends to their roots, and name the roots that have two edges or more.

    Each root first notes one of its edges, and then learns of any other. Counting instead would
    make each entry wait for the one before. A CPU ignores loops by moving them to a spare vertex.
    """
    _, _, words, ends, up, names, _, busy = work
    flatten(up, vertices)
    for k in range(start, stop):
        _prefetch_ends(up, ends[k + _AHEAD])
        u, v = halves(ends[k])
        r, s = int64(up[u]), int64(up[v])
        ends[k] = pair = join(r, s) if r != s or ON_GPU else join(vertices, vertices)
        if r != s or not ON_GPU:
            r, s = halves(pair)
            names[r] = names[s] = edge_of(words[k])
    for k in range(start, stop):
        _prefetch_ends(names, ends[k + _AHEAD])
        r, s = halves(ends[k])
        if r != s or not ON_GPU:
            edge = edge_of(words[k])
            _mark_if(busy, r, names[r] != edge)
            _mark_if(busy, s, names[s] != edge)
    named = 0
    for vertex in range(vertices):
        is_busy = int64(busy[vertex + 1])
        names[vertex] = named if is_busy else _LONE
        named += is_busy
    return named


def _keep(work: Work, word: int, k: int, stop: int) -> tuple[int, int]:
    """Move entry k to `stop` under its new names. Returns whether it stays, and if it is a loop."""
    _, _, words, ends, _, names, _, _ = work
    r, s = halves(ends[k])
    u, v = int64(names[r]), int64(names[s])
    stays = int64(r != s) & int64(u | v >= 0)
    if stays or not ON_GPU:
        words[stop], ends[stop] = word, join(u, v)
    return stays, int64(r == s)


def _prune(work: Work, start: int, middle: int, last: int, chains: int) -> tuple[int, int]:
    """Settle the updates that need no more thought, and return the updates and entries left."""
    states, answers, words, ends, _, names, _, _ = work
    stop = start
    for k in range(start, middle):
        prefetch(states, edge_of(words[k + _AHEAD]))
        _prefetch_ends(names, ends[k + _AHEAD])
        word = words[k]
        stays, is_loop = _keep(work, word, k, stop)
        stop += stays
        state = int64(states[edge_of(word)]) & CHAINS
        if not (ON_GPU and stays):
            opens = (word if is_loop else word >> 1) & 1
            state ^= (state ^ -opens) & chains & (stays - 1)
            answers[number_of(word)] |= chains & -is_loop
        states[edge_of(word)] = state
    updates = stop - start
    for k in range(middle, last):
        stop += _keep(work, words[k], k, stop)[0]
    return updates, stop - start


def _push(
    frames: Integers, top: int, start: int, updates: int, entries: int, vertices: int, chains: int
) -> None:
    apart = chains == CHAINS and _UPDATES_PER_CARRIED * (entries - updates) > updates
    frames[top + _START], frames[top + _UPDATES] = start, updates
    frames[top + _ENTRIES], frames[top + _VERTICES] = entries, vertices
    frames[top + _PART] = 0 if apart else (chains - 1) * _WAYS
    frames[top + _LAST_PART] = (2 if apart else chains) * _WAYS


def _solve(
    work: Work,
    frames: Integers,
    masks: Integers,
    pairs: Integers,
    stream: Integers,
    moves: Integers,
) -> None:
    """Answer the moves, which are the outermost frame's updates. Its edges are the graph's."""
    states, answers, words, ends, up, _, _, busy = work
    top = 0
    while top >= 0:
        part, begin, updates = frames[top + _PART], frames[top + _START], frames[top + _UPDATES]
        if part == frames[top + _LAST_PART]:
            top -= _FRAME
            continue
        chains, share, vertices = part // _WAYS + 1, part % _WAYS, frames[top + _VERTICES]
        for vertex in range(vertices):
            up[vertex], busy[vertex + 1] = vertex, 0
        if top:
            frames[top + _PART] += 1
            first, last = begin + updates * share // _WAYS, begin + updates * (share + 1) // _WAYS
            start = stop = begin + frames[top + _ENTRIES]
            for k in range(first, last):
                prefetch(states, edge_of(words[k + _AHEAD]))
                stop = _append(work, words[k], ends[k], stop, 1)
            middle = stop
            for side in range(2):  # the entries before the part, and those after it
                low, high = (last, start) if side else (begin, first)
                stop = _contract(work, ends, low, high, False, chains, stop)
        else:
            frames[_PART] += _WAYS
            start = middle = 0
            for k in range(updates):
                soon = int64(stream[moves[min(k + _AHEAD, updates - 1)]]) >> 2
                prefetch(states, soon)
                prefetch(pairs, soon)
                update = int64(stream[moves[k]])
                changes = 1
                if chains != CHAINS:  # a move may leave one of the chains as it is
                    changes = _changes(update, int64(states[update >> 2]), chains, _TOUCHED)
                if changes or not ON_GPU:
                    middle = _append(work, join(update, k), pairs[update >> 2], middle, changes)
            stop = _contract(work, pairs, 0, len(pairs), True, chains, middle)
        vertices = _rename(work, start, stop, vertices)
        updates, entries = _prune(work, start, middle, stop, chains)
        if updates and max(entries, vertices) > MOST_ENTRIES:
            top += _FRAME
            _push(frames, top, start, updates, entries, vertices, chains)
        elif updates:
            solve_leaf(states, answers, words, ends, masks, start, updates, entries, chains)


def _copy_states(cells: Integers, states: Integers) -> int:
    """Copy the edges' states, and return how many differ."""
    differing = 0
    for edge in range(len(cells)):
        cell = int64(cells[edge])
        states[edge] = state = cell & 1 | cell >> (LANE - 1) & 2
        differing += int64(state == _DIFFERING)
    return differing


def _apply(
    cells: Integers,
    stream: Integers,
    moves: Integers,
    answers: Integers,
    k: int,
    count: int,
    countdown: int,
    meeting: bool,
) -> tuple[int, int]:
    """Apply moves from k on, until the last or the countdown's end. Returns k and the countdown."""
    while k < count and countdown:
        prefetch(cells, int64(stream[moves[min(k + _AHEAD, count - 1)]]) >> 2)
        update, answer = int64(stream[moves[k]]), int64(answers[k])
        old = int64(cells[update >> 2])
        new = obeyed(old, update, (answer | answer << (LANE - 1)) & BOTH)
        cells[update >> 2] = new
        countdown -= counted(old, new, meeting, LANE)
        k += 1
    return k, countdown


def replay(
    cells: Integers,
    tally: Integers,
    states: Integers,
    answers: Integers,
    words: Integers,
    ends: Integers,
    up: Integers,
    names: Integers,
    picked: Integers,
    busy: Integers,
    moves: Integers,
    frames: Integers,
    masks: Integers,
    pairs: Integers,
    stream: Integers,
    limits: Integers,
) -> None:
    """Replay what is left of the stream. `pairs` holds each edge's two ends in one number."""
    work = (states, answers, words, ends, up, names, picked, busy)
    origin = limits[ORIGIN]
    while goes_on(tally, limits[END], limits[STOP]):
        differing = _copy_states(cells, states)
        count, reached = _select(states, moves, stream, tally[STEPS] - origin, limits[END] - origin)
        for k in range(count):
            answers[k] = 0
        _push(frames, 0, 0, count, count + differing, len(up), CHAINS)
        _solve(work, frames, masks, pairs, stream, moves)

        k = 0
        while goes_on(tally, origin + reached, limits[STOP]):
            countdown = tally[COUNTDOWN]
            if is_meeting(tally):  # spelt out twice, so that the compiler makes a loop for each
                k, countdown = _apply(cells, stream, moves, answers, k, count, countdown, True)
            else:
                k, countdown = _apply(cells, stream, moves, answers, k, count, countdown, False)
            done = reached if countdown or k == 0 else int64(moves[k - 1]) + 1
            settle(cells, tally, origin + done, countdown, LANE)
