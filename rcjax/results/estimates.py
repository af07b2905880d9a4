"""Means of recorded observables, and their derivatives in p and q, with honest errors."""

import numpy as np
import xarray as xr

from .diagnostics import ChainMean
from .draws import Drawn, Draws, Names
from .summary import Derivatives, Summary, notes_on


def summarize(dataset: Drawn, names: Names = None) -> Summary:
    """Return each observable's mean, Monte Carlo error, autocorrelation time, ESS and R-hat.

    If the chains disagree, drift, are frozen or are too short, the mean and the error are NaN and
    `reason` says why.

    Args:
        dataset: draws as from `rc.sample` or `rc.mean_field.sample`; or a dict of arrays over draw
            or (chain, draw); or one such array, which is named "x".
        names: the variables; by default all but those along edges, vertices or colours.
    """
    return means_of(Draws(dataset), names)


def derivatives(dataset: xr.Dataset, names: Names = None) -> Derivatives:
    """Return the derivatives of each mean in p and in q, with errors, from the same draws.

    They are Cov(f, open edges) / (p (1 − p)) and Cov(f, clusters) / q, for an observable f that
    does not itself involve p or q. There is none in q for observables that may involve colours,
    such as those added to a run with colours afterwards. With one p per edge, that in p moves them
    all equally and needs `configurations=True`. On the complete graph p is lam / n.
    The result's `.p[name]` and `.q[name]` are estimates as from `rc.summarize`.

    Args:
        dataset: draws as from `rc.sample` or `rc.mean_field.sample`, with their attributes.
        names: the variables; by default all but those along edges, vertices or colours.
    """
    draws = Draws(dataset)
    return derivatives_of(draws, means_of(draws, names), names)


def means_of(draws: Draws, names: Names) -> Summary:
    """Return the summary of draws that have been checked."""
    means = {
        label: draws.mean(draws.entry(name, index)) for name, label, index in draws.entries(names)
    }
    return Summary(means, notes=notes_on([draws]))


def derivatives_of(draws: Draws, means: Summary, names: Names) -> Derivatives:
    """Return the derivatives of the means of these variables."""
    score_of_p = _score_of_p(draws)
    score_of_q = draws["clusters"] / draws.q if "clusters" in draws else np.empty(0)

    def slope(series: np.ndarray, own: ChainMean, score: np.ndarray | str) -> ChainMean:
        if isinstance(score, str):
            return ChainMean(reason=score)
        if own.reason:
            return ChainMean(reason=own.reason)
        return draws.mean(draws.deviations_product(series, score))

    in_p, in_q = {}, {}
    for name, label, index in draws.entries(names):
        series = draws.entry(name, index)
        in_p[label] = slope(series, means[label], score_of_p)
        in_q[label] = slope(series, means[label], draws.obstacle_in_q(name) or score_of_q)
    return Derivatives(Summary(in_p, "d mean/dp"), Summary(in_q, "d mean/dq"))


def _score_of_p(draws: Draws) -> np.ndarray | str:
    """Return the derivative of each draw's log weight, up to a constant, or why there is none."""
    p = draws.p
    if np.isnan(p).any():
        return "undefined: each chain drew its own p"
    if ((p == 0) | (p == 1)).any():
        return "undefined: the covariance needs every p strictly between 0 and 1"
    if p.ndim:
        if "configuration" not in draws:
            return "not recorded: with one p per edge, sample with configurations=True"
        return np.einsum("cde,e->cd", draws["configuration"], 1 / (p * (1 - p)))
    if "open_edges" not in draws:
        return "not recorded: the derivative in p needs open_edges"
    return draws["open_edges"] / (p * (1 - p))
