"""Mean field: escape times grow like exp(cn), for every dynamics (Theorems 1 and 2)."""

from typing import NamedTuple

import common
import numpy as np
import xarray as xr

import rcjax as rc

mf = rc.mean_field
CHAINS = 100
BATCH = 16  # the same for the pilot, which then needs no compilation of its own


class Series(NamedTuple):
    q: float
    dynamics: str
    start: str
    sizes: list[int]
    samples: int  # at each size
    direct_size: int | None = None  # at which escapes are also waited for


AT_TEN = [100, 200, 400, 800, 1600]
FULL = {
    "Swendsen–Wang": Series(
        3, "swendsen-wang", "disordered", [2000, 4000, 8000, 16_000, 32_000], 700, 2000
    ),
    "Swendsen–Wang, from disordered": Series(10, "swendsen-wang", "disordered", AT_TEN, 2000, 100),
    "Swendsen–Wang, from ordered": Series(10, "swendsen-wang", "ordered", AT_TEN, 2000),
    "Chayes–Machta": Series(
        4.5, "chayes-machta", "disordered", [300, 600, 1200, 2400, 4800], 1500, 300
    ),
    "FK Glauber": Series(4.5, "glauber", "disordered", [300, 600, 1000, 1800, 3000], 700, 300),
}
QUICK = {"Swendsen–Wang": Series(10, "swendsen-wang", "disordered", [50, 100, 200], 500, 50)}


def times(seed, series):
    """The mean escape times of one series, as the fields of Estimates."""
    q, dynamics, start, sizes, samples, direct_size = series
    lam = float(mf.lambda_c(q))
    rare = [
        mf.rare_escape_time(seed, n, lam, q, start, samples, dynamics=dynamics, batch=BATCH).mean()
        for n in sizes
    ]
    direct = np.full((len(sizes), len(rc.Estimate._fields)), np.nan)
    if direct_size:
        escapes = mf.escape_times(seed, direct_size, lam, q, dynamics, CHAINS, start)
        direct[sizes.index(direct_size)] = escapes.mean()
    table = {"rare": np.array(rare, float), "direct": direct}
    variables = {name: (("size", "part"), values) for name, values in table.items()}
    return xr.Dataset(variables | {"n": ("size", sizes), "q": float(q)})


def measure(full):
    plan = FULL if full else QUICK
    rows = [times(seed, series) for seed, series in enumerate(plan.values())]
    data = xr.concat(rows, xr.Variable("series", list(plan)), data_vars="all")
    return data.assign_coords(part=list(rc.Estimate._fields))


def bars(axes, x, estimates, **style):
    value, low, high = np.transpose(estimates)[:3]
    axes.errorbar(x, value, [value - low, high - value], linestyle="none", markersize=4, **style)


def draw_series(growth, slopes, series, barrier, colour, marker):
    name, n = series.series.item(), series.n.values
    means = series.rare.sel(part=["value", "standard_error"]).values
    fit, root, power = (rc.fit_growth(n, means, barrier, x) for x in (1, 0.5, 0))
    print(f"{name}, q = {series.q.item():g}\n{fit}")
    if fit.degrees_of_freedom:
        print(f"χ² of exp(c√n): {root.chi_square:.0f}; of a power of n: {power.chi_square:.0f}\n")

    grid = np.linspace(n[0], n[-1])
    bars(growth, n, series.rare.values, label=name, color=colour, marker=marker)
    growth.plot(grid, fit.predict(grid), color=colour, linewidth=1)
    direct = series.direct.sel(part="value")
    growth.plot(n, direct, marker, color=colour, markersize=10, fillstyle="none")

    middles = (n[1:] + n[:-1]) / 2
    bars(slopes, middles, fit.slopes, color=colour, marker=marker)
    slopes.plot(middles, np.diff(np.log(root.predict(n))) / np.diff(n), "--", color=colour, lw=1)


def draw(data):
    weights = list(dict.fromkeys(data.q.values))
    title = "Escapes on the complete graph at the transition; bars are 95% intervals"
    figure, axes = rc.plot.panels(len(weights), 2, title)
    for q, growth, slopes in zip(weights, axes, axes[len(weights) :], strict=False):
        barrier = float(mf.barrier(mf.lambda_c(q), q))
        names = data.series[data.q == q].values
        for name, colour, marker in zip(names, rc.plot.COLOURS, rc.plot.MARKERS, strict=False):
            draw_series(growth, slopes, data.sel(series=name), barrier, colour, marker)
        growth.plot([], "ko", markersize=10, fillstyle="none", label="direct simulation")
        growth.set(title=f"Theorem {1 if q.is_integer() else 2}: q = {q:g}", xlabel="n")
        growth.set(ylabel="mean escape time T, in steps or sweeps", yscale="log")
        growth.legend(frameon=False, fontsize="small")
        slopes.axhline(barrier, color="black", linewidth=1, label=f"the barrier, {barrier:.3g}")
        slopes.plot([], "k--", linewidth=1, label="the best fit of c√n + a log n + b")
        slopes.set(xlabel="n", ylabel="Δ log T / Δn", ylim=(0, 1.6 * barrier))
        slopes.legend(frameon=False, fontsize="small", loc="lower right")
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
