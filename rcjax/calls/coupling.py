"""Coupling times of Glauber dynamics, for an ensemble of pairs."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from .. import _checks, _random
from .._checks import Array, Subset
from .._pytree import Tree, pytree, replace
from ..dynamics.coupling import Coupling
from ..dynamics.heat_bath import Scan
from ..engines import pair
from ..engines.engine import EngineChoice
from ..engines.layout import Layout, TreeLayout, lay_out, lay_out_graph
from ..engines.pair import Essentials, PairState
from ..ensemble import driver, interrupts, store
from ..ensemble.job import Cost, Run
from ..ensemble.jobs.passage import Passage, Walk
from ..graph import Graph
from ..model import RandomCluster, Start, as_configuration
from ..results import sizes
from ..results.coupling import CouplingTimes
from . import padding
from .chunks import chunked, default_budget
from .padding import OtherSize, Size, Survey


class _OwnGraph(NamedTuple):
    layout: Layout
    edges: np.int64 | None = None  # if the others are padding


class _Pair(NamedTuple):
    chains: PairState
    own: _OwnGraph | None
    disagreed: jax.Array | None  # by recorded time and edge


@pytree
class _Meeting(Walk[_Pair]):
    """A pair that keeps its own clock, and so can stop at any update."""

    coupling: Coupling
    first: PairState
    recorded: Array | None  # the times at which to note where the chains differ

    def start(self, key: jax.Array, given: _OwnGraph | jax.Array) -> _Pair:
        chains, own = self.first, given if isinstance(given, _OwnGraph) else None
        if own is not None:
            upper = chains.upper
            if own.edges is not None:
                upper &= jnp.arange(len(upper)) < own.edges
            chains = pair.load(_uncounted(own.layout), upper, chains.lower, self.coupling.watch)
        if self.recorded is None:
            return _Pair(chains, own, None)
        differing = chains.upper != chains.lower
        return _Pair(chains, own, (self.recorded == 0)[:, None] & differing[None])

    def advance(
        self, key: jax.Array, state: _Pair, steps: jax.Array, until: jax.Array
    ) -> tuple[_Pair, jax.Array]:
        coupling = self.coupling
        if state.own is not None:
            coupling = replace(coupling, layout=state.own.layout, own_edges=state.own.edges)
        if self.recorded is None or state.disagreed is None:
            chains = coupling.advance(key, state.chains, until, stop=True)
            return state._replace(chains=chains), chains.steps
        due = jnp.searchsorted(self.recorded, steps, "right", method="compare_all")
        pause = jnp.append(self.recorded, until)[due]
        chains = coupling.advance(key, state.chains, jnp.minimum(until, pause))
        row = jnp.where(chains.steps == pause, due, len(self.recorded))
        disagreed = state.disagreed.at[row].set(chains.upper != chains.lower, mode="drop")
        return _Pair(chains, state.own, disagreed), chains.steps

    def arrived(self, state: _Pair) -> jax.Array:
        chains = state.chains
        if self.recorded is None:
            return chains.coalesced
        # Chains that have met on the watched edges can still differ, there and elsewhere.
        all_recorded = (chains.steps >= self.recorded[-1]) | (chains.upper == chains.lower).all()
        return chains.coalesced & all_recorded

    def values(self, state: _Pair) -> dict[str, jax.Array]:
        values = {
            "times": state.chains.time,
            "coalesced": state.chains.coalesced,
            "cover_times": state.chains.cover_time,
            "covered": state.chains.covered,
        }
        return values if state.disagreed is None else values | {"disagreements": state.disagreed}

    def essentials(self, state: _Pair) -> tuple[Essentials, jax.Array | None]:
        return pair.essentials(state.chains), state.disagreed

    def rebuild(self, first: _Pair, kept: tuple[Essentials, jax.Array | None]) -> _Pair:
        chains, disagreed = kept
        return _Pair(pair.rebuild(first.chains, chains), first.own, disagreed)


def _uncounted(layout: Layout) -> Layout:
    """Return a layout on which a state is loaded without a tree's routes, for the kernel to count.

    Loading is repeated for a whole batch whenever one slot is refilled, so it must be cheap.
    """
    if not isinstance(layout, TreeLayout):
        return layout
    return replace(layout, depth_bound=0, stamp=np.int64(0))


def coupling_times(
    key: _random.Key,
    model: RandomCluster,
    pairs: int,
    max_steps: int | None = None,
    engine: EngineChoice = "auto",
    *,
    scan: Scan = "random",
    upper: Start = "open",
    lower: Start = "closed",
    censor_to: Subset | None = None,
    watch: Subset | None = None,
    fresh_graph: Callable[[jax.Array], Graph] | None = None,
    disagreement_at: ArrayLike | None = None,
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
            edges, and at least 100,000. With `fresh_graph`, m is that of the largest graph.
        engine: "auto", "compiled" or "xla". All give the same bits.
        scan: "random" or "systematic".
        upper: the upper chain's start: "open", "closed", or one truth value per edge.
        lower: the lower chain's start, contained in the upper one's.
        censor_to: edges, as a mask or indices. Updates of other edges take time but do nothing.
        watch: the edges on which agreement counts as meeting; by default all.
        fresh_graph: makes each pair's own graph or boundary from a key. The graphs may differ in
            size, unless p or another option is given edge by edge.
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
    named_starts = all(isinstance(start, str) for start in (upper, lower))
    from_extremes = named_starts and (upper, lower) == ("open", "closed")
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

    def specified(laid_out: Coupling, cost: Cost, *starts: Start) -> Run:
        return Run(
            "coupling times",
            Passage(_Meeting(laid_out, laid_out.init(*starts), recorded), "coalesced"),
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
        )

    def run(spec: Run, **changes: Tree) -> CouplingTimes:
        spec = dataclasses.replace(spec, **changes)
        return driver.run(key, spec, out=out, progress=progress, batch=batch)

    if fresh_graph is None:
        return run(specified(coupling, cost, upper, lower))
    draw = functools.partial(_drawn, fresh_graph)
    example = draw(jax.random.key(0))
    parameters |= {"fresh_graph": 1, "graph_maker": store.digest(example.edges, example.wiring)}

    def with_layout(lay: Callable[[Graph], Layout]) -> CouplingTimes:
        layout = lay(model.graph)
        return run(
            specified(replace(coupling, layout=layout), cost, upper, lower),
            supply=lambda own_key, _: draw(own_key),
            prepare=functools.partial(_laid_out_like, model.graph, layout, lay),
        )

    def alike() -> CouplingTimes:
        # All pairs share one kind of layout, which never changes a result. That of trees is the
        # faster, so it is kept for as long as every graph drawn fits it.
        if isinstance(coupling.layout, TreeLayout):
            earlier = interrupts.last_partial()
            try:
                return with_layout(lay_out)
            except _UnlikeGraph:
                interrupts.remember(earlier)  # this run has not stopped
        return with_layout(lay_out_graph)

    def padded() -> CouplingTimes:
        per_edge = {
            "one p for each edge": model.p.ndim > 0,
            "upper or lower": not from_extremes,
            "censor_to": censor_to is not None,
            "watch": watch is not None,
            "disagreement_at": recorded is not None,
        }
        padding.refuse_if_any(per_edge, "the pairs have no edges in common")
        survey = Survey.of(draw, key, pairs)
        pad = functools.partial(_padded, survey.room(), survey.tree_bounds)
        roomy = Coupling(replace(model, graph=pad(Graph([], 1))), scan=scan, engine=engine)

        def supply(own_key: jax.Array, number: int) -> Graph:
            graph = draw(own_key)
            survey.check(graph, number)
            return graph

        largest = max(m, int(survey.edges.max()))
        return run(
            specified(*chunked(roomy)),
            budget=default_budget(largest) if max_steps is None else budget,
            parameters={k: value for k, value in parameters.items() if k not in sizes.OF_ONE_GRAPH},
            coords=survey.coords("pair"),
            supply=supply,
            prepare=lambda graph: _OwnGraph(lay_out(pad(graph)), np.int64(graph.num_edges)),
        )

    return padding.in_any_size(out, alike, padded)


def _described(name: str, mask: Array) -> str | np.ndarray:
    """Return the word for a default choice, or else the choice as one flag per edge."""
    if mask.all():
        return {"upper": "open", "lower": "closed"}.get(name, "all")
    return np.asarray(~mask if name == "lower" else mask, np.int8)


def _recorded_times(times: ArrayLike, budget: int) -> np.ndarray:
    whole = [_checks.integer("disagreement_at", time) for time in np.ravel(times)]
    if not whole or max(whole) > budget:
        raise ValueError(
            f"disagreement_at must list at least one time, none past {budget:,} updates"
        )
    return np.unique(whole)


def _drawn(fresh_graph: Callable[[jax.Array], Graph], key: jax.Array) -> Graph:
    graph = fresh_graph(key) if callable(fresh_graph) else None
    if not isinstance(graph, Graph):
        raise TypeError("fresh_graph must be a function from a key to a Graph")
    return graph


class _UnlikeGraph(ValueError):
    """A pair's own graph needs another kind of layout than the model's."""


def _laid_out_like(
    template: Graph, wanted: Layout, lay: Callable[[Graph], Layout], graph: Graph
) -> _OwnGraph:
    if Size.of(graph) != Size.of(template):
        raise OtherSize
    layout = lay(graph)
    structure: object = jax.tree.structure(layout)
    if structure != jax.tree.structure(wanted):
        raise _UnlikeGraph
    return _OwnGraph(layout)


def _padded(room: Size, tree_bounds: tuple[int, int] | None, graph: Graph) -> Graph:
    if tree_bounds is None:
        return padding.padded(graph, room)
    return padding.padded_tree(graph, int(room.edges), tree_bounds)
