"""Escape times from a metastable phase, by direct simulation."""

import jax
import numpy as np
from jax.tree_util import Partial

from ... import _checks, _random
from ..._pytree import Tree
from ...dynamics.complete.chain import CompleteChain
from ...engines.engine import EngineChoice
from ...ensemble import driver
from ...ensemble.job import Run
from ...ensemble.jobs.passage import Passage, Until, step_budget
from ...mean_field import phases
from ...mean_field.starts import Start
from ...results.passage import PassageTimes
from . import catalogue


def escape_times(
    key: _random.Key,
    n: int,
    lam: float,
    q: float,
    dynamics: str = "swendsen-wang",
    chains: int = 100,
    start: Start = "disordered",
    max_steps: int | None = None,
    *,
    target: int | None = None,
    active: int | None = None,
    engine: EngineChoice = "auto",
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
        active: the number of active colours of Chayes–Machta dynamics; by default 1.
        engine: "auto", "compiled" or, except for Glauber dynamics, "xla".
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many chains run at once; by default what suits the device.
    """
    chains = _checks.integer("chains", chains, 1)
    setup = catalogue.set_up(n, lam, q, dynamics, [start], active, engine)
    chain, origin, goal = setup.chain, "the given state", None
    if isinstance(start, str) and start in phases.PHASES:
        phases.check_phase(lam, q, start)
        origin = f"the {start} phase's fixed point"
        goal = chain.escape_target(q, start) if target is None else None
    first = chain.init(start)
    size = int(chain.largest(first))
    if target is not None:
        level = _checks.integer("target", target, chain.least_size, chain.n)
        goal = phases.Target(level, level > size)
    if goal is None:
        raise ValueError("a given start has no phase to leave: pass target, the size to reach")
    if goal.reached(size):
        raise ValueError(f"the start's {chain.measure} is already {goal}: choose another target")
    remark = (
        f"{setup.description}: from {origin}, with a {chain.measure} of {size}, until it is {goal}."
    )
    escaped = Partial(_escaped, chain, jax.tree.map(np.asarray, goal))
    spec = Run(
        "escape times",
        Passage(Until(chain, first, escaped), "escaped"),
        setup.cost,
        chains,
        step_budget(max_steps, chain.n),
        setup.parameters | {"start": catalogue.record_of(start), "target": goal.level},
        present=PassageTimes,
        notes=setup.notes | {"remark": remark},
        portable=False,
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)


def _escaped(chain: CompleteChain[Tree], goal: phases.Target, state: Tree) -> jax.Array:
    return goal.reached(chain.largest(state).astype(np.int64))
