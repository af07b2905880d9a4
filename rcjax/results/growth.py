"""How a mean time grows with n: the fit of log T = cn + a log n + b, and the local slopes."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .. import _checks, _formats
from .survival import Estimate, check_chance, normal_estimate


@runtime_checkable
class _Times(Protocol):
    """A result that estimates a mean time."""

    def mean(self) -> Estimate: ...

    def summary(self) -> str: ...


MeanTime: TypeAlias = _Times | Estimate | Sequence[float] | np.ndarray


@dataclasses.dataclass(frozen=True)
class GrowthFit:
    """A weighted least-squares fit of log T = c·n^power + a·log n + b, with c = 0 if power is 0.

    Attributes:
        sizes, power, barrier, confidence: as given to `fit_growth`.
        c, a, b: the coefficients. Their intervals widen with χ² when that exceeds its mean.
        slopes: the rise of log T per vertex, between each size and the next; if power is 0, its
            rise per unit of log n.
        chi_square, degrees_of_freedom, p_value: the test of the form, if there are more sizes than
            coefficients.
    """

    sizes: np.ndarray
    power: float
    barrier: float | None
    confidence: float
    c: Estimate
    a: Estimate
    b: Estimate
    slopes: tuple[Estimate, ...]
    chi_square: float
    degrees_of_freedom: int
    p_value: float

    def predict(self, n: ArrayLike) -> np.ndarray:
        """Return the fitted mean time at any sizes."""
        coefficients = self.c.value, self.a.value, self.b.value
        return np.exp(_columns(np.asarray(_checks.real("n", n, 1)), self.power) @ coefficients)

    def __str__(self) -> str:
        slopes = zip(self.sizes, self.sizes[1:], self.slopes, strict=False)
        return self._described({f"slope, n = {low:g} to {high:g}": at for low, high, at in slopes})

    def __repr__(self) -> str:
        return self._described({})

    def _described(self, slopes: dict[str, Estimate]) -> str:
        rows = ({"c": self.c} if self.power else {}) | {"a": self.a, "b": self.b} | slopes
        texts = {name: f"{x.value:.4g}  [{x.low:.4g}, {x.high:.4g}]" for name, x in rows.items()}
        if self.barrier is not None:
            texts["free-energy barrier"] = f"{self.barrier:.4g}"
        if self.degrees_of_freedom:
            texts["χ²"] = (
                f"{self.chi_square:.1f} on {self.degrees_of_freedom} degrees of freedom, "
                f"p-value {self.p_value:.2g}"
            )
        exponent = "" if self.power == 1 else f"^{self.power:g}"
        return "\n".join(
            [
                f"log T = c·n{exponent} + a·log n + b" if self.power else "log T = a·log n + b",
                _formats.table(texts.items(), "<", indent=2),
                f"Brackets are {100 * self.confidence:g}% confidence intervals.",
            ]
        )


def fit_growth(
    sizes: Sequence[int],
    times: Sequence[MeanTime],
    barrier: float | None = None,
    power: float = 1.0,
    confidence: float = 0.95,
) -> GrowthFit:
    """Fit log T = cn + a·log n + b to independent estimates of a mean time.

    Args:
        sizes: three or more increasing values of n.
        times: for each, a result of `rare_escape_time`, `escape_times` or `meeting_times`, an
            `Estimate`, or a pair (mean, standard error).
        barrier: a free-energy barrier, to print beside the slopes.
        power: fit c·n^power instead of cn; 0.5 tests the growth exp(c√n). With 0 that term is
            left out, which fits the pure power T = exp(b)·n^a.
        confidence: the level of the intervals.
    """
    n = np.asarray(_checks.real("sizes", sizes, 1))
    power = float(_checks.real("power", power, 0, 4))
    confidence = check_chance("confidence", confidence)
    if n.ndim != 1 or len(n) < 3 or (np.diff(n) <= 0).any():
        raise ValueError(f"sizes must be three or more increasing numbers, got {n.tolist()}")
    if len(times) != len(n):
        raise ValueError(f"times must have one entry for each of {len(n)} sizes, got {len(times)}")
    logs, errors = np.transpose(
        [_log_mean(size, time) for size, time in zip(n, times, strict=True)]
    )

    fitted = slice(0 if power else 1, None)  # n⁰ would repeat the constant
    design = _columns(n, power)[:, fitted] / errors[:, None]
    solver = np.linalg.pinv(design)
    coefficients = solver @ (logs / errors)
    chi_square = float(((design @ coefficients - logs / errors) ** 2).sum())
    freedom = len(n) - len(coefficients)
    spread = np.linalg.norm(solver, axis=1) * math.sqrt(max(1, chi_square / max(freedom, 1)))
    terms = [Estimate(0.0, 0.0, 0.0, 0.0)] * 3
    terms[fitted] = [normal_estimate(x, dx, confidence) for x, dx in np.c_[coefficients, spread]]
    c, a, b = terms
    widths = np.diff(n if power else np.log(n))
    slopes, slope_errors = np.diff(logs) / widths, np.hypot(errors[1:], errors[:-1]) / widths
    local = [normal_estimate(slopes[k], slope_errors[k], confidence) for k in range(len(slopes))]
    p_value = float(special.chdtrc(freedom, chi_square)) if freedom else math.nan
    barrier = None if barrier is None else float(barrier)
    return GrowthFit(
        n, power, barrier, confidence, c, a, b, tuple(local), chi_square, freedom, p_value
    )


def _columns(n: np.ndarray, power: float) -> np.ndarray:
    return np.stack([n**power, np.log(n), np.ones_like(n)], axis=-1)


def _log_mean(size: float, time: MeanTime) -> tuple[float, float]:
    """Return the logarithm of a mean time, and its standard error."""
    if isinstance(time, _Times):
        time = time.mean()
    if isinstance(time, Estimate):
        if time.lower_bound:
            raise ValueError(
                f"the mean at n = {size:g} is censored, so only a lower bound: raise max_steps, "
                "or leave that size out"
            )
        time = time.value, time.standard_error
    if np.shape(time) != (2,):
        raise TypeError("times must hold results, Estimates or pairs (mean, standard error)")
    mean, error = _checks.real(f"the mean and error at n = {size:g}", time, 0, strict=True)
    return math.log(mean), float(error / mean)
