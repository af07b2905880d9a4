"""Perfect samples by monotone coupling from the past."""

import numpy as np
import xarray as xr

from .. import _checks, _random
from ..dynamics.coupling import Coupling
from ..engines.engine import EngineChoice
from ..ensemble import driver, interrupts
from ..ensemble.job import Run
from ..ensemble.jobs.past import FromThePast
from ..model import RandomCluster
from .chunks import chunked, cover_scale, default_budget

_DOUBLING_COST = 4  # doubling the span costs at most this many times the span that suffices


class BudgetExhausted(RuntimeError):
    """Some perfect samples need more than `max_steps` updates.

    `partial` is a Dataset with the work done. Its `finished` samples alone are biased towards
    configurations that are quick to reach, so they are no sample of the model.
    """

    def __init__(self, message: str, partial: xr.Dataset | None = None) -> None:
        super().__init__(message)
        self.partial = partial


def present(dataset: xr.Dataset) -> np.ndarray | xr.Dataset:
    """Return the configurations if all are finished, else the Dataset, marked as partial."""
    return dataset.configuration.values if dataset.finished.all() else _marked(dataset)


def _marked(dataset: xr.Dataset) -> xr.Dataset:
    return dataset if dataset.finished.all() else dataset.assign_attrs(partial=1)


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
    run = finished_run(key, model, samples, max_steps, engine, out, progress, batch)
    return run.configuration.values


def finished_run(
    key: _random.Key,
    model: RandomCluster,
    samples: int,
    max_steps: int | None,
    engine: EngineChoice,
    out: driver.Out,
    progress: bool,
    batch: int | None = None,
) -> xr.Dataset:
    """Return the Dataset behind `perfect_samples`, whose attributes say where it ran."""
    samples = _checks.integer("samples", samples, 1)
    coupling, cost = chunked(Coupling(model, engine=engine))
    m = coupling.num_edges
    budget = _DOUBLING_COST * default_budget(m)
    if max_steps is not None:
        budget = _checks.integer("max_steps", max_steps, 1)
    spec = Run(
        "perfect samples",
        FromThePast(coupling, coupling.init(), first_span=3 * cover_scale(m) // 2),
        cost,
        samples,
        budget,
        model.to_parameters(),
        present=_marked,
        replica_dim="sample",
        dims={"configuration": ("edge",)},
        notes={"engine": str(coupling.engine), "unit": "updates"},
    )
    result: xr.Dataset = driver.run(key, spec, out=out, progress=progress, batch=batch)
    if result.finished.all():
        return result
    interrupts.remember(result)
    kept = f"to go on from {out}" if out else "and with out= to keep the work between calls"
    raise BudgetExhausted(
        f"{int((~result.finished).sum()):,} of {samples:,} samples need more than {budget:,} "
        f"updates, and the rest alone would be biased: call again with a larger max_steps {kept}",
        result,
    )
