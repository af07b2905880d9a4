"""The plain-JAX engine: the same updates as the kernels, written to be evidently right."""

import jax
import jax.numpy as jnp
import numpy as np

from .cells import (
    COVERED_AT,
    DIFFERING,
    FLAG,
    MET_AT,
    NEVER,
    STEPS,
    UNCOVERED,
    differs,
)
from .labels import label_clusters
from .layout import SPARE_CELLS, GraphLayout, Layout, TreeLayout
from .tree_kernel import ROUTE


def lanes(cells: jax.Array) -> np.ndarray:
    """Return the shifts of the upper and the lower chain within a cell, as a column."""
    return np.array([[0], [4 * cells.dtype.itemsize]], cells.dtype)


def replay(
    layout: Layout, cells: jax.Array, tally: jax.Array, stream: jax.Array, limits: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Return the cells and the tally after the stream."""
    layout = jax.tree.map(jnp.asarray, layout)
    last, stop_at, lane = tally[STEPS] + limits[0], limits[1], int(lanes(cells)[1, 0])

    def update(carry: tuple[jax.Array, jax.Array], word: jax.Array) -> tuple[tuple, None]:
        cells, tally = carry
        live = (tally[STEPS] < last) & (tally[DIFFERING] < stop_at)
        edge = jnp.where(live, word >> 2, len(cells) - SPARE_CELLS)
        order = jnp.where(live, word & 3, 0).astype(cells.dtype)
        if isinstance(layout, TreeLayout):
            places, old, new = _update_tree(layout, cells, edge, order)
        else:
            places, old, new = _update_graph(layout, cells, edge, order)

        time = tally[STEPS] + live
        tally = tally.at[STEPS].set(time)
        change = differs(new[0], lane).astype(int) - differs(old[0], lane)
        for countdown, date, left in (
            (UNCOVERED, COVERED_AT, tally[UNCOVERED] - (old[0] & FLAG != 0)),
            (DIFFERING, MET_AT, tally[DIFFERING] + change),
        ):
            tally = tally.at[date].set(jnp.where(left == 0, time, tally[date]))
            tally = tally.at[countdown].set(jnp.where(left == 0, NEVER, left))
        return (cells.at[places].set(new), tally), None

    return jax.lax.scan(update, (cells, tally), stream)[0]


def _obey(old: jax.Array, order: jax.Array, joined: jax.Array) -> jax.Array:
    """Return the edge's new cell, given a column that says in which chains its ends are joined."""
    now = jnp.where(joined, order & 1, order >> 1)
    kept = old & ~np.array((1 << lanes(old)).sum() | FLAG, old.dtype)
    return kept | (now << lanes(old)).sum(dtype=old.dtype)


def _update_tree(
    layout: TreeLayout, cells: jax.Array, edge: jax.Array, order: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    above, shifts = jnp.asarray(layout.above), lanes(cells)
    _, path = jax.lax.scan(lambda cell, _: (above[cell], cell), edge, length=layout.depth_bound + 1)
    old = cells[path]
    halves = old[None] >> shifts & (1 << shifts[1, 0]) - 1
    is_open, routes = halves & 1 == 1, halves // ROUTE
    other_route = routes[:, 1:] > (is_open & (routes > 0))[:, :-1]
    blocked = other_route | ~is_open[:, 1:]
    # The ancestors that count a route from the edge's lower end, or would if the edge were open.
    counting = (routes[:, :1] > 0) & (jnp.cumsum(blocked, axis=1) == blocked)
    new = _obey(old[0], order, (counting & other_route).any(axis=1, keepdims=True))
    gained = (new >> shifts & 1) - (halves[:, :1] & 1)  # −1 wraps around, and back in the sum
    ancestors = old[1:] + (counting * gained * ROUTE << shifts).sum(axis=0, dtype=cells.dtype)
    return path, old, jnp.append(new, ancestors)


def _update_graph(
    layout: GraphLayout, cells: jax.Array, edge: jax.Array, order: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    others = (cells[None] >> lanes(cells) & 1 == 1) & (jnp.arange(len(cells)) != edge)[None]
    vertices = jnp.arange(len(layout.first) - 1, dtype=jnp.int32)
    labels = jax.vmap(lambda is_open: label_clusters(layout.ends, is_open, vertices, "xla"))(others)
    u, v = layout.ends[edge]
    new = _obey(cells[edge], order, (labels[:, u] == labels[:, v])[:, None])
    return edge[None], cells[edge][None], new[None]
