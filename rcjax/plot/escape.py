"""The figure of a rare escape on a graph."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from .style import legend, panels

_BINS = 30


def barrier(
    counts: np.ndarray,
    rise: np.ndarray,
    levels: np.ndarray,
    events: Mapping[str, np.ndarray],
    title: str,
) -> Figure:
    """Draw the barrier that an escape crosses, beside what becomes of the shots along it.

    Args:
        counts, rise: numbers of open edges, and the logarithm of how much rarer than the phase.
        levels: each sample's number of open edges.
        events: by label, whether something happened to each sample.
        title: shown as typed.
    """
    figure, (height, fate) = panels(2, title=title)
    height.plot(counts, rise)
    height.set(xlabel="open edges", ylabel="−log probability, above the phase")
    bounds = np.linspace(counts[0] - 0.5, counts[-1] + 0.5, min(_BINS, len(counts)) + 1)
    samples, _ = np.histogram(levels, bounds)
    middles, filled = (bounds[1:] + bounds[:-1]) / 2, samples > 0
    for label, happened in events.items():
        found, _ = np.histogram(levels[happened], bounds)
        fate.plot(middles[filled], found[filled] / samples[filled], "o-", markersize=3, label=label)
    fate.set(xlabel="open edges", ylabel="share of the samples")
    legend(figure, loc="outside lower right", ncols=len(events))
    return figure
