import jax
import networkx as nx
import numpy as np
import pytest
from support import case_id, model_of, random_multigraph, reference

import rcjax as rc


@pytest.mark.parametrize("case", reference("small_graphs")["cases"], ids=case_id)
def test_reference_values(case):
    model = model_of(case)
    assert rc.exact.log_partition(model) == pytest.approx(case["log_Z"], abs=1e-12)
    np.testing.assert_allclose(rc.exact.edge_marginals(model), case["edge_marginals"], 1e-12)
    law = rc.exact.law(model)
    excess = np.bitwise_count(np.arange(len(law))) - case["mean_open_edges"]
    assert law @ excess**2 == pytest.approx(case["var_open_edges"], rel=1e-12)


def weights(graph, p, q):
    """The definition, one configuration at a time."""
    result = []
    for index in range(2**graph.num_edges):
        is_open = (index >> np.arange(graph.num_edges) & 1).astype(bool)
        network = nx.empty_graph(graph.num_vertices)
        network.add_edges_from(graph.edges[is_open].tolist())
        for members in graph.wired:
            nx.add_path(network, members.tolist())
        clusters = nx.number_connected_components(network)
        result.append(np.where(is_open, p, 1 - p).prod() * q**clusters)
    return np.array(result)


@pytest.mark.parametrize("seed", range(16))
def test_the_law_is_the_definition(seed):
    rng, m = np.random.default_rng(seed), seed % 8
    graph = random_multigraph(rng, 6, m, classes=2)
    p, q = rng.choice([0, 0.2, 0.5, 0.9, 1], m), rng.uniform(0.2, 5)
    expected, model = weights(graph, p, q), rc.RandomCluster(graph, p, q)
    np.testing.assert_allclose(rc.exact.law(model), expected / expected.sum(), 1e-12)
    assert rc.exact.log_partition(model) == pytest.approx(np.log(expected.sum()))
    assert rc.exact.edge_marginals(model).shape == (m,)


@pytest.mark.slow
def test_derivatives_hold_at_p_0_and_1():
    graph = random_multigraph(np.random.default_rng(3), 5, 5, classes=2)
    p, q = np.array([0, 1, 0.3, 0, 0.8]), 2.5
    by_p, by_q = jax.grad(
        lambda p, q: rc.exact.log_partition(rc.RandomCluster(graph, p, q)), (0, 1)
    )(p, q)
    z = weights(graph, p, q).sum()
    # Z is linear in each p, so a difference of any size is the derivative.
    slopes = [weights(graph, p + step, q).sum() / z - 1 for step in np.eye(5)]
    np.testing.assert_allclose(by_p, slopes, atol=1e-12)
    assert by_q == pytest.approx(weights(graph, p, q + 1e-20j).sum().imag * 1e20 / z)


def test_stacked_graphs_under_vmap():
    rng = np.random.default_rng(0)
    graphs = [random_multigraph(rng, 5, 5, classes=2) for _ in range(4)]

    def marginals(graph):
        return rc.exact.edge_marginals(rc.RandomCluster(graph, 0.6, 3))

    stacked = jax.vmap(marginals)(rc.graphs.stack(graphs))
    np.testing.assert_allclose(stacked, list(map(marginals, graphs)), 1e-12)


def test_a_cycle_of_24_edges_among_many_isolated_vertices():
    p, q, n = 0.7, 3.0, 100_000
    model = rc.RandomCluster(rc.Graph(rc.graphs.torus(24).edges * 1000, n), p, q)
    z = (p + q * (1 - p)) ** 24 + (q - 1) * p**24
    assert rc.exact.log_partition(model) == pytest.approx(np.log(z) + (n - 24) * np.log(q), 1e-14)


def test_extreme_weights_stay_in_range():
    spanning_trees = rc.RandomCluster(rc.graphs.complete(5), 1e-100, 1e-200)
    np.testing.assert_allclose(rc.exact.edge_marginals(spanning_trees), 4 / 10)
    all_open = rc.RandomCluster(rc.graphs.complete(5), 1, 1e200)
    assert rc.exact.log_partition(all_open) == pytest.approx(np.log(1e200))


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("law", 24),
        ("log_partition", 24),
        ("edge_marginals", 24),
        ("transition_matrix", 12),
        ("spectral_gap", 12),
        ("mixing_time", 12),
        ("coupling_time", 8),
    ],
)
def test_larger_input_is_refused(name, most):
    with pytest.raises(ValueError, match=f"limited to {most} edges"):
        getattr(rc.exact, name)(rc.RandomCluster(rc.graphs.torus(most + 1), 0.5, 2))
    with pytest.raises(TypeError, match="RandomCluster"):
        getattr(rc.exact, name)(rc.graphs.torus(3))
