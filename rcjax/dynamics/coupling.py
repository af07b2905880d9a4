"""The monotone coupling of two Glauber chains."""

import numpy as np

from .. import _checks
from .._checks import Array, Subset
from .._pytree import pytree, replace
from ..engines import pair
from ..engines.engine import EngineChoice
from ..model import RandomCluster, Start, as_configuration, check_model, for_chains
from .heat_bath import HeatBath, Scan


@pytree
class Coupling(HeatBath):
    """Two Glauber chains that use the same edges and uniforms, and so stay ordered. Needs q ≥ 1.

    The state has the configurations `upper` and `lower`, the clock `steps`, and `coalesced`,
    `time`, `covered` and `cover_time`. The chains go on moving after they meet.

    Args:
        model: the model. Its graph, p and q may be traced.
        watch: the edges on which agreement counts as meeting, as a mask or indices; by default all.
        scan, censor_to, updates, engine: as for `Glauber`.
    """

    watch: Array

    def __init__(
        self,
        model: RandomCluster,
        *,
        watch: Subset | None = None,
        scan: Scan = "random",
        censor_to: Subset | None = None,
        updates: int | None = None,
        engine: EngineChoice = "auto",
    ) -> None:
        m = check_model(model).graph.num_edges
        super().__init__(
            monotone(model), scan=scan, censor_to=censor_to, updates=updates, engine=engine
        )
        self.watch = np.ones(m, bool) if watch is None else _checks.subset("watch", watch, m)

    def init(self, upper: Start = "open", lower: Start = "closed") -> pair.PairState:
        """Start from two configurations, each "open", "closed", or one truth value per edge."""
        return pair.load(self.layout, *ordered_starts(upper, lower, self.num_edges), self.watch)


def monotone(model: RandomCluster) -> RandomCluster:
    """Return the model if its heat-bath updates keep two chains in order."""
    p = _checks.checked(
        for_chains(model).p,
        model.q >= 1,
        "coupling needs q ≥ 1: below 1 the dynamics is not monotone, so two extreme chains "
        "do not enclose the others",
    )
    return replace(model, p=p)


def ordered_starts(upper: Start, lower: Start, num_edges: int) -> tuple[Array, Array]:
    """Return two configurations as boolean arrays, if the upper contains the lower."""
    top = as_configuration("upper", upper, num_edges)
    bottom = as_configuration("lower", lower, num_edges)
    message = "the starts must be ordered: lower has an edge that upper lacks"
    return _checks.checked(top, ~(bottom & ~top).any(), message), bottom
