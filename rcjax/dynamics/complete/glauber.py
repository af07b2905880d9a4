"""Heat-bath Glauber dynamics for the FK model on the complete graph, on its open edges alone."""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ... import _checks, _random, _threefry
from ..._checks import Array
from ..._pytree import pytree, replace, static
from ...engines.bridge import Scratch
from ...engines.engine import EngineChoice, Operation
from ...engines.kernels import complete_edges
from ...engines.kernels.complete_edges import EVENTS, OPEN_EDGES, UPDATES_LEFT
from ...engines.labels import label_clusters
from ...mean_field import starts
from ...mean_field.starts import Start
from . import clusters
from .chain import CompleteChain

_MOST_VERTICES = 10**8
_MOST_EDGES = 2**30 - 1


class GlauberState(NamedTuple):
    """The open edges of one chain, and its clocks."""

    edges: jax.Array  # int32 pairs of vertices; those past `open_edges` are (0, 0)
    open_edges: jax.Array
    steps: jax.Array  # the updates so far, the skipped ones included
    events: jax.Array  # the updates that were not skipped


@pytree
class Glauber(CompleteChain[GlauberState]):
    """Heat-bath Glauber dynamics for the FK model on n vertices, for any q > 0.

    The law is that of `rc.Glauber` on the complete graph. Updates that can change nothing are
    counted but skipped, so a sweep of all n (n − 1) / 2 pairs costs about lam n events.

    Args:
        n: the number of vertices.
        lam: n p, which may be traced.
        q: the cluster weight, which may be traced.
        updates: the number of updates in one `step`: at most one sweep, which is the default.
        capacity: room for open edges. The default overflows with probability below 1e-30 per
            event; if lam or q is traced, it is 4 n + 256. A step that overflows raises an error.
        engine: "auto" or "compiled". There is no form in plain XLA.
    """

    q: Array
    updates: int = static()
    capacity: int = static()

    has_xla_form: ClassVar[bool] = False
    start_rank: ClassVar[int] = 2

    def __init__(
        self,
        n: int,
        lam: ArrayLike,
        q: ArrayLike,
        *,
        updates: int | None = None,
        capacity: int | None = None,
        engine: EngineChoice = "auto",
    ) -> None:
        super().__init__(_checks.integer("n", n, 2, _MOST_VERTICES), lam, engine)
        self.q = clusters.one_number("q", q, 0, strict=True)
        pairs = math.comb(self.n, 2)
        self.updates = _checks.integer("updates", pairs if updates is None else updates, 1, pairs)
        if capacity is None:
            usual = 0 if _checks.is_traced(lam, q) else pairs * float(max(self._chances()))
            capacity = room_for(self.n, usual)
        self.capacity = _checks.integer("capacity, the room for edges,", capacity, 1, _MOST_EDGES)

    @property
    def nanoseconds(self) -> float:
        """The rough cost of a step on one CPU core."""
        return 50 * self.capacity + 200

    @property
    def scratch_bytes(self) -> int:
        """The rough memory that a step needs."""
        return 48 * self.capacity + 32 * self.n

    @property
    def unit(self) -> str:
        """What a step is."""
        is_sweep = self.updates == math.comb(self.n, 2)
        return f"{'sweeps' if is_sweep else 'steps'} of {self.updates:,} updates"

    def for_starts(self, starts: Sequence[Start]) -> Self:
        """Return the chain for an ensemble, with room for the edges of these starts."""
        needed = room_for(self.n, max(np.size(start) // 2 for start in starts))
        return replace(super().for_starts(starts), capacity=max(self.capacity, needed))

    def _own(self, state: GlauberState) -> GlauberState:
        """Return a state on these n vertices, whatever its room, and refuse any other."""
        _checks.state_type(state, GlauberState)
        edges, count = state.edges, state.open_edges
        if edges.shape[1:] != (2,) or edges.dtype != np.int32 or np.ndim(count):
            raise ValueError("the state must hold one list of int32 edges: a stack needs vmap")
        if not self.checks_state:
            return state
        fits = (edges.min() >= 0) & (edges.max() < self.n) & (count >= 0) & (count < len(edges))
        message = f"the state has edges beyond the n = {self.n:,} vertices: it belongs to another n"
        count = _checks.checked(count, fits, message)
        return state._replace(edges=jnp.clip(edges, 0, self.n - 1), open_edges=count)

    def _chances(self) -> tuple[Array, Array]:
        p = self.lam / self.n
        return p, p / (p + self.q * (1 - p))

    def init(self, start: Start = "disordered") -> GlauberState:
        """Start from "ordered", "disordered", which has no edge, or a list of pairs of vertices."""
        edges = starts.edges(start, self.n, self.lam, self.q)
        if len(edges) > self.capacity:
            raise ValueError(
                f"the start has {len(edges):,} edges: pass capacity={room_for(self.n, len(edges))}"
            )
        padded = np.zeros((self.capacity + 1, 2), np.int32)
        padded[: len(edges)] = edges
        return GlauberState(*map(jnp.asarray, (padded, *np.array([len(edges), 0, 0], np.int64))))

    @jax.jit
    def step(self, key: _random.Key, state: GlauberState) -> GlauberState:
        """Apply `updates` updates. Every step needs a fresh key."""
        key, state = _random.spend(key), self._own(state)
        # The events that close an edge, and the others, each average less than the capacity.
        most_events = min(self.updates, 2 * self.capacity)
        tally = jnp.array([state.open_edges, self.updates, state.events, most_events], np.int64)
        edges, tally, _ = self.engine.run(
            Operation(complete_edges.update),
            [state.edges, tally, jax.random.bits(_threefry.quick(key), (2,), np.uint64)],
            [jnp.stack(self._chances())],
            _scratch(self.n, len(state.edges)),
        )
        overflow = "the open edges outgrew their room: give Glauber a larger capacity"
        tally = _checks.checked(tally, tally[UPDATES_LEFT] == 0, overflow)
        return GlauberState(edges, tally[OPEN_EDGES], state.steps + self.updates, tally[EVENTS])

    @jax.jit
    def cluster_sizes(self, state: GlauberState) -> jax.Array:
        """Return each cluster's size at its least vertex, and 0 at the others."""
        state = self._own(state)
        is_open = jnp.arange(len(state.edges)) < state.open_edges
        vertices = jnp.arange(self.n, dtype=jnp.int32)
        labels = label_clusters(state.edges, is_open, vertices, self.engine)
        return jnp.zeros_like(vertices).at[labels].add(1)

    @jax.jit
    def step_and_observe(
        self, key: _random.Key, state: GlauberState, cutoff: ArrayLike = clusters.CUTOFF
    ) -> tuple[GlauberState, dict[str, jax.Array]]:
        """Return what `step` does, and its observables."""
        state = self.step(key, state)
        values = clusters.describe(self.cluster_sizes(state), cutoff, self.engine)
        return state, {"open_edges": state.open_edges} | values

    def largest(self, state: GlauberState) -> jax.Array:
        """Return the size of the largest cluster."""
        return self.cluster_sizes(state).max()


def _scratch(n: int, slots: int) -> list[Scratch]:
    """Return the kernel's arrays, from `tails` to `place_of`."""
    arcs = 2 * slots
    nodes, by_slot = Scratch(arcs + n, np.uint32), Scratch(slots, np.uint32)
    rings = [Scratch(arcs, np.uint32), nodes, nodes, Scratch(n, np.int64)]
    searches = [Scratch(n, np.int32), Scratch(n, np.uint32), Scratch(2 * (arcs + 2), np.uint32)]
    return [*rings, *searches, by_slot, by_slot]


def room_for(n: int, mean: float) -> int:
    """Return a capacity that a sum of independent coins with this mean all but never exceeds.

    The open edges are dominated by such a sum. Doubling lets nearby parameters share one shape.
    """
    room = 4 * n + 256
    while room < mean + 12 * math.sqrt(mean) + 64:
        room *= 2
    return min(room, math.comb(n, 2))
