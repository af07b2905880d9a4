"""Exact transition matrices on colour counts, built from sums of positive terms alone."""

import collections
import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse, special

from .partition import cluster_laws

MOST_SORTED_STATES = 5000
MOST_SORTED_VERTICES = 600
MOST_LABELLED_STATES = 200_000
MOST_BAND_ENTRIES = 4 * 10**7
_HOPELESS = 50  # with this many vertices and colours, even counting the states is a waste

Parts = tuple[int, ...]


def log_class_weight(counts: np.ndarray, p: float) -> np.ndarray:
    """Return log of (1 − p)^(−pairs)/count!. Its product over the colours is the Potts law."""
    return -counts * (counts - 1) / 2 * math.log1p(-p) - special.gammaln(counts + 1)


def swendsen_wang(n: int, p: float, q: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sorted counts, the log of how many labellings each has, and the dense matrix.

    A row is the law of the counts after the clusters of each class in turn have been coloured.
    Colouring a class of m means colouring the cluster of one vertex, and then a class of m − k.
    """
    if n > (most := _most_vertices(q)):
        raise ValueError(
            f"the exact Swendsen–Wang matrix at q = {q} reaches n = {most}, got {n:,}: "
            "use escape_times or rare_escape_time"
        )
    laws = np.asarray(cluster_laws(n, p))
    states, splits = _splits(n, q)
    row_of = {parts: row for row, parts in enumerate(states)}
    matrix = np.empty((len(states), len(states)))

    def add_class(law: np.ndarray, classes: Parts) -> None:
        done = sum(classes)
        most = min(classes[-1], n - done) if classes else n
        # Entry [m, r]: after m more vertices, the counts but that of a uniform colour are r.
        others = np.zeros((most, len(splits[done + most][0])))
        for m in range(1, most + 1):
            state, chance = splits[done + m - 1]
            others[m - 1, : len(state)] = law[state] * chance
            state = splits[done + m][0]
            law = np.bincount(state, laws[m - 1, m:0:-1].copy() @ others[:m, : len(state)])
            if done + m == n:
                matrix[row_of[(*classes, m)]] = law
            elif m * (q - len(classes)) >= n - done:
                add_class(law, (*classes, m))

    add_class(np.ones(1), ())
    counts = np.zeros((len(states), q), np.int64)
    for row, parts in zip(counts, states, strict=True):
        row[: len(parts)] = parts
    return counts, np.array([_log_labellings(parts, q) for parts in states]), matrix


def _most_vertices(q: int) -> int:
    """The largest n whose partitions into q parts or fewer are few enough."""
    partitions = [1] + [0] * MOST_SORTED_VERTICES
    for part in range(1, min(q, MOST_SORTED_VERTICES) + 1):
        for total in range(part, len(partitions)):
            partitions[total] += partitions[total - part]
    return sum(count <= MOST_SORTED_STATES for count in partitions[1:])


def _partitions(total: int, slots: int, most: int) -> Iterator[Parts]:
    if total == 0:
        yield ()
        return
    for first in range(math.ceil(total / slots), min(total, most) + 1):
        for rest in _partitions(total - first, slots - 1, first):
            yield (first, *rest)


def _splits(n: int, q: int) -> tuple[list[Parts], list[tuple[np.ndarray, np.ndarray]]]:
    """List the sorted counts of n vertices, and the ways to set one colour aside at each total.

    The counts of the other colours have one number at every total. For each of them, a total's
    entry holds the state that they belong to, and the chance that it leaves just them.
    """
    number: dict[Parts, int] = {}
    splits = []
    for total in range(n + 1):
        states = list(_partitions(total, q, total))
        ways = []
        for row, parts in enumerate(states):
            for count, colours in _multiplicities(parts, q).items():
                at = parts.index(count) if count else len(parts)
                others = number.setdefault(parts[:at] + parts[at + 1 :], len(number))
                ways.append((others, row, colours))
        _, rows, colours_of = np.array(sorted(ways)).T
        splits.append((rows.copy(), colours_of / q))
    return states, splits


def _multiplicities(parts: Parts, q: int) -> dict[int, int]:
    return {count: parts.count(count) for count in parts} | (
        {0: q - len(parts)} if len(parts) < q else {}
    )


def _log_labellings(parts: Parts, q: int) -> float:
    repeats = math.prod(map(math.factorial, collections.Counter(parts).values()))
    return math.log(math.perm(q, len(parts)) // repeats)


def potts_glauber(n: int, p: float, q: int) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """Return the labelled counts, zeros for their log labellings, and the matrix of one update."""
    size = math.comb(n + q - 1, q - 1) if min(n, q) < _HOPELESS else math.inf
    band = size * (q - 1) / (n + q - 1)  # the states in which colour 0 is absent
    if size > MOST_LABELLED_STATES or size * max(band, q * q) > MOST_BAND_ENTRIES:
        raise ValueError(
            f"the exact Potts Glauber matrix at n = {n:,}, q = {q} is too large: "
            "take a smaller n (up to 429 at q = 3, and 52 at q = 4), or use escape_times"
        )
    bars = np.array(list(itertools.combinations(range(n + q - 1), q - 1)))
    states = np.diff(bars, axis=1, prepend=-1, append=n + q - 1) - 1
    row_of = {state.tobytes(): row for row, state in enumerate(states)}
    unit = np.eye(q, dtype=states.dtype)
    rows, columns, chances = [], [], []
    for old in range(q):
        present = np.flatnonzero(states[:, old])
        others = states[present] - unit[old]
        heat_bath = special.softmax(-math.log1p(-p) * others, axis=1)
        for new in range(q):
            rows.append(present)
            columns.append([row_of[state.tobytes()] for state in others + unit[new]])
            chances.append(states[present, old] / n * heat_bath[:, new])
    entries = np.concatenate(chances), (np.concatenate(rows), np.concatenate(columns))
    return states, np.zeros(len(states)), sparse.csr_array(entries, shape=(len(states),) * 2)
