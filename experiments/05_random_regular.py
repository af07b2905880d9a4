"""Coupling times on random regular graphs: across p_u and p_s, and against n (Theorem 1.3)."""

import common
import numpy as np
import xarray as xr
from scipy.special import digamma

import rcjax as rc

DEGREE, Q, SWEEPS = 3, 10, 300
SMALL_Q, ABOVE = [1.5, 2, 3], 0.02
P_U, P_C, P_S = (float(p(Q, DEGREE)) for p in (rc.tree.p_u, rc.tree.p_c, rc.tree.p_s))
WINDOW = [0.7, 0.78, 0.82, 0.84, P_U, P_C, 0.875, 0.885, 0.895, P_S, P_S + ABOVE, 0.96]


def above_p_s(graph, q):
    return rc.RandomCluster(graph, rc.tree.p_s(q, DEGREE) + ABOVE, q)


def measure(full):
    pairs = 32 if full else 8

    def job(key, model, fresh_graph):
        budget = SWEEPS * model.graph.num_edges
        return rc.coupling_times(key, model, pairs, budget, fresh_graph=fresh_graph)

    def scan(**axes):
        graphs = {"graph": rc.graphs.random_regular, "degree": DEGREE, "fresh_graph": True}
        data = rc.scan(5, job, **graphs, **axes).reset_coords()
        return data[["mean_time", "mean_time_low", "mean_time_high", "censored", "num_edges"]]

    sizes = [64, 256, 1024, 4096, 16384] if full else [64, 256]
    across = scan(n=sizes[:4], q=Q, p=WINDOW).rename(p="x")
    growth = scan(n=sizes, q=[*SMALL_Q, Q], model=above_p_s).rename(q="x")
    return xr.concat(
        [across, growth], xr.Variable("against", ["p", "q"]), join="outer"
    ).drop_attrs()


def beside(line, x, shift):
    """Move the lower bounds sideways, since all that reach the budget lie at one height."""
    return np.where(line.mean_time.isnull(), x + shift, x)


def draw(data):
    across = data.sel(against="p", x=WINDOW).dropna("n", subset=["num_edges"])
    title = f"Random {DEGREE}-regular graphs, a fresh one per pair (95% intervals)"
    figure, (window, spare, large, small) = rc.plot.panels(2, 2, title)
    spare.remove()
    window.set_subplotspec(window.get_gridspec()[0, :])
    for style, n in enumerate(across.n.values):
        line = across.sel(n=n)
        p = beside(line, np.array(WINDOW), 0.0024 * (style - 2))
        rc.plot.estimates(window, line, p, per=line.num_edges, style=style, label=f"$n$ = {n}")
    window.axvspan(P_U, P_S, color="0.92", zorder=0, label="slow: $p_u < p < p_s$")
    window.axvline(P_C, color="k", ls=":", lw=1, label="$p_c$")
    window.set(xlabel="$p$", yscale="log", ylim=(4, 2 * SWEEPS))
    window.set_title(f"$q$ = {Q}; arrows are lower bounds, set side by side")

    curves = {"$p_s$": across.sel(x=P_S), "$p_u$": across.sel(x=P_U), "$p_c$": across.sel(x=P_C)}
    curves[f"$p_s$ + {ABOVE}"] = data.sel(against="q", x=Q)
    for style, (name, line) in enumerate(curves.items()):
        n = beside(line, line.n, 0.2 * line.n * (style - 1.5))
        rc.plot.estimates(large, line, n, per=line.num_edges, style=style, label=f"$p$ = {name}")
    large.set(yscale="log", ylim=(4, 15 * SWEEPS), title=f"$q$ = {Q}")
    for style, q in enumerate(SMALL_Q):
        line = data.sel(against="q", x=q)
        rc.plot.estimates(small, line, line.n, per=line.num_edges, style=style, label=f"$q$ = {q}")
    small.set(title=f"small $q$, $p = p_s$ + {ABOVE}")

    harmonic = digamma(data.n * DEGREE / 2 + 1) + np.euler_gamma
    for axes in (large, small):
        axes.plot(data.n, harmonic, "k--", label="mean cover time")
        axes.set(xscale="log", xlabel="vertices $n$")
        axes.set_xticks(data.n, data.n.values)
        axes.set_xticks([], minor=True)
    for axes in (window, large, small):
        axes.set_ylabel("mean coupling time (sweeps)")
        axes.legend(frameon=False, fontsize="small", loc="upper left", ncols=1 + (axes is large))
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
