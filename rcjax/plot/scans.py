"""Figures of a scan's estimates."""

import itertools
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .style import COLOURS, MARKERS, panels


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
    bound = np.isnan(value)
    axes.plot(x[bound], low[bound], color=colour, marker=marker, ms=4, ls="", fillstyle="none")
    for place in zip(x[bound], low[bound], strict=True):
        arrow = {"arrowstyle": "<-", "color": colour, "shrinkB": 3}
        axes.annotate("", place, (0, 16), textcoords="offset points", arrowprops=arrow)


def scan(data: xr.Dataset, name: str = "mean_time", title: str = "") -> Figure:
    """Draw an estimate against a scan's longest axis, with a line for each value of the others."""
    *others, along = sorted(data[name].dims, key=data.sizes.__getitem__)
    data = data.sortby(along) if data[along].dtype.kind in "iuf" else data
    figure, (axes,) = panels(title=title)
    for style, values in enumerate(itertools.product(*(data[axis].values for axis in others))):
        point = dict(zip(others, values, strict=True))
        label = ", ".join(f"{axis} = {value}" for axis, value in point.items())
        estimates(axes, data.sel(point), data[along], name, style=style, label=label)
    unit = f" ({data.attrs['unit']})" if "unit" in data.attrs else ""
    bounds = "\narrows: lower bounds" * bool(data[name].isnull().any())
    axes.set(xlabel=along, ylabel=name.replace("_", " ") + unit + bounds)
    sizes = data[name].fillna(data[f"{name}_low"])
    if sizes.max() > 10 * sizes.min() > 0:
        axes.set_yscale("log")
    axes.margins(y=0.12)
    if others:
        figure.legend(loc="outside center right", frameon=False, fontsize="small")
    return figure
