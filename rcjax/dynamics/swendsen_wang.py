"""Swendsen–Wang dynamics."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from .. import _random
from .._checks import Array
from .._pytree import pytree
from ..engines.engine import EngineChoice
from ..model import RandomCluster, Start
from .clusters import ClusterDynamics
from .edwards_sokal import ClusterState, colour, number_of_colours


@pytree
class SwendsenWang(ClusterDynamics):
    """Swendsen–Wang dynamics, for a whole number q.

    A step gives every cluster a uniform colour, then opens each edge whose ends agree with
    probability p. The state has the fields `configuration`, `labels` and `colours`. At equilibrium
    the first is a random-cluster sample, the last a Potts sample, and their joint law is that of
    Edwards and Sokal. In a field, colour 0 has the weight e^(field · size) instead of 1.

    Args:
        model: the model. Its graph, p and q may be traced.
        engine: "auto", "compiled" or "xla". The attribute `engine` says which one runs.
    """

    q: Array
    field: Array | None
    takes_field: ClassVar[bool] = True

    def __init__(self, model: RandomCluster, *, engine: EngineChoice = "auto") -> None:
        super().__init__(model, engine)
        self.q, self.field = number_of_colours(model), model.field_if_any

    def init(self, start: Start = "closed") -> ClusterState:
        """Start from "open", "closed", or one truth value per edge. All colours are 0 at first."""
        state = super().init(start)
        return state._replace(colours=jnp.zeros_like(state.labels))

    def move(self, key: jax.Array, state: ClusterState) -> ClusterState:
        """Recolour the clusters and redraw the edges."""
        colour_key, edge_key = _random.split(key)
        colours = colour(colour_key, state.labels, self.q, self.field)
        return self.labelled(self.percolate(edge_key, colours), colours)
