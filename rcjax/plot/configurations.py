"""A picture of one configuration."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import hsv_to_rgb, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from .. import _checks
from ..dynamics.observables import cluster_labels
from ..graph import FREE, Graph
from ..model import as_configuration
from .positions import place
from .style import COLOURS, MARKERS, legend, panels

_MOST_NAMED = 40
_MOST_EDGES = 1_000_000
_MOST_VECTOR_EDGES = 20_000  # more are drawn as pixels, to keep a PDF small
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_SMALL, _CLOSED = "0.45", "0.8"


def configuration(
    graph: Graph,
    configuration: ArrayLike,
    colours: ArrayLike | None = None,
    *,
    positions: ArrayLike | None = None,
    axes: Axes | None = None,
    title: str = "",
) -> Figure:
    """Draw the open edges, with the largest clusters in colour and wired vertices outlined.

    Args:
        graph: a tree, a two-dimensional lattice, a small graph, or any graph with `positions`.
        configuration: one truth value per edge.
        colours: a Potts colour for each vertex, to show instead of the clusters.
        positions: a point for each vertex, shape (n, 2).
        axes: where to draw; by default in a new figure.
        title: shown as typed, as are the vertices' labels on a small graph.
    """
    labels = np.asarray(cluster_labels(graph, configuration))
    n, edges = graph.num_vertices, np.asarray(graph.edges)
    _checks.integer("the number of edges to draw", len(edges), 0, _MOST_EDGES)
    is_open = as_configuration("configuration", configuration, len(edges))
    points, vectors = place(graph) if positions is None else _given(positions, graph)
    paint = _by_cluster(labels) if colours is None else _by_colour(colours, n)
    if axes is None:
        figure, (axes,) = panels(title=title)
        figure.set_size_inches(6, 6.3)
    else:
        axes.set_title(title, parse_math=False)

    scale = min(12 / np.sqrt(n), 1)
    halves, edge_of = _halves(points, vectors, edges)
    shown, tint = is_open[edge_of], paint[edges[edge_of, 0]]
    rasterized = len(edges) > _MOST_VECTOR_EDGES
    closed = LineCollection(halves[~shown], colors=_CLOSED, linewidths=0.7 * scale)
    opened = LineCollection(halves[shown], colors=tint[shown], linewidths=3 * scale**0.8)
    for lines in closed, opened:
        lines.set_rasterized(rasterized)
        axes.add_collection(lines)
    wiring, area = np.asarray(graph.wiring), 40 * scale**2
    free, (x, y) = wiring == FREE, points.T
    axes.scatter(x[free], y[free], area, paint[free], linewidths=0, zorder=3, rasterized=rasterized)
    for k, marker in enumerate(MARKERS[1:]):
        wired = ~free & (wiring % len(MARKERS[1:]) == k)
        dots = axes.scatter(x[wired], y[wired], 1.3 * area, paint[wired], marker=marker, zorder=3)
        dots.set(edgecolor="black", linewidth=scale)
    if n <= _MOST_NAMED:
        for name, point in zip(graph.labels, points, strict=True):
            axes.annotate(str(name), point, (5, 5), textcoords="offset points", parse_math=False)
    axes.set_aspect("equal")
    axes.set_axis_off()
    _legend(axes, colours is None, not free.all())
    return axes.get_figure(root=True)  # type: ignore[return-value]


def _given(positions: ArrayLike, graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    points = np.asarray(_checks.real("positions", positions))
    if points.shape != (graph.num_vertices, 2):
        raise ValueError(f"positions must have shape ({graph.num_vertices}, 2), got {points.shape}")
    return points, np.diff(points[graph.edges], axis=1)[:, 0]


def _by_cluster(labels: np.ndarray) -> np.ndarray:
    sizes = np.bincount(labels, minlength=len(labels))
    paint = to_rgba_array([_SMALL]).repeat(len(labels), axis=0)
    for label, colour in zip(np.argsort(-sizes, kind="stable"), COLOURS[:-1], strict=False):
        if sizes[label] > 1:
            paint[label] = to_rgba_array(colour)
    return paint[labels]


def _by_colour(colours: ArrayLike, n: int) -> np.ndarray:
    spins = _checks.indices("colours", colours, 2**31 - 1)
    if spins.shape != (n,):
        raise ValueError(f"colours must have one entry per vertex, ({n},), got {spins.shape}")
    if spins.max() < len(COLOURS):
        return to_rgba_array(COLOURS)[spins]
    # Steps of the golden ratio keep the hues of any few colours apart.
    hue, saturation, brightness = spins * _GOLDEN_RATIO % 1, np.full(n, 0.7), 0.9 - spins % 3 / 5
    return hsv_to_rgb(np.column_stack([hue, saturation, brightness]))


def _halves(
    points: np.ndarray, vectors: np.ndarray, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return two half-edges per edge, and the edge of each. Repeats bend apart, and loops bulge."""
    tails, heads = points[edges[:, 0]], points[edges[:, 1]]
    pairs = np.sort(edges).astype(np.int64) @ [len(points), 1]
    order = np.argsort(pairs, kind="stable")
    repeat = np.empty(len(edges))
    repeat[order] = np.arange(len(edges)) - np.searchsorted(pairs[order], pairs[order])
    across = vectors[:, ::-1] * [1, -1] * np.sign(np.diff(edges))
    bend = 0.12 * (np.ceil(repeat / 2) * (-1) ** repeat)[:, None] * across
    loop_size = (np.ptp(points) or 1) / 25
    is_loop = edges[:, 0] == edges[:, 1]
    bulge = np.where(is_loop, loop_size * (1 + repeat), 0)[:, None]
    halves = []
    for ends, side in (tails, 1), (heads, -1):
        middle = ends + side * vectors / 2 + bend - bulge * [0, 1.5]
        halves.append(np.stack([ends, (ends + middle) / 2 + bulge * [side / 2, 0], middle], axis=1))
    return np.concatenate(halves), np.tile(np.arange(len(edges)), 2)


def _legend(axes: Axes, clusters: bool, wired: bool) -> None:
    handles = []
    if clusters:
        handles.append(Line2D([], [], color=COLOURS[0], linewidth=3, label="largest cluster"))
    handles += [
        Line2D([], [], color=_SMALL, linewidth=3, label="small clusters" if clusters else "open"),
        Line2D([], [], color=_CLOSED, linewidth=1, label="closed"),
    ]
    if wired:
        handles.append(Line2D([], [], linestyle="", marker="s", color="k", mfc="w", label="wired"))
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 4}
    legend(axes, handles=handles, fontsize="small", columnspacing=1, **below)
