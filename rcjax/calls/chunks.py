"""How the jobs that replay Glauber streams cut up their work."""

import math
from typing import TypeVar

from .._pytree import replace
from ..dynamics.heat_bath import HeatBath
from ..ensemble.job import Cost

Chain = TypeVar("Chain", bound=HeatBath)

_LONGEST_STEP_NANOSECONDS = 5e6


def cover_scale(num_edges: int) -> int:
    """Return m (1 + log m), about the updates that it takes to touch each of m edges."""
    return math.ceil(num_edges * (1 + math.log(max(num_edges, 1))))


def default_budget(num_edges: int) -> int:
    """Return a number of updates that fast mixing stays well within."""
    return max(100 * cover_scale(num_edges), 100_000)


def chunked(chain: Chain, updates: int | None = None) -> tuple[Chain, Cost]:
    """Return the chain with the step that suits an ensemble, and the cost of that step.

    A step of about one sweep repays contraction's passes over the graph, and leaves little of
    the stream unused when a pair meets. A job that pauses more often gives its own `updates`.
    """
    updates = updates or 32 * (chain.num_edges // 32 + 1)
    nanoseconds = chain.nanoseconds_per_update
    # A step in plain XLA costs the same however little of it is needed, so it must be short.
    short = max(min(updates, int(_LONGEST_STEP_NANOSECONDS / nanoseconds)), 1)
    updates, cost = chain.engine.pick(
        compiled=(updates, Cost(updates * nanoseconds, 4 * updates + chain.scratch_bytes, updates)),
        xla=(short, Cost(short * nanoseconds, 4 * short + 64 * chain.num_edges)),
    )
    return replace(chain, updates=updates), cost
