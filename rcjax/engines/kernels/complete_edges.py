"""FK Glauber dynamics on the complete graph, visiting only updates that can change something.

Which update comes next depends on the open edges, so they are not known in advance as contraction
needs, and each question is answered by a search.

An open edge keeps one slot s, with the arcs 2s and 2s + 1, while its place in the state's list
changes. A vertex's arcs form a ring with the vertex's own node, and those nodes come after all the
arcs. `parent` is a tree of open edges around a root: it proves its vertices joined, so searches in
the giant cluster end after a few steps. Closing an edge prunes the tree, which is regrown once the
searches have cost about as much as that takes.

Searches queue arcs rather than vertices. That leaves one loop, with no branch in it to mispredict.
"""

from math import log, log1p
from typing import TypeAlias

from .scalars import Floats, Integers, int64
from .stream import below
from .variates import fraction, next_bits

# The arrays `tails`, which holds the vertex that each arc leaves, `following` and `preceding`,
# which go round the rings, and `signs`, where a vertex has a bit set for any neighbour it has had.
Rings: TypeAlias = tuple[Integers, Integers, Integers, Integers]

# The arrays `parent`, `stamps` and `queue`. A stamp names the last search and side at a vertex.
Searches: TypeAlias = tuple[Integers, Integers, Integers]

NONE = -1
OPEN_EDGES, UPDATES_LEFT, EVENTS, MOST_EVENTS = range(4)


def _link(rings: Rings, arc: int, vertex: int, neighbour: int) -> None:
    tails, following, preceding, signs = rings
    node = len(tails) + vertex
    first = int64(following[node])
    tails[arc], following[arc], preceding[arc] = vertex, first, node
    following[node] = preceding[first] = arc
    signs[vertex] |= 1 << (neighbour & 63)


def _open(rings: Rings, slot: int, u: int, v: int) -> None:
    _link(rings, 2 * slot, u, v)
    _link(rings, 2 * slot + 1, v, u)


def _unlink(rings: Rings, arc: int) -> int:
    tails, following, preceding, _ = rings
    before, after = preceding[arc], following[arc]
    following[before], preceding[after] = after, before
    return int64(tails[arc])


def _find(rings: Rings, u: int, v: int) -> int:
    """Return the slot of an edge, or NONE if it is closed."""
    tails, following, _, signs = rings
    if signs[u] >> (v & 63) & signs[v] >> (u & 63) & 1 == 0:
        return NONE
    arc = int64(following[len(tails) + u])
    while arc < len(tails) and tails[arc ^ 1] != v:
        arc = int64(following[arc])
    return arc >> 1 if arc < len(tails) else NONE


def _queue_next(rings: Rings, queue: Integers, end: int, node: int, wanted: bool) -> int:
    """Queue the arc after a node, if it is wanted and the ring has one. Returns the new end."""
    tails, following, _, _ = rings
    queue[end] = after = int64(following[node])
    return end + int64(wanted & (after < len(tails)))


def _spread(rings: Rings, searches: Searches, seed: int, grow: bool) -> None:
    """Grow the tree outwards from the seed, or else remove the seed and its descendants."""
    tails, _, _, _ = rings
    parent, _, queue = searches
    parent[seed] = seed if grow else NONE
    head, end = 0, _queue_next(rings, queue, 0, len(tails) + seed, True)
    while head < end:
        arc = int64(queue[head])
        vertex, neighbour = int64(tails[arc]), int64(tails[arc ^ 1])
        before, after = NONE if grow else vertex, vertex if grow else NONE
        old = int64(parent[neighbour])
        parent[neighbour] = old + int64(old == before) * (after - before)
        end = _queue_next(rings, queue, end, arc, True)
        end = _queue_next(rings, queue, end, len(tails) + neighbour, old == before)
        head += 1


def _close(rings: Rings, searches: Searches, slot: int) -> None:
    parent, _, _ = searches
    u, v = _unlink(rings, 2 * slot), _unlink(rings, 2 * slot + 1)
    if (parent[u] == v) | (parent[v] == u):
        _spread(rings, searches, u if parent[u] == v else v, False)


def _cross(
    rings: Rings, searches: Searches, head: int, end: int, stamp: int
) -> tuple[int, bool, bool]:
    """Follow one side's next arc.

    Returns the new end of its queue, and whether it has reached the tree, and the other side.
    """
    tails, _, _, _ = rings
    parent, stamps, queue = searches
    arc = int64(queue[head])
    neighbour = int64(tails[arc ^ 1])
    old, stamps[neighbour] = int64(stamps[neighbour]), stamp
    end = _queue_next(rings, queue, end, arc, True)
    end = _queue_next(rings, queue, end, len(tails) + neighbour, old != stamp)
    return end, parent[neighbour] != NONE, old == stamp ^ 1


def _search(rings: Rings, searches: Searches, u: int, v: int, stamp: int) -> tuple[bool, int]:
    """Search from both ends in step. Returns whether they are joined, and the steps taken."""
    tails, _, _, _ = rings
    parent, stamps, queue = searches
    half = len(queue) // 2
    stamps[u], stamps[v] = stamp, stamp + 1
    end = _queue_next(rings, queue, 0, len(tails) + u, True)
    far_end = _queue_next(rings, queue, half, len(tails) + v, True)
    rooted, far_rooted = parent[u] != NONE, parent[v] != NONE
    steps, joined = 0, rooted & far_rooted
    while (steps < min(end, far_end - half)) & (not joined):
        end, in_tree, met = _cross(rings, searches, steps, end, stamp)
        far_end, far_in_tree, far_met = _cross(rings, searches, half + steps, far_end, stamp + 1)
        rooted, far_rooted = rooted | in_tree, far_rooted | far_in_tree
        joined = met | far_met | rooted & far_rooted
        steps += 1
    return joined, steps


def _regrow(rings: Rings, searches: Searches, root: int) -> None:
    parent, _, _ = searches
    for vertex in range(len(parent)):
        parent[vertex] = NONE
    _spread(rings, searches, root, True)


def update(
    ends: Integers,
    tally: Integers,
    dice: Integers,
    tails: Integers,
    following: Integers,
    preceding: Integers,
    signs: Integers,
    parent: Integers,
    stamps: Integers,
    queue: Integers,
    slot_at: Integers,
    place_of: Integers,
    chances: Floats,
) -> None:
    """Do the tally's updates. Some are left undone only if the edges or the events run out of room.

    An event is an update that draws below the higher chance, or that draws above it and picks an
    open edge. Each takes four numbers from the dice: a wait, a coin and two vertices. A new edge
    goes to the end of the list `ends`, and the last one fills the place of one that closes.
    """
    rings, searches = (tails, following, preceding, signs), (parent, stamps, queue)
    n, m, left = len(parent), tally[OPEN_EDGES], tally[UPDATES_LEFT]
    for vertex in range(n):
        node = len(tails) + vertex
        following[node] = preceding[node] = node
        signs[vertex], parent[vertex], stamps[vertex] = 0, NONE, 0
    for slot in range(m):
        _open(rings, slot, int64(ends[2 * slot]), int64(ends[2 * slot + 1]))
        slot_at[slot] = place_of[slot] = slot
        ends[2 * slot] = ends[2 * slot + 1] = 0
    slots = m  # past the m open edges, `slot_at` lists the others that have been in use

    pairs = n * (n - 1) / 2
    low, high = min(chances[0], chances[1]), max(chances[0], chances[1])
    events, work = 0, n + m
    while left > 0 and events < tally[MOST_EVENTS] and 2 * m < len(ends):
        closing = m * (1 - high)
        weight = closing + pairs * high
        skipped = -log(fraction(dice)) / abs(log1p(-min(weight / pairs, 1.0)))
        if skipped >= left:  # it is geometric, once floored
            left = 0
            break
        left -= int64(skipped) + 1
        events += 1
        coin = fraction(dice) * weight
        u = below(next_bits(dice), n)
        v = below(next_bits(dice), n - 1)
        v += int64(v >= u)

        opens = coin >= closing
        slot = _find(rings, u, v) if opens else int64(slot_at[min(int64(coin / (1 - high)), m - 1)])
        if slot != NONE:
            _close(rings, searches, slot)
            m -= 1
            place, last = place_of[slot], slot_at[m]
            slot_at[place], place_of[last] = last, place
            slot_at[m] = slot
        if coin >= closing + pairs * low:
            joined, steps = _search(rings, searches, u, v, 2 * events)
            opens = joined == (chances[0] > chances[1])
            work += steps
            if (2 * work > n + m) & joined:
                work = 0
                _regrow(rings, searches, u)
        if opens:
            slot = int64(slot_at[m]) if m < slots else m
            slot_at[m], place_of[slot] = slot, m
            _open(rings, slot, u, v)
            m += 1
            slots = max(slots, m)
    for place in range(m):
        arc = 2 * int64(slot_at[place])
        ends[2 * place], ends[2 * place + 1] = tails[arc], tails[arc + 1]
    tally[OPEN_EDGES], tally[UPDATES_LEFT] = m, left
    tally[EVENTS] += events
