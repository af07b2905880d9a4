"""Random 3-regular graphs at q = 10: the rate at which escapes slow, against the Bethe barrier."""

import itertools

import common
import numpy as np
import xarray as xr

import rcjax as rc

Q, DEGREE = 10, 3
P_C = float(rc.tree.p_c(Q, DEGREE))
PHASES = ["disordered", "ordered"]
BATCH = 16  # the same for the pilots, which then need no compilations of their own


def measure(full):
    sizes, samples = ([400, 800, 1600], 700) if full else ([150], 500)
    ps = [0.86, 0.8625, P_C, 0.87, 0.877, 0.886] if full else [P_C]
    coords = {"dynamics": ["swendsen-wang", "glauber"], "start": PHASES, "p": ps, "n": sizes}
    blank = xr.DataArray(np.nan, coords, list(coords))
    data = xr.Dataset({"log_time": blank.copy(), "error": blank.copy()})
    cases = [("swendsen-wang", start, p) for start, p in itertools.product(PHASES, ps)]
    cases += [("glauber", "disordered", P_C)] if full else []
    lost = set()  # a small graph loses a phase before the window ends, and a rate needs all sizes
    for n in sizes:
        graph = rc.graphs.random_regular(n, DEGREE, n)
        density = rc.density_of_states(0, graph, Q, draws=500, p=ps)
        lost |= {p for p in ps if len(density.law(p).peaks) < 2}
        for seed, (dynamics, start, p) in enumerate(cases):
            if p in lost:
                continue
            model = rc.RandomCluster(graph, p, Q)
            found = rc.rare_escape_time(
                seed, model, dynamics, start, samples, density=density, batch=BATCH
            )
            point = {"dynamics": dynamics, "start": start, "p": p, "n": n}
            data.log_time.loc[point], data.error.loc[point] = found.log_time, found.log_error
    return data


def rate(times):
    """Return the slope of log T against n with its standard error, if there are two sizes."""
    times = times.dropna("n")
    if times.sizes["n"] < 2:
        return np.nan, np.nan
    line, covariance = np.polyfit(times.n, times.log_time, 1, w=1 / times.error, cov="unscaled")
    return line[0], np.sqrt(covariance[0, 0])


def draw(data):
    figure, (growth, rates) = rc.plot.panels(
        2, title=f"Escapes on random {DEGREE}-regular graphs at q = {Q}; bars are 95% intervals"
    )
    styles = zip(rc.plot.COLOURS, rc.plot.MARKERS, strict=True)
    window = np.linspace(rc.tree.p_u(Q, DEGREE), rc.tree.p_s(Q, DEGREE), 200)
    for (dynamics, start), (colour, marker) in zip(
        [*itertools.product(["swendsen-wang"], PHASES), ("glauber", "disordered")],
        styles,
        strict=False,
    ):
        own = data.sel(dynamics=dynamics, start=start)
        name = f"{'Glauber' if dynamics == 'glauber' else 'Swendsen–Wang'}, from {start}"
        style = {"fmt": marker, "color": colour, "markersize": 4, "label": name}
        critical = own.sel(p=P_C)
        growth.errorbar(data.n, critical.log_time, 1.96 * critical.error, **style)
        slope = float(rc.tree.barrier(P_C, Q, DEGREE, start))
        line = slope * data.n + (critical.log_time - slope * data.n).mean()
        growth.plot(data.n, line, color=colour, linewidth=1)

        found = np.array([rate(own.sel(p=p)) for p in data.p.values])
        rates.errorbar(data.p, found[:, 0], 1.96 * found[:, 1], **style)
        if dynamics != "glauber":
            rates.plot(window, rc.tree.barrier(window, Q, DEGREE, start), color=colour, linewidth=1)
        predicted = rc.tree.barrier(data.p.values, Q, DEGREE, start)
        table = np.c_[data.p, found, predicted][np.isfinite(found[:, 0])]
        print(f"{name}: p, rate, its error, barrier")
        print(np.array_str(table, precision=5, suppress_small=True))
    growth.set(title="At $p_c$; lines have the Bethe slope", xlabel="n")
    growth.set_ylabel("log of the mean time T, in sweeps")
    growth.legend(frameon=False, fontsize="small")
    rates.axvline(P_C, color="grey", linewidth=0.8, linestyle=":")
    rates.set(title="From $p_u$ to $p_s$; lines: the Bethe barriers", xlabel="p")
    rates.set(ylabel="slope of log T against n", xlim=window[[0, -1]], ylim=(0, 0.1))
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
