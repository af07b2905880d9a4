"""Where the windows of the edge count lie."""

import math

import numpy as np
from scipy import sparse, special

from ..graph import Graph

_WIDTH = 3  # of a window, in standard deviations of the count under independent edges
_LEAST_WIDTH = 4
_LOG_TAIL = 20  # counts are left out only where their chance is below e to the minus this
_STRAY_VERTICES = 1e-4  # the isolated ones that are expected where a graph counts as connected
_TRIALS = 16  # random sets of edges, which must all connect it


def counts_to_cover(graph: Graph, q: float, p: tuple[float, float] | None) -> tuple[int, int]:
    """Return the least and the greatest edge count to visit.

    One of them is always 0 or m, the only counts at which the density of states is known.
    """
    m = graph.num_edges
    if p is None:
        return 0, _connecting_count(graph, q)
    # The count lies between those of independent edges with the chances p̂ and p.
    low, high = p[0] / (p[0] + q * (1 - p[0])), p[1]
    least = max(math.floor(m * low - _binomial_reach(m, low)), 0)
    most = min(math.ceil(m * high + _binomial_reach(m, high)), m)
    return (least, m) if m - least < most else (0, most)


def _binomial_reach(m: int, chance: float) -> float:
    """Return a deviation from the mean that is negligibly rare, by Bernstein's inequality."""
    return math.sqrt(2 * _LOG_TAIL * m * chance * (1 - chance)) + 2 * _LOG_TAIL / 3


def _connecting_count(graph: Graph, q: float) -> int:
    """Return a count from which on open edges should join all that the graph does.

    It is m unless the graph is dense and has no bottleneck. The result measures what is left.
    """
    m, ends = graph.num_edges, np.asarray(graph.representatives)[np.asarray(graph.edges)]
    degrees = np.bincount(ends[ends[:, 0] != ends[:, 1]].ravel())
    degree, vertices = np.unique(degrees[degrees > 0], return_counts=True)
    for count in window_bounds(m, 0, 2 * m // 3)[1:-1]:
        if q * vertices @ np.exp(special.xlog1py(degree, -count / m)) < _STRAY_VERTICES:
            random, fewest = np.random.default_rng(0), clusters_with(graph, slice(None))
            trials = (random.permutation(m)[:count] for _ in range(_TRIALS))
            return int(count) if all(clusters_with(graph, one) == fewest for one in trials) else m
    return m


def clusters_with(graph: Graph, open_edges: np.ndarray | slice) -> int:
    """Count the clusters after wiring, given the numbers of the open edges."""
    n, representatives = graph.num_vertices, np.asarray(graph.representatives)
    tails, heads = representatives[np.asarray(graph.edges)[open_edges]].T
    adjacency = sparse.coo_array((np.ones(len(tails)), (tails, heads)), shape=(n, n))
    components = sparse.csgraph.connected_components(adjacency, return_labels=False)
    return components - int(np.count_nonzero(representatives != np.arange(n)))


def window_bounds(m: int, least: int, most: int) -> np.ndarray:
    """Return the first count of each window, and then `most + 1`."""
    bounds = [least]
    while (count := bounds[-1]) <= most:
        width = math.isqrt(_WIDTH**2 * count * (m - count) // max(m, 1))
        bounds.append(count + max(width, _LEAST_WIDTH))
    return np.array([*bounds[:-1], most + 1], np.int64)
