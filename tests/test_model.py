import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from support import random_multigraph

import rcjax as rc

PATH = rc.Graph([[0, 1], [1, 2], [2, 3]], 4)


def test_a_graph_keeps_its_own_copy_of_the_edges():
    edges = np.array([[0, 1], [1, 1], [0, 1]], np.int32)
    graph = rc.Graph(edges, 5, wired=[{4, 1}, [], (2, 3)], labels="abcde")
    edges[0] = 3
    assert graph.edges.tolist() == [[0, 1], [1, 1], [0, 1]]
    assert [members.tolist() for members in graph.wired] == [[1, 4], [2, 3]]
    assert graph.representatives.tolist() == [0, 1, 2, 2, 1]
    assert repr(graph) == "Graph(5 vertices, 3 edges, 4 vertices wired in 2 classes)"
    assert graph.with_boundary([0, 1]).labels == "abcde"
    with pytest.raises(AttributeError, match="immutable"):
        graph.edges = edges


@pytest.mark.parametrize("seed", range(10))
def test_trees_are_recognised_in_any_numbering(seed):
    tree = nx.random_labeled_tree(30, seed=seed)
    rooting = rc.Graph(tree.edges, 30).rooting
    assert all(
        rooting.parent[child] == parent for parent, child in [(0, 0), *nx.bfs_edges(tree, 0)]
    )
    assert rooting.depth_bound >= nx.eccentricity(tree, 0)


@pytest.mark.parametrize("edges", [[[0, 1], [1, 0]], [[0, 1], [2, 2]], [[0, 1]], []])
def test_other_graphs_are_not_trees(edges):
    assert rc.Graph(edges, 3).rooting is None


def test_traced_boundaries_agree_with_the_host():
    rng = np.random.default_rng(0)
    graphs = [random_multigraph(rng, 4, 3, classes=3) for _ in range(20)]
    wirings = np.array([graph.wiring for graph in graphs])
    by_class = jax.jit(jax.vmap(lambda wiring: PATH.with_wiring(wiring).representatives))
    assert by_class(wirings).tolist() == [graph.representatives.tolist() for graph in graphs]
    by_mask = jax.jit(jax.vmap(lambda mask: PATH.with_boundary(mask).representatives))
    expected = [PATH.with_wired([np.flatnonzero(row >= 0)]).representatives for row in wirings]
    assert np.array_equal(by_mask(wirings >= 0), expected)


def test_new_values_do_not_trace_again():
    traces = []

    @jax.jit
    def p_hat(model):
        traces.append(model)
        return model.p_hat

    for seed, p, q in [(0, 0.5, 2), (1, 1, 3.5), (2, np.float32(0.25), jnp.asarray(1))]:
        model = rc.RandomCluster(rc.graphs.tree(3, 3, theta=0.5, key=seed), p, q)
        assert p_hat(model) == pytest.approx(p / (p + q * (1 - p)))
    assert len(traces) == 1


def test_parameters_keep_64_bits_under_jit_and_grad():
    p = 1 - 1e-12
    assert jax.jit(lambda p: rc.RandomCluster(PATH, p, 2).p)(p) == p
    assert jax.grad(lambda q: rc.RandomCluster(PATH, 0.5, q).p_hat)(3.0) == pytest.approx(-1 / 16)


def test_potts_is_the_random_cluster_model_of_its_beta():
    beta = np.array([0, 1e-20, 2])
    model = rc.Potts(PATH, beta, 300)
    np.testing.assert_allclose(model.p, [0, 1e-20, 1 - np.exp(-2)])
    assert jax.jit(lambda model: model)(model).colours == model.q == 300
    assert jax.grad(lambda beta: rc.Potts(PATH, beta, 3).p)(2.0) == pytest.approx(np.exp(-2))
    potts_z = 300 * np.prod(np.exp(beta) + 299)
    assert rc.exact.log_partition(model) == pytest.approx(np.log(potts_z) - beta.sum())


@pytest.mark.parametrize("p", [0.3, [0.1, 0.2, 1]])
def test_a_model_is_rebuilt_from_its_parameters(p):
    model = rc.RandomCluster(PATH.with_wired([[1, 3], [0, 2]]), p, 2.5)
    rebuilt = rc.RandomCluster.from_parameters(model.to_parameters())
    assert jax.tree.all(jax.tree.map(np.array_equal, model, rebuilt))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: rc.Graph([[0, 4]], 4), ValueError, "from 0 to 3, got 4"),
        (lambda: rc.Graph([[0, -1]], 4), ValueError, "got -1"),
        (lambda: rc.Graph([[0, 1.5]], 4), ValueError, "whole numbers"),
        (lambda: rc.Graph([[0, 1, 2]], 4), ValueError, r"\(m, 2\)"),
        (lambda: rc.Graph([], 0), ValueError, "at least 1"),
        (lambda: rc.Graph([], 4, [0, 1]), ValueError, "for one class"),
        (lambda: rc.Graph([], 4, [[0, 1], [1, 2]]), ValueError, "vertex 1 is in two"),
        (lambda: rc.Graph([], 4, labels="ab"), ValueError, "each of the 4"),
        (lambda: PATH.with_boundary([0, 1, 1, 0]), ValueError, "dtype bool"),
        (lambda: jax.jit(lambda v: PATH.with_wired([[v]]))(1), TypeError, "with_boundary"),
        (lambda: rc.RandomCluster(PATH, 1.1, 2), ValueError, r"p must lie in \[0, 1\]"),
        (lambda: rc.RandomCluster(PATH, np.nan, 2), ValueError, "got nan"),
        (lambda: rc.RandomCluster(PATH, [0.5, 0.5], 2), ValueError, "one per edge"),
        (lambda: rc.RandomCluster(PATH, 0.5, 0), ValueError, "q must lie"),
        (lambda: rc.RandomCluster(PATH, 0.5, [2, 3]), ValueError, "one number"),
        (lambda: rc.RandomCluster(PATH, "0.5", 2), TypeError, "real number"),
        (lambda: rc.RandomCluster(nx.path_graph(3), 0.5, 2), TypeError, "from_networkx"),
        (lambda: rc.Potts(PATH, -1, 2), ValueError, "beta must lie"),
        (lambda: rc.Potts(PATH, 1, 2.5), ValueError, "whole number"),
    ],
)
def test_bad_input_is_refused(build, error, message):
    with pytest.raises(error, match=message):
        build()
