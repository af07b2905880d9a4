"""Weak spatial mixing: the rate against β*, a cycle and extra wirings, and the least θ.

The gap is the root's connection probability under the wired boundary, less its mean under a random
one (Theorems 2.3 and 5.1).
"""

import common
import jax
import numpy as np
import xarray as xr

import rcjax as rc

DEGREE, P, Q, THETA = 3, 0.85, 3, 0.5
THETAS = (0.05, 0.5, 0.9)
WINDOW_QS = (3, 10, 30)
EXTRA = 4


def root_connection(key, graph, p, leaves, theta):
    """On the exact finite graph, with each of the leaves wired with chance theta."""
    wired = leaves & jax.random.bernoulli(key, theta, leaves.shape)
    return rc.tree.connection_probabilities(rc.RandomCluster(graph.with_boundary(wired), p, Q))[0]


def finite_gaps(heights, boundaries):
    """Gaps by (graph, height, boundary). Edges with p = 0 cut one tall graph to each height."""
    tree = rc.graphs.tree(DEGREE, heights[-1])
    depth, n = rc.graphs.depths(tree), tree.num_vertices
    first, last = 2 ** np.arange(heights[-1] + 1) - 1, 2 ** np.arange(1, heights[-1] + 2) - 2
    cycle = rc.Graph([*tree.edges, (3, 6)], n)
    pair = rc.Graph([*tree.edges, (first[-1], last[-1])], n)
    keys = jax.random.split(jax.random.key(1), boundaries)

    def gaps(graph, p, leaves, spared):
        wired = root_connection(keys[0], graph, p, leaves, 1.0)
        drawn = leaves & ~np.isin(np.arange(n), spared)
        return wired - jax.vmap(lambda key: root_connection(key, graph, p, drawn, THETA))(keys)

    rows = []
    for height in heights:
        p, leaves = np.where(depth[1:] <= height, P, 0), depth == height
        # The ends of the new edge each lose a child, and so keep their degree.
        cut = np.append(np.where(np.isin(tree.edges[:, 1], (8, 13)), 0, p), P)
        # A path of sure edges wires the first leaf to the last one.
        path = np.isin(tree.edges[:, 1], [first[height + 1 :], last[height + 1 :]])
        rows.append(
            [
                gaps(cycle, cut, leaves, []),
                gaps(cycle, cut, leaves, first[height] + np.arange(EXTRA)),
                gaps(
                    pair, np.append(np.where(path, 1, p), 1), leaves, [first[height], last[height]]
                ),
            ]
        )
    return np.swapaxes(rows, 0, 1)


def measure(full):
    samples = 2**17 if full else 2**14
    curves = [rc.tree.spatial_mixing(0, P, Q, DEGREE, theta, samples=samples) for theta in THETAS]
    p = np.linspace(0.755, 0.98, 10 if full else 4)
    scan = [rc.tree.spatial_mixing(0, at, Q, DEGREE, THETA, samples=samples) for at in p]
    heights = np.arange(4, 14 if full else 9)
    gaps = finite_gaps(heights, 200 if full else 50)
    way = np.linspace(0, 1, 9 if full else 4)
    least = [
        [
            rc.tree.least_theta(0, at, q, DEGREE, samples // 4)
            for at in np.linspace(
                float(rc.tree.p_u(q, DEGREE)), float(rc.tree.p_s(q, DEGREE)), len(way)
            )
        ]
        for q in WINDOW_QS
    ]
    graphs = ["cycle", f"cycle, Q = {EXTRA} leaves unwired", "tree, Q = 2 leaves wired together"]
    data = {
        "gap": (("theta", "height"), [curve.gap for curve in curves]),
        "gap_error": (("theta", "height"), [curve.gap * curve.log_gap_error for curve in curves]),
        "rate": ("p", [result.rate for result in scan]),
        "rate_error": ("p", [result.rate_error for result in scan]),
        "beta_star": ("p", [result.decay_rate for result in scan]),
        "finite_gap": (("graph", "finite_height"), gaps.mean(-1)),
        "finite_error": (("graph", "finite_height"), gaps.std(-1, ddof=1) / gaps.shape[-1] ** 0.5),
        "least_theta": (("q", "way"), np.array(least)[..., 0]),
        "least_error": (("q", "way"), np.array(least)[..., 1]),
    }
    coordinates = {"theta": list(THETAS), "height": curves[0].heights, "p": p, "graph": graphs}
    return xr.Dataset(
        data, coordinates | {"finite_height": heights, "q": list(WINDOW_QS), "way": way}
    )


def draw(data):
    figure, (deep, rates, finite, least) = rc.plot.panels(
        2, 2, f"Spatial mixing at degree {DEGREE}"
    )
    beta = float(rc.tree.decay_rate(P, Q, DEGREE))

    def series(panel, x, values, errors, label, line=""):
        for row, error, marker in zip(values, errors, rc.plot.MARKERS, strict=False):
            name = label.format(row[values.dims[0]].item())
            panel.errorbar(x, row, error, fmt=marker + line, ms=4, mfc="none", label=name)

    sparse = data.isel(height=slice(None, None, 2))
    series(deep, sparse.height, sparse.gap, sparse.gap_error, "θ = {}")
    deep.plot(data.height, 3 * beta**data.height, "k--", linewidth=1, label=r"$\propto \beta^{*h}$")
    deep.set(yscale="log", xlabel="height h", ylabel="gap", title=f"Tree, p = {P}, q = {Q}")

    p = np.linspace(0.75, 1, 200)
    rates.plot(p, rc.tree.decay_rate(p, Q, DEGREE), "k--", linewidth=1, label=r"$\beta^*$")
    rates.errorbar(data.p, data.rate, data.rate_error, fmt="o", label="fit to heights 45 to 60")
    rates.set(xlabel="p", ylabel="rate per level", title=f"Tree, q = {Q}, θ = {THETA}")

    h = data.finite_height
    series(finite, h, data.finite_gap, data.finite_error, "{}")
    start = data.finite_gap[:, 0].max().item()
    for power, style, label in (
        (1, "k--", r"$\beta^{*h}$"),
        (0.5, "k:", r"$\beta^{*h/2}$, the bound"),
    ):
        finite.plot(h, start * beta ** (power * (h - h[0])), style, linewidth=1, label=f"∝ {label}")
    floor = data.finite_gap.min().item() / 20  # room for the legend
    finite.set(yscale="log", xlabel="height h", ylabel="gap", ylim=(floor, 0.3))
    finite.set_title(f"Exact graphs, p = {P}, q = {Q}, θ = {THETA}")

    series(least, data.way, data.least_theta, data.least_error, "q = {}", "-")
    least.set(xlabel="$(p - p_u)/(p_s - p_u)$", ylabel="least θ that reaches $y^*$")
    least.set_title("Between $p_u$ and $p_s$")
    for panel in (deep, rates, finite, least):
        panel.legend(fontsize="small")
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
