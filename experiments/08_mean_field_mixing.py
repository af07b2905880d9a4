"""Mean field: mixing across λ_s, λ_c and λ_S, and the growth of escape times (Theorems 1 and 2)."""

import itertools

import common
import numpy as np
import xarray as xr

import rcjax as rc

mf = rc.mean_field
SMALL_Q, LARGE_Q, FIT_FROM = 3, 10, 100
LAM = float(mf.lambda_c(LARGE_Q))
SPINS = {"swendsen-wang": "Swendsen–Wang", "potts-glauber": "Potts Glauber"}
DIRECT = {
    "swendsen-wang": "Swendsen–Wang",
    "chayes-machta": "Chayes–Machta",
    "glauber": "FK Glauber",
}
PHASES = ["disordered", "ordered"]
STYLES = list(zip(rc.plot.COLOURS, rc.plot.MARKERS, strict=True))


def tabulate(function, **axes):
    """Call function(seed, *point) on a grid. An Estimate's fields become the dimension `part`."""
    points = enumerate(itertools.product(*axes.values()))
    values = np.array([function(seed, *point) for seed, point in points], float)
    shape = [len(axis) for axis in axes.values()] + list(values.shape[1:])
    parts = {"part": ["value", "low", "high", "error", "censored"]} if values.ndim > 1 else {}
    return xr.DataArray(values.reshape(shape), axes | parts)


def measure(full):
    n, budget, chains, samples = (3000, 600, 100, 4000) if full else (300, 200, 30, 600)
    lams = [2.3, 2.5, 2.6, 2.7, 2.75, 2.78, 2.82, 2.9, 3.0, 3.2, 3.5][:: 1 if full else 2]

    def relaxation(_, dynamics, n, lam):
        return 1 / mf.spectral_gap(n, lam, SMALL_Q, dynamics) / (n if "glauber" in dynamics else 1)

    def meeting(seed, dynamics, lam):
        start = "ordered", "ordered" if "glauber" in dynamics else "disordered"
        return mf.meeting_times(seed, n, lam, SMALL_Q, dynamics, 16, start, budget).quantile(0.5)

    def rare(seed, start, n):
        return mf.rare_escape_time(seed, n, LAM, LARGE_Q, start, samples).mean()

    def direct(seed, dynamics, n):
        return mf.escape_times(seed, n, LAM, LARGE_Q, dynamics, chains).mean()

    exact = [35, 70, 140] if full else [30]
    large = [60, 80, 100, 150, 220, 350, 500, 750, 1100, 1600] if full else [100, 200, 350]
    small = [40, 50, 60, 70, 80, 90] if full else [40]
    data = {
        "relaxation": tabulate(relaxation, spin=list(SPINS), exact_n=exact, lam=lams),
        "meeting": tabulate(meeting, spin=list(SPINS), lam=lams),
        "rare": tabulate(rare, start=PHASES, rare_n=large),
        "direct": tabulate(direct, dynamics=list(DIRECT), direct_n=small),
    }
    return xr.Dataset(data, attrs={"meeting_n": n})


def points(axes, estimates, style, label):
    """Draw estimates with their intervals, and censored ones hollow."""
    x, (value, low, high, _, censored) = estimates[estimates.dims[0]].values, estimates.values.T
    seen, (colour, marker) = censored == 0, style
    bars = np.array([value - low, np.minimum(high, 10 * value) - value])[:, seen]
    axes.errorbar(x[seen], value[seen], bars, fmt=marker, color=colour, markersize=4, label=label)
    axes.plot(x[~seen], value[~seen], marker, color=colour, fillstyle="none", markersize=8)


def draw(data):
    figure, axes = rc.plot.panels(3, 2, "Mixing on the complete graph; bars are 95% intervals")
    meeting, growth, slopes, direct = axes[2:]
    for panel, spin, style in zip(axes, SPINS, STYLES, strict=False):
        for n, (colour, marker) in zip(data.exact_n.values, STYLES, strict=False):
            times = data.relaxation.sel(spin=spin, exact_n=n)
            panel.plot(data.lam, times, marker=marker, ms=4, color=colour, label=f"n = {n}")
        unit = "sweeps" if "glauber" in spin else "steps"
        panel.set(title=f"{SPINS[spin]}, q = {SMALL_Q}, exact", ylabel=f"1 / gap, in {unit}")
        points(meeting, data.meeting.sel(spin=spin), style, SPINS[spin])
    meeting.set(title=f"Pairs, q = {SMALL_Q}, n = {data.meeting_n:,}; hollow: censored")
    meeting.set(ylabel="median meeting time, steps or sweeps")
    for panel in axes[:3]:
        panel.set(xlabel="λ", yscale="log")
        for name, line in zip("scS", (":", "-", "--"), strict=True):
            at = getattr(mf, f"lambda_{name}")(SMALL_Q)
            panel.axvline(at, linestyle=line, color="grey", linewidth=0.8, label=f"$λ_{name}$")
    axes[0].set_yscale("linear")

    barrier = float(mf.barrier(LAM, LARGE_Q))
    fitted = data.rare.sel(rare_n=slice(FIT_FROM, None), part=["value", "error"])
    sizes = fitted.rare_n.values
    grid = np.linspace(sizes[0], sizes[-1])
    for start, style in zip(PHASES, STYLES, strict=False):
        points(growth, data.rare.sel(start=start), style, f"from {start}")
        fit, root = (
            mf.fit_growth(sizes, fitted.sel(start=start).values, power=x) for x in (1, 0.5)
        )
        growth.plot(grid, fit.predict(grid), color=style[0], lw=1, label=f"c = {fit.c}")
        local = xr.DataArray(np.array(fit.slopes), dims=("n", "part"))
        points(slopes, local.assign_coords(n=(sizes[1:] + sizes[:-1]) / 2), style, f"from {start}")
    root_slope = np.gradient(np.log(root.predict(grid)), grid, edge_order=2)
    slopes.plot(grid, root_slope, "--", color="grey", label="best c√n + a log n + b, from ordered")
    slopes.axhline(barrier, color="black", linewidth=1, label=f"barrier, {barrier:.4f}")
    slopes.set(title="Local slopes of the same times", xlabel="n", ylabel="Δ log T / Δn")
    slopes.set_ylim(0.05, 0.085)
    growth.set(title=f"Swendsen–Wang, q = {LARGE_Q}, $λ_c$: rare events")
    growth.set(xlabel="n", ylabel="mean escape time T, in steps", yscale="log")

    for dynamics, style in zip(DIRECT, STYLES, strict=False):
        times = data.direct.sel(dynamics=dynamics)
        points(direct, times, style, DIRECT[dynamics])
        line = np.exp(barrier * (data.direct_n - data.direct_n[-1])) * times.values[-1, 0]
        direct.plot(data.direct_n, line, color=style[0], linewidth=1)
    direct.set(title=f"Direct, q = {LARGE_Q}, $λ_c$; lines: exp(barrier · n)", yscale="log")
    direct.set(xlabel="n", ylabel="escape from disordered, steps or sweeps")
    for panel in axes:
        panel.legend(frameon=False, fontsize="small")
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
