"""Uniform random regular graphs."""

import math
from collections.abc import Iterator

import numpy as np

from .. import _checks
from .._memory import require_memory
from .._random import Key, host_generator
from ..graph import MAX_EDGES, MAX_VERTICES, Graph

PAIRING_BUDGET = 2e7  # half-edges shuffled on average, restarts included
PAIRED_AT_ONCE = 2**14  # half-edges, if the graph is small
_PAIRING_BYTES = 64  # for each edge, at the peak
_SWITCHING_BYTES = 96
_BYTES_PER_VERTEX = 8
_SURELY_FREE = 2**24  # bytes; asking would cost more than a small graph does


def random_regular(key: Key, degree: int, n: int) -> Graph:
    """Return a uniformly random simple graph on n vertices, all of this degree.

    The pairing model with restart, which is exact, is used up to degree 4, for degree 5 up to
    n = 9,000 and for degree 6 up to n = 500; a dense graph is the complement of a sparse one.
    Beyond that the graph comes from the switch chain, whose stationary law is uniform, run until
    each of the m edges has been switched about log m + 8 times.
    """
    n = _checks.integer("n", n, 1, MAX_VERTICES)
    degree = _checks.integer("degree", degree)
    if degree >= n or degree * n % 2:
        raise ValueError(
            f"no graph on {n:,} vertices has degree {degree:,} throughout: the degree must be "
            "below n, and their product even"
        )
    _checks.integer("the number of edges, degree × n / 2,", degree * n // 2, 0, MAX_EDGES)
    rng = host_generator(key)
    sparse_degree = min(degree, n - 1 - degree)
    log_tries = (sparse_degree**2 - 1) / 4 + sparse_degree**3 / (12 * n)
    if sparse_degree <= 4 or log_tries < math.log(PAIRING_BUDGET / (sparse_degree * n)):
        require_room(n, degree * n // 2, _PAIRING_BYTES)
        pairings = simple_pairings(rng, np.full(n, sparse_degree), math.exp(log_tries))
        codes = next(found[0] for found in pairings if len(found))
    else:
        require_room(n, degree * n // 2, _SWITCHING_BYTES)
        codes = _switching(rng, sparse_degree, n)
    return from_codes(complement(codes, n) if sparse_degree < degree else codes, n)


def require_room(n: int, edges: int, bytes_per_edge: int) -> None:
    """Refuse to draw a graph for which too little memory is free."""
    if (needed := _BYTES_PER_VERTEX * n + bytes_per_edge * edges) > _SURELY_FREE:
        require_memory(f"a random graph with {n:,} vertices and {edges:,} edges", needed)


def complement(codes: np.ndarray, n: int) -> np.ndarray:
    """Return the sorted codes of the edges that are not among these."""
    present = ~np.tri(n, dtype=bool).ravel()
    present[codes] = False
    return np.flatnonzero(present)


def from_codes(codes: np.ndarray, n: int) -> Graph:
    """Return the graph in which the code u·n + v stands for the edge uv."""
    return Graph(np.stack(np.divmod(codes, n), axis=1, dtype=np.int32), n)


def _codes(n: int, tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
    return np.minimum(tails, heads).astype(np.int64) * n + np.maximum(tails, heads)


def simple_pairings(
    rng: np.random.Generator, degrees: np.ndarray, tries: float
) -> Iterator[np.ndarray]:
    """Pair half-edges for ever, in batches that suit so many tries for one simple graph.

    Yields the simple graphs of each batch, if any, as rows of sorted edge codes.
    """
    n = len(degrees)
    at_once = max(1, int(min(tries, PAIRED_AT_ONCE / max(1, degrees.sum()))))
    half_edges = np.tile(np.repeat(np.arange(n), degrees), (at_once, 1))
    while True:
        tails, heads = np.hsplit(rng.permuted(half_edges, axis=1, out=half_edges), 2)
        loopless = (tails != heads).all(axis=1)
        codes = np.sort(_codes(n, tails[loopless], heads[loopless]))
        yield codes[np.diff(codes).all(axis=1)]


def _switching(rng: np.random.Generator, degree: int, n: int) -> np.ndarray:
    """Return the sorted edge codes after many rounds of switches, begun from a circulant graph.

    A round pairs all the edges at random and offers each pair ab, cd the switch to ad, cb. A pair
    takes it if none of those four edges is a loop or occurs twice among all the old and offered
    edges. That rule reads the same backwards, so a round is symmetric and keeps the uniform law.
    """
    m, density = degree * n // 2, degree / (n - 1)
    tails, jumps = np.arange(m) % n, np.arange(m) // n + 1
    jumps[degree // 2 * n :] = n // 2
    edges = rng.permutation(n).astype(np.int32)[np.stack([tails, (tails + jumps) % n], axis=1)]
    half = m // 2
    acceptance = (1 - density) ** 2 * math.exp(-4 * density)
    for _ in range(math.ceil((math.log(m) + 8) / acceptance)):
        rng.shuffle(edges.view(np.int64).ravel())
        flip = rng.integers(2, size=half, dtype=bool)
        (a, b), (c, d) = edges[:half].T, edges[half : 2 * half].T
        c, d = np.where(flip, d, c), np.where(flip, c, d)
        clash = _repeated(np.concatenate([_codes(n, a, d), _codes(n, c, b), _codes(n, *edges.T)]))
        switch = ~clash[: 4 * half].reshape(4, half).any(axis=0) & (a != d) & (c != b)
        edges[half : 2 * half] = np.stack([c, np.where(switch, b, d)], axis=1)
        edges[:half, 1] = np.where(switch, d, b)
    return np.sort(_codes(n, *edges.T))


def _repeated(codes: np.ndarray) -> np.ndarray:
    """Mark the codes that occur more than once, and the very few whose hashes collide."""
    # A hash in the high bits and the position in the low ones sort much faster than `argsort`.
    low = np.uint64((1 << len(codes).bit_length()) - 1)
    packed = codes.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) & ~low
    packed |= np.arange(len(codes), dtype=np.uint64)
    packed.sort()
    twins = np.flatnonzero(packed[1:] ^ packed[:-1] <= low)
    repeated = np.zeros(len(codes), bool)
    repeated[packed[twins] & low] = repeated[packed[twins + 1] & low] = True
    return repeated
