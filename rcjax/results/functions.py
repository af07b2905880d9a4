"""Any function of means, with its error by automatic differentiation through the draws."""

import math
import operator
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from .._checks import Array
from . import quantities
from .draws import Drawn, Draws
from .pools import Term, Unweighted, Weighted, names_in, series_of
from .quantities import READY_MADE, Function, Means
from .reweighting import Runs, runs_of, weighted
from .survival import Estimate, Withheld, check_chance, normal_estimate

Quantity = Function | quantities.Name | str


def estimate(
    run: Drawn | Runs,
    function: Quantity,
    *,
    p: float | None = None,
    q: float | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Return `function(means)` with its error, which allows for all correlations in the draws.

    Where `rc.summarize` would refuse, the value is NaN and the result's `reason` says why.

    Args:
        run: draws as for `rc.summarize` or, with `p` or `q`, runs as for `rc.reweight`.
        function: takes `means`, which maps each recorded name to its mean, and returns one number.
            Write it with arithmetic and `jax.numpy`. It may also be a recorded name, or "energy",
            "heat_capacity", "susceptibility", "binder_ratio", "correlation_length" or
            "correlation_ratio".
        p: reweight to this p.
        q: reweight to this q.
        confidence: the level of the interval.
    """
    confidence = check_chance("confidence", confidence)
    point: Unweighted | Weighted
    if p is None and q is None and not _is_several(run):
        point = Unweighted(Draws(cast(Drawn, run)))
    else:
        point = weighted(runs_of(cast(Runs, run)), p, q)
    return estimate_at(point, as_function(function, point.runs[0]), confidence)


def _is_several(run: Drawn | Runs) -> bool:
    if isinstance(run, xr.Dataset):
        return "done" in run.coords and run["done"].ndim > 0
    return isinstance(run, list | tuple) and any(isinstance(one, xr.Dataset) for one in run)


def as_function(quantity: Quantity, run: Draws) -> Function:
    """Return the function that a name stands for. A recorded name comes before a ready-made one."""
    if callable(quantity):
        return quantity
    if isinstance(quantity, str) and quantity in run:
        return operator.itemgetter(quantity)
    if isinstance(quantity, str) and quantity in READY_MADE:
        return READY_MADE[quantity]
    raise ValueError(
        f"the quantity must be a function of the means, or one of "
        f"{', '.join([*READY_MADE, *run])}; got {quantity!r}"
    )


def evaluate(function: Function, means: Means) -> float:
    """Return the function's one number, which may be NaN."""
    with np.errstate(all="ignore"):
        value = function(means)
    if np.ndim(value) or np.asarray(value).dtype.kind not in "iuf":
        raise ValueError(f"the function must return one real number, got {value!r}")
    return float(value)


def estimate_at(point: Unweighted | Weighted, function: Function, confidence: float) -> Estimate:
    """Return the estimate of a function at one point."""
    if point.reason and isinstance(point, Weighted):
        return Withheld(point.reason)
    means = Means(point)
    value = evaluate(function, means)  # a mistake in the function is an error, whatever the draws
    if point.reason:
        return Withheld(point.reason)
    if not means.asked:
        raise ValueError("the function must use at least one of the means")

    # To first order the function is the mean of one series, the sum of these parts.
    parts = []
    for term, slope in _slopes(function, point, means.asked).items():
        if not np.isfinite(slope).all():
            return Withheld("not finite: the function or its slope is NaN or infinite at the means")
        if slope.any():
            parts.append(
                [np.tensordot(series_of(run, term), slope, slope.ndim) for run in point.runs]
            )
            if (found := point.mean(parts[-1])).reason:
                return Withheld(f"{found.reason} (in {' × '.join(names_in(term))})")
    if not parts or not math.isfinite(value):
        return Withheld("undefined: the function is flat, NaN or infinite at the means")
    if len(parts) > 1:
        found = point.mean([np.sum(of_run, axis=0) for of_run in zip(*parts, strict=True)])
    return (
        Withheld(found.reason) if found.reason else normal_estimate(value, found.error, confidence)
    )


def _slopes(
    function: Function, point: Unweighted | Weighted, asked: dict[Term, Array]
) -> dict[Term, np.ndarray]:
    def of_values(values: list[Array]) -> jax.Array:
        return jnp.asarray(function(Means(point, dict(zip(asked, values, strict=True)))), float)

    try:
        with jax.enable_x64(True):
            slopes = jax.grad(of_values)([jnp.asarray(value) for value in asked.values()])
    except jax.errors.JAXTypeError as error:
        raise TypeError(
            "the function is differentiated by JAX: write it with jax.numpy, not NumPy or math"
        ) from error
    return {term: np.asarray(slope) for term, slope in zip(asked, slopes, strict=True)}
