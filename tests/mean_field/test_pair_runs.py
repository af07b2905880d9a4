"""`rc.mean_field.coupling_times` as a run: budgets, files, limits and the command."""

import json
import math

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import rcjax as rc
from rcjax._pytree import replace
from rcjax.calls.complete import coupling
from rcjax.cli import app
from rcjax.dynamics.complete.pair import GlauberPair
from rcjax.engines import bridge
from rcjax.engines.kernels.edge_table import ABSENT, enter, find, index

N, M, PAIRS = 100, 4950, 12


def run(pairs=PAIRS, max_steps=None, seed=7, **options):
    return rc.mean_field.coupling_times(seed, N, 2.6, 2.5, pairs, max_steps, **options)


@pytest.fixture(scope="module")
def whole():
    return run()


@pytest.mark.slow
def test_a_budget_only_cuts_the_times_and_a_file_extends_with_the_same_bits(whole, tmp_path):
    path, quickest = tmp_path / "pairs.nc", int(whole.times.min())
    # The budgets fall in the hidden stage, before the cover time, around a meeting, and after.
    for budget in 1, M // 2, 4 * M, quickest - 1, quickest, int(np.median(whole.times)):
        result = run(max_steps=budget, out=path)
        np.testing.assert_array_equal(result.times, np.minimum(whole.times, budget))
        np.testing.assert_array_equal(result.coalesced, whole.times <= budget)
        np.testing.assert_array_equal(result.cover_times, np.minimum(whole.cover_times, budget))
        np.testing.assert_array_equal(result.dataset["covered"], whole.cover_times <= budget)
    assert (result.dataset["covered"].values & ~result.coalesced).any()

    more = run(2 * PAIRS, out=path, batch=5)
    np.testing.assert_array_equal(more.times[:PAIRS], whole.times)
    np.testing.assert_array_equal(more.cover_times[:PAIRS], whole.cover_times)
    loaded = rc.load(path)
    assert isinstance(loaded, rc.CouplingTimes)
    xr.testing.assert_equal(loaded.dataset, more.dataset)
    with pytest.raises(ValueError, match="lam"):
        rc.mean_field.coupling_times(7, N, 2.7, 2.5, 2 * PAIRS, out=path)


def test_runs_merge_and_bound_the_mixing_time(whole):
    other = run(seed=8)
    merged = rc.merge([whole, other])
    np.testing.assert_array_equal(merged.times, [*whole.times, *other.times])
    assert merged.mixing_time_bound() in merged.times
    assert merged.unit == "updates"
    assert (merged.num_vertices == N).all()
    assert merged.mean_sweeps().value == pytest.approx(merged.times.mean() / M)


def test_a_seeds_times_stay_as_they_are_so_that_saved_runs_extend(whole):
    assert whole.times[:3].tolist() == [115254, 107585, 82558]


def test_one_edge():
    assert rc.mean_field.coupling_times(0, 2, 1.0, 3, 5).times.tolist() == [1] * 5


@pytest.mark.slow
@pytest.mark.parametrize("room", [{"slots": 150}, {"listed": 100}, {"listed": 1000}])
def test_a_pair_without_room_is_censored_where_it_stopped(monkeypatch, room):
    cramped = replace(GlauberPair(N, 2.6, 2.5), **room)
    monkeypatch.setattr(coupling, "GlauberPair", lambda *_: cramped)
    result = run(2)
    assert result.censored == 2
    assert (result.times < 2 * M).all()  # the list is drawn after about one sweep
    assert not result.dataset["covered"].any()
    assert result.mean().lower_bound


def test_memory_grows_like_n_log_n():
    def per_vertex(n):
        pair = GlauberPair(n, 3.0, 3)
        return (pair.scratch_bytes + 8 * pair.listed + 10 * pair.slots) / n / math.log(n)

    assert per_vertex(10**7) < per_vertex(10**5) < per_vertex(10**3) < 200


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n": 1}, "n must"),
        ({"n": 10**8}, "n must"),
        ({"n": 10**7, "lam": 1000}, "lower n or lam"),
        ({"lam": 11}, "lam must"),
        ({"lam": math.nan}, "lam must"),
        ({"q": 0.5}, "q ≥ 1"),
        ({"pairs": 0}, "pairs must"),
        ({"max_steps": 0}, "max_steps must"),
        ({"max_steps": 2**63}, "max_steps must"),
    ],
)
def test_bad_arguments_are_refused_by_name(changes, message):
    arguments = {"n": 10, "lam": 2, "q": 2, "pairs": 1} | changes
    with pytest.raises(ValueError, match=message):
        rc.mean_field.coupling_times(0, **arguments)


def look_up(found, links, heads, edges, sought):
    table = (edges, links, heads, len(heads))
    index(table, 10, 50)
    for place in range(50, len(edges)):
        enter(table, place)
    for k in range(len(sought)):
        found[k] = find(table, sought[k])


def test_table_finds_exactly_the_edges_entered():
    lesser, greater = np.triu_indices(30, 1)
    sought = np.random.default_rng(0).permutation(lesser | greater << 32)
    scratch = [bridge.Scratch(200, np.int32), bridge.Scratch(20, np.int64)]
    (found,) = bridge.call(look_up, [np.zeros_like(sought)], [sought[:200], sought], scratch)
    places = np.arange(len(sought))
    np.testing.assert_array_equal(found, np.where((places >= 10) & (places < 200), places, ABSENT))


def test_command_gives_the_calls_result(whole, tmp_path, monkeypatch):
    monkeypatch.setattr("rcjax.cli._keep_compiled_code", lambda: None)
    monkeypatch.chdir(tmp_path)

    def command(options):
        line = f"mean-field couple -n {N} -q 2.5 --pairs {PAIRS} --seed 7 {options}"
        done = CliRunner().invoke(app, line.split())
        assert done.exit_code == 0, done.exception
        return done.stdout

    report = json.loads(command("--lam 2.6 --json --out run.nc --plot run.png"))
    np.testing.assert_array_equal(rc.load("run.nc").times, whole.times)
    assert report["mixing_time"]["bound"] == whole.mixing_time_bound()
    assert (tmp_path / "run.png").stat().st_size
    assert "raise max_steps" in command("--lam 2.6 --max-steps 100")
    command("--lam 1,2.6 --out grid.nc")
    assert rc.load("grid.nc")["mean_time"].shape == (2,)
