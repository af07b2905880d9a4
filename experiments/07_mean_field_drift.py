"""Mean field: the free-energy landscape, the drifts F and f, and the tail of S_M (Lemma 3.1)."""

import common
import jax
import numpy as np
import xarray as xr
from scipy import optimize, special

import rcjax as rc

mf = rc.mean_field
Q, LAMS = 3, [2.6, float(mf.lambda_c(3)), 2.9]
THETAS = np.linspace(0.1, 0.85, 11)
DEGREE, M, RHOS = 0.7, 20, [0.08, 0.12, 0.16]


@jax.jit
def after_one_step(chain, keys, state):
    """The largest class or cluster after each step, and whether the old one is still there."""
    states = jax.vmap(chain.step, (0, None))(keys, state)
    return states.max(axis=1), (states == state.max()).any(axis=1)


def measure(full):
    n, steps, graphs = (100_000, 96, 200_000) if full else (20_000, 48, 10_000)
    classes, giants = np.zeros((2, len(LAMS), len(THETAS), steps))
    for i, j in np.ndindex(classes.shape[:2]):
        keys = jax.random.split(jax.random.key(100 * i + j), steps)
        giant = round(THETAS[j] * n)
        rest = (n - giant) // Q
        chain = mf.SwendsenWang(n, LAMS[i], Q)
        classes[i, j], _ = after_one_step(chain, keys, chain.init([n - 2 * rest, rest, rest]))
        chain = mf.ChayesMachta(n, LAMS[i], Q)
        largest, idle = after_one_step(chain, keys, chain.init(np.r_[giant, np.ones(n - giant)]))
        giants[i, j] = np.where(idle, np.nan, largest)
    sizes = [250, 500, 1000, 1500, 2000] if full else [250, 500, 1000]
    tails = []
    for size in sizes:  # with one colour, every step is a fresh G(n, p)
        draws = mf.sample(size, size, DEGREE, 1, "swendsen-wang", 100, graphs // 100, 0, cutoff=M)
        tails.append([(draws.large_vertices >= rho * size).mean() for rho in RHOS])
    per_step = ("lam", "theta", "step")
    return xr.Dataset(
        {
            "F": (per_step, classes / n),
            "f": (per_step, giants / n),
            "tail": (("size", "rho"), tails),
        },
        {"lam": LAMS, "theta": THETAS, "size": sizes, "rho": RHOS},
        {"n": n, "graphs": graphs},
    )


def tail_rate(rho):
    """Cramér's rate of |S_M| = ρn: tree counts are Poisson, given that they hold n in all."""
    k = np.arange(1.0, 5000)
    log_trees = (k - 1) * np.log(k * DEGREE) - k * DEGREE - special.gammaln(k + 1) - np.log(k)

    def cost(part, share):
        def tilted(t):
            return (np.exp(log_trees + t * k) - np.exp(log_trees))[part].sum() - t * share

        return -optimize.minimize_scalar(tilted, bounds=(-1, DEGREE - 1 - np.log(DEGREE))).fun

    return cost(k > M, rho) + cost(k <= M, 1 - rho)


def draw(data):
    title = f"The complete graph, q = {Q}; one step from each point at n = {data.n:,}"
    figure, (landscape, classes, giants, tails) = rc.plot.panels(2, 2, title)
    theta = np.linspace(0, 0.9, 181)
    share, shares = (1 + (Q - 1) * theta) / Q, (1 + (Q - 1) * data.theta) / Q
    styles = list(zip(rc.plot.COLOURS, rc.plot.MARKERS, ("--", "-", "-."), strict=False))
    for lam, (colour, marker, line) in zip(LAMS, styles, strict=True):
        label = f"λ = {lam:.4g}" + r" ($\lambda_c$)" * (lam == LAMS[1])
        landscape.plot(theta, 1e3 * mf.free_energy(theta, lam, Q), line, color=colour, label=label)
        for axes, x, drift, xs, values in [
            (classes, share, mf.class_drift, shares, data.F),
            (giants, theta, mf.giant_drift, data.theta, data.f),
        ]:
            values = values.sel(lam=lam)
            error = values.std("step", ddof=1) / np.sqrt(values.count("step"))
            axes.plot(x, drift(x, lam, Q) - x, line, color=colour, lw=1)
            axes.errorbar(xs, values.mean("step") - xs, error, fmt=marker, c=colour, label=label)
    for rho, (colour, marker, line) in zip(RHOS, styles, strict=True):
        tail = data["tail"].sel(rho=rho)
        tail = tail[tail * data.graphs >= 5]
        size, error = tail["size"].values, np.sqrt(tail * (1 - tail) / data.graphs)
        tails.errorbar(size, tail, error, fmt=marker, color=colour, label=f"ρ = {rho}")
        shape = np.exp(-size * tail_rate(rho)) / np.sqrt(size)
        tails.plot(size, shape * np.median(tail / shape), line, color=colour, lw=1)
    landscape.set(title="Free energy", xlabel="giant fraction θ", ylabel="per vertex × 10³")
    landscape.set_ylim(-17, 10)
    classes.set(title="Swendsen–Wang; lines: F", xlabel="largest class z", ylabel="F(z) − z")
    giants.set(title="Chayes–Machta; lines: f", xlabel="giant fraction θ", ylabel="f(θ) − θ")
    tails.set(title=f"G(n, {DEGREE}/n), M = {M}; lines: Cramér's rate", yscale="log")
    tails.set(xlabel="n", ylabel="$P(|S_M| \\geq \\rho n)$")
    for axes in (landscape, classes, giants):
        axes.axhline(0, color="grey", lw=0.5)
    for axes in figure.axes:
        axes.legend(frameon=False, fontsize="small")
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
