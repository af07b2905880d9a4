"""Coupling times on trees down to p_s (Theorem 1.2), and of the two-block dynamics (Lemma 3.9)."""

import common
import numpy as np
import xarray as xr
from scipy.special import digamma

import rcjax as rc

DEGREE, Q = 3, 3
P_S = float(rc.tree.p_s(Q, DEGREE))


def unicyclic(degree, height):
    """The wired tree with one more edge, between two children of the root."""
    tree = rc.graphs.tree(degree, height)
    return rc.Graph([*tree.edges, (1, 2)], tree.num_vertices, tree.wired)


FAMILIES = {
    "wired": {"graph": rc.graphs.tree},
    "θ-wired, θ = 0.3": {"graph": rc.graphs.tree, "theta": 0.3, "fresh_graph": True},
    "wired, one cycle": {"graph": unicyclic},
}


def measure(full):
    heights, pairs = ([4, 6, 8, 10, 12, 14], 100) if full else ([4, 6], 50)

    def scan(job=rc.coupling_times, **options):
        data = rc.scan(4, job, degree=DEGREE, q=Q, pairs=pairs, **options)
        return data.drop_dims("pair").drop_attrs().reset_coords().drop_vars(["seed", "done"])

    def each_family(**axes):
        scans = [scan(**options, **axes) for options in FAMILIES.values()]
        return xr.concat(scans, xr.Variable("family", list(FAMILIES)))

    ps = P_S + np.array([0, 0.02, 0.05, 0.1, 0.15, 0.2])
    by_size = each_family(height=heights, p=ps[[0, 3]])
    by_p = each_family(height=heights[-2:-1], p=ps)
    blocks = scan(
        rc.tree.block_coupling_times, graph=rc.graphs.tree, height=heights[:5], p=ps[[0, 2, 3]]
    )
    return by_size.combine_first(by_p).combine_first(blocks.expand_dims(family=["blocks"]))


def draw(data):
    def part(family, **where):
        line = data.sel(family=family, **where)
        return line.dropna(line.num_edges.dims[0], subset=["num_edges"])

    height = int(data.height[-2])
    figure, (whole, excess, near, block) = rc.plot.panels(
        2, 2, f"Trees of degree {DEGREE} at q = {Q} (95% intervals)"
    )
    for style, family in enumerate(FAMILIES):
        for p, dashes in zip(data.p.values[[0, 3]], "-:", strict=True):
            line = part(family, p=p)
            look = {"per": line.num_edges, "style": style, "dashes": dashes}
            label = family if p == P_S else None
            rc.plot.estimates(whole, line, line.num_vertices, label=label, **look)
            rc.plot.estimates(excess, line, line.num_vertices, "mean_excess", **look)
        line = part(family, height=height)
        rc.plot.estimates(
            near, line, line.p, "mean_excess", per=line.num_edges, style=style, label=family
        )

    edges = part("wired", p=P_S).num_edges
    whole.plot(edges + 1, digamma(edges + 1) + np.euler_gamma, "k--", label="cover time: $H_m$")
    for axes, label in ((whole, "coupling time"), (excess, "excess over the cover time")):
        axes.plot([], [], "-", color="grey", label=f"$p = p_s = {P_S:g}$")
        axes.plot([], [], ":", color="grey", label="$p = 0.85$")
        axes.set(xscale="log", xlabel="vertices $n$", ylabel=f"{label} (sweeps)", ylim=(0, None))
    near.axvline(P_S, color="k", ls="--", label="$p_s$")
    near.set(xlabel="$p$", ylabel=f"excess at height {height} (sweeps)", ylim=(0, None))

    for style, p in enumerate(data.p.values[[0, 2, 3]], 3):
        line = part("blocks", p=p)
        rc.plot.estimates(block, line, line.height, style=style, label=f"wired, $p = {p:g}$")
    block.axhline(3, color="k", ls="--", label="3, as in the proof of Lemma 3.9")
    block.set(xlabel="height $h$", ylabel="two-block coupling time (updates)", ylim=(0, 3.3))
    for axes in (whole, excess, near, block):
        axes.legend(frameon=False, fontsize="small")
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
