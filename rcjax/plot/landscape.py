"""The limit theory at one lam and q, as a figure."""

import numpy as np
from matplotlib.figure import Figure

from ..dynamics.complete.clusters import one_number
from ..mean_field import theory
from .style import panels


def mean_field_landscape(lam: float, q: float, *, title: str | None = None) -> Figure:
    """Draw the free energy and the drifts F and f, with their fixed points, for q ≥ 1."""
    lam, q = float(one_number("lam", lam, 0)), float(one_number("q", q, 1))
    heading = f"The complete graph, λ = {lam:.8g}, q = {q:g}" if title is None else title
    figure, (landscape, drifts) = panels(2, title=heading)
    giant = float(theory.giant_fraction(lam, q))
    theta = np.linspace(0, min(1.15 * giant, 1) or 1, 301)
    share = (1 + (q - 1) * theta) / q
    landscape.plot(theta, theory.free_energy(theta, lam, q))
    drifts.plot(theta, theory.giant_drift(theta, lam, q) - theta, label="f(θ) − θ")
    label = "F(z) − z at z = (1 + (q − 1)θ)/q"
    drifts.plot(theta, theory.class_drift(share, lam, q) - share, "--", label=label)
    points = [
        ("Θ*, unstable", float(theory.theta_star(lam, q)), "white"),
        ("Θr, ordered", giant, "black"),
    ]
    for name, point, face in points:
        if point > 0:
            for axes, height in (landscape, theory.free_energy(point, lam, q)), (drifts, 0):
                axes.plot(point, height, "ko", markerfacecolor=face, label=name)
    landscape.set(xlabel="giant fraction θ", ylabel="free energy per vertex")
    drifts.set(xlabel="giant fraction θ", ylabel="drift in one step")
    for axes in landscape, drifts:
        axes.axhline(0, color="grey", linewidth=0.5)
    drifts.legend(frameon=False, fontsize="small")
    return figure


plot_landscape = mean_field_landscape  # its name in rc.mean_field
