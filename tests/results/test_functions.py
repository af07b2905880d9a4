"""Functions of means, reweighting and crossings, against sums over all colourings."""

import functools
import itertools
import pickle

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import optimize
from support import STANDARD_ERRORS

import rcjax as rc

pytestmark = pytest.mark.filterwarnings("error")

QUANTITIES = ("energy", "heat_capacity", "susceptibility", "binder_ratio", "correlation_length")


def waves(side):
    return np.exp(2j * np.pi * np.indices((side, side)).reshape(2, -1).T / side)


@functools.cache
def colourings(side, q):
    """For each colouring: its agreeing edges, |M|², and the mean |M(k)|² at the least k."""
    colours = np.array(list(itertools.product(range(q), repeat=side**2)))
    tails, heads = np.asarray(rc.graphs.torus((side, side)).edges).T
    spins = (np.eye(q) - 1 / q)[colours] * np.sqrt(q / (q - 1))
    modes = np.abs(np.einsum("svc,va->sca", spins, waves(side))) ** 2
    agreeing = (colours[:, tails] == colours[:, heads]).sum(axis=1)
    return agreeing, (spins.sum(axis=1) ** 2).sum(axis=1), modes.sum(axis=1).mean(axis=1)


def exact(p, q=3, side=3):
    (agreeing, squares, modes), n = colourings(side, q), side**2
    mean = functools.partial(np.average, weights=(1 - p) ** -agreeing.astype(float))
    length = np.sqrt(mean(squares) / mean(modes) - 1) / (2 * np.sin(np.pi / side))
    return {
        "energy": -mean(agreeing) / n,
        "heat_capacity": np.log(1 - p) ** 2 * (mean(agreeing**2) - mean(agreeing) ** 2) / n,
        "susceptibility": mean(squares) / n,
        "binder_ratio": mean(squares**2) / mean(squares) ** 2,
        "correlation_length": length,
        "correlation_ratio": length / side,
        "open_edges": p * mean(agreeing),
    }


@functools.cache
def sample(p, q=3, side=3, seed=0, chains=400, draws=500):
    def structure_factor(state):
        sums = jax.ops.segment_sum(waves(side), state.labels, side**2)
        return (jnp.abs(sums) ** 2).sum(axis=0) / side**2

    model = rc.RandomCluster(rc.graphs.torus((side, side)), p, q)
    own = {"structure_factor": structure_factor}
    run = rc.sample(seed, model, chains=chains, draws=draws, burn_in=50, observables=own)
    return run.assign_attrs(periods=np.array([side, side]))


def groups(run, chains=4):
    return [run.isel(chain=slice(k, k + chains)) for k in range(0, run.sizes["chain"], chains)]


def assert_near(found, value, precision=0.02):
    assert abs(found.value - value) < STANDARD_ERRORS * found.standard_error, (found, value)
    assert found.standard_error < precision * abs(value)


def assert_calibrated(estimates, value, least=0.75):
    off = np.array([(one.value - value) / one.standard_error for one in estimates])
    assert np.isfinite(off).mean() >= 0.9
    assert np.mean(np.abs(off) > 1.96) <= 0.11
    assert least < np.nanstd(off) < 1.25


@pytest.mark.slow
@pytest.mark.parametrize("name", [*QUANTITIES, "correlation_ratio"])
def test_ready_made_quantities(name):
    assert_near(rc.estimate(sample(0.6), name), exact(0.6)[name])
    assert_near(rc.estimate(sample(0.6), name, p=0.55), exact(0.55)[name])
    assert_near(rc.estimate(sample(0.6), name, q=2), exact(0.6, 2)[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", QUANTITIES)
def test_their_intervals_cover(name):
    assert_calibrated([rc.estimate(run, name) for run in groups(sample(0.6))], exact(0.6)[name])


def test_errors_allow_for_correlations_between_the_means():
    run = sample(0.6)
    own = rc.summarize(run)["open_edges"]
    assert rc.estimate(run, "open_edges")[::3] == pytest.approx((own.mean, own.error), rel=1e-3)
    run = run.assign(copy=run.open_edges + 0.01 * run.clusters)
    small = rc.estimate(run, lambda means: means["copy"] - means["open_edges"])
    assert small.standard_error == pytest.approx(0.01 * rc.summarize(run)["clusters"].error, 1e-3)
    log = rc.estimate(run, lambda means: jnp.log(means["open_edges"]), confidence=0.5)
    assert log.high - log.value == pytest.approx(0.6745 * own.error / own.mean, rel=1e-3)


def test_verdicts_carry_over():
    run = sample(0.6)
    stuck = run.assign(clusters=run.clusters + 5 * (run.start == "open"))
    for found in rc.estimate(stuck, "energy"), rc.estimate(stuck, "energy", p=0.59):
        assert isinstance(found, rc.Estimate)
        assert np.isnan(found[:4]).all()
        assert "chains disagree" in str(found)
        assert pickle.loads(pickle.dumps(found)).reason == found.reason
    assert "chains disagree" in rc.crossing(stuck, run).reason
    rare = run.assign(rare=(run.chain == 0) & (run.draw == 9))
    assert "frozen" in rc.estimate(rare, lambda means: means["rare"] + means["clusters"]).reason
    assert "NaN" in rc.estimate(run, lambda means: jnp.log(-means["clusters"])).reason
    assert rc.estimate(run, "energy").reason is None


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("binder", "binder_ratio"),
        (lambda means: means["mass"], "no draws of 'mass'"),
        (lambda means: means["structure_factor"], "one real number"),
        (lambda means: 3.0, "at least one"),
        (lambda means: np.sqrt(means["clusters"]), "jax.numpy"),
    ],
)
def test_mistakes_in_the_function(function, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rc.estimate(sample(0.6), function)


def test_quantities_that_a_run_cannot_give():
    run = sample(0.6)
    with pytest.raises(ValueError, match="periodic lattice"):
        rc.estimate(run.drop_vars("structure_factor"), "correlation_length")
    with pytest.raises(ValueError, match="one p for all edges"):
        rc.estimate(run.assign_attrs(p=np.linspace(0.1, 0.9, 18)), "energy")
    with pytest.raises(ValueError, match="q > 1"):
        rc.estimate(run.assign_attrs(q=1.0), "binder_ratio")
    with pytest.raises(ValueError, match="colours"):
        rc.estimate(run, "magnetisation", q=2.9)


def test_reweighting_to_a_real_q():
    graph = rc.graphs.torus((3, 3))
    found = rc.reweight(sample(0.6), p=0.62, q=3.4)
    edges = rc.exact.edge_marginals(rc.RandomCluster(graph, 0.62, 3.4)).sum()
    assert abs(found["open_edges"].mean - edges) < STANDARD_ERRORS * found["open_edges"].error < 0.2
    assert "colours" in found["magnetisation"].reason
    assert rc.reweight(sample(0.6), p=0.62)["magnetisation"].reason is None
    same, own = rc.reweight(sample(0.6))["clusters"], rc.summarize(sample(0.6))["clusters"]
    assert same[:2] == pytest.approx(own[:2], rel=1e-3)
    assert (same.tau, same.tau_error) == pytest.approx((own.tau, own.tau_error), rel=0.03)


@pytest.mark.slow
def test_reweighted_intervals_cover():
    low, high = groups(sample(0.45, seed=1)), groups(sample(0.75, seed=2))
    value = exact(0.6)["open_edges"]
    assert_calibrated(
        [rc.estimate(run, "open_edges", p=0.5) for run in low], exact(0.5)["open_edges"]
    )
    both = [rc.estimate([*runs], "open_edges", p=0.6) for runs in zip(low, high, strict=True)]
    assert_calibrated(both, value)
    # Runs with one seed are correlated.
    alike = zip(groups(sample(0.6)), groups(sample(0.61)), strict=True)
    assert_calibrated([rc.estimate([*runs], "open_edges", p=0.6) for runs in alike], value, 0.6)


@pytest.mark.slow
def test_intervals_cover_up_to_the_refusal():
    runs = groups(rc.mean_field.sample(0, 100, 1.0, 2, chains=400, draws=500, burn_in=20))
    given = []
    for lam in 1.05, 1.15, 1.2, 1.25, 1.3, 1.4, 1.8:
        found = [rc.reweight(run, p=lam / 100, names="open_edges")["open_edges"] for run in runs]
        value = rc.mean_field.mean_open_edges(100, lam, 2)
        assert np.mean([abs(one.mean - value) > 1.96 * one.error for one in found]) <= 0.11
        given.append(np.mean([one.reason is None for one in found]))
    assert (given[0], given[-1]) == (1, 0)
    assert "too little overlap" in found[0].reason


@pytest.mark.slow
def test_two_phases_that_share_no_draws_are_not_weighed():
    def phase(seed, lam, start):
        return rc.mean_field.sample(seed, 300, lam, 10, start=start)

    runs = [phase(0, 4.9, "disordered"), phase(1, 5.0, "ordered")]
    assert all(rc.summarize(run)["open_edges"].reason is None for run in runs)
    assert "too far apart" in rc.reweight(runs, p=4.95 / 300)["open_edges"].reason


def test_runs_that_cannot_be_reweighted():
    run = sample(0.6)
    for runs, options, message in [
        (run, {"p": 1.0}, "p must lie"),
        (run, {"p": [0.5, 0.6]}, "one number"),
        ([run, sample(0.61)], {}, "differ in p"),
        ([run, run.assign_attrs(num_vertices=4)], {"p": 0.6}, "one graph"),
        (run.assign_attrs(fresh_graph=1), {"p": 0.61}, "disorder"),
        (run.assign_attrs(p=np.linspace(0.1, 0.9, 18)), {"p": 0.6}, "one p"),
        (run.drop_vars("open_edges"), {"p": 0.61}, "needs open_edges"),
        ([], {}, "no finished runs"),
    ]:
        with pytest.raises(ValueError, match=message):
            rc.reweight(runs, **options)


@functools.cache
def exact_crossing():
    return optimize.brentq(
        lambda p: exact(p, 2, 3)["correlation_ratio"] - exact(p, 2, 4)["correlation_ratio"],
        0.4,
        0.7,
    )


@pytest.mark.slow
def test_crossings_cover():
    small, large = (sample(0.58, 2, side, side, draws=8000) for side in (3, 4))
    assert_near(rc.crossing(small, large, "correlation_ratio"), exact_crossing(), 0.002)
    pairs = zip(groups(small, 8), groups(large, 8), strict=True)
    found = [rc.crossing(*pair, "correlation_ratio") for pair in pairs]
    assert_calibrated(found, exact_crossing(), 0.65)


def test_curves_that_do_not_cross():
    runs = groups(sample(0.6), 20)
    reasons = [rc.crossing(*runs[k : k + 2]).reason for k in range(0, 20, 2)]
    assert all(reason.startswith(("no crossing", "too little")) for reason in reasons)
    with pytest.raises(ValueError, match="same q"):
        rc.crossing(runs[0], runs[1].assign_attrs(q=2.0))


@pytest.mark.slow
def test_a_scan_keeps_its_analysis_and_is_reweighted_whole(tmp_path):
    def job(key, side, p, out):
        return sample(p, 2, side, key, chains=8, draws=4000)

    data = rc.scan(0, job, side=[3, 4], p=[0.5, 0.58, 0.66], out=tmp_path / "scan.nc")
    saved, point = rc.load(tmp_path / "scan.nc"), data.sel(side=3, p=0.58)
    assert saved.identical(data)
    alone = sample(0.58, 2, 3, int(point.seed), chains=8, draws=4000)
    own = rc.summarize(alone)["clusters"]
    assert rc.summarize(point)["clusters"] == own
    assert (point.tau_clusters, point.tau_clusters_error) == (own.tau, own.tau_error)
    assert (point.ess_clusters, point.reason_clusters) == (own.ess, "")
    assert point.dq_clusters == rc.derivatives(alone).q["clusters"].mean
    assert point.dp_clusters_error == rc.derivatives(alone).p["clusters"].error
    assert point.correlation_length == rc.estimate(alone, "correlation_length").value

    assert_near(
        rc.estimate(saved.sel(side=4), "binder_ratio", p=0.54), exact(0.54, 2, 4)["binder_ratio"]
    )
    found = rc.crossing(saved.sel(side=3), saved.sel(side=4), "correlation_ratio")
    assert_near(found, exact_crossing(), 0.03)
    with pytest.raises(ValueError, match="differ in side"):
        rc.reweight(data, p=0.55)

    figure = rc.plot.scan(data, "mean_clusters", per="vertex")
    assert figure.axes[0].get_ylabel() == "mean clusters per vertex"
    assert figure.axes[0].containers[1][0].get_ydata() == pytest.approx(data.mean_clusters[1] / 16)
    with pytest.raises(ValueError, match="binder_ratio"):
        rc.plot.scan(data, "binder")
    plt.close("all")


@pytest.mark.slow
def test_a_scan_keeps_its_reasons():
    data = rc.scan(0, rc.mean_field.sample, n=300, lam=[2.0, 4.95], q=10, draws=200)
    assert data.reason_open_edges[0] == ""
    assert "chains disagree" in data.reason_energy[1].item()
    assert data.dp_open_edges.isnull().values.tolist() == [False, True]
    assert rc.reweight(data, p=2.02 / 300)["clusters"].reason is None
    assert "chains disagree" in rc.reweight(data, p=4.9 / 300)["clusters"].reason


@pytest.mark.slow
def test_times_are_drawn_in_sweeps():
    data = rc.scan(0, rc.coupling_times, graph=rc.graphs.torus, shape=[4, 6], p=0.5, q=2, pairs=16)
    (axes,) = rc.plot.scan(data, per="sweep").axes
    assert axes.get_ylabel() == "mean time (sweeps)"
    assert axes.containers[0][0].get_ydata() == pytest.approx(data.mean_time / [4, 6])
    plt.close("all")
