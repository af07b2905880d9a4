import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from support import P_VALUE, STANDARD_ERRORS

import rcjax as rc
from rcjax.results.passage import PassageTimes
from rcjax.results.survival import binomial_limits

pytestmark = pytest.mark.filterwarnings("error")


def observed(times, limit=2**62, partial=False, event="escaped"):
    """The result of watching each time up to its limit."""
    variables = {"times": ("run", np.minimum(times, limit)), event: ("run", times <= limit)}
    attrs = {"kind": "escape times", "unit": "steps", "partial": int(partial)}
    return PassageTimes(xr.Dataset(variables, attrs=attrs))


def gumbel_times(rng, size, scale=40):
    return rng.gumbel(10 * scale, scale, size).round().astype(np.int64)


def assert_coverage(estimates, truth, confidence, exact=True):
    covered = np.mean([each.low <= truth <= each.high for each in estimates])
    slack = STANDARD_ERRORS * np.sqrt(confidence * (1 - confidence) / len(estimates))
    assert confidence - slack <= covered <= (confidence + slack if exact else 1)


def test_uncensored_statistics_are_the_usual_ones():
    times = gumbel_times(np.random.default_rng(0), 200)
    result = observed(times)
    low, high = stats.t.interval(0.9, 199, times.mean(), stats.sem(times))
    assert result.mean(0.9) == pytest.approx((times.mean(), low, high, stats.sem(times), False))
    for level in (0.1, 0.5, 0.75, 0.9):
        interval = stats.quantile_test(times, p=level).confidence_interval(0.9)
        expected = np.quantile(times, level, method="inverted_cdf"), *interval
        assert result.quantile(level, 0.9)[:3] == expected


def test_survival_is_kaplan_meier():
    rng = np.random.default_rng(1)
    result = observed(rng.geometric(0.05, 300), rng.integers(1, 60, 300), partial=True)
    data = stats.CensoredData.right_censored(result.times, ~result.escaped)
    curve = result.survival()
    np.testing.assert_allclose(curve.value, stats.ecdf(data).sf.evaluate(curve.times))
    assert (curve.low <= curve.value + 1e-12).all()
    assert (curve.value <= curve.high + 1e-12).all()


@pytest.mark.parametrize(("k", "n"), [(0, 5), (3, 7), (9, 9), (1000, 10**6), (5000, 12000)])
def test_binomial_limits(k, n):
    exact = stats.binomtest(k, n).proportion_ci()
    np.testing.assert_allclose(binomial_limits(k, n, 0.95), exact, atol=0.005 * np.ptp(exact))


def test_intervals_cover():
    rng = np.random.default_rng(2)
    results = [observed(gumbel_times(rng, 1000)) for _ in range(400)]
    law = stats.gumbel_r(400, 40)
    assert_coverage([each.mean(0.8) for each in results], law.mean(), 0.8)
    assert_coverage([each.quantile(0.9, 0.8) for each in results], round(law.ppf(0.9)), 0.8)
    assert_coverage([each.tail_rate(0.8) for each in results], 1 / 40, 0.8)
    fits = [each.gumbel(0.8) for each in results]
    assert_coverage([fit.location for fit in fits], 400, 0.8)
    assert_coverage([fit.scale for fit in fits], 40, 0.8)


def test_a_partial_run_does_not_favour_quick_replicas():
    rng = np.random.default_rng(3)
    law = stats.geom(0.02)
    results = [
        observed(rng.geometric(0.02, 400), rng.integers(-50, 120, 400).clip(0), partial=True)
        for _ in range(300)
    ]
    assert_coverage([each.quantile(0.5, 0.8) for each in results], law.median(), 0.8, exact=False)
    assert_coverage([each.tail_rate(0.8) for each in results], -np.log(0.98), 0.8)
    assert np.mean([each.quantile(0.5).value for each in results]) == pytest.approx(35, abs=1)
    assert np.mean([np.median(each.times[each.escaped]) for each in results]) < 25
    assert all(each.mean().lower_bound and each.mean().low < law.mean() for each in results)
    assert "PARTIAL" in results[0].summary()
    assert "not started" in results[0].summary()
    with pytest.raises(ValueError, match="finish the run"):
        results[0].gumbel()


def test_the_lower_bound_covers_when_quick_replicas_are_rare():
    rng = np.random.default_rng(10)
    results = [observed(np.where(rng.random(20) < 0.08, 1, 1001), 1000) for _ in range(400)]
    assert_coverage([each.mean() for each in results], 921, 0.975, exact=False)


def test_replicas_that_have_not_started_change_nothing():
    times = np.array([0, 0, 3, 5, 8, 9, 9])
    padded = observed(times, np.array([9, 9, 9, 9, 9, 0, 0]), partial=True)
    np.testing.assert_array_equal(padded.survival(), observed(times[:5]).survival())


def test_censoring_leaves_lower_bounds():
    times = gumbel_times(np.random.default_rng(4), 500)
    result, whole = observed(times, 450), observed(times)
    assert result.censored == (times > 450).sum()
    assert result.mean().value == pytest.approx(np.minimum(times, 450).mean())
    assert result.mean()[2::2] == (np.inf, True)
    assert result.quantile(0.5) == whole.quantile(0.5)
    assert result.quantile(0.9)[:3] == (450, 450, np.inf)
    assert result.quantile(0.9).lower_bound
    assert "lower bound" in repr(result)
    assert "≥" not in repr(whole)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "scale", "limit"),
    [(60, 1e9, 2**62), (1000, 40, 2**62), (1000, 1.5, 2**62), (1000, 40, 400), (1000, 3, 33)],
)
def test_gumbel_p_values_are_uniform(size, scale, limit):
    rng = np.random.default_rng(5)
    fits = [observed(gumbel_times(rng, size, scale), limit).gumbel() for _ in range(300)]
    p_values = np.array([fit.p_value for fit in fits])
    assert stats.kstest(p_values, "uniform").pvalue > P_VALUE
    assert stats.binomtest((p_values < 0.05).sum(), 300, 0.05).pvalue > P_VALUE


@pytest.mark.parametrize(
    ("size", "scale", "limit"), [(100, 1e9, 2**62), (1000, 4, 2**62), (1000, 400, 300)]
)
def test_exponential_p_values_are_uniform_and_the_scale_is_covered(size, scale, limit):
    rng, chance = np.random.default_rng(11), -np.expm1(-1 / scale)
    fits = [observed(rng.geometric(chance, size), limit).exponential(0.8) for _ in range(200)]
    assert stats.kstest([fit.p_value for fit in fits], "uniform").pvalue > P_VALUE
    assert_coverage([fit.scale for fit in fits], scale, 0.8)


def test_escape_times_are_tested_against_the_exponential_law():
    rng = np.random.default_rng(12)
    result = observed(rng.geometric(1e-3, 1000))
    assert "exponential fit    not rejected" in result.summary()
    assert "Gumbel" not in result.summary()
    assert result.to_dict()["exponential"]["p_value"] == result.exponential().p_value
    legend = result.plot().axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["observed", "exponential fit"]
    for times in gumbel_times(rng, 1000), 200 + rng.geometric(1e-3, 1000):
        assert observed(times).exponential().p_value < P_VALUE
    assert "needs 50 uncensored times" in observed(np.arange(1, 9)).summary()
    assert "times above 0" in observed(np.arange(100)).summary()


def test_gumbel_fit_matches_maximum_likelihood():
    times = gumbel_times(np.random.default_rng(6), 3000, 1e4)
    fit = observed(times).gumbel()
    for estimate, expected in zip(fit[:2], stats.gumbel_r.fit(times), strict=True):
        assert abs(estimate.value - expected) < 0.2 * estimate.standard_error


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(1000, 50, 2000),
        lambda rng: rng.exponential(1000, 2000),
        lambda rng: rng.normal(1000, 50, 2000) + 1e9 * (rng.random(2000) < 0.3),
        lambda rng: np.minimum(rng.pareto(0.3, 2000), 1e15),
    ],
)
def test_other_laws_are_rejected(draw):
    assert observed(draw(np.random.default_rng(7)).astype(np.int64)).gumbel().p_value < P_VALUE


def test_any_sample_has_a_summary():
    rng = np.random.default_rng(8)
    for _ in range(300):
        values = np.exp(rng.uniform(0, rng.uniform(1, 40), rng.integers(1, 60))).astype(np.int64)
        times = rng.choice(values, rng.integers(1, 600), p=rng.dirichlet(np.ones(len(values))))
        result = observed(times, rng.choice(values), event=rng.choice(["escaped", "arrived"]))
        for estimate in (result.mean(), result.quantile(rng.random())):
            assert estimate.low <= estimate.value <= estimate.high
        assert f"{result.law} fit" in result.summary()


@pytest.mark.parametrize(
    ("times", "limit", "phrase"),
    [
        (np.array([7]), 10, "7  [0, ∞]"),
        (np.full(100, 20), 10, "100 censored at the budget of 10"),
        (np.full(100, 7), 10, "too few distinct values"),
        (np.zeros(100, int), 10, "100 of 100"),
        (np.full(100, 7), 0, "100 not started"),
        (gumbel_times(np.random.default_rng(9), 10**6, 1e7), 2**62, "not rejected"),
    ],
    ids=["one", "all censored", "all equal", "all zero", "none started", "a million"],
)
def test_extreme_samples(times, limit, phrase):
    result = observed(times, limit, partial=limit == 0, event="arrived")
    assert phrase in result.summary()
    assert (
        json.loads(json.dumps(result.to_dict(), allow_nan=False))["censored"]
        == (times > limit).sum()
    )
    figure = result.plot(title=r"$\broken{$")
    figure.canvas.draw()
    plt.close(figure)


def test_arrivals_name_their_device_and_have_a_short_repr():
    variables = {"times": ("chain", np.arange(1, 101)), "arrived": ("chain", np.ones(100, bool))}
    attrs = {"kind": "passage times", "engine": "xla", "device": "cpu"}
    result = PassageTimes(xr.Dataset(variables, attrs=attrs))
    assert result.arrived.all()
    assert str(result) == result.summary()
    heading, *rest = repr(result).splitlines()
    assert heading == "passage times of 100 chains, in steps, xla engine, on cpu"
    assert len(rest) == 3
    assert result.to_dict()["device"] == "cpu"
    assert "arrived: 100 of 100" in rc.plot.passage_times(result).get_suptitle()
    plt.close("all")


def test_bad_arguments():
    result = observed(np.arange(10))
    with pytest.raises(ValueError, match="confidence"):
        result.mean(95)
    with pytest.raises(ValueError, match="level"):
        result.quantile(1)
    with pytest.raises(ValueError, match="one run"):
        PassageTimes(xr.Dataset())
