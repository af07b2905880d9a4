"""The draws of one or several runs, weighted so as to stand for the model at some p and q.

A draw's weight depends on p and q only through its numbers of open edges and of clusters. Several
runs are combined by the equations of Ferrenberg and Swendsen, whose unknowns are the logarithms of
the runs' partition functions. Linearising all the equations gives each draw's influence on a mean,
and the influences are judged like any other series.
"""

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy import optimize, sparse, special

from .diagnostics import LEAST_ESS, ChainMean
from .draws import Draws

_RIDGE = 1e-6  # in draws: runs that share less than this have no overlap at all
_NEGLIGIBLE = 1e-6  # a run's share in the variance
_LEAST_CARRIERS = 8  # draws that contribute to the variance


@dataclasses.dataclass(frozen=True)
class Covariance:
    """Names the series whose mean is the covariance of two variables within a chain."""

    one: str
    other: str


# A variable, the product of several, or a covariance.
Term: TypeAlias = str | tuple[str, ...] | Covariance


def names_in(term: Term) -> tuple[str, ...]:
    """Return the variables of a term."""
    if isinstance(term, Covariance):
        return term.one, term.other
    return term if isinstance(term, tuple) else (term,)


def series_of(run: Draws, term: Term) -> np.ndarray:
    """Return the draws of a term, over chain, draw and any dimensions of its own."""
    if isinstance(term, Covariance):
        return run.deviations_product(run[term.one], run[term.other])
    if not isinstance(term, tuple):
        return run[term]
    if any(run[name].ndim > 2 for name in term):
        raise ValueError(f"a product takes variables over (chain, draw) alone, got {term}")
    return math.prod((run[name] for name in term), start=np.ones(()))


class Unweighted:
    """One run at its own parameters. It has the methods of `Weighted`."""

    def __init__(self, run: Draws) -> None:
        self.runs, self.reason = [run], run.veto

    @property
    def p(self) -> np.ndarray:
        """The run's p."""
        return self.runs[0].p

    @property
    def q(self) -> float:
        """The run's q."""
        return self.runs[0].q

    def obstacle(self, name: str) -> None:
        """Return None, since every variable has a mean here."""

    def average(self, term: Term) -> np.ndarray:
        """Return the mean of a term."""
        series = series_of(self.runs[0], term)
        return series.sum(axis=(0, 1), dtype=np.float64) / max(math.prod(series.shape[:2]), 1)

    def mean(self, series: Sequence[np.ndarray]) -> ChainMean:
        """Return the estimate of a series, given for each run."""
        return self.runs[0].mean(series[0])


class Pool:
    """Runs on one graph, with their draws sorted into cells of equal weight.

    Args:
        runs: the runs. Those whose chains have not mixed are left out.
        moves_p, moves_q: whether the runs, or the points asked for, differ in that parameter.

    Attributes:
        all_runs, places: every run given, and its `couplings`.
        runs, sizes: the runs that are used, and the number of draws of each.
        cells: the cell of each of their draws.
        statistics: by cell, the open edges and the clusters, as far as they matter.
        counts, origins: by cell and run, its draws, and the chance that a draw came from that run.
        log_mixture: by cell, the log weight under the mixture of the runs.
        overlaps: by two runs, the information in the draws about their partition functions.
    """

    def __init__(self, runs: Sequence[Draws], moves_p: bool, moves_q: bool) -> None:
        self.all_runs, self.moves_p, self.moves_q = runs, moves_p, moves_q
        self.runs = [run for run in runs if not run.veto]
        names = [name for name, moves in (("open_edges", moves_p), ("clusters", moves_q)) if moves]
        self.places = np.array([self.couplings(run.p, run.q) for run in runs])
        self._totals: dict[Term, np.ndarray] = {}
        if not self.runs:
            return
        self.sizes = np.array([math.prod(run.shape) for run in self.runs])
        counted = np.zeros((self.sizes.sum(), len(names)), np.int64)
        code = np.zeros(len(counted), np.int64)
        for k, name in enumerate(names):
            counted[:, k] = np.concatenate([run[name].ravel() for run in self.runs])
            code = code * (counted[:, k].max() + 1) + counted[:, k]
        _, firsts, self.cells = np.unique(code, return_index=True, return_inverse=True)
        # Centred, so that the log weights stay small on a large graph.
        self.statistics = counted[firsts] - counted.mean(axis=0)
        by_run = np.split(self.cells, self.sizes.cumsum()[:-1])
        self.counts = np.column_stack([np.bincount(at, minlength=len(firsts)) for at in by_run])
        self._solve(self.places[[not run.veto for run in runs]])

    def couplings(self, p: np.ndarray, q: float) -> np.ndarray:
        """Return the logarithms of the weights of an open edge and of a cluster, if they move."""
        of_edge = [float(special.logit(p))] if self.moves_p else []
        return np.array([*of_edge, math.log(q)] if self.moves_q else of_edge)

    def _solve(self, couplings: np.ndarray) -> None:
        """Find each cell's weight under the mixture of the runs, and each run's share in it."""
        shares = self.sizes / self.sizes.sum()
        frequencies = self.counts.sum(axis=1) / self.sizes.sum()
        log_weights = self.statistics @ couplings.T + np.log(shares)

        def loss(log_z: np.ndarray) -> tuple[float, np.ndarray]:
            mixture = special.logsumexp(log_weights - log_z, axis=1)
            origins = np.exp(log_weights - log_z - mixture[:, None])
            return frequencies @ mixture + shares @ log_z, shares - frequencies @ origins

        def curvature(log_z: np.ndarray) -> np.ndarray:
            origins = special.softmax(log_weights - log_z, axis=1)
            return np.diag(frequencies @ origins) - origins.T * frequencies @ origins

        # The first guess integrates the mean statistics from run to run, by the trapezoid rule.
        order = np.array(sorted(range(len(shares)), key=lambda k: tuple(couplings[k])))
        means = (self.counts.T @ self.statistics / self.sizes[:, None])[order]
        rises = (np.diff(couplings[order], axis=0) * (means[1:] + means[:-1]) / 2).sum(axis=1)
        log_z = np.zeros(len(shares))
        log_z[order[1:]] = rises.cumsum()
        if len(shares) > 1:
            log_z = optimize.minimize(
                loss, log_z, method="trust-exact", jac=True, hess=curvature, tol=1e-9
            ).x
        self.log_mixture = special.logsumexp(log_weights - log_z, axis=1)
        self.origins = special.softmax(log_weights - log_z, axis=1)
        self.overlaps = curvature(log_z) * self.sizes.sum() + _RIDGE * np.eye(len(shares))

    def totals(self, term: Term) -> np.ndarray:
        """Return the sum of a term over the draws of each cell."""
        if term not in self._totals:
            series = [series_of(run, term) for run in self.runs]
            rows = np.concatenate([x.reshape(math.prod(x.shape[:2]), -1) for x in series])
            members = sparse.coo_array((np.ones(len(rows)), (self.cells, np.arange(len(rows)))))
            self._totals[term] = (members @ rows).reshape(-1, *series[0].shape[2:])
        return self._totals[term]


class Weighted:
    """A pool's draws, weighted for one p and q.

    Attributes:
        reason: why they cannot stand for the model there, if they cannot.
    """

    def __init__(self, pool: Pool, p: np.ndarray, q: float) -> None:
        self.pool, self.p, self.q = pool, p, q
        target = pool.couplings(p, q)
        nearest = pool.all_runs[np.linalg.norm(pool.places - target, axis=1).argmin()]
        self.runs, self.reason = pool.runs or [nearest], nearest.veto
        if self.reason:
            return
        log_weights = pool.statistics @ target - pool.log_mixture
        weights = np.exp(log_weights - log_weights.max())
        self._weights = weights / (weights @ pool.counts).sum()  # of one draw in each cell
        squares = self._weights**2 @ pool.counts
        self._even_draws = 1 / squares.sum()  # as many draws of equal weight are worth the same
        self._slowness = float(squares @ [run.slowness for run in self.runs] / squares.sum())
        # The error rests on the squared weights, which are far more uneven than the weights.
        evenness = min(self._even_draws / math.prod(nearest.shape), 1)
        if (worth := self._even_draws / self._slowness * evenness**2) < LEAST_ESS:
            self.reason = (
                f"too little overlap: the draws count for {int(worth)} there, of the {LEAST_ESS} "
                "needed; add a run nearer to that point"
            )

    def obstacle(self, name: str) -> str | None:
        """Say why this variable has no mean here."""
        in_q = (run.obstacle_in_q(name) for run in self.runs if self.pool.moves_q)
        return next(filter(None, in_q), None)

    def average(self, term: Term) -> np.ndarray:
        """Return the weighted mean of a term."""
        return np.tensordot(self._weights, self.pool.totals(term), 1)

    def mean(self, series: Sequence[np.ndarray]) -> ChainMean:
        """Return the estimate of a series, given for each run."""
        if self.reason:
            return ChainMean(reason=self.reason)
        pool, values = self.pool, np.concatenate([x.ravel() for x in series], dtype=np.float64)
        if not np.isfinite(values).all():
            return ChainMean(reason="not finite: some draws are NaN or infinite")
        if not np.ptp(values):
            return ChainMean(reason=f"frozen: every draw is {values[0]:g}")
        weights = self._weights[pool.cells]
        mean = float(weights @ values)
        scale = float(np.ptp(values))  # so that fourth powers neither overflow nor vanish
        deviations = (values - mean) / scale
        influences = weights * deviations
        variance = float(influences @ deviations)

        # Draws also move the mean through the ratios of the runs' partition functions.
        slopes = np.bincount(pool.cells, influences) @ pool.origins
        response = np.linalg.solve(pool.overlaps, slopes)
        if slopes @ response * self._slowness > variance / LEAST_ESS:
            return ChainMean(
                reason="too little overlap: the runs lie too far apart; add one between"
            )
        influences += (pool.origins @ response)[pool.cells]
        by_run = [x - x.mean() for x in np.split(influences, pool.sizes.cumsum()[:-1])]
        squares = np.concatenate(by_run) ** 2
        if squares.sum() ** 2 <= _LEAST_CARRIERS * (squares @ squares):
            return ChainMean(
                reason="too little overlap: a few draws decide the mean; add a run nearer to that "
                "point, or more draws"
            )

        # Runs with one seed are correlated, so their errors add up in full.
        errors: dict[object, float] = collections.defaultdict(float)
        parts = []
        for run, own in zip(self.runs, by_run, strict=True):
            if own @ own > _NEGLIGIBLE * squares.sum():
                found = run.mean(own.reshape(run.shape))
                if found.reason:
                    return found
                errors[run.seed] += found.error * own.size
                parts.append((found.error * own.size, found))
        error = math.hypot(*errors.values())
        ess = variance / error**2
        tau, r_hat = self._even_draws / ess / 2, max(found.r_hat for _, found in parts)
        _, chief = max(parts, key=lambda part: part[0])
        tau_error = tau * chief.tau_error / chief.tau
        return ChainMean(mean, error * scale, tau, ess, r_hat, None, tau_error)
