"""Where the phases of a model on a graph lie: at the peaks of the law of its edge count."""

import numpy as np

from ..ensemble.jobs.draws import BURN_IN
from ..model import RandomCluster
from ..results.density import DensityOfStates, EdgeLaw
from .density import density_of_states

# One key for all, so that what pilots choose depends on the model alone, and runs can be merged.
PILOT_KEY = 0
_PILOT_DRAWS = (500, 2000, 8000)
_DRAWS_PER_BURN_IN = 2


def edge_law(
    model: RandomCluster,
    density: DensityOfStates | None,
    target: int | None,
    progress: bool,
) -> EdgeLaw:
    """Return the law of the edge count, out to any target, from a given run or else a short one."""
    if density is not None:
        _check_same_model(density, model)
        law = density.law(float(model.p))
    else:
        for draws in _PILOT_DRAWS:
            law = density_of_states(
                PILOT_KEY,
                model.graph,
                float(model.q),
                draws=draws,
                burn_in=max(draws // _DRAWS_PER_BURN_IN, BURN_IN),
                p=_values_of_p(model, target),
                progress=progress,
            ).law(float(model.p))
            if law.reason is None:
                break
    if law.reason is not None:
        raise ValueError(
            f"the phases could not be located ({law.reason}): pass density, a result of "
            "rc.density_of_states that has an estimate at this p"
        )
    return law


def obstacle(model: RandomCluster) -> str | None:
    """Say why the density of states does not describe this model, if it does not."""
    if model.field_if_any is not None:
        return "a field"
    if np.ndim(model.p):
        return "a p for each edge"
    if model.q < 1:
        return "q below 1"
    return None if 0 < model.p < 1 else f"p = {float(model.p):g}"


def other_peak(model: RandomCluster, law: EdgeLaw, upwards: bool) -> int:
    """Return the edge count of the phase to reach, and refuse a model with one phase."""
    if len(law.peaks) < 2:
        raise ValueError(
            f"the model has one phase at p = {float(model.p):.8g}, q = {float(model.q):g}, with "
            f"about {law.peaks[0]:,} open edges, so there is none to escape to: pass target "
            "(--target), the number of open edges to reach"
        )
    return law.peaks[-1] if upwards else law.peaks[0]


def _values_of_p(model: RandomCluster, target: int | None) -> list[float]:
    """Return the model's p, and two between which some p makes the target typical."""
    if target is None:
        return [float(model.p)]
    share, q = target / model.graph.num_edges, float(model.q)
    return [float(model.p), share, min(q * share / (1 + (q - 1) * share), 1)]


def _check_same_model(density: DensityOfStates, model: RandomCluster) -> None:
    if not isinstance(density, DensityOfStates):
        raise TypeError(
            f"density must be a result of rc.density_of_states, got {type(density).__name__}"
        )
    for name, value in model.to_parameters().items():
        if name != "p" and not np.array_equal(density.dataset.attrs[name], value):
            raise ValueError(f"density belongs to another model: they differ in {name}")
