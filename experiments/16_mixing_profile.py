"""The distance from equilibrium on growing trees and random regular graphs: is there cutoff?"""

import common
import numpy as np
import xarray as xr

import rcjax as rc

DEGREE, P, Q = 3, 0.85, 3
SWEEPS = np.arange(1, 97) / 4  # the times at which to measure
LEVELS = [0.75, 0.25]
FAMILIES = {
    "wired trees": lambda n: rc.graphs.tree(DEGREE, n.bit_length() - 2),
    "random regular graphs": lambda n: rc.graphs.random_regular(16, DEGREE, n),
}


def one_graph(seed, graph, pairs):
    """Return the bounds and the times in sweeps."""
    edges = graph.num_edges
    times = np.ceil(SWEEPS * edges).astype(int)
    profile = rc.mixing_profile(seed, rc.RandomCluster(graph, P, Q), pairs, times=times)
    mixing_times = np.array([profile.mixing_time(level) for level in LEVELS])
    relaxation = profile.coupling_times.relaxation_time()
    return xr.Dataset(
        {
            "lower": ("sweeps", profile.lower[1:]),
            "upper": ("sweeps", profile.upper[1:]),
            "mixing_time": (("epsilon", "end"), mixing_times / edges),
            "relaxation_time": ("part", np.array(relaxation[:3]) / edges),
            "num_edges": edges,
            "censored": profile.censored,
        }
    )


def measure(full):
    sizes = [2**6, 2**8, 2**10, 2**12, 2**14, 2**16] if full else [2**8]
    pairs = 1024 if full else 256
    families = []
    for family, build in FAMILIES.items():
        own = sizes if family == "wired trees" else sizes[:5]
        graphs = [one_graph(len(family) * n, build(n), pairs) for n in own]
        families.append(xr.concat(graphs, xr.Variable("n", own)))
    data = xr.concat(families, xr.Variable("family", list(FAMILIES)), join="outer")
    labels = {"end": ["low", "high"], "part": ["value", "low", "high"]}
    return data.assign_coords(sweeps=SWEEPS, epsilon=LEVELS, **labels)


def draw(data):
    title = f"Degree {DEGREE}, p = {P}, q = {Q}: 95% bounds, for each graph at all times at once"
    figure, grid = rc.plot.panels(3, 2, title)
    for family, (profiles, times, relaxation) in zip(FAMILIES, (grid[:3], grid[3:]), strict=True):
        own = data.sel(family=family).dropna("n", subset=["num_edges"])
        for colour, n in zip(rc.plot.COLOURS, own.n.values, strict=False):
            graph = own.sel(n=n)
            profiles.plot(
                SWEEPS, graph.lower, color=colour, label=f"{int(graph.num_edges):,} edges"
            )
            profiles.plot(SWEEPS, graph.upper, "--", color=colour, lw=1)
        profiles.set(xlabel="time (sweeps)", ylabel="total variation", xlim=(0, SWEEPS[-1]))
        profiles.set_title(f"{family}: lower (—) and upper (- -)", fontsize="medium")

        for colour, level in zip(rc.plot.COLOURS, LEVELS, strict=False):
            low, high = own.mixing_time.sel(epsilon=level).transpose("end", "n")
            times.fill_between(own.num_edges, low, high, color=colour, alpha=0.15, lw=0)
            times.plot(own.num_edges, low, "o-", color=colour, ms=4, label=f"ε = {level}")
            times.plot(own.num_edges, high, "o--", color=colour, ms=4, lw=1)
        times.set(ylabel="mixing time (sweeps)", ylim=(0, None))

        value, low, high = own.relaxation_time.transpose("part", "n")
        relaxation.errorbar(own.num_edges, value, [value - low, high - value], marker="o", ms=4)
        relaxation.set(ylabel="relaxation time (sweeps)", ylim=(0, None))
        for axes in (times, relaxation):
            axes.set(xscale="log", xlabel="edges $m$")
        for axes in (profiles, times):
            axes.legend(frameon=False, fontsize="small")
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
