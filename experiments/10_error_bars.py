"""How often the 95% intervals of `rc.summarize` miss an exact mean, and how often it gives one.

The aims: in no case do more than 10% of the runs give an interval that misses, nor more than 6%
overall, and at least 90% of the runs of each well-mixed case give an interval.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import common
import numpy as np
import xarray as xr

import rcjax as rc

SEED = 2024
MOST_MISSED, LEAST_GIVEN = 0.1, 0.9


class Case(NamedTuple):
    sample: Callable  # of a seed, the chains and the draws
    exact: Callable  # the mean number of open edges
    chains: int = 8
    draws: int = 1000
    well_mixed: bool = True


def critical(side, q, **sizes):
    """A square grid with two adjacent sides wired is its own dual, so half its edges are open."""
    cells = np.arange(side**2).reshape(side, side)
    framed = np.pad(cells, ((1, 0), (1, 0)), constant_values=side**2)
    neighbours = np.r_[framed[:-1, 1:].ravel(), framed[1:, :-1].ravel()]
    graph = rc.Graph(np.c_[np.tile(cells.ravel(), 2), neighbours], side**2 + 1)
    model = rc.RandomCluster(graph, q**0.5 / (1 + q**0.5), q)
    return Case(lambda seed, *size: rc.sample(seed, model, "auto", *size), lambda: side**2, **sizes)


def complete(n, lam, q, **sizes):
    def sample(seed, *size):
        return rc.mean_field.sample(seed, n, lam, q, "swendsen-wang", *size)

    return Case(sample, lambda: rc.mean_field.mean_open_edges(n, lam, q), **sizes)


def tree(height, p, q):
    model = rc.RandomCluster(rc.graphs.tree(3, height), p, q)
    return Case(
        lambda seed, *size: rc.sample(seed, model, "glauber", *size),
        lambda: rc.tree.edge_marginals(model).sum(),
    )


CASES = {
    "tree, q = 0.5, Glauber": tree(4, 0.6, 0.5),
    "K₁₀₀, q = 2, λ = 1.5": complete(100, 1.5, 2),
    "K₆₀, q = 10, λ = 3.5": complete(60, 3.5, 10),
    "critical 8², q = 1.5": critical(8, 1.5),
    "critical 16², q = 2": critical(16, 2),
    "critical 16², q = 4": critical(16, 4),
    "critical 8², q = 3, 1 × 4000": critical(8, 3, chains=1, draws=4000),
    "critical 8², q = 4, 256 × 100": critical(8, 4, chains=256, draws=100),
    "K₃₀, q = 3, λ = 2.7, 256 × 40": complete(30, 2.7, 3, chains=256, draws=40),
    "K₁₀₀, q = 3, λ = 2.77": complete(100, 2.77, 3),
    "critical 8², q = 10": critical(8, 10, well_mixed=False),
    "K₃₀, q = 10, λ = 4.6, 4 × 5000": complete(30, 4.6, 10, chains=4, draws=5000, well_mixed=False),
    "K₆₀, q = 10, λ = 4.4": complete(60, 4.4, 10, well_mixed=False),
    "K₆₀, q = 10, λ = 4.4, 128 × 200": complete(
        60, 4.4, 10, chains=128, draws=200, well_mixed=False
    ),
    "K₆₀, q = 10, λ = 5.3": complete(60, 5.3, 10, well_mixed=False),
}
QUICK = ("K₆₀, q = 10, λ = 3.5", "critical 8², q = 10", "K₆₀, q = 10, λ = 4.4")


def study(seed, case, runs):
    """Chains are independent, so one large run is cut into the runs of many seeds."""
    whole, exact = case.sample(seed, runs * case.chains, case.draws), float(case.exact())
    found = [
        rc.summarize(whole.isel(chain=slice(first, first + case.chains)), "open_edges")[
            "open_edges"
        ]
        for first in range(0, runs * case.chains, case.chains)
    ]
    columns = {
        "errors_off": [(one.mean - exact) / one.error for one in found],
        "tau": [one.tau if one.reason is None else math.nan for one in found],
        "tau_error": [one.tau_error for one in found],
    }
    data = xr.Dataset({name: ("run", values) for name, values in columns.items()})
    pooled = rc.summarize(whole, "open_edges")["open_edges"]
    return data.assign(pooled_tau=pooled.tau, well_mixed=case.well_mixed)


def measure(full):
    names, runs = (list(CASES), 200) if full else (QUICK, 30)
    cases = [study(SEED + k, CASES[name], runs) for k, name in enumerate(names)]
    return xr.concat(cases, xr.Variable("case", list(names)))


def draw(data):
    missed = (abs(data.errors_off) > 1.96).mean("run")
    given = data.errors_off.notnull().mean("run")
    figure, (misses, intervals, taus) = rc.plot.panels(
        3,
        title=f"{data.sizes['run']} runs of each case, of 8 × 1000 draws unless stated: "
        f"{float(missed.mean()):.1%} give a 95% interval that misses",
    )
    figure.set_figheight(1.5 + 0.3 * data.sizes["case"])
    rows = np.arange(data.sizes["case"])
    for mixed, colour, label in (True, 0, "well mixed"), (False, 1, "slow, or with a rare phase"):
        own, look = data.well_mixed.values == mixed, {"color": rc.plot.COLOURS[colour]}
        misses.barh(rows[own], 100 * missed[own], label=label, **look)
        intervals.barh(rows[own], 100 * given[own], **look)
        ratio = (data.tau / data.pooled_tau)[own]
        taus.errorbar(ratio.mean("run"), rows[own], xerr=ratio.std("run"), fmt="o", **look)
    for axes, aim in (misses, 100 * MOST_MISSED), (intervals, 100 * LEAST_GIVEN), (taus, 1):
        axes.axvline(aim, color="k", ls="--", lw=1)
        axes.set(yticks=rows, yticklabels=[], ylim=(len(rows) - 0.5, -0.5))
    misses.set(yticklabels=data.case.values, xlabel="runs whose interval misses (%)")
    intervals.set(xlabel="runs that give an interval (%)")
    taus.set(xlabel="their τ over that of all runs together")
    figure.legend(frameon=False, loc="outside lower center", ncols=2)
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
