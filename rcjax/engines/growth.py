"""Grows single clusters from random seeds and recolours them, at a cost proportional to each.

How many random numbers a cluster needs is known only once it is grown, so the kernel makes its own.
They are the stream of `_random.bits`, read from position 0 on.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._checks import Array
from .bridge import Scratch
from .engine import Engine, Operation
from .kernels.scalars import Integers, int64, prefetch
from .kernels.stream import INCREMENT, below, bits, uint64

_AHEAD = 8  # members, whose arcs are fetched into the cache meanwhile


class Bonds(NamedTuple):
    """A graph's arcs, sorted by their near ends. Chances are uint64, in units of 2⁻⁶³."""

    first: Array  # int32 per vertex and one more: where its arcs begin
    far_ends: Array  # int32 per arc; the bits are inverted for a wire, which always joins
    chances: Array  # per arc, or one for all: that it joins two vertices of one colour
    pinning: Array  # that a vertex of colour 0 holds its cluster to that colour


def flip_clusters(
    bonds: Bonds,
    engine: Engine,
    colours: Array,
    q: Array,
    updates: Array | int,
    seed: jax.Array,
    roots: np.int64 | None = None,
) -> jax.Array:
    """Apply so many updates to one colour per vertex. `seed` is the stream's two uint64 words.

    Clusters grow from the first `roots` vertices, by default from all.
    """
    counts = jnp.stack([jnp.asarray(x, jnp.int64) for x in (q, updates, roots) if x is not None])
    members = Scratch(len(colours) + 1, np.int32)
    return engine.run(Operation(grow), [colours], [*bonds, counts, seed], [members])[0]


def grow(
    colours: Integers,
    members: Integers,
    first: Integers,
    far_ends: Integers,
    chances: Integers,
    pinning: Integers,
    counts: Integers,
    seed: Integers,
) -> None:
    """The compiled form of `flip_clusters`. A vertex joins once, as it then changes colour."""
    counter, tweak, increment = seed[0], seed[1], uint64(int64(INCREMENT))
    one, last_chance = uint64(1), len(chances) - 1
    choices = int64(len(colours))
    if len(counts) > 2:
        choices = max(min(choices, int64(counts[2])), int64(1))
    for _ in range(counts[1]):
        root = below(bits(counter, tweak), choices)
        old, new = int64(colours[root]), below(bits(counter + increment, tweak), counts[0])
        counter += increment + increment
        colours[root], members[0] = new, root
        visited, size = int64(0), int64(new != old)
        may_be_pinned = (old == 0) & (pinning[0] > uint64(0))
        while visited < size:
            vertex = int64(members[visited])
            visited += 1
            prefetch(first, int64(members[min(visited + 2 * _AHEAD, size - 1)]))
            prefetch(far_ends, int64(first[members[min(visited + _AHEAD, size - 1)]]))
            if may_be_pinned:
                pinned = bits(counter, tweak) >> one < pinning[0]
                counter += increment
                if pinned:
                    for member in range(size):
                        colours[members[member]] = old
                    break
            for arc in range(first[vertex], first[vertex + 1]):
                # A coin for every arc costs less than a branch on the colour at its far end.
                far_end = int64(far_ends[arc])
                neighbour = max(far_end, ~far_end)
                seen = int64(colours[neighbour])
                is_open = bits(counter, tweak) >> one < chances[min(arc, last_chance)]
                counter += increment
                joins = int64((seen == old) & (is_open | (far_end < 0)))
                colours[neighbour], members[size] = seen + joins * (new - old), neighbour
                size += joins
