"""Colours the clusters, and redraws the edges within each colour under a bias on their number.

Given the colours, all sets of j among the S eligible edges are equally likely. So j is drawn with
the weights C(S, j) × bias, and then a uniform set of that size is opened.
"""

from math import exp, inf
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._checks import Array
from .bridge import Scratch
from .engine import Engine, Operation
from .kernels.scalars import Floats, Integers, int64, uint32
from .kernels.stream import INCREMENT, below, bits, uint64, uniform
from .kernels.union_find import flatten, unite

_NEGLIGIBLE = 45.0  # a weight whose logarithm is this far below the largest is lost in rounding
_LABEL_BITS = 32
_MOST_ROUNDS = 3  # of hooking, which some orders of the edges make slow to converge
_VERTICES_PER_LINK = 8  # with more of them, a round's pass over the vertices does not pay


class Bias(NamedTuple):
    """The weight of b open edges is exp(tilt · b + table[b − low]) if low ≤ b ≤ high, else 0."""

    table: Array
    low: Array
    high: Array
    tilt: Array


def redraw_edges(
    edges: Array,
    representatives: Array,
    log_factorials: Array,
    is_open: Array,
    labels: Array,
    q: Array,
    active: Array,
    bias: Bias,
    seed: jax.Array,
    due: Array | bool,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Return the new configuration and labels, and how many edges joined two old clusters.

    `seed` is the two uint64 words of the stream. Unless the step is `due`, nothing changes.
    """
    m = len(edges)
    shapes = np.shape(is_open), np.shape(labels), np.shape(log_factorials)
    if shapes != ((m,), np.shape(representatives), (m + 1,)):
        raise ValueError("the state has other shapes than the graph: it belongs to another")
    state = [is_open.astype(bool).astype(jnp.uint8), labels, jnp.zeros(1, jnp.int64)]
    limits = jnp.stack([jnp.asarray(x, jnp.int64) for x in (bias.low, bias.high, due)])
    reals = jnp.stack([jnp.asarray(x, jnp.float64) for x in (q, active, bias.tilt)])
    scratch = [
        Scratch(len(labels), np.int64),
        Scratch(m + 1, np.uint32),
        Scratch(2 * m + 2, np.uint32),
        Scratch(len(bias.table), np.float64),
    ]
    inputs = [edges, representatives, log_factorials, bias.table, limits, reals, seed]
    redrawn, labels, between = Engine.COMPILED.run(Operation(redraw), state, inputs, scratch)
    return redrawn != 0, labels, between[0]


def _weighted_choice(weights: Floats, count: int, lot: float) -> int:
    """Return an index below `count`, given the logarithms of the weights, which it overwrites."""
    largest, total = -inf, 0.0
    for k in range(count):
        largest = max(largest, weights[k])
    for k in range(count):
        if weights[k] > largest - _NEGLIGIBLE:
            total += exp(weights[k] - largest)
        weights[k] = total
    passed = int64(0)
    for k in range(count - 1):
        passed += int64(weights[k] <= lot * total)
    return passed


def _choose(eligible: Integers, count: int, wanted: int, counter: int, tweak: int) -> int:
    """Gather a uniform subset of the eligible edges in a row, and return where that begins.

    Only the subset or its complement is shuffled to the front, whichever is smaller.
    """
    picked = min(wanted, count - wanted)
    for k in range(picked):
        counter += uint64(int64(INCREMENT))
        other = k + below(bits(counter, tweak), count - k)
        eligible[k], eligible[other] = eligible[other], eligible[k]
    return int64(0) if picked == wanted else picked


def _join(labels: Integers, links: Integers, count: int) -> None:
    """Join the roots that are listed in pairs, and point every vertex at its new root.

    A round hooks the higher end of each link to the lower. Hooks may overwrite each other, so it
    then keeps the links whose ends are still apart. That takes no branch, unlike a union.
    """
    rounds = int64(0)
    while rounds < _MOST_ROUNDS and count * _VERTICES_PER_LINK > len(labels):
        for k in range(count):
            u, v = links[2 * k], links[2 * k + 1]
            labels[max(u, v)] = min(u, v)
        flatten(labels, len(labels))
        apart = int64(0)
        for k in range(count):
            r, s = labels[links[2 * k]], labels[links[2 * k + 1]]
            links[2 * apart], links[2 * apart + 1] = r, s
            apart += int64(r != s)
        count, rounds = apart, rounds + 1
    for k in range(count):
        unite(labels, links[2 * k], links[2 * k + 1])
    flatten(labels, len(labels))


def redraw(
    is_open: Integers,
    labels: Integers,
    between: Integers,
    tags: Integers,
    eligible: Integers,
    links: Integers,
    weights: Floats,
    edges: Integers,
    representatives: Integers,
    log_factorials: Floats,
    table: Floats,
    limits: Integers,
    reals: Floats,
    seed: Integers,
) -> None:
    """The compiled form of `redraw_edges`. A vertex's tag is its colour, followed by its label."""
    if limits[2] == 0:
        return
    low = min(max(limits[0], 0), len(is_open))
    high = max(min(limits[1], low + len(table) - 1), low)
    q, active, tilt = reals[0], reals[1], reals[2]
    counter, tweak, increment = seed[0], seed[1], uint64(int64(INCREMENT))
    for vertex in range(len(labels)):
        label = int64(uint32(labels[vertex]))
        lot = uniform(bits(counter + uint64(label) * increment, tweak)) * q
        # An inactive vertex gets a colour of its own. Its loops are redrawn, which does no harm.
        colour = int64(lot) if lot < active else -1 - vertex
        tags[vertex] = colour << _LABEL_BITS | label
        labels[vertex] = representatives[vertex]
    counter += uint64(len(labels)) * increment

    count = crossing = kept = int64(0)
    for edge in range(len(is_open)):
        difference = tags[uint32(edges[2 * edge])] ^ tags[uint32(edges[2 * edge + 1])]
        eligible[count] = edge
        count += int64(difference >> _LABEL_BITS == 0)
        crossing += int64(uint32(difference) != 0)
    between[0] = crossing
    if active < q:
        for k in range(count):
            is_open[eligible[k]] = 0
        for edge in range(len(is_open)):
            kept += int64(is_open[edge])
    else:  # every open edge is eligible
        for edge in range(len(is_open)):
            is_open[edge] = 0

    # If the window is out of reach, the count that comes nearest to it is the only choice.
    least, most = min(max(low - kept, 0), count), min(max(high - kept, 0), count)
    wanted = least
    if least < most:
        for j in range(least, most + 1):
            ways = -log_factorials[j] - log_factorials[count - j]
            weights[j - least] = ways + tilt * j + table[kept + j - low]
        wanted += _weighted_choice(weights, most + 1 - least, uniform(bits(counter, tweak)))
    first = _choose(eligible, count, wanted, counter, tweak)
    for k in range(first, first + wanted):
        is_open[eligible[k]] = 1

    if kept > 0:  # otherwise the open edges are listed already, which saves a pass
        first = wanted = int64(0)
        for edge in range(len(is_open)):
            eligible[wanted] = edge
            wanted += int64(is_open[edge])
    for k in range(wanted):
        edge = int64(eligible[first + k])
        links[2 * k] = representatives[uint32(edges[2 * edge])]
        links[2 * k + 1] = representatives[uint32(edges[2 * edge + 1])]
    _join(labels, links, wanted)
