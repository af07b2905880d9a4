import gc
import os
import signal
from pathlib import Path

import jax
import pytest

import rcjax  # noqa: F401  (64-bit mode must be on before a test module makes an array)

gc.set_threshold(100_000)  # JAX's caches make every full collection slow
os.environ["MPLBACKEND"] = "agg"
jax.config.update("jax_num_cpu_devices", 3)  # two of them can stand in for cards


@pytest.fixture(autouse=True, scope="module")
def room_for_programs():
    """Each compiled program maps memory, and XLA crashes at Linux's limit of 65,530 mappings."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 20_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def ctrl_c():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may ignore it
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, previous)


def pytest_terminal_summary(terminalreporter):
    from rcjax.engines import cuda

    device = jax.devices()[0]
    unused = cuda.plugin_cuda() and device.platform == "cpu"
    remark = ", although JAX's CUDA plugin is installed" if unused else ""
    terminalreporter.line(f"These tests ran on the device {device.device_kind}{remark}.")
