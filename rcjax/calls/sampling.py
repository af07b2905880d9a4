"""Draws from Markov chains on any graph."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from .. import _checks, _random
from .._checks import Array
from .._pytree import Tree, pytree, static
from ..dynamics import protocol, registry
from ..dynamics.edwards_sokal import ClusterState, Labeller, number_of_colours
from ..dynamics.observables import NAMES, Observer, Snapshot
from ..dynamics.potts_glauber import PottsGlauber, palette_for
from ..dynamics.protocol import Dynamics
from ..engines.engine import Engine, EngineChoice
from ..engines.spins import MAX_COLOURS
from ..ensemble import driver
from ..ensemble.job import Cost
from ..ensemble.jobs.draws import BURN_IN, Witness, recording
from ..ensemble.jobs.heads import HEAD, HEAD_DIM
from ..model import RandomCluster, Start, as_configuration, check_model
from . import choosing
from .choosing import Held
from .observables import Observable, Observables, check_name, check_value, traced_all
from .widening import without_overflow

_DIMS = {"configuration": ("edge",), "colours": ("vertex",)}
_TAKEN = {
    *(*NAMES, *_DIMS, HEAD, HEAD_DIM, "parameters", "checkpoint"),
    *("chain", "draw", "edge", "vertex", "start", "recorded", "finished", "elapsed"),
}
_STEP_NANOSECONDS = 20  # for each vertex and edge, if the dynamics does not give its cost


class _Seen(NamedTuple):
    """What a dynamics shows of a state."""

    configuration: jax.Array
    labels: jax.Array | None
    colours: jax.Array | None
    values: dict[str, jax.Array]  # its own observables


@pytree
class _Chain:
    held: Held
    labeller: Labeller
    observer: Observer
    starts: Array  # bool, by start and edge
    observables: tuple[Observable, ...] = static()
    configurations: bool = static()
    dtypes: tuple[np.dtype, ...] = static()  # of the state's arrays, as `step` leaves them

    @property
    def dynamics(self) -> Dynamics[Tree]:
        return self.held.value

    def start(self, key: jax.Array, which: jax.Array) -> Tree:
        first = _first_state(self.dynamics, key, jnp.asarray(self.starts)[which])
        arrays, structure = jax.tree.flatten(first)
        return jax.tree.unflatten(structure, map(jnp.asarray, arrays, self.dtypes))

    def sweep(self, key: jax.Array, state: Tree) -> tuple[Tree, dict[str, jax.Array]]:
        state = self.dynamics.step(key, state)
        seen = _seen(self.dynamics, state)
        labels = self.labeller.label(seen.configuration) if seen.labels is None else seen.labels
        clusters = ClusterState(seen.configuration, labels, seen.colours)
        values, snapshot = self.observer.measure(clusters)
        if self.configurations:
            values["configuration"] = seen.configuration
            values |= {} if seen.colours is None else {"colours": seen.colours}
        values |= {own.name: own(snapshot) for own in self.observables}
        return state, values | seen.values


def sample(
    key: _random.Key,
    model: RandomCluster,
    dynamics: str | Dynamics[Tree] | PottsGlauber | Callable[[RandomCluster], object] = "auto",
    chains: int = 8,
    draws: int = 1000,
    burn_in: int | None = None,
    *,
    start: Start | Literal["both"] = "both",
    observables: Observables | None = None,
    configurations: bool = False,
    active: int | None = None,
    engine: EngineChoice = "auto",
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> xr.Dataset:
    """Run Markov chains, and record observables after each sweep. `rc.summarize` gives their means.

    Args:
        key: a JAX key or an integer seed.
        model: the model.
        dynamics: "glauber", "swendsen-wang", "chayes-machta" or "potts-glauber". "auto" is
            Swendsen–Wang for a whole number q, else Chayes–Machta for q > 1, else Glauber. Or an
            object that keeps the protocol `rc.Dynamics`, or a function from the model to one,
            such as its class. One step of it then counts as a sweep.
        chains: the number of independent chains.
        draws: the draws of each chain.
        burn_in: the sweeps to discard before them; by default 200, and for Chayes–Machta
            ⌈q / active⌉ times that, up to 20,000.
        start: "open", "closed", or one truth value per edge. With "both", even chains start open
            and odd chains closed, so that metastability shows.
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
        wired one. Dynamics with colours add `largest_class` and `magnetisation`. The attribute
        `burn_in_head` holds `open_edges` after each of the first 256 sweeps of the burn-in.
    """
    driver.check_concrete("samples", key, check_model(model), dynamics, start)
    given = _built(dynamics, model, active, engine)
    running = given.for_sampling(model) if hasattr(given, "for_sampling") else given
    held = Held.of(running, choosing.is_built_in(given))
    state, seen = _shapes(held, model)
    held, of_dynamics = choosing.identify(given, held, _use, jax.random.key(0), _per_edge(model))

    coloured = seen.colours is not None
    per_vertex: Tree = jax.ShapeDtypeStruct((model.graph.num_vertices,), np.int32)
    snapshot = Snapshot(seen.configuration, per_vertex, per_vertex, seen.colours)
    palette = palette_for(number_of_colours(model, MAX_COLOURS)) if coloured else 1
    recorded = traced_all(observables, snapshot, palette, _TAKEN | seen.values.keys())
    engine, starts = Engine.named(engine), _starts(model, start)
    chain = _Chain(
        held,
        Labeller(model.graph, engine),
        Observer(model, engine, palette),
        np.stack(list(starts.values())),
        recorded,
        bool(configurations),
        tuple(array.dtype for array in jax.tree.leaves(state)),
    )

    digests = [f"{f.name} {f.fingerprint.digest[:16]}" for f in recorded]
    parameters = of_dynamics | model.to_parameters()
    parameters["configurations"] = int(chain.configurations)
    parameters["set_of_observables"] = ", ".join(digests) or "none"
    if "given" in starts:
        parameters["given_start"] = starts["given"].astype(np.int8)
    ranks = {f.name: f.rank for f in recorded} | {k: v.ndim for k, v in seen.values.items()}
    dims = {name: tuple(f"{name}_dim_{k}" for k in range(ranks[name])) for name in ranks}
    colourless = [f.name for f in recorded if not f.reads_colours]
    geometry = model.graph.geometry
    spec = recording(
        "samples",
        chain,
        _cost(model, running, engine, palette),
        parameters,
        starts=list(starts),
        chains=chains,
        draws=draws,
        burn_in=int(BURN_IN * getattr(given, "slowness", 1)) if burn_in is None else burn_in,
        witness=Witness("open_edges", model.graph.num_edges),
        dims=_DIMS | dims,
        notes={
            "engine": str(getattr(given, "engine", engine)),
            "unit": getattr(given, "unit", "steps"),
            "colourless_observables": ", ".join(colourless) or "none",
            **({} if geometry is None else {"periods": np.array(geometry.periods)}),
        },
        opaque=held.opaque or any(f.fingerprint.opaque for f in recorded),
        portable=choosing.is_built_in(given),
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)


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
    if isinstance(own := getattr(dynamics, "model", None), RandomCluster):
        ours, theirs = model.to_parameters(), own.to_parameters()
        if differing := [name for name in ours if not np.array_equal(ours[name], theirs[name])]:
            raise ValueError(
                f"the dynamics was built for a model with another {differing[0]}: build it from "
                "this model, or pass a function that does, such as its class"
            )
    return dynamics


def _first_state(dynamics: Dynamics[Tree], key: jax.Array, is_open: jax.Array) -> Tree:
    if hasattr(dynamics, "random_init"):
        return dynamics.random_init(key, is_open)
    return dynamics.init(is_open)


def _seen(dynamics: Dynamics[Tree], state: Tree) -> _Seen:
    labels_of, colours = protocol.shortcut(dynamics, "labels"), getattr(state, "colours", None)
    values = {}
    if hasattr(dynamics, "observe"):
        values = without_overflow(dynamics.observe, state, choosing.entries(state))
    return _Seen(
        jnp.asarray(state.configuration, bool),
        None if labels_of is None else jnp.asarray(labels_of(state), jnp.int32),
        None if colours is None else jnp.asarray(colours, jnp.int32),
        {name: jnp.asarray(value) for name, value in values.items()},
    )


def _use(dynamics: Dynamics[Tree], key: jax.Array, is_open: jax.Array) -> tuple[Tree, _Seen]:
    """Call all of the dynamics that decides a result."""
    first_key, step_key = jax.random.split(key)
    first = jax.tree.map(jnp.asarray, _first_state(dynamics, first_key, is_open))
    if not hasattr(first, "configuration"):
        raise TypeError(
            f"the state of {type(dynamics).__name__} has no field configuration, so it is no "
            "dynamics on a graph: rc.first_passage takes any state"
        )
    state = dynamics.step(step_key, first)
    choosing.settled(first, state)
    return state, _seen(dynamics, state)


def _per_edge(model: RandomCluster) -> Tree:
    return jax.ShapeDtypeStruct((model.graph.num_edges,), bool)


def _shapes(held: Held, model: RandomCluster) -> tuple[Tree, _Seen]:
    """Return the shapes of a state and of what it shows, if they suit the model."""
    state, seen = held.shapes(_use, jax.random.key(0), _per_edge(model))
    n, m = model.graph.num_vertices, model.graph.num_edges
    for name, size in {"configuration": m, "labels": n, "colours": n}.items():
        if (array := getattr(seen, name)) is not None and array.shape != (size,):
            raise ValueError(
                f"the state's {name} must have shape ({size},) on this graph, got {array.shape}"
            )
    for name, value in seen.values.items():
        check_name(name, _TAKEN)
        check_value(name, value)
    return state, seen


def _starts(model: RandomCluster, start: Start | Literal["both"]) -> dict[str, np.ndarray]:
    m = model.graph.num_edges
    if not isinstance(start, str):
        return {"given": np.asarray(as_configuration("start", start, m))}
    # The extremes among the configurations that can occur.
    extremes = {"open": np.full(m, model.p > 0), "closed": np.full(m, model.p == 1)}
    if _checks.choice("start", start, ("both", *extremes)) == "both":
        return extremes
    return {start: extremes[start]}


def _cost(model: RandomCluster, dynamics: object, engine: Engine, palette: int) -> Cost:
    size = model.graph.num_vertices + model.graph.num_edges
    stepping = getattr(dynamics, "nanoseconds", _STEP_NANOSECONDS * size)
    measuring = engine.pick(compiled=3, xla=20) * size + palette + 200
    scratch = getattr(dynamics, "scratch_bytes", 0) + 24 * size + 16 * palette
    return Cost(stepping + measuring, scratch)
