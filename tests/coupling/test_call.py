"""What `rc.coupling_times` accepts and refuses."""

import jax
import numpy as np
import pytest

import rcjax as rc

MODEL = rc.RandomCluster(rc.graphs.tree(3, 3), 0.85, 3)


@pytest.mark.slow
@pytest.mark.parametrize("graph", [MODEL.graph, rc.graphs.torus((2, 3, 1))])
def test_engines_give_the_same_bits(graph):
    model = rc.RandomCluster(graph, np.linspace(0.5, 0.9, graph.num_edges), 3)
    options = {"scan": "systematic", "censor_to": range(1, 12), "watch": [1, 2, 5], "max_steps": 40}
    compiled = rc.coupling_times(0, model, 64, **options)
    plain = rc.coupling_times(0, model, 64, engine="xla", **options)
    assert (compiled.dataset.engine, plain.dataset.engine) == ("compiled", "xla")
    assert compiled.dataset.equals(plain.dataset)


def test_budget_censors_without_changing_the_others():
    whole, cut = rc.coupling_times(0, MODEL, 64), rc.coupling_times(0, MODEL, 64, max_steps=55)
    assert whole.times.dtype == np.int64
    np.testing.assert_array_equal(cut.coalesced, whole.times <= 55)
    np.testing.assert_array_equal(cut.times, np.minimum(whole.times, 55))
    assert 0 < cut.coalesced.sum() < 64


def test_every_form_of_key_is_the_same():
    keys = (7, np.int64(7), jax.random.key(7), jax.random.PRNGKey(7))
    assert len({tuple(rc.coupling_times(key, MODEL, 64).times) for key in keys}) == 1


@pytest.mark.parametrize("p", [0, 1])
def test_certain_edges_meet_at_the_cover_time(p):
    result = rc.coupling_times(0, rc.RandomCluster(MODEL.graph, p, 3), 64)
    np.testing.assert_array_equal(result.times, result.cover_times)


@pytest.mark.parametrize("n", [1, 3])
def test_chains_on_no_edges_have_met(n):
    result = rc.coupling_times(0, rc.RandomCluster(rc.Graph([], n), 0.5, 2), 2)
    assert result.coalesced.all()
    assert not result.times.any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": rc.RandomCluster(MODEL.graph, 0.5, 0.9)}, "not monotone"),
        ({"model": MODEL.graph}, "RandomCluster"),
        ({"key": -1}, "seed"),
        ({"key": 0.5}, "key"),
        ({"pairs": 0}, "pairs"),
        ({"pairs": 2.5}, "whole number"),
        ({"max_steps": float("inf")}, "max_steps"),
        ({"engine": "gpu"}, "engine"),
        ({"scan": "sweep"}, "scan"),
        ({"upper": "closed", "lower": "open"}, "ordered"),
        ({"upper": [True]}, "one entry per edge"),
        ({"watch": [14]}, "watch"),
        ({"watch": np.ones(14, int)}, "bool"),
        ({"censor_to": [0]}, "never meet"),
        ({"disagreement_at": [10**9]}, "disagreement_at"),
        ({"fresh_graph": lambda key: rc.graphs.tree(3, 2), "watch": [0]}, "other sizes"),
        ({"fresh_graph": True}, "function"),
        ({"pairs": 10**13}, "would need .* GB"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises((ValueError, TypeError, MemoryError), match=cause):
        rc.coupling_times(**{"key": 0, "model": MODEL, "pairs": 64} | options)


def test_tracing_the_ensemble_is_refused():
    with pytest.raises(TypeError, match=r"rc\.scan"):
        jax.vmap(lambda p: rc.coupling_times(0, rc.RandomCluster(MODEL.graph, p, 3), 4))(np.ones(2))
