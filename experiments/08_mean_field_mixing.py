"""Mean field: how the mixing of the two spin dynamics changes across λ_s, λ_c and λ_S."""

import itertools

import common
import numpy as np
import xarray as xr

import rcjax as rc

mf = rc.mean_field
Q, PAIRS = 3, 16
SPINS = {"swendsen-wang": "Swendsen–Wang", "potts-glauber": "Potts Glauber"}
STYLES = list(zip(rc.plot.COLOURS, rc.plot.MARKERS, strict=True))


def tabulate(function, **axes):
    """Call function(seed, *point) on a grid. An Estimate's fields become the dimension `part`."""
    points = enumerate(itertools.product(*axes.values()))
    values = np.array([function(seed, *point) for seed, point in points], float)
    shape = [len(axis) for axis in axes.values()] + list(values.shape[1:])
    parts = {"part": list(rc.Estimate._fields)} if values.ndim > 1 else {}
    return xr.DataArray(values.reshape(shape), axes | parts)


def measure(full):
    n, budget, exact_sizes = (3000, 600, [35, 70, 140]) if full else (300, 200, [30])
    lams = [2.3, 2.5, 2.6, 2.7, 2.75, 2.78, 2.82, 2.9, 3.0, 3.2, 3.5][:: 1 if full else 2]

    def relaxation(_, dynamics, n, lam):
        return 1 / mf.spectral_gap(n, lam, Q, dynamics) / (n if "glauber" in dynamics else 1)

    def meeting(seed, dynamics, lam):
        start = "ordered", "ordered" if "glauber" in dynamics else "disordered"
        return mf.meeting_times(seed, n, lam, Q, dynamics, PAIRS, start, budget).quantile(0.5)

    data = {
        "relaxation": tabulate(relaxation, spin=list(SPINS), exact_n=exact_sizes, lam=lams),
        "meeting": tabulate(meeting, spin=list(SPINS), lam=lams),
    }
    return xr.Dataset(data, attrs={"meeting_n": n})


def points(axes, estimates, style, label):
    """Draw estimates with their intervals, and censored ones hollow."""
    x, (value, low, high, _, censored) = estimates.lam.values, estimates.values.T
    seen, (colour, marker) = censored == 0, style
    bars = np.array([value - low, np.minimum(high, 10 * value) - value])[:, seen]
    axes.errorbar(x[seen], value[seen], bars, fmt=marker, color=colour, markersize=4, label=label)
    axes.plot(x[~seen], value[~seen], marker, color=colour, fillstyle="none", markersize=8)


def draw(data):
    title = f"Mixing on the complete graph at q = {Q}; bars are 95% intervals"
    figure, axes = rc.plot.panels(3, title=title)
    meeting = axes[-1]
    for panel, spin, style in zip(axes, SPINS, STYLES, strict=False):
        for n, (colour, marker) in zip(data.exact_n.values, STYLES, strict=False):
            times = data.relaxation.sel(spin=spin, exact_n=n)
            panel.plot(data.lam, times, marker=marker, ms=4, color=colour, label=f"n = {n}")
        unit = "sweeps" if "glauber" in spin else "steps"
        panel.set(title=f"{SPINS[spin]}, exact", ylabel=f"1 / gap, in {unit}")
        points(meeting, data.meeting.sel(spin=spin), style, SPINS[spin])
    meeting.set(title=f"Pairs at n = {data.meeting_n:,}; hollow ones are censored")
    meeting.set(ylabel="median meeting time, steps or sweeps")
    for panel in axes:
        panel.set(xlabel="λ", yscale="log")
        for name, line in zip("scS", (":", "-", "--"), strict=True):
            at = getattr(mf, f"lambda_{name}")(Q)
            panel.axvline(at, linestyle=line, color="grey", linewidth=0.8, label=f"$λ_{name}$")
        panel.legend(frameon=False, fontsize="small")
    axes[0].set_yscale("linear")
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
