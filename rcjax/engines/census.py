"""Counts over a labelled configuration. They are integers, so no order of adding changes them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from .._checks import Array
from . import bridge
from .kernels.scalars import int64, uint32

_LIMB = 20
_LOW = (1 << _LIMB) - 1


class Census(NamedTuple):
    """The counts of one configuration."""

    sizes: jax.Array  # int32 per vertex: the size of the cluster with that label, else 0
    open_edges: jax.Array
    clusters: jax.Array
    largest_cluster: jax.Array
    anchored: jax.Array  # the vertices in clusters that hold an anchor
    largest_class: jax.Array
    squares: jax.Array  # the sum of the squared cluster sizes
    fourth_powers: jax.Array  # float64


def take_census(
    is_open: Array, labels: Array, anchors: Array, colours: Array, palette: int, engine: str
) -> Census:
    """Count edges, clusters, and colours below `palette`. Anchors and colours may be empty."""
    sizes, classes = jnp.zeros(len(labels), jnp.int32), jnp.zeros(palette, jnp.int32)
    if engine == "compiled":
        totals, sizes, _ = bridge.call(
            count_all,
            [jnp.zeros(10, jnp.int64), sizes, classes],
            [is_open.astype(jnp.uint8), labels, anchors, colours],
        )
    else:
        sizes = sizes.at[labels].add(1)
        anchored = jnp.zeros(len(labels), bool).at[jnp.asarray(labels)[anchors]].set(True)
        totals = jnp.array(
            [
                is_open.sum(),
                (sizes > 0).sum(),
                sizes.max(),
                (sizes * anchored).sum(),
                classes.at[colours].add(1).max(),
                *(part.sum() for part in _powers(sizes.astype(jnp.int64))),
            ],
            jnp.int64,
        )
    fourth = totals[6] + totals[7] * 2.0**21 + totals[8] * 2.0**40 + totals[9] * 2.0**60
    return Census._make([sizes, *totals[:6], fourth])


def _powers(size: Any) -> tuple[Any, Any, Any, Any, Any]:
    """Return the square, and the fourth power in parts whose sums over clusters fit in 63 bits."""
    square = size * size
    high, low = square >> _LIMB, square & _LOW
    return square, low * low, low * high, high * (high & _LOW), high * (high >> _LIMB)


def count_all(
    totals: Any, sizes: Any, classes: Any, is_open: Any, labels: Any, anchors: Any, colours: Any
) -> None:
    """Fill the totals in the order of `Census`, given tables of zeros."""
    open_edges = clusters = largest = anchored = largest_class = int64(0)
    squares = fourth0 = fourth1 = fourth2 = fourth3 = int64(0)
    for edge in range(len(is_open)):
        open_edges += int64(is_open[edge])
    for vertex in range(len(labels)):
        sizes[uint32(labels[vertex])] += 1
        if len(colours) > 0:
            classes[uint32(colours[vertex])] += 1
    for colour in range(len(classes)):
        largest_class = max(largest_class, int64(classes[colour]))
    for label in range(len(sizes)):
        size = int64(sizes[label])
        clusters += int64(size > 0)
        largest = max(largest, size)
        square, part0, part1, part2, part3 = _powers(size)
        squares, fourth0, fourth1 = squares + square, fourth0 + part0, fourth1 + part1
        fourth2, fourth3 = fourth2 + part2, fourth3 + part3
    for k in range(len(anchors)):  # a negative size marks a cluster that is already counted
        size = int64(sizes[labels[anchors[k]]])
        if size > 0:
            anchored += size
            sizes[labels[anchors[k]]] = -size
    for k in range(len(anchors)):
        sizes[labels[anchors[k]]] = abs(sizes[labels[anchors[k]]])
    totals[0], totals[1], totals[2] = open_edges, clusters, largest
    totals[3], totals[4], totals[5] = anchored, largest_class, squares
    totals[6], totals[7], totals[8], totals[9] = fourth0, fourth1, fourth2, fourth3
