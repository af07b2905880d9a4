"""Coupling times on trees, above p_s (Theorem 1.2) and below, and of two blocks (Lemma 3.9)."""

import common
import numpy as np
import xarray as xr
from scipy.special import digamma

import rcjax as rc

DEGREE, Q = 3, 3
P_S = float(rc.tree.p_s(Q, DEGREE))
P_ABOVE = P_S + 0.1
# The window between p_u and p_s is only 0.011 wide at q = 3, and 0.052 at q = 10.
# At p = 0.88, `rc.tree.least_theta` is 0.17.
WINDOW_Q, WINDOW_P, THETAS = 10, 0.88, [0.05, 0.17, 0.6, 1.0]
KEPT = ["num_edges", "num_vertices", "censored"]
KEPT += [f"mean_{name}{end}" for name in ("time", "excess") for end in ("", "_low", "_high")]


def window(q):
    return float(rc.tree.p_u(q, DEGREE)), float(rc.tree.p_s(q, DEGREE))


def unicyclic(degree, height):
    """The wired tree with one more edge, between two children of the root."""
    tree = rc.graphs.tree(degree, height)
    return rc.Graph([*tree.edges, (1, 2)], tree.num_vertices, tree.wired)


FAMILIES = {
    "wired": {"graph": rc.graphs.tree},
    "θ-wired, θ = 0.3": {"graph": rc.graphs.tree, "theta": 0.3, "fresh_graph": True},
    "wired, one cycle": {"graph": unicyclic},
}


def rows(line, job=rc.coupling_times, **options):
    """Scan heights and values of p, and return a row for each point."""
    data = rc.scan(4, job, degree=DEGREE, **options).reset_coords()
    data = data[[name for name in KEPT if name in data]].drop_attrs()
    return data.stack(row=["height", "p"]).reset_index("row").reset_coords().assign(line=line)


def measure(full):
    heights, fixed, pairs = ([4, 6, 8, 10, 12, 14], [12], 100) if full else ([6], [6], 20)
    every = slice(None, None, 1 if full else 3)
    tables = []
    ps = P_S + np.array([-0.15, -0.1, -0.05, -0.025, -0.006, 0, 0.02, 0.05, 0.1, 0.15, 0.2])
    for family, options in FAMILIES.items():
        options = options | {"q": Q, "pairs": pairs}
        tables.append(rows(f"{family} by size", height=heights, p=[P_S, P_ABOVE], **options))
        tables.append(rows(f"{family} by p", height=fixed, p=ps[every], **options))

    p_u, p_s = window(WINDOW_Q)
    inside = np.r_[p_u, 0.865, 0.872, WINDOW_P, 0.89, 0.9, p_s]
    ps = np.r_[0.76, 0.8, 0.82, 0.84, inside, 0.92, 0.94, 0.97]
    taller = [*heights, 16] if full else heights
    for theta in THETAS:
        options = {"graph": rc.graphs.tree, "q": WINDOW_Q, "pairs": pairs}
        options |= {"theta": theta, "fresh_graph": True} if theta < 1 else {}
        tables.append(rows(f"θ = {theta} by p", height=fixed, p=ps[every], **options))
        tables.append(rows(f"θ = {theta} by size", height=taller, p=[WINDOW_P], **options))

    options = {"graph": rc.graphs.tree, "q": Q, "p": [P_S, P_ABOVE], "pairs": 4 * pairs}
    for top in (1, 2, 3):
        tall = [height for height in heights if height >= max(2 * top, 6)]
        tables.append(
            rows(f"top = {top}", rc.tree.block_coupling_times, height=tall, top=top, **options)
        )
    return xr.concat(tables, "row", data_vars="all")


def draw(data):
    def part(name, p=None):
        return data.isel(row=(data.line == name) & (True if p is None else np.isclose(data.p, p)))

    def excess(axes, line, x, **look):
        rc.plot.estimates(axes, line, line[x], "mean_excess", per="sweep", **look)

    data = data.set_coords("num_edges").assign_attrs(unit="updates")
    figure, grid = rc.plot.panels(3, 2, f"Trees of degree {DEGREE} (95% intervals)")
    whole, by_size, by_p, window_by_p, window_by_size, blocks = grid
    for style, family in enumerate(FAMILIES):
        for p, dashes in (P_S, "-"), (P_ABOVE, ":"):
            line, look = part(f"{family} by size", p), {"style": style, "dashes": dashes}
            label = family if p == P_S else None
            rc.plot.estimates(whole, line, line.num_vertices, per="sweep", label=label, **look)
            excess(by_size, line, "num_vertices", **look)
        excess(by_p, part(f"{family} by p"), "p", style=style, label=family)
    edges = part("wired by size", P_S).num_edges
    whole.plot(edges + 1, digamma(edges + 1) + np.euler_gamma, "k--", label="cover time: $H_m$")
    for axes in (whole, by_size, blocks):
        axes.plot([], [], "-", color="grey", label=f"$p = p_s = {P_S:g}$")
        axes.plot([], [], ":", color="grey", label=f"$p = {P_ABOVE:g}$")
        axes.set_title(f"$q = {Q}$")

    for style, theta in enumerate(THETAS, 3):
        look = {"style": style, "label": f"θ = {theta:g}" if theta < 1 else "wired"}
        excess(window_by_p, part(f"θ = {theta} by p"), "p", **look)
        excess(window_by_size, part(f"θ = {theta} by size"), "num_vertices", **look)
    window_by_size.set_title(f"$q = {WINDOW_Q}$, $p = {WINDOW_P}$: in the window")
    height = int(part("wired by p").height[0])
    for axes, q in (by_p, Q), (window_by_p, WINDOW_Q):
        axes.axvspan(*window(q), color="0.9", zorder=0, label="$p_u < p < p_s$")
        axes.set(xlabel="$p$", title=f"$q = {q}$, height {height}")
    for axes in (whole, by_size, window_by_size):
        axes.set(xscale="log", xlabel="vertices $n$")
    for axes in (by_size, by_p, window_by_p, window_by_size):
        axes.set(ylabel="excess over the cover time (sweeps)", ylim=(0, 1.2 * axes.get_ylim()[1]))
    whole.set(ylabel="coupling time (sweeps)", ylim=(0, None))

    for style, top in enumerate((1, 2, 3)):
        for p, dashes in (P_S, "-"), (P_ABOVE, ":"):
            line, label = part(f"top = {top}", p), f"top = {top}" if p == P_S else None
            rc.plot.estimates(blocks, line, line.height, style=style, dashes=dashes, label=label)
    blocks.set(xlabel="height $h$", ylabel="two-block coupling time (updates)")
    for axes in grid:
        axes.legend(
            frameon=False, fontsize="small", loc="upper left" if axes is by_size else "best"
        )
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
