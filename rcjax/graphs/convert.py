"""Graphs from and to other libraries, and stacks of graphs."""

import numbers
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

import jax
import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from .._pytree import replace
from ..graph import FREE, Graph
from .repeats import Repeats, without_repeats

if TYPE_CHECKING:
    import networkx
    from scipy.sparse import sparray


def from_networkx(
    network: "networkx.Graph",
    wired: Iterable[Iterable[Hashable]] = (),
    *,
    repeats: Repeats = "auto",
) -> Graph:
    """Convert a networkx graph, keeping the order of its nodes and edges.

    The attribute `weight`, 1 where an edge lacks it, becomes `weights` if all are at least 0.

    Args:
        network: of any of the four kinds. Its nodes become `labels`.
        wired: disjoint classes of nodes.
        repeats: as in `read`. "auto" keeps the parallel edges of an undirected multigraph.
    """
    if not hasattr(network, "is_multigraph"):
        raise TypeError(f"network must be a networkx graph, got {type(network).__name__}")
    number = {node: index for index, node in enumerate(network)}
    arcs = list(network.edges())
    pairs = np.array([(number[u], number[v]) for u, v in arcs], np.int32).reshape(-1, 2)
    rule = "keep" if repeats == "auto" and not network.is_directed() else repeats
    given = [weight for *_, weight in network.edges(data="weight", default=1)]
    is_numeric = all(isinstance(weight, numbers.Real) for weight in given)
    weights = _usable(np.array(given, float)) if is_numeric else None
    edges, weights = without_repeats(pairs, weights, rule, lambda i: f"the edge {arcs[i]!r}")
    try:
        classes = [[number[node] for node in nodes] for nodes in wired]
    except (KeyError, TypeError) as error:
        raise ValueError(f"wired must list classes of the network's nodes: {error!r}") from None
    return Graph(edges, len(number), classes, labels=list(number), weights=weights)


def to_networkx(graph: Graph) -> "networkx.MultiGraph":
    """Return a multigraph on the labels. An edge's key is its index in `graph.edges`.

    A wired node has the attribute `wired`, the number of its class, and a weighted edge `weight`.
    """
    import networkx

    labels = graph.labels
    network: networkx.MultiGraph = networkx.MultiGraph()
    for label, wired in zip(labels, graph.wiring.tolist(), strict=True):
        network.add_node(label, **({} if wired == FREE else {"wired": wired}))
    if len(network) < graph.num_vertices:
        raise ValueError(
            "networkx would merge vertices with equal labels: make the labels distinct"
        )
    for index, (tail, head) in enumerate(graph.edges.tolist()):
        weight = {} if graph.weights is None else {"weight": float(graph.weights[index])}
        network.add_edge(labels[tail], labels[head], index, **weight)
    return network


def from_sparse(
    matrix: "sparray | ArrayLike", wired: Iterable[Iterable[int]] = (), *, repeats: Repeats = "auto"
) -> Graph:
    """Convert an adjacency matrix. Each entry other than 0 is an edge, whatever its value.

    The values become `weights` if they are positive and not all 1.

    Args:
        matrix: square, SciPy sparse or dense; symmetric, or holding each edge once.
        wired: disjoint classes of vertices.
        repeats: as in `read`, for a matrix with some edges in both triangles and some in one.
    """
    from scipy import sparse

    entries = sparse.coo_array(matrix, copy=True)
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1]:
        raise ValueError(
            f"an adjacency matrix must be square, got shape {entries.shape}: "
            "pass a list of edges to rc.Graph"
        )
    entries.sum_duplicates()
    pairs = np.column_stack(entries.nonzero())
    values = entries.data[entries.data != 0]
    weights = _usable(values.astype(float)) if np.isrealobj(values) else None
    edges, weights = without_repeats(
        pairs, weights, repeats, lambda index: f"the entry {pairs[index].tolist()}"
    )
    return Graph(edges, entries.shape[0], wired, weights=weights)


def _usable(values: np.ndarray) -> np.ndarray | None:
    """Return the values if they can be couplings and say more than that there are edges."""
    return values if (np.isfinite(values) & (values >= 0)).all() and (values != 1).any() else None


def stack(graphs: Iterable[Graph]) -> Graph:
    """Stack graphs with equal numbers of vertices and of edges along a new first axis, for `vmap`.

    The stack is known to hold trees, or a single wired class, only if every graph is.
    """
    graphs = list(graphs)
    if not graphs or not all(isinstance(graph, Graph) for graph in graphs):
        raise ValueError("stack needs a list of one or more graphs")
    graphs = [graph.checked() if graph.edges.ndim == 2 else graph for graph in graphs]
    sizes = sorted({(graph.num_vertices, graph.num_edges) for graph in graphs})
    if len(sizes) > 1:
        raise ValueError(
            f"stacked graphs must have equal (vertices, edges), got {sizes[0]} and {sizes[1]}"
        )
    rootings = [graph.rooting for graph in graphs if graph.rooting is not None]
    bounds = {
        name: max((getattr(rooting, name) for rooting in rootings), default=0)
        for name in ("depth_bound", "degree_bound")
    }
    single_class = all(graph.single_class for graph in graphs)
    alike = [
        replace(
            graph,
            rooting=replace(graph.rooting, **bounds) if len(rootings) == len(graphs) else None,
            single_class=single_class,
        )
        for graph in graphs
    ]
    join = _checks.array_module(alike).stack
    return jax.tree.map(lambda *arrays: join(arrays), *alike)
