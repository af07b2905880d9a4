"""Replays a stream of vertex updates on a colouring.

Each arc pulls its vertex towards the colour at its far end with a whole-number strength. A colour
whose pull is `gap` short of the strongest has the weight r^gap, which a table of powers of r gives
digit by digit. Weights are rounded to integers, so both engines make the very same choices. Every
colour has at least the weight of one with no pull: only the excess needs a pass over the arcs, and
an update costs its vertex's degree, however many colours there are.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from .._checks import Array
from .._pytree import pytree, static
from .engine import Engine, Operation
from .kernels.scalars import Floats, Integers, float64, int64, prefetch

DIGIT_BITS = 8
RADIX = 1 << DIGIT_BITS
MAX_COLOURS = 1 << 16
_UNIT = 2.0**62 / MAX_COLOURS
_AHEAD = 4  # updates, whose arcs are fetched into the cache meanwhile


@pytree
class Pulls:
    """The arcs of a graph, sorted by their near ends, and the weights that their pulls give."""

    first: Array  # int32 per vertex and one more: where its arcs begin
    far_ends: Array  # int32 per arc
    strengths: Array  # int64 per arc
    powers: Array  # float64: entry [k, j] is r to the power j · RADIX^k
    q: Array  # int64
    palette: int = static()  # at least q
    degree_bound: int = static()  # needed by the xla engine alone


def recolour(
    pulls: Pulls, engine: Engine, colours: Array, vertices: jax.Array, uniforms: jax.Array
) -> jax.Array:
    """Update each of the vertices in turn, choosing its colour by its own uniform number."""
    if np.shape(colours) != (len(pulls.first) - 1,):
        raise ValueError(
            f"the colours have shape {np.shape(colours)}, but the graph has "
            f"{len(pulls.first) - 1:,} vertices: a state belongs to the graph that made it"
        )
    # The kernel looks colours up in a table, and these may come from anywhere.
    state = [jnp.clip(colours, 0, pulls.palette - 1), jnp.zeros(pulls.palette, jnp.int64)]
    shared = [pulls.first, pulls.far_ends, pulls.strengths, pulls.powers, pulls.q]
    operation = Operation(replay, functools.partial(_replay_plainly, pulls))
    return engine.run(operation, state, [*shared, vertices, uniforms])[0]


def _replay_plainly(
    pulls: Pulls, colours: jax.Array, no_pull: jax.Array, *inputs: jax.Array
) -> list[jax.Array]:
    *_, vertices, uniforms = inputs
    pulls, places = jax.tree.map(jnp.asarray, pulls), jnp.arange(pulls.degree_bound)

    def weight(gap: jax.Array) -> jax.Array:
        product = jnp.float64(_UNIT)
        for k, powers in enumerate(pulls.powers):
            product *= powers[gap >> k * DIGIT_BITS & RADIX - 1]
        return product.astype(jnp.int64)

    def update(colours: jax.Array, choice: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        vertex, uniform = choice
        arcs = pulls.first[vertex] + places
        own = arcs < pulls.first[vertex + 1]
        seen = colours[pulls.far_ends.take(arcs, mode="clip")]
        pull = no_pull.at[seen].add(own * pulls.strengths.take(arcs, mode="clip"))[seen]
        leading = own & ((no_pull + len(places)).at[seen].min(places)[seen] == places)
        floor = weight(pull.max())
        excess = jnp.cumsum(leading * jnp.maximum(weight(pull.max() - pull) - floor, 0))
        total = pulls.q * floor + excess[-1]
        ticket = jnp.minimum((uniform * total).astype(jnp.int64), total - 1)
        beyond = ticket - pulls.q * floor
        colour = jnp.where(beyond < 0, ticket // floor, seen[jnp.argmax(beyond < excess)])
        return colours.at[vertex].set(colour.astype(jnp.int32)), None

    return [jax.lax.scan(update, colours, (vertices, uniforms))[0], no_pull]


def _weight(powers: Floats, gap: int) -> int:
    product, row = _UNIT * powers[gap & RADIX - 1], 0
    while gap >= RADIX:
        gap, row = gap >> DIGIT_BITS, row + RADIX
        product *= powers[row + (gap & RADIX - 1)]
    return int64(product)


def _prefetch_neighbourhoods(
    colours: Integers,
    first: Integers,
    far_ends: Integers,
    strengths: Integers,
    vertices: Integers,
    update: int,
) -> None:
    """Fetch what later updates will read. Each stage needs what the one before it has fetched."""
    last = len(vertices) - 1
    prefetch(first, int64(vertices[min(update + 3 * _AHEAD, last)]))
    arc = int64(first[vertices[min(update + 2 * _AHEAD, last)]])
    prefetch(far_ends, arc)
    prefetch(strengths, arc)
    vertex = int64(vertices[min(update + _AHEAD, last)])
    for arc in range(first[vertex], first[vertex + 1]):
        prefetch(colours, int64(far_ends[arc]))


def replay(
    colours: Integers,
    pull: Integers,
    first: Integers,
    far_ends: Integers,
    strengths: Integers,
    powers: Floats,
    q: Integers,
    vertices: Integers,
    uniforms: Floats,
) -> None:
    """The compiled form of `recolour`. `pull` holds a zero for each colour between updates."""
    for update in range(len(vertices)):
        _prefetch_neighbourhoods(colours, first, far_ends, strengths, vertices, update)
        vertex = int64(vertices[update])
        begin, end = int64(first[vertex]), int64(first[vertex + 1])
        strongest = int64(0)
        for arc in range(begin, end):
            seen = colours[far_ends[arc]]
            pull[seen] += strengths[arc]
            strongest = max(strongest, pull[seen])
        floor = _weight(powers, strongest)
        total = q[0] * floor
        for arc in range(begin, end):  # replace each colour's pull by minus its excess, once
            seen = colours[far_ends[arc]]
            if pull[seen] > 0:
                pull[seen] = min(floor - _weight(powers, strongest - pull[seen]), int64(0))
                total -= pull[seen]
        ticket = min(int64(uniforms[update] * float64(total)), total - 1)
        beyond = ticket - q[0] * floor
        colour = ticket // floor if beyond < 0 else int64(0)
        for arc in range(begin, end):
            seen = colours[far_ends[arc]]
            colour = int64(seen) if beyond >= 0 else colour
            beyond += pull[seen]
            pull[seen] = 0
        colours[vertex] = colour
