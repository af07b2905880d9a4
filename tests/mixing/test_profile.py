"""The profile against exact distances. Models share their shapes, and so their compiled code."""

import json
import math

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from support import STANDARD_ERRORS, assert_mean

import rcjax as rc
from rcjax.ensemble import worker
from rcjax.results.mixing import COUNTS

K4, TREE = rc.graphs.complete(4), rc.graphs.tree(3, 2)
EDGES, BUDGET, PAIRS, RUNS = 6, 400, 256, 100
OPEN = np.bitwise_count(np.arange(2**EDGES))
CASES = {
    "percolation": (rc.RandomCluster(K4, 0.5, 1), "random"),
    "K4": (rc.RandomCluster(K4, 0.6, 3), "random"),
    "two phases, some censored": (rc.RandomCluster(K4, 0.9, 100), "random"),
    "slow, most censored": (rc.RandomCluster(K4, 0.97, 1000), "random"),
    "a p per edge": (rc.RandomCluster(TREE, [0.99, 0.2, 0.9, 0.5, 0.95, 0.8], 10), "random"),
    "wired tree, systematic": (rc.RandomCluster(TREE, 0.9, 20), "systematic"),
}
MODEL, SLOW = CASES["K4"][0], CASES["two phases, some censored"][0]


def profile(seed, model=MODEL, pairs=PAIRS, budget=BUDGET, **options):
    return rc.mixing_profile(seed, model, pairs, budget, batch=64, **options)


def exact_laws(model, scan, steps):
    """The law at each time from each start."""
    moves = [rc.exact.transition_matrix(model)]
    if scan == "systematic":
        states = np.arange(2**EDGES)
        flips = [EDGES * moves[0] * (states[:, None] ^ states == 1 << e) for e in range(EDGES)]
        moves = [flip + np.diag(1 - flip.sum(axis=1)) for flip in flips]
    laws = [np.eye(2**EDGES)]
    for time in range(steps):
        laws.append(laws[-1] @ moves[time % len(moves)])
    return np.array(laws)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    """Pairs have keys of their own, so one long run holds many independent short ones."""
    model, scan = CASES[request.param]
    result = profile(1, model, RUNS * PAIRS, scan=scan)
    return model, scan, result, exact_laws(model, scan, result.times[-1])


@pytest.mark.slow
def test_the_bounds_and_the_mixing_time_cover_the_exact_ones(case):
    model, scan, whole, laws = case
    exact = np.abs(laws - rc.exact.law(model)).sum(axis=2).max(axis=1) / 2
    mixing_times = {
        epsilon: rc.exact.mixing_time(model, epsilon=epsilon)
        if scan == "random"
        else np.argmax(exact < epsilon)
        for epsilon in (0.45, 0.25, 0.05, 0.01)
    }

    def holds(result):
        distance = exact[result.times]
        intervals = [(result.mixing_time(level), time) for level, time in mixing_times.items()]
        within = (result.lower <= distance) & (distance <= result.upper)
        return within.all() and all(low <= time <= high for (low, high), time in intervals)

    runs = (whole.dataset.isel(pair=slice(k * PAIRS, (k + 1) * PAIRS)) for k in range(RUNS))
    failures = sum(not holds(rc.MixingProfile(run)) for run in runs)
    assert failures <= stats.binom.isf(1e-3, RUNS, 0.05)
    assert holds(whole)
    low, high = whole.mixing_time()
    assert low > min(mixing_times[0.25] / 2, BUDGET / 2)
    assert high < 4 * mixing_times[0.25]
    assert scan == "random" or high % EDGES == 0


def test_the_four_chains_have_their_laws_and_enclose_equilibrium(case):
    model, _, result, laws = case
    records = result.times[1:] <= BUDGET
    bottom, below, above, top = (result.dataset[name].values[:, records] for name in COUNTS)
    assert ((bottom <= below) & (below <= above) & (above <= top)).all()
    laws, law = laws[result.times[1:][records]], np.asarray(rc.exact.law(model))
    for threshold in range(EDGES):
        event = threshold < OPEN
        closed, opened = laws[:, 0] @ event, laws[:, -1] @ event

        def excess(fewer, more, chance, threshold=threshold):
            """In standard errors, each of which is at least a few pairs."""
            separated = ((fewer <= threshold) & (threshold < more)).sum(axis=0)
            return (separated - len(top) * chance) / np.sqrt(len(top) * np.abs(chance) + 4)

        assert np.abs(excess(bottom, top, opened - closed)).max() < STANDARD_ERRORS
        assert excess(bottom, below, law @ event - closed).max() < STANDARD_ERRORS
        assert excess(above, top, opened - law @ event).max() < STANDARD_ERRORS
        # The other of the two earlier chains is on the far side of equilibrium.
        assert excess(bottom, above, law @ event - closed).min() > -STANDARD_ERRORS


def test_the_coupling_times_have_their_law_and_give_the_relaxation_time():
    run = profile(2, pairs=4096).coupling_times
    assert_mean(run.times, rc.exact.coupling_time(MODEL).mean)
    estimate = run.relaxation_time()
    assert estimate.low < 1 / rc.exact.spectral_gap(MODEL) < estimate.high < 2 * estimate.low


def test_on_the_tree_of_the_readme_the_ends_are_within_a_factor_2():
    model = rc.RandomCluster(rc.graphs.tree(3, 10), 0.85, 3)
    low, high = rc.mixing_profile(0, model, 4096).mixing_time()
    assert low < high < 2 * low


@pytest.mark.slow
def test_where_no_pair_meets_there_is_still_a_lower_bound():
    result = profile(3, rc.RandomCluster(K4, 1 - 1e-6, 1e12), 16, BUDGET + 5)
    assert result.censored == 16
    assert (result.upper == 1).all()
    assert (result.lower > 1 / 3).all()
    low, high = result.mixing_time()
    assert 0.9 * BUDGET < low <= BUDGET + 5
    assert high == math.inf
    assert json.loads(json.dumps(result.to_dict()))["mixing_time"]["high"] is None
    assert "16 censored" in str(result)
    assert len(result.plot().axes) == 2


def test_a_higher_confidence_widens_both_bounds():
    usual = profile(4)
    wide = usual.with_confidence(0.9999)
    assert (wide.lower <= usual.lower).all()
    assert (wide.upper >= usual.upper).all()
    assert wide.mixing_time()[1] > usual.mixing_time()[1]
    assert np.array_equal(profile(4, confidence=0.9999).lower, wide.lower)


def assert_same(first, second):
    xr.testing.assert_equal(first.dataset, second.dataset)
    assert np.array_equal([first.lower, first.upper], [second.lower, second.upper])


@pytest.mark.slow
def test_a_saved_run_extends_to_more_pairs_and_a_larger_budget(tmp_path, monkeypatch):
    path, resumed, fill = tmp_path / "run.nc", [], worker.Batch.fill
    short = profile(5, SLOW, 128, 100, out=path)
    assert_same(rc.load(path), short)
    in_second_pass = short.dataset.coalesced & ~short.dataset.finished
    assert short.censored
    assert in_second_pass.any()

    def spy(self, replicas, inputs, parked):
        resumed.extend(set(replicas.tolist()) & set(parked))
        fill(self, replicas, inputs, parked)

    monkeypatch.setattr(worker.Batch, "fill", spy)
    longer = profile(5, SLOW, out=path)
    assert set(resumed) >= set(np.flatnonzero(~short.dataset.finished))
    assert_same(longer, profile(5, SLOW))
    assert_same(rc.load(path), longer)
    with pytest.raises(ValueError, match="recorded_times"):
        profile(5, SLOW, times=np.arange(1, len(longer.times)), out=path)


@pytest.mark.slow
def test_engine_batch_and_recorded_times_change_no_bit():
    usual = profile(6, SLOW).dataset
    times = usual.time.values[[0, 7, 40]]
    other = rc.mixing_profile(6, SLOW, PAIRS, BUDGET, "xla", times=[0, *times[::-1]], batch=7)
    assert other.times.tolist() == [0, *times]
    same = usual.isel(record=[0, 7, 40]).drop_vars(["elapsed", "finished"])
    xr.testing.assert_equal(other.dataset.drop_vars(["elapsed", "finished"]), same)


def test_an_interrupted_run_has_wider_bounds_and_resumes(tmp_path, monkeypatch, ctrl_c):
    advance, signalled = worker.Worker.advance, []

    def interrupted(self):
        advance(self)
        if self.ledger.finished.sum() >= 1000 and not signalled:
            signalled.append(ctrl_c())

    with monkeypatch.context() as patch, pytest.raises(rc.Interrupted) as stopped:  # noqa: PT012
        patch.setattr(worker.Worker, "advance", interrupted)
        profile(7, pairs=4096, out=tmp_path / "run.nc")
    partial, whole = stopped.value.partial, profile(7, pairs=4096, out=tmp_path / "run.nc")
    assert str(partial).startswith("PARTIAL")
    (low, high), (inner_low, inner_high) = partial.mixing_time(), whole.mixing_time()
    assert 0 < low <= inner_low < inner_high < high < math.inf
    assert_same(whole, profile(7, pairs=4096))


def test_runs_merge_and_scan():
    first, second = profile(8), profile(9, pairs=64, confidence=0.99)
    assert len(first.times) != len(second.times)
    merged = rc.merge([first, second])
    for name in COUNTS:
        assert merged.dataset[name].sum() == first.dataset[name].sum() + second.dataset[name].sum()
    assert merged.lower[0] > first.lower[0]

    grid = {"graph": K4, "p": [0.3, 0.6], "q": 3, "pairs": PAIRS, "max_steps": BUDGET, "batch": 64}
    scans = [rc.scan(seed, rc.mixing_profile, **grid) for seed in (0, 1)]
    for p in grid["p"]:
        point = scans[0].sel(p=p)
        direct = profile(int(point.seed), rc.RandomCluster(K4, p, 3))
        assert (point.mixing_time_low, point.mixing_time_high) == direct.mixing_time()
        assert np.array_equal(rc.MixingProfile(point).lower, direct.lower)
    assert len(rc.MixingProfile(rc.merge(scans).sel(p=0.6)).coupling_times.times) == 2 * PAIRS
    assert rc.plot.scan(scans[0], per="sweep").axes[0].get_ylabel() == "mixing time (sweeps)"


@pytest.mark.slow
def test_the_least_cases():
    for p in 0, 1:  # equilibrium is one configuration, and is reached at the cover time
        low, high = profile(0, rc.RandomCluster(K4, p, 2)).mixing_time()
        assert 12 < low <= 18 <= high < 26
    assert profile(0, pairs=1).mixing_time()[0] == 0
    assert profile(0, rc.RandomCluster(rc.Graph([], 2), 0.5, 2)).mixing_time() == (0, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": rc.RandomCluster(K4, 0.5, 0.5)}, "needs q ≥ 1"),
        ({"model": rc.Potts(K4, 1.0, 2, field=1.0)}, "has a field"),
        ({"pairs": 0}, "pairs"),
        ({"confidence": 95}, "confidence"),
        ({"times": []}, "at least one"),
        ({"times": [-1, 5]}, "times"),
        ({"times": [2.5]}, "times"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        profile(0, **options)
