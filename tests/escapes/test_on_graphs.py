"""Escape times on a graph, against exact matrices. K₅ has two phases at q = 100."""

import functools
import json
import shlex
import sys
import warnings

import numpy as np
import pytest
from support import STANDARD_ERRORS, assert_mean

import rcjax as rc
from rcjax import cli
from rcjax.calls import rare as graph_rare
from rcjax.results import rare

GRAPH = rc.graphs.complete(5)
COUNTS = np.array([row.bit_count() for row in range(1024)])
MODEL, REAL_Q = (rc.RandomCluster(GRAPH, 0.85, q) for q in (100, 100.5))
ONE_PHASE = rc.RandomCluster(GRAPH, 0.3, 3)
ACTIVE = {"chayes-machta": 50}


def hitting_times(matrix, reached):
    waiting = np.where(reached[:, None], 0, matrix)
    return np.linalg.solve(np.eye(len(matrix)) - waiting, ~reached)


@functools.cache
def exact_time(model, dynamics, start, target):
    matrix = rc.exact.transition_matrix(model, dynamics, ACTIVE.get(dynamics, 1))
    if dynamics == "glauber":
        matrix = np.linalg.matrix_power(matrix, GRAPH.num_edges)
    reached, row = (target <= COUNTS, 0) if start == "disordered" else (target >= COUNTS, -1)
    return hitting_times(matrix, reached)[row]


@functools.cache
def density(q):
    return rc.density_of_states(0, GRAPH, q, draws=500)


def estimate(seed, model=MODEL, dynamics="swendsen-wang", start="disordered", **options):
    """One batch for the pilots too saves their compilations."""
    usual = {"samples": 1000, "batch": 32, "density": density(float(model.q))}
    usual["active"] = ACTIVE.get(dynamics)
    return rc.rare_escape_time(seed, model, dynamics, start, **usual | options)


@functools.cache
def usual_estimate():
    return estimate(0)


def deviation(result, model):
    exact = exact_time(model, result.dynamics, result.start, result.target.level)
    return (result.log_time - np.log(exact)) / result.log_error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "dynamics", "start"),
    [
        (MODEL, "swendsen-wang", "ordered"),
        (REAL_Q, "chayes-machta", "disordered"),
        (rc.RandomCluster(GRAPH, 0.88, 100.5), "glauber", "ordered"),
    ],
)
def test_both_calls_match_the_exact_time_between_the_peaks(model, dynamics, start):
    result = estimate(0, model, dynamics, start)
    assert not result.dataset.attrs["direct"]
    assert abs(deviation(result, model)) < STANDARD_ERRORS
    assert result.log_error < 0.25

    law = np.bincount(COUNTS, rc.exact.law(model))
    peaks = law[:4].argmax(), 4 + law[4:].argmax()
    options = {"active": ACTIVE.get(dynamics), "density": density(float(model.q))}
    direct = rc.escape_times(0, model, dynamics, 200, start, **options)
    assert direct.dataset.attrs["target"] == result.target.level == peaks[start == "disordered"]
    assert_mean(direct.times, exact_time(model, dynamics, start, result.target.level))
    for text in direct.summary(), result.summary():
        assert "the disordered phase peaks at {}, the ordered at {}".format(*peaks) in text


@pytest.mark.slow
def test_intervals_cover_the_exact_time_to_a_target():
    results = [estimate(seed, ONE_PHASE, target=9, burn_in=32) for seed in range(8)]
    deviations = np.array([deviation(result, ONE_PHASE) for result in results])
    assert (np.abs(deviations) < 1.96).sum() >= 6
    assert 0.4 < deviations.std() < 1.7
    assert abs(deviations.mean()) < STANDARD_ERRORS / len(results) ** 0.5
    merged = rc.merge(results)
    assert abs(deviation(merged, ONE_PHASE)) < STANDARD_ERRORS
    assert merged.log_error < 0.5 * results[0].log_error


@pytest.mark.slow
def test_the_errors_of_the_density_do_not_enter_the_estimate(monkeypatch):
    law = density(100.0).law(0.85)
    tilted = law._replace(log_probability=law.log_probability + 0.4 * np.minimum(np.arange(11), 4))
    monkeypatch.setattr(graph_rare.peaks, "edge_law", lambda *_: tilted)
    assert abs(deviation(estimate(0), MODEL)) < STANDARD_ERRORS


@pytest.mark.slow
def test_wrong_gains_are_caught_and_starts_that_disagree_give_no_estimate():
    shots = usual_estimate().dataset
    wrong = rare.present(shots.assign(gain=shots.gain * 1.5))
    assert abs(deviation(wrong, MODEL)) > STANDARD_ERRORS
    split = shots.assign(gain=shots.gain * (1 + 0.5 * shots.from_open))
    assert "raise burn_in" in rare.trouble(split)
    assert rare.present(split) is split


def test_a_chain_that_is_slow_to_reach_its_level_measures_only_there():
    states = graph_rare.Levels(MODEL, np.eye(11)[9], False, 32).draw(0, 200, burn_in=8)
    assert (states.astray >= 8).any()
    assert (np.unpackbits(states.packed_configuration.values, axis=1).sum(axis=1) == 9).all()
    np.testing.assert_allclose(states.gain, 1)  # nine edges always connect K₅


@pytest.mark.slow
def test_a_saved_run_is_loaded_and_extended_with_or_without_its_states(tmp_path):
    out = tmp_path / "rare.nc"
    assert estimate(0, samples=600, out=out) == rc.load(out)
    assert estimate(0, samples=800, out=out).samples == 800
    (tmp_path / "rare.nc.states").unlink()
    with pytest.raises(ValueError, match="holds a run with another start"):
        estimate(0, start="ordered", out=out)  # and leaves no states that would block the next
    assert estimate(0, out=out) == rc.load(out) == usual_estimate()


@pytest.mark.slow
def test_a_target_suits_any_model_and_any_start(tmp_path):
    model, start = rc.RandomCluster(GRAPH, np.linspace(0.2, 0.6, 10), 0.5), np.arange(10) < 2
    times = rc.escape_times(0, model, chains=200, start=start, target=9, out=tmp_path / "run.nc")
    matrix = np.linalg.matrix_power(rc.exact.transition_matrix(model), 10)
    assert_mean(times.times, hitting_times(matrix, COUNTS >= 9)[0b11])
    assert "From 2 open edges until there are at least 9." in rc.load(tmp_path / "run.nc").summary()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rc.escape_times(0, ONE_PHASE, density=density(3.0)), "one phase.*pass target"),
        (lambda: estimate(0, ONE_PHASE), "one phase.*pass target"),
        (lambda: estimate(0, ONE_PHASE, target=1), "no barrier"),
        (lambda: estimate(0, target=10), "beyond the other phase"),
        (lambda: estimate(0, density=density(3.0)), "another model: they differ in q"),
        (lambda: estimate(0, start="open"), "start must"),
        (lambda: estimate(0, samples=10), "at least 500"),
        (lambda: estimate(0, out="rare.csv"), "saved as netCDF"),
        (lambda: rc.rare_escape_time(0, rc.Potts(GRAPH, 1, 3, 0.1)), "with a field"),
        (lambda: rc.escape_times(0, rc.RandomCluster(GRAPH, 0.5, 0.5)), "q below 1.*pass target"),
        (lambda: rc.escape_times(0, rc.RandomCluster(GRAPH, 1, 2)), "p = 1.*pass target"),
        (lambda: rc.escape_times(0, MODEL, "wolff"), "rc.first_passage"),
        (lambda: rc.escape_times(0, MODEL, start=np.ones(10)), "no phase to leave"),
        (lambda: rc.escape_times(0, MODEL, target=0), "already has 0"),
        (lambda: rc.escape_times(0, MODEL, target=11), "at most 10"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.slow
def test_the_command(monkeypatch, capsys, tmp_path):
    def run(options, status=0):
        line = f"rcjax escape complete -n 5 -q 100 --start ordered {options}"
        monkeypatch.setattr(sys, "argv", shlex.split(line))
        with pytest.raises(SystemExit) as stop:
            cli.main()
        printed = capsys.readouterr()
        assert (stop.value.code or 0) == status, printed.err
        return printed.err if status else printed.out

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli, "_keep_compiled_code", lambda: None)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)  # main replaces it
    monkeypatch.setattr(rc, "rare_escape_time", functools.partial(rc.rare_escape_time, batch=32))
    direct = json.loads(run("-p 0.85 --chains 200 --json"))
    times = rc.escape_times(0, MODEL, chains=200, start="ordered")
    assert direct["mean"]["value"] == times.mean().value
    printed = run("-p 0.85 --rare --samples 1000 --out rare.nc --plot rare.png")
    assert rc.load("rare.nc").summary() in printed
    assert (tmp_path / "rare.png").stat().st_size
    assert "--samples does not apply" in run("-p 0.85 --samples 1000", 1)
    assert "--chains does not apply" in run("-p 0.85 --rare --chains 5", 1)
