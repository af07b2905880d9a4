import jax
import numpy as np
import pytest
from small_trees import Enumeration, outcomes, path, random_model
from support import P_VALUE, assert_mean, chi_square

import rcjax as rc


@pytest.mark.slow
@pytest.mark.parametrize("cycle", [0, 1, 2, 4])
def test_samples_follow_the_exact_law(cycle):
    rng = np.random.default_rng(30 + cycle)
    for seed in range(25):
        model = random_model(rng, cycle)
        law = Enumeration(model.graph).law(model.p, model.q)
        drawn = outcomes(rc.tree.samples(seed, model, 20_000))
        assert law[drawn].all()
        assert law.max() == 1 or chi_square(drawn, law) > P_VALUE


def test_the_law_of_a_slightly_different_q_is_rejected():
    graph = random_model(np.random.default_rng(0), 0).graph.with_boundary([1, 4, 5])
    drawn = outcomes(rc.tree.samples(0, rc.RandomCluster(graph, np.full(6, 0.7), 3), 20_000))
    assert chi_square(drawn, Enumeration(graph).law(0.7, 3)) > P_VALUE
    assert chi_square(drawn, Enumeration(graph).law(0.7, 3.3)) < P_VALUE


@pytest.mark.slow
def test_a_deep_tree_in_several_batches():
    model = rc.RandomCluster(path(2000, [[0, 700, 2000]]), 0.999, 5)
    drawn = np.asarray(rc.tree.samples(1, model, 2501))
    assert drawn.shape == (2501, 2000)
    assert drawn.dtype == bool
    marginals = np.asarray(rc.tree.edge_marginals(model))
    parts = [0, 350, 700, 1400]
    assert_mean(np.add.reduceat(drawn, parts, axis=1), np.add.reduceat(marginals, parts))
    np.testing.assert_array_equal(rc.tree.samples(1, model, 1200), drawn[:1200])


@pytest.mark.slow
def test_samples_under_jit_and_vmap():
    model = random_model(np.random.default_rng(2), cycle=0)

    def draw(q):
        return rc.tree.samples(5, rc.RandomCluster(model.graph, model.p, q), 20_000)

    qs = np.array([0.5, 4.0])
    np.testing.assert_array_equal(jax.jit(jax.vmap(draw))(qs), [draw(q) for q in qs])


@pytest.mark.slow
@pytest.mark.parametrize("cycle", [0, 4])
def test_a_saved_run_has_the_same_samples_and_is_extended(cycle, tmp_path, capsys):
    model, out = random_model(np.random.default_rng(2), cycle, n=40), tmp_path / "samples.nc"
    expected = rc.tree.samples(5, model, 300)
    np.testing.assert_array_equal(rc.tree.samples(5, model, 100, out=out, batch=32), expected[:100])
    assert not capsys.readouterr().err
    extended = rc.tree.samples(5, model, 300, out=out, progress=True, batch=32)
    assert "samples" in capsys.readouterr().err
    for found in (extended, rc.load(out)):
        assert isinstance(found, jax.Array)
        np.testing.assert_array_equal(found, expected)
    with pytest.raises(ValueError, match="another q"):
        rc.tree.samples(5, rc.RandomCluster(model.graph, model.p, 7), 300, out=out)
    with pytest.raises(TypeError, match="leave them out"):
        jax.jit(lambda key: rc.tree.samples(key, model, 3, batch=2))(jax.random.key(0))


@pytest.mark.slow
def test_samples_agree_with_glauber_chains():
    graph = rc.graphs.tree(3, 5, theta=0.5, key=0)
    model = rc.RandomCluster(graph, 0.85, 3)
    glauber = rc.Glauber(model, updates=40 * graph.num_edges)
    keys = jax.random.split(jax.random.key(0), 3000)
    chains = jax.jit(jax.vmap(lambda key: glauber.step(key, glauber.init()).configuration))(keys)
    gap = np.asarray(chains, int) - np.asarray(rc.tree.samples(1, model, 3000), int)
    assert_mean(np.c_[gap, gap.sum(axis=1)], 0)


@pytest.mark.parametrize(("count", "error"), [(0, ValueError), (10**15, MemoryError)])
def test_impossible_counts_are_refused(count, error):
    with pytest.raises(error, match="samples"):
        rc.tree.samples(0, rc.RandomCluster(path(6), 0.5, 2), count)
