"""Coupling times of FK Glauber dynamics on the complete graph."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ... import _checks, _random
from ..._pytree import pytree
from ...dynamics.complete.pair import GlauberPair, PairState
from ...engines.engine import Engine
from ...ensemble import driver
from ...ensemble.job import Cost, Run
from ...ensemble.jobs.passage import Passage, Walk
from ...mean_field import phases
from ...results.coupling import CouplingTimes
from ..chunks import default_budget

KIND = "mean-field coupling times"

_LONGEST_BUDGET = 2**62

# The choices of `rc.coupling_times` that this call stands for.
_CHOICES = {
    "upper": "open",
    "lower": "closed",
    "scan": "random",
    "censor_to": "all",
    "watch": "all",
    "fresh_graph": 0,
}


class _Pair(NamedTuple):
    chains: PairState
    shown: jax.Array  # the time of the report


@pytree
class _Meeting(Walk[_Pair]):
    """A pair that runs ahead in whole blocks, and reports only what has happened by a pause."""

    coupling: GlauberPair

    def start(self, key: jax.Array, given: jax.Array) -> _Pair:
        return _Pair(self.coupling.init(key), jnp.int64(0))

    def advance(
        self, key: jax.Array, state: _Pair, steps: jax.Array, until: jax.Array
    ) -> tuple[_Pair, jax.Array]:
        chains = self.coupling.advance(state.chains, jnp.where(steps < until, until, 0))
        shown = jnp.maximum(steps, jnp.minimum(chains.apart_until, until))
        return _Pair(chains, shown), shown

    def arrived(self, state: _Pair) -> jax.Array:
        return state.chains.met_at <= state.shown

    def values(self, state: _Pair) -> dict[str, jax.Array]:
        covered_at, times = state.chains.covered_at, jnp.minimum(state.shown, state.chains.lost_at)
        cover = {"cover_times": jnp.minimum(covered_at, times), "covered": covered_at <= times}
        return {"times": times} | cover

    def essentials(self, state: _Pair) -> _Pair:
        return state._replace(chains=self.coupling.essentials(state.chains))

    def rebuild(self, first: _Pair, kept: _Pair) -> _Pair:
        return kept._replace(chains=self.coupling.rebuild(first.chains, kept.chains))


def coupling_times(
    key: _random.Key,
    n: int,
    lam: float,
    q: float,
    pairs: int,
    max_steps: int | None = None,
    *,
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> CouplingTimes:
    """Count the updates until the all-open and all-closed FK Glauber chains on n vertices meet.

    The times and the cover times have the law of `rc.coupling_times` on `graphs.complete(n)` with
    p = lam / n. A sweep of m = n (n − 1) / 2 updates takes time proportional to (1 + lam) n, and a
    pair takes memory proportional to (1 + lam) n log n.

    Args:
        key: a JAX key or an integer seed.
        n: the number of vertices, from 2 to 10⁷.
        lam: n p.
        q: the cluster weight, any real number from 1 up.
        pairs: the number of independent pairs.
        max_steps: the updates after which a pair is censored; by default 100 m (1 + log m), and
            at least 100,000. Between λ_s and λ_S the time to meet is exponential in n.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many pairs run at once; by default what suits the device.
    """
    n, lam, q = phases.check_parameters(_checks.integer("n", n, 2), lam, q)
    if q < 1:
        raise ValueError(
            f"coupling needs q ≥ 1, got {q:g}: below 1 the dynamics is not monotone, so two "
            "extreme chains do not enclose the others"
        )
    coupling, m = GlauberPair(n, lam, q), math.comb(n, 2)
    budget = default_budget(m) if max_steps is None else max_steps
    remark = f"n = {n:,}, lam = {lam:.8g}, q = {q:g}; a sweep is {m:,} updates."
    spec = Run(
        KIND,
        Passage(_Meeting(coupling), "coalesced"),
        Cost(coupling.nanoseconds, coupling.scratch_bytes),
        _checks.integer("pairs", pairs, 1),
        _checks.integer("max_steps", budget, 1, _LONGEST_BUDGET),
        {"n": n, "lam": lam, "q": q, "num_vertices": n, "num_edges": m} | _CHOICES,
        present=CouplingTimes,
        replica_dim="pair",
        notes={"engine": str(Engine.COMPILED), "unit": "updates", "remark": remark},
        portable=False,
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)
