"""Every kernel's real PTX through the real launcher, and the branches that only a GPU takes."""

import importlib
import inspect
import json
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from typer.testing import CliRunner

import rcjax as rc
from rcjax import engines, selftest
from rcjax.cli import app
from rcjax.engines import bridge, cuda
from rcjax.engines.engine import Engine
from rcjax.engines.kernels import contraction, search, tree_pair
from rcjax.engines.source import Signature

pytest.importorskip("numba_cuda_mlir", reason="needs the CUDA compiler, though no GPU")
if not shutil.which("gcc") or jax.default_backend() != "cpu":
    pytest.skip("the emulator needs gcc, and the CPU as default device", allow_module_level=True)

from gpu import emulation

pytestmark = pytest.mark.filterwarnings("error")


def all_kernels():
    """Every function under engines/ that takes only flat arrays, and that no other one calls."""
    names = (found.name for found in pkgutil.walk_packages(engines.__path__, "rcjax.engines."))
    modules = map(importlib.import_module, names)
    return {
        function
        for module in modules
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if not name.startswith("_")
        and function.__annotations__.get("return", 0) is None
        and all(
            getattr(kind, "__origin__", None) is np.ndarray
            for parameter, kind in function.__annotations__.items()
            if parameter != "return"
        )
    }


def results():
    return {name: jax.device_get(use(Engine.COMPILED)) for name, use in selftest.uses().items()}


@pytest.fixture(scope="module")
def on_cpu():
    return results()


def assert_same(found, expected):
    for name in expected:
        assert jax.tree.all(jax.tree.map(np.array_equal, found[name], expected[name])), name


@pytest.mark.slow
def test_branches_of_a_gpu_give_the_bits_of_the_cpu(on_cpu):
    with emulation.emulated_cuda() as records:
        assert_same(results(), on_cpu)
    assert 0 < len(records) < len(all_kernels())  # parallel XLA has stood in for some


@pytest.mark.slow
def test_every_kernel_as_ptx_equals_the_cpu_at_every_launch(on_cpu, monkeypatch):
    call = bridge.call
    monkeypatch.setattr(bridge, "call", lambda *arguments: call(*arguments[:4]))
    with emulation.emulated_cuda() as records:
        assert_same(results(), on_cpu)
    assert set(records) == all_kernels(), "a kernel that selftest.uses() does not run"
    for kernel, record in records.items():
        assert record.stores > 0, kernel
        assert record.differing == 0, kernel
        assert record.worst_ulps <= 256, kernel  # exp differs in its last bit


@pytest.mark.slow
def test_card_without_the_compiler_runs_kernels_through_the_host(on_cpu, monkeypatch):
    monkeypatch.setattr(cuda, "obstacle", lambda card: "missing")
    with emulation.lowered_for(emulation.CARD):
        assert_same(results(), on_cpu)


@pytest.mark.slow
def test_nested_vmap_with_inputs_of_different_levels():
    graphs = rc.graphs.stack([rc.graphs.random_regular(seed, 3, 30) for seed in range(3)])

    def run(graph, key):
        model = rc.RandomCluster(graph, 0.7, 2)
        chains = rc.Glauber(model), rc.SwendsenWang(model)
        return [chain.step(key, chain.init("open")).configuration for chain in chains]

    nested = jax.vmap(jax.vmap(run, (None, 0)), (0, None))
    keys = jax.random.split(jax.random.key(0), 2)
    expected = nested(graphs, keys)
    with emulation.emulated_cuda():
        np.testing.assert_array_equal(nested(graphs, keys), expected)


def test_wrong_ptx_is_noticed(monkeypatch):
    def adds_one_on_a_gpu_only():
        return bridge.call(off_by_one, [np.zeros(3, np.int64)], [np.ones(3, np.int64)])[0]

    with emulation.emulated_cuda() as records:
        adds_one_on_a_gpu_only().block_until_ready()
    assert records[off_by_one].differing == 1


def off_by_one(state, ones):
    state[0] = ones[0] if ON_GPU else 0  # noqa: F821


@pytest.mark.slow
def test_command_of_the_readme_gives_identical_times_as_ptx(tmp_path):
    text = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    arguments = re.search(r"rcjax (couple tree .*?) --out", text)[1].split()

    def times(name):
        done = CliRunner().invoke(app, [*arguments, "--out", str(tmp_path / name)])
        assert done.exit_code == 0, done.output
        return rc.load(tmp_path / name).times

    expected = times("cpu.nc")
    with emulation.emulated_cuda() as records:
        np.testing.assert_array_equal(times("ptx.nc"), expected)
    assert len(expected) == 4096
    record = records[tree_pair.replay_narrow]
    assert record.instructions <= 60 * expected.sum()
    assert record.stores <= expected.sum()


def registers_and_spills(ptx, folder):
    from cuda.pathfinder import find_nvidia_binary_utility

    (folder / "kernel.ptx").write_text(ptx.rstrip("\0"))
    command = [find_nvidia_binary_utility("ptxas"), "-v", "-arch=sm_90a", "kernel.ptx"]
    report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    spills = sum(map(int, re.findall(r"(\d+) bytes spill", report)))
    return int(re.search(r"Used (\d+) registers", report)[1]), spills


@pytest.mark.slow
def test_cost_of_the_kernels_for_any_graph(tmp_path):
    model = rc.RandomCluster(rc.graphs.random_regular(0, 3, 10_000), 0.85, 3)
    with emulation.emulated_cuda() as records:
        updates = rc.coupling_times(0, model, 2).times.sum()
    both = records[search.replay], records[contraction.replay]
    assert sum(record.instructions for record in both) <= 400 * updates
    for record in both:
        registers, spills = registers_and_spills(record.ptx, tmp_path)
        assert registers <= 128
        assert spills == 0


@pytest.mark.slow
def test_kernels_compile_for_the_oldest_card_and_come_back_from_disk():
    dtypes = tuple(map(np.dtype, ("u2", "i8", "u4", "u1", "u4", "i8")))
    signature = Signature(tree_pair.replay_narrow, dtypes[:2], (), dtypes[2:])
    for _ in range(2):
        with emulation.compiler_without_driver(capability=75):
            entry = cuda.compiled(signature)
    assert sum(entry.stats.cache_hits.values()) == 1
    assert all(".target sm_75" in overload.ptx for overload in entry.overloads.values())


@pytest.mark.slow
def test_native_launcher_hands_the_driver_whole_addresses_on_the_stream_and_never_waits():
    command = [sys.executable, "-W", "error", Path(__file__).with_name("fake_driver.py")]
    report = json.loads(subprocess.check_output(command))
    assert report["launches"] == [report["expected"]] * 2
    assert not [call for call in report["calls"] if re.search("Synchron|Memcpy|Load", call)]
