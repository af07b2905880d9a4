"""The equilibrium of random 3-regular graphs at q = 10, inside the window where chains are slow."""

import common
import numpy as np
import xarray as xr

import rcjax as rc

DEGREE, Q = 3, 10
P_U, P_C, P_S = (float(p(Q, DEGREE)) for p in (rc.tree.p_u, rc.tree.p_c, rc.tree.p_s))
GRID = np.union1d(np.linspace(0.84, 0.91, 36), P_C + np.linspace(-0.004, 0.004, 41))
PHASES = ("disordered", "ordered")
PARTS = ("", "_low", "_high")


def bethe(phase):
    """Return the tree's predictions for a phase, at the values of p where it is stable."""
    p = np.union1d(np.linspace(GRID[0], GRID[-1], 280), [P_U, P_C, P_S])
    curves = {
        "share": ("p", np.asarray(rc.tree.edge_density(p, Q, DEGREE, phase))),
        "barrier": ("p", np.asarray(rc.tree.barrier(p, Q, DEGREE, phase))),
    }
    stable = slice(P_U, None) if phase == "ordered" else slice(P_S)
    return xr.Dataset(curves, {"p": p}).sel(p=stable)


def report(density, n):
    """Print the estimates at p_c, each beside the prediction of the tree."""
    print(f"n = {n}: the phases weigh {Q} : 1 at p = {density.coexistence(Q)}, p_c = {P_C:.6f}")
    for phase in PHASES:
        predicted = bethe(phase).sel(p=P_C)
        edges, barrier = density.num_edges * predicted.share.item(), n * predicted.barrier.item()
        print(f"  {phase} edges {density.mean('open_edges', P_C, phase=phase)}, Bethe {edges:.1f}")
        print(f"  {phase} barrier {density.barrier(P_C, phase)}, Bethe {barrier:.2f}")


def measure(full):
    rows = []
    sizes = [250, 500, 1000, 2000] if full else [200]
    for n in sizes:
        graph = rc.graphs.random_regular(n, DEGREE, n)
        density = rc.density_of_states(12, graph, Q, draws=3000 if full else 300)
        report(density, n)
        row = density.along(GRID if full else GRID[::4], "open_edges")
        value, low, high, *_ = density.coexistence(Q)
        rows.append(row.assign(coexistence=value, coexistence_low=low, coexistence_high=high))
    return xr.concat(rows, xr.Variable("n", sizes))


def draw(data):
    figure, (jump, barrier, place) = rc.plot.panels(
        3, title=f"Random {DEGREE}-regular graphs at q = {Q}, one of each size (95% intervals)"
    )
    for style, n in enumerate(data.n.values):
        line, colour = data.sel(n=n), rc.plot.COLOURS[style]
        curves = [(jump, "mean_open_edges", n * DEGREE / 2)]
        curves += [(barrier, f"barrier_{phase}", n) for phase in PHASES]
        for axes, name, per in curves:
            value, low, high = (line[name + part] / per for part in PARTS)
            axes.plot(line.p, value, color=colour, label=f"$n$ = {n}" if axes is jump else None)
            axes.fill_between(line.p, low, high, color=colour, alpha=0.3, linewidth=0)

    for phase in PHASES:
        predicted, label = bethe(phase), "Bethe" if phase == "ordered" else None
        jump.plot(predicted.p, predicted.share, "k--", lw=1, label=label)
        barrier.plot(predicted.p, predicted.barrier, "k--", lw=1, label=label)
    for axes in jump, barrier:
        axes.axvspan(P_U, P_S, color="0.92", zorder=0)
        axes.axvline(P_C, color="k", ls=":", lw=1)
        axes.set(xlabel="$p$", xlim=(GRID[0], GRID[-1]))
    jump.set(ylabel="share of open edges", title="the jump at $p_c$ (dotted)")
    barrier.set(ylabel="barrier per vertex", ylim=(0, 0.04), title="barriers from both phases")

    rc.plot.estimates(place, data, 1 / data.n, "coexistence", dashes="")
    place.axhline(P_C, color="k", ls=":", lw=1, label="$p_c$")
    place.set(xlabel="1 / $n$", ylabel="$p$", xlim=(0, None), title="weights in the ratio $q$ : 1")
    for axes in jump, barrier, place:
        axes.legend(frameon=False, fontsize="small")
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
