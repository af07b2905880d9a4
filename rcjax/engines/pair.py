"""The state of two ordered chains, and the replay of a stream of updates on it."""

import functools
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from .._checks import Array
from .._pytree import pytree, replace
from . import xla
from .bridge import Scratch
from .engine import Engine, Operation
from .kernels import graph_pair, tree_pair
from .kernels.cells import (
    COVERED_AT,
    FLAG,
    MEMO,
    MET_AT,
    NEVER,
    NOT_YET,
    SPARE_CELLS,
    STEPS,
    lane_of,
)
from .layout import GraphLayout, Layout, TreeLayout
from .source import Kernel

State = TypeVar("State", bound="PairState")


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


class Essentials(NamedTuple):
    """All of a pair's state that cannot be worked out again: two bits an edge, and the clocks."""

    differs: jax.Array
    marked: jax.Array  # flagged, where the chains differ; elsewhere, open
    clocks: jax.Array


@jax.jit
def load(layout: Layout, upper: Array, lower: Array, watched: Array) -> PairState:
    """Return the state of two configurations, the lower contained in the upper."""
    differing = upper & ~lower & watched
    cells = _cells(layout.dtype, upper, lower, differing, ~watched)
    scratch: tuple[jax.Array, ...] = ()
    if isinstance(layout, TreeLayout):
        cells, memo = xla.with_routes(layout, cells), layout.stamp
    else:
        scratch, memo = tuple(jnp.zeros(*array) for array in _search_arrays(layout)), np.array(0)
    count = differing.sum()
    countdown, date = jnp.where(count > 0, count, NEVER), jnp.where(count > 0, NOT_YET, 0)
    return PairState(cells, jnp.array([0, countdown, date, date, memo], jnp.int64), scratch)


def _cells(
    dtype: DTypeLike, upper: Array, lower: Array, flagged: Array, ignored: Array
) -> jax.Array:
    high, low = (
        jnp.asarray(is_open, dtype) | jnp.asarray(flag, dtype) * FLAG
        for is_open, flag in ((lower, ignored), (upper, flagged))
    )
    return jnp.pad(low | high << lane_of(low), (0, SPARE_CELLS))


def _search_arrays(layout: GraphLayout) -> list[Scratch]:
    """Return the marks, which are clear between replays, and the queue."""
    n = len(layout.first) - 1
    return [Scratch(n, np.uint16), Scratch(2 * (n + 1), np.uint32)]


def essentials(state: PairState) -> Essentials:
    """Return what a checkpoint keeps of one state."""
    differs, flagged = state.upper != state.lower, state.cells[:-SPARE_CELLS] & FLAG != 0
    return Essentials(differs, jnp.where(differs, flagged, state.upper), state.tally[:MEMO])


def rebuild(first: State, kept: Essentials) -> State:
    """Undo `essentials`, given any state of the same chains."""
    ignored = first.cells[:-SPARE_CELLS] >> lane_of(first.cells) & FLAG != 0
    differs, marked, clocks = kept
    upper, lower = differs | marked, ~differs & marked
    cells = _cells(first.cells.dtype, upper, lower, differs & marked, ignored)
    return replace(first, cells=cells, tally=jnp.pad(clocks, (0, 1)))


def replay(
    layout: Layout, engine: Engine, state: State, stream: jax.Array, count: ArrayLike, stop: bool
) -> State:
    """Apply the first `count` updates of a stream; with `stop`, none after the chains meet."""
    _check_fit(layout, state)
    limits = [jnp.clip(count, 0, len(stream)), stop]
    kernel: Kernel = graph_pair.replay
    if isinstance(layout, TreeLayout):
        kernel = tree_pair.replay_narrow if layout.dtype == np.uint16 else tree_pair.replay_wide
        shared, limits = [layout.above, layout.wired], [*limits, layout.stamp]
    else:
        shared = [layout.ends, layout.first, layout.arcs]
    cells, tally, *scratch = engine.run(
        Operation(kernel, functools.partial(_replay_plainly, layout, len(state.scratch))),
        [state.cells, state.tally, *state.scratch],
        [*shared, stream, jnp.array(limits, jnp.int64)],
    )
    return replace(state, cells=cells, tally=tally, scratch=tuple(scratch))


def _replay_plainly(layout: Layout, spare: int, *arrays: jax.Array) -> list[jax.Array]:
    cells, tally, *others, stream, limits = arrays
    return [*xla.replay(layout, cells, tally, stream, limits), *others[:spare]]


def _check_fit(layout: Layout, state: PairState) -> None:
    """Refuse a state whose arrays the kernel would overrun. One that fits is safe."""
    if not isinstance(state, PairState):
        raise TypeError(f"the state must come from this dynamics' init, got {type(state).__name__}")
    if isinstance(layout, TreeLayout):
        cells, scratch = len(layout.above), []
    else:
        cells, scratch = len(layout.ends), _search_arrays(layout)
    wanted = [Scratch(cells, layout.dtype), Scratch(MEMO + 1, np.int64), *scratch]
    found = [(array.shape, array.dtype) for array in (state.cells, state.tally, *state.scratch)]
    if state.cells.ndim != 1:
        raise ValueError("the state holds a stack of chains: step them with vmap")
    if found != [((size,), dtype) for size, dtype in wanted]:
        raise ValueError(
            f"the state, of {len(state.cells) - SPARE_CELLS:,} edges, belongs to another graph or "
            f"boundary than this one, of {cells - SPARE_CELLS:,}: carry its configuration over "
            "with init"
        )
