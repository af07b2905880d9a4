"""The figure of the performance page: what an update costs as the graph grows."""

import os
from typing import NamedTuple


class Point(NamedTuple):
    """Rates are pair-updates per second: rcjax's on all cores, and the yardstick's on one."""

    family: str
    edges: int
    rate: float
    yardstick: float | None


def draw(points):
    from rcjax.plot.style import legend, panels  # late, or it would count in every case's memory

    families = list(dict.fromkeys(point.family for point in points))
    figure, axes = panels(len(families))
    cores = len(os.sched_getaffinity(0))
    for panel, family in zip(axes, families, strict=True):
        own = [point for point in points if point.family == family]
        ours = [(point.edges, 1e9 * cores / point.rate) for point in own]
        theirs = [(point.edges, 1e9 / point.yardstick) for point in own if point.yardstick]
        panel.loglog(*zip(*ours, strict=True), "o-", label="rcjax")
        panel.loglog(*zip(*theirs, strict=True), "s--", label="tuned C++")
        panel.set(title=family, xlabel="edges")
        panel.sharey(axes[0])
    axes[0].set(ylabel="core time per pair-update, ns", ylim=(1, None))
    legend(axes[0])
    return figure
