"""Union–find without unpredictable branches. Every pointer leads to a lower vertex."""

from .scalars import Integers, uint32


def two_up(up: Integers, vertex: int) -> int:
    """Return the vertex two pointers further on."""
    return uint32(up[uint32(up[vertex])])


def unite(up: Integers, u: int, v: int) -> None:
    """Join two sets, with path splitting. A root is sought in a loop only if it is far away."""
    r, s = two_up(up, u), two_up(up, v)
    while (uint32(up[r]) != r) | (uint32(up[s]) != s):
        next_r, next_s = two_up(up, r), two_up(up, s)
        up[r], up[s] = next_r, next_s
        r, s = next_r, next_s
    up[max(r, s)] = up[u] = up[v] = min(r, s)


def flatten(up: Integers, vertices: int) -> None:
    """Point every vertex at the least one of its set."""
    for vertex in range(vertices):
        up[vertex] = two_up(up, vertex)
