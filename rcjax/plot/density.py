"""The equilibrium at every p, from a density of states."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from .style import COLOURS, legend, panels

if TYPE_CHECKING:
    from ..results.density import DensityOfStates
    from ..results.edge_law import EdgeLaw

_POINTS = 41
_ERRORS_IN_A_BAND = 1.96
_DEPTH_SHOWN = 8  # of the law, below its valley or its one peak
_LOG_ODDS_SHOWN = 12  # the close view ends where one phase outweighs the other by e to this


def density_of_states(
    density: "DensityOfStates", p: float | None = None, *, title: str | None = None
) -> Figure:
    """Draw log Z and the mean edge count against p, the law at one p, and the two phases.

    Bands are 95% confidence intervals, and nothing is drawn where an estimate is withheld.

    Args:
        density: the result of `rc.density_of_states`.
        p: where to draw the law; by default at coexistence, or else where it is widest.
        title: replaces the heading.
    """
    vertices, m = density.dataset.attrs["num_vertices"], max(density.num_edges, 1)
    heading = f"Density of states on {vertices:,} vertices at q = {density.q:.8g}"
    heading = heading if title is None else title
    if density.reason:
        figure, (blank,) = panels(title=heading)
        blank.text(0.5, 0.5, f"no estimate ({density.reason})", ha="center", wrap=True)
        blank.set_axis_off()
        return figure

    coexistence, grid = density.coexistence(), _covered_grid(density)
    figure, axes = panels(3, 1 if coexistence.reason else 2, title=heading)
    if not coexistence.reason:
        close = _draw_phases(axes[3:], density, coexistence.value)
        grid = np.union1d(grid, close)
    data = density.along(grid, "open_edges")
    _band(axes[0], data, "log_partition")
    axes[0].set(xlabel="$p$", ylabel="log $Z$")
    _band(axes[1], data, "mean_open_edges", per=m)
    axes[1].set(xlabel="$p$", ylabel="mean share of open edges")
    if p is None:
        variance = np.gradient(data["mean_open_edges"].values, grid) * grid * (1 - grid)
        p = grid[np.nan_to_num(variance).argmax()] if coexistence.reason else coexistence.value
    _draw_law(axes[2], density.law(p), float(p))
    return figure


def _covered_grid(density: "DensityOfStates") -> np.ndarray:
    """Return values of p across all that the windows can cover."""
    bounds, q = density.dataset.attrs["range_of_windows"], density.q
    least, most = np.array([bounds[0], bounds[-1] - 1]) / max(density.num_edges, 1)
    return np.linspace(least * q / (least * q + 1 - least), most or 1, _POINTS)


def _band(
    axes: Axes, data: xr.Dataset, name: str, per: float = 1, style: int = 0, label: str = ""
) -> None:
    value, low, high = (data[name + part] / per for part in ("", "_low", "_high"))
    axes.plot(data["p"], value, color=COLOURS[style], label=label)
    axes.fill_between(data["p"], low, high, color=COLOURS[style], alpha=0.3, linewidth=0)
    axes.locator_params(axis="x", nbins=5)


def _draw_law(axes: Axes, law: "EdgeLaw", p: float) -> None:
    axes.set(xlabel="open edges", ylabel="log probability", title=f"the law at $p$ = {p:.6g}")
    if law.reason:
        return
    marked = [*law.peaks, *([] if law.valley is None else [law.valley])]
    floor = law.log_probability[marked].min() - _DEPTH_SHOWN
    counts = np.flatnonzero(law.log_probability > floor)
    value, half = law.log_probability[counts], _ERRORS_IN_A_BAND * law.error[counts]
    axes.plot(counts, value)
    axes.fill_between(counts, value - half, value + half, alpha=0.3, linewidth=0)
    axes.plot(marked, law.log_probability[marked], "k.")


def _draw_phases(axes: list[Axes], density: "DensityOfStates", coexistence: float) -> np.ndarray:
    """Draw the close view of the transition, and return its values of p."""
    peaks = density.law(coexistence).peaks
    reach = _LOG_ODDS_SHOWN / max(peaks[-1] - peaks[0], _LOG_ODDS_SHOWN)
    grid = special.expit(special.logit(coexistence) + np.linspace(-reach, reach, _POINTS))
    data = density.along(grid, "largest_cluster")
    _band(axes[0], data, "mean_largest_cluster")
    for style, phase in enumerate(("disordered", "ordered")):
        _band(axes[1], data, f"weight_{phase}", style=style, label=phase)
        _band(axes[2], data, f"barrier_{phase}", style=style, label=f"from the {phase} peak")
    for one, label in zip(axes, ("mean largest cluster", "weight", "barrier"), strict=True):
        one.axvline(coexistence, color="grey", linewidth=0.5)
        one.set(xlabel="$p$", ylabel=label)
    axes[1].set_title(f"equal weights at $p$ = {coexistence:.6g}")
    for one in axes[1:]:
        legend(one, fontsize="small")
    return grid
