"""Real processes, real signals: no run is lost, and a resumed one has the very same bits."""

import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ensemble.runner import job

import rcjax as rc

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture
def start():
    processes = []

    def launch(**options):
        flags = [f"--{name}={value}" for name, value in options.items()]
        command = [sys.executable, Path(__file__).with_name("runner.py"), *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen(command, text=True, **pipes))
        return processes[-1]

    yield launch
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.nc"


def wait_for_rounds(process, rounds):
    for _ in range(rounds):
        while (line := process.stdout.readline()) != "round\n":
            assert line, process.stderr.read()


def finish(process):
    output, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors
    return output


def assert_partial(path):
    saved = rc.load(path).dataset
    assert saved.partial
    assert 0 < saved.coalesced.sum() < saved.sizes["pair"]
    assert (saved.elapsed[~saved.coalesced] > 0).any()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.slow
def test_ctrl_c_then_sigterm_then_resuming_on_three_devices(start, path):
    first = start(out=path, pause=0.1)
    wait_for_rounds(first, 12)
    with pytest.raises(OSError, match="another run is using it"):
        job("couple", out=path)
    first.send_signal(signal.SIGINT)
    output, _ = first.communicate(timeout=60)
    assert "partial 1 True" in output
    assert output.count("round") < 20
    assert_partial(path)
    before = rc.load(path).dataset.elapsed.sum()

    second = start(out=path, pause=0.1, devices=2)
    wait_for_rounds(second, 12)
    second.terminate()
    assert second.wait(60) == 128 + signal.SIGTERM
    assert_partial(path)
    assert rc.load(path).dataset.elapsed.sum() > before

    finish(start(out=path, devices=3))
    assert rc.load(path).dataset.identical(job("couple"))


@pytest.mark.slow
def test_kill_9_loses_only_the_time_since_the_checkpoint(start, path):
    process = start(job="sample", out=path, pause=0.2, checkpoint=0)
    wait_for_rounds(process, 3)
    process.kill()
    process.wait()
    assert rc.load(path).partial
    assert job("sample", out=path).identical(job("sample"))


@pytest.mark.slow
def test_full_disk_leaves_the_last_checkpoint_whole(start, path):
    job("couple", pairs=100, out=path)
    before = path.read_bytes()
    process = start(out=path, disk=len(before) // 2)
    _, errors = process.communicate(timeout=240)
    assert "could not save" in errors
    assert path.read_bytes() == before
    assert not list(path.parent.glob("*.draft"))
    assert job("couple", out=path).identical(job("couple"))


@pytest.mark.slow
def test_two_hosts_survive_a_lost_process_and_give_the_bits_of_one(start, path):
    port = free_port()
    hosts = [start(out=path, port=port, rank=rank, pause=0.2, checkpoint=0) for rank in (0, 1)]
    wait_for_rounds(hosts[1], 16)
    hosts[1].kill()
    assert hosts[0].wait(240) != 0
    assert_partial(path)

    port, expected = free_port(), job("couple")
    hosts = [start(out=path, port=port, rank=rank, devices=1 + rank) for rank in (0, 1)]
    for host in hosts:
        assert f"sum {sum(int(np.sum(values)) for values in expected.values())}" in finish(host)
    assert rc.load(path).dataset.identical(expected)


@pytest.mark.slow
def test_error_on_one_host_reaches_the_other(start, path):
    port, expected = free_port(), job("unlike")
    for host in [start(job="unlike", out=path, port=port, rank=rank) for rank in (0, 1)]:
        assert f"sum {sum(int(np.sum(values)) for values in expected.values())}" in finish(host)
