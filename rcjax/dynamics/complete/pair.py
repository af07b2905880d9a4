"""The monotone coupling of FK Glauber dynamics on the complete graph, without its n² edges."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ... import _checks
from ..._checks import Array
from ..._pytree import pytree, static
from ...engines import pair
from ...engines.bridge import Scratch
from ...engines.engine import Engine, Operation
from ...engines.kernels import complete_pair
from ...engines.kernels.cells import (
    COUNTDOWN,
    COVERED_AT,
    MEMO,
    MET_AT,
    NEVER,
    NOT_YET,
    SPARE_CELLS,
    STEPS,
)
from ...engines.kernels.complete_pair import CLOCK, COUNTS, LOST, PLANNED, STAGE
from ...engines.kernels.edge_table import buckets_for

MOST_VERTICES = 10**7  # so that any clock that can be reached fits 64 bits
UNKNOWN = np.iinfo(np.int64).max  # the date of what has not happened

# About the chance that the pristine edges are not connected when they are drawn.
_RISK = 2.0**-64
_MOST_EDGES = 2**30
_LEAST_DEGREE = 4
_NANOSECONDS_PER_UPDATE = 60


class PairState(NamedTuple):
    """The arrays of `kernels.complete_pair`, and two dates in updates, each UNKNOWN at first."""

    ends: jax.Array
    cells: jax.Array
    marked: jax.Array
    listed: jax.Array
    tally: jax.Array  # contraction's, whose time counts the planned updates
    counts: jax.Array
    spans: jax.Array
    dice: jax.Array
    covered_at: jax.Array
    met_at: jax.Array

    @property
    def apart_until(self) -> jax.Array:
        """The meeting time if it is known, and else a time that it exceeds."""
        clock = jnp.where(self.counts[STAGE] == LOST, UNKNOWN, self.counts[CLOCK])
        return jnp.minimum(clock, self.met_at)

    @property
    def lost_at(self) -> jax.Array:
        """The time beyond which the pair cannot be followed, which is UNKNOWN all but always."""
        return jnp.where(self.counts[STAGE] == LOST, self.counts[CLOCK], UNKNOWN)


@pytree
class GlauberPair:
    """The all-open and all-closed Glauber chains on n vertices, with p = lam / n and q ≥ 1.

    The sizes of the slots and of a block decide where blocks end, and so a seed's results.
    """

    model: Array
    n: int = static()
    slots: int = static()
    block: int = static()
    listed: int = static()

    def __init__(self, n: int, lam: float, q: float, risk: float = _RISK) -> None:
        self.n = n = _checks.integer("n", n, 2, MOST_VERTICES)
        m, p = math.comb(n, 2), lam / n
        # Each edge is pristine with chance exp(−time). At this density a vertex is isolated with
        # chance risk / n, and any other way of being disconnected is far rarer.
        density = -math.expm1(math.log(risk / n) / (n - 1))
        due_at = -math.log(density)
        self.model = np.array([p, p / (p + q * (1 - p)), due_at])

        # Doubling lets nearby parameters share one shape.
        degree = 2 ** math.ceil(math.log2(max(lam, _LEAST_DEGREE)))
        marks = min(degree * (n - 1) // 2, m)  # at any time, and also the new ones in a sweep
        self.block = 2 * marks + n + 32
        self.slots = min(_room_for(marks) + n + self.block // 2, m + 1) + SPARE_CELLS
        self.listed = _room_for(marks * due_at + m * density)
        if max(self.slots, self.listed) > _MOST_EDGES:
            raise ValueError(
                f"a pair at n = {n:,} and lam = {lam:g} needs room for more than 2³⁰ edges: "
                "lower n or lam"
            )

    @property
    def nanoseconds(self) -> float:
        """The rough cost of a block on one CPU core."""
        return _NANOSECONDS_PER_UPDATE * self.block

    @property
    def scratch_bytes(self) -> int:
        """The memory that a block needs beside the state."""
        arrays = [*self._block_arrays(), *self._scratch()]
        own = sum(size * np.dtype(dtype).itemsize for size, dtype in arrays)
        return own + pair.contraction_bytes(self.slots, self.n)

    def _block_arrays(self) -> list[Scratch]:
        """The kernel's `stream` and `clocks`."""
        return [Scratch(self.block, np.uint32), Scratch(self.block, np.int64)]

    def _scratch(self) -> list[Scratch]:
        """The links and heads of the kernel's two tables, and its `roster` and `up`."""
        tables = [
            array
            for edges in (self.slots, self.listed)
            for array in (Scratch(edges, np.int32), Scratch(buckets_for(edges), np.int64))
        ]
        return [*tables, Scratch(self.slots, np.uint32), Scratch(self.n, np.uint32)]

    def init(self, key: jax.Array) -> PairState:
        """Return the first state, which carries all the randomness that the pair will use."""
        tally = np.zeros(MEMO + 1, np.int64)
        tally[[COUNTDOWN, COVERED_AT, MET_AT]] = NEVER, NOT_YET, NOT_YET
        return PairState(
            ends=jnp.zeros(self.slots, np.int64),
            cells=jnp.zeros(self.slots, np.uint8),
            marked=jnp.zeros(self.slots, np.uint8),
            listed=jnp.zeros(self.listed, np.int64),
            tally=jnp.asarray(tally),
            counts=jnp.zeros(COUNTS, np.int64),
            spans=jnp.zeros(2, np.float64),
            dice=jax.random.bits(key, (2,), np.uint64),
            covered_at=jnp.int64(UNKNOWN),
            met_at=jnp.int64(UNKNOWN),
        )

    def advance(self, state: PairState, until: ArrayLike) -> PairState:
        """Run one whole block, unless it is known whether the chains meet by the time `until`."""
        *arrays, covered_at, met_at = state
        wanted = (met_at == UNKNOWN) & (state.apart_until < until)
        *arrays, stream, clocks = Engine.COMPILED.run(
            Operation(complete_pair.plan),
            [*arrays, *(jnp.zeros(*array) for array in self._block_arrays())],
            [self.model, wanted.astype(np.uint8)],
            self._scratch(),
        )
        state = PairState._make([*arrays, covered_at, met_at])
        origin, planned = state.tally[STEPS], state.counts[PLANNED]
        cells, tally = pair.contract(state.ends, self.n, state.cells, state.tally, stream, planned)

        def dated(event: int, date: jax.Array) -> jax.Array:
            place = tally[event] - origin - 1
            is_new = (date == UNKNOWN) & (tally[event] != NOT_YET)
            return jnp.where(is_new, clocks[place], date)

        covered_at, met_at = dated(COVERED_AT, covered_at), dated(MET_AT, met_at)
        return state._replace(cells=cells, tally=tally, covered_at=covered_at, met_at=met_at)

    def essentials(self, state: PairState) -> PairState:
        """Leave out the list, which is most of a state and is of no use after the cover time."""
        return state._replace(listed=state.listed[:0])

    def rebuild(self, first: PairState, kept: PairState) -> PairState:
        """Undo `essentials`. A pair that needs its list starts again, and takes the same path."""
        covered = kept.covered_at != UNKNOWN
        kept = kept._replace(listed=first.listed)
        return jax.tree.map(lambda own, start: jnp.where(covered, own, start), kept, first)


def _room_for(mean: float) -> int:
    """Return what a sum of independent coins with this mean exceeds with chance below 1e-30."""
    return math.ceil(mean + 12 * math.sqrt(mean) + 64)
