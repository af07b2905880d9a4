"""The two bounds where they are sharp, so that a bound which is too bold would fail often."""

import numpy as np
from scipy import special, stats

from rcjax.results.distance import Contrast, lower_bound, upper_bound

RUNS, RISK = 200, 0.2
MOST_FAILURES = stats.binom.isf(1e-3, RUNS, RISK)


def test_the_upper_bound_holds_at_all_times_at_once():
    rng, scale, failed, pointwise_failed = np.random.default_rng(0), 10**9, 0, 0
    for _ in range(RUNS):
        times = rng.integers(1, scale + 1, 500)
        met = times <= 0.9 * scale
        bound = upper_bound(np.where(met, times, 0.9 * scale), met, RISK)
        failed += (bound.levels < 1 - bound.times / scale).any()
        assert (bound.levels < 1 - bound.times / scale + 0.17).all()
        assert bound.at(np.array([0, 10 * scale])).tolist() == [1, bound.levels[-1]]
        assert bound.levels[-1] > 1 - met.mean()
        later = np.arange(499, -1, -1)
        pointwise = special.betainccinv(later + 1, 500 - later, RISK)
        pointwise_failed += (pointwise < 1 - np.sort(times) / scale).any()
    assert failed <= MOST_FAILURES < pointwise_failed


def test_the_lower_bound_holds_although_it_chooses_its_tests():
    """At each time every threshold separates a fifth of the pairs, and nothing does better."""
    rng, failed, greedy_failed, everyone = np.random.default_rng(1), 0, 0, np.arange(400)
    for _ in range(RUNS):
        fewer = rng.integers(0, 1000, (400, 8))
        contrast = Contrast(fewer, fewer + 200, 1)
        bound = lower_bound([contrast], RISK)
        failed += (bound > 0.2).any()
        assert bound[0] > 0.12
        most = max(contrast.best_threshold(everyone, record)[1] for record in range(8))
        greedy_failed += special.betaincinv(most, 400 - most + 1, RISK / 8) > 0.2
    assert failed <= MOST_FAILURES < greedy_failed


def test_the_best_threshold_is_the_best():
    rng, everyone = np.random.default_rng(2), np.arange(7)
    for _ in range(200):
        fewer = rng.integers(0, 250, (7, 1)).astype(np.uint8)
        more = np.minimum(fewer + rng.integers(0, 3, (7, 1)) ** 6, 255).astype(np.uint8)
        contrast = Contrast(fewer, more, 1)
        threshold, count = contrast.best_threshold(everyone, 0)
        thresholds = np.arange(256)
        assert count == ((fewer <= thresholds) & (thresholds < more)).sum(axis=0).max()
        assert count == contrast.separated(everyone, 0, threshold)
