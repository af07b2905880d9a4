"""Batches, saved runs and their guards, within one process."""

import gc
import signal
import time

import h5py
import jax
import numpy as np
import pytest
import xarray as xr

import rcjax as rc
from rcjax.ensemble import batch, interrupts, ledger, sizing, store, worker

MODEL = rc.RandomCluster(rc.graphs.tree(3, 3), 0.85, 3)


def couple(pairs=64, key=0, model=MODEL, **options):
    return rc.coupling_times(key, model, pairs, **{"batch": 16} | options).dataset


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.nc"


@pytest.mark.slow
def test_batch_and_ensemble_size_change_nothing():
    assert couple(batch=5).equals(couple())
    assert couple(500, batch=None).isel(pair=slice(64)).equals(couple())


def test_pace_and_shrinking_change_nothing(monkeypatch):
    expected = couple()
    monkeypatch.setattr(batch, "_ROUND_SECONDS", 1e-9)
    monkeypatch.setattr(batch, "_LONGEST_ROUND_SECONDS", 1e-9)
    monkeypatch.setattr(worker, "_RECOMPILE_SECONDS", 0.0)
    shrinks, shrink = [], worker.Worker._regroup
    monkeypatch.setattr(worker.Worker, "_regroup", lambda self: shrinks.append(shrink(self)))
    assert couple().equals(expected)
    assert shrinks


def test_loop_of_calls_neither_compiles_nor_keeps_arrays():
    couple()
    gc.collect()
    arrays, compiled = len(jax.live_arrays()), []
    jax.monitoring.register_event_duration_secs_listener(
        lambda name, *_, **__: compiled.append(name)
    )
    for seed in range(200):
        couple(16, seed, rc.RandomCluster(MODEL.graph, seed / 200, 1 + seed % 3))
    gc.collect()
    assert not [name for name in compiled if "backend_compile" in name]
    assert len(jax.live_arrays()) <= arrays + 8


def test_file_holds_the_result_and_enough_to_repeat_it(path):
    result = couple(key=12, out=path)
    assert xr.load_dataset(path).times.equals(result.times)
    loaded = rc.load(path)
    assert isinstance(loaded, rc.CouplingTimes)
    assert loaded.dataset.identical(result)
    saved = loaded.dataset.attrs
    assert couple(key=saved["seed"], model=rc.RandomCluster.from_parameters(saved)).equals(result)
    assert [file.name for file in path.parent.iterdir()] == [path.name]


@pytest.mark.slow
@pytest.mark.parametrize("layout_kept", [True, False])
def test_more_pairs_and_budget_extend_a_run(path, layout_kept, monkeypatch):
    options = {"disagreement_at": [10, 40]}
    assert not couple(32, max_steps=50, out=path, **options).coalesced.all()
    if not layout_kept:
        monkeypatch.setattr(ledger, "_layout", lambda *_: "another version's")
    assert couple(out=path, **options).identical(couple(**options))
    assert rc.load(path).dataset.sizes["pair"] == 64


def test_extension_does_not_repeat_finished_pairs(path, monkeypatch):
    couple(48, out=path)
    started, fill = [], batch.Batch.fill
    monkeypatch.setattr(
        batch.Batch, "fill", lambda *arguments: (started.extend(arguments[1]), fill(*arguments))
    )
    couple(out=path)
    assert started == list(range(48, 64))


def flip_a_time(path):
    with h5py.File(path, "r+") as file:
        file["times"][3] += 1


def set_newer_format(path):
    with h5py.File(path, "r+") as file:
        file.attrs["rcjax_format"] = store.FORMAT + 1


@pytest.mark.parametrize(
    ("tamper", "options", "cause"),
    [
        (None, {"key": 1}, "another seed"),
        (None, {"model": rc.RandomCluster(MODEL.graph, 0.8, 3)}, r"another p \(0.85 there"),
        (None, {"model": rc.RandomCluster(MODEL.graph.with_wired([]), 0.85, 3)}, "another wiring"),
        (None, {"scan": "systematic"}, "another scan"),
        (None, {"watch": [0]}, "another watch"),
        (None, {"pairs": 32}, "larger run"),
        (None, {"max_steps": 99}, "larger run"),
        (flip_a_time, {}, "damaged"),
        (set_newer_format, {}, "newer"),
        (lambda path: path.write_bytes(path.read_bytes()[:3000]), {}, "damaged"),
        (lambda path: path.write_text("my notes"), {}, "not a netCDF file"),
        (lambda path: xr.Dataset({"x": 1}).to_netcdf(path, engine="h5netcdf"), {}, "not saved by"),
    ],
)
def test_other_files_are_refused_and_left_alone(path, tamper, options, cause):
    couple(out=path)
    if tamper:
        tamper(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=cause):
        couple(out=path, **options)
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["missing/run.nc", ".", "x" * 300])
def test_unwritable_path_fails_before_any_work(tmp_path, name, monkeypatch):
    monkeypatch.delattr(worker.Worker, "advance")
    with pytest.raises(OSError, match=r"cannot write|too long"):
        couple(out=tmp_path / name)


def test_error_in_a_users_function_keeps_the_work(path):
    calls = []

    def fresh_graph(key):
        calls.append(key)
        if len(calls) == 50:
            raise ZeroDivisionError
        return MODEL.graph

    with pytest.raises(ZeroDivisionError):
        couple(fresh_graph=fresh_graph)
    partial = rc.last_partial().dataset
    assert partial.partial
    assert partial.coalesced.sum() >= 16
    np.testing.assert_array_equal(
        partial.times[partial.coalesced], couple().times[partial.coalesced]
    )


def test_ctrl_c_does_not_wait_for_a_whole_batch_of_slow_graphs(path, ctrl_c, monkeypatch):
    monkeypatch.setattr(worker, "_SUPPLY_SECONDS", 0.02)
    calls = []

    def fresh_graph(key):
        calls.append(time.sleep(0.01))
        if len(calls) == 8:
            ctrl_c()
        return MODEL.graph

    with pytest.raises(rc.Interrupted):
        couple(fresh_graph=fresh_graph, out=path)
    assert len(calls) <= 10
    assert couple(fresh_graph=fresh_graph, out=path).equals(couple())


def test_only_a_late_second_ctrl_c_abandons_a_run(ctrl_c, monkeypatch):
    with interrupts.deferred(False) as received:
        ctrl_c()
        ctrl_c()
        assert received == [signal.SIGINT] * 2
        monkeypatch.setattr(interrupts, "_PATIENCE_SECONDS", 0.0)
        with pytest.raises(KeyboardInterrupt):
            ctrl_c()


def test_change_of_layout_is_not_taken_for_a_stopped_run():
    graphs = iter([MODEL.graph] * 30)
    two_classes = MODEL.graph.with_wired([[1, 2], [3, 4]])
    interrupts.remember(None)
    assert couple(fresh_graph=lambda key: next(graphs, two_classes)).coalesced.all()
    assert rc.last_partial() is None


def test_lock_that_was_removed_meanwhile_gives_no_right_to_write(path, monkeypatch):
    fcntl = pytest.importorskip("fcntl")
    first, flock = store.claim(path), fcntl.flock
    first.__enter__()

    def first_run_ends_now(*arguments):
        monkeypatch.undo()
        first.__exit__(None, None, None)
        flock(*arguments)

    monkeypatch.setattr(fcntl, "flock", first_run_ends_now)
    with pytest.raises(OSError, match="another run"), store.claim(path):
        pass
    assert not list(path.parent.iterdir())


def test_sums_count_towards_the_memory_needed(monkeypatch):
    needed = {}
    monkeypatch.setattr(
        sizing, "require_memory", lambda what, size, *_: needed.update({what: size})
    )
    couple(disagreement_at=[10, 40])
    with_sums = needed["the result for 64 pairs"]
    couple()
    assert with_sums - needed["the result for 64 pairs"] >= 8 * 2 * MODEL.graph.num_edges


def test_settings_of_jax_that_would_spoil_a_run_are_refused():
    with pytest.raises(ValueError, match="threefry"):
        couple(key=jax.random.key(0, impl="rbg"))
    with jax.enable_x64(False), pytest.raises(ValueError, match="64-bit mode"):
        couple()
