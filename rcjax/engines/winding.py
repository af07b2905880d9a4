"""Whether open edges hold a cycle that winds around a torus.

Cut along its seams, the torus has pieces that cannot wind. The open edges across the seams join
those pieces, and each lifts its head above its tail by its winding number. No cycle winds if and
only if every piece can be given a height that agrees with all of these edges.
"""

import jax
import jax.numpy as jnp
import numpy as np

from .._checks import Array
from .bridge import Scratch
from .engine import Engine, Operation
from .kernels.scalars import Integers, int64

_HEIGHT_BITS = 32


def winds(pieces: Array, ends: Array, is_open: Array, windings: Array, engine: Engine) -> jax.Array:
    """Return, for each axis, whether some cycle has a winding number other than 0 along it.

    Args:
        pieces: each vertex's label, with the seams closed.
        ends: the tail and head of each edge across a seam, shape (s, 2).
        is_open: whether each of those edges is open.
        windings: how each of them crosses the seam of each axis, shape (axes, s).
        engine: how to run.
    """
    operation = Operation(join_pieces, _join_at_once, suits_gpu=True)
    inputs = [pieces, ends, is_open.astype(jnp.uint8), windings]
    scratch = [Scratch(len(pieces), np.int32)] * 2
    return engine.run(operation, [np.zeros(len(windings), np.uint8)], inputs, scratch)[0] != 0


def _join_at_once(
    wound: jax.Array, pieces: jax.Array, ends: jax.Array, is_open: jax.Array, windings: jax.Array
) -> list[jax.Array]:
    # Numbering each piece by its first end keeps the loop's arrays as small as the seams.
    touched, numbers = pieces[ends.ravel()], jnp.arange(ends.size, dtype=jnp.int32)
    first_end = jnp.full_like(pieces, ends.size).at[touched].min(numbers)
    tails, heads = first_end[touched].reshape(ends.shape).T
    along_each = jax.vmap(_winds_along, (None, None, None, 0))
    return [along_each(tails, heads, is_open != 0, windings).astype(wound.dtype)]


def _winds_along(
    tails: jax.Array, heads: jax.Array, is_open: jax.Array, windings: jax.Array
) -> jax.Array:
    """Hook and jump as labelling does, while each piece keeps its height above its parent."""

    def unsettled(forest: tuple[jax.Array, jax.Array]) -> jax.Array:
        up, _ = forest
        return (is_open & (up[tails] != up[heads])).any()

    def hook(forest: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        up, height = forest
        u, v = up[tails], up[heads]
        v_above_u = height[tails] + windings - height[heads]
        offers = _packed(jnp.minimum(u, v), jnp.where(v > u, v_above_u, -v_above_u))
        takers = jnp.where(is_open & (u != v), jnp.maximum(u, v), len(up))
        links = _packed(up, height).at[takers].min(offers, mode="drop")
        up, height = (links >> _HEIGHT_BITS).astype(jnp.int32), links.astype(jnp.int32)
        return up[up[up]], height + height[up] + height[up[up]]

    alone = jnp.arange(2 * len(tails), dtype=jnp.int32)
    _, height = jax.lax.while_loop(unsettled, hook, (alone, jnp.zeros_like(alone)))
    return (is_open & (height[tails] + windings != height[heads])).any()


def _packed(up: jax.Array, height: jax.Array) -> jax.Array:
    """Return one word for both, so that the least parent brings its own height along."""
    return (up.astype(jnp.int64) << _HEIGHT_BITS) | height.astype(jnp.uint32).astype(jnp.int64)


def join_pieces(
    wound: Integers,
    up: Integers,
    height: Integers,
    pieces: Integers,
    ends: Integers,
    is_open: Integers,
    windings: Integers,
) -> None:
    """For each axis, run a union–find in which each piece keeps its height above its parent."""
    for axis in range(len(wound)):
        for end in range(len(ends)):
            piece = pieces[ends[end]]
            up[piece] = piece
            height[piece] = 0
        for edge in range(len(is_open)):
            if is_open[edge] != 0:
                u, tail_height = _root(up, height, int64(pieces[ends[2 * edge]]))
                v, head_height = _root(up, height, int64(pieces[ends[2 * edge + 1]]))
                v_above_u = tail_height + int64(windings[axis * len(is_open) + edge]) - head_height
                if u != v:
                    up[max(u, v)] = min(u, v)
                    height[max(u, v)] = v_above_u if v > u else -v_above_u
                elif v_above_u != 0:
                    wound[axis] = 1


def _root(up: Integers, height: Integers, piece: int) -> tuple[int, int]:
    """Return a piece's root and its height above that, and halve the path on the way."""
    total = int64(0)
    while int64(up[piece]) != piece:
        parent = int64(up[piece])
        height[piece] += height[parent]
        up[piece] = up[parent]
        total += int64(height[piece])
        piece = int64(up[piece])
    return piece, total
