import itertools

import jax
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import reference

import rcjax as rc

tree = rc.tree
REFERENCE = reference("tree_recursion")
CASES = REFERENCE["cases"]
SIZE = len(CASES)


def column(name):
    return np.array([case[name] for case in CASES], float)


P, Q, DEGREE = column("p"), column("q"), column("degree")


def assert_matches(values, expected, tolerance):
    """Within 1e-5 of p_u, allow for what an error of a few ulps in p does at a double root."""
    distance = np.abs(P - column("p_u"))
    allowed = tolerance + np.where(distance < 1e-5, 1e-15 / distance, 0)
    assert np.all(np.abs(values - expected) <= allowed * np.abs(expected))


@pytest.fixture(scope="module")
def extremes():
    """Seeded parameters over the whole range, crowded at the thresholds and the ends."""
    rng, n = np.random.default_rng(0), 20_000
    large = np.round(3 + 10 ** rng.uniform(0, 14.9, n))
    degree = np.where(rng.random(n) < 0.6, rng.integers(3, 9, n), large)
    offset = rng.choice([-1, 1], n) * 10 ** rng.uniform(-16, 0, n)
    qs = [1, 2, 2 + offset, rng.uniform(0.1, 30, n), 10 ** rng.uniform(-50, 150, n)]
    q = np.choose(rng.integers(0, len(qs), n), qs)
    p_u, p_s = np.asarray(tree.p_u(q, degree)), np.asarray(tree.p_s(q, degree))
    near = 1 + rng.permutation(offset)
    ps = [0, 1, p_u, p_s, p_u * near, p_s * near, near, rng.random(n), rng.random(n) ** 50]
    return np.minimum(np.choose(rng.integers(0, len(ps), n), ps), 1), q, degree


def test_phi_and_g_are_the_printed_maps():
    y, p, q = np.array([1, 1.5, 40, 1e200]), 0.8, 2.5
    printed = (y + (q - 1) * (1 - p)) / ((1 - p) * y + p + (q - 1) * (1 - p))
    assert_allclose(tree.phi(y, p, q), printed, rtol=1e-14)
    assert_allclose(tree.g(y, p, q, 5), printed**4, rtol=1e-14)
    assert_allclose(tree.phi(np.inf, [0, 0.8, 1], q), [1, 5, np.inf])
    assert_allclose(tree.g(np.inf, [0, 0.8, 1], q, 3), [1, 25, np.inf])

    ends = np.array(list(itertools.product([1, 1e120, 1e200, np.inf], [0, 0.8, 1], [3], [3, 1e6])))
    assert not np.isnan(jax.jit(jax.vmap(jax.grad(tree.g, (0, 1, 2))))(*ends.T)).any()


@pytest.mark.parametrize("name", ["p_u", "p_c", "p_s"])
def test_thresholds_match_the_reference(name):
    assert_allclose(getattr(tree, name)(Q, DEGREE), column(name), rtol=1e-14)


@pytest.mark.slow
def test_fixed_points_match_the_reference():
    points = jax.device_get(tree.fixed_points(P, Q, DEGREE))
    for case, values, logs, slopes, stable, exists in zip(CASES, *points, strict=True):
        assert_allclose(values[exists], case["fixed_points"], rtol=1e-10)
        assert_allclose(np.exp(logs), values, rtol=1e-13)
        assert_allclose(slopes[exists], case["slopes"], rtol=1e-10)
        assert_array_equal(stable[exists], np.less(case["slopes"], 1))
    assert_matches(tree.log_fixed_point(P, Q, DEGREE), column("log_y_star"), 1e-12)
    for regular, name in enumerate(["root_connection_dary", "root_connection_regular"]):
        assert_matches(tree.root_connection(P, Q, DEGREE, bool(regular)), column(name), 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "name"), [(tree.decay_rate, "beta_star"), (tree.fixed_point, "y_star")]
)
def test_derivatives_match_the_reference_in_both_modes(function, name):
    forward = tree.sensitivities(P, Q, DEGREE, of=function)
    _, reverse = jax.jit(jax.vmap(jax.value_and_grad(function, (0, 1))))(P, Q, DEGREE)
    for dp, dq in (forward[1:], reverse):
        assert_matches(dp, column(f"d{name}_dp"), 1e-11)
        assert_matches(dq, column(f"d{name}_dq"), 1e-11)


@pytest.mark.slow
def test_the_decay_rate_is_the_derivative_of_g():
    slopes = jax.vmap(jax.grad(tree.g))(tree.fixed_point(P, Q, DEGREE), P, Q, DEGREE)
    assert_allclose(slopes, column("beta_star"), rtol=1e-10)
    assert_allclose(tree.decay_rate(P, Q, DEGREE), column("beta_star"), rtol=1e-10)


def precise_g(y, p, q, d):
    return ((y + (q - 1) * (1 - p)) / ((1 - p) * y + p + (q - 1) * (1 - p))) ** d


def precise_solution(p, q, d, start):
    y = mpmath.exp(
        mpmath.findroot(lambda t: mpmath.log(precise_g(mpmath.exp(t), p, q, d)) - t, start)
    )
    slope = d * p * (p + q * (1 - p)) * y / (y + (q - 1) * (1 - p))
    return y, slope / ((1 - p) * y + p + (q - 1) * (1 - p))


@pytest.mark.slow
def test_hessians_match_mpmath():
    cases = np.array(
        [
            (0.745, 3, 3),
            (0.85, 3, 3),
            (0.5001, 1, 3),
            (0.6, 2, 4),
            (0.4, 0.3, 3),
            (0.9, 1e4, 10),
            (0.999, 2, 50),
            (5e-6, 4, 1e6),
        ]
    )

    def both(x, degree):
        return tree.fixed_point(*x, degree), tree.decay_rate(*x, degree)

    hessians = jax.jit(jax.vmap(jax.hessian(both)))(cases[:, :2], cases[:, 2])
    for (row, (p, q, degree)), which in itertools.product(enumerate(cases), (0, 1)):
        start = float(tree.log_fixed_point(p, q, degree))

        def precise(p, q, d=int(degree) - 1, start=start, which=which):
            return precise_solution(p, q, d, start)[which]

        with mpmath.workdps(200):
            pp, pq, qq = (
                float(mpmath.diff(precise, (p, q), order, h=mpmath.mpf("1e-25")))
                for order in ((2, 0), (1, 1), (0, 2))
            )
        expected = np.array([[pp, pq], [pq, qq]])
        floor = 1e-13 * np.abs(expected).max()
        assert_allclose(hessians[which][row], expected, rtol=1e-8, atol=floor)


@pytest.mark.slow
def test_threshold_derivatives_match_mpmath():
    def tangency(q):
        def conditions(y, p):
            slope = mpmath.diff(lambda y: precise_g(y, p, q, 3), y)
            return precise_g(y, p, q, 3) - y, slope - 1

        return mpmath.findroot(conditions, (5.8, 0.65))[1]

    def crossing(q):
        return 1 - (mpmath.sqrt(q - 1) - 1) / (q - 2)

    for function, precise in ((tree.p_u, tangency), (tree.p_c, crossing)):
        both = jax.value_and_grad(function)
        (value, slope), (_, curvature) = jax.jit(
            lambda q, f=both: jax.jvp(f, (q, 4.0), (1.0, 0.0))
        )(5.0)
        with mpmath.workdps(50):
            expected = [float(mpmath.diff(precise, 5, n, h=mpmath.mpf("1e-12"))) for n in range(3)]
        assert_allclose([value, slope, curvature], expected, rtol=1e-11)


def test_thresholds_at_a_real_degree_meet_their_definitions():
    rng = np.random.default_rng(0)
    q, d = 2 + 10 ** rng.uniform(-1, 2, SIZE), 1 + 10 ** rng.uniform(-3, 1, SIZE)
    p_u, p_c, p_s = (np.asarray(f(q, d + 1)) for f in (tree.p_u, tree.p_c, tree.p_s))
    assert_allclose(d * p_s / (p_s + q * (1 - p_s)), 1, rtol=1e-10)  # g′(1) = 1
    # At p_c the ordered fixed point is (q − 1)^(2d/Δ).
    y = (q - 1) ** (2 * d / (d + 1))
    assert_allclose(precise_g(y, p_c, q, d), y, rtol=1e-9)
    z = np.exp(np.linspace(1e-3, 12, 100_000))[:, None]  # each is Φ(y) at a fixed point of some p
    least_odds = ((z - 1) * (z**d + q - 1) / (z**d - z)).min(axis=0)
    assert_allclose(p_u / (1 - p_u), least_odds, rtol=1e-6)
    assert_allclose(jax.grad(tree.p_s, 1)(3.0, 2.5), -3 / 3.5**2)
    least = float(tree.least_q(2.5))
    with mpmath.workdps(30):
        _, rate = precise_solution(least / (0.5 + least), mpmath.mpf(least), mpmath.mpf(1.5), 5)
    assert_allclose(float(rate), 1 / 1.5)


@pytest.mark.slow
def test_the_five_regimes():
    p_u, p_s = float(tree.p_u(3, 3)), 0.75
    p = np.resize([0.7, 0.745, 0.8, p_u, p_s, 2 / 3, 0.5], SIZE)
    q, degree = np.resize([3.0, 3, 3, 3, 3, 2, 1], SIZE), np.full(SIZE, 3)
    assert tree.regime(p, q, degree)[:7].tolist() == [0, 1, 2, 3, 3, 4, 4]
    points = jax.tree.map(lambda leaf: leaf[:7], jax.device_get(tree.fixed_points(p, q, degree)))
    assert points.exists.sum(axis=1).tolist() == [1, 3, 2, 2, 2, 1, 1]
    assert points.stable[:, 0].tolist() == [1, 1, 0, 1, 0, 1, 1]
    assert points.stable[:, 2].tolist() == [0, 1, 1, 0, 1, 0, 0]
    assert_allclose(points.values[3:, 2], [2, 4, 1, 1], rtol=1e-6)  # q − 1 and (q − 1)²
    _, dp, dq = tree.sensitivities(p, q, degree, of=tree.decay_rate)
    assert dp[3] < -1e6 < 1e5 < dq[3]  # infinite from the right at p_u
    assert_allclose(dp[5:7], [2.25, 2])  # from the left at p_s


@pytest.mark.slow
def test_the_solver_converges_everywhere(extremes):
    p, q, degree = extremes
    p_u, p_c, p_s = (np.asarray(f(q, degree)) for f in (tree.p_u, tree.p_c, tree.p_s))
    assert np.all((p_u <= p_c) & (p_c <= p_s))
    log_y = np.asarray(tree.log_fixed_point(p, q, degree))
    assert np.all(log_y[np.where(q > 2, p >= p_u, p > p_s)] > 0)
    assert np.all(log_y[p < p_u * (1 - 1e-14)] == 0)
    assert np.all(tree.decay_rate(p, q, degree) <= 1 + 1e-13)
    with mpmath.workdps(250):
        for i in np.flatnonzero((log_y > 1e-30) & (p < 1))[:2000]:
            z = mpmath.exp(mpmath.mpf(log_y[i]) / (degree[i] - 1))
            y = z ** int(degree[i] - 1)
            odds = (z - 1) * (y + q[i] - 1) / (y - z)
            assert abs(odds / (1 + odds) / p[i] - 1) < 1e-14


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        tree.decay_rate,
        tree.fixed_point,
        tree.root_connection,
        tree.bethe_free_energy,
        tree.edge_density,
        lambda p, q, degree: tree.p_u(q, degree),
    ],
)
def test_no_nan_up_to_second_derivatives(function, extremes):
    def derivatives(*arguments):
        return jax.jvp(
            lambda p, q: jax.value_and_grad(function, (0, 1))(p, q, arguments[2]),
            arguments[:2],
            (1.0, 0.0),
        )

    assert not np.isnan(jax.tree.leaves(jax.jit(jax.vmap(derivatives))(*extremes))).any()


@pytest.mark.slow
def test_the_ends_of_the_interval():
    p, degree = np.array([0.0, 1, 1, 1]), np.array([3, 3, 4, 5])
    assert tree.fixed_point(p, 3, degree).tolist() == [1, np.inf, np.inf, np.inf]
    assert_allclose(tree.sensitivities(p, 3, degree), [[0] * 4, [2 / 3, -2, 0, 0], [0] * 4])
    for function in (tree.decay_rate, tree.root_connection):
        curvature = jax.jit(jax.vmap(jax.jacfwd(jax.jacfwd(function)), (0, None, 0)))
        at_one, near_one = (curvature(np.full(4, p), 3.0, degree) for p in (1.0, 1 - 1e-6))
        assert_allclose(at_one, near_one, atol=1e-3)


def test_log_y_stays_finite_where_y_overflows():
    assert tree.fixed_point(0.999, 2, 1001) == np.inf
    assert_allclose(tree.log_fixed_point(0.999, 2, 1001), 1000 * np.log(1000), rtol=1e-14)


@pytest.mark.slow
def test_the_phases():
    p_c = tree.p_c(Q, DEGREE)
    ordered = tree.bethe_free_energy(p_c, Q, DEGREE)
    assert_allclose(ordered, tree.bethe_free_energy(p_c, Q, DEGREE, "disordered"), atol=1e-12)
    assert np.all(np.abs(tree.bethe_free_energy(P, Q, DEGREE)[Q == 1]) < 1e-14)
    assert_allclose(tree.edge_density(P, Q, DEGREE, "disordered"), P / (P + Q * (1 - P)))
    # p(1 − p) ∂ log Z/∂p counts the open edges, less their mean under percolation.
    slope = tree.sensitivities(P, Q, DEGREE, of=tree.bethe_free_energy).dp
    assert_allclose(tree.edge_density(P, Q, DEGREE), P + P * (1 - P) * slope * 2 / DEGREE, 1e-9)
    # The Ising model's Bethe solution, from its magnetisation m = tanh(Δ artanh(tanh K tanh h)).
    coupling = -np.log(1 - 0.6) / 2
    magnetisation = np.tanh(4 * np.arctanh(np.tanh(coupling) * np.tanh(np.log(8) / 2)))
    assert_allclose(tree.root_connection(0.6, 2, 4, regular=True), magnetisation)


def test_least_q():
    cases = REFERENCE["least_q"]
    degree, a, expected = np.array([(c["d"] + 1, c["a"], c["q_threshold"]) for c in cases]).T
    q, slope = jax.jit(jax.vmap(jax.value_and_grad(tree.least_q, 1)))(degree, a)
    assert_allclose(q, expected, rtol=1e-13)
    assert (np.floor(q) + 1).tolist() == [case["least_integer_q"] for case in cases]
    s = np.sqrt(1 - 2 ** -a[:2])  # for d = 2 the least q is 2^(a+1) (1 + s)
    assert_allclose(slope[:2], np.log(2) * (expected[:2] + 1 / s), rtol=1e-10)


@pytest.mark.slow
def test_three_methods_agree():
    autodiff, closed_form, differences = comparison = tree.compare_derivatives(P, Q, DEGREE)
    usual = (np.abs(P - column("p_u")) > 1e-3) & (column("beta_star") > 1e-2)
    for name in autodiff:
        assert_matches(closed_form[name], autodiff[name], 1e-9)
        assert_allclose(differences[name][usual], autodiff[name][usual], rtol=1e-7)
    assert "closed form" in str(comparison)


@pytest.mark.slow
def test_plain_calls_broadcast():
    p, q = np.array([[0.3], [0.8]]), [1, 2, 3]
    rates = tree.sensitivities(p, q, 3)
    assert rates.dq.shape == (2, 3)
    assert_allclose(rates.value[:, 2], [CASES[0]["beta_star"], CASES[2]["beta_star"]])
    assert_allclose(rates.dp[:, 2], [CASES[0]["dbeta_star_dp"], CASES[2]["dbeta_star_dp"]])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: tree.decay_rate(1.1, 3, 3), "p must"),
        (lambda: tree.decay_rate([0.5, np.nan], 3, 3), "p must"),
        (lambda: tree.p_u(0, 3), "q must"),
        (lambda: tree.p_c(3, 2), "degree must"),
        (lambda: tree.decay_rate(0.5, 3, 3.5), "whole number"),
        (lambda: tree.phi(0.5, 0.5, 2), "y must"),
        (lambda: tree.least_q(3, -1), "a must"),
        (lambda: tree.edge_density(0.5, 3, 3, "wired"), "phase must"),
        (lambda: tree.fixed_point([0.1, 0.2], [1, 2, 3], 3), "broadcast"),
        (lambda: tree.compare_derivatives(1, 3, 3), "p must"),
    ],
)
def test_invalid_input_raises(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_invalid_traced_input_gives_nan():
    assert np.isnan(jax.value_and_grad(tree.p_s)(-1.0, 3)).all()


@pytest.mark.slow
@pytest.mark.parametrize("shapes", [((307, 1), (211,)), ((2, 1, 1), (3, 20_011))])
def test_a_large_grid_equals_its_points(shapes):
    generator = np.random.default_rng(0)
    p, q = generator.uniform(0, 1, shapes[0]), generator.uniform(1, 20, shapes[1])
    p_all, q_all = np.broadcast_arrays(p, q)
    points = np.unravel_index(np.linspace(0, p_all.size - 1, SIZE).astype(int), p_all.shape)
    few = tree.fixed_points(p_all[points], q_all[points], 3)
    for whole, part in zip(tree.fixed_points(p, q, 3), few, strict=True):
        assert whole.shape == (*p_all.shape, 3)
        assert_allclose(np.asarray(whole)[points], part, rtol=1e-9)
