"""Compiles one scalar kernel with Numba for the CPU, or with numba-cuda-mlir for a GPU."""

import contextlib
import functools
import hashlib
import inspect
import os
import types
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np

Kernel: TypeAlias = Callable[..., None]

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_SHARED_BYTES = 1 << 17  # less work than this is not worth waking a thread for
_THREADS_PER_BLOCK = 128
_RESIDENT_THREADS = 1 << 17

# Neither compiler can spread a tuple of arrays over a call, so the arity is filled in as text.
_CPU_ENTRY = """
def entry(first, last, rows, {tables}):
    for i in range(first, last):
        kernel({rows})
"""
_CUDA_ENTRY = """
def entry(lanes, rows, {tables}):
    thread = cuda.grid(1)
    i = thread // lanes
    if thread % lanes == 0 and i < rows.shape[0]:
        kernel({rows})
"""


_cores_per_call = CORES


def share_cores(callers: int) -> None:
    """Say how many threads are calling kernels at once, so that each call takes only its share."""
    global _cores_per_call
    _cores_per_call = max(CORES // max(callers, 1), 1)


@functools.cache
def launcher(kernel: Kernel, dtypes: tuple[np.dtype, ...], on_cpu: bool) -> Callable[..., None]:
    """Return a function of (context, rows, *tables) that runs the kernel once for each replica."""
    return _cpu_launcher(kernel, dtypes) if on_cpu else _cuda_launcher(kernel, dtypes)


def cuda_entry(kernel: Kernel, arity: int) -> Any:
    """Return the plain function that a CUDA launch of the kernel starts in."""
    from numba_cuda_mlir import cuda

    return _entry(_CUDA_ENTRY, kernel, arity, cuda.jit(device=True), cuda=cuda)


def _entry(template: str, kernel: Kernel, arity: int, jit: Any, **names: Any) -> Any:
    sources = [template]

    @functools.cache
    def rebind(function: Any) -> Any:
        """Copy a function and those that it calls, so that one source serves both compilers."""
        scope = dict(function.__globals__)
        sources.append(inspect.getsource(function))
        for name in function.__code__.co_names:
            if inspect.isfunction(scope.get(name)):
                scope[name] = rebind(scope[name])
            elif isinstance(scope.get(name), int | float):
                sources.append(f"{name}={scope[name]}")
        return jit(types.FunctionType(function.__code__, scope))

    source = template.format(
        tables=", ".join(f"table{k}" for k in range(arity)),
        rows=", ".join(f"table{k}[rows[i, {k}]]" for k in range(arity)),
    )
    scope = {"__name__": kernel.__module__, "kernel": rebind(kernel), **names}
    # The compilers want a source file, so the entry borrows the kernel's place in its own.
    source = "\n" * (kernel.__code__.co_firstlineno - 1) + source.lstrip()
    exec(compile(source, inspect.getfile(kernel), "exec"), scope)
    # Numba's disk cache goes by name and watches one file only, so the name carries all the code.
    digest = hashlib.sha256("".join(sources).encode()).hexdigest()[:16]
    scope["entry"].__qualname__ = f"{kernel.__name__}_{digest}"
    return scope["entry"]


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES, "rcjax")


def _cpu_launcher(kernel: Kernel, dtypes: tuple[np.dtype, ...]) -> Callable[..., None]:
    import numba

    jit = functools.partial(numba.njit, _nrt=False, error_model="numpy")
    inlined = jit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    entry = jit(nogil=True)(_entry(_CPU_ENTRY, kernel, len(dtypes), inlined))
    with contextlib.suppress(RuntimeError):  # neither the install nor the user's cache is writable
        entry.enable_caching()
    writable = [numba.types.Array(numba.from_dtype(dtype), 2, "C") for dtype in (np.int32, *dtypes)]
    compiled = entry.compile((numba.int64, numba.int64, *writable))

    def launch(context: Any, *buffers: Any) -> None:
        arrays = [buffer.__array__() for buffer in buffers]
        count = len(arrays[0])
        threads = min(_cores_per_call, count)
        if threads == 1 or sum(array.nbytes for array in arrays) < _SHARED_BYTES:
            compiled(0, count, *arrays)
            return
        shares = iter(_shares(count, threads))

        def work() -> None:
            for first, last in shares:
                compiled(first, last, *arrays)

        others = [_pool().submit(work) for _ in range(threads - 1)]
        work()
        for other in others:
            if not other.cancel():
                other.result()

    return launch


@functools.lru_cache(maxsize=256)
def _shares(count: int, threads: int) -> list[tuple[int, int]]:
    """Cut range(count) into shrinking pieces, so that threads which take turns end together."""
    shares, first = [], 0
    while first < count:
        size = max((count - first) // (2 * threads), count // (16 * threads), 1)
        shares.append((first, min(first + size, count)))
        first += size
    return shares


def _cuda_launcher(kernel: Kernel, dtypes: tuple[np.dtype, ...]) -> Callable[..., None]:
    from numba_cuda_mlir import cuda

    entry = cuda.jit(cuda_entry(kernel, len(dtypes)))

    def launch(context: Any, *buffers: Any) -> None:
        count = buffers[0].shape[0]
        # Replicas that share a warp wait for each other's branches, so spread them while there
        # are threads to spare: each gets up to 32 lanes and uses the first.
        lanes = 1 << min(5, max(1, (_RESIDENT_THREADS // count).bit_length() - 1))
        blocks = -(-count * lanes // _THREADS_PER_BLOCK)
        with cuda.gpus[buffers[0].__dlpack_device__()[1]]:
            arrays = [cuda.as_cuda_array(buffer, sync=False) for buffer in buffers]
            entry[blocks, _THREADS_PER_BLOCK, cuda.external_stream(context.stream)](lanes, *arrays)

    return launch
