"""Autodiff, the paper's closed forms and finite differences, side by side."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from ... import _checks
from .elementwise import RANGES, Reals, checked
from .maps import log_phi
from .solutions import decay_rate, log_fixed_point, sensitivities
from .thresholds import p_u

QUANTITIES = ("beta_star", "dbeta_star_dp", "dbeta_star_dq", "dlog_y_star_dp", "dlog_y_star_dq")
_EPSILON = np.finfo(float).eps
_log_phi = jax.jit(log_phi)


class Comparison(NamedTuple):
    """β* and the derivatives of β* and log y*, by three methods. It prints as a table.

    Each field maps `beta_star`, `dbeta_star_dp`, `dbeta_star_dq`, `dlog_y_star_dp` and
    `dlog_y_star_dq` to an array.
    """

    autodiff: dict[str, np.ndarray]
    closed_form: dict[str, np.ndarray]
    finite_difference: dict[str, np.ndarray]

    def __str__(self) -> str:
        lines = [" " * 14 + "".join(f"{field.replace('_', ' '):>21}" for field in self._fields)]
        for name in QUANTITIES:
            for row in zip(*(np.ravel(method[name]) for method in self), strict=True):
                lines.append(f"{name:14}" + "".join(f"{value + 0:21.13g}" for value in row))
        return "\n".join(lines)


def compare_derivatives(p: Reals, q: Reals, degree: Reals) -> Comparison:
    """Compute β* and the sensitivities three ways, for 0 < p < 1. It runs on the host.

    Central differences keep about 9 digits, fewer near p_u, and none where the change in a
    quantity is below its rounding error.
    """
    if _checks.is_traced(p, q, degree):
        raise TypeError("compare_derivatives runs on the host: pass arrays, which it broadcasts")
    p = _checks.real("p", p, 0, 1, strict=True)
    p, q, degree = np.broadcast_arrays(p, checked("q", q), checked("degree", degree))
    rate, message = sensitivities(p, q, degree), sensitivities(p, q, degree, of=log_fixed_point)
    log_y = np.asarray(message.value)
    methods = (
        (*rate, message.dp, message.dq),
        _closed_forms(log_y, p, q, degree - 1),
        _differences(log_y, p, q, degree),
    )
    return Comparison(*(dict(zip(QUANTITIES, map(np.asarray, m), strict=True)) for m in methods))


def _closed_forms(log_y: np.ndarray, p: np.ndarray, q: np.ndarray, d: np.ndarray) -> tuple:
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


def _central(function: Callable, x: np.ndarray, step: Reals, least: float, most: float) -> Reals:
    low, high = np.maximum(x - step, least), np.minimum(x + step, most)
    return (np.asarray(function(high)) - np.asarray(function(low))) / (high - low)


def _differences(log_y: np.ndarray, p: np.ndarray, q: np.ndarray, degree: np.ndarray) -> tuple:
    # The step balances rounding against truncation, which grows near p_u and near 1.
    room = np.minimum(np.abs(p - np.asarray(p_u(q, degree))), (1 - p) / (1 + log_y)) / p
    step = np.cbrt(_EPSILON * np.clip(room, 1e-15, 1) ** 2)

    def both(function: Callable) -> tuple:
        return (
            _central(lambda p: function(p, q, degree), p, p * step + 1e-300, 0, 1 - _EPSILON / 2),
            _central(lambda q: function(p, q, degree), q, q * step, *RANGES["q"]),
        )

    width = np.cbrt(_EPSILON) * np.minimum(log_y + q, 1) + 4 * _EPSILON * log_y
    slope = _central(lambda t: _log_phi(t, p, q), log_y, width, -np.inf, np.inf)
    return (degree - 1) * slope, *both(decay_rate), *both(log_fixed_point)
