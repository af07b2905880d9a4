"""The mean of one series of draws, with its error, or the reason why it cannot be trusted."""

import math
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

LEAST_DRAWS = 20
LEAST_CHANGES = 20
LEAST_ESS = 100
MOST_R_HAT = 1.05
MOST_STANDARD_ERRORS = 5


class ChainMean(NamedTuple):
    """A mean and its Monte Carlo standard error. Both are NaN if `reason` is not None.

    Attributes:
        tau: the integrated autocorrelation time ½ + Σ ρ(t) in draws, ½ for independent ones.
        ess: the effective sample size, all draws over 2 tau.
        r_hat: the rank-normalised split R-hat, near 1 if the chains agree.
        reason: why there is no estimate. Its text up to the colon is the kind of trouble.
    """

    mean: float = math.nan
    error: float = math.nan
    tau: float = math.nan
    ess: float = math.nan
    r_hat: float = math.nan
    reason: str | None = None

    @property
    def unmixed(self) -> bool:
        """Whether the draws show that the chains have not forgotten their starts."""
        return self.reason is not None and self.reason.startswith(("chains disagree", "drifting"))

    def withheld(self, reason: str) -> "ChainMean":
        """Return the diagnostics alone."""
        return self._replace(mean=math.nan, error=math.nan, reason=reason)


def estimate(series: np.ndarray, starts: np.ndarray, independent: bool = False) -> ChainMean:
    """Estimate the mean of an array over (chain, draw), given the name of each chain's start.

    Draws that are known to be `independent` need no test of mixing.
    """
    chains, draws = series.shape
    if draws < LEAST_DRAWS:
        return ChainMean(reason=f"too short: each chain needs {LEAST_DRAWS} draws, and has {draws}")
    series = series.astype(np.float64)
    if not np.isfinite(series).all():
        return ChainMean(reason="not finite: some draws are NaN or infinite")
    if (series == series[0, 0]).all():
        return ChainMean(reason=f"frozen: every draw is {series[0, 0]:g}")
    changes = np.count_nonzero(np.diff(series))
    if not changes:
        return ChainMean(r_hat=math.inf, reason="chains disagree: each is frozen at its own value")

    if independent and changes >= LEAST_CHANGES:
        error = series.std(ddof=1) / math.sqrt(series.size)
        return ChainMean(float(series.mean()), float(error), 0.5, series.size)

    # ArviZ takes a series for constant by an absolute tolerance, so it gets standard scores.
    scale = np.abs(series - series.mean()).max()
    scores = (series - series.mean()) / scale
    scores, deviation = scores / scores.std(ddof=1), scale * scores.std(ddof=1)
    first, last = scores[:, : draws // 2], scores[:, -(draws // 2) :]
    with np.errstate(all="ignore"):
        r_hat = float(array_stats.rhat(scores if chains > 1 else np.vstack([first, last])))
    ess = _ess(scores)
    found = ChainMean(
        float(series.mean()), float(deviation / math.sqrt(ess)), series.size / ess / 2, ess, r_hat
    )
    if not r_hat <= MOST_R_HAT:
        return found.withheld(
            f"chains disagree: R-hat is above {MOST_R_HAT}, so they are metastable or need more "
            "draws and burn-in"
        )
    # R-hat compares with the spread of one draw, but many chains have a far smaller error.
    alike = starts == starts[0]
    if not alike.all() and _differ(scores[alike], scores[~alike]):
        return found.withheld("chains disagree: the mean depends on the start; use more burn-in")
    if _differ(first, last):
        return found.withheld("drifting: early and late draws differ; use more burn-in")
    if changes < LEAST_CHANGES:
        return found.withheld(f"frozen: the value changed only {changes} times; use more draws")
    if ess < LEAST_ESS:
        return found.withheld(f"too short: the ESS is below {LEAST_ESS}; use more draws")
    return found


def _ess(scores: np.ndarray) -> float:
    return float(array_stats.ess(scores, method="mean"))


def _differ(some: np.ndarray, others: np.ndarray) -> bool:
    error = math.sqrt(1 / _ess(some) + 1 / _ess(others))
    return abs(some.mean() - others.mean()) > MOST_STANDARD_ERRORS * error
