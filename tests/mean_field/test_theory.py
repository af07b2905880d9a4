import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from support import reference

import rcjax as rc
from rcjax.mean_field import phases

mf = rc.mean_field
CASES = [case for case in reference("mean_field")["cases"] if case["kind"] == "constants"]
LAM, Q = (np.array([case[name] for case in CASES], float) for name in ("lam", "q"))


@pytest.mark.slow
def test_constants_match_the_reference():
    a = mf.a_lambda(LAM, Q)
    values = {
        "lambda_s": mf.lambda_s(Q),
        "lambda_c": mf.lambda_c(Q),
        "lambda_S": mf.lambda_S(Q),
        "a_lambda": a,
        "theta_r": mf.giant_fraction(LAM, Q),
        "theta_star": mf.theta_star(LAM, Q),
        "theta_min": mf.theta_min(LAM, Q),
        "F_prime_at_a": jax.grad(lambda z: mf.class_drift(z, LAM, Q).sum())(a),
    }
    for name, value in values.items():
        expected = np.array([case[name] for case in CASES], float)
        np.testing.assert_allclose(value, expected, rtol=1e-12, err_msg=name)


def test_drifts_have_the_fixed_points_and_the_simulated_values():
    np.testing.assert_allclose(mf.class_drift(mf.a_lambda(LAM, Q), LAM, Q), mf.a_lambda(LAM, Q))
    for theta in np.nan_to_num([mf.giant_fraction(LAM, Q), mf.theta_star(LAM, Q)]):
        theta = np.where((theta == 0) & (LAM > Q), mf.giant_fraction(LAM, Q), theta)
        np.testing.assert_allclose(mf.giant_drift(theta, LAM, Q), theta, atol=1e-12)
    assert mf.class_drift(0.6, 2.9, 3) == pytest.approx(0.617, abs=1e-3)
    assert mf.giant_drift(0.4, 2.9, 3) == pytest.approx(0.425, abs=1e-3)
    assert mf.theta_lambda(2.0) == pytest.approx(0.7968121300200200)


@pytest.mark.parametrize("q", [2.001, 2.1, 3, 10, 1e4])
def test_critical_point_against_closed_forms(q):
    lam = mf.lambda_c(q)
    with mpmath.workdps(60):
        x = mpmath.mpf(q)
        critical = 2 * (x - 1) * mpmath.log(x - 1) / (x - 2)
        height = (
            mpmath.log(x / 2) - mpmath.log(x - 1) / 2 - critical * (x - 2) ** 2 / (8 * x * (x - 1))
        )
    assert lam == pytest.approx(float(critical), rel=1e-15)
    assert mf.giant_fraction(lam, q) == pytest.approx((q - 2) / (q - 1), rel=1e-7)
    assert mf.theta_star(lam, q) == pytest.approx((q - 2) / (q - 1) / 2, rel=1e-7)
    for phase in phases.PHASES:
        assert mf.barrier(lam, q, phase) == pytest.approx(float(height), rel=1e-7, abs=0)


@pytest.mark.slow
def test_second_derivatives_are_finite_everywhere_and_match_differences():
    lam, q = (x.ravel() for x in np.meshgrid([0, 0.5, 2.9, 6, 50, 1e3], [1, 2, 2 + 1e-9, 3, 1e4]))
    inside = (mf.lambda_s(q) < lam) & (lam < q)

    def everything(point):
        lam, q = point
        barrier = jnp.nan_to_num(mf.barrier(lam, q, "ordered"))
        return jnp.stack([mf.lambda_s(q), mf.lambda_c(q), mf.giant_fraction(lam, q), barrier])

    points = np.c_[lam, q]
    slopes = jax.jit(jax.vmap(jax.jacrev(everything)))
    curvature = jax.jit(jax.vmap(jax.jacfwd(jax.jacfwd(everything))))(points)
    assert np.isfinite(curvature).all()
    for axis, shift in enumerate(1e-6 * np.eye(2)):
        difference = (slopes(points + shift) - slopes(points - shift)) / 2e-6
        np.testing.assert_allclose(curvature[inside, :, axis], difference[inside], 1e-5, 1e-8)
    theta = mf.giant_fraction(2.9, 3) ** 2 - mf.theta_star(2.9, 3) ** 2
    assert slopes(points)[20, 3, 0] == pytest.approx(theta / 3)  # at lam = 2.9, q = 3


def test_the_landscape_is_a_line_through_the_simplex():
    theta = np.array([0, 0.01, 0.06, 0.07, 0.5, 1])
    shares = (1 + np.outer(theta, [2, -1, -1])) / 3
    np.testing.assert_allclose(
        mf.free_energy(theta, 2.9, 3), mf.potts_free_energy(shares, 2.9), atol=1e-15
    )
    assert np.isnan(mf.barrier(np.array([2.7, 3.0]), 3)).all()


def test_conversions_invert_each_other():
    beta = mf.beta_from_lam(50, 2.9)
    assert 1 - np.exp(-beta / 50) == pytest.approx(mf.p_from_lam(50, 2.9))
    assert mf.lam_from_beta(50, beta) == pytest.approx(mf.lam_from_p(50, 0.058))


def test_phase_counts_are_sorted_even_and_complete():
    rng = np.random.default_rng(0)
    for n, q, lam in zip(
        rng.integers(20, 999, 40), rng.integers(2, 60, 40), rng.uniform(0, 20, 40), strict=True
    ):
        even, ordered = (mf.phase_counts(n, lam, q, phase) for phase in phases.PHASES)
        assert even.sum() == ordered.sum() == n
        assert (np.diff(ordered) <= 0).all()
        assert max(np.ptp(even), np.ptp(ordered[1:])) <= 1
    assert mf.phase_counts(300, mf.lambda_c(3), 3, "ordered").tolist() == [200, 50, 50]
    assert mf.phase_giant(300, mf.lambda_c(3), 3, "ordered") == 150


@pytest.mark.slow
@pytest.mark.parametrize(("lam", "q"), [(2.78, 3), (5.0, 10), (7.0, 10), (40.0, 100)])
def test_the_disordered_phase_sits_in_its_targets(lam, q):
    n = 10_000
    chain = mf.SwendsenWang(n, lam, q)
    keys = jax.random.split(jax.random.key(0), 100)
    _, seen = jax.lax.scan(lambda x, key: chain.step_and_observe(key, x), chain.init(), keys)
    for target, name in (
        (mf.class_target, "largest_class"),
        (mf.cluster_target, "largest_cluster"),
    ):
        assert 0.1 < target(n, lam, q, "ordered").reached(seen[name][10:]).mean() < 0.9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mf.lambda_s(0), "q must"),
        (lambda: mf.giant_fraction(-1, 3), "lam must"),
        (lambda: mf.p_from_lam(2, 3), "lam / n"),
        (lambda: mf.potts_free_energy([0.3, 0.4], 1), "add up to 1"),
        (lambda: mf.class_target(100, 2.7, 3, "ordered"), "no ordered phase"),
        (lambda: mf.class_target(100, 3.0, 3, "ordered"), "no disordered phase"),
        (lambda: mf.cluster_target(100, 2.0, 2, "ordered"), "q > 2"),
        (lambda: mf.class_target(3, 2.8, 3, "ordered"), "overlap"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
