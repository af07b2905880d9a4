"""Figures of a scan's estimates."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .style import COLOURS, MARKERS, legend, panels


def estimates(
    axes: Axes,
    data: xr.Dataset,
    x: Any,
    name: str = "mean_time",
    *,
    per: Any = 1,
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
        per: what to divide it by, such as `data.num_edges`.
        style: picks the colour and the marker.
        label: the line's entry in the legend.
        dashes: Matplotlib's line style.
    """
    value, low, high = (np.asarray(data[name + part] / per) for part in ("", "_low", "_high"))
    x, colour, marker = np.asarray(x), COLOURS[style % len(COLOURS)], MARKERS[style % len(MARKERS)]
    bars = np.abs([value - low, high - value])
    axes.errorbar(x, value, bars, color=colour, marker=marker, ms=4, ls=dashes, lw=1, label=label)
    bound = np.isnan(value) & np.isfinite(low)
    axes.plot(x[bound], low[bound], color=colour, marker=marker, ms=4, ls="", fillstyle="none")
    for place in zip(x[bound], low[bound], strict=True):
        arrow = {"arrowstyle": "<-", "color": colour, "shrinkB": 3}
        axes.annotate("", place, (0, 16), textcoords="offset points", arrowprops=arrow)


def scan(data: xr.Dataset, names: Sequence[str] = ("mean_time",), title: str = "") -> Figure:
    """Draw estimates against a scan's longest axis, with a line for each value of the others."""
    *others, along = sorted(
        data["done"].dims, key=lambda axis: (data[axis].dtype.kind in "iuf", data.sizes[axis])
    )
    data = data.sortby(along)
    figure, grid = panels(len(names), title=title)
    for axes, name in zip(grid, names, strict=True):
        for style, values in enumerate(itertools.product(*(data[axis].values for axis in others))):
            point = dict(zip(others, values, strict=True))
            label = ", ".join(f"{axis} = {value}" for axis, value in point.items())
            estimates(axes, data.sel(point), data[along], name, style=style, label=label)
        unit = f" ({data.attrs['unit']})" if "censored" in data and "unit" in data.attrs else ""
        sizes = data[name].fillna(data[f"{name}_low"])
        bounds = "\narrows: lower bounds" * bool(sizes.count() > data[name].count())
        axes.set(xlabel=along, ylabel=name.replace("_", " ") + unit + bounds)
        if sizes.max() > 10 * sizes.min() > 0:
            axes.set_yscale("log")
        axes.margins(y=0.12)
        for text in axes.get_xticklabels() if data[along].dtype.kind not in "iuf" else ():
            text.set_parse_math(False)
    if others:
        handles, labels = grid[0].get_legend_handles_labels()
        legend(figure, handles, labels, loc="outside right center", fontsize="small")
    return figure
