"""Bounds from both sides on the distance of Glauber dynamics from equilibrium.

Each replica is a pair that runs twice on one stream of updates, and counts its open edges at the
recorded times. The first pass begins at time 0 and ends at the coupling time T. The second begins
at −T. Its chains enclose the one that has run for ever, which is in equilibrium, and are enclosed
by those of the first pass. So they stand in for a perfect sample, whether or not they have met.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from .. import _checks, _random
from .._checks import Array
from .._pytree import pytree, replace, static
from ..dynamics.coupling import Coupling
from ..dynamics.heat_bath import Scan
from ..engines import pair
from ..engines.counts import count_open
from ..engines.engine import EngineChoice
from ..engines.pair import Essentials, PairState
from ..ensemble import driver
from ..ensemble.job import Run
from ..ensemble.jobs.passage import Passage, Walk
from ..model import RandomCluster
from ..results.mixing import COUNTS, KIND, MOST_DEFAULT_TIMES, MixingProfile
from ..results.survival import check_chance
from .chunks import chunked, default_budget

_RECORDS_PER_SWEEP = 4
_RECORDS_PER_DOUBLING = 16
_NEVER = 2**62


class _Passes(NamedTuple):
    chains: PairState
    lead: jax.Array  # how long before time 0 this pass began: 0 in the first, and T in the second
    due: jax.Array  # the number of the next recorded time
    counts: jax.Array  # by recorded time, pass and chain, the lower one first


@pytree
class _TwoPasses(Walk[_Passes]):
    """The walk's clock counts the updates of both passes."""

    coupling: Coupling
    first: PairState
    recorded: Array  # the times, and then `_NEVER`
    saved_records: int = static()

    def start(self, key: jax.Array, given: jax.Array) -> _Passes:
        dtype = np.min_scalar_type(self.coupling.num_edges)
        counts = jnp.zeros((len(self.recorded) - 1, 2, 2), dtype)
        return _Passes(self.first, jnp.int64(0), jnp.int64(0), counts)

    def advance(
        self, key: jax.Array, state: _Passes, steps: jax.Array, until: jax.Array
    ) -> tuple[_Passes, jax.Array]:
        key = _random.for_purpose(key, KIND)
        # With a whole sweep to a step, the driver's batches are small enough to stay in the cache.
        state = jax.lax.fori_loop(
            0, _RECORDS_PER_SWEEP, lambda _, old: self._stretch(key, old, until), state
        )
        return state, state.lead + state.chains.steps

    def _stretch(self, key: jax.Array, state: _Passes, until: jax.Array) -> _Passes:
        """Go towards the next recorded time, and begin the second pass if the first has ended."""
        chains, lead, due, counts = state
        pause = lead + jnp.asarray(self.recorded)[due]
        end = jnp.where(self.arrived(state), 0, jnp.minimum(pause, until - lead))
        chains = self.coupling.advance(jax.random.clone(key), chains, end, origin=-lead)

        met_now = (lead == 0) & chains.coalesced
        records = (chains.steps == pause) & ~met_now
        found = count_open(chains, records, self.coupling.engine).astype(counts.dtype)
        row = jnp.where(records, due, len(counts))
        counts = counts.at[row, (lead > 0).astype(int)].set(found, mode="drop")

        lead, due = jnp.where(met_now, chains.time, lead), jnp.where(met_now, 0, due + records)
        chains = replace(  # the scratch arrays need no reset
            chains,
            cells=jnp.where(met_now, self.first.cells, chains.cells),
            tally=jnp.where(met_now, self.first.tally, chains.tally),
        )
        return _Passes(chains, lead, due, counts)

    def arrived(self, state: _Passes) -> jax.Array:
        # From time T on, all four chains are one, and tell nothing more.
        return self._has_met(state) & (jnp.asarray(self.recorded)[state.due] >= state.lead)

    def _has_met(self, state: _Passes) -> jax.Array:
        return (state.lead > 0) | (self.coupling.num_edges == 0)

    def values(self, state: _Passes) -> dict[str, jax.Array]:
        met, counts = self._has_met(state), state.counts
        is_repeated = (jnp.arange(len(counts)) < state.due) & met
        # Where the second pass has not been, the first pass is the best enclosure known.
        first, second = counts[:, 0], jnp.where(is_repeated[:, None], counts[:, 1], counts[:, 0])
        in_order = first[:, 0], second[:, 0], second[:, 1], first[:, 1]
        times = jnp.where(met, state.lead, state.chains.steps)
        return {"coupling_time": times, "coalesced": met} | dict(zip(COUNTS, in_order, strict=True))

    def essentials(self, state: _Passes) -> tuple[Essentials, jax.Array, jax.Array, jax.Array]:
        # A larger budget has more recorded times, and must be able to go on from the same bytes.
        spare = self.saved_records - len(state.counts)
        counts = jnp.pad(state.counts, ((0, spare), (0, 0), (0, 0)))
        return pair.essentials(state.chains), state.lead, state.due, counts

    def rebuild(
        self, first: _Passes, kept: tuple[Essentials, jax.Array, jax.Array, jax.Array]
    ) -> _Passes:
        chains, lead, due, counts = kept
        return _Passes(pair.rebuild(first.chains, chains), lead, due, counts[: len(first.counts)])


def mixing_profile(
    key: _random.Key,
    model: RandomCluster,
    pairs: int,
    max_steps: int | None = None,
    engine: EngineChoice = "auto",
    *,
    confidence: float = 0.95,
    scan: Scan = "random",
    times: ArrayLike | None = None,
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> MixingProfile:
    """Bound the worst-case total variation between Glauber dynamics and its equilibrium.

    With the given confidence, the lower and the upper bound both hold at all times at once.

    Args:
        key: a JAX key or an integer seed.
        model: the model, with q ≥ 1.
        pairs: the number of independent pairs of chains.
        max_steps: the updates allowed for one pair; by default as for `coupling_times`. A pair that
            has not met by then is censored, and one that meets at T uses up to 3T. Running out
            can make the bounds wider, but never wrong.
        engine: "auto", "compiled" or "xla". All give the same bits.
        confidence: the level of the bounds. The result's `with_confidence` gives another.
        scan: "random" or "systematic".
        times: the numbers of updates at which to measure. By default these are every quarter of a
            sweep for 8 sweeps, and then 16 times for each doubling.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many pairs run at once; by default what suits the device.
    """
    pairs = _checks.integer("pairs", pairs, 1)
    confidence = check_chance("confidence", confidence)
    driver.check_concrete("mixing profiles", model)
    coupling = Coupling(model, scan=scan, engine=engine)
    m = coupling.num_edges
    budget = default_budget(m) if max_steps is None else _checks.integer("max_steps", max_steps, 1)
    spacing = max(math.ceil(m / _RECORDS_PER_SWEEP), 1)
    recorded = _default_times(spacing, budget) if times is None else _given_times(times)
    coupling, cost = chunked(coupling, spacing)
    stride = cost.stride and cost.stride * _RECORDS_PER_SWEEP
    cost = cost._replace(nanoseconds=cost.nanoseconds * _RECORDS_PER_SWEEP, stride=stride)
    saved_records = MOST_DEFAULT_TIMES if times is None else len(recorded)
    walk = _TwoPasses(coupling, coupling.init(), np.append(recorded, _NEVER), saved_records)
    parameters = model.to_parameters() | {"scan": scan}
    parameters["recorded_times"] = "default" if times is None else recorded
    spec = Run(
        KIND,
        Passage(walk, None),
        cost,
        pairs,
        budget,
        parameters,
        present=lambda dataset: MixingProfile(dataset, confidence),
        replica_dim="pair",
        dims=dict.fromkeys(COUNTS, ("record",)),
        coords={"time": ("record", recorded)},
        notes={"engine": str(coupling.engine), "unit": "updates", "confidence": confidence},
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)


def _default_times(spacing: int, budget: int) -> np.ndarray:
    """Return times whose gaps double as they do. Those of a larger budget begin with the same."""
    times = [spacing]
    while times[-1] + spacing <= min(budget, _NEVER // 2):
        times.append(times[-1] + spacing)
        if times[-1] == 2 * _RECORDS_PER_DOUBLING * spacing:
            spacing *= 2
    return np.array(times)


def _given_times(times: ArrayLike) -> np.ndarray:
    whole = {_checks.integer("times", time, 0, _NEVER // 2) for time in np.ravel(times)}
    if not whole - {0}:
        raise ValueError("times must list at least one positive number of updates")
    return np.array(sorted(whole - {0}))  # the result has time 0 in any case
