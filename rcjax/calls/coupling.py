"""Coupling times of Glauber dynamics, for an ensemble of pairs."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .. import _checks, _random
from .._checks import Array
from .._pytree import pytree, replace
from ..dynamics.coupling import Coupling
from ..engines.engine import EngineChoice
from ..engines.layout import Layout, TreeLayout, lay_out, lay_out_graph
from ..engines.pair import PairState, load
from ..ensemble import driver, store
from ..ensemble.job import Job, Report, Run
from ..graph import Graph
from ..model import RandomCluster, as_configuration
from ..results.coupling import CouplingTimes
from .chunks import chunked, default_budget


class _State(NamedTuple):
    pair: PairState
    layout: Layout | None  # the pair's own graph, if it has one
    disagreed: jax.Array | None  # by recorded time and edge


@pytree
class _Job(Job):
    coupling: Coupling
    first: PairState
    recorded: Array | None

    def start(self, key: jax.Array, given: Layout | jax.Array) -> _State:
        pair, layout = self.first, given if isinstance(given, Layout) else None
        if layout is not None:
            pair = load(layout, pair.upper, pair.lower, self.coupling.watch)
        if self.recorded is None:
            return _State(pair, layout, None)
        return _State(
            pair, layout, (self.recorded == 0)[:, None] & (pair.upper != pair.lower)[None]
        )

    def step(self, key: jax.Array, state: _State, until: jax.Array) -> tuple[_State, None]:
        coupling = replace(self.coupling, layout=state.layout or self.coupling.layout)
        if self.recorded is None:
            return state._replace(pair=coupling.advance(key, state.pair, until, stop=True)), None
        assert state.disagreed is not None
        due = jnp.searchsorted(self.recorded, state.pair.steps, "right", method="compare_all")
        pause = jnp.append(self.recorded, until)[due]
        pair = coupling.advance(key, state.pair, jnp.minimum(until, pause))
        row = jnp.where(pair.steps == pause, due, len(self.recorded))
        disagreed = state.disagreed.at[row].set(pair.upper != pair.lower, mode="drop")
        return _State(pair, state.layout, disagreed), None

    def report(self, state: _State) -> Report:
        pair = state.pair
        values = {
            "times": pair.time,
            "coalesced": pair.coalesced,
            "cover_times": pair.cover_time,
            "covered": pair.covered,
        }
        if state.disagreed is None or self.recorded is None:
            return Report(pair.coalesced, pair.steps, values)
        # Chains that have met on the watched edges can still differ, there and elsewhere.
        finished = pair.coalesced & (
            (pair.steps >= self.recorded[-1]) | (pair.upper == pair.lower).all()
        )
        elapsed = jnp.where(finished, pair.time, pair.steps)
        return Report(finished, elapsed, values | {"disagreements": state.disagreed})


def coupling_times(
    key: _random.Key,
    model: RandomCluster,
    pairs: int,
    max_steps: int | None = None,
    engine: EngineChoice = "auto",
    *,
    scan: str = "random",
    upper: Any = "open",
    lower: Any = "closed",
    censor_to: Any = None,
    watch: Any = None,
    fresh_graph: Callable[[jax.Array], Graph] | None = None,
    disagreement_at: Any = None,
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> CouplingTimes:
    """Count the updates until two monotonically coupled Glauber chains meet, for many pairs.

    Args:
        key: a JAX key or an integer seed.
        model: the model, with q ≥ 1.
        pairs: the number of independent pairs.
        max_steps: the updates after which a pair is censored; by default 100 m (1 + log m) for m
            edges, and at least 100,000.
        engine: "auto", "compiled" or "xla". All give the same bits.
        scan: "random" or "systematic".
        upper: the upper chain's start: "open", "closed", or one truth value per edge.
        lower: the lower chain's start, contained in the upper one's.
        censor_to: edges, as a mask or indices. Updates of other edges take time but do nothing.
        watch: the edges on which agreement counts as meeting; by default all.
        fresh_graph: makes each pair's own graph or boundary from a key, shaped like the model's.
        disagreement_at: times at which to estimate each edge's probability of disagreement.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many pairs run at once; by default what suits the device.
    """
    pairs = _checks.integer("pairs", pairs, 1)
    coupling = Coupling(model, watch=watch, scan=scan, censor_to=censor_to, engine=engine)
    coupling, cost = chunked(coupling)
    m = coupling.num_edges
    budget = default_budget(m) if max_steps is None else _checks.integer("max_steps", max_steps, 1)
    upper, lower = as_configuration("upper", upper, m), as_configuration("lower", lower, m)
    recorded = None if disagreement_at is None else _recorded_times(disagreement_at, budget)
    updated = np.ones(m, bool) if coupling.censor_to is None else coupling.censor_to
    driver.check_concrete("coupling times", coupling, upper, lower)

    stuck = np.flatnonzero((upper != lower) & coupling.watch & ~updated)
    if len(stuck) and recorded is None:
        raise ValueError(
            f"the chains can never meet: edge {stuck[0]} differs at the start and is watched, but "
            "censor_to leaves it out. Watch only edges that are updated"
        )
    masks = {"upper": upper, "lower": ~lower, "censor_to": updated, "watch": coupling.watch}
    choices = {name: _described(name, mask) for name, mask in masks.items()}
    parameters = model.to_parameters() | choices | {"scan": scan, "fresh_graph": 0}
    parameters["disagreement_at"] = "none" if recorded is None else recorded
    if fresh_graph is not None:
        sample = _drawn(fresh_graph, model.graph, jax.random.key(0))
        parameters |= {"fresh_graph": 1, "graph_maker": store.digest(sample.edges, sample.wiring)}

    def run(coupling: Coupling, supply: Callable[[jax.Array], Layout] | None) -> CouplingTimes:
        spec = Run(
            "coupling times",
            _Job(coupling, coupling.init(upper, lower), recorded),
            cost,
            pairs,
            budget,
            parameters,
            present=CouplingTimes,
            replica_dim="pair",
            dims={"disagreements": ("time", "edge")},
            coords={} if recorded is None else {"time": recorded},
            summed=() if recorded is None else ("disagreements",),
            notes={"engine": str(coupling.engine), "unit": "updates"},
            supply=supply,
        )
        return driver.run(key, spec, out=out, progress=progress, batch=batch)

    if fresh_graph is None:
        return run(coupling, None)
    draw = functools.partial(_drawn, fresh_graph, model.graph)
    # Pairs share one kind of layout. It never changes a result, so the faster is tried first.
    if isinstance(coupling.layout, TreeLayout):
        with contextlib.suppress(_NotAlike):
            return run(coupling, lambda key: _alike(lay_out(draw(key)), coupling.layout))
    general = replace(coupling, layout=lay_out_graph(model.graph))
    return run(general, lambda key: lay_out_graph(draw(key)))


def _described(name: str, mask: Array) -> Any:
    """Return the word for a default choice, or else the choice as one flag per edge."""
    if mask.all():
        return {"upper": "open", "lower": "closed"}.get(name, "all")
    return np.asarray(~mask if name == "lower" else mask, np.int8)


def _recorded_times(times: Any, budget: int) -> np.ndarray:
    whole = [_checks.integer("disagreement_at", time) for time in np.ravel(times)]
    if not whole or max(whole) > budget:
        raise ValueError(
            f"disagreement_at must list at least one time, none past {budget:,} updates"
        )
    return np.unique(whole)


def _drawn(fresh_graph: Callable[[jax.Array], Graph], template: Graph, key: jax.Array) -> Graph:
    graph = fresh_graph(key) if callable(fresh_graph) else None
    if not isinstance(graph, Graph):
        raise TypeError("fresh_graph must be a function from a key to a Graph")
    if (graph.num_vertices, graph.num_edges) != (template.num_vertices, template.num_edges):
        raise ValueError(f"fresh_graph gave {graph}, which is not the size of {template}")
    return graph


class _NotAlike(BaseException):
    """A pair's own graph needs another kind of layout. This is no error for the driver to note."""


def _alike(layout: Layout, template: Layout) -> Layout:
    structure: Any = jax.tree.structure(layout)
    if structure != jax.tree.structure(template):
        raise _NotAlike
    return layout
