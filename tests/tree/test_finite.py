import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from small_trees import HARD_CASES, Enumeration, path, random_model
from support import case_id, model_of, reference

import rcjax as rc

CASES = reference("small_graphs")["cases"]
SOLVABLE = ("wired_tree", "partly_wired_tree", "root_wired_tree", "unicyclic")
CYCLES = [0, 1, 2, 4]


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)


def answers(model):
    return jnp.hstack(
        [
            rc.tree.log_partition(model),
            rc.tree.edge_marginals(model),
            rc.tree.connection_probabilities(model),
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize("case", [c for c in CASES if c["graph"] in SOLVABLE], ids=case_id)
def test_reference_values(case):
    close(rc.tree.log_partition(model_of(case)), case["log_Z"])
    close(rc.tree.edge_marginals(model_of(case)), case["edge_marginals"])


@pytest.mark.parametrize("case", {c["graph"]: c for c in CASES}.values(), ids=case_id)
def test_other_graphs_are_sent_to_the_samplers(case):
    if case["graph"] in SOLVABLE:
        graph = rc.Graph([*case["edges"], [0, 1], [1, 2]], case["n"])
    else:
        graph = model_of(case).graph
    with pytest.raises(ValueError, match=r"rc\.perfect_samples"):
        rc.tree.edge_marginals(rc.RandomCluster(graph, 0.5, 2))


@pytest.mark.parametrize("edges", [[(0, 1), (0, 1)], [(0, 1), (0, 1), (2, 2)]])
def test_a_disconnected_graph_with_the_right_count_of_edges_is_refused(edges):
    with pytest.raises(ValueError, match="not connected"):
        rc.tree.log_partition(rc.RandomCluster(rc.Graph(edges, 3), 0.5, 2))


def test_what_cannot_be_traced_is_refused():
    model = random_model(np.random.default_rng(0), cycle=4)
    with pytest.raises(TypeError, match="cycle cannot be traced"):
        jax.jit(rc.tree.log_partition)(model)
    with pytest.raises(ValueError, match="with_boundary"):
        jax.jit(lambda w: rc.tree.messages(rc.RandomCluster(path(3).with_wiring(w), 0.5, 2)))(
            np.zeros(4, int)
        )


def test_singleton_classes_beside_the_boundary_are_free():
    model = random_model(np.random.default_rng(0), cycle=0)
    several, one = (model.graph.with_wired(w) for w in ([[0], [1, 2], [3]], [[1, 2]]))
    close(*(answers(rc.RandomCluster(graph, model.p, 3)) for graph in (several, one)))


def test_several_lone_wired_vertices_are_no_boundary():
    model = rc.RandomCluster(path(3, [[0], [3]]), 0.5, 3)
    close(rc.tree.edge_marginals(model), 0.25)
    for function in (rc.tree.connection_probabilities, rc.tree.messages):
        with pytest.raises(ValueError, match="with_boundary"):
            function(model)


@pytest.mark.slow
@pytest.mark.parametrize("cycle", CYCLES)
def test_random_models_against_enumeration(cycle):
    rng = np.random.default_rng(cycle)
    for _ in range(40):
        model = random_model(rng, cycle)
        close(answers(model), Enumeration(model.graph).answers(model.p, model.q))


@pytest.mark.slow
@pytest.mark.parametrize("cycle", [0, 4])
def test_derivatives_against_enumeration_also_at_frozen_edges(cycle):
    rng = np.random.default_rng(10 + cycle)
    weights = np.cos(np.arange(14 + bool(cycle)))
    for _ in range(10):
        model = random_model(rng, cycle)
        exact = Enumeration(model.graph)

        def summed(x, graph=model.graph):
            return answers(rc.RandomCluster(graph, x[:-1], x[-1])) @ weights

        point = np.r_[model.p, model.q]
        # A complex step gives the derivative to full precision.
        steps = point + 1e-30j * np.eye(len(point))
        expected = [exact.answers(x[:-1], x[-1]).imag @ weights * 1e30 for x in steps]
        np.testing.assert_allclose(jax.grad(summed)(point), expected, rtol=1e-9, atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["wired_tree", "unicyclic"])
def test_hessian_and_vmap_give_the_reference_moments(name):
    cases = [case for case in CASES if case["graph"] == name]
    graph = model_of(cases[0]).graph

    def cumulants(log_odds, q):
        log_z = rc.tree.log_partition(rc.RandomCluster(graph, jax.nn.sigmoid(log_odds), q))
        return log_z + graph.num_edges * jax.nn.softplus(log_odds)

    p, q, variance = np.array([[c["p"], c["q"], c["var_open_edges"]] for c in cases]).T
    found = jax.jit(jax.vmap(jax.hessian(cumulants)))(np.log(p / (1 - p)), q)
    np.testing.assert_allclose(found, variance, rtol=1e-9)


@pytest.mark.slow
def test_traced_trees_and_boundaries():
    rng = np.random.default_rng(1)
    models = [random_model(rng, cycle=0) for _ in range(3)]
    close(jax.jit(rc.tree.edge_marginals)(models[0]), rc.tree.edge_marginals(models[0]))

    def connections(mask):
        graph = models[0].graph.with_boundary(mask)
        return rc.tree.connection_probabilities(rc.RandomCluster(graph, models[0].p, 3))

    masks = rng.random((4, 7)) < 0.4
    close(jax.vmap(connections)(masks), [connections(mask) for mask in masks])


@pytest.mark.slow
@pytest.mark.parametrize("cycle", CYCLES)
def test_messages_follow_their_definition(cycle):
    rng = np.random.default_rng(20 + cycle)
    for _ in range(8):
        model = random_model(rng, cycle)
        expected = [message_by_enumeration(model, v) for v in range(7)]
        close(rc.tree.messages(model), expected)


def message_by_enumeration(model, vertex):
    edges = model.graph.edges
    above = {0} - {vertex}
    for _ in edges:
        above |= {b for a, b in [*edges, *edges[:, ::-1]] if a in above and b != vertex}
    below = ~np.isin(edges, list(above)).any(axis=1)
    connected = Enumeration(model.graph).answers(model.p * below, model.q)[vertex - 7]
    return np.inf if connected > 1 - 1e-13 else 1 + model.q * connected / (1 - connected)


def test_the_cycle_factor_of_a_triangle():
    graph = rc.Graph([(0, 1), (1, 2), (2, 0), (1, 3), (2, 4)], 5, [[3, 4]])
    close(rc.tree.messages(rc.RandomCluster(graph, 0.75, 3)), [6.1, 4, 4, np.inf, np.inf])


@pytest.mark.slow
def test_a_star_whose_message_overflows():
    n = 2000
    graph = rc.Graph([(0, v) for v in range(1, n + 1)], n + 1, [range(1, n + 1)])
    model = rc.RandomCluster(graph, 0.9, 3)
    close(rc.tree.edge_marginals(model), 0.9)
    close(rc.tree.log_partition(model), np.log(3))
    slope = jax.grad(lambda p: rc.tree.messages(rc.RandomCluster(graph, p, 3), log=True)[0])
    close(rc.tree.messages(model, log=True)[0], n * np.log(10))
    close(slope(0.9), n * 10)


@pytest.mark.slow
def test_tiny_probabilities_keep_their_digits():
    def far_end(p):
        return rc.tree.connection_probabilities(rc.RandomCluster(path(200, [[0]]), p, 3))[-1]

    value, slope = jax.value_and_grad(far_end)(0.5)
    np.testing.assert_allclose([value, slope / value], [0.25**200, 200 * 3], rtol=1e-11)


@pytest.mark.parametrize(("p", "q"), HARD_CASES)
def test_extreme_parameters(p, q):
    for cycle in (0, 4):
        graph = random_model(np.random.default_rng(3), cycle).graph.with_boundary([1, 4, 5])
        p_each = np.full(graph.num_edges, p)
        found = answers(rc.RandomCluster(graph, p_each, q))
        np.testing.assert_allclose(found, Enumeration(graph).answers(p_each, q), rtol=1e-11)


def test_one_vertex():
    model = rc.RandomCluster(rc.Graph([], 1), 0.5, 3)
    close(answers(model), [np.log(3), 0])


@pytest.mark.slow
def test_no_loop_copies_an_array_of_the_graph():
    """Such a copy would make the cost quadratic."""
    graph = rc.Graph([*path(4999).edges, (0, 2500)], 5000, [[1, 4999]])
    slope = jax.grad(lambda p: rc.tree.edge_marginals(rc.RandomCluster(graph, p, 3))[7])
    program = jax.jit(slope).lower(0.5).compile().as_text()
    bodies = set(re.findall(r"body=(%[\w.\-]+)", program))
    loops = [part for part in program.split("\n\n") if part.split(" ")[0] in bodies]
    assert len(loops) >= 6
    assert not [copy for loop in loops for copy in re.findall(r"\[\d{4}\S* copy\(", loop)]
