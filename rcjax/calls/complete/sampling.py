"""Time series of observables on the complete graph, for an ensemble of chains."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from ... import _checks, _random
from ..._pytree import pytree
from ...dynamics.complete.clusters import CUTOFF
from ...dynamics.complete.spins import SpinChain
from ...ensemble import driver
from ...ensemble.jobs.draws import recording
from ...mean_field import phases
from . import catalogue

_BURN_IN = 200


@pytree
class _Observed:
    """A chain that carries its last observables, since they come out of its step."""

    chain: Any
    firsts: Any  # the starts, stacked
    cutoff: np.int64

    def start(self, key: jax.Array, which: jax.Array) -> Any:
        first = jax.tree.map(lambda leaf: leaf[which], self.firsts)
        _, values = jax.eval_shape(self.chain.step_and_observe, key, first, self.cutoff)
        return first, jax.tree.map(jnp.zeros_like, values)

    def sweep(self, key: jax.Array, state: Any) -> Any:
        return self.chain.step_and_observe(key, state[0], self.cutoff)

    def observe(self, state: Any) -> dict[str, jax.Array]:
        return state[1]


def sample(
    key: _random.Key,
    n: int,
    lam: float,
    q: float,
    dynamics: str = "swendsen-wang",
    chains: int = 8,
    draws: int = 1000,
    burn_in: int | None = None,
    *,
    start: Any = "both",
    cutoff: int = CUTOFF,
    active: int = 1,
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> xr.Dataset:
    """Run chains on the complete graph with p = lam / n, and record one draw after each sweep.

    Args:
        key: a JAX key or an integer seed.
        n: the number of vertices.
        lam: n p.
        q: the number of colours, or the cluster weight.
        dynamics: "swendsen-wang", "chayes-machta", "potts-glauber" or "glauber". A sweep is one
            step of the first two, n updates of the third, and n (n − 1) / 2 of the last.
        chains: the number of independent chains.
        draws: the draws of each chain.
        burn_in: the sweeps to discard; by default 200, times ⌈q / active⌉ for Chayes–Machta.
        start: "disordered", "ordered", a state as the chain's `init` takes, or "both": the two
            phases in turn, so that `rc.summarize` can tell when the chains have not mixed.
        cutoff: the M of S_M, the vertices in clusters larger than M.
        active: the number of active colours of Chayes–Machta dynamics.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many chains run at once; by default what suits the device.

    Returns:
        A Dataset over (chain, draw) of `clusters`, `largest_cluster`, `second_cluster` and
        `large_vertices`, which is |S_M|; `open_edges`, except for Chayes–Machta; and for spin
        dynamics `largest_class` and `counts`, by colour.
    """
    starts = [start]
    if (
        isinstance(start, str)
        and _checks.choice("start", start, ("both", *phases.PHASES)) == "both"
    ):
        starts = list(phases.PHASES)
    cutoff = _checks.integer("cutoff", cutoff)
    chain, cost, unit, parameters = catalogue.set_up(n, lam, q, dynamics, starts, active)
    firsts = jax.tree.map(lambda *leaves: np.stack(leaves), *map(chain.init, starts))
    if burn_in is None:
        burn_in = _BURN_IN * (math.ceil(q / active) if dynamics == "chayes-machta" else 1)
    spec = recording(
        "mean-field samples",
        _Observed(chain, firsts, np.int64(cutoff)),
        cost,
        parameters | {"first_state": catalogue.record_of(start), "cutoff": cutoff},
        starts=[catalogue.name_of(start) for start in starts],
        chains=chains,
        draws=draws,
        burn_in=burn_in,
        dims={"counts": ("colour",)} if isinstance(chain, SpinChain) else {},
        notes={"unit": unit},
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)
