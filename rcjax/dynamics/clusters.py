"""What the dynamics that move whole clusters share: a state that carries its labels."""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from .. import _checks, _random
from .._checks import Array
from .._pytree import pytree, replace
from ..engines.engine import EngineChoice
from ..model import RandomCluster, Start, as_configuration, check_model
from .edwards_sokal import ClusterState, Percolator


@pytree
class ClusterDynamics(Percolator):
    """A dynamics whose state is a `ClusterState`. A subclass defines `move`."""

    stamp: Array | None  # a hash of the graph and boundary, or None if no state can be foreign
    unit: ClassVar[str] = "sweeps"
    takes_field: ClassVar[bool] = False

    def __init__(self, model: RandomCluster, engine: EngineChoice) -> None:
        super().__init__(check_model(model, takes_field=self.takes_field), engine)
        self.model = model
        self.stamp = _stamp(self.edges, self.representatives)

    def move(self, key: jax.Array, state: ClusterState) -> ClusterState:
        """Return the next state, given one whose labels hold on this graph."""
        raise NotImplementedError

    def labelled(self, is_open: Array, colours: jax.Array | None = None) -> ClusterState:
        """Return the state with these open edges."""
        return ClusterState(jnp.asarray(is_open), self.label(is_open), colours, self.stamp)

    def init(self, start: Start = "closed") -> ClusterState:
        """Start from "open", "closed", or one truth value per edge."""
        return self.labelled(as_configuration("start", start, len(self.edges)))

    @jax.jit
    def step(self, key: _random.Key, state: ClusterState) -> ClusterState:
        """Return the next state. Every step needs a fresh key."""
        return self.move(_random.spend(key), self._adopted(state))

    def _adopted(self, state: ClusterState) -> ClusterState:
        """Refuse a state of another size, and relabel one from another graph or boundary."""
        _checks.state_type(state, ClusterState)
        found = state.configuration.shape, state.labels.shape
        if found != ((len(self.edges),), self.representatives.shape):
            raise ValueError(
                f"the state's edges and vertices have the shapes {found[0]} and {found[1]}, but "
                f"this graph has {len(self.edges):,} and {len(self.representatives):,}: a state "
                "belongs to the graph that made it, and a stack of states needs vmap"
            )
        stamp = self.stamp
        if stamp is None or state.stamp is None:
            return state
        # Under vmap a `cond` would label every state, whereas this loop runs only if it must.
        _, labels = jax.lax.while_loop(
            lambda carry: carry[0] != stamp,
            lambda _: (stamp, self.label(state.configuration)),
            (state.stamp, state.labels),
        )
        return state._replace(labels=labels)

    def for_sampling(self, model: RandomCluster) -> Self:
        """Return the dynamics without its check for foreign states."""
        return replace(self, stamp=None)

    def labels(self, state: ClusterState) -> jax.Array:
        """Return the least vertex of each vertex's cluster."""
        return state.labels

    def essentials(self, state: ClusterState) -> jax.Array:
        """Keep the configuration. A step draws any colours anew."""
        return state.configuration

    def rebuild(self, first: ClusterState, is_open: jax.Array) -> ClusterState:
        """Undo `essentials`."""
        return self.labelled(is_open, first.colours)


def _stamp(edges: Array, representatives: Array) -> Array:
    xp = _checks.array_module(edges, representatives)
    vertices = xp.concatenate([edges.ravel(), representatives]).astype(np.uint64)
    places = xp.arange(len(vertices), dtype=np.uint64)
    return xp.asarray(_random.mix(places << 32 | vertices).sum())
