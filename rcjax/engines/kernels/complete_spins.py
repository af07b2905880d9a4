"""Heat-bath updates of colour counts, in O(log q) each.

`members` and `weights` are binary trees of sums: node k has the children 2k and 2k + 1, and the
second half holds the colours, padded with zeros.
"""

from math import exp

from .scalars import Floats, Integers, int64

_RANGE = 1e100


def _rebuild(members: Integers, weights: Floats, q: int, coupling: float) -> None:
    """Weigh the colours against the largest, so that nothing overflows, and sum both trees."""
    leaves, largest = len(members) // 2, 0
    for leaf in range(leaves, leaves + q):
        largest = max(largest, members[leaf])
    for leaf in range(leaves, leaves + q):
        weights[leaf] = exp(coupling * (members[leaf] - largest))
    for node in range(leaves - 1, 0, -1):
        members[node] = members[2 * node] + members[2 * node + 1]
        weights[node] = weights[2 * node] + weights[2 * node + 1]


def _change(members: Integers, weights: Floats, node: int, count: int, weight: float) -> None:
    while node > 0:
        members[node] += count
        weights[node] = weight
        weight += weights[node ^ 1]
        node >>= 1


def update(
    members: Integers, weights: Floats, vertices: Integers, coins: Floats, constants: Floats
) -> None:
    """Recolour each listed vertex, numbered colour by colour, with its uniform coin."""
    leaves, q, coupling = len(members) // 2, int64(constants[0]), constants[1]
    factor = exp(coupling)
    _rebuild(members, weights, q, coupling)
    for time in range(len(vertices)):
        node, vertex = 1, int64(vertices[time])
        while node < leaves:
            right = int64(vertex >= members[2 * node])
            vertex -= right * members[2 * node]
            node = 2 * node + right
        _change(members, weights, node, -1, weights[node] / factor)
        if weights[1] < 1 / _RANGE or weights[1] > _RANGE:
            _rebuild(members, weights, q, coupling)
        node, coin = 1, coins[time] * weights[1]
        while node < leaves:
            right = int64(coin >= weights[2 * node]) & int64(weights[2 * node + 1] > 0)
            coin -= right * weights[2 * node]
            node = 2 * node + right
        _change(members, weights, node, 1, weights[node] * factor)
