"""The two-block dynamics on a tree, and its monotone coupling.

See §3.4 of "Uniqueness and Mixing in the Low-Temperature Random-Cluster Model on Trees and Random
Graphs". An update freezes the edges outside the block by p ∈ {0, 1}, and then draws the edges depth
first, each from its exact law given those before it. Those laws increase with the edges already
open, so chains that share their uniforms stay ordered.
"""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .. import _checks, _random
from .._checks import Array
from .._pytree import pytree
from ..graphs import depths
from ..model import RandomCluster, Start, as_configuration, for_chains
from ..tree.finite.forest import Forest, forest_of
from ..tree.finite.ordered import draw_in_order
from .coupling import monotone, ordered_starts

_NANOSECONDS_PER_VERTEX = 50


class BlockState(NamedTuple):
    """One chain, and the number of block updates so far."""

    configuration: Array
    steps: Array


class BlockPair(NamedTuple):
    """Two chains. `time` is the update at which they met, or `steps` until then."""

    upper: Array
    lower: Array
    steps: Array
    time: Array
    coalesced: Array


@pytree
class TwoBlock:
    """Heat-bath updates of the lower block B₁ and the upper block B₀ in turn, for any q > 0.

    Levels of edges are counted from vertex 0. The state has `configuration` and `steps`, and
    nothing that depends on the model, so it can be carried to another p, q or boundary.

    Args:
        model: on a tree of height h with at most one wired class. p, q and the class may be traced.
        top: h₀, the number of levels in B₀ alone; by default about h/4.
        overlap: h₁, the number of levels in both blocks; by default h − 2h₀.

    Attributes:
        blocks: the masks of B₀ and B₁, shape (2, edges).
    """

    model: RandomCluster
    forest: Forest
    blocks: Array
    top: np.int64
    overlap: np.int64

    name: ClassVar[str] = "two-block"
    unit: ClassVar[str] = "block updates"

    def __init__(
        self, model: RandomCluster, *, top: int | None = None, overlap: int | None = None
    ) -> None:
        self.model, self.forest = for_chains(model), forest_of(model)
        if self.forest.cycle is not None:
            raise ValueError("the two-block dynamics needs a tree: with a cycle, use rc.Glauber")
        if _checks.is_traced(model.graph.edges):
            raise TypeError("the blocks need the tree's edges: trace only p, q and the boundary")
        levels = depths(model.graph)[np.asarray(model.graph.edges)].max(axis=1)
        height = int(levels.max(initial=0))
        top = (height + 1) // 4 if top is None else _checks.integer("top", top, 0, height)
        overlap = max(height - 2 * top, 0) if overlap is None else overlap
        overlap = _checks.integer("overlap", overlap, 0, height - top)
        self.blocks = np.stack([levels <= top + overlap, levels > top])
        self.top, self.overlap = np.int64(top), np.int64(overlap)

    @property
    def options(self) -> dict[str, int]:
        """The sizes of the blocks, for the attributes of a result."""
        return {"top": int(self.top), "overlap": int(self.overlap)}

    @property
    def nanoseconds(self) -> float:
        """The rough cost of a step on one CPU core."""
        return _NANOSECONDS_PER_VERTEX * self.model.graph.num_vertices

    def init(self, start: Start = "closed") -> BlockState:
        """Start from "open", "closed", or one truth value per edge."""
        is_open = as_configuration("start", start, self.blocks.shape[1])
        return BlockState(is_open, np.zeros((), np.int64))

    def step(self, key: _random.Key, state: BlockState) -> BlockState:
        """Redraw one block. Every step needs a fresh key."""
        return _step_chain(self, _random.spend(key), state)


@pytree
class TwoBlockCoupling:
    """Two chains of `TwoBlock` that share their uniforms, and so stay ordered. Needs q ≥ 1.

    The arguments are those of `TwoBlock`. The state has the configurations `upper` and `lower`,
    the clock `steps`, and `coalesced` and `time`. The chains go on moving after they meet.
    """

    chain: TwoBlock

    def __init__(
        self, model: RandomCluster, *, top: int | None = None, overlap: int | None = None
    ) -> None:
        self.chain = TwoBlock(monotone(model), top=top, overlap=overlap)

    def init(self, upper: Start = "open", lower: Start = "closed") -> BlockPair:
        """Start from two configurations, each "open", "closed", or one truth value per edge."""
        upper, lower = ordered_starts(upper, lower, self.chain.blocks.shape[1])
        zero = np.zeros((), np.int64)
        return BlockPair(upper, lower, zero, zero, (upper == lower).all())

    def step(self, key: _random.Key, state: BlockPair) -> BlockPair:
        """Redraw one block in both chains. Every step needs a fresh key."""
        return _step_pair(self.chain, _random.spend(key), state)


@jax.jit
def _step_chain(chain: TwoBlock, key: jax.Array, state: BlockState) -> BlockState:
    is_open, steps = _own(chain, state.configuration), state.steps + 1
    frozen = is_open.astype(np.float64)
    p = chain.forest.by_owner(jnp.where(chain.blocks[steps % 2], chain.model.p, frozen))
    drawn = draw_in_order(_random.fold(key, steps), chain.forest, p, jnp.asarray(chain.model.q))
    return BlockState(drawn, steps)


@jax.jit
def _step_pair(chain: TwoBlock, key: jax.Array, state: BlockPair) -> BlockPair:
    def step(is_open: jax.Array) -> Array:
        own_key = jax.random.clone(key)  # both chains draw the same uniforms
        return _step_chain(chain, own_key, BlockState(is_open, state.steps)).configuration

    upper, lower = lax.map(step, jnp.stack([_own(chain, state.upper), _own(chain, state.lower)]))
    time = jnp.where(state.coalesced, state.time, state.time + 1)
    return BlockPair(upper, lower, state.steps + 1, time, (upper == lower).all())


def _own(chain: TwoBlock, configuration: Array) -> Array:
    """Refuse a state from a graph of another size, which might otherwise be broadcast."""
    return as_configuration("the state's configuration", configuration, chain.blocks.shape[1])
