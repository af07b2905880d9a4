"""The mean of one series of draws, with its error, or the reason why it cannot be trusted."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from . import autocorrelation

LEAST_ESS = 100
_LEAST_DRAWS = 20  # in each chain
_LEAST_DRAWS_OF_MANY = 4  # if the chains alone could make up LEAST_ESS
_LEAST_CHANGES = 20
_LEAST_REALISATIONS = 8
_MOST_R_HAT = 1.05
_MOST_STANDARD_ERRORS = 4
_SLOW_WINDOW = (
    "if they are metastable, find the equilibrium with rc.density_of_states, and time their "
    "escape with rc.first_passage or rc.mean_field.rare_escape_time"
)


class ChainMean(NamedTuple):
    """A mean and its Monte Carlo standard error. Both are NaN if `reason` is not None.

    Attributes:
        error: such that mean ± 1.96 errors is a 95% interval.
        tau: the integrated autocorrelation time ½ + Σ ρ(t) in draws, ½ for independent ones.
        ess: the effective sample size, which for long chains is all draws over 2 tau.
        r_hat: the split R-hat, which is about 1 + 2 tau / draws if the chains agree.
        reason: why there is no estimate. Its text up to the colon is the kind of trouble.
        tau_error: the standard error of tau. It is infinite if tau is only a lower bound.
    """

    mean: float = math.nan
    error: float = math.nan
    tau: float = math.nan
    ess: float = math.nan
    r_hat: float = math.nan
    reason: str | None = None
    tau_error: float = math.nan

    @property
    def unmixed(self) -> bool:
        """Whether the chains have not forgotten their starts, or are too short to show it."""
        kinds = ("chains disagree", "drifting", "too short")
        return self.reason is not None and self.reason.startswith(kinds)

    def withheld(self, reason: str) -> "ChainMean":
        """Return the diagnostics alone."""
        return self._replace(mean=math.nan, error=math.nan, reason=reason)


class Design(NamedTuple):
    """How a run's draws were made.

    Attributes:
        starts: the name of each chain's start.
        independent: whether the draws are known to be independent, and so need no test of mixing.
        fresh: whether each chain has its own disorder, so that the chains need not agree.
    """

    starts: np.ndarray
    independent: bool = False
    fresh: bool = False

    def by_start(self) -> list[np.ndarray]:
        """Return, for each start, the mask of its chains."""
        return [self.starts == start for start in np.unique(self.starts)]


def judge(series: np.ndarray, design: Design) -> ChainMean:
    """Estimate the mean of an array over (chain, draw), and withhold it if it cannot be trusted."""
    chains, draws = series.shape
    least = _LEAST_DRAWS_OF_MANY if chains >= LEAST_ESS else _LEAST_DRAWS
    if draws < least:
        return ChainMean(reason=f"too short: each chain needs {least} draws, and has {draws}")
    if design.fresh and chains < _LEAST_REALISATIONS:
        return ChainMean(reason=f"too short: a disorder average needs {_LEAST_REALISATIONS} chains")
    if series.dtype.kind not in "biuf":
        return ChainMean(reason="undefined: the draws are not real numbers")
    low, high = float(series.min()), float(series.max())
    if not math.isfinite(high - low):
        return ChainMean(reason="not finite: some draws are NaN or infinite")
    if low == high:
        return ChainMean(reason=f"frozen: every draw is {low:g}")
    changes = np.count_nonzero(series[:, 1:] != series[:, :-1])
    if not changes and not design.fresh:
        reason = f"chains disagree: each is frozen at its own value; {_SLOW_WINDOW}"
        return ChainMean(r_hat=math.inf, reason=reason)

    mean = float(series.mean(dtype=np.float64))
    scores = np.subtract(series, mean, dtype=np.float64)
    scores /= high - low  # so that squares neither overflow nor vanish
    spread = math.sqrt(np.vdot(scores, scores) / (scores.size - 1))
    scores /= spread
    if design.independent:
        found = ChainMean(0.0, 1 / math.sqrt(series.size), 0.5, series.size, tau_error=0.0)
    elif design.fresh:
        found = _across_realisations(scores, design)
    else:
        found = _along_chains(scores, design)
    if found.reason:
        return found
    if changes < _LEAST_CHANGES and not design.fresh:
        more = rounded_up(2 * draws * _LEAST_CHANGES / changes)
        return found.withheld(f"frozen: the value changed only {changes} times; use {more:,} draws")
    return found._replace(mean=mean, error=found.error * spread * (high - low))


def rounded_up(count: float) -> int:
    """Round a count of draws up to one significant digit, since it is only advice."""
    unit = 10 ** math.floor(math.log10(max(count, 1)))
    return math.ceil(count / unit) * unit


def _along_chains(scores: np.ndarray, design: Design) -> ChainMean:
    draws, groups = scores.shape[1], design.by_start()
    error, freedom, tau, tau_error, remembers = autocorrelation.measure(scores)
    ess, r_hat = 1 / error**2, autocorrelation.split_r_hat(scores)
    error *= autocorrelation.widening(freedom)
    found = ChainMean(0.0, error, tau, ess, r_hat, None, tau_error)

    # Twice the least, because a run this short underestimates tau.
    enough = rounded_up(draws * max(2 * LEAST_ESS / ess, 2))
    if ess < LEAST_ESS and r_hat > _MOST_R_HAT:
        return found.withheld(
            f"chains disagree: R-hat is above {_MOST_R_HAT}; use at least {enough:,} draws or, "
            f"{_SLOW_WINDOW}"
        )
    longer = f"use a burn-in longer by {rounded_up(max(draws, 10 * tau)):,} draws"
    means = scores.mean(axis=1)
    for group in groups if len(groups) > 1 else []:
        # The error of a group's mean less the mean of all.
        if abs(means[group].mean()) > _MOST_STANDARD_ERRORS * error * (1 / group.mean() - 1) ** 0.5:
            return found.withheld(
                f"chains disagree: the mean depends on the start; {longer} or, {_SLOW_WINDOW}"
            )
    if abs(_drifts(scores).mean()) > _MOST_STANDARD_ERRORS * error:
        return found.withheld(f"drifting: early and late draws differ; {longer}")
    # Starts that agree vouch for chains shorter than their memory. One start cannot.
    if remembers and len(groups) == 1:
        return found.withheld(
            "chains disagree: they share one start, and each ends near its first draws; use both "
            f"starts, or at least {rounded_up(10 * max(draws, tau)):,} draws"
        )
    if ess < LEAST_ESS:
        return found.withheld(f"too short: the ESS is below {LEAST_ESS}; use {enough:,} draws")
    return found


def _across_realisations(scores: np.ndarray, design: Design) -> ChainMean:
    """Take each chain's mean for one independent draw. Tau is that within the chains."""
    chains, draws = scores.shape
    means = scores.mean(axis=1)
    error = float(means.std(ddof=1)) / math.sqrt(chains)
    if not error:
        return ChainMean(reason="frozen: every chain has the same mean")
    found = ChainMean(0.0, error * autocorrelation.widening(chains - 1), ess=1 / error**2)
    if not np.ptp(scores, axis=1).any():  # it depends on the disorder alone
        return found
    within = scores - means[:, None]
    correlation = autocorrelation.measure(within / within.std())
    found = found._replace(tau=correlation.tau, tau_error=correlation.tau_error)

    longer = f"use a burn-in longer by {rounded_up(max(draws, 10 * found.tau)):,} draws"
    groups = design.by_start()
    if 1 < len(groups) < chains and _starts_differ(means, groups):
        return found.withheld(f"chains disagree: the mean depends on the start; {longer}")
    drifts = _drifts(scores)
    if abs(drifts.mean()) > max(_critical(chains - 1) * drifts.std(ddof=1) / chains**0.5, error):
        return found.withheld(f"drifting: early and late draws differ; {longer}")
    if (ess := 1 / correlation.error**2) < LEAST_ESS:
        enough = rounded_up(2 * draws * LEAST_ESS / ess)
        return found.withheld(f"too short: the ESS is below {LEAST_ESS}; use {enough:,} draws")
    return found


def _drifts(scores: np.ndarray) -> np.ndarray:
    """Return half the change from each chain's first half to its last: as noisy as its mean."""
    half = scores.shape[1] // 2
    return (scores[:, -half:].mean(axis=1) - scores[:, :half].mean(axis=1)) / 2


def _starts_differ(means: np.ndarray, groups: list[np.ndarray]) -> bool:
    """Apply Student's test to the chains of each start against the rest."""
    freedom = len(means) - len(groups)
    variance = sum(means[group].var() * group.sum() for group in groups) / freedom
    return any(
        abs(means[group].mean() - means.mean())
        > _critical(freedom) * math.sqrt(variance * (1 / group.sum() - 1 / len(means)))
        for group in groups
    )


def _critical(freedom: int) -> float:
    """Return Student's quantile that is as rare as `_MOST_STANDARD_ERRORS` normal errors."""
    return float(special.stdtrit(freedom, special.ndtr(_MOST_STANDARD_ERRORS)))
