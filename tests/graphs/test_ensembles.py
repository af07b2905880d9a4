"""The laws of Erdős–Rényi graphs, graphs with given degrees, and Galton–Watson trees."""

import collections
import itertools
import math

import jax
import numpy as np
import pytest
from support import P_VALUE, assert_mean, chi_square

from rcjax import graphs
from rcjax.graphs import ensembles

DRAWS = 2500


def edge_set(edges):
    return tuple(sorted(tuple(sorted(edge)) for edge in np.asarray(edges).tolist()))


def fit(drawn, weights):
    """The p-value of the drawn outcomes, under a law given as weights by outcome."""
    numbers = {outcome: k for k, outcome in enumerate(weights)}
    return chi_square([numbers[outcome] for outcome in drawn], list(weights.values()))


def degrees_of(graph):
    return np.bincount(graph.edges.ravel(), minlength=graph.num_vertices)


def test_erdos_renyi_has_independent_edges():
    drawn = [edge_set(graphs.erdos_renyi(seed, 4, 1.2).edges) for seed in range(DRAWS)]
    pairs = list(itertools.combinations(range(4), 2))
    subsets = [subset for m in range(7) for subset in itertools.combinations(pairs, m)]
    for chance, agrees in (1.2 / 3, True), (1.2 / 4, False):
        law = {edges: (chance / (1 - chance)) ** len(edges) for edges in subsets}
        assert (fit(drawn, law) > P_VALUE) == agrees


def test_erdos_renyi_at_its_extremes(monkeypatch):
    monkeypatch.setattr(ensembles, "_GAPS_AT_ONCE", 7)
    assert edge_set(graphs.erdos_renyi(0, 9, 8).edges) == edge_set(graphs.complete(9).edges)
    assert_mean([graphs.erdos_renyi(seed, 40, 3).num_edges for seed in range(200)], 60)
    for n, mean_degree in (1, 0), (5, 0), (10**6, 1e-300):
        empty = graphs.erdos_renyi(0, n, mean_degree)
        assert (empty.num_vertices, empty.num_edges) == (n, 0)
    heads = np.r_[1:50, 2**30 - 50 : 2**30]
    for tails in 0 * heads, heads - 1:
        pairs = ensembles._numbered_pairs(heads * (heads - 1) // 2 + tails)
        np.testing.assert_array_equal(pairs.T, [tails, heads])


def pairings(half_edges):
    if not half_edges:
        yield []
        return
    first, *others = half_edges
    for k, partner in enumerate(others):
        for rest in pairings(others[:k] + others[k + 1 :]):
            yield [(first, partner), *rest]


def test_given_degrees_have_the_law_of_a_uniform_pairing():
    drawn = [edge_set(graphs.with_degrees(seed, [3, 2, 0, 2, 1]).edges) for seed in range(DRAWS)]
    law = collections.Counter(map(edge_set, pairings([0, 0, 0, 1, 1, 3, 3, 4])))
    assert fit(drawn, law) > P_VALUE > fit(drawn, dict.fromkeys(law, 1))


def test_simple_graphs_with_given_degrees_are_uniform():
    degrees, pairs = [3, 2, 2, 2, 2, 1], list(itertools.combinations(range(6), 2))
    subsets = itertools.combinations(pairs, 6)
    law = {s: 1 for s in subsets if np.bincount(np.ravel(s), minlength=6).tolist() == degrees}
    drawn = [graphs.with_degrees(seed, degrees, simple=True) for seed in range(1000)]
    assert fit([edge_set(graph.edges) for graph in drawn], law) > P_VALUE
    many = np.resize([0, 1, 2, 3, 4], 5000)
    for simple in False, True:
        np.testing.assert_array_equal(degrees_of(graphs.with_degrees(0, many, simple=simple)), many)
        assert graphs.with_degrees(0, [0, 0], simple=simple).num_edges == 0


def test_dense_degrees_give_the_complements_of_sparse_graphs():
    sparse = np.resize([0, 1, 2, 3], 40)
    drawn = (graphs.with_degrees(0, degrees, simple=True) for degrees in (sparse, 39 - sparse))
    both = np.concatenate([graph.edges for graph in drawn])
    assert edge_set(both) == edge_set(graphs.complete(40).edges)


def test_exactly_the_degrees_of_simple_graphs_pass_for_them():
    pairs = np.array(list(itertools.combinations(range(5), 2)))
    masks = itertools.product([False, True], repeat=len(pairs))
    possible = {tuple(sorted(np.bincount(pairs[list(m)].ravel(), minlength=5))) for m in masks}
    for degrees in itertools.combinations_with_replacement(range(6), 5):
        if sum(degrees) % 2 == 0:
            assert ensembles._is_graphical(np.array(degrees)) == (degrees in possible)


@pytest.mark.parametrize("survive", [False, True])
def test_galton_watson_trees_have_independent_families(survive):
    offspring = [0.3, 0.3, 0, 0.4]
    law = {
        (top, *below): offspring[top] * math.prod(offspring[k] for k in below)
        for top in (0, 1, 3)
        for below in itertools.product((0, 1, 3), repeat=top)
        if sum(below) or not survive
    }
    drawn = []
    for seed in range(DRAWS // 2):
        tree = graphs.galton_watson(seed, offspring, 2, survive=survive)
        last = graphs.depths(tree) == 2
        assert np.array_equal(tree.wiring == 0, last)
        drawn.append(tuple(np.bincount(tree.edges[:, 0], minlength=len(last))[~last]))
    assert fit(drawn, law) > P_VALUE > fit(drawn, dict.fromkeys(law, 1))


def test_a_surviving_tree_has_the_conditional_law_in_each_subtree():
    # Three levels are the fewest in which a vertex that must die out can have children.
    offspring = [0.5, 0.2, 0.3]
    law = {(): (1, 1.0)}  # by the families so far: the last level's size, and the chance
    for _ in range(3):
        law = {
            (*above, *level): (sum(level), chance * math.prod(offspring[k] for k in level))
            for above, (size, chance) in law.items()
            for level in itertools.product(range(3), repeat=size)
            if sum(level)
        }
    drawn = []
    for seed in range(DRAWS):
        tree = graphs.galton_watson(seed, offspring, 3, survive=True)
        drawn.append(tuple(np.bincount(tree.edges[:, 0], minlength=(tree.wiring < 0).sum())))
    chances = {families: chance for families, (_, chance) in law.items()}
    sized = {families: chance * size for families, (size, chance) in law.items()}
    assert fit(drawn, chances) > P_VALUE > fit(drawn, sized)  # which is Kesten's tree


def test_a_tree_may_be_conditioned_on_a_very_rare_survival():
    tree = graphs.galton_watson(0, [0.9, 0, 0.1], 1000, survive=True)
    assert graphs.depths(tree).max() == 1000
    assert set(np.bincount(tree.edges[:, 0])) == {0, 2}


@pytest.mark.parametrize(
    "call",
    [
        lambda: graphs.erdos_renyi(0, 10**7, 3),
        lambda: graphs.with_degrees(0, [10**7] * 10),
        lambda: graphs.galton_watson(0, [0, 0, 1], 24),
        lambda: graphs.random_regular(0, 3, 10**7),
    ],
)
def test_a_graph_that_would_not_fit_in_memory_is_refused(call, monkeypatch):
    monkeypatch.setattr("rcjax._memory.free_memory", lambda: 10**8)
    with pytest.raises(MemoryError, match="a random graph with"):
        call()


@pytest.mark.parametrize("height", [0, 1, 4])
def test_a_certain_number_of_children_gives_the_complete_tree(height):
    drawn, complete = graphs.galton_watson(0, [0, 0, 1], height), graphs.tree(3, height)
    jax.tree.map(np.testing.assert_array_equal, drawn, complete)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: graphs.erdos_renyi(0, 5, 4.5), "at most n − 1"),
        (lambda: graphs.erdos_renyi(0, 5, -1), "mean_degree must lie"),
        (lambda: graphs.erdos_renyi(0, 5, [1, 2]), "one plain number"),
        (lambda: graphs.erdos_renyi(0, 10**9, 3), "expected number of edges"),
        (lambda: graphs.with_degrees(0, [3, 2]), "even sum"),
        (lambda: graphs.with_degrees(0, 3), "for each vertex"),
        (lambda: graphs.with_degrees(0, [1.5, 2.5]), "whole numbers"),
        (lambda: graphs.with_degrees(0, [-1, 1]), "from 0"),
        (lambda: graphs.with_degrees(0, [10**8] * 10), "number of edges"),
        (lambda: graphs.with_degrees(0, [3, 3, 1, 1], simple=True), "no simple graph"),
        (lambda: graphs.with_degrees(0, [20] * 1000, simple=True), "too rarely"),
        (lambda: graphs.galton_watson(0, [0.5, 0.6], 3), "add up to 1"),
        (lambda: graphs.galton_watson(0, 2.5, 3), "probabilities of 0, 1, 2"),
        (lambda: graphs.galton_watson(0, [-0.5, 1.5], 3), "offspring must lie"),
        (lambda: graphs.galton_watson(0, [0, 0, 1], 60), "more than 250,000,000 edges"),
        (lambda: graphs.galton_watson(0, [1], 60, survive=True), "cannot survive"),
        (lambda: jax.jit(lambda key: graphs.erdos_renyi(key, 5, 1))(0), "cannot be traced"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()
