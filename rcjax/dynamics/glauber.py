"""Heat-bath Glauber dynamics for the random-cluster model."""

import hashlib
import math

import jax
import numpy as np

from .._pytree import pytree
from ..engines import pair
from ..model import Start, as_configuration
from .heat_bath import HeatBath


@pytree
class GlauberState(pair.PairState):
    """One chain: its `configuration`, and the number of updates so far, `steps`."""

    @property
    def configuration(self) -> jax.Array:
        """The open edges, in the order of `graph.edges`."""
        return self.upper


@pytree
class Glauber(HeatBath):
    """Heat-bath Glauber dynamics, for any q > 0.

    An update picks an edge and opens it with probability p if the other open edges and the
    boundary join its ends, and with probability p / (p + q(1 − p)) if not.

    Args:
        model: the model. Its graph, p and q may be traced.
        scan: "random" picks uniform edges; "systematic" goes through them in order, in rounds.
        censor_to: edges, as a mask or indices. Updates of other edges take time but do nothing.
        updates: the number of updates in one `step`; by default one sweep, as many as edges.
        engine: "auto", "compiled" or "xla". The attribute `engine` says which one runs.
    """

    __init__ = HeatBath.__init__

    @property
    def name(self) -> str:
        """What a result calls the dynamics: "glauber", and the options that change its law."""
        changes = ["systematic scan"] if self.scan == "systematic" else []
        if self.unit != "sweeps":
            changes.append(self.unit)
        if self.censor_to is not None:
            digest = hashlib.sha256(np.packbits(self.censor_to).data).hexdigest()
            changes.append(f"censored to the edges {digest[:16]}")
        return f"glauber ({', '.join(changes)})" if changes else "glauber"

    @property
    def slowness(self) -> int:
        """The steps in one sweep."""
        return max(math.ceil(self.num_edges / self.updates), 1)

    def init(self, start: Start = "closed") -> GlauberState:
        """Start from "open", "closed", or one truth value per edge."""
        is_open = as_configuration("start", start, self.num_edges)
        state = pair.load(self.layout, is_open, is_open, np.ones(self.num_edges, bool))
        return GlauberState(state.cells, state.tally, state.scratch)
