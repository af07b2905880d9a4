"""Edges of the complete graph: drawing one, and finding it in a list by hashing.

An edge is its two ends in one number, the lesser first. A bucket's edges form a chain of places in
the list, which goes on along `links`. Its head holds the first place in its high half, and in its
low half two bits chosen by each edge. Nearly every edge sought is absent, which those bits show
without a visit to the chain.
"""

from typing import TypeAlias

from .entries import join
from .scalars import Integers, int64, uint32
from .stream import INCREMENT, below, uint64
from .variates import next_bits

# The arrays `edges`, `links` and `heads`, and the number of buckets in use.
Table: TypeAlias = tuple[Integers, Integers, Integers, int]

ABSENT = -1
_EDGES_PER_BUCKET = 3


def random_edge(dice: Integers, n: int) -> int:
    """Draw a uniform edge."""
    u = below(next_bits(dice), n)
    v = below(next_bits(dice), n - 1)
    v += int64(v >= u)
    return join(min(u, v), max(u, v))


def buckets_for(edges: int) -> int:
    """Return the number of buckets that suits so many edges."""
    return edges // _EDGES_PER_BUCKET + 1


def _hashed(edge: int, buckets: int) -> tuple[int, int]:
    """Return an edge's bucket and its two bits."""
    scrambled = uint64(edge ^ edge >> 32) * uint64(int64(INCREMENT))
    bucket = int64((scrambled >> uint64(32)) * uint64(buckets) >> uint64(32))
    spare = int64(uint32(scrambled))
    return bucket, 1 << (spare >> 27) | 1 << (spare >> 22 & 31)


def find(table: Table, edge: int) -> int:
    """Return an edge's place in the list, or ABSENT."""
    edges, links, heads, buckets = table
    bucket, signs = _hashed(edge, buckets)
    if heads[bucket] & signs != signs:
        return ABSENT
    place = heads[bucket] >> 32
    while place != ABSENT and edges[place] != edge:
        place = int64(links[place])
    return place


def enter(table: Table, place: int) -> None:
    """Make the edge at a place of the list one that can be found."""
    edges, links, heads, buckets = table
    bucket, signs = _hashed(edges[place], buckets)
    head = heads[bucket]
    links[place], heads[bucket] = head >> 32, join(int64(uint32(head)) | signs, place)


def index(table: Table, first: int, last: int) -> None:
    """Make the table hold a range of the list and nothing else."""
    _, _, heads, buckets = table
    for bucket in range(buckets):
        heads[bucket] = join(0, ABSENT)
    for place in range(first, last):
        enter(table, place)
