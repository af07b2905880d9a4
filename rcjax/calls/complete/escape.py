"""Escape times from a metastable phase, by direct simulation."""

from typing import Any

import jax
import numpy as np

from ... import _checks, _random
from ...dynamics.complete.spins import SpinChain
from ...ensemble import driver
from ...ensemble.job import Run
from ...ensemble.jobs.passage import Passage, step_budget
from ...mean_field import phases
from ...results.passage import PassageTimes
from . import catalogue


def escape_times(
    key: _random.Key,
    n: int,
    lam: float,
    q: float,
    dynamics: str = "swendsen-wang",
    chains: int = 100,
    start: Any = "disordered",
    max_steps: int | None = None,
    *,
    target: int | None = None,
    active: int = 1,
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> PassageTimes:
    """Count the steps in which chains pass from one phase's fixed point to the other's.

    A spin chain is judged by its largest colour class and an FK chain by its largest cluster, after
    each step. For either Glauber dynamics a step is one sweep.

    Args:
        key: a JAX key or an integer seed.
        n: the number of vertices.
        lam: n p.
        q: the number of colours, or the cluster weight.
        dynamics: "swendsen-wang", "chayes-machta", "potts-glauber" or "glauber".
        chains: the number of independent chains.
        start: "disordered" or "ordered", which must exist; or a state, as the chain's `init` takes.
        max_steps: the steps after which a chain is censored; by default 1e8 / n, and at least 1000.
        target: the size to reach or pass; by default `class_target`'s or `cluster_target`'s.
        active: the number of active colours of Chayes–Machta dynamics.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many chains run at once; by default what suits the device.
    """
    chains = _checks.integer("chains", chains, 1)
    chain, cost, unit, parameters = catalogue.set_up(n, lam, q, dynamics, [start], active)
    spins, named = isinstance(chain, SpinChain), isinstance(start, str)
    if named:
        phases.check_phase(lam, q, _checks.choice("start", start, phases.PHASES))
    if target is None:
        if not named:
            raise ValueError("a given start has no phase to leave: pass target, the size to reach")
        locate: Any = phases.class_target if spins else phases.cluster_target
        goal = locate(n, lam, q, start)
    first: Any = chain.init(start)
    size = int(chain.largest(first))
    if target is not None:
        level = _checks.integer("target", target, -(-chain.n // int(q)) if spins else 1, chain.n)
        goal = phases.Target(level, level > size)
    measure = "largest class" if spins else "largest cluster"
    if goal.reached(size):
        raise ValueError(f"the start's {measure} is already {goal}: choose another target")
    origin = f"the {start} phase's fixed point" if named else "the given state"
    spec = Run(
        "escape times",
        Passage(chain, first, jax.tree.map(np.asarray, goal), "escaped"),
        cost,
        chains,
        step_budget(max_steps, chain.n),
        parameters | {"start": catalogue.record_of(start), "target": goal.level},
        present=PassageTimes,
        notes={
            "unit": unit,
            "remark": f"{catalogue.describe(parameters)}: from {origin}, with a {measure} of "
            f"{size}, until it is {goal}.",
        },
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)
