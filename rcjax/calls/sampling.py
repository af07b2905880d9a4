"""Draws from Markov chains on any graph."""

import dataclasses
from collections.abc import Callable
from fractions import Fraction

import jax
import numpy as np
import xarray as xr

from .. import _checks, _random
from .._pytree import Tree, replace
from ..dynamics import registry
from ..dynamics.edwards_sokal import Labeller, number_of_colours
from ..dynamics.observables import Observer, Snapshot
from ..dynamics.potts_glauber import palette_for
from ..dynamics.protocol import Dynamics
from ..dynamics.spins import SpinDynamics
from ..engines.engine import Engine, EngineChoice
from ..engines.spins import MAX_COLOURS
from ..ensemble import driver
from ..ensemble.job import Cost, Run
from ..ensemble.jobs.draws import BURN_IN, Witness, recording
from ..model import RandomCluster, check_model
from . import choosing, graph_chain, padded_chain, padding
from .choosing import Held
from .disorder import Disorder, Maker, PaddedDisorder
from .graph_chain import DIMS, TAKEN, GraphChain, Seen
from .observables import Observable, Observables, traced_all
from .padding import Size
from .starts import StartChoice, Starts

_STEP_NANOSECONDS = 20  # for each vertex and edge, if the dynamics does not give its cost


def sample(
    key: _random.Key,
    model: RandomCluster,
    dynamics: str | Dynamics[Tree] | SpinDynamics | Callable[[RandomCluster], object] = "auto",
    chains: int = 8,
    draws: int = 1000,
    burn_in: int | None = None,
    *,
    every: float = 1,
    start: StartChoice = "both",
    fresh_graph: Maker | None = None,
    observables: Observables | None = None,
    configurations: bool = False,
    active: int | None = None,
    engine: EngineChoice = "auto",
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> xr.Dataset:
    """Run Markov chains, and record observables between sweeps. `rc.summarize` gives their means.

    Args:
        key: a JAX key or an integer seed.
        model: the model.
        dynamics: "glauber", "swendsen-wang", "chayes-machta", "potts-glauber" or "wolff". "auto"
            is Swendsen–Wang for a whole number q, else Chayes–Machta for q > 1, else Glauber. Or
            an object that keeps the protocol `rc.Dynamics`, or a function from the model to one,
            such as its class. One step of it then counts as a sweep.
        chains: the number of independent chains.
        draws: the draws of each chain.
        burn_in: the sweeps to discard before them; by default 200, and for Chayes–Machta
            ⌈q / active⌉ times that, up to 20,000.
        every: the sweeps from one draw to the next: a whole number or, for the Glauber dynamics and
            Wolff's, a fraction below 1.
        start: "open", "closed", or one truth value per edge. With "both", even chains start open
            and odd chains closed, so that metastability shows. Or a list or an array with one
            start for each chain.
        fresh_graph: makes each chain's own graph from a key, for a disorder average. If it returns
            a model instead, each chain has its own p too. If the graphs differ in size from the
            model's, the result has the coordinates `own_vertices` and `own_edges` along the chains.
        observables: JAX functions to record too, by name. Each gets a snapshot with the fields
            `configuration`, `labels`, `sizes` and `colours`, and returns a number or an array.
        configurations: whether to record each `configuration`, and `colours` if there are any.
        active: the number of active colours of Chayes–Machta dynamics: 1, or ⌊q⌋ under "auto".
        engine: "auto", "compiled" or "xla". All give the same bits.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many chains run at once; by default what suits the device.

    Returns:
        A Dataset over (chain, draw) with `open_edges`, `clusters`, `largest_cluster`, and
        `second_moment` and `fourth_moment`, the sums of those powers of the cluster sizes over the
        number of vertices. A wired graph adds `boundary_connected`, the free vertices joined to a
        wired one. Dynamics with colours add `largest_class` and `magnetisation`, and in a field
        `field_magnetisation`. The attribute `burn_in_head` holds `open_edges` after each of the
        first 256 sweeps of the burn-in.
    """
    check_model(model, takes_field=True)  # the dynamics decides
    driver.check_concrete("samples", key, model, dynamics, start, every)
    request = _Request(
        dynamics, chains, draws, burn_in, every, start, observables, configurations, active, engine
    )

    def run(disorder: Disorder | None) -> xr.Dataset:
        spec = request.on(model, disorder)
        return driver.run(key, spec, out=out, progress=progress, batch=batch)

    if fresh_graph is None:
        return run(None)
    alike = Disorder(fresh_graph, model)
    if hasattr(dynamics, "step") and not isinstance(dynamics, type):
        raise TypeError(
            "with fresh_graph, each chain needs its own dynamics: pass a name, or a function "
            "from the model to one, such as its class"
        )

    def padded() -> xr.Dataset:
        request.check_any_size(model)
        return run(PaddedDisorder(fresh_graph, model, key, _checks.integer("chains", chains, 1)))

    return padding.in_any_size(out, lambda: run(alike), padded)


@dataclasses.dataclass(frozen=True)
class _Request:
    """The arguments of `sample` that say what to do with a model."""

    dynamics: Tree
    chains: int
    draws: int
    burn_in: int | None
    every: float
    start: StartChoice
    observables: Observables | None
    configurations: bool
    active: int | None
    engine: EngineChoice

    def check_any_size(self, template: RandomCluster) -> None:
        """Refuse what has no meaning unless all graphs have one size."""
        is_class = isinstance(self.dynamics, type)
        is_built_in = isinstance(self.dynamics, str) or (
            is_class and registry.name_of(registry.ON_GRAPH, self.dynamics)
        )
        starts = Starts.chosen(self.start, self.chains, template.graph.num_edges)
        obstacles = {
            "a dynamics of your own": not is_built_in,
            "a start given edge by edge": "given" in starts.names,
            "configurations": bool(self.configurations),
            "every below 1": bool(np.any(_checks.real("every", self.every, 0, strict=True) < 1)),
        }
        padding.refuse_if_any(obstacles, "it needs one size, so sample each graph by itself")

    def on(self, template: RandomCluster, disorder: Disorder | None) -> Run:
        """Return the run on this model, or on those of the disorder."""
        example = template if disorder is None else disorder.example
        model, own = (example, None) if disorder is None else disorder.fitted(example)
        given, held, spacing = self._ready(model, own)
        state, seen = graph_chain.shapes(held, model)
        uses = graph_chain.use, jax.random.key(0), graph_chain.per_edge(model)
        held, of_dynamics = choosing.identify(given, held, *uses)

        coloured = seen.colours is not None
        palette = palette_for(number_of_colours(model, MAX_COLOURS)) if coloured else 1
        recorded = self._traced(template, disorder, seen, palette)
        measuring, observed = Engine.named(self.engine), model
        if isinstance(disorder, PaddedDisorder) and disorder.gains_boundary:
            observed = replace(model, graph=model.graph.with_boundary([0]))
        starts = Starts.chosen(self.start, self.chains, model.graph.num_edges)
        chain = GraphChain(
            held,
            Labeller(model.graph, measuring),
            Observer(observed, measuring, palette),
            starts.configurations(model),
            recorded,
            bool(self.configurations),
            tuple(array.dtype for array in jax.tree.leaves(state)),
        )

        def own_chain(drawn: RandomCluster, size: Size | None, number: int) -> GraphChain:
            _, own_held, _ = self._ready(drawn, size)
            own_start = starts.of_chain(number).configurations(drawn)
            return chain.moved_to(drawn, own_held, own_start, size)

        digests = [f"{f.name} {f.fingerprint.digest[:16]}" for f in recorded]
        parameters = of_dynamics | example.to_parameters()
        parameters["configurations"] = int(chain.configurations)
        parameters["set_of_observables"] = ", ".join(digests) or "none"
        parameters |= starts.parameters
        ranks = {f.name: f.rank for f in recorded} | {k: v.ndim for k, v in seen.values.items()}
        dims = {name: tuple(f"{name}_dim_{k}" for k in range(ranks[name])) for name in ranks}
        colourless = [f.name for f in recorded if not f.reads_colours]
        geometry, usual_burn_in = model.graph.geometry, BURN_IN * getattr(given, "slowness", 1)
        spec = recording(
            "samples",
            chain,
            _cost(model, held.value, measuring, palette),
            parameters if disorder is None else disorder.parameters(parameters),
            starts=starts.names,
            chains=self.chains,
            draws=self.draws,
            burn_in=int(usual_burn_in) if self.burn_in is None else self.burn_in,
            every=spacing,
            witness=Witness("open_edges", model.graph.num_edges),
            dims=DIMS | dims,
            notes={
                "engine": str(getattr(given, "engine", measuring)),
                "unit": getattr(given, "unit", "steps"),
                "colourless_observables": ", ".join(colourless) or "none",
                **({} if geometry is None else {"periods": np.array(geometry.periods)}),
            },
            opaque=held.opaque or any(f.fingerprint.opaque for f in recorded),
            portable=choosing.is_built_in(given),
        )
        return spec if disorder is None else disorder.supplied(spec, own_chain)

    def _ready(self, model: RandomCluster, own: Size | None) -> tuple[Tree, Held, Fraction]:
        """Return the dynamics as given, the form of it that runs, and the sweeps between draws."""
        given = _built(self.dynamics, model, self.active, self.engine)
        given = given if own is None else padded_chain.within(given, own)
        built_in = choosing.is_built_in(given)
        running, spacing = choosing.spaced(given, self.every, built_in)
        running = running.for_sampling(model) if hasattr(running, "for_sampling") else running
        return given, Held.of(running, built_in), spacing

    def _traced(
        self, template: RandomCluster, disorder: Disorder | None, seen: Seen, palette: int
    ) -> tuple[Observable, ...]:
        """Trace the observables at the template's size, so that no padding enters their digests."""
        per_vertex: Tree = jax.ShapeDtypeStruct((template.graph.num_vertices,), np.int32)
        colours = None if seen.colours is None else per_vertex
        snapshot = Snapshot(graph_chain.per_edge(template), per_vertex, per_vertex, colours)
        recorded = traced_all(self.observables, snapshot, palette, TAKEN | seen.values.keys())
        if not isinstance(disorder, PaddedDisorder):
            return recorded
        largest = Size(disorder.survey.vertices.max(), disorder.survey.edges.max())
        sizes = largest, disorder.room, colours is not None
        return tuple(padded_chain.blind_to_padding(function, *sizes) for function in recorded)


def _built(dynamics: Tree, model: RandomCluster, active: int | None, engine: EngineChoice) -> Tree:
    """Return the object that the argument `dynamics` stands for."""
    if isinstance(dynamics, type):
        dynamics = registry.name_of(registry.ON_GRAPH, dynamics) or dynamics
    if isinstance(dynamics, str):
        if _checks.choice("dynamics", dynamics, ("auto", *registry.ON_GRAPH)) == "auto":
            dynamics, active = choosing.automatic(float(model.q), active)
        return choosing.built_in(registry.ON_GRAPH, dynamics, model, active=active, engine=engine)
    if active is not None:
        raise ValueError("active applies only to a dynamics given by name: give it to the object")
    if isinstance(dynamics, type) or (callable(dynamics) and not hasattr(dynamics, "step")):
        dynamics = dynamics(model)
    if not isinstance(dynamics, Dynamics):
        raise TypeError(
            "dynamics must be a name, an object with init and step, or a function from the model "
            f"to one, got {type(dynamics).__name__}"
        )
    check_model(model, takes_field=getattr(dynamics, "takes_field", False))
    if isinstance(own := getattr(dynamics, "model", None), RandomCluster):
        ours, theirs = ({"field": 0} | one.to_parameters() for one in (model, own))
        if differing := [name for name in ours if not np.array_equal(ours[name], theirs[name])]:
            raise ValueError(
                f"the dynamics was built for a model with another {differing[0]}: build it from "
                "this model, or pass a function that does, such as its class"
            )
    return dynamics


def _cost(model: RandomCluster, dynamics: object, engine: Engine, palette: int) -> Cost:
    size = model.graph.num_vertices + model.graph.num_edges
    stepping = getattr(dynamics, "nanoseconds", _STEP_NANOSECONDS * size)
    measuring = engine.pick(compiled=3, xla=20) * size + palette + 200
    scratch = getattr(dynamics, "scratch_bytes", 0) + 24 * size + 16 * palette
    return Cost(stepping + measuring, scratch)
