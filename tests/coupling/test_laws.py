"""Coupling times and Glauber chains against exact laws."""

import jax
import numpy as np
import pytest
from scipy import stats
from support import P_VALUE, assert_mean, case_id, chi_square, model_of, reference

import rcjax as rc
from rcjax._pytree import replace

COUPLING = reference("coupling_time")["cases"]
STATIONARY = reference("small_graphs")["cases"]


def cdf_p_value(times, case):
    law = np.diff([0, *case["cdf"], 1]).clip(0)
    return chi_square(np.searchsorted(case["cdf_t"], times), law)


@pytest.mark.slow
@pytest.mark.parametrize("case", COUPLING, ids=case_id)
def test_coupling_time_has_the_exact_law(case):
    result = rc.coupling_times(1, model_of(case), 40_000)
    assert result.coalesced.all()
    assert_mean(result.times, case["mean"])
    assert_mean((result.times - case["mean"]) ** 2, case["std"] ** 2)
    assert cdf_p_value(result.times, case) > P_VALUE


@pytest.mark.parametrize("case", COUPLING[:5], ids=case_id)
def test_cover_time_is_the_coupon_collectors_and_a_lower_bound(case):
    result, m = rc.coupling_times(2, model_of(case), 40_000), len(case["edges"])
    assert_mean(result.cover_times, m * (1 / np.arange(1, m + 1)).sum())
    assert (result.cover_times <= result.times).all()
    assert (result.cover_times == result.times).all() == (case["q"] == 1)


def test_wrong_rule_fails_the_law(monkeypatch):
    case = next(case for case in COUPLING if case["q"] == 3)
    monkeypatch.setattr(rc.RandomCluster, "p_hat", property(lambda model: model.p / model.q))
    assert cdf_p_value(rc.coupling_times(1, model_of(case), 40_000).times, case) < P_VALUE


@jax.jit
def final_configurations(chain, keys):
    return jax.vmap(lambda key: chain.step(key, chain.init()).configuration)(keys)


KEYS = jax.random.split(jax.random.key(3), 8000)


@pytest.mark.slow
@pytest.mark.parametrize("case", STATIONARY, ids=case_id)
def test_glauber_reaches_the_exact_marginals(case):
    is_open = np.asarray(final_configurations(rc.Glauber(model_of(case), updates=600), KEYS))
    assert_mean(is_open, case["edge_marginals"])
    assert_mean((is_open.sum(axis=1) - case["mean_open_edges"]) ** 2, case["var_open_edges"])


@pytest.mark.parametrize("scan", ["random", "systematic"])
def test_glauber_has_the_full_law_with_a_p_per_edge(scan):
    graph = rc.Graph([(0, 1), (0, 1), (1, 2), (2, 2), (2, 3), (3, 0), (3, 4)], 6, [[2, 4]])
    model = rc.RandomCluster(graph, [0.3, 0.6, 1, 0.5, 0.8, 0, 0.7], 2.5)
    chain, law = rc.Glauber(model, scan=scan, updates=600), rc.exact.law(model)
    assert chi_square(final_configurations(chain, KEYS) @ 2 ** np.arange(7), law) > P_VALUE
    unwired = replace(
        chain, layout=rc.Glauber(rc.RandomCluster(graph.with_wired([]), 0.5, 1)).layout
    )
    assert chi_square(final_configurations(unwired, KEYS) @ 2 ** np.arange(7), law) < P_VALUE


@pytest.mark.slow
def test_height_ten_tree_matches_the_yardstick():
    model = rc.RandomCluster(rc.graphs.tree(3, 10), 0.85, 3)
    times = rc.coupling_times(0, model, 4096).times
    assert abs(times.mean() - 20_646) < 4.5 * np.hypot(stats.sem(times), 10)


def test_disagreement_of_independent_edges_decays_as_they_are_missed():
    model = rc.RandomCluster(rc.graphs.complete(4), 0.5, 1)
    at = np.array([0, 1, 5, 20, 33])
    result = rc.coupling_times(4, model, 20_000, disagreement_at=at)
    counts, chance = result.dataset.disagreements.values, (5 / 6) ** at[:, None]
    assert (np.abs(counts - 20_000 * chance) <= 4.5 * np.sqrt(20_000 * chance * (1 - chance))).all()
    np.testing.assert_array_equal(result.times, rc.coupling_times(4, model, 20_000).times)


@pytest.mark.slow
def test_fresh_boundaries_give_the_mixture_of_their_laws():
    graph = rc.graphs.tree(3, 2)
    boundaries = [[[3, 4, 5, 6]], [], [[3, 5], [4, 6]]]
    for choices in (2, 3):  # the third boundary does not fit the tree kernel
        graphs = [graph.with_wired(wired) for wired in boundaries[:choices]]
        means = [rc.exact.coupling_time(rc.RandomCluster(g, 0.85, 20)).mean for g in graphs]
        result = rc.coupling_times(
            5,
            rc.RandomCluster(graph, 0.85, 20),
            3000,
            fresh_graph=lambda key, graphs=graphs: graphs[
                np.asarray(jax.random.key_data(key))[0] % len(graphs)
            ],
        )
        assert_mean(result.times, np.mean(means))
