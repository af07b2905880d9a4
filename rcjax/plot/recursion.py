"""The picture of the recursion."""

from typing import cast

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..tree.recursion.maps import log_phi
from ..tree.recursion.solutions import fixed_points
from .style import panels


def tree_recursion(p: float, q: float, degree: int, axes: Axes | None = None) -> Figure:
    """Draw g against the diagonal, and log(g(y)/y) beside it, with the fixed points marked.

    Both are drawn against log y, since y* may overflow. Given `axes`, draw only the second there.
    """
    if np.ndim(p) or np.ndim(q) or np.ndim(degree):
        raise ValueError("the figure shows one map: pass one p, one q and one degree")
    points = jax.device_get(fixed_points(p, q, degree))
    shown = points.exists & np.isfinite(points.log_values)
    ceiling = -(degree - 1) * np.log1p(-p) if 0 < p < 1 else 1  # log g(∞)
    largest = points.log_values[shown].max()
    log_y = np.linspace(0, 1.2 * largest if largest else max(ceiling, 1), 400)
    log_g = (degree - 1) * np.asarray(jax.jit(log_phi)(log_y, float(p), float(q)))

    def draw(axes: Axes, tilt: int, curve: str) -> None:
        axes.plot(log_y, log_g - tilt * log_y, label=curve)
        axes.plot(log_y, (1 - tilt) * log_y, "--", color="grey", linewidth=1, label="$g(y) = y$")
        for stable, name, face in ((True, "stable", "black"), (False, "unstable", "white")):
            at = points.log_values[shown & (points.stable == stable)]
            if at.size:
                axes.plot(at, (1 - tilt) * at, "o", color="black", mfc=face, label=name)
        axes.set(xlabel=r"$\log y$", ylabel=curve)

    if axes is None:
        _, (left, axes) = panels(2, title=f"p = {p:.10g}, q = {q:.10g}, degree {degree}")
        draw(left, 0, r"$\log g(y)$")
        left.legend()
    draw(axes, 1, r"$\log g(y) - \log y$")
    return cast(Figure, axes.figure)


plot_recursion = tree_recursion  # its name in rc.tree
