"""Draws from Markov chains on any graph."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from .. import _checks, _random
from .._checks import Array
from .._pytree import pytree, static
from ..dynamics import edwards_sokal
from ..dynamics.chayes_machta import ChayesMachta
from ..dynamics.edwards_sokal import Percolation, number_of_colours
from ..dynamics.glauber import Glauber
from ..dynamics.observables import Observer, Snapshot
from ..dynamics.potts_glauber import PottsGlauber, palette_for
from ..dynamics.swendsen_wang import SwendsenWang
from ..engines.engine import EngineChoice
from ..engines.spins import MAX_COLOURS
from ..ensemble import driver
from ..ensemble.job import Cost
from ..ensemble.jobs.draws import recording
from ..model import RandomCluster, as_configuration, check_model
from . import functions

_DYNAMICS: dict[str, Any] = {
    "glauber": Glauber,
    "swendsen-wang": SwendsenWang,
    "chayes-machta": ChayesMachta,
    "potts-glauber": PottsGlauber,
}
_BURN_IN = 200
_DIMS = {"configuration": ("edge",), "colours": ("vertex",)}
_TAKEN = {
    *("open_edges", "clusters", "largest_cluster", "second_moment", "fourth_moment"),
    *("boundary_connected", "largest_class", "magnetisation", *_DIMS, "parameters", "checkpoint"),
    *("chain", "draw", "edge", "vertex", "start", "recorded", "finished", "elapsed"),
}


@pytree
class _Chain:
    dynamics: Any
    percolation: Percolation
    observer: Observer
    starts: Array  # bool, by start and edge
    own: tuple[functions.Observable, ...] = static()
    configurations: bool = static()

    def start(self, key: jax.Array, which: jax.Array) -> Any:
        is_open = jnp.asarray(self.starts)[which]
        if not isinstance(self.dynamics, PottsGlauber):
            return self.dynamics.init(is_open)
        state = self.percolation.labelled(is_open | (self.percolation.p == 1))
        return state._replace(colours=edwards_sokal.colour(key, state.labels, self.observer.q))

    def sweep(self, key: jax.Array, state: Any) -> Any:
        if not isinstance(self.dynamics, PottsGlauber):
            return self.dynamics.step(key, state)
        spin_key, edge_key = jax.random.split(key)
        colours = self.dynamics.step(spin_key, state.colours)
        return self.percolation.labelled(self.percolation.percolate(edge_key, colours), colours)

    def observe(self, state: Any) -> dict[str, jax.Array]:
        if isinstance(self.dynamics, Glauber):
            state = self.percolation.labelled(state.configuration)
        values, snapshot = self.observer.measure(state)
        if self.configurations:
            values["configuration"] = snapshot.configuration
            values |= {} if snapshot.colours is None else {"colours": snapshot.colours}
        return values | {observable.name: observable(snapshot) for observable in self.own}


def sample(
    key: _random.Key,
    model: RandomCluster,
    dynamics: str = "auto",
    chains: int = 8,
    draws: int = 1000,
    burn_in: int | None = None,
    *,
    start: Any = "both",
    observables: Mapping[str, Callable[[Snapshot], Any]] | None = None,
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
            Swendsen–Wang for a whole number q, else Chayes–Machta for q > 1, else Glauber.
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
        wired one. Dynamics with colours add `largest_class` and `magnetisation`.
    """
    driver.check_concrete("samples", key, check_model(model), start)
    dynamics, options = _chosen(dynamics, float(model.q), active)
    if burn_in is None:
        slowness = math.ceil(model.q / options["active"]) if options else 1
        burn_in = _BURN_IN * min(slowness, 100)
    percolation = Percolation(model, engine)
    engine = percolation.engine
    coloured = dynamics in ("swendsen-wang", "potts-glauber")
    palette = palette_for(number_of_colours(model, MAX_COLOURS)) if coloured else 1
    mover = _DYNAMICS[dynamics](model, engine=engine, **options)
    starts, own = _starts(model, start), _traced(observables, model, coloured)
    observer = Observer(model, engine, palette)
    stacked = np.stack(list(starts.values()))
    chain = _Chain(mover, percolation, observer, stacked, own, bool(configurations))

    parameters = model.to_parameters() | {"dynamics": dynamics, **options}
    parameters["configurations"] = int(chain.configurations)
    parameters["set_of_observables"] = ", ".join(f"{f.name} {f.digest[:16]}" for f in own) or "none"
    if "given" in starts:
        parameters["given_start"] = starts["given"].astype(np.int8)
    colourless = ", ".join([f.name for f in own if not f.reads_colours] or ["none"])
    spec = recording(
        "samples",
        chain,
        _cost(model, mover, palette),
        parameters,
        starts=list(starts),
        chains=chains,
        draws=draws,
        burn_in=burn_in,
        dims=_DIMS | {f.name: tuple(f"{f.name}_dim_{k}" for k in range(f.rank)) for f in own},
        notes={"engine": str(engine), "unit": "sweeps", "colourless_observables": colourless},
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)


def _chosen(dynamics: str, q: float, active: int | None) -> tuple[str, dict[str, int]]:
    """Return the name of the dynamics, and its options."""
    usual = 1
    if _checks.choice("dynamics", dynamics, ("auto", *_DYNAMICS)) == "auto":
        dynamics, usual = "chayes-machta" if q > 1 else "glauber", min(int(q), 2**31 - 1)
        if q.is_integer() and q <= MAX_COLOURS:
            dynamics = "swendsen-wang"
    if dynamics == "chayes-machta":
        return dynamics, {
            "active": usual if active is None else _checks.integer("active", active, 1)
        }
    if active not in (None, 1):
        raise ValueError(f"active is for the dynamics chayes-machta, not {dynamics}: leave it out")
    return dynamics, {}


def _starts(model: RandomCluster, start: Any) -> dict[str, np.ndarray]:
    m = model.graph.num_edges
    if not isinstance(start, str):
        return {"given": np.asarray(as_configuration("start", start, m))}
    # The extremes among the configurations that can occur.
    extremes = {"open": np.full(m, model.p > 0), "closed": np.full(m, model.p == 1)}
    if _checks.choice("start", start, ("both", *extremes)) == "both":
        return extremes
    return {start: extremes[start]}


def _traced(
    observables: Any, model: RandomCluster, coloured: bool
) -> tuple[functions.Observable, ...]:
    if observables is None:
        return ()
    if not isinstance(observables, Mapping):
        raise TypeError('observables must be a dict of functions by name, such as {"mine": f}')
    for name in observables:
        if not isinstance(name, str) or not re.fullmatch(r"\w+", name) or name in _TAKEN:
            raise ValueError(
                f"an observable cannot be named {name!r}: choose a word of letters, digits and "
                "underscores that the result does not already use"
            )
    per_edge: Any = jax.ShapeDtypeStruct((model.graph.num_edges,), bool)
    per_vertex: Any = jax.ShapeDtypeStruct((model.graph.num_vertices,), np.int32)
    shapes = Snapshot(per_edge, per_vertex, per_vertex, per_vertex if coloured else None)
    return tuple(functions.traced(name, observables[name], shapes) for name in sorted(observables))


def _cost(model: RandomCluster, dynamics: Any, palette: int) -> Cost:
    n, m = model.graph.num_vertices, model.graph.num_edges
    nanoseconds = dynamics.engine.pick(compiled=6, xla=40) * (n + m) + palette + 200
    if isinstance(dynamics, Glauber):
        nanoseconds += m * dynamics.nanoseconds_per_update
    elif isinstance(dynamics, PottsGlauber):
        bound = dynamics.pulls.degree_bound
        nanoseconds += n * (20 * bound + palette) if bound else 20 * (n + m)
    return Cost(nanoseconds, 24 * (n + m) + 16 * palette)
