"""Meeting times of two coupled spin chains."""

from collections.abc import Sized
from typing import Any

from ... import _checks, _random
from ...dynamics.complete.potts_glauber import PottsGlauberCoupling
from ...dynamics.complete.swendsen_wang import SwendsenWangCoupling
from ...ensemble import driver
from ...ensemble.job import Cost, Run
from ...ensemble.jobs.passage import Passage, step_budget
from ...results.passage import PassageTimes
from . import catalogue

_COUPLINGS = {"swendsen-wang": SwendsenWangCoupling, "potts-glauber": PottsGlauberCoupling}


def meeting_times(
    key: _random.Key,
    n: int,
    lam: float,
    q: int,
    dynamics: str = "swendsen-wang",
    pairs: int = 100,
    start: tuple[Any, Any] = ("ordered", "disordered"),
    max_steps: int | None = None,
    *,
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> PassageTimes:
    """Count the steps until two coupled chains have the same colour counts.

    The coupling is not monotone. P(T > t) bounds the total variation distance between the laws of
    the counts from these two starts only, and so gives no bound on the mixing time.

    Args:
        key: a JAX key or an integer seed.
        n: the number of vertices.
        lam: n p.
        q: the number of colours.
        dynamics: "swendsen-wang", on sorted counts, or "potts-glauber", on labelled counts and with
            one sweep to a step.
        pairs: the number of independent pairs.
        start: two starts, each "ordered", "disordered" or q counts. Two "ordered" ones favour
            different colours.
        max_steps: the steps after which a pair is censored; by default 1e8 / n, and at least 1000.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many pairs run at once; by default what suits the device.
    """
    pairs = _checks.integer("pairs", pairs, 1)
    couple = _COUPLINGS[_checks.choice("dynamics", dynamics, _COUPLINGS)]
    if isinstance(start, str) or not isinstance(start, Sized) or len(start) != 2:
        raise ValueError("start must hold two starts, such as ('ordered', 'disordered')")
    chain, cost, unit, parameters = catalogue.set_up(n, lam, q, dynamics, start)
    coupling = couple(n, lam, q)
    first = coupling.init(*start)
    counts = "labelled counts" if coupling.labelled else "sorted counts"
    if coupling.met(first):
        raise ValueError(f"the two starts have the same {counts}: choose two that differ")
    one, other = map(catalogue.name_of, start)
    spec = Run(
        "meeting times",
        Passage(coupling, first, None, "coalesced"),
        Cost(2 * cost.nanoseconds, 2 * cost.scratch_bytes),
        pairs,
        step_budget(max_steps, chain.n),
        parameters | {f"start_{k}": catalogue.record_of(start[k]) for k in range(2)},
        present=PassageTimes,
        replica_dim="pair",
        notes={
            "unit": unit,
            "remark": f"{catalogue.describe(parameters)}, on {counts}, from {one} and {other} "
            "starts.\nThe times bound only the distance between these two starts, not the "
            "mixing time.",
        },
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)
