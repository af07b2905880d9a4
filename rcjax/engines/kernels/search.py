"""Breadth-first searches over the open edges of a pair, for the kernel that serves any graph.

Arcs `first[x]` to `first[x + 1]` leave vertex x, and `arcs` holds each one's far end and edge. A
vertex's mark has a bit for each side of the current search and a bit for each anchor: a set of
vertices that is known to stay connected.
"""

from typing import TypeAlias

from .scalars import Integers, int64, uint64

# The arrays `cells`, `marks`, `queue`, `first` and `arcs`.
Arrays: TypeAlias = tuple[Integers, Integers, Integers, Integers, Integers]

LANE = 4
UPPER, LOWER = 1, 1 << LANE
BOTH = UPPER | LOWER
FRAGILE = 4  # in a cell: the edge may close, or be asked about, while the anchors stand

SIDES = 3
FIRST_ANCHOR, NO_MORE_ANCHORS = 4, 1 << 16
_DISAGREEMENT = (
    16  # the bit that tells whether a side has passed an edge on which the chains differ
)
_HEAD_START = 96  # arcs for which a side that has reached an anchor waits for the other


def _degree(first: Integers, vertex: int) -> int:
    return int64(first[vertex + 1]) - int64(first[vertex])


def _expand(
    graph: Arrays, vertex: int, tail: int, mask: int, wanted: int, bit: int
) -> tuple[int, int]:
    """Mark and queue the neighbours across edges whose masked cell is `wanted`, without branching.

    Returns the queue's new tail, and the union of those neighbours' marks.
    """
    cells, marks, queue, first, arcs = graph
    seen = differing = 0
    arc, last = int64(first[vertex]), int64(first[vertex + 1])
    while arc < last:
        neighbour = int64(arcs[2 * arc])
        cell = int64(cells[arcs[2 * arc + 1]])
        mark = int64(marks[neighbour])
        passable = -int64(cell & mask == wanted)
        fresh = passable & bit & ~mark
        seen |= mark & passable
        differing |= cell ^ cell >> LANE
        marks[neighbour] = mark | fresh
        queue[uint64(tail)] = neighbour
        tail += int64(fresh != 0)
        arc += 1
    return tail, seen | (differing & 1) << _DISAGREEMENT


def unmark(graph: Arrays, start: int, stop: int, bits: int) -> None:
    """Clear bits in the marks of a stretch of the queue."""
    _, marks, queue, _, _ = graph
    while start < stop:
        marks[queue[start]] &= ~bits
        start += 1


def flood(graph: Arrays, seed: int, chain: int, bit: int) -> int:
    """Mark the cluster of the seed in one chain, fragile edges left out, and return its size."""
    _, marks, queue, _, _ = graph
    marks[seed] |= bit
    queue[0] = seed
    head, tail = 0, 1
    while head < tail:
        tail, _ = _expand(graph, int64(queue[uint64(head)]), tail, chain | FRAGILE, chain, bit)
        head += 1
    return tail


def search(graph: Arrays, u: int, v: int, lower_anchors: int, all_anchors: int) -> tuple[int, int]:
    """Return the chains in which two vertices are joined, and the number of arcs scanned.

    The search runs from both ends, always extending the side that has cost less. It starts in the
    lower chain, since what is joined there is joined above, and then carries on in the upper one.
    """
    _, marks, queue, first, _ = graph
    half = len(queue) // 2
    marks[u] |= 1
    marks[v] |= 2
    queue[0], queue[half] = u, v
    side, head, tail, seen, due = 1, 0, 1, int64(marks[u]), _degree(first, u)
    far_head, far_tail, far_seen, far_due = half, half + 1, int64(marks[v]), _degree(first, v)
    chain, anchors, joined, work = LOWER, lower_anchors, BOTH, 0
    while not seen & far_seen & (SIDES | anchors):
        if head == tail:
            if chain == UPPER or not seen >> _DISAGREEMENT:
                joined = 0
                break
            chain, anchors, joined = UPPER, all_anchors, UPPER
            head, far_head = (side - 1) * half, (2 - side) * half
            continue
        lead = _HEAD_START * (int64(seen & anchors != 0) - int64(far_seen & anchors != 0))
        if due + lead > far_due:
            side, head, tail, far_head, far_tail = SIDES - side, far_head, far_tail, head, tail
            seen, due, far_seen, far_due = far_seen, far_due, seen, due
        vertex = int64(queue[uint64(head)])
        tail, found = _expand(graph, vertex, tail, chain, chain, side)
        seen |= found
        head += 1
        work += _degree(first, vertex)
        # Charging for the next vertex in advance leaves a hub alone until it has to be scanned.
        due += _degree(first, int64(queue[uint64(min(head, tail - 1))]))
    last, far_last = min(tail, far_tail) - 1, max(tail, far_tail) - 1
    for k in range(max(last, far_last - half) + 1):  # one loop is one mispredicted branch
        marks[queue[uint64(min(k, last))]] &= ~SIDES
        marks[queue[uint64(min(half + k, far_last))]] &= ~SIDES
    return joined, work
