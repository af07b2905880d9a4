"""The partition function and the law. Configuration number Σ 2^e opens the edges e in the sum."""

import functools
from collections.abc import Callable, Iterator
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from .. import _checks, _process
from .._checks import Array
from ..graph import Graph
from ..model import RandomCluster, check_model
from .ranges import answer_for

MAX_EDGES = 24


def log_partition(model: RandomCluster) -> Array:
    """Return log Z, for up to 24 edges. It is differentiable in p and q, also at p = 0 and 1."""
    return _evaluate(_log_partition, model)


def law(model: RandomCluster) -> Array:
    """Return the probability of each of the 2^m configurations, for up to 24 edges.

    A configuration's index is the sum of 2^e over its open edges e. The law is differentiable.
    """
    return _evaluate(_law, model)


def edge_marginals(model: RandomCluster) -> Array:
    """Return each edge's probability of being open, for up to 24 edges. It is differentiable."""
    return _evaluate(_edge_marginals, model)


def check_size(model: RandomCluster, most: int, remedy: str) -> int:
    """Return the number of edges of one model, unless there are too many to enumerate."""
    if not isinstance(model, RandomCluster):
        raise TypeError(f"model must be a RandomCluster or Potts, got {type(model).__name__}")
    m = check_model(model).graph.num_edges
    if m > most:
        raise ValueError(f"this exact answer is limited to {most} edges, got {m:,}: {remedy}")
    return m


def contracted_edges(graph: Graph) -> Array:
    """Return the edges after wiring, with their ends renumbered below 2m."""
    xp = _checks.array_module(graph)
    ends = xp.asarray(graph.representatives)[graph.edges].ravel()
    numbers = (ends[:, None] > ends).sum(axis=1)
    return numbers.astype(np.uint8).reshape(graph.num_edges, 2)


def ranks(graph: Graph) -> np.ndarray:
    """Return, for each configuration, the number of clusters that its open edges remove."""
    rank = np.zeros(1, np.int64)
    for merges in _merges(np, contracted_edges(graph)):
        rank = np.concatenate([rank, rank + merges])
    return rank


def _merges(xp: ModuleType, edges: Array) -> Iterator[Array]:
    """Yield, for each edge and each configuration of those before it, whether it merges clusters.

    Only the ends still to come are labelled, so the whole table takes O(2^m) time and memory.
    """
    labels = edges.reshape(2 * len(edges), 1)
    for _ in range(len(edges)):
        tail, head, later = labels[0], labels[1], labels[2:]
        yield tail != head
        labels = xp.concatenate([later, xp.where(later == tail, head, later)], axis=1)


def _enumerate(xp: ModuleType, model: RandomCluster) -> tuple[Array, Array]:
    # Weights stay polynomials in p, so that derivatives hold at 0 and 1. Normalising after each
    # edge keeps them in range.
    graph, q = model.graph, model.q
    p = xp.broadcast_to(model.p, (graph.num_edges,))
    log_z = (graph.representatives == xp.arange(graph.num_vertices)).sum() * xp.log(q)
    weights = xp.ones(1, np.float64)
    for edge, merges in enumerate(_merges(xp, contracted_edges(graph))):
        opened = weights * xp.where(merges, p[edge] / q, p[edge])
        total = (1 - p[edge]) + opened.sum()
        weights = xp.concatenate([weights * ((1 - p[edge]) / total), opened / total])
        log_z += xp.log(total)
    return log_z, weights


def _log_partition(xp: ModuleType, model: RandomCluster) -> Array:
    return _enumerate(xp, model)[0]


def _law(xp: ModuleType, model: RandomCluster) -> Array:
    return _enumerate(xp, model)[1]


def _edge_marginals(xp: ModuleType, model: RandomCluster) -> Array:
    weights, marginals = _law(xp, model), []
    while len(weights) > 1:
        closed, opened = weights.reshape(2, -1)
        marginals.append(opened.sum() / (opened.sum() + closed.sum()))
        weights = closed + opened
    return xp.asarray(marginals[::-1], np.float64)


@functools.partial(jax.jit, static_argnums=0)
def _compiled(formula: Callable[..., Array], model: RandomCluster) -> Array:
    return formula(jnp, model)


def _evaluate(formula: Callable[..., Array], model: RandomCluster) -> Array:
    remedy = "use rc.tree on a tree, or estimate it with rc.density_of_states or rc.sample"
    check_size(model, MAX_EDGES, remedy)
    if _checks.is_traced(model):
        _process.check()
        return answer_for(model, _compiled(formula, model))
    return formula(np, jax.tree.map(np.asarray, model))
