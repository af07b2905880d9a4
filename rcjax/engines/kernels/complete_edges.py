"""FK Glauber dynamics on the complete graph, visiting only updates that can change something.

Edge e has the arcs 2e and 2e + 1, and `ends` holds the vertex that each arc leaves. A vertex's arcs
form a list, from `first` along `following`. `parent` is a tree of open edges around a root: it
proves its vertices joined, so searches in the giant cluster end after a few steps. Closing an edge
prunes the tree, which is regrown once the searches have cost as much as that takes.
"""

from math import log1p
from typing import TypeAlias

from .scalars import Floats, Integers, int64

# The arrays `ends`, `first`, `following`, `parent`, `sides` and `queue`.
Lists: TypeAlias = tuple[Integers, Integers, Integers, Integers, Integers, Integers]

NONE = -1
OPEN_EDGES, UPDATES_LEFT, EVENTS = range(3)


def _link(graph: Lists, edge: int, u: int, v: int) -> None:
    ends, first, following, _, _, _ = graph
    ends[2 * edge], following[2 * edge], first[u] = u, first[u], 2 * edge
    ends[2 * edge + 1], following[2 * edge + 1], first[v] = v, first[v], 2 * edge + 1


def _unlink(graph: Lists, edge: int) -> tuple[int, int]:
    ends, first, following, _, _, _ = graph
    for arc in range(2 * edge, 2 * edge + 2):
        before = int64(first[ends[arc]])
        if before == arc:
            first[ends[arc]] = following[arc]
        else:
            while following[before] != arc:
                before = int64(following[before])
            following[before] = following[arc]
    u, v = int64(ends[2 * edge]), int64(ends[2 * edge + 1])
    ends[2 * edge], ends[2 * edge + 1] = 0, 0
    return u, v


def _find(graph: Lists, u: int, v: int) -> int:
    ends, first, following, _, _, _ = graph
    arc = int64(first[u])
    while arc != NONE and ends[arc ^ 1] != v:
        arc = int64(following[arc])
    return arc >> 1


def _spread(graph: Lists, seed: int, grow: bool) -> None:
    """Grow the tree breadth first from the seed, or else remove the seed and its descendants."""
    ends, first, following, parent, _, queue = graph
    parent[seed], queue[0] = seed if grow else NONE, seed
    head, tail = 0, 1
    while head < tail:
        vertex = int64(queue[head])
        before, after = NONE if grow else vertex, vertex if grow else NONE
        arc = int64(first[vertex])
        while arc != NONE:
            neighbour = int64(ends[arc ^ 1])
            if parent[neighbour] == before:
                parent[neighbour], queue[tail] = after, neighbour
                tail += 1
            arc = int64(following[arc])
        head += 1


def _close(graph: Lists, edge: int, last: int) -> None:
    """Remove an edge, and move the last one into its place."""
    _, _, _, parent, _, _ = graph
    u, v = _unlink(graph, edge)
    if parent[u] == v or parent[v] == u:
        _spread(graph, u if parent[u] == v else v, False)
    if edge != last:
        u, v = _unlink(graph, last)
        _link(graph, edge, u, v)


def _search(graph: Lists, u: int, v: int) -> tuple[bool, int]:
    """Search from both ends in turn. Returns whether they are joined, and the vertices visited."""
    ends, first, following, parent, sides, queue = graph
    n = len(first)
    side, head, tail, rooted = 1, 0, 1, parent[u] != NONE
    far_head, far_tail, far_rooted = n, n + 1, parent[v] != NONE
    sides[u], sides[v], queue[0], queue[n] = 1, 2, u, v
    joined = rooted and far_rooted
    while not joined:
        if not far_rooted:
            side, head, tail, far_head, far_tail = 3 - side, far_head, far_tail, head, tail
            rooted, far_rooted = far_rooted, rooted
        if head == tail:
            break
        arc = int64(first[queue[head]])
        while arc != NONE:
            neighbour = int64(ends[arc ^ 1])
            if sides[neighbour] == 0:
                sides[neighbour], queue[tail] = side, neighbour
                tail += 1
                rooted = rooted or parent[neighbour] != NONE
            joined = joined or sides[neighbour] != side
            arc = int64(following[arc])
        joined = joined or (rooted and far_rooted)
        head += 1
    for place in range(min(tail, far_tail)):
        sides[queue[place]] = 0
    for place in range(n, max(tail, far_tail)):
        sides[queue[place]] = 0
    return joined, tail + far_tail - n


def update(
    ends: Integers,
    tally: Integers,
    first: Integers,
    following: Integers,
    parent: Integers,
    sides: Integers,
    queue: Integers,
    waits: Floats,
    coins: Floats,
    us: Integers,
    vs: Integers,
    chances: Floats,
) -> None:
    """Do the tally's updates. Some are left undone only if the edges or the events run out of room.

    An event is an update that draws below the higher chance, or that draws above it and picks an
    open edge. Each has an exponential wait, a uniform coin and a uniform pair of vertices.
    """
    graph = (ends, first, following, parent, sides, queue)
    n, m, left = len(first), tally[OPEN_EDGES], tally[UPDATES_LEFT]
    for edge in range(m):
        _link(graph, edge, int64(ends[2 * edge]), int64(ends[2 * edge + 1]))
    pairs = n * (n - 1) / 2
    low, high = min(chances[0], chances[1]), max(chances[0], chances[1])
    event, work = 0, n
    while left > 0 and event < len(waits) and 2 * m < len(ends):
        closing = m * (1 - high)
        weight = closing + pairs * high
        skipped = waits[event] / abs(log1p(-min(weight / pairs, 1.0)))  # geometric, once floored
        if skipped >= left:
            left = 0
            break
        left -= int64(skipped) + 1
        coin, u, v = coins[event] * weight, int64(us[event]), int64(vs[event])
        event += 1
        edge = min(int64(coin / (1 - high)), m - 1) if coin < closing else _find(graph, u, v)
        if edge != NONE:
            m -= 1
            _close(graph, edge, m)
        opens = coin >= closing
        if coin >= closing + pairs * low:
            joined, visited = _search(graph, u, v)
            opens = joined == (chances[0] > chances[1])
            work += visited
            if joined and work > n:
                work = 0
                for vertex in range(n):
                    parent[vertex] = NONE
                _spread(graph, u, True)
        if opens:
            _link(graph, m, u, v)
            m += 1
    tally[OPEN_EDGES], tally[UPDATES_LEFT] = m, left
    tally[EVENTS] += event
