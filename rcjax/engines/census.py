"""Counts over a labelled configuration. They are integers, so no order of adding changes them."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from .._checks import Array
from .engine import Engine, Operation
from .kernels.scalars import Integers, int64, uint32

Size = TypeVar("Size", int, jax.Array)

# A fourth power overflows, so a square is cut into digits of this many bits, which are multiplied
# out. Each kind of product is summed by itself, and then has one of these place values.
_DIGIT_BITS = 20
_DIGIT = (1 << _DIGIT_BITS) - 1
_PLACE_VALUES = (1, 2 * 2.0**_DIGIT_BITS, 2.0 ** (2 * _DIGIT_BITS), 2.0 ** (3 * _DIGIT_BITS))
_PLAIN_TOTALS = 6


class Census(NamedTuple):
    """The counts of one configuration."""

    sizes: jax.Array  # int32 per vertex: the size of the cluster with that label, else 0
    open_edges: jax.Array
    clusters: jax.Array
    largest_cluster: jax.Array
    rooted: jax.Array  # the vertices in clusters that hold one of the roots
    largest_class: jax.Array
    squares: jax.Array  # the sum of the squared cluster sizes
    fourth_powers: jax.Array  # float64


def take_census(
    is_open: Array, labels: Array, roots: Array, colours: Array, palette: int, engine: Engine
) -> Census:
    """Count edges, clusters, and colours below `palette`. Roots and colours may be empty."""
    zeros = [
        jnp.zeros(_PLAIN_TOTALS + len(_PLACE_VALUES), jnp.int64),
        jnp.zeros(len(labels), jnp.int32),
        jnp.zeros(palette, jnp.int32),
    ]
    operation = Operation(count_all, _count_at_once, suits_gpu=True)
    totals, sizes, _ = engine.run(
        operation, zeros, [is_open.astype(jnp.uint8), labels, roots, colours]
    )
    parts = zip(totals[_PLAIN_TOTALS:].astype(jnp.float64), _PLACE_VALUES, strict=True)
    fourth_powers = sum(part * place_value for part, place_value in parts)
    return Census._make([sizes, *totals[:_PLAIN_TOTALS], fourth_powers])


def _powers(size: Size) -> tuple[Size, Size, Size, Size, Size]:
    """Return the square, and the fourth power in parts whose sums over clusters fit in 63 bits."""
    square = size * size
    high, low = square >> _DIGIT_BITS, square & _DIGIT
    return square, low * low, low * high, high * (high & _DIGIT), high * (high >> _DIGIT_BITS)


def _count_at_once(
    totals: jax.Array,
    sizes: jax.Array,
    classes: jax.Array,
    is_open: jax.Array,
    labels: jax.Array,
    roots: jax.Array,
    colours: jax.Array,
) -> list[jax.Array]:
    sizes, classes = sizes.at[labels].add(1), classes.at[colours].add(1)
    rooted = jnp.zeros(len(labels), bool).at[labels[roots]].set(True)
    counts = [
        is_open.sum(dtype=jnp.int64),
        (sizes > 0).sum(),
        sizes.max(),
        (sizes * rooted).sum(),
        classes.max(),
        *(part.sum() for part in _powers(sizes.astype(jnp.int64))),
    ]
    return [jnp.array(counts, totals.dtype), sizes, classes]


def count_all(
    totals: Integers,
    sizes: Integers,
    classes: Integers,
    is_open: Integers,
    labels: Integers,
    roots: Integers,
    colours: Integers,
) -> None:
    """Fill the totals in the order of `Census`, given tables of zeros.

    Labels and colours may come from a user's state, so they are kept within their tables.
    """
    open_edges = clusters = largest = rooted = largest_class = int64(0)
    squares = fourth0 = fourth1 = fourth2 = fourth3 = int64(0)
    last_label, last_colour = uint32(len(sizes) - 1), uint32(len(classes) - 1)
    for edge in range(len(is_open)):
        open_edges += int64(is_open[edge])
    for vertex in range(len(labels)):
        sizes[min(uint32(labels[vertex]), last_label)] += 1
        if len(colours) > 0:
            classes[min(uint32(colours[vertex]), last_colour)] += 1
    for colour in range(len(classes)):
        largest_class = max(largest_class, int64(classes[colour]))
    for label in range(len(sizes)):
        size = int64(sizes[label])
        clusters += int64(size > 0)
        largest = max(largest, size)
        square, part0, part1, part2, part3 = _powers(size)
        squares, fourth0, fourth1 = squares + square, fourth0 + part0, fourth1 + part1
        fourth2, fourth3 = fourth2 + part2, fourth3 + part3
    for k in range(len(roots)):  # a negative size marks a cluster that is already counted
        cluster = min(uint32(labels[roots[k]]), last_label)
        if sizes[cluster] > 0:
            rooted += int64(sizes[cluster])
            sizes[cluster] = -sizes[cluster]
    for k in range(len(roots)):
        cluster = min(uint32(labels[roots[k]]), last_label)
        sizes[cluster] = abs(sizes[cluster])
    totals[0], totals[1], totals[2] = open_edges, clusters, largest
    totals[3], totals[4], totals[5] = rooted, largest_class, squares
    totals[6], totals[7], totals[8], totals[9] = fourth0, fourth1, fourth2, fourth3
