"""Runs a kernel on a CUDA device, one thread to a replica, or says why it cannot."""

import ctypes
import functools
import math
import threading
from collections.abc import Callable
from importlib import metadata
from typing import Any

import jax

from . import source
from .source import Signature

COMPILER = "numba-cuda-mlir"
_LEAST_COMPILER = (0, 6, 1)
_LEAST_CAPABILITY = {12: (7, 0), 13: (7, 5)}  # by the major version of CUDA

_THREADS_PER_BLOCK = 128
_LEAST_BLOCKS = 128  # the compiler warns of fewer, and idle blocks cost nothing
_RESIDENT_THREADS = 1 << 17
_WARP = 32
_thread = threading.local()

# Arrays pass as addresses and widths. Integers alone make the quickest launch, and the compiler
# would index a real array through a stride that it does not know to be 1.
_ENTRY = """
def entry(lanes, count, places, {parameters}):
    thread = cuda.grid(1)
    i = thread // lanes
    if thread % lanes == 0 and i < count:
        rows = cuda.carray(ctypes.cast(places, ctypes.POINTER(ctypes.c_int32)), count * {columns})
        {invocation}
"""
_ARRAY = "cuda.carray(ctypes.cast({address}, ctypes.POINTER(ctypes.c_{dtype})), {length})"


def version_of(package: str) -> str | None:
    """Return the version of an installed package."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def plugin_cuda() -> int | None:
    """Return the major version of CUDA for which JAX's plugin is installed."""
    majors = sorted(_LEAST_CAPABILITY, reverse=True)
    return next((major for major in majors if version_of(f"jax-cuda{major}-pjrt")), None)


def install_hint() -> str:
    """Return the command that adds the compiler which suits the installed JAX."""
    return f'run `pip install ".[cuda{plugin_cuda() or 12}]"` in rcjax\'s folder'


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".") if part.isdigit())


@functools.cache
def obstacle(device: jax.Device) -> str | None:
    """Return why kernels cannot run on an accelerator, with the remedy, or None if they can."""
    if "cuda" not in device.client.platform_version.lower():
        return f"kernels run only on CPUs and NVIDIA GPUs, not on {device.device_kind}"
    installed = version_of(COMPILER)
    if installed is None or _numbers(installed) < _LEAST_COMPILER:
        fault = "missing" if installed is None else "too old"
        return f"the CUDA compiler {COMPILER} is {fault}: {install_hint()}"
    capability, major = _numbers(device.compute_capability), plugin_cuda() or 12
    if capability < _LEAST_CAPABILITY[major]:
        remedy = ': in a fresh environment, install ".[cuda12]"'
        helps = capability >= _LEAST_CAPABILITY[12]
        return f"{device.device_kind} is too old for CUDA {major}{remedy if helps else ''}"
    return None


@functools.cache
def compiled(signature: Signature) -> Any:
    """Return the kernel's entry, compiled for the current card or read from the disk cache."""
    from numba_cuda_mlir import cuda, types

    dtypes, columns = signature.dtypes, len(signature.state + signature.inputs)
    invocation = signature.invocation(_ARRAY, own_scratch="i")
    parameters = ", ".join(f"start{k}, width{k}" for k in range(len(dtypes)))
    invocation = invocation.replace("c_float64", "c_double")
    text = _ENTRY.format(parameters=parameters, columns=columns, invocation=invocation)
    names = {"ON_GPU": True, "cuda": cuda, "ctypes": ctypes}
    entry = cuda.jit(source.entry(text, signature.kernel, cuda.jit(device=True), names))
    source.keep_on_disk(entry)
    entry.compile((types.int64,) * (3 + 2 * len(dtypes)))
    return entry


def launcher(signature: Signature, device: jax.Device) -> Callable[..., None]:
    """Compile the kernel, and return a function of (stream, rows, *tables) that enqueues it."""
    from numba_cuda_mlir import cuda

    with cuda.gpus[device.local_hardware_id]:  # or the compiler would open a context on card 0
        entry = compiled(signature)

    def launch(stream: int, rows: Any, *tables: Any) -> None:
        _keep_thread_state()
        count = rows.shape[0]
        lanes = _lanes(count)
        blocks = max(math.ceil(count * lanes / _THREADS_PER_BLOCK), _LEAST_BLOCKS)
        arrays = [number for table in tables for number in (_address(table), table.shape[1])]
        with cuda.gpus[rows.__dlpack_device__()[1]]:
            entry[blocks, _THREADS_PER_BLOCK, stream](lanes, count, _address(rows), *arrays)

    return launch


def _keep_thread_state() -> None:
    """Stop Python from building and freeing its state for one of XLA's threads at every launch."""
    if not hasattr(_thread, "kept"):
        ctypes.pythonapi.PyGILState_Ensure()  # the lock is held already, so this only counts a use
        _thread.kept = True


def _lanes(replicas: int) -> int:
    """Return the threads set aside for each replica, of which it uses the first.

    Replicas that share a warp wait for each other's branches, so they are spread while there are
    threads to spare.
    """
    spare = max(_RESIDENT_THREADS // replicas, 2)
    return min(1 << spare.bit_length() - 1, _WARP)


def _address(buffer: Any) -> int:
    return buffer.__cuda_array_interface__["data"][0]
