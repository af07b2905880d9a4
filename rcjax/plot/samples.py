"""Figures of recorded draws."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .style import COLOURS, legend, panels

_USUAL = ("open_edges", "clusters", "largest_cluster", "largest_class")
_DASHES = ("-", "--", ":", "-.")
_MOST_CHAINS = 4  # of each start
_MOST_POINTS = 2000
_MOST_BINS = 50
_MOST_COLUMNS = 3

Names = str | Sequence[str] | None


def traces(dataset: xr.Dataset, names: Names = None, *, title: str = "") -> Figure:
    """Draw each observable against the draw, beside its histogram, with the starts told apart.

    Args:
        dataset: draws as from `rc.sample` or `rc.mean_field.sample`.
        names: scalar variables; by default the counts of edges, clusters and colours.
        title: shown as typed.
    """
    chosen = _chosen(dataset, names)
    figure, grid = panels(2, len(chosen), title)
    figure.set_figheight(2.1 * len(chosen) + 0.9)
    grid[0].get_gridspec().set_width_ratios([3, 1])  # type: ignore[union-attr]
    stride = dataset.sizes["draw"] // _MOST_POINTS + 1
    for name, axes, side in zip(chosen, grid[::2], grid[1::2], strict=True):
        for values, style in _by_start(dataset, name):
            shown = values[:_MOST_CHAINS, ::stride].T
            line: dict = style | {"label": None}
            axes.plot(dataset.draw.values[::stride], shown, linewidth=0.6, alpha=0.6, **line)
        axes.set_ylabel(name.replace("_", " "), parse_math=False)
        side.sharey(axes)
        side.tick_params(labelleft=False)
        side.xaxis.set_major_locator(MaxNLocator(2))
        _histogram(side, dataset, name, "horizontal")
    grid[-2].set_xlabel("draw")
    grid[-1].set_xlabel("density")
    return _with_legend(figure, grid[1])


def histograms(dataset: xr.Dataset, names: Names = None, *, title: str = "") -> Figure:
    """Draw each observable's histogram, one for each start, so that metastability shows.

    Args:
        dataset: draws as from `rc.sample` or `rc.mean_field.sample`.
        names: scalar variables; by default the counts of edges, clusters and colours.
        title: shown as typed.
    """
    chosen = _chosen(dataset, names)
    rows = math.ceil(len(chosen) / _MOST_COLUMNS)
    figure, grid = panels(math.ceil(len(chosen) / rows), rows, title)
    for name, axes in zip(chosen, grid, strict=False):
        _histogram(axes, dataset, name, "vertical")
        axes.set_xlabel(name.replace("_", " "), parse_math=False)
        axes.set_ylabel("density")
        axes.xaxis.set_major_locator(MaxNLocator(5))
    for axes in grid[len(chosen) :]:
        axes.remove()
    return _with_legend(figure, grid[0])


def _chosen(dataset: xr.Dataset, names: Names) -> list[str]:
    if not isinstance(dataset, xr.Dataset):
        raise TypeError(f"dataset must be an xarray Dataset, got {type(dataset).__name__}")
    scalars = [str(name) for name in dataset if set(dataset[name].dims) == {"chain", "draw"}]
    if names is None:
        names = [name for name in _USUAL if name in scalars] or scalars
    chosen = [names] if isinstance(names, str) else list(names)
    if not chosen or not set(chosen) <= set(scalars):
        raise ValueError(f"names must be variables over (chain, draw): {scalars}, got {chosen}")
    return chosen


def _by_start(dataset: xr.Dataset, name: str) -> Iterator[tuple[np.ndarray, dict]]:
    values = dataset[name].transpose("chain", "draw").values.astype(float)
    starts = dataset.start.values if "start" in dataset.coords else np.full(len(values), "")
    for k, start in enumerate(dict.fromkeys(starts)):
        style = {"color": COLOURS[k % len(COLOURS)], "linestyle": _DASHES[k % len(_DASHES)]}
        yield values[starts == start], style | {"label": f"{start} start" if start else ""}


def _histogram(
    axes: Axes, dataset: xr.Dataset, name: str, orientation: Literal["horizontal", "vertical"]
) -> None:
    every = dataset[name].values.astype(float)
    every = every[np.isfinite(every)]
    if not every.size:
        return
    if (every % 1).any():
        bins = np.histogram_bin_edges(every, _MOST_BINS)
    else:  # every bin must hold equally many whole numbers
        width = np.ptp(every) // _MOST_BINS + 1
        bins = every.min() - 0.5 + width * np.arange(np.ptp(every) // width + 2)
    for values, style in _by_start(dataset, name):
        counts, _ = np.histogram(values[np.isfinite(values)], bins)
        density = counts / np.maximum(counts.sum(), 1) / np.diff(bins)
        axes.stairs(density, bins, orientation=orientation, linewidth=1.4, **style)


def _with_legend(figure: Figure, axes: Axes) -> Figure:
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        legend(figure, handles, labels, loc="outside lower center", ncols=4)
    return figure
