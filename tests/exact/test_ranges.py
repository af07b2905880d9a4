"""Exact answers and theory, given traced values out of range or no 64-bit mode."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from small_trees import path

import rcjax as rc

tree, mf = rc.tree, rc.mean_field
GRAPH = path(3, [[0, 3]])
MODEL = rc.RandomCluster(GRAPH, 0.6, 3)
P, Q, LAM = (0.8, [1.5, -0.1, np.nan]), (3.0, [0, -2, np.inf]), (2.8, [-1, np.nan, np.inf])
DEGREE, FRACTION = (3.0, [2, 3.5, np.nan]), (0.5, [-0.1, 1.1, np.nan])
N, Y = (10.0, [0, -1, np.nan]), (np.inf, [0.5, -1, np.nan])


def on_graph(function):
    return lambda p, q: function(rc.RandomCluster(GRAPH, p, q))


# Each argument has one good value and three bad ones.
FUNCTIONS = {
    **{
        f"{module.__name__}.{name}": (on_graph(getattr(module, name)), P, Q)
        for module, names in [
            (tree, ["log_partition", "edge_marginals", "connection_probabilities", "messages"]),
            (rc.exact, ["log_partition", "edge_marginals", "law"]),
        ]
        for name in names
    },
    "phi": (tree.phi, Y, P, Q),
    "p_s": (tree.p_s, Q, (3.5, [2, np.inf, np.nan])),
    "decay_rate": (tree.decay_rate, P, Q, DEGREE),
    "fixed_point": (tree.fixed_point, P, Q, DEGREE),
    "lambda_c": (mf.lambda_c, Q),
    "lambda_s": (mf.lambda_s, Q),
    "lambda_S": (mf.lambda_S, Q),
    "theta_lambda": (mf.theta_lambda, LAM),
    "a_lambda": (mf.a_lambda, LAM, (3.0, [0.5, -1, np.nan])),
    "theta_min": (mf.theta_min, LAM, Q),
    "theta_star": (mf.theta_star, (2.8, [-1, 1, 5]), Q),
    "barrier": (mf.barrier, (2.8, [-1, 1, 5]), Q),
    "class_drift": (mf.class_drift, FRACTION, LAM, Q),
    "giant_drift": (mf.giant_drift, FRACTION, LAM, Q),
    "free_energy": (mf.free_energy, FRACTION, LAM, Q),
    "shares": (lambda x, lam: mf.potts_free_energy(jnp.array([x, 0.5]), lam), FRACTION, LAM),
    "p_from_lam": (mf.p_from_lam, N, (2.0, [-1, 11, np.nan])),
    "lam_from_p": (mf.lam_from_p, N, P),
    "beta_from_lam": (mf.beta_from_lam, N, LAM),
    "lam_from_beta": (mf.lam_from_beta, N, LAM),
    "mean_open_edges": (lambda lam, q: mf.mean_open_edges(5, lam, q), (2.8, [-1, 6, np.nan]), Q),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_traced_value_out_of_range_spoils_the_result_and_every_derivative(name):
    function, *arguments = FUNCTIONS[name]
    good = [value for value, _ in arguments]
    bad = [[*good[:k], x, *good[k + 1 :]] for k, (_, xs) in enumerate(arguments) for x in xs]

    def results(*point):
        def total(*point):
            return jnp.sum(function(*point))

        slopes = jax.grad(total, tuple(range(len(point))))(*point)
        return jnp.hstack([function(*point), *slopes])

    found = jax.jit(jax.vmap(results))(*np.array([good, *bad], float).T)
    assert not np.isnan(found[0]).any()
    assert np.isnan(found[1:]).all()


@pytest.mark.slow
def test_higher_derivatives_are_spoilt_too():
    assert np.isnan(jax.grad(jax.grad(jax.grad(mf.lambda_S)))(-1.0))
    assert np.isnan(jax.hessian(mf.theta_star)(1.0, 3.0))


@pytest.mark.slow
def test_results_that_cannot_be_nan_raise_or_claim_nothing():
    def block_step(model):
        chain = tree.TwoBlock(model)
        return chain.step(0, chain.init())

    for function, message in [
        (on_graph(lambda model: tree.samples(0, model, 3)), "p must lie"),
        (on_graph(block_step), "p must lie"),
        (lambda p, q: tree.regime(p, q, 3), "out of its range"),
    ]:
        compiled = jax.jit(function)
        for point in (1.5, 3.0), (0.5, -1.0):
            with pytest.raises(Exception, match=message):
                jax.block_until_ready(compiled(*point))
        jax.block_until_ready(compiled(0.5, 3.0))
    points = jax.jit(tree.fixed_points)(1.5, 3.0, 3.0)
    assert np.isnan(points.values).all()
    assert not points.exists.any()


@pytest.mark.parametrize(
    "call",
    [
        *(
            lambda name=name: getattr(tree, name)(MODEL)
            for name in ("log_partition", "edge_marginals", "connection_probabilities", "messages")
        ),
        lambda: jax.jit(rc.exact.log_partition)(MODEL),
        lambda: tree.samples(0, MODEL, 3),
        lambda: tree.fit(GRAPH, np.ones(3)),
        lambda: tree.TwoBlock(MODEL),
        lambda: tree.block_coupling_times(0, MODEL, 3),
        lambda: tree.decay_rate(0.8, 3, 3),
        lambda: jax.jit(tree.phi)(2.0, 0.8, 3.0),
        lambda: tree.compare_derivatives(0.8, 3, 3),
        lambda: tree.spatial_mixing(0, 0.8, 3, 3, 0.5),
        lambda: tree.least_theta(0, 0.8, 3, 3),
        lambda: jax.grad(mf.lambda_s)(3.0),
        lambda: mf.log_partition(10, 2, 3),
        lambda: mf.spectral_gap(30, 2.8, 3),
        lambda: mf.class_target(60, 2.8, 3, "ordered"),
        lambda: mf.rare_escape_time(0, 60, 2.8, 3),
    ],
)
def test_what_needs_64_bit_mode_refuses_without_it(call):
    with jax.enable_x64(False), pytest.raises(ValueError, match="64-bit"):
        call()


def test_what_runs_on_the_host_is_right_without_64_bit_mode():
    def results():
        exact = rc.exact
        gap, mean = exact.spectral_gap(MODEL), exact.coupling_time(MODEL).mean
        return np.r_[exact.log_partition(MODEL), exact.law(MODEL), gap, mean]

    expected = results()
    with jax.enable_x64(False):
        np.testing.assert_array_equal(results(), expected)
