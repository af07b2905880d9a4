"""The look that all figures share, applied without touching Matplotlib's settings."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

#: The colours of lines, from Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
#: Matplotlib's markers to go with those colours.
MARKERS = ("o", "s", "^", "D", "v", "P", "X")


def panels(columns: int = 1, rows: int = 1, title: str = "") -> tuple[Figure, list[Axes]]:
    """Return a figure and its axes, row by row. The title is shown as typed, never as TeX."""
    size = (max(4.4 * columns, 5.6), 3.5 * rows + 0.3)
    figure, grid = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)
    for axes in grid.flat:
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
    if title:
        # To wrap a line, Matplotlib measures it as TeX whatever `parse_math` says.
        figure.suptitle(title, parse_math=False, wrap="$" not in title)
    return figure, list(grid.flat)


def legend(owner: Figure | Axes, *entries: Any, **options: Any) -> None:
    """Add a legend whose entries are shown as typed, never as TeX."""
    for text in owner.legend(*entries, frameon=False, **options).get_texts():
        text.set_parse_math(False)
