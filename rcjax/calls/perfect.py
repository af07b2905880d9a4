"""Perfect samples by monotone coupling from the past."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from .. import _checks, _random
from .._pytree import pytree, static
from ..dynamics.coupling import Coupling
from ..engines.engine import EngineChoice
from ..engines.pair import PairState
from ..ensemble import driver, interrupts
from ..ensemble.job import Job, Report, Run
from ..model import RandomCluster
from .chunks import chunked, cover_scale, default_budget


class BudgetExhausted(RuntimeError):
    """Some perfect samples need more than `max_steps` updates.

    `partial` is a Dataset with the work done. Its `finished` samples alone are biased towards
    configurations that are quick to reach, so they are no sample of the model.
    """

    def __init__(self, message: str, partial: xr.Dataset | None = None) -> None:
        super().__init__(message)
        self.partial = partial


class _State(NamedTuple):
    pair: PairState
    span: jax.Array  # how long before time 0 the current attempt began
    spent: jax.Array  # the updates of the earlier attempts


@pytree
class _Job(Job):
    coupling: Coupling
    first: PairState
    first_span: int = static()

    def start(self, key: jax.Array, given: jax.Array) -> _State:
        return _State(self.first, jnp.int64(self.first_span), jnp.int64(0))

    def step(self, key: jax.Array, state: _State, until: jax.Array) -> tuple[_State, None]:
        # Every attempt ends on the same updates: those at the negative positions of the stream.
        end = jnp.minimum(state.span, until - state.spent)
        pair = self.coupling.advance(key, state.pair, end, origin=-state.span)
        failed = (pair.steps == state.span) & ~pair.coalesced
        # The scratch arrays need no reset.
        cells = jnp.where(failed, self.first.cells, pair.cells)
        pair = PairState(cells, jnp.where(failed, self.first.tally, pair.tally), pair.scratch)
        lost = jnp.where(failed, state.span, 0)
        return _State(pair, state.span + lost, state.spent + lost), None

    def report(self, state: _State) -> Report:
        finished = state.pair.steps == state.span
        values = {"configuration": state.pair.upper & finished}
        return Report(finished, state.spent + state.pair.steps, values)


def present(dataset: xr.Dataset) -> np.ndarray | xr.Dataset:
    """Return the configurations if all are finished, else the Dataset, marked as partial."""
    if dataset.finished.all():
        return dataset.configuration.values
    return dataset.assign_attrs(partial=1)


def perfect_samples(
    key: _random.Key,
    model: RandomCluster,
    samples: int,
    max_steps: int | None = None,
    engine: EngineChoice = "auto",
    *,
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> np.ndarray:
    """Return independent configurations with exactly the model's law: bool, (samples, edges).

    Args:
        key: a JAX key or an integer seed.
        model: the model, with q ≥ 1.
        samples: the number of configurations.
        max_steps: the updates allowed for one sample, over all its attempts; by default four times
            the budget of `coupling_times`. It never changes a sample.
        engine: "auto", "compiled" or "xla". All give the same bits.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many samples are made at once; by default what suits the device.

    Raises:
        BudgetExhausted: if any sample needs more than `max_steps`.
    """
    samples = _checks.integer("samples", samples, 1)
    coupling, cost = chunked(Coupling(model, engine=engine))
    m = coupling.num_edges
    budget = (
        4 * default_budget(m) if max_steps is None else _checks.integer("max_steps", max_steps, 1)
    )
    spec = Run(
        "perfect samples",
        _Job(coupling, coupling.init(), 3 * cover_scale(m) // 2),
        cost,
        samples,
        budget,
        model.to_parameters(),
        present=present,
        replica_dim="sample",
        dims={"configuration": ("edge",)},
        notes={"engine": str(coupling.engine), "unit": "updates"},
    )
    result = driver.run(key, spec, out=out, progress=progress, batch=batch)
    if isinstance(result, np.ndarray):
        return result
    interrupts.remember(result)
    kept = f"to go on from {out}" if out else "and with out= to keep the work between calls"
    raise BudgetExhausted(
        f"{int((~result.finished).sum()):,} of {samples:,} samples need more than {budget:,} "
        f"updates, and the rest alone would be biased: call again with a larger max_steps {kept}",
        result,
    )
