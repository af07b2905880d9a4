import numpy as np
import pytest
from scipy.spatial import ConvexHull
from small_trees import Enumeration, path, random_model
from support import assert_mean

import rcjax as rc


@pytest.mark.slow
def test_an_estimate_is_given_exactly_when_the_maximum_is_attained():
    rng = np.random.default_rng(0)
    reasons = set()
    for _ in range(60):
        wired = rng.choice(7, rng.integers(2, 7), replace=False)
        graph = random_model(rng, cycle=0).graph.with_boundary(wired)
        exact = Enumeration(graph)
        statistics = np.c_[exact.open.sum(axis=1), exact.clusters]
        sides = ConvexHull(statistics).equations
        for count in (1, 2, 5):
            chosen = rng.choice(64, count, p=exact.law(rng.uniform(0.5, 0.99), 10))
            mean = statistics[chosen].mean(axis=0)
            result = rc.tree.fit(graph, exact.open[chosen])
            inside = (sides @ np.r_[mean, 1]).max() < -1e-9
            assert (result.reason is None) == (result.p is not None) == inside
            reasons.add(result.reason)
            if inside:
                law = exact.law(result.p, result.q)
                np.testing.assert_allclose(law @ statistics, mean, atol=1e-5)
                assert result.log_likelihood == pytest.approx(np.log(law[chosen]).sum())
    assert len(reasons) == 4


@pytest.mark.slow
@pytest.mark.parametrize(("p", "q"), [(0.8, 3), (0.3, 0.4), (0.995, 200)])
def test_standard_errors_match_the_scatter(p, q):
    graph = random_model(np.random.default_rng(1), cycle=0).graph.with_boundary([0, 2, 3, 6])
    data = rc.tree.samples(0, rc.RandomCluster(graph, p, q), 400_000).reshape(100, -1, 6)
    fits = [rc.tree.fit(graph, part) for part in np.asarray(data)]
    scores = np.array([[(f.p - p) / f.p_error, (f.q - q) / f.q_error] for f in fits])
    assert_mean(scores, 0)
    assert_mean(scores**2, 1)


@pytest.mark.slow
def test_one_configuration_of_a_large_tree():
    graph = rc.graphs.tree(3, 11)
    result = rc.tree.fit(graph, rc.tree.samples(0, rc.RandomCluster(graph, 0.85, 3), 1)[0])
    assert abs(result.p - 0.85) < 4 * result.p_error < 0.2
    assert abs(result.q - 3) < 4 * result.q_error
    assert "±" in repr(result)


@pytest.mark.parametrize(
    ("wired", "cause"), [([], "free tree"), ([[3]], "free tree"), ([range(7)], "every vertex")]
)
def test_trees_that_cannot_separate_p_from_q(wired, cause):
    result = rc.tree.fit(path(6, wired), Enumeration(path(6)).open)
    assert cause in result.reason
    assert result.p is result.q is result.p_error is None


@pytest.mark.slow
def test_a_maximum_beyond_double_precision_is_no_estimate():
    data = np.array([np.ones(400), np.arange(400) % 2, np.arange(400) % 2])
    assert "double precision" in rc.tree.fit(path(400, [[0, 400]]), data).reason


@pytest.mark.parametrize("data", [np.ones((3, 5)), np.full((3, 6), 2), np.ones((0, 6))])
def test_bad_data_is_refused(data):
    with pytest.raises(ValueError, match="must"):
        rc.tree.fit(path(6, [[0, 6]]), data)
