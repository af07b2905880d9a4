"""Chayes–Machta dynamics."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from .. import _checks, _random
from .._checks import Array
from .._pytree import pytree
from ..engines.agreement import agreeing
from ..engines.engine import EngineChoice
from ..model import MOST_COLOURS, RandomCluster
from .clusters import ClusterDynamics
from .edwards_sokal import ClusterState

_MOST_SLOWNESS = 100


@pytree
class ChayesMachta(ClusterDynamics):
    """Chayes–Machta dynamics, for any real q ≥ 1.

    A step gives each cluster each active colour with probability 1/q, and otherwise none. Edges
    within one active colour are then open with probability p, and all others stay as they are. The
    state has the fields `configuration` and `labels`.

    Args:
        model: the model. Its graph, p and q may be traced.
        active: the number of active colours, at most q. More of them mix faster, and all q of them
            make Swendsen–Wang dynamics.
        engine: "auto", "compiled" or "xla". The attribute `engine` says which one runs.
    """

    q: Array
    active: np.float64

    def __init__(
        self, model: RandomCluster, *, active: int = 1, engine: EngineChoice = "auto"
    ) -> None:
        super().__init__(model, engine)
        self.active = np.float64(_checks.integer("active", active, 1, MOST_COLOURS))
        shown = "" if _checks.is_traced(model.q) else f", got q = {float(model.q):.15g}"
        remedy = "the dynamics glauber takes any q" if active == 1 else "lower active"
        self.q = _checks.checked(
            model.q,
            model.q >= self.active,
            f"Chayes–Machta dynamics with active={active} needs q ≥ {active}{shown}: {remedy}",
        )

    @property
    def options(self) -> dict[str, int]:
        """What a result records beside the name."""
        return {"active": int(self.active)}

    @property
    def slowness(self) -> int:
        """The steps that it takes to redraw a cluster once, up to a limit."""
        return min(math.ceil(self.q / self.active), _MOST_SLOWNESS)

    def move(self, key: jax.Array, state: ClusterState) -> ClusterState:
        """Choose the active clusters and redraw their edges."""
        colour_key, edge_key = _random.split(key)
        lots = _random.uniform(_random.bits(colour_key, state.labels.astype(jnp.uint32))) * self.q
        colours = jnp.where(lots < self.active, lots, -1).astype(jnp.int32)
        redrawn = agreeing(self.edges, colours, jnp.ones(len(self.edges), bool), self.engine)
        return self.labelled(jnp.where(redrawn, self.coins(edge_key), state.configuration))
