import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import STANDARD_ERRORS

import rcjax as rc

SAMPLES = 2**13


def mixing(p, q, degree, theta, key=0):
    return rc.tree.spatial_mixing(key, p, q, degree, theta, samples=SAMPLES)


def parents(messages, p, q, degree):
    """The next level's messages, for the children listed in consecutive groups."""
    factors = 1 + p / (1 - p + (p + q * (1 - p)) / (messages - 1))
    return factors.reshape(*factors.shape[:-1], -1, degree - 1).prod(axis=-1)


def exact_gap(p, q, degree, theta, height):
    wired = np.array(list(itertools.product([True, False], repeat=(degree - 1) ** height)))
    messages = np.where(wired, np.inf, 1)
    with np.errstate(divide="ignore"):
        for _ in range(height):
            messages = parents(messages, p, q, degree)
    chance = 1 - q / (messages[:, 0] + q - 1)
    return np.where(wired, theta, 1 - theta).prod(axis=1) @ (chance[0] - chance)


@pytest.mark.slow
@pytest.mark.parametrize(("p", "q", "degree", "heights"), [(0.85, 3, 3, 5), (0.6, 2.5, 4, 3)])
def test_the_gap_matches_a_sum_over_all_boundaries(p, q, degree, heights):
    result = mixing(p, q, degree, 0.3)
    for theta, agrees in ((0.3, True), (0.36, False)):
        exact = np.log([exact_gap(p, q, degree, theta, height) for height in range(heights)])
        errors = np.abs(result.log_gap[:heights] - exact)
        errors /= result.log_gap_error[:heights] + 1e-12
        assert (errors.max() < STANDARD_ERRORS) == agrees


def exact_log_gaps(p, q, degree, theta, heights):
    """From the exact law of a level's messages: one atom for each multiset of children."""
    inverses, log_law, logs = np.array([0.0, 1.0]), np.log([theta, 1 - theta]), []
    for _ in range(heights):
        factors = (
            1 - p + p * (p + q * (1 - p)) / (1 / np.maximum(inverses, 1e-300) - 1 + p + q * (1 - p))
        )
        rows = itertools.combinations_with_replacement(range(len(inverses)), degree - 1)
        rows = np.array(list(rows))
        repeats = np.tril(rows[:, :, None] == rows[:, None]).sum(axis=2)
        log_law = (log_law[rows] + np.log(np.arange(1, degree) / repeats)).sum(axis=1)
        inverses = factors[rows].prod(axis=1)
        apart = q * inverses / (1 + (q - 1) * inverses)
        logs.append(np.log(np.exp(log_law) @ (apart - apart[0])))
    return logs


@pytest.mark.parametrize(
    ("p", "q", "degree", "theta", "heights"),
    [(0.9999, 3, 3, 0.8, 5), (0.99, 2, 8, 0.8, 2), (0.9, 3, 100, 0.5, 1), (0.999, 100, 4, 0.9, 3)],
)
def test_the_gap_includes_boundaries_that_no_population_holds(p, q, degree, theta, heights):
    result, levels = mixing(p, q, degree, theta), slice(1, heights + 1)
    errors = result.log_gap_error[levels] + 1e-6
    differences = result.log_gap[levels] - exact_log_gaps(p, q, degree, theta, heights)
    assert (np.abs(differences) < STANDARD_ERRORS * errors).all()
    assert errors.max() < 0.1


@pytest.mark.parametrize(("p", "q", "degree", "heights"), [(0.9, 1e-4, 3, 5), (0.999, 1e9, 8, 2)])
def test_the_error_allows_for_extreme_q(p, q, degree, heights):
    result, levels = mixing(p, q, degree, 0.9), slice(1, heights + 1)
    differences = result.log_gap[levels] - exact_log_gaps(p, q, degree, 0.9, heights)
    assert (np.abs(differences) < STANDARD_ERRORS * result.log_gap_error[levels]).all()


def test_the_free_boundary_has_the_wired_connection_probability_as_its_gap():
    result = mixing(0.85, 3, 3, 0)
    assert_allclose(result.gap[-1], rc.tree.root_connection(0.85, 3, 3), rtol=1e-12)
    assert result.rate_error == np.inf


@pytest.mark.parametrize(
    ("p", "q", "degree", "theta", "precision"),
    [
        (0.85, 3, 3, 0.3, 1e-6),
        (0.76, 3, 3, 0.5, 1e-2),
        (0.505, 1, 3, 0.5, 1),
        (0.5, 3, 3, 0.5, 1e-8),
        (0.85, 10, 3, 0.9, 1e-2),
        (0.5, 0.5, 3, 0.5, 1e-6),
        (0.999, 2, 50, 0.1, 1e-9),
        (0.999, 2, 150, 0.5, 1),
    ],
)
def test_the_fitted_rate_is_beta_star_within_its_error(p, q, degree, theta, precision):
    result = mixing(p, q, degree, theta)
    assert np.isfinite(result.log_gap).all()
    assert abs(result.rate - result.decay_rate) <= result.rate_error <= precision * result.rate


@pytest.mark.slow
def test_the_least_theta_separates_the_two_fates_on_whole_trees():
    p, q = 0.87, 10
    theta, error = rc.tree.least_theta(0, p, q, 3, samples=SAMPLES)
    assert 0 < error < 0.05 * theta
    watershed = rc.tree.fixed_points(p, q, 3).values[1]
    uniforms = np.random.default_rng(0).random(2**20)
    for sign in (-1, 1):
        messages = np.where(uniforms < theta + sign * STANDARD_ERRORS * error, np.inf, 1)
        with np.errstate(divide="ignore"):
            while len(messages) > 1:
                messages = parents(messages, p, q, 3)
        assert np.sign(messages[0] - watershed) == sign


def test_the_least_theta_falls_from_p_u_to_p_s():
    p_u, p_s = float(rc.tree.p_u(10, 3)), float(rc.tree.p_s(10, 3))
    ps = (0.5, p_u, 0.88, 0.9, p_s, 1)
    below, *inside, at_p_s, above = (rc.tree.least_theta(0, p, 10, 3, SAMPLES).theta for p in ps)
    assert below == at_p_s == above == 0
    assert 1 > inside[0] > inside[1] > inside[2] > 0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"theta": 1}, "no rate"),
        ({"p": 0}, "no rate"),
        ({"theta": 1e-6}, "needs samples"),
        ({"p": [0.8, 0.9]}, "one plain number"),
        ({"height": 3}, "height"),
        ({"samples": 1e12}, "samples"),
    ],
)
def test_invalid_input_raises(changes, cause):
    with pytest.raises(ValueError, match=cause):
        rc.tree.spatial_mixing(0, **{"p": 0.85, "q": 3, "degree": 3, "theta": 0.5} | changes)
