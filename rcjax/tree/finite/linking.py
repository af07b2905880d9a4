"""From each vertex's parent to the links and the order of a `Network`."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from . import placement
from .network import Bounds, Network, read, write

_Links = tuple[jax.Array, jax.Array, jax.Array]  # elder, youngest and order, as in a `Network`
_Search = tuple[jax.Array, jax.Array, jax.Array, jax.Array]


def link(parent: jax.Array, bounds: Bounds) -> Network:
    """Return the downward network of a forest whose roots have the parent n."""
    n = len(parent)
    elder, youngest, order = placement.by_platform(
        _link_by_vertex, partial(_link_by_sorting, bounds.levels), parent
    )
    elder = jnp.where(parent == n, n, elder)
    above = parent.at[elder].set(jnp.arange(n, dtype=jnp.int32), mode="drop")
    return Network(parent, elder, youngest, above, order, bounds)


def _link_by_vertex(parent: jax.Array) -> _Links:
    n = len(parent)
    none = jnp.int32(n)

    def adopt(
        state: tuple[jax.Array, jax.Array], vertex: jax.Array
    ) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
        youngest, elder = state  # read a step ahead: a read before the write would copy the array
        youngest = write(youngest, parent[vertex], vertex)
        return (youngest, youngest[parent[vertex + 1]]), elder

    vertices = jnp.arange(n, dtype=jnp.int32)
    (youngest, _), elder = lax.scan(adopt, (jnp.full(n + 1, none), none), vertices)

    def visit(state: _Search, _: None) -> tuple[_Search, jax.Array]:
        """Search breadth first, with a queue that holds the youngest of each family."""
        vertex, queue, front, back = state
        queue = write(queue, back, youngest[vertex])
        is_eldest, has_children = elder[vertex] == none, youngest[vertex] != none
        following = jnp.where(is_eldest, queue[front], elder[vertex])
        front, back = front + jnp.int32(is_eldest), back + jnp.int32(has_children)
        return (following, queue, front, back), vertex

    empty = jnp.int32(0)
    _, order = lax.scan(visit, (youngest[n], jnp.full(n, none), empty, empty), length=n)
    return elder, youngest[:n], order


def _link_by_sorting(levels: int, parent: jax.Array) -> _Links:
    n = len(parent)

    def jump(_: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        distance, ancestor = state
        return distance + read(distance, ancestor), read(ancestor, ancestor)

    start = jnp.ones(n + 1, jnp.int32).at[n].set(0), jnp.pad(parent, (0, 1), constant_values=n)
    level = lax.fori_loop(0, (levels - 1).bit_length(), jump, start)[0][:n]
    keys = level.astype(jnp.uint64) << 32 | parent.astype(jnp.uint64)
    vertices = jnp.arange(n, dtype=jnp.int32)
    keys, order = lax.sort_key_val(keys[::-1], vertices[::-1], is_stable=True)

    related = keys[1:] == keys[:-1]
    none = jnp.full(n, n, jnp.int32)
    elder = none.at[order[:-1]].set(jnp.where(related, order[1:], n), unique_indices=True)
    is_youngest = jnp.pad(~related, (1, 0), constant_values=True)
    youngest = none.at[jnp.where(is_youngest, parent[order], n)].set(order, mode="drop")
    return elder, youngest, order
