"""Reading saved results back."""

import os
from collections.abc import Callable
from typing import Any

import xarray as xr

from .calls import perfect, tree_samples
from .ensemble import store
from .ensemble.jobs import draws
from .results import mixing, rare
from .results.coupling import CouplingTimes
from .results.density import DensityOfStates
from .results.passage import PassageTimes

_PRESENT: dict[str, Callable[[xr.Dataset], Any]] = {
    "coupling times": CouplingTimes,
    "block coupling times": CouplingTimes,
    "density of states": DensityOfStates,
    "escape times": PassageTimes,
    "mean-field coupling times": CouplingTimes,
    "meeting times": PassageTimes,
    "passage times": PassageTimes,
    "samples": draws.present,
    "mean-field samples": draws.present,
    "perfect samples": perfect.present,
    tree_samples.KIND: tree_samples.present,
    mixing.KIND: mixing.MixingProfile,
    rare.KIND: rare.present,
}


def load(path: str | os.PathLike[str]) -> Any:
    """Return what the call that wrote this file returned, or its partial result."""
    return presented(store.read(path)[0])


def presented(result: xr.Dataset) -> Any:
    """Return a Dataset in the form that its kind of call gives."""
    present = _PRESENT.get(result.attrs["kind"])
    return present(result) if present else result
