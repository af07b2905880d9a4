"""The state of two ordered chains, and the replay of a stream of updates on it."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from .._checks import Array
from .._pytree import pytree
from . import bridge, xla
from .kernels import graph_pair, tree_pair
from .kernels.cells import COVERED_AT, FLAG, MET_AT, NEVER, NOT_YET, STEPS, lane_of
from .layout import SPARE_CELLS, Layout, TreeLayout


@pytree
class PairState:
    """Two ordered configurations and their clock. Its properties also work on stacked states."""

    cells: jax.Array
    tally: jax.Array
    scratch: tuple[jax.Array, ...]

    @property
    def steps(self) -> jax.Array:
        """The number of updates so far."""
        return self.tally[..., STEPS]

    @property
    def upper(self) -> jax.Array:
        """The open edges of the upper chain."""
        return self.cells[..., :-SPARE_CELLS] & 1 == 1

    @property
    def lower(self) -> jax.Array:
        """The open edges of the lower chain."""
        return self.cells[..., :-SPARE_CELLS] >> lane_of(self.cells) & 1 == 1

    @property
    def coalesced(self) -> jax.Array:
        """Whether the chains have agreed on all watched edges at once."""
        return self.tally[..., MET_AT] != NOT_YET

    @property
    def time(self) -> jax.Array:
        """When they first did, or the updates so far if they have not."""
        return jnp.where(self.coalesced, self.tally[..., MET_AT], self.steps)

    @property
    def covered(self) -> jax.Array:
        """Whether every watched edge that differed at the start has been updated."""
        return self.tally[..., COVERED_AT] != NOT_YET

    @property
    def cover_time(self) -> jax.Array:
        """When the last of those was, or the updates so far if one is left."""
        return jnp.where(self.covered, self.tally[..., COVERED_AT], self.steps)


@jax.jit
def load(layout: Layout, upper: Array, lower: Array, watched: Array) -> PairState:
    """Return the state of two configurations, the lower contained in the upper."""
    is_open = jnp.pad(jnp.stack([upper, lower]), ((0, 0), (0, SPARE_CELLS)))
    differing = upper & ~lower & watched
    flags = jnp.pad(jnp.stack([differing, ~watched]), ((0, 0), (0, SPARE_CELLS)))
    halves = is_open.astype(layout.dtype) | flags.astype(layout.dtype) * FLAG
    lane = lane_of(halves)
    scratch: tuple[jax.Array, ...] = ()
    if isinstance(layout, TreeLayout):
        routes = jax.vmap(functools.partial(_routes, layout))(is_open)
        halves += tree_pair.no_routes(lane) + routes * tree_pair.ROUTE
    else:
        n = len(layout.first) - 1
        scratch = jnp.zeros(n, jnp.uint16), jnp.zeros(2 * (n + 1), jnp.uint32)
    count = differing.sum()
    countdown, date = jnp.where(count > 0, count, NEVER), jnp.where(count > 0, NOT_YET, 0)
    tally = jnp.array([0, countdown, date, date, 0], jnp.int64)
    return PairState(halves[0] | halves[1] << lane, tally, scratch)


def _routes(layout: TreeLayout, is_open: jax.Array) -> jax.Array:
    """Count each vertex's routes to the boundary, by doubling jumps up the open edges."""
    nowhere = len(is_open) - 1
    wired = jnp.asarray(layout.wired, layout.dtype)
    parent = jnp.where(is_open, layout.above, nowhere)

    def double(_: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        reaches, jump = carry
        return reaches.at[jump].max(reaches), jump[jump]

    reaches, _ = jax.lax.fori_loop(0, layout.depth_bound.bit_length(), double, (wired, parent))
    return wired.at[parent].add(reaches).at[nowhere].set(0)


def replay(
    layout: Layout, engine: str, state: PairState, stream: jax.Array, count: ArrayLike, stop: bool
) -> PairState:
    """Apply the first `count` updates of a stream; with `stop`, none after the chains meet."""
    limits = jnp.array([jnp.clip(count, 0, len(stream)), stop], jnp.int64)
    if engine == "xla":
        with jax.numpy_dtype_promotion("standard"):  # whatever the caller has set for their code
            cells, tally = xla.replay(layout, state.cells, state.tally, stream, limits)
        return PairState(cells, tally, state.scratch)
    kernel: bridge.Kernel = graph_pair.replay
    if isinstance(layout, TreeLayout):
        kernel = tree_pair.replay_narrow if layout.dtype == np.uint16 else tree_pair.replay_wide
        shared = [layout.above]
    else:
        shared = [layout.ends, layout.first, layout.arcs]
    own = [state.cells, state.tally, *state.scratch]
    cells, tally, *scratch = bridge.call(kernel, own, [*shared, stream, limits])
    return PairState(cells, tally, tuple(scratch))
