"""First states: a phase by name, or the user's own, as colour counts, cluster sizes or edges."""

import math
from collections.abc import Callable
from typing import Literal, TypeAlias, TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from .._checks import Array
from . import phases

# A name, or a state: colour counts, cluster sizes or pairs of vertices.
Start: TypeAlias = Literal["disordered", "ordered", "one-colour"] | ArrayLike
Located = TypeVar("Located")

ONE_COLOUR = "one-colour"


def _at_phase(
    locate: Callable[..., Located], start: str, n: int, lam: Array, q: Array | int
) -> Located:
    """Call `phase_counts` or `phase_giant`, also under `jit` if the start needs nothing traced."""
    if _checks.choice("start", start, phases.PHASES) == "disordered":
        return locate(n, 0, 1 if _checks.is_traced(q) else q, start)
    if _checks.is_traced(lam, q):
        raise TypeError("the ordered start is found on the host: call init outside jit and vmap")
    with jax.ensure_compile_time_eval():
        return locate(n, lam, q, start)


def counts(start: Start, n: int, lam: Array, q: int) -> Array:
    """Return q colour counts. In the ordered phase the first is the largest."""
    if isinstance(start, str):
        if _checks.choice("start", start, (*phases.PHASES, ONE_COLOUR)) == ONE_COLOUR:
            return np.pad([n], (0, q - 1))
        return _at_phase(phases.phase_counts, start, n, lam, q)
    given = _parts(start, n, "colour counts")
    if len(given) != q:
        raise ValueError(f"start must have one count for each of {q} colours, got {len(given)}")
    return given


def sizes(start: Start, n: int, lam: Array, q: Array) -> Array:
    """Return n cluster sizes, padded with zeros. A phase is its giant among isolated vertices."""
    if isinstance(start, str):
        giant = max(_at_phase(phases.phase_giant, start, n, lam, q), 1)
        named = np.ones(n, np.int32)
        named[0], named[1:giant] = giant, 0
        return named
    given = _parts(start, n, "cluster sizes")
    if len(given) > n:
        raise ValueError(f"start must list at most n = {n:,} cluster sizes, got {len(given):,}")
    return _checks.array_module(given).pad(given, (0, n - len(given)))


def _parts(start: Start, n: int, what: str) -> Array:
    parts = _checks.array_module(start).asarray(start)
    if parts.ndim != 1:
        raise ValueError(f"start must be a phase's name or a list of {what}, got {start!r:.40}")
    message = f"the {what} in start must add up to n = {n:,}"
    if _checks.is_traced(parts):
        whole = parts.astype(np.int64)
        is_whole = (whole.astype(parts.dtype) == parts).all()
        return _checks.checked(whole, is_whole & (whole.min() >= 0) & (whole.sum() == n), message)
    if (total := _checks.indices("start", parts, n + 1).sum(dtype=np.int64)) != n:
        raise ValueError(f"{message}, got {total:,}")
    return parts


def edges(start: Start, n: int, lam: Array, q: Array) -> np.ndarray:
    """Return the open edges, as pairs of vertices."""
    if _checks.is_traced(start):
        raise TypeError("a start's edges are checked on the host: call init outside jit and vmap")
    if isinstance(start, str):
        giant = _at_phase(phases.phase_giant, start, n, lam, q)
        return _typical_edges(n, giant, float(lam) / n, float(q)) if giant else np.zeros((0, 2))
    pairs = np.asarray(start)
    if pairs.shape != (0,) and pairs.shape[1:] != (2,):
        raise ValueError(f"start must be a phase's name or pairs of vertices, got {start!r:.40}")
    low, high = np.sort(_checks.indices("start", pairs, n).reshape(-1, 2)).astype(np.int64).T
    if (low == high).any() or len(np.unique(low * n + high)) < len(low):
        raise ValueError("start must not hold a loop or an edge twice: the graph has neither")
    return np.stack([low, high], axis=1)


def _typical_edges(n: int, giant: int, p: float, q: float) -> np.ndarray:
    """Return one fixed graph that looks like the ordered phase, with a giant of exactly this size.

    A thinner giant, such as a tree, would fall apart before the dynamics could thicken it.
    """
    from scipy import sparse

    generator = np.random.default_rng(0)
    dominant = min(round(giant + (n - giant) / q), n)
    inner = _percolation(generator, dominant, p)
    graph = sparse.csr_array((np.ones(len(inner)), inner.T), shape=(dominant, dominant))
    _, labels = sparse.csgraph.connected_components(graph, directed=False)
    root = np.argmax(labels == np.bincount(labels).argmax())
    # The largest cluster is cut back in breadth-first order, or grown by pendant vertices.
    kept = sparse.csgraph.breadth_first_order(graph, int(root), False, False)[:giant]
    number = np.full(dominant, -1)
    number[kept] = np.arange(len(kept))
    inner, pendant = number[inner], np.arange(len(kept), giant)
    stalks = np.stack([pendant, generator.integers(pendant)], axis=1)
    outer = giant + _percolation(generator, n - giant, p / (p + q * (1 - p)))
    return np.concatenate([inner[(inner >= 0).all(axis=1)], stalks, outer])


def _percolation(generator: np.random.Generator, n: int, p: float) -> np.ndarray:
    pairs = math.comb(n, 2)
    chosen = generator.choice(pairs, generator.binomial(pairs, p), replace=False)
    distance, vertex = np.divmod(chosen, max(n, 1))  # round a circle, each pair comes up once
    return np.stack([vertex, (vertex + distance + 1) % max(n, 1)], axis=1)
