"""Autodiff, the paper's closed forms and finite differences, side by side."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from ... import _checks, _formats
from ...exact.ranges import Reals
from .elementwise import RANGES, checked
from .maps import log_phi
from .solutions import decay_rate, log_fixed_point, sensitivities
from .thresholds import p_u

QUANTITIES = ("beta_star", "dbeta_star_dp", "dbeta_star_dq", "dlog_y_star_dp", "dlog_y_star_dq")
_EPSILON = np.finfo(float).eps
_LEAST_ROOM = 1e-15
_LEAST_STEP = 1e-300
_log_phi = jax.jit(log_phi)
_Columns = tuple[np.ndarray, ...]


class Comparison(NamedTuple):
    """β* and the derivatives of β* and log y*, by three methods. It prints as a table.

    Each field maps `beta_star`, `dbeta_star_dp`, `dbeta_star_dq`, `dlog_y_star_dp` and
    `dlog_y_star_dq` to an array.
    """

    autodiff: dict[str, np.ndarray]
    closed_form: dict[str, np.ndarray]
    finite_difference: dict[str, np.ndarray]

    def __repr__(self) -> str:
        header = ["", *(field.replace("_", " ") for field in self._fields)]
        rows = [
            [name, *(f"{value + 0:.13g}" for value in values)]  # adding 0 turns −0 into 0
            for name in QUANTITIES
            for values in zip(*(np.ravel(method[name]) for method in self), strict=True)
        ]
        return _formats.table([header, *rows])


def compare_derivatives(p: Reals, q: Reals, degree: Reals) -> Comparison:
    """Compute β* and the sensitivities three ways, for 0 < p < 1. It runs on the host.

    Central differences keep about 9 digits, fewer near p_u, and none where the change in a
    quantity is below its rounding error.
    """
    if _checks.is_traced(p, q, degree):
        raise TypeError("compare_derivatives runs on the host: pass arrays, which it broadcasts")
    inside = _checks.real("p", p, 0, 1, strict=True)
    p, q, degree = np.broadcast_arrays(inside, checked("q", q), checked("degree", degree))
    rate, message = sensitivities(p, q, degree), sensitivities(p, q, degree, of=log_fixed_point)
    log_y = np.asarray(message.value)
    methods = (
        (*rate, message.dp, message.dq),
        _closed_forms(log_y, p, q, degree - 1),
        _differences(log_y, p, q, degree),
    )
    return Comparison(*(dict(zip(QUANTITIES, map(np.asarray, m), strict=True)) for m in methods))


def _closed_forms(log_y: np.ndarray, p: np.ndarray, q: np.ndarray, d: np.ndarray) -> _Columns:
    """Equation (57) and the implicit derivatives of Fact C.1, with the terms divided by y*."""
    c, inverse, complement = 1 - p, np.exp(-log_y), -np.expm1(-log_y)
    k = p + q * c
    top, bottom = complement + k * inverse, c * complement + k * inverse  # Φ = top / bottom
    rate_per_p = d * (k * inverse / bottom) / top
    rate = p * rate_per_p
    gain = d * complement / (top * np.maximum(1 - rate, _EPSILON))
    log_y_p, log_y_q = gain * (complement + q * inverse) / bottom, -gain * c * p * inverse / bottom
    follow = (d - 1) / d - 2 * c / bottom  # ∂ log β*/∂ log y*
    direct_p = 2 * (1 + (q - 2) * inverse) / bottom - (q - 1) / k
    direct_q = c / k - 2 * c * inverse / bottom
    rate_p = rate_per_p + rate * (direct_p + follow * log_y_p)
    return rate, rate_p, rate * (direct_q + follow * log_y_q), log_y_p, log_y_q


def _central(
    function: Callable[[np.ndarray], jax.Array],
    x: np.ndarray,
    step: np.ndarray,
    least: float,
    most: float,
) -> np.ndarray:
    low, high = np.maximum(x - step, least), np.minimum(x + step, most)
    return (np.asarray(function(high)) - np.asarray(function(low))) / (high - low)


def _differences(log_y: np.ndarray, p: np.ndarray, q: np.ndarray, degree: np.ndarray) -> _Columns:
    # The step balances rounding against truncation, which grows near p_u and near 1.
    room = np.minimum(np.abs(p - np.asarray(p_u(q, degree))), (1 - p) / (1 + log_y)) / p
    step = np.cbrt(_EPSILON * np.clip(room, _LEAST_ROOM, 1) ** 2)

    def both(function: Callable[..., jax.Array]) -> _Columns:
        return (
            _central(
                lambda p: function(p, q, degree), p, p * step + _LEAST_STEP, 0, 1 - _EPSILON / 2
            ),
            _central(lambda q: function(p, q, degree), q, q * step, *RANGES["q"]),
        )

    width = np.cbrt(_EPSILON) * np.minimum(log_y + q, 1) + 4 * _EPSILON * log_y
    slope = _central(lambda t: _log_phi(t, p, q), log_y, width, -np.inf, np.inf)
    return (degree - 1) * slope, *both(decay_rate), *both(log_fixed_point)
