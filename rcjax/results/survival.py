"""Estimates from right-censored whole-number times. A time t that is censored means T > t."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .. import _checks

_TIE = 1e-9  # a product's rounding must not break a tie
_EXACT_BELOW = 1000  # with more of both outcomes, Wilson's limits equal the exact ones in practice


class Estimate(NamedTuple):
    """A value with its confidence interval [low, high] and its standard error.

    With `lower_bound`, censoring hides the quantity: it is at least about `value`, and `high` is
    infinite. What the data cannot tell at all is NaN.
    """

    value: float
    low: float
    high: float
    standard_error: float
    lower_bound: bool = False

    @property
    def reason(self) -> str | None:
        """Why the draws of chains give no estimate, if they give none."""
        return None

    def __str__(self) -> str:
        def shown(number: float) -> str:
            return _rounded(number, self.standard_error)

        if math.isnan(self.value):
            return "unknown"
        prefix = "≥ " if self.lower_bound else ""
        return f"{prefix}{shown(self.value)}  [{shown(self.low)}, {shown(self.high)}]"


class Withheld(Estimate):
    """An `Estimate` that is NaN throughout, with the reason."""

    _reason: str

    def __new__(cls, reason: str) -> "Withheld":
        """Make the estimate from its reason."""
        self = super().__new__(cls, math.nan, math.nan, math.nan, math.nan)
        self._reason = reason
        return self

    _make = Estimate._make  # type: ignore[assignment]

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Withheld, (self._reason,)

    @property
    def reason(self) -> str:
        """Why there is no estimate. Its text up to the colon is the kind of trouble."""
        return self._reason

    def __repr__(self) -> str:
        return f"no estimate ({self._reason})"

    __str__ = __repr__


UNKNOWN = Estimate(math.nan, 0.0, math.inf, math.nan)


class Survival(NamedTuple):
    """P(T > t) at each of the `times`, with a pointwise confidence band [low, high]."""

    times: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __repr__(self) -> str:
        return f"Survival(times, value, low, high: arrays of {len(self.times):,} entries)"


def _rounded(number: float, error: float) -> str:
    """Show a number to the second digit of its error."""
    if math.isinf(number):
        return "∞"
    if number % 1 == 0:
        return f"{number:,.0f}"
    if not 0 < error < math.inf:
        return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.3g}"
    if abs(number) < 0.001:
        return f"{number:.3g}"
    decimals = max(0, 1 - math.floor(math.log10(error)))
    return f"{number:,.{decimals}f}"


def check_chance(name: str, value: float) -> float:
    """Return a level or confidence strictly between 0 and 1."""
    chance = _checks.real(name, value, 0, 1, strict=True)
    if chance.shape:
        raise ValueError(f"{name} must be one number, got shape {chance.shape}")
    return float(chance)


def _upper_level(confidence: float) -> float:
    return (1 + check_chance("confidence", confidence)) / 2


def normal_estimate(value: float, error: float, confidence: float) -> Estimate:
    """Return the estimate whose error is normal."""
    half = float(special.ndtri(_upper_level(confidence)) * error)
    return Estimate(float(value), float(value) - half, float(value) + half, float(error))


def binomial_limits(
    successes: ArrayLike, trials: ArrayLike, confidence: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Clopper–Pearson confidence limits of a proportion."""
    level = _upper_level(confidence)
    z = special.ndtri(level)

    def lower_limit(k: np.ndarray, n: np.ndarray) -> np.ndarray:
        corrected = np.maximum(k - 0.5, 0)
        spread = z * np.sqrt(corrected * (1 - corrected / n) + z**2 / 4)
        limit = np.where(k > 0, (corrected + z**2 / 2 - spread) / (n + z**2), 0.0)
        few = (k > 0) & (np.minimum(k, n - k) < _EXACT_BELOW)
        limit[few] = special.betaincinv(k[few], (n - k)[few] + 1, 1 - level)
        return limit

    k, n = np.broadcast_arrays(np.asarray(successes, float), np.asarray(trials, float))
    return lower_limit(k, n), 1 - lower_limit(np.maximum(n - k, 0), n)


def exact_upper_limit(successes: ArrayLike, trials: int, risk: ArrayLike) -> np.ndarray:
    """Return the one-sided Clopper–Pearson limit: the proportion exceeds it with at most `risk`."""
    k = np.asarray(successes, float)
    return np.where(k < trials, special.betainccinv(k + 1, np.maximum(trials - k, 1), risk), 1.0)


class LifeTable:
    """The Kaplan–Meier estimate, tabulated at each distinct time.

    Without censoring before the last time it is the empirical law, and its band and quantile
    intervals are the exact binomial ones.
    """

    def __init__(self, times: np.ndarray, happened: np.ndarray) -> None:
        begun = happened | (times > 0)  # a replica that has not begun says nothing, even of T = 0
        self.size = int(begun.sum())
        self.complete = bool(happened.all())
        self.times, rows = np.unique(times[begun], return_inverse=True)
        self.leaving = np.bincount(rows)
        self.events = np.bincount(rows[happened[begun]], minlength=len(self.times))
        self.at_risk = self.leaving[::-1].cumsum()[::-1]
        self.survival = np.cumprod(1 - self.events / self.at_risk)
        self._before = np.r_[1.0, self.survival][:-1]
        self._bands: dict[float, Survival] = {}

    def curve(self, confidence: float) -> Survival:
        """Return the curve, with binomial limits at Peto's effective sample size."""
        confidence = check_chance("confidence", confidence)
        if confidence not in self._bands:
            trials = self.at_risk / self._before
            limits = binomial_limits(self.at_risk - self.events, trials, confidence)
            self._bands[confidence] = Survival(self.times, self.survival, *limits)
        return self._bands[confidence]

    def mean(self, confidence: float) -> Estimate:
        """Return the area under the curve up to the last time, with Student's interval."""
        level = _upper_level(confidence)
        if not self.size:
            return UNKNOWN._replace(lower_bound=True)
        strips = self._before * np.diff(self.times, prepend=0)
        value = float(strips.sum())
        if self.size == 1:
            return Estimate(value, 0.0, math.inf, math.nan, not self.complete)
        # Greenwood's variance, which without censoring is the usual one.
        beyond = strips[:0:-1].cumsum()[::-1]
        weights = self.events[:-1] / self.at_risk[:-1] / (self.at_risk - self.events)[:-1]
        error = math.sqrt((beyond**2 * weights).sum() * self.size / (self.size - 1))
        half = float(special.stdtrit(self.size - 1, level)) * error
        if self.complete:
            return Estimate(value, max(value - half, 0.0), value + half, error)
        # Censoring can leave almost no spread, yet quick replicas may only have been missed.
        half = max(half, value * (1 - (1 - level) ** (1 / self.size)))
        return Estimate(value, max(value - half, 0.0), math.inf, error, True)

    def quantile(self, level: float, confidence: float) -> Estimate:
        """Return the times at which the curve and the two edges of its band cross 1 − level."""
        rest = 1 - check_chance("level", level)
        curve = self.curve(confidence)
        if not self.size:
            return UNKNOWN._replace(lower_bound=True)

        def crossing(values: np.ndarray) -> float:
            below = values <= rest * (1 + _TIE)
            return float(self.times[below.argmax()]) if below.any() else math.inf

        value, low, high = crossing(curve.value), crossing(curve.low), crossing(curve.high)
        if binomial_limits(self.size, self.size, confidence)[0] <= rest:
            low = 0.0  # too few replicas to rule out a quantile below all of them
        last = float(self.times[-1])
        width = (high - low) / (2 * float(special.ndtri(_upper_level(confidence))))
        error = width if math.isfinite(high) else math.nan
        return Estimate(min(value, last), min(low, last), high, error, value > last)

    def tail_start(self) -> int:
        """Return the time that the last k^(2/3) of the k events exceed, as nearly as ties allow.

        For a Gumbel law, the rate's bias is then about a quarter of its standard error.
        """
        total = self.events.sum()
        later = total - self.events.cumsum()
        enough = np.flatnonzero((later >= round(total ** (2 / 3))) & (self.events > 0))
        if len(enough):
            return int(self.times[enough[-1]])
        return int(self.times[self.events > 0][0]) if total else 0

    def tail_rate(self, start: int, confidence: float) -> Estimate:
        """Return the maximum-likelihood rate of a geometric tail beyond `start`."""
        check_chance("confidence", confidence)
        tail = self.times > start
        events = int(self.events[tail].sum())
        steps = float((self.leaving[tail] * (self.times[tail] - start).astype(float)).sum())
        if not events:
            return UNKNOWN
        with np.errstate(divide="ignore"):
            chances = np.array([events / steps, *binomial_limits(events, steps, confidence)])
            value, low, high = (-np.log1p(-chances)).tolist()
        error = math.sqrt(events / steps / (steps - events)) if steps > events else math.nan
        return Estimate(value, low, high, error)
