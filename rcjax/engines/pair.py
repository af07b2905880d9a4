"""The state of two ordered chains, and the replay of a stream of updates on it."""

import functools
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from .. import _process
from .._checks import Array
from .._pytree import pytree, replace
from . import xla
from .bridge import Scratch
from .engine import Engine, Operation
from .kernels import contraction, leaves, search, tree_pair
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
from .layout import Layout, TreeLayout

State = TypeVar("State", bound="PairState")

_FEW_CELLS = 64  # among which no search is long
_LEAST_SWEEP = 1 / 256  # a shorter stream cannot repay contraction's pass over the whole graph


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
    _process.check()
    differing = upper & ~lower & watched
    cells = _cells(layout.dtype, upper, lower, differing, ~watched)
    scratch: tuple[jax.Array, ...] = ()
    if isinstance(layout, TreeLayout):
        cells, memo = xla.with_routes(layout, cells), layout.stamp
    else:
        scratch, memo = (jnp.zeros(len(layout.first) - 1, np.uint8),), np.array(0)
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
    end = state.steps + jnp.clip(count, 0, len(stream))
    stamp = layout.stamp if isinstance(layout, TreeLayout) else 0
    contracts = _FEW_CELLS < len(state.cells) <= len(stream) / _LEAST_SWEEP
    inputs = [stream, jnp.array([state.steps, end, stop, stamp, contracts], jnp.int64)]
    cells, tally, *marks = arrays = [state.cells, state.tally, *state.scratch]
    plain = functools.partial(_replay_plainly, layout, len(marks))
    if isinstance(layout, TreeLayout):
        kernel = tree_pair.replay_narrow if layout.dtype == np.uint16 else tree_pair.replay_wide
        shared = [layout.above, layout.wired]
        cells, tally = engine.run(Operation(kernel, plain), arrays, [*shared, *inputs])
        return replace(state, cells=cells, tally=tally)

    vertices, shared = len(layout.first) - 1, [layout.ends, layout.first, layout.arcs]
    queue = Scratch(2 * (vertices + 1), np.uint32)
    cells, tally, *marks = engine.run(
        Operation(search.replay, plain), arrays, [*shared, *inputs], [queue]
    )
    if contracts:
        # Plain XLA has left nothing to do.
        rest = Operation(contraction.replay, lambda cells, tally, *_: [cells, tally])
        scratch = _contraction_arrays(len(cells), vertices)
        cells, tally = engine.run(rest, [cells, tally], [layout.ends, *inputs], scratch)
    return replace(state, cells=cells, tally=tally, scratch=tuple(marks))


def contract(
    ends: jax.Array,
    vertices: int,
    cells: jax.Array,
    tally: jax.Array,
    stream: jax.Array,
    count: ArrayLike,
) -> tuple[jax.Array, jax.Array]:
    """Like `replay` with `stop`, on edges that have no layout because they change between calls.

    The caller vouches that the ends lie below `vertices`, and that the stream's edges have cells.
    """
    limits = jnp.array([tally[STEPS], tally[STEPS] + count, True, 0, 0], jnp.int64)
    scratch = _contraction_arrays(len(cells), vertices)
    cells, tally = Engine.COMPILED.run(
        Operation(contraction.replay), [cells, tally], [ends, stream, limits], scratch
    )
    return cells, tally


def _contraction_arrays(cells: int, vertices: int) -> list[Scratch]:
    block, entries, picked, frames = contraction.sizes(cells)
    states, answers = Scratch(cells, np.uint8), Scratch(block, np.uint8)
    words = ends = Scratch(entries, np.int64)
    up, names = Scratch(vertices, np.uint32), Scratch(vertices + 1, np.int32)
    picks, busy = Scratch(picked, np.uint32), Scratch(vertices + 2, np.uint8)
    moves = Scratch(block + 1, np.uint32)
    stacks = Scratch(frames, np.int64), Scratch(leaves.MASKS, np.int64)
    return [states, answers, words, ends, up, names, picks, busy, moves, *stacks]


def scratch_bytes(layout: Layout) -> int:
    """Return the memory that one pair's kernels use beside its state and its stream."""
    if isinstance(layout, TreeLayout):
        return 0
    # The search's queue is shorter, and is free again by then.
    return contraction_bytes(len(layout.ends), len(layout.first) - 1)


def contraction_bytes(cells: int, vertices: int) -> int:
    """Return the memory that contraction uses beside its state and its stream."""
    arrays = _contraction_arrays(cells, vertices)
    return sum(size * np.dtype(dtype).itemsize for size, dtype in arrays)


def _replay_plainly(layout: Layout, marks: int, *arrays: jax.Array) -> list[jax.Array]:
    cells, tally, *others, stream, limits = arrays
    return [*xla.replay(layout, cells, tally, stream, limits), *others[:marks]]


def _check_fit(layout: Layout, state: PairState) -> None:
    """Refuse a state whose arrays the kernel would overrun. One that fits is safe."""
    if not isinstance(state, PairState):
        raise TypeError(f"the state must come from this dynamics' init, got {type(state).__name__}")
    if isinstance(layout, TreeLayout):
        cells, scratch = len(layout.above), []
    else:
        cells, scratch = len(layout.ends), [Scratch(len(layout.first) - 1, np.uint8)]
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
