"""The busy periods of a queue, from which the clusters of the complete graph are read.

They need running sums and maxima. A GPU uses JAX's parallel scans for them. On a CPU a scalar loop
is several times faster.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from .engine import Engine, Operation
from .kernels.scalars import Floats, Integers, int64

_FEW = 4  # up to this many classes or labels, comparing with each beats a scatter


def busy_periods(
    delays: jax.Array, counts: jax.Array, labels: jax.Array, num_labels: int, engine: Engine
) -> Sequence[jax.Array]:
    """Serve the vertices class by class. Each comes its delay, over the number still away, late.

    Returns the vertices under each label, where a period has that of its first vertex; each
    period's size at its last vertex; and the whole services that the vertices sit through.
    """
    zeros = jnp.zeros(num_labels, jnp.int32), jnp.zeros_like(labels), jnp.float64(0)
    operation = Operation(serve, _serve_at_once, suits_gpu=True)
    return engine.run(operation, zeros, [delays, counts, labels])


def _serve_at_once(
    totals: jax.Array,
    sizes: jax.Array,
    untested: jax.Array,
    delays: jax.Array,
    counts: jax.Array,
    labels: jax.Array,
) -> list[jax.Array]:
    vertex = jnp.arange(len(delays), dtype=jnp.int32)
    end, opens_class = _classes(vertex, counts)
    idle = counts.max().astype(jnp.float64) + 1  # a pause that empties any queue
    pause = jnp.where(opens_class, idle, jnp.minimum(delays / (end - vertex), idle))
    walk = jnp.cumsum(pause - 1)
    waits = lax.cummax(walk) - walk
    first = lax.cummax(jnp.where(waits == 0, vertex, 0))
    return [
        add_up(jnp.ones_like(first), labels.at[first].get(mode="promise_in_bounds"), len(totals)),
        jnp.where(jnp.append(first[1:] > vertex[:-1], True), vertex - first + 1, 0),
        jnp.floor(waits).sum(),
    ]


def _classes(vertex: jax.Array, counts: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return where each vertex's class ends, and whether the vertex is its first."""
    ends = jnp.cumsum(counts, dtype=jnp.int32)
    starts = ends - counts
    if len(counts) > _FEW:
        marks = jnp.zeros_like(vertex).at[starts].max(ends, mode="drop")
        return lax.cummax(marks), marks > 0
    end, is_first = jnp.zeros_like(vertex), jnp.zeros_like(vertex, bool)
    for start, stop in zip(starts, ends, strict=True):
        end, is_first = jnp.where(vertex >= start, stop, end), is_first | (vertex == start)
    return end, is_first


def serve(
    totals: Integers,
    sizes: Integers,
    untested: Floats,
    delays: Floats,
    counts: Integers,
    labels: Integers,
) -> None:
    """Fill the results, given as zeros, without an unpredictable branch."""
    vertex = size = label = pairs = 0
    for colour in range(len(counts)):
        end, wait = min(vertex + int64(counts[colour]), len(delays)), -1.0
        while vertex < end:
            wait += 1 - delays[vertex] / (end - vertex)
            first = -int64(wait <= 0)
            wait = wait if wait > 0 else 0.0
            sizes[max(vertex - 1, 0)] = size & first
            size = (size & ~first) + 1
            label ^= (label ^ int64(labels[vertex])) & first
            totals[label] += 1
            pairs += int64(wait)
            vertex += 1
    sizes[vertex - 1], untested[0] = size, pairs


def pack_last(sizes: jax.Array, more: jax.Array, engine: Engine) -> jax.Array:
    """Add more clusters at the far end, where there is a free place for each of their vertices."""
    return engine.run(Operation(pack, _pack_at_once, suits_gpu=True), [sizes], [more])[0]


def _pack_at_once(sizes: jax.Array, more: jax.Array) -> list[jax.Array]:
    return [sizes.at[len(sizes) - jnp.cumsum(more, dtype=jnp.int32)].add(more, mode="drop")]


def pack(sizes: Integers, more: Integers) -> None:
    """Add each of more clusters at the first of its own places, counted from the far end."""
    place = len(sizes)
    for k in range(len(more)):
        place -= int64(more[k])
        sizes[min(max(place, 0), len(sizes) - 1)] += more[k]


def add_up(weights: jax.Array, labels: jax.Array, num_labels: int) -> jax.Array:
    """Sum int32 weights by label. Labels from `num_labels` on are left out."""
    if num_labels > _FEW:
        return jnp.zeros(num_labels, jnp.int32).at[labels].add(weights, mode="drop")
    parts = (jnp.where(labels == label, weights, 0) for label in range(num_labels))
    return jnp.stack([part.sum(dtype=jnp.int32) for part in parts])
