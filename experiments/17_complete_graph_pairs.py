"""FK Glauber dynamics on the complete graph: fast below λ_s, slow up to λ_S, and fast again."""

import math

import common
import numpy as np
import xarray as xr

import rcjax as rc

Q = 4.5
LAM_S, LAM_C = float(rc.mean_field.lambda_s(Q)), float(rc.mean_field.lambda_c(Q))
OUTSIDE = (2.5, 5.5)
CAP = 250  # sweeps, in the scan over λ
LONG = 10**6  # sweeps, where no pair is to be censored


def sweeps(seed, n, lam, pairs, cap):
    """The median and the mean of the coupling time, in sweeps of all the edges."""
    m = math.comb(n, 2)
    result = rc.mean_field.coupling_times(seed, n, lam, Q, pairs, cap * m)
    median, mean = result.quantile(0.5), result.mean()
    row = {"median": median.value, "low": median.low, "high": median.high}
    row |= {"mean": mean.value, "error": mean.standard_error}
    row = {name: value / m for name, value in row.items()}
    return xr.Dataset(row | {"censored": result.censored, "pairs": pairs})


def table(first_seed, pairs_by_size, lams, cap):
    rows = [
        xr.concat(
            [sweeps(first_seed + 100 * i + j, n, lam, pairs, cap) for j, lam in enumerate(lams)],
            xr.Variable("lam", list(lams)),
        )
        for i, (n, pairs) in enumerate(pairs_by_size.items())
    ]
    return xr.concat(rows, xr.Variable("n", list(pairs_by_size)))


def measure(full):
    if full:
        lams = np.r_[2.5, 2.8, 3.0, np.arange(3.2, 4.65, 0.1), 4.8, 5.1, 5.5]
        scanned = {100: 200, 1000: 48, 10_000: 12}
        grown = {100: 400, 1000: 100, 10_000: 30, 100_000: 8}
        trapped = dict.fromkeys(range(100, 700, 100), 50)
    else:
        lams, scanned = (2.5, 3.5, 5.5), {100: 20}
        grown = trapped = scanned
    parts = {
        "scan": table(0, scanned, lams, CAP),
        "outside": table(1000, grown, OUTSIDE, LONG),
        "inside": table(2000, trapped, [LAM_C], LONG),
    }
    return xr.merge(
        part.rename({name: f"{prefix}_{name}" for name in part.variables})
        for prefix, part in parts.items()
    )


def part_of(data, prefix):
    names = {name: name.removeprefix(f"{prefix}_") for name in data.variables if prefix in name}
    return data[list(names)].rename(names)


def look(style):
    return {"color": rc.plot.COLOURS[style], "marker": rc.plot.MARKERS[style], "ms": 4, "lw": 1}


def draw_scan(axes, scan):
    axes.axvspan(LAM_S, Q, color="0.92", label="$λ_s < λ < λ_S$")
    axes.axvline(LAM_C, color="0.5", lw=0.8, ls=":", label="$λ_c$")
    for style, n in enumerate(scan.n.values):
        row = scan.sel(n=n)
        known = row.censored < row.pairs / 2
        median = row["median"].where(known)
        bars = [median - row.low, np.minimum(row.high, CAP) - median]
        axes.errorbar(row.lam, median, bars, label=f"n = {n:,}", **look(style))
        beyond = row.lam[~known]
        height = np.full(len(beyond), CAP * 1.1**style)
        axes.plot(beyond, height, ls="", mfc="none", **look(style))
    axes.set(xlabel="λ", ylabel="median coupling time, sweeps", yscale="log")
    axes.set_title(f"95% intervals; hollow: beyond {CAP} sweeps", fontsize="medium")


def draw_outside(axes, outside):
    for style, lam in enumerate(outside.lam.values):
        row = outside.sel(lam=lam)
        axes.errorbar(row.n, row["mean"], row.error, label=f"λ = {lam:g}", **look(style))
    n = outside.n.values
    axes.plot(n, np.log(n * (n - 1) / 2) + np.euler_gamma, "k--", label="cover time")
    axes.set(xlabel="n", ylabel="mean coupling time, sweeps", xscale="log")
    axes.set_title("Outside the window, ± 1 standard error", fontsize="medium")


def draw_inside(axes, inside):
    row, barrier = inside.isel(lam=0), float(rc.mean_field.barrier(LAM_C, Q, "ordered"))
    axes.errorbar(row.n, row["mean"], row.error, label=f"λ = $λ_c$ = {LAM_C:.3f}", **look(0))
    slope = row["mean"][-1] * np.exp(barrier * (row.n - row.n[-1]))
    axes.plot(row.n, slope, "k--", label=f"∝ exp({barrier:.4f} n), the barrier")
    axes.set(xlabel="n", ylabel="mean coupling time, sweeps", yscale="log")
    axes.set_title("Inside the window, ± 1 standard error", fontsize="medium")


def draw(data):
    title = f"The all-open and all-closed FK Glauber chains on the complete graph, q = {Q}"
    figure, panels = rc.plot.panels(3, title=title)
    parts = {"scan": draw_scan, "outside": draw_outside, "inside": draw_inside}
    for axes, (prefix, draw_part) in zip(panels, parts.items(), strict=True):
        draw_part(axes, part_of(data, prefix))
        axes.legend(frameon=False, fontsize="small")
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
