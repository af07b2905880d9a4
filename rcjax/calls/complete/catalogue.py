"""The dynamics by name, and what the ensemble driver needs to know about each."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ... import _checks
from ...dynamics.complete.chayes_machta import ChayesMachta
from ...dynamics.complete.glauber import Glauber, room_for
from ...dynamics.complete.potts_glauber import PottsGlauber
from ...dynamics.complete.swendsen_wang import SwendsenWang
from ...ensemble import sizing
from ...ensemble.job import Cost
from ...mean_field import phases

Chain: TypeAlias = SwendsenWang | ChayesMachta | PottsGlauber | Glauber

DYNAMICS = ("swendsen-wang", "chayes-machta", "potts-glauber", "glauber")


class Setup(NamedTuple):
    """A chain, the cost and the name of its step, and the parameters that a saved run records."""

    chain: Chain
    cost: Cost
    unit: str
    parameters: dict[str, Any]


def set_up(
    n: int, lam: float, q: float, dynamics: str, starts: Sequence[Any], active: int = 1
) -> Setup:
    """Build the named dynamics, fit for these starts, and refuse one that memory cannot hold."""
    n, lam, q = phases.check_parameters(n, lam, q)
    parameters = {"n": n, "lam": lam, "q": q, "dynamics": dynamics}
    if _checks.choice("dynamics", dynamics, DYNAMICS) != "chayes-machta" and active != 1:
        raise ValueError(f"active applies only to 'chayes-machta': leave it out for {dynamics!r}")
    if dynamics in ("swendsen-wang", "potts-glauber") and q % 1:
        raise ValueError(
            f"{dynamics!r} needs a whole q, got {q:g}: use 'chayes-machta' or 'glauber'"
        )
    chain: Chain
    if dynamics == "swendsen-wang":
        chain, unit = SwendsenWang(n, lam, int(q)), "steps"
        cost = Cost(8 * (n + q) + 200, 32 * n)
    elif dynamics == "chayes-machta":
        chain, unit = ChayesMachta(n, lam, q, active=active), "steps"
        cost = Cost(15 * n + 200, 40 * n)
        parameters["active"] = chain.active
    elif dynamics == "potts-glauber":
        chain, unit = PottsGlauber(n, lam, int(q)), f"sweeps of {n:,} updates"
        cost = Cost(60 * (n + q) + 200, 32 * n + 64 * int(q))
    else:
        given = max((np.size(start) // 2 for start in starts), default=0)
        chain = Glauber(n, lam, q, capacity=max(Glauber(n, lam, q).capacity, room_for(n, given)))
        unit = f"sweeps of {chain.updates:,} updates"
        cost = Cost(100 * chain.capacity + 200, 72 * chain.capacity + 32 * n)
    sizing.require_memory("one chain", cost.scratch_bytes)
    return Setup(chain, cost, unit, parameters)


def name_of(start: Any) -> str:
    """Return a phase's name, or "given" for a state."""
    return start if isinstance(start, str) else "given"


def record_of(start: Any) -> Any:
    """Return a valid start in the form that a saved run keeps."""
    if isinstance(start, str):
        return start
    return np.ravel(start).astype(np.int32) if np.size(start) else "no edges"


def describe(parameters: dict[str, Any]) -> str:
    """Name the dynamics and the model in a few words."""
    return "{dynamics} at n = {n:,}, lam = {lam:.8g}, q = {q:g}".format_map(parameters)
