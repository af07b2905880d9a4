"""The critical point for q = 1.5 on three lattices, and three universal numbers of the torus.

The search is told only a range of p. Small lattices narrow it, and each larger pair of sizes runs
where the last pair's wrapping probabilities crossed. The exact p is used only to judge the result.
"""

import itertools

import common
import numpy as np
import xarray as xr

import rcjax as rc

Q, AIM = 1.5, 0.0005
LATTICES = {
    "square": (lambda side: rc.graphs.torus((side, side)), (0.50, 0.60)),
    "triangular": (rc.graphs.triangular, (0.34, 0.44)),
    "honeycomb": (rc.graphs.honeycomb, (0.65, 0.75)),
}
# Each one's q and its limit for large sides. docs/finite-size.md gives the sources.
UNIVERSAL = {
    "Ising Binder ratio": (2, "binder_ratio", 1.16792),
    "Ising ξ / L": (2, "correlation_ratio", 0.90505),
    "percolation's wrapping probability": (1, "wraps", 0.521058),
}
OFFSETS = np.linspace(-0.008, 0.008, 9)  # from the exact p, for the curves that are drawn
SEEDS = itertools.count(2024)


def sample(graph, p, q, draws):
    wrapping = rc.observables.wrapping(graph)
    own = {"wraps": lambda snapshot: wrapping(snapshot).mean()}  # the two axes are alike
    if q == 2:
        own = {"structure_factor": rc.observables.structure_factor(graph)}
    return rc.sample(next(SEEDS), rc.RandomCluster(graph, p, q), draws=draws, observables=own)


def table(name, estimates, **coordinates):
    values, errors = np.array([(one.value, one.standard_error) for one in estimates]).T
    dims = list(coordinates)
    return xr.Dataset({name: (dims, values), f"{name}_error": (dims, errors)}, coordinates)


def locate(lattice, sides, draws):
    make, (low, high) = LATTICES[lattice]
    rough = [
        [sample(make(side), p, Q, 500) for p in np.linspace(low, high, 4)] for side in sides[:2]
    ]
    p = rc.crossing(*rough, "wraps").value
    runs, crossings = [sample(make(sides[0]), p, Q, draws)], []
    for side in sides[1:]:
        runs.append(sample(make(side), p, Q, draws))
        crossings.append(rc.crossing(*runs[-2:], "wraps"))
        p = crossings[-1].value
    exact = float(rc.graphs.critical_p(lattice, Q))
    print(f"{lattice}: p = {p:.5f} ± {crossings[-1].standard_error:.5f}, exact {exact:.5f}")
    curves = [
        table("wraps", [rc.estimate(run, "wraps", p=exact + x) for x in OFFSETS], offset=OFFSETS)
        for run in runs
    ]
    curves = xr.concat(curves, xr.Variable("side", sides))
    return curves.merge(table("crossing", crossings, larger_side=sides[1:])).assign(exact=exact)


def universal(sides, draws):
    found = {name: [] for name in UNIVERSAL}
    for side, q in itertools.product(sides, (1, 2)):
        run = sample(rc.graphs.torus((side, side)), rc.graphs.critical_p("square", q), q, draws)
        for name, (own_q, quantity, _) in UNIVERSAL.items():
            if own_q == q:
                found[name].append(rc.estimate(run, quantity))
    tables = [table("universal", estimates, side=sides) for estimates in found.values()]
    return xr.concat(tables, xr.Variable("quantity", list(found)))


def measure(full):
    sides, draws = ([8, 16, 32, 64], 40_000) if full else ([8, 16], 3000)
    lattices = list(LATTICES) if full else ["square"]
    located = [locate(lattice, sides, draws) for lattice in lattices]
    return xr.concat(located, xr.Variable("lattice", lattices)).merge(universal(sides, draws))


def draw(data):
    figure, panels = rc.plot.panels(3, 3, f"q = {Q} and the critical torus, with 95% intervals")
    for column, lattice in enumerate(data.lattice.values):
        own, curves, crossings = data.sel(lattice=lattice), panels[column], panels[3 + column]
        for side, marker in zip(data.side.values, rc.plot.MARKERS, strict=False):
            curve = own.sel(side=side)
            bars = own.exact + own.offset, curve.wraps, 1.96 * curve.wraps_error
            curves.errorbar(*bars, marker=marker, ms=3, lw=1, label=f"L = {side}")
        curves.axvline(own.exact, color="k", ls="--", lw=1)
        curves.set(title=lattice, xlabel="p (dashed: exact)", ylabel="wrapping probability")
        curves.locator_params(axis="x", nbins=4)
        pairs = [f"{side // 2} and {side}" for side in own.larger_side.values]
        crossings.errorbar(pairs, own.crossing - own.exact, 1.96 * own.crossing_error, fmt="o")
        crossings.axhspan(-AIM, AIM, color="0.9")
        crossings.axhline(0, color="k", ls="--", lw=1)
        crossings.set(xlabel="sides", ylabel=f"crossing − exact p (band: ±{AIM})")
        crossings.margins(x=0.2)
    for axes, (name, (_, _, limit)) in zip(panels[6:], UNIVERSAL.items(), strict=True):
        own = data.sel(quantity=name)
        axes.errorbar(
            own.side.values.astype(str), own.universal, 1.96 * own.universal_error, fmt="o"
        )
        axes.axhline(limit, color="k", ls="--", lw=1)
        axes.set(xlabel="side L (dashed: the known limit)", ylabel=name)
    panels[0].legend(frameon=False)
    for axes in panels:
        axes.set_visible(axes.has_data())
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
