"""Runs among limits, odd file systems, changed settings and damaged caches."""

import errno
import fcntl
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time

import jax
import numpy as np
import pytest
import xarray as xr

import rcjax as rc
from rcjax import _memory
from rcjax.ensemble import batch, driver, store, worker

MODEL = rc.RandomCluster(rc.graphs.tree(3, 3), 0.85, 3)
SCRIPT = (
    "import rcjax as rc; model = rc.RandomCluster(rc.graphs.tree(3, 3), 0.85, 3); "
    "print(rc.coupling_times(0, model, 8).times.sum())"
)

pytestmark = pytest.mark.usefixtures("ctrl_c")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.nc"


def couple(pairs=64, **options):
    return rc.coupling_times(0, MODEL, pairs, **options).dataset


def python(code, **options):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def boundaries(theta):
    return lambda key: rc.graphs.tree(3, 3, theta=theta, key=key)


@pytest.mark.slow
def test_changed_fresh_graph_is_refused_even_if_it_differs_for_one_pair_alone(path):
    seen = []

    def remembering(key):
        seen.append(jax.random.key_data(key).tolist())
        return boundaries(0.5)(key)

    def changed(key):
        return boundaries(0.5 * (jax.random.key_data(key).tolist() != seen[-1]))(key)

    first = couple(fresh_graph=remembering, out=path)
    for pairs in 64, 100:
        with pytest.raises(ValueError, match="pair 63 was given another graph"):
            couple(pairs, fresh_graph=changed, out=path)
    longer = couple(100, fresh_graph=boundaries(0.5), out=path)
    assert longer.isel(pair=slice(64)).equals(first)


def test_file_without_digests_of_its_graphs_must_be_repeatable(path):
    def differs_from_key_0(key):
        return boundaries(0.9 if jax.random.key_data(key).any() else 0.5)(key)

    couple(fresh_graph=boundaries(0.5), out=path)
    result, checkpoint = store.read(path)
    store.write(path, result, checkpoint.drop_vars("input_digest"))
    with pytest.raises(ValueError, match="does not repeat"):
        couple(100, fresh_graph=differs_from_key_0, out=path)
    extended = couple(100, fresh_graph=boundaries(0.5), out=path)
    assert extended.equals(couple(100, fresh_graph=boundaries(0.5)))


@pytest.mark.slow
def test_flags_of_jax_change_no_bit(path):
    expected = couple(fresh_graph=boundaries(0.5))
    couple(fresh_graph=boundaries(0.5), max_steps=30, out=path)
    jax.config.update("jax_threefry_partitionable", False)
    jax.config.update("jax_enable_x64", False)
    try:
        with jax.enable_x64(True):  # which the driver's threads do not inherit
            assert couple(fresh_graph=boundaries(0.5), out=path).equals(expected)
    finally:
        jax.config.update("jax_threefry_partitionable", True)
        jax.config.update("jax_enable_x64", True)


def interrupted_sample(ctrl_c, monkeypatch, **options):
    advance = worker.Worker.advance
    with monkeypatch.context() as patch, pytest.raises(rc.Interrupted) as stopped:  # noqa: PT012
        patch.setattr(batch, "_FIRST_ROUND_SECONDS", 1e-9)
        patch.setattr(worker.Worker, "advance", lambda self: (advance(self), ctrl_c()))
        rc.sample(0, MODEL, draws=500, burn_in=0, configurations=True, **options)
    return stopped.value.partial


@pytest.mark.slow
def test_draws_not_reached_are_missing_to_plain_xarray(path, ctrl_c, monkeypatch):
    interrupted_sample(ctrl_c, monkeypatch, out=path)
    whole, raw = (
        rc.sample(0, MODEL, draws=500, burn_in=0, configurations=True),
        xr.load_dataset(path),
    )
    reached = raw.draw < raw.elapsed
    assert 0 < reached.mean() < 1
    for name in "open_edges", "second_moment", "configuration", "colours":
        assert (raw[name].notnull() == reached).all()
        assert (raw[name] == whole[name]).where(reached, True).all()
    assert rc.sample(0, MODEL, draws=500, burn_in=0, configurations=True, out=path).identical(whole)
    assert xr.load_dataset(path).configuration.dtype == bool


def test_partial_result_is_not_copied(ctrl_c, monkeypatch):
    partial = interrupted_sample(ctrl_c, monkeypatch)
    assert not partial.configuration.variable._in_memory
    assert np.isin(partial.configuration.isel(chain=0, draw=0), (0, 1)).all()


def test_second_ctrl_c_does_not_wait_for_the_round(ctrl_c, monkeypatch):
    release, main = threading.Event(), threading.get_ident()

    def hang(*_):
        for pause in 1.1, 0:
            signal.pthread_kill(main, signal.SIGINT)
            time.sleep(pause)
        release.wait(60)

    monkeypatch.setattr(batch.Batch, "advance", hang)
    with pytest.raises(KeyboardInterrupt):
        couple(1)
    assert any(thread.name == "rcjax-batch" for thread in threading.enumerate())
    with pytest.raises(RuntimeError, match="abandoned run"):
        couple(1)
    release.set()
    assert rc.last_partial().partial


def test_ctrl_c_while_reading_is_only_an_interrupt(path, ctrl_c, monkeypatch):
    expected, opened = couple(out=path), xr.open_datatree

    def swallowing(*arguments, **options):
        try:
            ctrl_c()
        except KeyboardInterrupt:
            raise RuntimeError("as HDF5 does") from None
        return opened(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(xr, "open_datatree", swallowing)
        rc.load(path)
    assert rc.load(path).dataset.identical(expected)


@pytest.mark.slow
def test_slow_disk_takes_a_tenth_of_the_run_at_most(path, monkeypatch):
    clock, writes, write = [0.0], [], store.write

    def slow_write(*arguments):
        clock[0] += 30
        writes.append(write(*arguments))

    advance = worker.Worker.advance

    def slow_advance(self):
        clock[0] += 10
        advance(self)

    monkeypatch.setattr(driver, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    monkeypatch.setattr(store, "write", slow_write)
    monkeypatch.setattr(worker.Worker, "advance", slow_advance)
    couple(400, batch=2, out=path)
    assert len(writes) > 3
    assert 30 * (len(writes) - 2) <= 0.1 * clock[0]  # beside the first and the last


def test_error_saves_the_work_so_far(path):
    calls = iter(range(50))
    with pytest.raises(StopIteration):
        couple(fresh_graph=lambda key: (next(calls), MODEL.graph)[1], out=path, batch=16)
    assert rc.load(path).coalesced.sum() >= 16


@pytest.mark.slow
def test_error_inside_a_round_saves_the_draws_so_far(path, monkeypatch):
    advance, rounds = batch.Batch.advance, iter(range(3))

    def failing(self, *arguments):
        outcome = advance(self, *arguments)
        if next(rounds, None) is None:
            jax.tree.map(lambda leaf: leaf.delete(), self.states)
            raise ZeroDivisionError
        return outcome

    def call(**options):
        return rc.sample(0, MODEL, draws=2000, burn_in=0, **options)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(batch, "_FIRST_ROUND_SECONDS", 1e-9)
        patch.setattr(batch.Batch, "advance", failing)
        call(out=path)
    assert rc.load(path).sizes["draw"] > 0
    assert call(out=path).identical(call())


@pytest.mark.parametrize("name", ["table.csv", "run.JSON", "figure.png"])
def test_run_is_not_saved_under_the_name_of_another_format(name, tmp_path):
    with pytest.raises(ValueError, match="saved as netCDF"):
        couple(out=tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_a_live_run_excludes_others_and_a_dead_one_does_not(code, path, monkeypatch):
    def no_flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", no_flock)
    monkeypatch.setattr(store, "_LEASE_SECONDS", 0.9)
    lease, kept = path.with_name(".run.nc.lease"), path.with_name("kept")
    with store.claim(path):
        shutil.copy(lease, kept)
        with pytest.raises(OSError, match=r"another run is using it, and holds .*run\.nc\.lease"):
            couple(out=path)
    kept.rename(lease)  # as a killed job leaves it
    assert couple(out=path).coalesced.all()
    assert [file.name for file in path.parent.iterdir()] == [path.name]


@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current")),
        ("4:memory:/job/step", "memory/job", ("memory.limit_in_bytes", "memory.usage_in_bytes")),
    ],
)
def test_limit_of_an_enclosing_control_group_counts(
    membership, folder, files, tmp_path, monkeypatch
):
    group = tmp_path / folder
    (group / "step").mkdir(parents=True)
    (group / "step" / files[0]).write_text("max\n")
    for name, text in zip((*files, "memory.stat"), (9000, 5000, "inactive_file 700"), strict=True):
        (group / name).write_text(f"{text}\n")
    (tmp_path / "cgroup").write_text(f"3:cpuset:/\n{membership}\n")
    monkeypatch.setattr(_memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(_memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(_memory, "_limited_groups", _memory._limited_groups.__wrapped__)
    assert _memory.free_memory() == 4700


def test_limit_of_the_process_counts(monkeypatch):
    limit = _memory.psutil.Process().memory_info().vms + 10**8
    unlimited = resource.RLIM_INFINITY
    monkeypatch.setattr(
        resource, "getrlimit", lambda kind: (limit if kind == resource.RLIMIT_AS else unlimited,)
    )
    with pytest.raises(MemoryError, match="would need"):
        couple(10**7)


@pytest.mark.slow
def test_full_or_damaged_cache_costs_only_a_compilation(tmp_path):
    expected, cache = f"{couple(8).times.sum().item()}\n", {"NUMBA_CACHE_DIR": str(tmp_path)}
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)); "
    no_bytecode = {"PYTHONDONTWRITEBYTECODE": "1"}  # the limit would cut Python's own files short
    assert python(full + SCRIPT, env=os.environ | cache | no_bytecode).stdout == expected
    assert python(SCRIPT, env=os.environ | cache).stdout == expected
    files = list(tmp_path.rglob("*.nb[ic]"))
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[:40])
    assert python(SCRIPT, env=os.environ | cache).stdout == expected
    assert max(file.stat().st_size for file in tmp_path.rglob("*.nbc")) > 40
