"""Figures of waiting times."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .style import COLOURS, legend, panels

if TYPE_CHECKING:
    from ..results.passage import PassageTimes
    from ..results.survival import Survival

_MOST_POINTS = 2000
_FEW_TIMES = 10  # with fewer, the time axis starts at 0
_FIT_POINTS = 300
_LEAST_BINS, _MOST_BINS = 20, 60


class _Law(NamedTuple):
    survival: Callable[[np.ndarray], np.ndarray]  # from t to P(T > t)
    label: str


def passage_times(
    result: "PassageTimes", confidence: float = 0.95, *, title: str | None = None
) -> Figure:
    """Draw a histogram of waiting times beside their survival curve, with any fitted law.

    That law is exponential for escape times, and Gumbel's for all others.

    Args:
        result: coupling, meeting, escape or passage times.
        confidence: the level of the bands.
        title: shown as typed; by default the kind of the times.
    """
    if not hasattr(result, "curves"):
        raise TypeError(f"result must be waiting times, got {type(result).__name__}")
    curves = result.curves(confidence)
    try:
        fitted = _Law(result.fit(confidence).survival, f"{result.law} fit")
    except ValueError:
        fitted = None
    heading = result.kind.capitalize() if title is None else title
    mark = "Partial run; " if result.partial else ""
    figure, (law, tail) = panels(2, title=f"{heading}\n{mark}{result.event}: {result.census()}")
    for axes, label in ((law, "probability density"), (tail, "P(T > t)")):
        axes.set_xlabel(f"time t ({result.unit})", parse_math=False)
        axes.set_ylabel(label)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.ticklabel_format(scilimits=(-3, 5), useMathText=True)
    times, value, *_ = next(iter(curves.values()))
    if len(times) and value[-1] < 1:
        _histogram(law, times, value, fitted)
    else:
        law.text(0.5, 0.5, "every time is censored", ha="center", transform=law.transAxes)
        law.set(xticks=[], yticks=[])
    if len(times):
        _tails(tail, curves, fitted)
        legend(tail, title=f"bands: {100 * confidence:g}%", loc="lower left")
    return figure


def _tails(tail: Axes, curves: Mapping[str, "Survival"], fitted: _Law | None) -> None:
    """Draw the curves and their bands on a logarithmic scale."""
    times, value, *_ = next(iter(curves.values()))
    shown = {label: curve for label, curve in curves.items() if len(curve.times)}
    earliest = min(curve.times[0] for curve in shown.values())
    start = 0 if len(times) < _FEW_TIMES else int(0.9 * earliest)
    for (label, curve), colour, dashes in zip(shown.items(), COLOURS[::2], "-:", strict=False):
        # Evenly spaced points for the body, and more towards the end, where the scale is finest.
        size = len(curve.times)
        spaced = np.r_[np.linspace(1, size, _MOST_POINTS), np.geomspace(1, size, _MOST_POINTS)]
        kept = np.unique(size - spaced.round().astype(int))
        at = np.r_[start, curve.times[kept]]
        middle, low, high = (np.r_[1, part[kept]] for part in curve[1:])
        low[0] = low[1] if middle[1] == 1 else 1
        tail.step(at, middle, dashes, where="post", color=colour, label=label)
        tail.fill_between(at, low, high, step="post", color=colour, alpha=0.2, linewidth=0)
    if fitted is not None:
        grid = np.linspace(start, times[-1], _FIT_POINTS)
        tail.plot(grid, fitted.survival(grid - 0.5), "--", color=COLOURS[1], label=fitted.label)
    tail.set(yscale="log", ylim=(value[value > 0].min(initial=0.3) / 3, 1.3))


def _histogram(axes: Axes, times: np.ndarray, survival: np.ndarray, fitted: _Law | None) -> None:
    """Draw the mass that the curve loses in each bin, so that censored times count in none."""
    bins = int(np.clip(2 * np.sqrt(len(times)), _LEAST_BINS, _MOST_BINS))
    width = (times[-1] - times[0]) // bins + 1
    ends = np.r_[np.arange(times[0] - 1, times[-1], width), times[-1]]
    left = np.r_[1, survival][np.searchsorted(times, ends, "right")]
    density = -np.diff(left) / np.diff(ends)
    axes.stairs(density, ends + 0.5, fill=True, alpha=0.5, color=COLOURS[0], label="observed")
    if fitted is not None:
        grid = np.linspace(ends[0], ends[-1], _FIT_POINTS)
        slope = -np.gradient(fitted.survival(grid), grid)
        axes.plot(grid + 0.5, slope, "--", color=COLOURS[1], label=fitted.label)
        axes.legend(frameon=False)
