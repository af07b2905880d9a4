"""The forms that the passes over a finite tree take on a GPU."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gpu.deviceless import compile_for_h100, entries, needs_plugin, on_h100
from gpu.test_rounds import compiled_round, plan, planned_bytes  # noqa: F401
from small_trees import HARD_CASES, Enumeration, path, random_model

import rcjax as rc
from rcjax._pytree import replace
from rcjax.tree.finite import fitting, network, placement
from rcjax.tree.finite.forest import forest_of

N = 300
KEYS = jax.random.split(jax.random.key(0), 20)
SHALLOW = ("random", "star", "hubs", "broom")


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
        "random": rng.integers(vertices // 2 + 1),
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
    if shape in SHALLOW:  # with the same bounds, these share a program
        graph = replace(graph, rooting=replace(graph.rooting, depth_bound=16, degree_bound=N))
    p = np.clip(rng.uniform(-0.02, 1.1, len(edges)), 0, 1)
    return rc.RandomCluster(graph, p * (0.02 if shape == "star" else 1), rng.choice([0.4, 3]))


def answers(model):
    exact = rc.tree.log_partition, rc.tree.edge_marginals, rc.tree.connection_probabilities
    return jnp.hstack([function(model) for function in exact])


def block_step(model):
    chain = rc.tree.TwoBlock(model)
    return jax.vmap(chain.step, (0, None))(KEYS, chain.init("open")).configuration


def samples(model):
    return rc.tree.samples(0, model, 20)


def messages(model):
    return rc.tree.messages(model, log=True)


def second_derivatives(model):
    def log_z(x):
        return rc.tree.log_partition(rc.RandomCluster(model.graph, x[0] * model.p, x[1]))

    return jax.jit(jax.vmap(jax.jacrev(jax.grad(log_z))))(np.array([[1, 3], [0.5, 0.2]]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shapes", "functions"),
    [
        (SHALLOW * 3, [rc.tree.edge_marginals, samples, block_step]),
        (["hubs"], [second_derivatives]),
        (["deep"], [rc.tree.edge_marginals, block_step]),
        (["short cycle"], [messages]),
        (["long cycle"], [samples, second_derivatives]),
    ],
    ids=["shallow", "derivatives", "deep", "short cycle", "long cycle"],
)
def test_both_forms_give_the_same(shapes, functions):
    rng = np.random.default_rng(0)
    models = [shaped(shape, rng) for shape in shapes]
    expected = [function(model) for model in models for function in functions]
    with gpu_forms():
        found = [function(model) for model in models for function in functions]
    for own, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(own, wanted, rtol=1e-10)


@pytest.mark.slow
def test_the_level_form_keeps_its_digits():
    graph = random_model(np.random.default_rng(2), cycle=0, n=9).graph.with_boundary([1, 4, 5])
    with gpu_forms():
        for p, q in HARD_CASES:
            found = answers(rc.RandomCluster(graph, p, q))
            np.testing.assert_allclose(found, Enumeration(graph).answers(p, q), rtol=1e-11)


@pytest.mark.slow
def test_what_decides_whether_a_fit_exists_is_the_same_by_levels():
    model = shaped("hubs", np.random.default_rng(4))
    forest, data = forest_of(model), samples(model)
    expected = fitting._clusters(forest, data), *fitting._best_profit(0.7, forest)
    with gpu_forms():
        found = fitting._clusters(forest, data), *fitting._best_profit(0.7, forest)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.slow
def test_a_stack_of_graphs_by_levels():
    rng = np.random.default_rng(3)
    graphs = [shaped(shape, rng).graph for shape in ("random", "hubs", "broom")]

    def marginals(graph):
        return rc.tree.edge_marginals(rc.RandomCluster(graph, 0.6, 3))

    expected = [marginals(graph) for graph in graphs]
    with gpu_forms():
        found = jax.vmap(marginals)(rc.graphs.stack(graphs))
    np.testing.assert_allclose(found, expected, rtol=1e-11)


@pytest.mark.slow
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


def of_p(function, graph):
    return lambda p: function(rc.RandomCluster(graph, p, 3))


def compiled(function, *arguments):
    return compile_for_h100(jax.jit(function), *on_h100(arguments))


def newton_step(model):
    return fitting._newton_step(jnp.zeros(2) + model.p, forest_of(model), jnp.ones(2))


@pytest.mark.slow
@needs_plugin
@pytest.mark.parametrize(
    "function",
    [
        rc.tree.edge_marginals,
        rc.tree.connection_probabilities,
        messages,
        samples,
        block_step,
        newton_step,
    ],
    ids=lambda function: function.__name__,
)
def test_launches_do_not_grow_with_the_vertices(function):
    """The trees have 1,023 and 65,535 vertices. A Newton step takes second derivatives."""
    small, large = (compiled(of_p(function, rc.graphs.tree(3, h)), 0.5) for h in (9, 15))
    assert large.launches < 1.5 * small.launches
    assert large.open_loops == small.open_loops
    assert not [
        shape for shape in large.copied if shape.startswith("f64") and entries(shape) == 2**16
    ]


@pytest.mark.slow
@needs_plugin
@pytest.mark.parametrize("shape", ["star", "path", "cycle"])
def test_no_shape_costs_a_launch_per_vertex(shape):
    n = 100_000
    edges = {
        "star": np.c_[np.zeros(n - 1, int), np.arange(1, n)],
        "path": path(n - 1).edges,
        "cycle": np.c_[np.arange(n), (np.arange(n) + 1) % n],
    }
    slope = jax.grad(of_p(rc.tree.log_partition, rc.Graph(edges[shape], n, [[1, n // 2]])))
    program = compiled(slope, 0.5)
    assert program.launches < (200 if shape == "path" else 5000)
    assert not program.open_loops


@pytest.mark.slow
@needs_plugin
@pytest.mark.parametrize(
    "call",
    [
        lambda model: rc.tree.block_coupling_times(0, model, 4096),
        lambda model: rc.tree.samples(0, model, 4096, progress=True),
    ],
    ids=["block coupling times", "samples"],
)
def test_a_round_fits_the_memory_that_the_driver_planned(call, plan):  # noqa: F811
    planned = plan(lambda: call(rc.RandomCluster(rc.graphs.tree(3, 12), 0.85, 3)))
    assert compiled_round(planned).bytes <= planned_bytes(planned)
