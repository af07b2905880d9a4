"""Escape times on any graph, by direct simulation."""

import functools
import os
from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from numpy.typing import ArrayLike

from .. import _checks, _random
from .._pytree import Tree
from ..dynamics import registry
from ..engines.engine import EngineChoice
from ..ensemble import driver, hosts, store
from ..ensemble.job import Cost, Run
from ..ensemble.jobs.passage import Passage, Until, step_budget
from ..mean_field.phases import Target
from ..mean_field.theory import PHASES, Phase
from ..model import RandomCluster, as_configuration, check_model
from ..results.density import DensityOfStates
from ..results.passage import PassageTimes
from . import choosing, peaks

# The dynamics whose state is a configuration of edges, and which are reversible.
EdgeDynamics: TypeAlias = Literal["auto", "swendsen-wang", "chayes-machta", "glauber"]

_KIND = "escape times"
_SCRATCH_BYTES_PER_ENTRY = 24


class Setup(NamedTuple):
    """A chain, the cost of its step, and the attributes of its results."""

    chain: Tree
    cost: Cost
    parameters: dict[str, object]
    notes: dict[str, str]


class _Escaping(Until[Tree]):
    def step_key(self, key: jax.Array, steps: jax.Array) -> jax.Array:
        return _random.fold(_random.for_purpose(key, _KIND), steps)


def escape_times(
    key: _random.Key,
    model: RandomCluster,
    dynamics: EdgeDynamics = "auto",
    chains: int = 100,
    start: Phase | ArrayLike = "disordered",
    max_steps: int | None = None,
    *,
    target: int | None = None,
    active: int | None = None,
    density: DensityOfStates | None = None,
    engine: EngineChoice = "auto",
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> PassageTimes:
    """Count the sweeps in which chains pass from one phase of a model to the other.

    The phases are the two peaks of the law of the number of open edges. A chain has escaped when,
    after a sweep, that number has reached the other peak. The result says which numbers these are.

    Args:
        key: a JAX key or an integer seed.
        model: the model. Without `target` it needs q ≥ 1, one p for all edges, and two phases.
        dynamics: "swendsen-wang", "chayes-machta", "glauber", or "auto" as in `rc.sample`.
        chains: the number of independent chains.
        start: "disordered", from which chains begin with no edge open; "ordered", with every edge
            open; or, with `target`, one truth value per edge.
        max_steps: the sweeps after which a chain is censored; by default 1e8 over the number of
            edges, and at least 1000.
        target: the number of open edges to reach or pass, in place of the other peak.
        active: the number of active colours of Chayes–Machta dynamics; by default 1.
        density: a result of `rc.density_of_states` in which to find the peaks. By default a short
            one is run, which depends on the model alone.
        engine: "auto", "compiled" or "xla". All give the same bits.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many chains run at once; by default what suits the device.
    """
    driver.check_concrete(_KIND, key, model, start)
    setup = set_up(model, dynamics, active, engine)
    m, chains = model.graph.num_edges, _checks.integer("chains", chains, 1)
    budget, is_open = step_budget(max_steps, m), first_configuration(start, m)
    count = int(is_open.sum())
    between: tuple[int, ...] = ()
    if target is not None:
        goal = given_target(target, count, m)
    elif not isinstance(start, str):
        raise ValueError("a given start has no phase to leave: pass target, a number of open edges")
    elif obstacle := peaks.obstacle(model):
        raise ValueError(
            f"the phases of a model with {obstacle} cannot be located: pass target (--target), the "
            "number of open edges to reach"
        )
    else:
        check_out(out, _KIND, setup.parameters | {"start": start})
        law, upwards = peaks.edge_law(model, density, None, progress), start == "disordered"
        goal, between = Target(peaks.other_peak(model, law, upwards), upwards), law.peaks

    first = setup.chain.init(is_open)
    escaped = Partial(_escaped, jax.tree.map(np.asarray, goal))
    kept = start if isinstance(start, str) else is_open.astype(np.int8)
    spec = Run(
        _KIND,
        Passage(_Escaping(setup.chain, first, escaped), "escaped"),
        setup.cost,
        chains,
        budget,
        setup.parameters | {"start": kept, "target": goal.level},
        present=PassageTimes,
        notes=setup.notes | {"remark": remark(count, goal, between)},
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)


def set_up(
    model: RandomCluster, dynamics: EdgeDynamics, active: int | None, engine: EngineChoice
) -> Setup:
    """Build the named dynamics."""
    graph = check_model(model, takes_field=True).graph
    if not isinstance(dynamics, str) or dynamics in {*registry.ON_GRAPH} - {
        *get_args(EdgeDynamics)
    }:
        raise ValueError(
            'dynamics must be "swendsen-wang", "chayes-machta" or "glauber", got '
            f"{dynamics!r:.60}: rc.first_passage times any other"
        )
    if not graph.num_edges:
        raise ValueError("the graph has no edges, so there is nothing to escape from")
    name: str = _checks.choice("dynamics", dynamics, get_args(EdgeDynamics))
    if name == "auto":
        name, active = choosing.automatic(float(model.q), active)
    chain = choosing.built_in(registry.ON_GRAPH, name, model, active=active, engine=engine)
    _, parameters = choosing.identify(chain, choosing.Held.of(chain, True), lambda: None)
    entries = graph.num_edges + graph.num_vertices
    scratch = getattr(chain, "scratch_bytes", 0) + _SCRATCH_BYTES_PER_ENTRY * entries
    return Setup(
        chain.for_sampling(model) if hasattr(chain, "for_sampling") else chain,
        Cost(chain.nanoseconds + entries, scratch),
        parameters | model.to_parameters(),
        {"unit": chain.unit, "engine": str(chain.engine)},
    )


def check_out(out: driver.Out, kind: str, parameters: Mapping[str, object]) -> None:
    """Refuse, before any pilot has run, a path that is not writable or holds another run."""

    def check(name: str | os.PathLike[str]) -> None:
        with store.claim(name) as path:
            if path.exists():
                store.check_same_run(path, store.read(path)[0].attrs, {"kind": kind, **parameters})

    if out is not None:
        hosts.on_first(functools.partial(check, out))


def first_configuration(start: Phase | ArrayLike, num_edges: int) -> np.ndarray:
    """Return the configuration from which an escape is timed: an extreme, for a phase."""
    if isinstance(start, str):
        return np.full(num_edges, _checks.choice("start", start, PHASES) == "ordered")
    return np.asarray(as_configuration("start", start, num_edges))


def given_target(target: int, count: int, num_edges: int) -> Target:
    """Return the edge counts that end an escape from a start with so many open edges."""
    level = _checks.integer("target", target, 0, num_edges)
    if level == count:
        raise ValueError(f"the start already has {count:,} open edges: choose another target")
    return Target(level, level > count)


def remark(count: int, goal: Target, between: tuple[int, ...]) -> str:
    """Say from how many open edges an escape is timed, until how many, and where any peaks are."""
    way = f"From {count:,} open edges until there are {goal}"
    if len(between) < 2:
        return f"{way}."
    return f"{way}; the disordered phase peaks at {between[0]}, the ordered at {between[-1]}."


def edge_count(state: Tree) -> jax.Array:
    """Return the number of open edges, as an array of one entry."""
    return jnp.count_nonzero(state.configuration, keepdims=True)


def _escaped(goal: Target, state: Tree) -> jax.Array:
    return goal.reached(edge_count(state)[0])
