"""Reference data and statistical assertions shared by the tests."""

import json
from pathlib import Path

import numpy as np
from scipy import stats

import rcjax as rc

STANDARD_ERRORS = 4.5
P_VALUE = 1e-5


def reference(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())


def model_of(case):
    return rc.RandomCluster(
        rc.Graph(case["edges"], case["n"], case["boundary"]), case["p"], case["q"]
    )


def case_id(case):
    return f"{case['graph']}-p{case['p']}-q{case['q']}"


def assert_mean(samples, expected):
    """Independent samples along the first axis have this mean, within STANDARD_ERRORS."""
    samples = np.asarray(samples, float)
    error = samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
    gap = np.abs(samples.mean(axis=0) - expected)
    assert np.all(gap <= STANDARD_ERRORS * error + 1e-12), f"off by {gap}, standard error {error}"


def chi_square(outcomes, law):
    """The p-value of independent outcomes 0, 1, … under the law. Rare outcomes are pooled."""
    law = np.asarray(law, float)
    counts = np.bincount(np.ravel(outcomes), minlength=len(law))
    if len(counts) > len(law) or counts[law == 0].any():
        return 0.0
    order = np.argsort(law)
    counts, expected = counts[order], law[order] / law.sum() * counts.sum()
    pooled = max((expected < 10).sum(), np.searchsorted(expected.cumsum(), 10) + 1)
    cells = np.r_[0, pooled : len(law)]
    return stats.chisquare(np.add.reduceat(counts, cells), np.add.reduceat(expected, cells)).pvalue


def random_multigraph(rng, n, m, classes=0):
    """Uniform ends, so loops and repeats occur, and up to `classes` wired classes."""
    wiring = np.where(rng.random(n) < 0.4, rng.integers(-1, min(classes, n), n), -1)
    return rc.Graph(rng.integers(0, n, (m, 2)), n).with_wiring(wiring)
