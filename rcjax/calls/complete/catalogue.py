"""The chain that a call on the complete graph runs, and what a saved run records of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._memory import require_memory
from ..._pytree import Tree
from ...dynamics import registry
from ...dynamics.complete.chain import CompleteChain
from ...engines.engine import EngineChoice
from ...ensemble.job import Cost
from ...mean_field import phases
from ...mean_field.starts import Start
from .. import choosing


class Setup(NamedTuple):
    """A chain, the cost of its step, and the attributes of its results."""

    chain: CompleteChain[Tree]
    cost: Cost
    parameters: dict[str, object]
    notes: dict[str, str]

    @property
    def description(self) -> str:
        """The dynamics and the model in a few words."""
        return "{dynamics} at n = {n:,}, lam = {lam:.8g}, q = {q:g}".format_map(self.parameters)


def set_up(
    n: int,
    lam: float,
    q: float,
    dynamics: str,
    starts: Sequence[Start],
    active: int | None,
    engine: EngineChoice,
) -> Setup:
    """Build the named dynamics, fit for these starts, and refuse one that memory cannot hold."""
    n, lam, q = phases.check_parameters(n, lam, q)
    table = registry.ON_COMPLETE_GRAPH
    chain = choosing.built_in(table, dynamics, n, lam, q, active=active, engine=engine)
    chain = chain.for_starts(starts)
    require_memory("one chain", chain.scratch_bytes)
    return Setup(
        chain,
        Cost(chain.nanoseconds, chain.scratch_bytes),
        {"n": n, "lam": lam, "q": q, "dynamics": dynamics, **chain.options},
        {"unit": chain.unit, "engine": str(chain.engine)},
    )


def name_of(start: Start) -> str:
    """Return a start's name, or "given" for a state."""
    return start if isinstance(start, str) else "given"


def record_of(start: Start) -> str | np.ndarray:
    """Return a valid start in the form that a saved run keeps."""
    if isinstance(start, str):
        return start
    return np.ravel(start).astype(np.int32) if np.size(start) else "no edges"
