"""Random graphs whose degrees vary: Erdős–Rényi, given degrees, and Galton–Watson trees."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import jax
import numpy as np

from .. import _checks, _random
from .._checks import Array
from .._random import Key
from ..graph import MAX_EDGES, MAX_VERTICES, Graph
from . import regular
from .regular import PAIRED_AT_ONCE, PAIRING_BUDGET, require_room

Offspring: TypeAlias = Sequence[float] | Array  # the chances of 0, 1, 2, … children
# Of some neighbouring vertices of a level, how many have each number of children. These counts
# cost little, so a tree that is too large is refused before it is built.
_Row: TypeAlias = np.ndarray

_GAPS_AT_ONCE = 2**20
_USUAL_TRIES = 100  # of the pairing, which a graph of any size may take on average
_PATIENCE = 20  # times the pairings that are allowed on average
_TOTAL_TOLERANCE = 1e-6  # leaves room for single precision, and for a tail that was cut off
_MAX_HEIGHT = 100_000
_BYTES_PER_EDGE = 32  # at the peak of drawing a graph
_BYTES_PER_TREE_EDGE = 48
_BYTES_PER_SIMPLE_EDGE = 128


@functools.partial(jax.jit, static_argnames="purpose")
def _seed(key: jax.Array, purpose: str) -> jax.Array:
    return jax.random.key_data(_random.for_purpose(key, purpose))


def _generator(key: Key, purpose: str) -> np.random.Generator:
    """Like `host_generator`, in one call of JAX, since each costs more than a small graph does."""
    seed = _seed(key if isinstance(key, jax.Array) else _random.as_key(key), purpose)
    if _checks.is_traced(seed):
        raise TypeError("this function runs on the host, so its key cannot be traced")
    return np.random.default_rng(np.asarray(seed))


def erdos_renyi(key: Key, n: int, mean_degree: float) -> Graph:
    """Return the Erdős–Rényi graph G(n, mean_degree / (n − 1)).

    Each pair of the n vertices is an edge independently with that probability, so `mean_degree` is
    exactly a vertex's expected degree. Isolated vertices are kept. The time is linear in the
    numbers of vertices and edges.
    """
    n = _checks.integer("n", n, 1, MAX_VERTICES)
    degree = _checks.real("mean_degree", mean_degree, 0)
    if degree.shape or _checks.is_traced(degree):
        raise ValueError("mean_degree must be one plain number")
    if degree > n - 1:
        raise ValueError(f"mean_degree must be at most n − 1 = {n - 1:,}, got {degree:g}")
    expected = math.ceil(degree * n / 2)
    _checks.integer("the expected number of edges, mean_degree × n / 2,", expected, 0, MAX_EDGES)
    require_room(n, expected, _BYTES_PER_EDGE)
    rng, chance = _generator(key, "erdos renyi"), float(degree) / max(n - 1, 1)
    if not chance:
        return Graph([], n)

    # The pair u < v has the number v(v − 1)/2 + u, and the gaps between edges are geometric.
    pairs, last, parts = n * (n - 1) // 2, -1, []
    at_once = min(expected + 4 * math.isqrt(expected), _GAPS_AT_ONCE)
    while last < pairs:
        numbers = last + np.minimum(rng.geometric(chance, at_once), pairs + 1).cumsum()
        is_past = numbers >= pairs  # sums that lie further on may have overflowed
        last = pairs if is_past.any() else numbers[-1]
        parts.append(_numbered_pairs(numbers[: is_past.argmax()] if last == pairs else numbers))
    return Graph(np.concatenate(parts), n)


def _numbered_pairs(numbers: np.ndarray) -> np.ndarray:
    """Return the pairs u < v for which v(v − 1)/2 + u are these numbers."""
    heads = np.rint(np.sqrt(2 * numbers + 1)).astype(np.int64)  # off by at most one
    heads -= heads * (heads - 1) // 2 > numbers
    heads += heads * (heads + 1) // 2 <= numbers
    return np.stack([numbers - heads * (heads - 1) // 2, heads], axis=1).astype(np.int32)


def with_degrees(key: Key, degrees: Sequence[int] | Array, *, simple: bool = False) -> Graph:
    """Return the configuration model: a random multigraph in which vertex v has `degrees[v]`.

    Each vertex gets as many half-edges as its degree, and all are paired uniformly at random, in
    linear time. Loops and repeated edges are kept, and a loop adds 2 to its vertex's degree.

    Args:
        key: a JAX key or an integer seed.
        degrees: one whole number for each vertex, with an even sum.
        simple: pair afresh until there is no loop or repeat, which gives exactly the uniform law on
            simple graphs with these degrees. That takes about exp(ν/2 + ν²/4) tries, where
            ν = Σ d(d − 1) / Σ d. It is refused if that is above 100, unless the graph is so small
            that the tries shuffle at most 2·10⁷ half-edges. A graph with more than half of all
            possible edges is drawn as the complement of a sparse one.
    """
    if _checks.is_traced(degrees):
        raise TypeError("degrees set a shape, so they cannot be traced")
    if np.ndim(degrees) != 1 or not len(degrees):
        raise ValueError("degrees must list one whole number for each vertex, such as [3, 2, 2, 1]")
    each = _checks.indices("degrees", degrees, 2 * MAX_EDGES + 1).astype(np.int64)
    n, total = len(each), int(each.sum())
    if total % 2:
        raise ValueError(f"degrees must have an even sum, as an edge has two ends, got {total:,}")
    _checks.integer("the number of edges, half the sum of the degrees,", total // 2, 0, MAX_EDGES)
    require_room(n, total // 2, _BYTES_PER_SIMPLE_EDGE if simple else _BYTES_PER_EDGE)
    rng = _generator(key, "with degrees")
    if simple:
        return regular.from_codes(_simple_graph(rng, each), n)
    half_edges = np.repeat(np.arange(n, dtype=np.int32), each)
    rng.shuffle(half_edges)
    return Graph(half_edges.reshape(-1, 2), n)


def _simple_graph(rng: np.random.Generator, degrees: np.ndarray) -> np.ndarray:
    """Return the edge codes of a uniform simple graph with these degrees."""
    if not _is_graphical(degrees):
        raise ValueError(
            "no simple graph has these degrees, by the Erdős–Gallai test: lower the largest, or "
            "allow loops and repeated edges by leaving out simple"
        )
    missing = len(degrees) - 1 - degrees
    if missing.sum() < degrees.sum():
        return regular.complement(_first_simple_pairing(rng, missing), len(degrees))
    return _first_simple_pairing(rng, degrees)


def _first_simple_pairing(rng: np.random.Generator, degrees: np.ndarray) -> np.ndarray:
    half_edges = max(int(degrees.sum()), 1)
    loops = float((degrees * (degrees - 1)).sum()) / (2 * half_edges)  # in a pairing, on average
    log_tries, allowed = loops + loops**2, max(_USUAL_TRIES, PAIRING_BUDGET / half_edges)
    if log_tries <= math.log(allowed):
        # On few vertices that estimate can be far too low, so the search has an end as well.
        batches = math.ceil(_PATIENCE * allowed * half_edges / max(half_edges, PAIRED_AT_ONCE))
        pairings = regular.simple_pairings(rng, degrees, math.exp(log_tries))
        for found in itertools.islice(pairings, batches):
            if len(found):
                return found[0]
    raise ValueError(
        "a pairing with these degrees is simple too rarely for an exact sample: allow loops and "
        "repeated edges by leaving out simple, or for equal degrees use random_regular"
    )


def _is_graphical(degrees: np.ndarray) -> bool:
    """Tell whether, for every k, the k largest degrees can be met by a simple graph."""
    n = len(degrees)
    if degrees.max() >= n:
        return False
    counts = np.bincount(degrees, minlength=n + 1)
    sums = np.append(0, np.repeat(np.arange(n + 1), counts)[::-1].cumsum())  # of the k largest
    k = np.arange(1, n + 1)
    # Each other vertex takes min(its degree, k) of their edges.
    ample = np.maximum(n - counts.cumsum()[:-1], k)
    return bool((sums[k] <= k * (k - 1) + k * (ample - k) + sums[-1] - sums[ample]).all())


def galton_watson(key: Key, offspring: Offspring, height: int, *, survive: bool = False) -> Graph:
    """Return a Galton–Watson tree, cut at a height, whose last level is wired.

    Every vertex above that level has k children with probability `offspring[k]`, independently.
    Leaves higher up are free, so a tree that dies out has no wired vertex. Vertices are numbered
    breadth first from the root 0, and edge e joins e + 1 to its parent. The time is linear in the
    size of the tree.

    Args:
        key: a JAX key or an integer seed.
        offspring: the probabilities of 0, 1, 2, … children.
        height: the number of edges between the root and the wired level, at most 100,000.
        survive: condition the tree on reaching that level, however unlikely that is.
    """
    children, chances = offspring_law(offspring)
    height = _checks.integer("height", height, 0, _MAX_HEIGHT)
    if survive and height and not children.any():
        raise ValueError("the tree cannot survive, since no vertex has children")
    rng = _generator(key, "galton watson")
    grow = _surviving_rows if survive else _rows
    rows, edges, last_size = [], 0, 1
    for level, level_rows in enumerate(grow(rng, children, chances, height), 1):
        rows += level_rows
        last_size = int(sum(level_rows) @ children)
        edges += last_size
        if edges > MAX_EDGES:
            raise ValueError(
                f"the tree has more than {MAX_EDGES:,} edges by level {level:,}: lower the height "
                "or the mean number of children"
            )
    require_room(edges + 1, edges, _BYTES_PER_TREE_EDGE)

    families = [rng.permutation(np.repeat(children, row)) for row in rows]
    sizes = np.concatenate([children[:0], *families])
    parents = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    vertices = np.arange(len(parents) + 1, dtype=np.int32)
    graph = Graph(np.stack([parents, vertices[1:]], axis=1), len(vertices))
    return graph.with_boundary(vertices >= len(vertices) - last_size)


def offspring_law(offspring: Offspring) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of children that can occur, and their probabilities."""
    if _checks.is_traced(offspring):
        raise TypeError("offspring cannot be traced: pass plain numbers")
    if np.ndim(offspring) != 1 or not len(offspring):
        raise ValueError(
            "offspring must list the probabilities of 0, 1, 2, … children, such as "
            f"[0.1, 0.3, 0.6], got {offspring!r}"
        )
    chances = np.asarray(_checks.real("offspring", offspring, 0, 1))
    total = chances.sum()
    if abs(total - 1) > _TOTAL_TOLERANCE:
        raise ValueError(
            f"offspring lists the probabilities of 0, 1, 2, … children, which must add up to 1, "
            f"but their sum is {total:.8g}"
        )
    children = np.flatnonzero(chances)
    return children, chances[children] / total


def _rows(
    rng: np.random.Generator, children: np.ndarray, chances: np.ndarray, height: int
) -> Iterator[list[_Row]]:
    """Yield each level that has parents, as one row."""
    size = 1
    for _ in range(height):
        row = rng.multinomial(size, chances)
        yield [row]
        if not (size := int(row @ children)):
            return


def _surviving_rows(
    rng: np.random.Generator, children: np.ndarray, chances: np.ndarray, height: int
) -> Iterator[list[_Row]]:
    """Yield those levels for a tree that reaches the last one, as three rows from left to right.

    The leftmost line of descent that gets there is the spine (after Geiger). Vertices to its left
    are conditioned to die out in time, and those to its right are not conditioned at all.
    """
    extinct = [0.0]  # the chance that a vertex has no descendant so many levels down
    while len(extinct) < height:
        extinct.append(min(float(chances @ extinct[-1] ** children), 1))
    places = np.arange(children.max() + 1)
    doomed = ordinary = 0
    for child_dies in reversed(extinct[:height]):
        all_die = child_dies**places  # of so many children
        # By place, the weight of the spine's being further left.
        before = all_die.cumsum() - all_die
        on_spine = _drawn_by_weight(rng, 1, chances * before[children])
        family = int(on_spine @ children)
        place = int(_drawn_by_weight(rng, 1, all_die[:family]).argmax())
        left = _drawn_by_weight(rng, doomed, chances * all_die[children])
        right = rng.multinomial(ordinary, chances)
        yield [left, on_spine, right]
        doomed = int(left @ children) + place
        ordinary = int(right @ children) + family - 1 - place


def _drawn_by_weight(rng: np.random.Generator, draws: int, weights: np.ndarray) -> np.ndarray:
    """Return how often each place is drawn. With no draws, the weights may all be 0."""
    return rng.multinomial(draws, weights / weights.sum() if draws else weights)
