"""β* and its sensitivities by three methods, and the least q against log d (Theorem 5.7)."""

import common
import numpy as np
import xarray as xr

import rcjax as rc

DEGREE = 3
QS = (1.5, 3, 10)
POWERS = (1, 2, 3)
LABELS = {
    "beta_star": r"$\beta^*$",
    "dbeta_star_dp": r"$\partial\beta^*/\partial p$",
    "dbeta_star_dq": r"$\partial\beta^*/\partial q$",
}


def measure(full):
    p, q = np.linspace(0.401, 0.999, 1200 if full else 240), np.array(QS)
    comparison = rc.tree.compare_derivatives(p, q[:, None], DEGREE)
    data = {
        name: (("method", "q", "p"), [method[name] for method in comparison]) for name in LABELS
    }
    d, a = np.unique(np.geomspace(2, 1e9, 200 if full else 60).round()), np.array(POWERS)
    data["least_q"] = ("a", "d"), np.asarray(rc.tree.least_q(d + 1, a[:, None]))
    data["p_u"] = "q", np.asarray(rc.tree.p_u(q, DEGREE))
    return xr.Dataset(data, {"method": list(comparison._fields), "q": q, "p": p, "a": a, "d": d})


def draw(data):
    figure, axes = rc.plot.panels(3, 2, f"The decay rate at degree {DEGREE}, and the least q")
    every = data.p.size // 20
    for panel, (name, label) in zip(axes, LABELS.items(), strict=False):
        for q, colour, style in zip(QS, rc.plot.COLOURS, ("-", "--", "-."), strict=False):
            autodiff, closed, differences = data[name].sel(q=q)
            sides = [
                autodiff.where(side)
                for side in (data.p < data.p_u.sel(q=q), data.p > data.p_u.sel(q=q))
            ]
            panel.plot(data.p, np.transpose(sides), style, color=colour)[0].set_label(f"q = {q}")
            panel.plot(data.p[::every], closed[::every], "o", color=colour, mfc="none")
            panel.plot(data.p[::every], differences[::every], "+", color=colour)
        panel.set(xlabel="p", ylabel=label)
    axes[1].plot([], [], "ko", mfc="none", label="closed form")
    axes[1].plot([], [], "k+", label="finite difference")
    axes[1].legend(title="lines: autodiff")
    axes[1].set_ylim(-25, 6)
    axes[2].set_ylim(-0.5, 1)

    agreement, least, ratio = axes[3:]
    for method, colour in (("closed_form", "black"), ("finite_difference", "grey")):
        error = abs(
            data[list(LABELS)].sel({"method": method}) / data[list(LABELS)].isel(method=0) - 1
        )
        worst = error.to_dataarray().max(["variable", "q"])
        agreement.semilogy(data.p, worst, color=colour, lw=0.8, label=method.replace("_", " "))
    agreement.set(xlabel="p", ylabel="worst relative difference from autodiff")
    agreement.legend()

    log_d = np.log(data.d)
    for a, colour, style in zip(POWERS, rc.plot.COLOURS, ("-", "--", "-."), strict=False):
        least.plot(log_d, data.least_q.sel(a=a), style, color=colour, label=f"a = {a}")
        ratio.plot(log_d, data.least_q.sel(a=a) / (a * log_d), style, color=colour)
    ratio.axhline(1, color="black", linestyle=":", label="limit as d → ∞")
    least.set(xlabel=r"$\log d$", ylabel=r"least q with $\beta^* < d^{-a}$ at $p_s$")
    ratio.set(xlabel=r"$\log d$", ylabel=r"least q / $(a\,\log d)$", ylim=(0, None))
    least.legend()
    ratio.legend()
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
