"""The interval for 1 / gap, on coupling times that are drawn from their exact law."""

import math

import numpy as np
import pytest
from scipy import stats

import rcjax as rc
from rcjax.results.relaxation import relaxation_time

RUNS = 100
PARALLEL_EDGES_AND_A_PATH = rc.Graph([(0, 1), (0, 1), (1, 2), (2, 3), (3, 4), (4, 5)], 6)
MODELS = {
    "percolation": rc.RandomCluster(rc.graphs.complete(3), 0.5, 1),
    "wired tree": rc.RandomCluster(rc.graphs.tree(3, 2), 0.75, 3),
    "two phases": rc.RandomCluster(rc.graphs.complete(4), 0.9, 100),
    "a slow part": rc.RandomCluster(PARALLEL_EDGES_AND_A_PATH, 0.8, 20),
    "a p per edge": rc.RandomCluster(rc.graphs.torus(5), [0.99, 0.9, 0.8, 0.95, 0.6], 10),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_interval_covers_the_exact_value(name):
    model, rng = MODELS[name], np.random.default_rng(0)
    exact = 1 / rc.exact.spectral_gap(model)
    cdf = rc.exact.coupling_time(model).cdf(np.arange(int(30 * exact)))
    for pairs, share_met, widest in (32, 1, 7), (2000, 1, 2.1), (2000, 0.7, 4):
        budget = np.searchsorted(cdf, share_met) if share_met < 1 else len(cdf)
        runs = np.searchsorted(cdf, rng.random((RUNS, pairs)))
        value, low, high = np.transpose(
            [
                relaxation_time(np.minimum(t, budget), t <= budget, model.graph.num_edges, 0.95)[:3]
                for t in runs
            ]
        )
        missed = ~((low <= exact * (1 + 1e-9)) & (exact <= high))
        assert missed.sum() <= stats.binom.isf(1e-3, RUNS, 0.05)
        assert np.median(high / low) < widest
        assert np.median(value) == pytest.approx(exact, rel=0.2)
        assert ((low <= value) & (value <= high)).all()


def test_a_slow_mode_that_the_fit_misses_is_still_covered():
    """Among 10,000 edges that relax in a sweep, one part takes 1.6 sweeps."""
    edges, rng = 10_000, np.random.default_rng(1)
    cover = rng.gumbel(edges * math.log(edges), edges, 4096)
    times = np.maximum(cover, rng.exponential(1.6 * edges, 4096)).astype(np.int64)
    estimate = relaxation_time(times, np.ones(4096, bool), edges, 0.95)
    assert estimate.value + 4 * estimate.standard_error < 1.6 * edges < estimate.high


@pytest.mark.slow
def test_the_method_covers_the_exact_value_over_seeds_and_refuses_other_runs():
    model = MODELS["wired tree"]
    exact, runs = (
        1 / rc.exact.spectral_gap(model),
        [rc.coupling_times(k, model, 512) for k in range(40)],
    )
    estimates = [run.relaxation_time() for run in runs]
    missed = sum(not estimate.low <= exact <= estimate.high for estimate in estimates)
    assert missed <= stats.binom.isf(1e-3, len(runs), 0.05)
    for change, reason in (
        ({"scan": "systematic"}, "random scan"),
        ({"fresh_graph": 1}, "own graph"),
    ):
        with pytest.raises(ValueError, match=reason):
            rc.CouplingTimes(runs[0].dataset.assign_attrs(change)).relaxation_time()


def test_no_estimate_without_a_tail():
    times = np.arange(1, 101)
    assert relaxation_time(np.minimum(times, 30), times <= 30, 5, 0.95).reason.startswith(
        "censored"
    )
    assert relaxation_time(times[:8], np.ones(8, bool), 5, 0.95).reason.startswith("too few")
    assert relaxation_time(np.ones(50, int), np.ones(50, bool), 1, 0.95)[:3] == (1, 1, 1)
