"""Figures of a scan's estimates."""

import itertools
from collections.abc import Sequence
from typing import Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .. import _checks
from .style import COLOURS, MARKERS, legend, panels

Per = Literal["vertex", "edge", "sweep"]

_LOG_SCALE_RATIO = 10
_MAIN_ESTIMATES = ("mixing_time", "mean_time", "mean_open_edges")


def estimates(
    axes: Axes,
    data: xr.Dataset,
    x: ArrayLike,
    name: str = "mean_time",
    *,
    per: Per | ArrayLike = 1,
    style: int = 0,
    label: str | None = None,
    dashes: str = "-",
) -> None:
    """Draw one line of a scan with its 95% intervals. A lower bound is an arrow pointing up.

    Args:
        axes: where to draw.
        data: the Dataset of `rc.scan`, with one axis left.
        x: the horizontal position of each point.
        name: the estimate, such as "mean_time", "median_time" or "mean_excess".
        per: what to divide it by, such as `data.num_edges`; or a word, as for `scan`.
        style: picks the colour and the marker.
        label: the line's entry in the legend.
        dashes: Matplotlib's line style.
    """
    divisor = _divisor(data, per)[0] if isinstance(per, str) else per
    value, low, high = (np.asarray(data[name + part] / divisor) for part in ("", "_low", "_high"))
    x, colour, marker = np.asarray(x), COLOURS[style % len(COLOURS)], MARKERS[style % len(MARKERS)]
    bars = np.abs([value - low, high - value])
    axes.errorbar(x, value, bars, color=colour, marker=marker, ms=4, ls=dashes, lw=1, label=label)
    between = np.isnan(value) & np.isfinite(high)  # limits alone, as of a mixing time
    for place, *ends in zip(x[between], low[between], high[between], strict=True):
        axes.plot([place, place], ends, color=colour, marker="_", lw=1)
    bound = np.isnan(value) & np.isfinite(low) & ~between
    axes.plot(x[bound], low[bound], color=colour, marker=marker, ms=4, ls="", fillstyle="none")
    for place in zip(x[bound], low[bound], strict=True):
        arrow = {"arrowstyle": "<-", "color": colour, "shrinkB": 3}
        axes.annotate("", place, (0, 16), textcoords="offset points", arrowprops=arrow)


def scan(
    data: xr.Dataset,
    names: str | Sequence[str] | None = None,
    title: str = "",
    *,
    per: Per | None = None,
) -> Figure:
    """Draw estimates against a scan's longest axis, with a line for each value of the others.

    Args:
        data: the Dataset of `rc.scan`.
        names: one or several of its estimates; by default the mean time, or else the first mean.
        title: shown as typed.
        per: so that sizes compare, divide by the number of vertices or of edges, or with "sweep"
            count times in sweeps.
    """
    names = _chosen(data, names)
    *others, along = sorted(
        data["done"].dims, key=lambda axis: (data[axis].dtype.kind in "iuf", data.sizes[axis])
    )
    data = data.sortby(along)
    divisor, unit = _divisor(data, per)
    figure, grid = panels(len(names), title=title)
    for axes, name in zip(grid, names, strict=True):
        for style, values in enumerate(itertools.product(*(data[axis].values for axis in others))):
            point = dict(zip(others, values, strict=True))
            label = ", ".join(f"{axis} = {value}" for axis, value in point.items())
            estimates(
                axes, data.sel(point), data[along], name, per=per or 1, style=style, label=label
            )
        sizes = data[name].fillna(data[f"{name}_low"]) / divisor
        unbounded = data[name].isnull() & ~np.isfinite(data[f"{name}_high"]) & sizes.notnull()
        bounds = "\narrows: lower bounds" if unbounded.any() else ""
        axes.set_xlabel(str(along), parse_math=False)
        axes.set_ylabel(name.replace("_", " ") + unit + bounds, parse_math=False)
        if sizes.max() > _LOG_SCALE_RATIO * sizes.min() > 0:
            axes.set_yscale("log")
        axes.margins(y=0.12)
        if data[along].dtype.kind not in "iuf":
            for text in axes.get_xticklabels():
                text.set_parse_math(False)
    if others:
        handles, labels = grid[0].get_legend_handles_labels()
        legend(figure, handles, labels, loc="outside right center", fontsize="small")
    return figure


def _chosen(data: xr.Dataset, names: str | Sequence[str] | None) -> list[str]:
    if not isinstance(data, xr.Dataset) or "done" not in data.coords or not data["done"].ndim:
        raise ValueError("data must be the Dataset of rc.scan, with at least one axis left")
    known = [str(name) for name in data if f"{name}_low" in data]
    if names is None:
        names = [name for name in (*_MAIN_ESTIMATES, *known) if name in known][:1]
    chosen = [names] if isinstance(names, str) else list(names)
    if not chosen or not set(chosen) <= set(known):
        raise ValueError(f"names must be estimates of the scan: {', '.join(known)}; got {chosen}")
    return chosen


def _divisor(data: xr.Dataset, per: str | None) -> tuple[xr.DataArray | int, str]:
    """Return what to divide by, and the unit to put after an estimate's name."""
    are_times = "mean_time" in data
    unit = data.attrs.get("unit") if are_times else None
    if per is None:
        return 1, f" ({unit})" if unit else ""
    if _checks.choice("per", per, ("vertex", "edge", "sweep")) == "sweep":
        if not are_times or unit == "block updates":
            raise ValueError('per="sweep" is for times that count updates or steps')
        if unit != "updates":  # a step of any other dynamics is a sweep already
            return 1, " (sweeps)"
    facts = data.attrs | dict(data.coords)
    vertices = facts.get("num_vertices", facts.get("n"))
    edges = facts.get("num_edges", None if vertices is None else vertices * (vertices - 1) // 2)
    divisor = vertices if per == "vertex" else edges
    if divisor is None:
        raise ValueError("the scan does not record the sizes of its graphs: leave out per")
    if per == "sweep":
        return divisor, " (sweeps)"
    return divisor, f" ({unit} per {per})" if unit else f" per {per}"
