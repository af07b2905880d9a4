"""Errors that cover, estimates that are withheld, and derivatives against autodiff."""

import json
import re

import jax
import numpy as np
import pytest
import xarray as xr
from scipy import signal
from support import STANDARD_ERRORS

import rcjax as rc

TREE = rc.graphs.tree(3, 3)


def autoregressive(seed, rho=0.8, shape=(8, 1000)):
    noise = np.random.default_rng(seed).normal(size=(shape[0], shape[1] + 2000))
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise)[:, 2000:]


def dataset(**series):
    made = xr.Dataset({name: (("chain", "draw"), values) for name, values in series.items()})
    return made.assign_coords(start=("chain", np.resize(["open", "closed"], made.sizes["chain"])))


def assert_close(found, exact, precision):
    assert abs(found.mean - exact) < STANDARD_ERRORS * found.error, (found, exact)
    assert found.error < precision * abs(exact)


def test_errors_and_autocorrelation_times_are_calibrated():
    found = rc.summarize(dataset(**{f"x{seed}": autoregressive(seed) for seed in range(150)}))
    assert not any(one.reason for one in found.values())
    assert np.std([one.mean / one.error for one in found.values()]) == pytest.approx(1, abs=0.2)
    assert np.mean([one.tau for one in found.values()]) == pytest.approx(4.5, rel=0.06)


@pytest.mark.parametrize("scale", [1e-200, 1e-30, 1e30, 1e200])
def test_scale_does_not_matter(scale):
    found = rc.summarize(dataset(x=autoregressive(0), y=scale * autoregressive(0)))
    assert found["y"].error / scale == pytest.approx(found["x"].error)
    assert "e" in repr(found).splitlines()[2]


@pytest.mark.parametrize(
    ("series", "reason"),
    [
        (np.ones((4, 500)), "frozen: every draw is 1"),
        (np.arange(4)[:, None] * np.ones(500), "chains disagree: each is frozen"),
        (np.arange(2000).reshape(4, 500) % 700 == 3, "frozen: the value changed only"),
        (autoregressive(0) + 3 * (np.arange(8)[:, None] == 5), "chains disagree: R-hat"),
        (autoregressive(0, 0, (400, 100)) + np.arange(400)[:, None] % 2 / 10, "on the start"),
        (autoregressive(0, 0, (400, 100)) + np.linspace(0.2, 0, 100), "drifting"),
        (autoregressive(0, 0.995), "chains disagree"),
        (autoregressive(0, 0, (1, 60)), "too short: the ESS"),
        (autoregressive(0, 0, (8, 3)), "too short: each chain"),
        (np.full((2, 50), np.nan), "not finite"),
        (autoregressive(0) * 1j, "not real"),
    ],
)
def test_no_estimate(series, reason):
    summary = rc.summarize(dataset(x=series))
    assert reason in summary["x"].reason
    assert np.isnan([summary["x"].mean, summary["x"].error]).all()
    assert "no estimate (1)" in repr(summary)
    assert reason in repr(summary)


def test_unmixed_chains_spoil_every_observable():
    apart = autoregressive(1) + 5 * (np.arange(8)[:, None] % 2)
    assert rc.summarize(dataset(x=autoregressive(0), y=apart))["x"].reason is None
    summary = rc.summarize(dataset(x=autoregressive(0), clusters=apart), "x")
    assert "clusters shows" in summary["x"].reason


def test_a_partial_run_needs_every_start():
    run = dataset(x=autoregressive(0, shape=(2, 1000))).assign_coords(recorded=("chain", [1000, 0]))
    assert "too short" in rc.summarize(run)["x"].reason


def test_selections_arrays_and_plain_output():
    run = dataset(x=autoregressive(0, 0.3))
    run["v"] = xr.concat([run.x, run.x + 1], "entry")
    run["configuration"] = xr.concat([run.x > 0] * 2, "edge")
    summary = rc.summarize(run)
    assert list(summary) == ["x", "v[0]", "v[1]"]
    assert summary["v[1]"].mean == pytest.approx(summary["x"].mean + 1)
    assert json.loads(json.dumps(summary.to_dict()))["x"]["mean"] == summary["x"].mean
    assert list(rc.summarize(run, "configuration")) == ["configuration[0]", "configuration[1]"]
    assert rc.summarize(run.isel(chain=2))["x"].mean == pytest.approx(float(run.x[2].mean()))
    with pytest.raises(ValueError, match="no draws of 'y'"):
        rc.summarize(run, "y")
    with pytest.raises(ValueError, match="attributes p and q"):
        rc.derivatives(run)


def test_plain_arrays():
    x = autoregressive(0, 0.3)
    expected = rc.summarize(dataset(x=x))["x"]
    for given in x, jax.numpy.asarray(x), x.tolist(), {"x": x}, dataset(x=x).x:
        assert rc.summarize(given)["x"] == expected
    assert rc.summarize(x[0])["x"].mean == pytest.approx(x[0].mean())
    assert list(rc.summarize(np.stack([x, x], axis=-1))) == ["x[0]", "x[1]"]
    for bad in "run.nc", 3.0, None, x * 1j:
        with pytest.raises(TypeError, match="Dataset, or arrays"):
            rc.summarize(bad)


def test_what_is_shown():
    run = dataset(**{f"x{k}": autoregressive(k) for k in range(30)}, still=np.ones((8, 1000)))
    summary = rc.summarize(run.assign_attrs(device="cpu"))
    assert len(repr(summary).splitlines()) <= 15 < len(str(summary).splitlines())
    assert str(summary).endswith("Sampled on cpu.")
    assert json.loads(json.dumps(summary.to_dict(), allow_nan=False))["still"]["mean"] is None


def test_the_error_of_tau_covers():
    found = [rc.summarize(autoregressive(seed, 0.9))["x"] for seed in range(200)]
    assert np.mean([abs(one.tau - 9.5) < 1.96 * one.tau_error for one in found]) > 0.9
    spread = np.std([one.tau for one in found])
    assert spread < np.mean([one.tau_error for one in found]) < 1.5 * spread


def test_runs_that_only_just_pass_keep_their_tau():
    found = [rc.summarize(autoregressive(seed, 36.5 / 37.5))["x"] for seed in range(200)]
    passed = [one.tau for one in found if one.reason is None]
    assert 60 < len(passed) < 180
    assert np.mean(passed) == pytest.approx(37, rel=0.15)


def test_many_short_chains():
    found = rc.summarize(dataset(x=autoregressive(0, 16.5 / 17.5, (1024, 500))))["x"]
    assert found.r_hat > 1.05
    assert abs(found.mean) < STANDARD_ERRORS * found.error
    assert abs(found.tau - 17) < STANDARD_ERRORS * found.tau_error < 4


@pytest.mark.slow
def test_chains_shorter_than_their_memory_need_two_starts():
    x = autoregressive(0, 0.98, (20_000, 10))
    found = [rc.summarize(dataset(x=part))["x"] for part in np.split(x, 100)]
    assert np.std([one.mean / one.error for one in found]) == pytest.approx(1, abs=0.25)
    assert all(one.tau_error == np.inf for one in found)
    assert "use both starts" in rc.summarize(x)["x"].reason


def test_the_draws_that_a_refusal_asks_for_are_enough():
    for seed in range(20):
        reason = rc.summarize(autoregressive(seed, 0.97, (4, 400)))["x"].reason
        draws = int(re.search(r"([\d,]+) draws", reason)[1].replace(",", ""))
        assert 1500 < draws < 30_000
        if draws > 3000:
            assert rc.summarize(autoregressive(seed, 0.97, (4, draws)))["x"].reason is None


def misses(whole, chains, exact, estimate=lambda run: rc.summarize(run, "open_edges")):
    """The shares of runs whose interval misses, and that give one."""
    runs = [whole.isel(chain=slice(k, k + chains)) for k in range(0, whole.sizes["chain"], chains)]
    found = [estimate(run)["open_edges"] for run in runs]
    off = np.array([(one.mean - exact) / one.error for one in found])
    return np.mean(np.abs(off) > 1.96), np.isfinite(off).mean()


@pytest.mark.slow
def test_a_rare_phase_is_seen_in_the_burn_in():
    whole = rc.mean_field.sample(5, 60, 4.4, 10, chains=800)
    exact = float(rc.mean_field.mean_open_edges(60, 4.4, 10))
    assert misses(whole, 8, exact)[0] <= 0.06
    assert misses(whole.assign_attrs(burn_in_witness="none"), 8, exact)[0] > 0.1
    slope = 60 * float(jax.grad(rc.mean_field.mean_open_edges, 1)(60, 4.4, 10))
    assert misses(whole, 8, slope, lambda run: rc.derivatives(run, "open_edges").p)[0] <= 0.1


@pytest.mark.slow
def test_what_is_left_of_the_start_counts_for_many_chains():
    whole = rc.mean_field.sample(6, 60, 4.4, 10, chains=4096, draws=200)
    exact = float(rc.mean_field.mean_open_edges(60, 4.4, 10))
    assert misses(whole, 128, exact)[0] <= 0.1
    assert "burn" in rc.summarize(whole)["clusters"].reason


@pytest.mark.slow
@pytest.mark.parametrize(("chains", "draws"), [(1, 2000), (8, 250), (128, 20)])
def test_well_mixed_runs_give_intervals_that_cover(chains, draws):
    whole = rc.mean_field.sample(7, 20, 2.5, 3, chains=200 * chains, draws=draws, burn_in=50)
    missed, given = misses(whole, chains, float(rc.mean_field.mean_open_edges(20, 2.5, 3)))
    assert 0.01 <= missed <= 0.1
    assert given >= 0.9


def disordered(seed, chains=8):
    offsets = 3 * np.random.default_rng([1, seed]).normal(size=(chains, 1))
    run = dataset(open_edges=autoregressive(seed, 0.8, (chains, 200)) + offsets)
    return run.assign_attrs(fresh_graph=1, p=0.5, q=2)


def test_a_disorder_average_takes_its_error_across_chains():
    found = [rc.summarize(disordered(seed, 16))["open_edges"] for seed in range(300)]
    assert sum(one.reason is not None for one in found) <= 3
    assert 0.02 < np.mean([abs(one.mean) > 1.96 * one.error for one in found]) < 0.09
    run = disordered(0, 2000)
    assert (
        "disagree" in rc.summarize(disordered(0).assign_attrs(fresh_graph=0))["open_edges"].reason
    )
    assert "needs 8 chains" in rc.summarize(disordered(0, 4))["open_edges"].reason
    biased = run.assign(open_edges=run.open_edges + (run.start == "open"))
    assert "depends on the start" in rc.summarize(biased)["open_edges"].reason
    # The thermal variance is 1, and that of the disorder is 9.
    assert_close(rc.derivatives(run).p["open_edges"], 1 / 0.25, 0.01)
    thermal = rc.estimate(run, lambda means: means.covariance("open_edges", "open_edges"))
    assert abs(thermal.value - 1) < STANDARD_ERRORS * thermal.standard_error < 0.04


@pytest.mark.slow
def test_colours_are_known_by_what_was_recorded():
    run = tree_run(0.7, 3).isel(draw=slice(500)).assign_attrs(dynamics="mine")
    run["added"] = run.open_edges**2
    assert "colours" in rc.derivatives(run).q["added"].reason
    assert "colours" in rc.derivatives(run[["added", "clusters"]]).q["added"].reason
    colourless = run.drop_vars(["largest_class", "magnetisation", "colours"])
    assert rc.derivatives(colourless.assign_attrs(dynamics="swendsen-wang")).q["added"].mean < 0


def test_arviz_gets_the_complete_draws():
    run = dataset(x=autoregressive(0)).assign_coords(recorded=("chain", [1000] * 7 + [3]))
    posterior = rc.to_arviz(run.assign_attrs(q=2, wiring=np.zeros(3))).posterior
    assert (posterior.x.dims, posterior.attrs) == (("chain", "draw"), {"q": 2})
    np.testing.assert_array_equal(posterior.x, run.x[:7])


@pytest.mark.slow
def test_a_first_order_transition_gives_no_estimate():
    run = rc.mean_field.sample(0, 2000, float(rc.mean_field.lambda_c(10)), 10, draws=300)
    assert all("disagree" in found.reason for found in rc.summarize(run).values())


def test_mean_field_derivatives():
    # Far below the transition there are almost no cycles, so an edge is open with chance p / q.
    found = rc.derivatives(rc.mean_field.sample(0, 2000, 0.5, 10, draws=300))
    assert_close(found.p["open_edges"], 2000 * 1999 / 2 / 10, 0.1)
    assert_close(found.q["open_edges"], -0.5 * 1999 / 2 / 100, 0.1)


def tree_run(p, q):
    return rc.sample(0, rc.RandomCluster(TREE, np.full(14, p), q), draws=3000, configurations=True)


@jax.jit
def exact_slopes(p):
    def means(shift, q):
        marginals = rc.tree.edge_marginals(rc.RandomCluster(TREE, p + shift, q))
        return {"open_edges": marginals.sum(), "configuration[0]": marginals[0]}

    def clusters(shift, q):
        def log_partition(q):
            return rc.tree.log_partition(rc.RandomCluster(TREE, p + shift, q))

        return q * jax.jacfwd(log_partition)(q)

    return jax.jacfwd(lambda *at: means(*at) | {"clusters": clusters(*at)}, (0, 1))(0.0, 3.0)


@pytest.mark.slow
@pytest.mark.parametrize("p", [0.7, np.linspace(0.4, 0.8, 14)], ids=["equal", "unequal"])
def test_derivatives_against_autodiff(p):
    exact, run = exact_slopes(np.full(14, p)), tree_run(p, 3)
    found = rc.derivatives(run, ["open_edges", "configuration", "clusters"])
    for name, (in_p, in_q) in exact.items():
        assert_close(found.p[name], in_p, 0.1)
        assert_close(found.q[name], in_q, 0.1)
    without = rc.derivatives(run.drop_vars("configuration")).p["clusters"]
    assert ("configurations=True" in (without.reason or "")) == bool(np.ndim(p))


def test_colours_have_a_derivative_in_p_alone():
    run = tree_run(0.7, 3)
    run["agree"] = run.colours.isel(vertex=0) == run.colours.isel(vertex=1)
    found = rc.derivatives(run, ["agree", "magnetisation"])
    # An edge is open with chance p if its ends agree, and is otherwise closed.
    marginal = rc.tree.edge_marginals(rc.RandomCluster(TREE, 0.7, 3))[0]
    slope = exact_slopes(np.full(14, 0.7))["configuration[0]"][0]
    assert_close(found.p["agree"], slope / 0.7 - marginal / 0.7**2, 0.1)
    assert all("undefined" in one.reason for one in found.q.values())
    assert "d mean/dq" in repr(found)


@pytest.mark.slow
@pytest.mark.parametrize("p", [0.0, 1.0])
def test_no_derivative_at_the_ends(p):
    assert "strictly between" in rc.derivatives(tree_run(p, 3)).p["largest_class"].reason


def test_one_point_of_a_scan():
    run = tree_run(0.7, 3)[["open_edges", "clusters"]].isel(draw=slice(500))
    grid = run.expand_dims(q=[3.0]).assign_attrs(q=None)
    assert rc.derivatives(grid.sel(q=3)).to_dict() == rc.derivatives(run).to_dict()
    with pytest.raises(ValueError, match="select one"):
        rc.summarize(grid)
