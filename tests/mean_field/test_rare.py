import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import special
from support import P_VALUE, STANDARD_ERRORS, assert_mean, chi_square

import rcjax as rc
from rcjax.calls.complete import rare as complete_rare
from rcjax.mean_field.exact.umbrella import Ends, Shares, Umbrella
from rcjax.results import rare
from rcjax.results.survival import Estimate

mf = rc.mean_field


def deviation(result, exact):
    return (result.log_time - np.log(exact)) / result.log_error


@pytest.mark.slow
@pytest.mark.parametrize("start", ["disordered", "ordered"])
@pytest.mark.parametrize(
    ("n", "lam", "q"), [(60, 2.8, 3), (60, 2.99, 3), (24, 7.0, 10), (24, 4.8, 10)]
)
def test_the_estimate_matches_the_exact_time(n, lam, q, start):
    result = mf.rare_escape_time(0, n, lam, q, start, 4000)
    assert abs(deviation(result, mf.LumpedChain(n, lam, q).escape_time(start))) < STANDARD_ERRORS
    assert result.log_error < 0.15


@pytest.mark.slow
def test_intervals_cover_a_time_beyond_1e12():
    exact = mf.LumpedChain(24, 7.0, 10).escape_time("ordered")
    results = [mf.rare_escape_time(seed, 24, 7.0, 10, "ordered", 1000) for seed in range(30)]
    assert exact > 1e12
    assert sum(result.mean().low < exact < result.mean().high for result in results) >= 25
    assert 0.6 < np.std([deviation(result, exact) for result in results]) < 1.5
    assert_mean([result.mean().value / exact for result in results], 1)


@pytest.mark.slow
def test_shots_of_the_wrong_chain_are_caught(monkeypatch):
    escape = complete_rare.Escape
    wrong = mf.SwendsenWang(24, 0.8 * 4.8, 10)
    monkeypatch.setattr(complete_rare, "Escape", lambda _, *rest: escape(wrong, *rest))
    result = mf.rare_escape_time(0, 24, 4.8, 10, samples=4000)
    assert abs(deviation(result, mf.LumpedChain(24, 4.8, 10).escape_time())) > STANDARD_ERRORS


@pytest.mark.parametrize(("n", "lam", "q"), [(60, 2.8, 3), (24, 4.8, 10)])
def test_the_umbrella_draws_from_its_stated_law(n, lam, q):
    target, home = (mf.class_target(n, lam, q, start) for start in ("disordered", "ordered"))
    umbrella = Umbrella(n, lam / n, q, Ends(home, n / 2, target), Shares(0.25, 0.5, 0.25))
    chain = mf.LumpedChain(n, lam, q)
    row_of = {tuple(state): row for row, state in enumerate(chain.states)}
    drawn = -np.sort(-umbrella.draw(np.random.default_rng(0), 50_000))
    law = special.softmax(chain.log_stationary + umbrella.log_bias(chain.states))
    assert chi_square([row_of[tuple(state)] for state in drawn], law) > P_VALUE


@pytest.mark.slow
def test_direct_simulation_agrees_and_the_fit_takes_both():
    direct = mf.escape_times(0, 60, 4.9, 10, chains=200)
    result = mf.rare_escape_time(0, 60, 4.9, 10, samples=2000)
    means = direct.mean(), result.mean()
    error = np.hypot(*(mean.standard_error for mean in means))
    assert abs(means[0].value - means[1].value) < STANDARD_ERRORS * error
    assert result == mf.rare_escape_time(0, 60, 4.9, 10, samples=2000)
    assert json.loads(json.dumps(result.to_dict()))["target"] == direct.dataset.attrs["target"]
    assert str(result.target) in repr(result)
    fit = mf.fit_growth([1, 2, 3], [direct, result, means[0]])
    np.testing.assert_allclose(fit.predict([1, 2]), [mean.value for mean in means])


def test_the_fit_covers_the_truth_and_rejects_a_square_root():
    rng, n = np.random.default_rng(0), np.array([50, 100, 200, 300, 400, 500])
    truth = 0.07 * n - 0.5 * np.log(n) + 2
    covered = np.zeros(4)
    for _ in range(300):
        means = np.exp(truth + 0.05 * rng.standard_normal(6))
        fit = mf.fit_growth(n, np.c_[means, 0.05 * means], barrier=0.07)
        wanted = 0.07, -0.5, 2, (truth[1] - truth[0]) / 50
        estimates = fit.c, fit.a, fit.b, fit.slopes[0]
        covered += [x.low < value < x.high for x, value in zip(estimates, wanted, strict=True)]
    assert ((covered > 270) & (covered < 299)).all()
    assert "barrier" in repr(fit)
    assert mf.fit_growth(n, np.c_[means, 0.05 * means], power=0.5).p_value < P_VALUE


def test_the_fit_of_a_pure_power_covers_it_and_rejects_an_exponential():
    rng, n = np.random.default_rng(1), np.array([50, 100, 200, 400, 800])
    covered = np.zeros(3)
    for _ in range(300):
        means = 3 * n ** (1 / 3) * np.exp(0.05 * rng.standard_normal(5))
        fit = mf.fit_growth(n, np.c_[means, 0.05 * means], power=0)
        wanted = {fit.a: 1 / 3, fit.b: np.log(3), fit.slopes[1]: 1 / 3}
        covered += [x.low < value < x.high for x, value in wanted.items()]
    assert ((covered > 270) & (covered < 299)).all()
    assert (fit.c.value, fit.degrees_of_freedom) == (0, 3)
    assert repr(fit).startswith("log T = a·log n + b\n  a ")
    assert fit.predict(1000) == pytest.approx(30, rel=0.2)
    means *= np.exp(0.004 * n)
    assert mf.fit_growth(n, np.c_[means, 0.05 * means], power=0).p_value < P_VALUE


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mf.rare_escape_time(0, 100, 2.5, 3), "no ordered phase"),
        (lambda: mf.rare_escape_time(0, 100, 2.8, 3.5), "needs a whole q"),
        (lambda: mf.rare_escape_time(0, 100, 2.8, 3, "hot"), "start must"),
        (lambda: mf.rare_escape_time(0, 100, 2.8, 3, samples=10), "at least 500"),
        (lambda: mf.rare_escape_time(0, 20_000, 4.94, 10), "too long for a float"),
        (lambda: mf.rare_escape_time(0, 50_000, 90, 100), "tables are too large"),
        (lambda: mf.rare_escape_time(0, 30_000, 2.8, 3, dynamics="glauber"), "at most 20,000"),
        (lambda: mf.rare_escape_time(0, 100, 2.8, 3, active=2), "only to 'chayes-machta'"),
        (lambda: mf.fit_growth([1, 2], [(1, 1)] * 2), "three or more"),
        (lambda: mf.fit_growth([1, 2, 3], [(1, 0)] * 3), "mean and error"),
        (lambda: mf.fit_growth([1, 2, 3], [Estimate(1, 1, np.inf, 1, True)] * 3), "censored"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_progress_is_shown_and_changes_nothing(capsys):
    quiet = mf.rare_escape_time(0, 60, 2.8, 3, samples=1000)
    assert not capsys.readouterr().err
    assert mf.rare_escape_time(0, 60, 2.8, 3, samples=1000, progress=True) == quiet
    assert "samples" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("lam", [2.8, 2.99])
def test_a_saved_run_is_loaded_and_extended(lam, tmp_path):
    out = tmp_path / "rare.nc"
    small = mf.rare_escape_time(0, 60, lam, 3, samples=700, out=out)
    assert rc.load(out) == small
    assert rc.load(out).device == "cpu"
    extended = mf.rare_escape_time(0, 60, lam, 3, samples=1500, out=out, batch=64)
    assert extended == rc.load(out) == mf.rare_escape_time(0, 60, lam, 3, samples=1500)
    with pytest.raises(ValueError, match="another start"):
        mf.rare_escape_time(0, 60, lam, 3, "ordered", 1500, out=out)


@pytest.mark.slow
def test_a_run_saved_by_the_release_has_its_estimate_and_extends(tmp_path):
    out = shutil.copy(Path(__file__).parents[1] / "saved/format_2/rare_escape_time.nc", tmp_path)
    assert rc.load(out).mean()[:3] == pytest.approx((8.02, 7.03, 9.15), abs=0.005)
    extended = mf.rare_escape_time(1, 30, 2.8, 3, samples=1000, out=out)
    assert extended == mf.rare_escape_time(1, 30, 2.8, 3, samples=1000)


def test_a_run_with_too_few_paths_is_kept_for_more_samples(tmp_path, monkeypatch):
    out = tmp_path / "rare.nc"
    monkeypatch.setattr(rare, "LEAST_PATHS", 10**6)
    with pytest.raises(ValueError, match="raise samples"):
        mf.rare_escape_time(0, 60, 2.8, 3, samples=700, out=out)
    assert rc.load(out).sizes["sample"] == 700


def test_a_sample_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr(rare, "LONGEST_SAMPLE", 3)
    with pytest.raises(ValueError, match="undecided after 3 steps"):
        mf.rare_escape_time(0, 60, 2.8, 3, samples=700)
