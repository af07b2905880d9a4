"""The monotone coupling of two Glauber chains."""

from typing import Any

import numpy as np

from .. import _checks
from .._checks import Array
from .._pytree import pytree, replace
from ..engines import pair
from ..model import RandomCluster
from .heat_bath import HeatBath, check_model, configuration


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
        monotone = _checks.require(
            model.q >= 1,
            "coupling needs q ≥ 1: below 1 the dynamics is not monotone, so two extreme chains "
            "do not enclose the others",
        )
        super().__init__(replace(model, p=model.p * monotone), **options)
        self.watch = np.ones(m, bool) if watch is None else _checks.subset("watch", watch, m)

    def init(self, upper: Any = "open", lower: Any = "closed") -> pair.PairState:
        """Start from two configurations, each "open", "closed", or one truth value per edge."""
        top = configuration("upper", upper, self.num_edges)
        bottom = configuration("lower", lower, self.num_edges)
        ordered = _checks.require(
            ~(bottom & ~top).any(), "the starts must be ordered: lower has an edge that upper lacks"
        )
        return pair.load(self.layout, top & ordered, bottom, self.watch)
