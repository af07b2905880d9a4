"""The figure of a mixing profile."""

import math
from typing import TYPE_CHECKING

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .style import COLOURS, legend, panels

if TYPE_CHECKING:
    from ..results.mixing import MixingProfile


def mixing_profile(
    result: "MixingProfile", epsilon: float = 0.25, *, title: str | None = None
) -> Figure:
    """Draw the bounds on the distance from equilibrium, on a linear and a logarithmic scale.

    Args:
        result: what `rc.mixing_profile` returns.
        epsilon: the level at which to mark the interval of the mixing time.
        title: shown as typed.
    """
    if not hasattr(result, "mixing_time"):
        raise TypeError(f"result must be a mixing profile, got {type(result).__name__}")
    low, high = result.mixing_time(epsilon)
    heading = "Mixing profile" if title is None else title
    mark = "Partial run; " if result.partial else ""
    census = result.coupling_times.census()
    figure, (whole, tail) = panels(2, title=f"{heading}\n{mark}coalesced: {census}")
    times, lower, upper = result.times, result.lower, result.upper
    # Between two times, the upper bound is that of the earlier and the lower that of the later.
    edges = times.repeat(2)[1:-1]
    below, above = lower[1:].repeat(2), upper[:-1].repeat(2)
    interval = f"{low:,} to {high:,}" if math.isfinite(high) else f"at least {low:,}"
    for axes in (whole, tail):
        axes.fill_between(edges, below, above, color="0.9", linewidth=0)
        axes.plot(edges, above, color=COLOURS[1], label="upper bound")
        axes.plot(edges, below, color=COLOURS[0], label="lower bound")
        span = [min(low, times[-1]), min(high, times[-1])]
        axes.plot(span, [epsilon] * 2, "|-", color="k", label=f"ε = {epsilon:g}: {interval}")
        axes.set(xlabel="time t (updates)", ylabel="worst-case total variation")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.ticklabel_format(scilimits=(-3, 5), useMathText=True)
    whole.set(ylim=(0, 1.03))
    tail.set(yscale="log", ylim=(min(upper[-1], epsilon) / 3, 1.3))
    level = f"with {100 * result.confidence:g}% confidence, at all times at once"
    entries = whole.get_legend_handles_labels()
    legend(figure, *entries, title=level, loc="outside lower center", ncols=3)
    return figure
