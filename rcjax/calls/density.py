"""The density of states in the number of open edges, on any graph."""

import math

import jax
import numpy as np
from numpy.typing import ArrayLike

from .. import _checks, _random
from .._pytree import Tree
from ..dynamics.edge_window import EdgeWindow
from ..dynamics.observables import NAMES, Observer, Snapshot
from ..engines.engine import Engine
from ..ensemble import driver
from ..ensemble.job import Cost, Run
from ..ensemble.jobs.draws import BURN_IN
from ..graph import Graph
from ..model import MOST_COLOURS, RandomCluster, check_graph
from ..results.density import KIND, DensityOfStates
from ..results.ratios import LEAST_CHAINS, TOTAL
from .observables import Observables, traced_all
from .tallies import BLOCK, Tallying
from .windows import clusters_with, counts_to_cover, window_bounds

_STEP_NANOSECONDS = 300  # beside what is proportional to the graph
_BURN_IN_PER_COUNT = 8  # of the widest window, which is enough to flatten its bias
_COLOURS_PER_BURN_IN, _MOST_SLOWNESS = 10, 100


def density_of_states(
    key: _random.Key,
    graph: Graph,
    q: float,
    chains: int = 16,
    draws: int = 16_000,
    burn_in: int | None = None,
    *,
    p: ArrayLike | None = None,
    observables: Observables | None = None,
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> DensityOfStates:
    """Estimate the equilibrium at every p at once, also where all chains are exponentially slow.

    Independent chains are held in windows of the number of open edges, so none has to cross a
    barrier between two phases. The result gives log Z, the law of that number, means, the weights
    of the phases, the barrier and the p of coexistence. Its size does not grow with `draws`.

    Args:
        key: a JAX key or an integer seed.
        graph: the graph and its boundary. Its weights are not used: all edges have one p.
        q: any real number from 1 on.
        chains: the chains in each window, an even number. Half start open and half closed.
        draws: the draws of each chain, one for each step of Swendsen–Wang or Chayes–Machta.
            Chains in windows with little noise take fewer, down to a sixteenth.
        burn_in: the steps to discard before them; by default about 12 √m for m edges, at least
            200, and ⌈q / 10⌉ times that, up to 100 times.
        p: the values of p that matter, such as (0.7, 0.8). Fewer windows then cover all p from
            the least to the greatest. By default they cover every p, but on a dense graph they end
            where the open edges connect it: beyond, `observables` have no estimate.
        observables: JAX functions to record beside those of `rc.sample`, by name. Each gets a
            snapshot with the fields `configuration`, `labels` and `sizes`.
        out: a netCDF file for checkpoints and the result. A run found there is resumed, or
            extended to more draws or chains.
        progress: whether to show a progress bar.
        batch: how many chains run at once; by default what suits the device.
    """
    if isinstance(graph, RandomCluster):
        raise TypeError("the density of states holds for every p: pass model.graph and model.q")
    driver.check_concrete("densities of states", key, check_graph(graph), q, p)
    model = RandomCluster(graph, 0.5, _checks.real("q", q, 1, MOST_COLOURS))
    q, n, m = float(model.q), graph.num_vertices, graph.checked().num_edges
    chains = _checks.integer("chains", chains, LEAST_CHAINS, 2**20)
    if chains % 2:
        raise ValueError(f"chains must be even, so that half start from each extreme, got {chains}")
    draws = _checks.integer("draws", draws, 1, 2**40)
    bounds = window_bounds(m, *counts_to_cover(graph, q, _range_of(p)))
    widest = int(np.diff(bounds).max())
    burn_in = _usual_burn_in(widest, q) if burn_in is None else _checks.integer("burn_in", burn_in)

    per_vertex: Tree = jax.ShapeDtypeStruct((n,), np.int32)
    per_edge: Tree = jax.ShapeDtypeStruct((m,), bool)
    recorded = traced_all(observables, Snapshot(per_edge, per_vertex, per_vertex, None), 1, NAMES)
    dynamics = EdgeWindow(model, np.zeros(widest)).for_sampling(model)
    job = Tallying(dynamics, Observer(model, Engine.COMPILED), bounds, np.int64(burn_in), recorded)

    parameters = {name: value for name, value in model.to_parameters().items() if name != "p"}
    parameters |= {"range_of_windows": bounds, "burn_in": burn_in}
    digests = [f"{own.name} {own.fingerprint.digest[:16]}" for own in recorded]
    parameters["set_of_observables"] = ", ".join(digests) or "none"
    ranks = dict.fromkeys(NAMES, 0) | {own.name: own.rank for own in recorded}
    dims = {TOTAL + name: [f"{name}_dim_{k}" for k in range(ranks[name])] for name in ranks}
    dims |= {"visits": [], "between_clusters": []}
    spec = Run(
        KIND,
        job,
        Cost(BLOCK * (dynamics.nanoseconds + _STEP_NANOSECONDS), dynamics.scratch_bytes + 8 * n),
        chains * (len(bounds) - 1),
        _checks.integer("burn_in + draws", burn_in + draws),
        parameters,
        present=DensityOfStates,
        dims={name: ("place", *own) for name, own in dims.items()},
        notes={
            "engine": str(Engine.COMPILED),
            "most_clusters": clusters_with(graph, slice(0)),
            "least_clusters": clusters_with(graph, slice(None)),
        },
        opaque=any(own.fingerprint.opaque for own in recorded),
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)


def _usual_burn_in(widest: int, q: float) -> int:
    """Two clusters take about q steps to share a colour, so a large q needs longer."""
    slowness = min(math.ceil(q / _COLOURS_PER_BURN_IN), _MOST_SLOWNESS)
    return max(BURN_IN, _BURN_IN_PER_COUNT * widest) * slowness


def _range_of(p: ArrayLike | None) -> tuple[float, float] | None:
    if p is None:
        return None
    values = _checks.real("p", p, 0, 1)
    if not values.size:
        raise ValueError("p is empty: give the values that matter, or leave it out for all")
    return float(values.min()), float(values.max())
