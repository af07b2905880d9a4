"""The plain-JAX engine: the same updates as the kernels, written to be evidently right."""

import jax
import jax.numpy as jnp
import numpy as np

from .engine import Engine
from .kernels.cells import (
    COUNTDOWN,
    COVERED_AT,
    END,
    FLAG,
    MEMO,
    MET_AT,
    NEVER,
    NOT_YET,
    SPARE_CELLS,
    STEPS,
    STOP,
    differs,
    goes_on,
    lane_of,
)
from .kernels.tree_pair import ROUTE, no_routes
from .labels import label_clusters
from .layout import GraphLayout, Layout, TreeLayout


def _lanes(cells: jax.Array) -> np.ndarray:
    """Return the shifts of the upper and the lower chain within a cell, as a column."""
    return np.array([[0], [lane_of(cells)]], cells.dtype)


def with_routes(layout: TreeLayout, cells: jax.Array) -> jax.Array:
    """Count each vertex's routes to the boundary afresh, by doubling jumps up the open edges."""
    nowhere, wired = len(cells) - 1, jnp.asarray(layout.wired, cells.dtype)
    is_edge = jnp.arange(len(cells)) < len(cells) - SPARE_CELLS
    halves = jnp.where(is_edge[None], cells[None] >> _lanes(cells) & (1 | FLAG), 0)

    def double(_: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        reaches, jump = carry
        return reaches.at[jump].max(reaches), jump[jump]

    def routes(half: jax.Array) -> jax.Array:
        parent = jnp.where(half & 1 == 1, layout.above, nowhere)
        reaches, _ = jax.lax.fori_loop(0, layout.depth_bound.bit_length(), double, (wired, parent))
        return wired.at[parent].add(reaches).at[nowhere].set(0)

    upper, lower = halves + no_routes(lane_of(cells)) + jax.vmap(routes)(halves) * ROUTE
    return upper | lower << lane_of(cells)


def replay(
    layout: Layout, cells: jax.Array, tally: jax.Array, stream: jax.Array, limits: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Return the cells and the tally after the stream."""
    layout = jax.tree.map(jnp.asarray, layout)
    if isinstance(layout, TreeLayout):
        cells, tally = with_routes(layout, cells), tally.at[MEMO].set(layout.stamp)
    end, lane = limits[END], lane_of(cells)

    def update(carry: tuple[jax.Array, ...], word: jax.Array) -> tuple[tuple, None]:
        cells, tally, left = carry
        live = goes_on(tally, end, limits[STOP])
        edge = jnp.where(live, word >> 2, len(cells) - SPARE_CELLS)
        order = jnp.where(live, word & 3, 0).astype(cells.dtype)
        if isinstance(layout, TreeLayout):
            places, old, new = _update_tree(layout, cells, edge, order)
        else:
            places, old, new = _update_graph(layout, cells, edge, order)
        left += count(new[:1]) - count(old[:1])
        time, dates = tally[STEPS] + live, tally[COVERED_AT : MET_AT + 1]
        dates = jnp.where((left == 0) & (dates == NOT_YET), time, dates)
        countdown = jnp.select([dates[0] == NOT_YET, dates[1] == NOT_YET], list(left), NEVER)
        tally = tally.at[STEPS].set(time).at[COUNTDOWN].set(countdown)
        return (cells.at[places].set(new), tally.at[COVERED_AT : MET_AT + 1].set(dates), left), None

    def count(cells: jax.Array) -> jax.Array:
        """Return how many of these edges are yet to be covered, and how many differ."""
        return jnp.stack([cells & FLAG != 0, differs(cells, lane)]).sum(axis=1)

    cells, tally, _ = jax.lax.scan(update, (cells, tally, count(cells)), stream)[0]
    return cells, tally


def _obey(old: jax.Array, order: jax.Array, joined: jax.Array) -> jax.Array:
    """Return the edge's new cell, given a column that says in which chains its ends are joined."""
    now = jnp.where(joined, order & 1, order >> 1)
    kept = old & ~np.array((1 << _lanes(old)).sum() | FLAG, old.dtype)
    return kept | (now << _lanes(old)).sum(dtype=old.dtype)


def _update_tree(
    layout: TreeLayout, cells: jax.Array, edge: jax.Array, order: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    above, shifts = jnp.asarray(layout.above), _lanes(cells)
    _, path = jax.lax.scan(lambda cell, _: (above[cell], cell), edge, length=layout.depth_bound + 1)
    old = cells[path]
    halves = old[None] >> shifts & (1 << shifts[1, 0]) - 1
    is_open, routes = halves & 1 == 1, (halves - no_routes(lane_of(cells))) // ROUTE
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
    others = (cells[None] >> _lanes(cells) & 1 == 1) & (jnp.arange(len(cells)) != edge)[None]
    vertices = jnp.arange(len(layout.first) - 1, dtype=jnp.int32)
    ends = jnp.stack([layout.ends, layout.ends >> 32], axis=1).astype(jnp.uint32)
    labels = jax.vmap(lambda is_open: label_clusters(ends, is_open, vertices, Engine.XLA))(others)
    u, v = ends[edge]
    new = _obey(cells[edge], order, (labels[:, u] == labels[:, v])[:, None])
    return edge[None], cells[edge][None], new[None]
