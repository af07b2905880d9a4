"""The boundary that percolation induces on a ball of a random regular graph (Lemmas 4.1, 4.3)."""

import common
import numpy as np
import xarray as xr
from scipy import stats

import rcjax as rc

DEGREE, D, P_HAT = 3, 2, 0.7
SCAN = np.array([0.3, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.8, 0.9])


def observe(rng, graph, radius, p_hats):
    """One random ball: its tree excess, and its boundary under percolation at each p̂."""
    ball = rc.tree.ball(graph, rng.integers(graph.num_vertices), radius)
    uniforms = rng.random(graph.num_edges)
    sizes = [[len(members) for members in ball.boundary(uniforms < p)] for p in p_hats]
    largest = [sum(classes[:1]) / len(ball.sphere) for classes in sizes]
    return ball.tree_excess, largest, sum(sizes[0][1:])


def measure(full):
    rng = np.random.default_rng(6)
    sizes = [2**10, 2**13, 2**16] if full else [2**10, 2**13]
    graphs, balls = (40, 30) if full else (12, 12)
    excess, stray = np.zeros((2, len(sizes), 4, graphs, balls), np.int32)
    largest = np.zeros((len(sizes), graphs, balls // 6, len(SCAN)))
    # Four radii, up to the one at which the sphere holds about √n vertices.
    radii = np.log2(sizes).astype(int)[:, None] // 2 + np.arange(-3, 1)
    for i, g in np.ndindex(len(sizes), graphs):
        graph = rc.graphs.random_regular(rng.integers(2**62), DEGREE, sizes[i])
        for r, b in np.ndindex(4, balls):
            excess[i, r, g, b], _, stray[i, r, g, b] = observe(rng, graph, radii[i, r], [P_HAT])
        largest[i, g] = [observe(rng, graph, radii[i, 1], SCAN)[1] for _ in largest[i, g]]
    per_ball = ("n", "step", "graph", "ball")
    return xr.Dataset(
        {
            "excess": (per_ball, excess),
            "stray": (per_ball, stray),
            "largest": (("n", "graph", "scanned_ball", "p_hat"), largest),
        },
        {"n": sizes, "p_hat": SCAN, "radius": (("n", "step"), radii)},
    )


def survival(p_hat):
    """θ: the chance that percolation on the d-ary tree joins its root to infinity."""
    return rc.tree.root_connection(p_hat, 1.0, DEGREE)


def mean_stray(crowding):
    """Count open paths of two or more edges between sphere vertices, with finite side branches."""
    finite = (1 - P_HAT * survival(P_HAT)) ** (D - 1)
    growth = D * P_HAT * finite
    return crowding * D * finite / DEGREE * growth**2 / (1 - growth)


def draw(data):
    figure, (cycles, giant, strays) = rc.plot.panels(3, title="Balls in random 3-regular graphs")
    for n, colour, marker in zip(data.n.values, rc.plot.COLOURS, rc.plot.MARKERS, strict=False):
        one = data.sel(n=n)
        crowding = (DEGREE * D ** (one.radius - 1)) ** 2 / n
        scanned = f"n = {n:,}, radius {one.radius.values[1]}"
        for axes, x, values, style in [
            (cycles, crowding, (one.excess >= 1).mean("ball"), {"label": f"n = {n:,}"}),
            (cycles, crowding, (one.excess >= 2).mean("ball"), {"markerfacecolor": "white"}),
            (giant, one.p_hat, one.largest.mean("scanned_ball"), {"label": scanned}),
            (strays, crowding, one.stray.mean("ball"), {"label": f"n = {n:,}"}),
        ]:
            mean = values.mean("graph")
            error = values.std("graph", ddof=1) / np.sqrt(data.sizes["graph"])
            axes.errorbar(x, mean.where(mean > 0), error, fmt=marker, color=colour, ms=5, **style)

    crowding, p_hat = np.geomspace(0.012, 3, 50), np.linspace(0.3, 0.95, 131)
    mean_excess = crowding * D**3 / (2 * DEGREE * (D - 1))
    cycles.plot(crowding, stats.poisson.sf(0, mean_excess), "k-", label="Poisson, excess ≥ 1")
    cycles.plot(crowding, stats.poisson.sf(1, mean_excess), "k--", label="excess ≥ 2 (hollow)")
    giant.plot(p_hat, survival(p_hat), "k-", label="θ of the infinite tree")
    giant.axvline(1 / D, color="grey", linestyle=":", label="threshold 1/d")
    strays.plot(crowding, mean_stray(crowding), "k-", label="first moment")
    logarithmic = {"xscale": "log", "yscale": "log", "xlabel": "(sphere size)² / n"}
    cycles.set(title="Tree excess", ylabel="fraction of balls", ylim=(1e-4, 1.5), **logarithmic)
    giant.set(title="The largest class", xlabel="$\\hat p$", ylabel="fraction of the sphere")
    strays.set(title="Other classes, $\\hat p$ = 0.7", ylabel="mean vertices", **logarithmic)
    for axes in (cycles, giant, strays):
        axes.legend(frameon=False, fontsize="small")
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
