"""The map g in its three regimes, and the phase diagram with p_u, p_c and p_s (Theorem 2.6)."""

import re

import common
import numpy as np
import xarray as xr

import rcjax as rc

DEGREE, Q = 3, 10
EXAMPLES = (0.84, 0.885, 0.93)


def measure(full):
    size = 1000 if full else 200
    p, q = np.linspace(0.45, 0.98, size), np.geomspace(1, 40, size)
    slices = rc.tree.fixed_points(p, Q, DEGREE)
    data = {
        name: ("q", np.asarray(getattr(rc.tree, name)(q, DEGREE))) for name in ("p_u", "p_c", "p_s")
    }
    data["connection"] = ("p", "q"), np.asarray(rc.tree.root_connection(p[:, None], q, DEGREE))
    data["log_y"] = ("p", "slot"), np.where(slices.exists, slices.log_values, np.nan)
    data["stable"] = ("p", "slot"), np.asarray(slices.stable, np.int8)
    for phase in ("ordered", "disordered"):
        data[phase] = "p", np.asarray(rc.tree.bethe_free_energy(p, Q, DEGREE, phase))
    return xr.Dataset(data, {"p": p, "q": q})


def draw(data):
    figure, axes = rc.plot.panels(3, 2, f"The tree recursion at degree {DEGREE}")
    for panel, p in zip(axes, EXAMPLES, strict=False):
        rc.tree.plot_recursion(p, Q, DEGREE, panel)
        regime = re.sub(r"p_\w", r"$\g<0>$", rc.tree.REGIMES[rc.tree.regime(p, Q, DEGREE)])
        panel.set_title(f"q = {Q}, p = {p}: {regime}")
    axes[1].legend()
    diagram, branches, energy = axes[3:]

    mesh = diagram.pcolormesh(data.q, data.p, data.connection, cmap="Greys", vmax=2.5)
    figure.colorbar(mesh, label="root's connection probability", boundaries=np.linspace(0, 1, 101))
    mesh.colorbar.set_ticks([0, 0.5, 1])
    for name, style, colour in zip(
        ("p_u", "p_c", "p_s"), ("-", ":", "--"), rc.plot.COLOURS, strict=False
    ):
        diagram.plot(data.q, data[name], style, color=colour, label=f"${name}$")
        at = np.interp(np.log(Q), np.log(data.q), data[name])
        branches.axvline(at, linestyle=style, color=colour, linewidth=1)
        energy.axvline(at, linestyle=style, color=colour, linewidth=1, label=f"${name}$")
    diagram.set(xscale="log", xlabel="q", ylabel="p", title="Phase diagram")
    diagram.set_xticks([1, 2, 3, 5, 10, 20, 40], [1, 2, 3, 5, 10, 20, 40])
    diagram.legend(loc="lower right")

    near = data.sel(p=slice(0.84, 0.93))
    for stable, style, label in ((1, "-", "stable"), (0, "-.", "unstable")):
        lines = branches.plot(near.p, near.log_y.where(near.stable == stable), style, color="black")
        lines[0].set_label(label)
    branches.set(xlabel="p", ylabel=r"$\log y$", title=f"Fixed points at q = {Q}")
    branches.legend(loc=(0.42, 0.38), fontsize="small", frameon=False)
    energy.legend(loc="upper left", fontsize="small", frameon=False)

    advantage = (near.ordered - near.disordered).where(near.log_y[:, 2].notnull())
    energy.plot(near.p, advantage, color="black")
    energy.axhline(0, color="grey", linewidth=0.5)
    energy.set(xlabel="p", ylabel="ordered − disordered, per vertex", xlim=branches.get_xlim())
    energy.set_title(f"Bethe (log Z)/n at q = {Q}")
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
