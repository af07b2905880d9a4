"""Draws the edges of the complete graph that no update has reached yet: the pristine ones.

Time is continuous here, and each edge is updated at rate 1. An update marks its edge with chance
p, and else unmarks it. All marks have been simulated, and so has every unmarking of a marked edge.
The other updates changed neither chain's marked edges, so given that history they are still
Poisson processes of rate 1 − p. They decide which edges are pristine, and what the clock says.
"""

from .edge_table import ABSENT, Table, enter, find, index, random_edge
from .entries import halves
from .scalars import Integers, int64
from .union_find import unite
from .variates import binomial

_ROUNDING = 2.0**-60


def _chance_of_no_more(count: int, mean: float) -> float:
    """Return P(X = count | X ≥ count) for a Poisson X, by a series that never subtracts."""
    total = term = 1.0
    while term > total * _ROUNDING:
        count += 1
        term *= mean / count
        total += term
    return 1 / total


def scatter(dice: Integers, edges: int, mean: float) -> tuple[int, int]:
    """Give each edge a Poisson number of updates. Returns the edges with none, and the total."""
    missed = total = count = 0
    while edges > 0:
        with_count = binomial(dice, edges, _chance_of_no_more(count, mean))
        missed = missed if count else with_count
        total += count * with_count
        edges -= with_count
        count += 1
    return missed, total


def enter_distinct(table: Table, last: int) -> int:
    """Make the table hold the list up to `last`, and return the number of distinct edges."""
    edges, _, _, _ = table
    index(table, 0, 0)
    distinct = 0
    for place in range(last):
        if find(table, edges[place]) == ABSENT:
            enter(table, place)
            distinct += 1
    return distinct


def draw_others(dice: Integers, table: Table, first: int, last: int, n: int) -> None:
    """Fill a range of the list with distinct uniform edges that the table lacks."""
    edges, _, _, _ = table
    while first < last:
        edges[first] = random_edge(dice, n)
        if find(table, edges[first]) == ABSENT:
            enter(table, first)
            first += 1


def _root(up: Integers, vertex: int) -> int:
    while up[vertex] != vertex:
        vertex = int64(up[vertex])
    return vertex


def last_forest(
    up: Integers, edges: Integers, first: int, last: int, forest: Integers, size: int
) -> int:
    """Append to `forest` the edges whose ends no later edges join, and return its new size.

    Every tail of the range joins the same vertices as the part of this forest that lies in it.
    """
    for vertex in range(len(up)):
        up[vertex] = vertex
    spanning = size + len(up) - 1
    while last > first and size < spanning:
        last -= 1
        u, v = halves(edges[last])
        if _root(up, int64(u)) != _root(up, int64(v)):
            forest[size] = edges[last]
            size += 1
        unite(up, u, v)
    return size
