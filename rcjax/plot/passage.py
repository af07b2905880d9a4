"""Figures of waiting times."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .style import COLOURS, legend, panels

_MOST_POINTS = 2000


def passage_times(
    curves: Mapping[str, Sequence[np.ndarray]],
    fitted: Callable[[np.ndarray], np.ndarray] | None = None,
    *,
    unit: str = "steps",
    confidence: float = 0.95,
    title: str = "",
) -> Figure:
    """Draw a histogram of the first survival curve, and all the curves on a logarithmic scale.

    Args:
        curves: by label, the times, P(T > t), and the two edges of its band.
        fitted: P(T > t) under a Gumbel law fitted to the first curve.
        unit: the unit of time.
        confidence: the bands' level, for the legend.
        title: shown as typed.
    """
    figure, (law, tail) = panels(2, title=title)
    for axes, label in ((law, "probability density"), (tail, "P(T > t)")):
        axes.set_xlabel(f"time t ({unit})", parse_math=False)
        axes.set_ylabel(label)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.ticklabel_format(scilimits=(-3, 5), useMathText=True)
    times, value, *_ = next(iter(curves.values()))
    if len(times) and value[-1] < 1:
        _histogram(law, times, value, fitted)
    else:
        law.text(0.5, 0.5, "every time is censored", ha="center", transform=law.transAxes)
        law.set(xticks=[], yticks=[])
    if not len(times):
        return figure

    shown = {label: curve for label, curve in curves.items() if len(curve[0])}
    start = 0 if len(times) < 10 else int(0.9 * min(curve[0][0] for curve in shown.values()))
    for (label, curve), colour, dashes in zip(shown.items(), COLOURS[::2], "-:", strict=False):
        # Evenly spaced points for the body, and more towards the end, where the scale is finest.
        size = len(curve[0])
        spaced = np.r_[np.linspace(1, size, _MOST_POINTS), np.geomspace(1, size, _MOST_POINTS)]
        kept = np.unique(size - spaced.round().astype(int))
        at = np.r_[start, curve[0][kept]]
        middle, low, high = (np.r_[1, part[kept]] for part in curve[1:])
        low[0] = low[1] if middle[1] == 1 else 1
        tail.step(at, middle, dashes, where="post", color=colour, label=label)
        tail.fill_between(at, low, high, step="post", color=colour, alpha=0.2, linewidth=0)
    if fitted is not None:
        grid = np.linspace(start, times[-1], 300)
        tail.plot(grid, fitted(grid - 0.5), "--", color=COLOURS[1], label="Gumbel fit")
    tail.set(yscale="log", ylim=(value[value > 0].min(initial=0.3) / 3, 1.3))
    legend(tail, title=f"bands: {100 * confidence:g}%", loc="lower left")
    return figure


def _histogram(
    axes: Axes,
    times: np.ndarray,
    survival: np.ndarray,
    fitted: Callable[[np.ndarray], np.ndarray] | None,
) -> None:
    """Draw the mass that the curve loses in each bin, so that censored times count in none."""
    bins = int(np.clip(2 * np.sqrt(len(times)), 20, 60))
    width = (times[-1] - times[0]) // bins + 1
    ends = np.r_[np.arange(times[0] - 1, times[-1], width), times[-1]]
    left = np.r_[1, survival][np.searchsorted(times, ends, "right")]
    density = -np.diff(left) / np.diff(ends)
    axes.stairs(density, ends + 0.5, fill=True, alpha=0.5, color=COLOURS[0], label="observed")
    if fitted is not None:
        grid = np.linspace(ends[0], ends[-1], 300)
        slope = -np.gradient(fitted(grid), grid)
        axes.plot(grid + 0.5, slope, "--", color=COLOURS[1], label="Gumbel fit")
        axes.legend(frameon=False)
