"""The monotone coupling of two Glauber chains."""

from typing import Any

import numpy as np

from .. import _checks
from .._checks import Array
from .._pytree import pytree, replace
from ..engines import pair
from ..model import RandomCluster, as_configuration, check_model
from .heat_bath import HeatBath


@pytree
class Coupling(HeatBath):
    """Two Glauber chains that use the same edges and uniforms, and so stay ordered. Needs q ≥ 1.

    The state has the configurations `upper` and `lower`, the clock `steps`, and `coalesced`,
    `time`, `covered` and `cover_time`. The chains go on moving after they meet.

    Args:
        model: the model. Its graph, p and q may be traced.
        watch: the edges on which agreement counts as meeting, as a mask or indices; by default all.
        **options: `scan`, `censor_to`, `updates` and `engine`, as for `Glauber`.
    """

    watch: Array

    def __init__(self, model: RandomCluster, *, watch: Any = None, **options: Any) -> None:
        m = check_model(model).graph.num_edges
        super().__init__(monotone(model), **options)
        self.watch = np.ones(m, bool) if watch is None else _checks.subset("watch", watch, m)

    def init(self, upper: Any = "open", lower: Any = "closed") -> pair.PairState:
        """Start from two configurations, each "open", "closed", or one truth value per edge."""
        return pair.load(self.layout, *ordered_starts(upper, lower, self.num_edges), self.watch)


def monotone(model: RandomCluster) -> RandomCluster:
    """Return the model if its heat-bath updates keep two chains in order."""
    holds = _checks.require(
        model.q >= 1,
        "coupling needs q ≥ 1: below 1 the dynamics is not monotone, so two extreme chains "
        "do not enclose the others",
    )
    return replace(model, p=model.p * holds.astype(np.float64))


def ordered_starts(upper: Any, lower: Any, num_edges: int) -> tuple[Array, Array]:
    """Return two configurations as boolean arrays, if the upper contains the lower."""
    top, bottom = (
        as_configuration("upper", upper, num_edges),
        as_configuration("lower", lower, num_edges),
    )
    holds = _checks.require(
        ~(bottom & ~top).any(), "the starts must be ordered: lower has an edge that upper lacks"
    )
    return top & holds, bottom
