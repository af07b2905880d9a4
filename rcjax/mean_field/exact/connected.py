"""Exact draws of the edges of an FK sample on the complete graph, given its cluster sizes.

Each cluster is then G(k, p), conditioned to be connected. Number its vertices in breadth-first
order. Each vertex but the first has a parent, the earliest of its neighbours, and these are sorted
independent geometric numbers, conditioned to lie before their children. The pairs between a parent
and its child are untested, so they hold an edge with probability p.
"""

import numpy as np


def edges(generator: np.random.Generator, sizes: np.ndarray, p: float) -> list[np.ndarray]:
    """Return pairs of vertices for each row of cluster sizes. Every row adds up to the same n."""
    n = int(sizes[0].sum())
    children, parents = _spanning_trees(generator, sizes[sizes > 0].astype(np.int64), p)
    untested = np.cumsum(children - parents - 1)
    total = int(untested[-1]) if len(untested) else 0
    chosen = generator.choice(total, generator.binomial(total, p), replace=False, shuffle=False)
    whose = np.searchsorted(untested, chosen, side="right")
    later = np.r_[children, children[whose]]
    earlier = np.r_[parents, children[whose] - (untested[whose] - chosen)]
    pairs = np.column_stack([earlier, later])[np.argsort(later, kind="stable")]
    return np.split(pairs % n, np.searchsorted(pairs[:, 1], n * np.arange(1, len(sizes))))


def _spanning_trees(
    generator: np.random.Generator, sizes: np.ndarray, p: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return every vertex that has a parent, and that parent. Clusters follow one another."""
    parent_of = np.full(sizes.sum(), -1)
    roots, counts = (np.cumsum(sizes) - sizes)[sizes > 1], sizes[sizes > 1] - 1
    log_closed = np.log1p(-p)
    while len(roots):
        starts = np.cumsum(counts) - counts
        root, count = np.repeat(roots, counts), np.repeat(counts, counts)
        children = root + 1 + np.arange(len(root)) - np.repeat(starts, counts)
        # The last vertex of a cluster is nobody's parent, so the geometric law stops before it.
        lots = generator.random(len(root)) * np.expm1(count * log_closed)
        parents = np.sort(root + np.minimum(np.log1p(lots) / log_closed, count - 1).astype(int))
        parent_of[children] = parents
        failed = np.logical_or.reduceat(parents >= children, starts)
        roots, counts = roots[failed], counts[failed]
    children = np.flatnonzero(parent_of >= 0)
    return children, parent_of[children]
