"""The forms that the passes over a finite tree take on a GPU."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from small_trees import HARD_CASES, Enumeration, random_model

import rcjax as rc
from rcjax.tree.finite import network, placement
from rcjax.tree.finite.forest import forest_of

N = 300


@contextlib.contextmanager
def gpu_forms():
    """Run on the CPU what a GPU would run."""
    jax.clear_caches()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(placement, "by_platform", lambda cpu, gpu, *arguments: gpu(*arguments))
        yield
    jax.clear_caches()


def shaped(shape, rng):
    """A model with any numbering, a random boundary and some frozen edges."""
    vertices = np.arange(1, N)
    parents = {
        "random": rng.integers(vertices),
        "star": 0 * vertices,
        "hubs": rng.integers(np.minimum(vertices, 4)),
        "broom": np.minimum(vertices - 1, 15),
        "deep": np.maximum(vertices - rng.integers(1, 3, N - 1), 0),
    }
    edges = np.c_[parents.get(shape, parents["random"]), vertices]
    if shape == "short cycle":
        edges = np.r_[edges, [[N - 1, N - 2]]]
    if shape == "long cycle":
        edges[:100, 0] = np.arange(100)
        edges = np.r_[edges, [[0, 100]]]
    numbers = np.r_[0, 1 + rng.permutation(N - 1)]
    graph = rc.Graph(numbers[edges], N).with_boundary(rng.random(N) < 0.1)
    p = np.clip(rng.uniform(-0.02, 1.1, len(edges)), 0, 1)
    return rc.RandomCluster(graph, p * (0.02 if shape == "star" else 1), rng.choice([0.4, 3]))


def answers(model):
    exact = rc.tree.log_partition, rc.tree.edge_marginals, rc.tree.connection_probabilities
    return jnp.hstack([function(model) for function in exact])


def draws(model):
    drawn = [rc.tree.samples(0, model, 20)]
    if model.graph.rooting is not None:
        chain = rc.tree.TwoBlock(model)
        state = chain.init("open")
        for seed in range(10):
            state = chain.step(seed, state)
            drawn.append(state.configuration)
    return np.vstack(drawn)


def test_both_forms_give_the_same_answers_and_draws():
    rng = np.random.default_rng(0)
    shapes = ["random", "star", "hubs", "broom", "deep", "short cycle", "long cycle"]
    models = [shaped(shape, rng) for shape in shapes for _ in range(3)]

    def results():
        return [(answers(m), rc.tree.messages(m, log=True), draws(m)) for m in models]

    expected = results()
    with gpu_forms():
        found = results()
    for own, wanted in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(own, wanted, rtol=1e-11)


@pytest.mark.parametrize("shape", ["hubs", "deep", "long cycle"])
def test_both_forms_give_the_same_derivatives_under_jit_and_vmap(shape):
    model = shaped(shape, np.random.default_rng(1))

    def log_z(x):
        return rc.tree.log_partition(rc.RandomCluster(model.graph, x[0] * model.p, x[1]))

    def derivatives():
        second = jax.vmap(jax.jacrev(jax.grad(log_z)))
        return jax.jit(second)(np.array([[1, 3], [0.5, 0.2]]))

    expected = derivatives()
    with gpu_forms():
        np.testing.assert_allclose(derivatives(), expected, rtol=1e-10)


def test_the_level_form_against_enumeration_and_in_a_fit():
    rng = np.random.default_rng(2)
    tree = rc.graphs.tree(4, 3)
    data = rc.tree.samples(0, rc.RandomCluster(tree, 0.7, 3), 50)
    expected = rc.tree.fit(tree, data)
    with gpu_forms():
        for p, q in HARD_CASES:
            graph = random_model(rng, cycle=0, n=9).graph.with_boundary([1, 4, 5])
            found = answers(rc.RandomCluster(graph, p, q))
            np.testing.assert_allclose(found, Enumeration(graph).answers(p, q), rtol=1e-11)
        found = rc.tree.fit(tree, data)
    np.testing.assert_allclose([found.p, found.q], [expected.p, expected.q], rtol=1e-9)


def test_a_stack_of_graphs_by_levels():
    rng = np.random.default_rng(3)
    graphs = [shaped(shape, rng).graph for shape in ("random", "hubs", "broom")]

    def marginals(graph):
        return rc.tree.edge_marginals(rc.RandomCluster(graph, 0.6, 3))

    expected = [marginals(graph) for graph in graphs]
    with gpu_forms():
        found = jax.vmap(marginals)(rc.graphs.stack(graphs))
    np.testing.assert_allclose(found, expected, rtol=1e-11)


def test_the_bound_on_steps_holds_for_the_most_uneven_levels():
    """Every level but the last wastes a step on one vertex."""
    count = network.Rule(lambda children, own: children + own, jnp.add, jnp.add)
    levels = 17
    for leaves in (1, 16, 200, 1000):
        n = levels - 1 + leaves
        edges = np.c_[np.minimum(np.arange(n - 1), levels - 2), np.arange(1, n)]
        upwards = forest_of(rc.RandomCluster(rc.Graph(edges, n), 0.5, 2)).upwards
        assert upwards.bounds.levels == levels
        assert jax.jit(network._by_level, static_argnums=0)(count, upwards, np.ones(n))[0] == n
