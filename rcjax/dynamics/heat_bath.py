"""The heat-bath rule, as a stream of updates for an engine to replay."""

from typing import Literal, Self, TypeAlias, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from .. import _checks, _process, _random
from .._checks import Array, Subset
from .._pytree import pytree, replace, static
from ..engines import pair
from ..engines.engine import Engine, EngineChoice
from ..engines.kernels.cells import CLOSE, IF_APART, IF_JOINED, SPARE_CELLS
from ..engines.layout import Layout, TreeLayout, lay_out
from ..model import RandomCluster, for_chains

Scan: TypeAlias = Literal["random", "systematic"]

_MOST_UPDATES = 2**30


@pytree
class HeatBath:
    """What Glauber dynamics and its coupling share: the engine's layout, and the scan."""

    layout: Layout
    p: Array
    p_hat: Array
    censor_to: Array | None
    own_edges: np.int64 | None  # if the others are padding, which is never updated
    scan: Scan = static()
    updates: int = static()
    engine: Engine = static()

    def __init__(
        self,
        model: RandomCluster,
        *,
        scan: Scan = "random",
        censor_to: Subset | None = None,
        updates: int | None = None,
        engine: EngineChoice = "auto",
    ) -> None:
        _process.check()
        self.model, model = model, for_chains(model)
        m = model.graph.num_edges
        self.layout = lay_out(model.graph.checked())
        self.p, self.p_hat = model.p, model.p_hat
        self.censor_to = None if censor_to is None else _checks.subset("censor_to", censor_to, m)
        self.scan = _checks.choice("scan", scan, get_args(Scan))
        wanted = max(m, 1) if updates is None else updates
        self.updates = _checks.integer("updates", wanted, 1, _MOST_UPDATES)
        self.engine = Engine.named(engine)
        self.own_edges = None

    def within(self, vertices: np.int64, edges: np.int64) -> Self:
        """Return the dynamics of the first vertices and edges, if the others are padding."""
        return replace(self, own_edges=edges)

    @property
    def num_edges(self) -> int:
        """The number of edges in a configuration."""
        if isinstance(self.layout, TreeLayout):
            return self.layout.above.shape[-1] - SPARE_CELLS
        return self.layout.ends.shape[-1] - SPARE_CELLS

    @property
    def nanoseconds_per_update(self) -> float:
        """A rough cost on one CPU core, for sizing batches."""
        if isinstance(self.layout, TreeLayout):
            return self.engine.pick(compiled=4, xla=20 * self.layout.depth_bound)
        return self.engine.pick(compiled=6, xla=100 * (self.num_edges + 1))

    @property
    def nanoseconds(self) -> float:
        """The rough cost of a step."""
        return self.updates * self.nanoseconds_per_update

    @property
    def scratch_bytes(self) -> int:
        """The memory that the kernels use during a step."""
        return pair.scratch_bytes(self.layout)

    @property
    def unit(self) -> str:
        """What a step is."""
        is_sweep = self.updates == max(self.num_edges, 1)
        return "sweeps" if is_sweep else f"steps of {self.updates:,} updates"

    def stream(self, key: jax.Array, position: ArrayLike) -> jax.Array:
        """Return the updates from a position on. Each depends on the key and its position alone."""
        m = self.num_edges
        offsets = jnp.arange(self.updates, dtype=jnp.uint32)
        positions = jnp.asarray(position).astype(jnp.uint64) + offsets.astype(jnp.uint64)
        noise = _random.bits(key, positions)
        if m == 0:
            return jnp.zeros_like(offsets)
        count = m if self.own_edges is None else jnp.maximum(self.own_edges, 1).astype(jnp.uint32)
        if self.scan == "random":
            edges, noise = _random.below(noise, count)
        else:
            edges = ((jnp.asarray(position) % count).astype(jnp.uint32) + offsets) % count

        def opens(chance: Array, order: int) -> jax.Array:
            own_chance = jnp.asarray(chance)[edges] if np.ndim(chance) else chance
            return _random.bernoulli(noise, own_chance).astype(jnp.uint32) * order

        updates = edges << 2 | opens(self.p, IF_JOINED) | opens(self.p_hat, IF_APART)
        if self.censor_to is None:
            return updates
        return jnp.where(jnp.asarray(self.censor_to)[edges], updates, m << 2 | CLOSE)

    def advance(
        self,
        key: _random.Key,
        state: pair.State,
        until: ArrayLike | None = None,
        *,
        origin: ArrayLike = 0,
        stop: bool = False,
    ) -> pair.State:
        """Like `step`, but never past the time `until` or, with `stop`, the chains' meeting.

        The state's time 0 is the position `origin` of the key's stream.
        """
        count = self.updates if until is None else until - state.steps
        stream = self.stream(_random.as_key(key), origin + state.steps)
        return pair.replay(self.layout, self.engine, state, stream, count, stop)

    @jax.jit
    def step(self, key: _random.Key, state: pair.State) -> pair.State:
        """Apply `updates` updates. Every step needs a fresh key."""
        _checks.state_type(state, pair.PairState)
        if state.steps.ndim:
            raise ValueError("the state holds a stack of chains: step them with vmap")
        until = None if self.own_edges is None else state.steps + self.own_edges
        return self.advance(_random.spend(key), state, until)

    def essentials(self, state: pair.PairState) -> pair.Essentials:
        """Keep the configurations and the clocks."""
        return pair.essentials(state)

    def rebuild(self, first: pair.State, kept: pair.Essentials) -> pair.State:
        """Undo `essentials`."""
        return pair.rebuild(first, kept)
