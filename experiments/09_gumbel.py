"""The Gumbel law of the coupling time, on tori and on trees.

Conjectured for tori in "On the coupling time of the heat-bath process for the Fortuin-Kasteleyn
random-cluster model" (Collevecchio, Elçi, Garoni and Weigel), except at a discontinuous transition.
"""

import common
import numpy as np
import xarray as xr
from scipy import stats

import rcjax as rc

BINS = np.arange(-2.5, 6.1, 0.5)
GUMBEL = stats.gumbel_r(-np.euler_gamma * 6**0.5 / np.pi, 6**0.5 / np.pi)  # mean 0, variance 1


def torus(side):
    return rc.graphs.torus((side, side))


def tree(height):
    return rc.graphs.tree(3, height)


def self_dual(q):
    return q**0.5 / (1 + q**0.5)


CASES = {  # the graph, its sizes, p and q
    "torus, q = 2, p = 0.4": (torus, (4, 8, 16), 0.4, 2),
    "torus, q = 2, critical": (torus, (4, 8, 16), self_dual(2), 2),
    "torus, q = 20, critical": (torus, (4, 6, 8), self_dual(20), 20),
    "tree, q = 3, p = 0.85": (tree, (4, 7, 10), 0.85, 3),
    "tree, q = 3, p = $p_s$": (tree, (4, 7, 10), rc.tree.p_s(3, 3), 3),
}


def describe(result):
    standard = stats.zscore(result.times)
    skewness = stats.skew(standard)
    influence = standard**3 - 3 * standard - 1.5 * skewness * standard**2
    row = {
        "counts": ("bin", np.histogram(standard, BINS)[0]),
        "skewness": skewness,
        "skewness_error": stats.sem(influence),
        "p_value": result.gumbel().p_value,
        "edges": result.model.graph.num_edges,
    }
    return xr.Dataset(row, attrs={"pairs": len(standard)})


def measure(full):
    pairs, count = (8000, 3) if full else (1000, 1)
    cases = []
    for number, (graph, sizes, p, q) in enumerate(CASES.values()):
        models = [rc.RandomCluster(graph(size), p, q) for size in sizes[:count]]
        results = [
            rc.coupling_times(100 * number + k, m, pairs, 10**9) for k, m in enumerate(models)
        ]
        cases.append(xr.concat(map(describe, results), "size"))
    return xr.concat(cases, xr.Variable("case", list(CASES)))


def draw(data):
    figure, (tori, trees, skew) = rc.plot.panels(
        3,
        title=f"Coupling times of {data.pairs:,} pairs against the Gumbel law (± 1 standard error)",
    )
    centres, area = (BINS[1:] + BINS[:-1]) / 2, data.pairs * np.diff(BINS)
    for style, name in enumerate(CASES):
        look = {"color": rc.plot.COLOURS[style], "marker": rc.plot.MARKERS[style], "ms": 4}
        case = data.isel(case=style)
        last = case.isel(size=-1)
        counts = last.counts.where(last.counts > 0)
        label = f"{name}, {int(last.edges):,} edges: p-value {float(last.p_value):.2g}"
        axes = tori if name.startswith("torus") else trees
        axes.errorbar(centres, counts / area, counts**0.5 / area, ls="", label=label, **look)
        skew.errorbar(case.edges, case.skewness, case.skewness_error, lw=1, label=name, **look)
    for axes in (tori, trees):
        axes.plot(centres, np.diff(GUMBEL.cdf(BINS)) / np.diff(BINS), "k--", label="Gumbel")
        axes.set(xlabel="(T − mean) / standard deviation", ylabel="probability density")
        axes.set(yscale="log", ylim=(1e-4, 30))
        axes.legend(frameon=False, fontsize="x-small", loc="upper right")
    skew.axhline(GUMBEL.stats("s"), color="k", ls="--", label="Gumbel")
    skew.set(xscale="log", xlabel="edges", ylabel="skewness of T")
    skew.legend(frameon=False, fontsize="x-small", loc="upper right")
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
