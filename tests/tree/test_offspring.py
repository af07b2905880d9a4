"""The recursion on Galton–Watson trees, against enumeration and a recursion for the density."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from support import STANDARD_ERRORS

import rcjax as rc

SAMPLES = 2**13
OFFSPRING = [0.1, 0.2, 0.3, 0.4]


def recursion(p, q, offspring=OFFSPRING, key=0):
    return rc.tree.offspring_recursion(key, p, q, offspring, samples=SAMPLES)


def by_density(p, q, offspring, cells=2**12, levels=300):
    """The limits, from the law of log Φ on a grid and the linearised recursion beside it."""
    top, most = -np.log1p(-p), len(offspring) - 1
    y = np.exp(np.arange(most * cells + 1) * top / cells)
    above, below = y + (q - 1) * (1 - p), (1 - p) * y + p + (q - 1) * (1 - p)
    slope = y / above - (1 - p) * y / below
    cell, part = np.divmod(np.clip(np.log(above / below) / top * cells, 0, cells - 1e-9), 1)

    def spectrum(weights):
        moved = np.bincount(cell.astype(int), weights * (1 - part), len(y))
        return np.fft.rfft(moved + np.bincount(cell.astype(int) + 1, weights * part, len(y)), size)

    size, generating = 2 * most * cells, np.polynomial.Polynomial(offspring)
    law = influence = np.arange(len(y)) == len(y) - 1
    for _ in range(levels):
        child = spectrum(law / law.sum())
        pushed = spectrum(influence / influence.sum() * slope) * generating.deriv()(child)
        law, influence = (np.fft.irfft(x, size)[: len(y)] for x in (generating(child), pushed))
    return law @ ((y - 1) / (y + q - 1)), influence.sum()


def trees(offspring, height):
    """Every tree of this height, as its chance, its edges and its last level."""
    found = [(1.0, [], [0])]
    for _ in range(height):
        grown = []
        for chance, edges, last in found:
            for families in itertools.product(np.flatnonzero(offspring), repeat=len(last)):
                parents = np.repeat(last, families).astype(int)
                born = list(range(len(edges) + 1, len(edges) + 1 + len(parents)))
                weight = chance * np.prod([offspring[k] for k in families])
                grown.append((weight, [*edges, *zip(parents, born, strict=True)], born))
        found = grown
    return found


def root_connection(edges, wired, p, q):
    """By a sum over all configurations of a tree whose parents come before their children."""
    total = joined = 0
    for is_open in itertools.product([False, True], repeat=len(edges)):
        tops = list(range(len(edges) + 1))
        for (parent, child), kept in zip(edges, is_open, strict=True):
            tops[child] = tops[parent] if kept else child
        reaching = {tops[vertex] for vertex in wired}
        weight = (p / (1 - p)) ** sum(is_open) * q ** len(set(tops) - reaching)
        total, joined = total + weight, joined + weight * (0 in reaching)
    return joined / total


@pytest.mark.slow
def test_each_height_matches_a_sum_over_all_trees():
    p, q, offspring = 0.7, 4.5, [0.2, 0.3, 0.5]
    result = recursion(p, q, offspring)
    for height in 1, 2:
        connection = influence = 0
        for chance, edges, last in trees(offspring, height):
            wired = root_connection(edges, last, p, q)
            connection += chance * wired
            for freed in last:
                influence += chance * (wired - root_connection(edges, set(last) - {freed}, p, q))
        for found, error, exact in (
            (result.connections, result.connections_error, connection),
            (result.log_influence, result.log_influence_error, np.log(influence)),
        ):
            assert abs(found[height] - exact) < STANDARD_ERRORS * error[height] + 1e-12
            assert error[height] < 0.01


def test_percolation_has_its_closed_form():
    p, generating = 0.7, np.polynomial.Polynomial(OFFSPRING)
    survival = optimize.brentq(lambda x: 1 - generating(1 - p * x) - x, 1e-6, 1)
    exact = survival, p * generating.deriv()(1 - p * survival)
    assert_allclose(by_density(p, 1, OFFSPRING), exact, rtol=1e-5)
    result = recursion(p, 1)
    assert abs(result.connection - exact[0]) < STANDARD_ERRORS * result.connection_error < 0.02
    assert abs(result.rate - exact[1]) < STANDARD_ERRORS * result.rate_error < 0.02


@pytest.mark.slow
def test_the_errors_are_calibrated():
    results = np.array([recursion(0.85, 3, key=seed)[:4] for seed in range(24)])
    scores = (results[:, ::2] - by_density(0.85, 3, OFFSPRING)) / results[:, 1::2]
    assert (np.abs(scores) < 2).mean() > 0.85
    assert (scores.std(axis=0) > 0.6).all()
    # The regular tree with the same mean number of children has quite another rate.
    assert (np.abs(results[:, 2] - rc.tree.decay_rate(0.85, 3, 3)) > 10 * results[:, 3]).all()


def test_below_the_threshold_the_rate_is_the_mean_number_of_children_times_p_hat():
    result = recursion(0.5, 3)
    assert abs(result.rate - 2 * 0.25) < STANDARD_ERRORS * result.rate_error < 1e-6
    assert result.connection < STANDARD_ERRORS * result.connection_error < 1e-6


@pytest.mark.slow
def test_the_errors_allow_for_trees_too_rare_to_be_sampled():
    result = recursion(0.9, 1, [0.5, 0.5])  # a line, which is open to height h with chance 0.45^h
    beyond = result.connections == 0
    assert beyond.sum() > 30
    exact = 0.45 ** result.heights[beyond]
    assert (exact < STANDARD_ERRORS * result.connections_error[beyond]).all()


@pytest.mark.parametrize(("p", "q", "d"), [(0.85, 3, 2), (0.745, 3, 2), (0.5, 1, 2), (0.99, 2, 9)])
def test_a_certain_number_of_children_gives_the_regular_tree(p, q, d):
    result = recursion(p, q, [0] * d + [1])
    connection, rate = rc.tree.root_connection(p, q, d + 1), rc.tree.decay_rate(p, q, d + 1)
    assert abs(result.connection - connection) <= result.connection_error + 1e-14
    assert abs(result.rate - rate) <= result.rate_error < 0.1 * rate


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"p": 1}, "no rate"),
        ({"offspring": [1]}, "no rate"),
        ({"offspring": [0.5, 0.4]}, "add up to 1"),
        ({"offspring": [0] * 10_000 + [1]}, "largest number of children"),
        ({"q": [2, 3]}, "one plain number"),
        ({"height": 3}, "height"),
    ],
)
def test_invalid_input_raises(changes, cause):
    with pytest.raises(ValueError, match=cause):
        rc.tree.offspring_recursion(0, **{"p": 0.85, "q": 3, "offspring": OFFSPRING} | changes)
