"""Transition matrices on edge configurations, with every entry accurate however small it is."""

from typing import Literal, get_args

import numpy as np

from .. import _checks
from ..model import RandomCluster
from .enumeration import check_size, contracted_edges, ranks

MAX_EDGES = 12
MAX_CLUSTER_Q = 1e9  # q^−24 must stay far from underflow
ExactDynamics = Literal["glauber", "swendsen-wang", "chayes-machta"]
DYNAMICS = get_args(ExactDynamics)


def transition_matrix(
    model: RandomCluster, dynamics: ExactDynamics = "glauber", active: int = 1
) -> np.ndarray:
    """Return the matrix of one step, from row to column, indexed as `law` is; up to 12 edges.

    Args:
        model: the model.
        dynamics: "glauber" (one heat-bath update of a uniform edge), "swendsen-wang" (whole q) or
            "chayes-machta" (q ≥ 1).
        active: the number of colours that Chayes–Machta resamples, at most q.
    """
    m = check_chain(model, MAX_EDGES, "estimate it with rc.sample or rc.coupling_times")
    _checks.choice("dynamics", dynamics, DYNAMICS)
    if dynamics != "chayes-machta" and active != 1:
        raise ValueError(f"active belongs to 'chayes-machta': leave it out for {dynamics!r}")
    if dynamics == "glauber":
        return _glauber(model) if m else np.ones((1, 1))
    q = float(_checks.real(f"q for {dynamics}", model.q, 1, MAX_CLUSTER_Q))
    if dynamics == "swendsen-wang" and not q.is_integer():
        raise ValueError(f"Swendsen–Wang needs a whole q, got {q}: use 'chayes-machta'")
    colours = q if dynamics == "swendsen-wang" else active
    return _cluster_dynamics(model, _checks.integer("active", colours, 1, int(q)))


def check_chain(model: RandomCluster, most: int, remedy: str) -> int:
    """Return the number of edges, unless there are too many or the model is traced."""
    if _checks.is_traced(model):
        raise TypeError("exact chains are solved on the host: call this outside jit, vmap and grad")
    return check_size(model, most, remedy)


def heat_bath(model: RandomCluster) -> tuple[np.ndarray, np.ndarray]:
    """Return the chances that an update closes and opens an edge, by configuration and edge."""
    p, q, rank = np.asarray(model.p), float(model.q), ranks(model.graph)
    states, bits = np.arange(len(rank))[:, None], 1 << np.arange(model.graph.num_edges)
    closed = np.where(rank[states | bits] > rank[states & ~bits], q, 1) * (1 - p)
    return closed / (closed + p), p / (closed + p)


def _glauber(model: RandomCluster) -> np.ndarray:
    closes, opens = heat_bath(model)
    size, m = opens.shape
    states, bits = np.arange(size)[:, None], 1 << np.arange(m)
    matrix = np.zeros((size, size))
    np.add.at(matrix, (states, states & ~bits), closes / m)
    np.add.at(matrix, (states, states | bits), opens / m)
    return matrix


def _cluster_dynamics(model: RandomCluster, active: int) -> np.ndarray:
    """Expand each edge's fate (kept closed, kept open, resampled) into an old and a new state."""
    rank = ranks(model.graph)
    weights = _fates(model, rank, active).reshape(-1, 1, 1)
    for p in np.broadcast_to(model.p, model.graph.num_edges):
        size = weights.shape[-1]
        closed, kept, resampled = np.moveaxis(weights.reshape(-1, 3, size, size), 1, 0)
        weights = np.empty((len(closed), 2, size, 2, size))
        weights[:, :, :, 0] = resampled[:, None] * (1 - p)
        weights[:, :, :, 1] = resampled[:, None] * p
        weights[:, 0, :, 0] += closed
        weights[:, 1, :, 1] += kept
        weights = weights.reshape(-1, 2 * size, 2 * size)
    weights *= float(model.q) ** rank[:, None]
    return weights[0]


def _fates(model: RandomCluster, rank: np.ndarray, active: int) -> np.ndarray:
    """Weigh the colourings behind each assignment of fates, whose e-th ternary digit is edge e's.

    The edges of one active colour must be exactly the resampled ones, and the edges kept open must
    be inactive. Requiring "at least" instead of "exactly" gives a product over clusters. Inclusion
    and exclusion then cancels heavily, so it is done in integers.
    """
    edges = contracted_edges(model.graph).tolist()
    touched, kept, resampled = np.zeros((3, 1), np.int64)
    for edge, (tail, head) in enumerate(edges):
        touched = np.concatenate([touched, touched | 1 << tail | 1 << head])
        kept = np.concatenate([kept, kept | 1 << edge, kept])
        resampled = np.concatenate([resampled, resampled, resampled | 1 << edge])
    sizes = np.bitwise_count(touched).astype(np.int64)
    n, clusters = int(sizes[-1]), sizes - rank
    possible = touched[kept] & touched[resampled] == 0
    kept, resampled = kept[possible], resampled[possible]
    untouched = n - sizes[kept] - sizes[resampled]
    top, bottom = float(model.q).as_integer_ratio()

    def powers(base: int) -> np.ndarray:
        return np.array([base**k for k in range(n + 1)], object)

    counts = np.zeros(len(possible), object)
    counts[possible] = (
        powers(active)[clusters[resampled]]
        * powers(top - active * bottom)[clusters[kept]]
        * powers(top)[untouched]
        * powers(bottom)[n - clusters[kept] - untouched]
    )
    for edge in range(len(edges)):
        by_fate = counts.reshape(-1, 3, 3**edge)
        by_fate[:, 0] -= by_fate[:, 2]
    return (counts / top**n).astype(np.float64)
