"""Runs a kernel on the host's cores.

XLA calls the machine code directly, so JAX can also keep the program around it on disk.
"""

import ctypes
import functools
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from . import source
from .source import Kernel, Signature

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
CACHED_BYTES = 1 << 22  # a replica that needs less gains nothing by prefetching
SHARED_BYTES = 1 << 17  # less work than this is not worth waking a thread for

# A thread uses one row of scratch for all its replicas, which keeps that row in the cache.
_ENTRY = """
def entry(frame, first, last, thread):
    operands, results = word(frame, {operands}), word(frame, {results})
    places, count, columns = table(word(operands, 0))
    rows = array(places, count * columns, int32)
    {tables}
    {advice}
    for i in range(first, last):
        {invocation}
    return 0
"""

_spare_cores = ctypes.c_int64(CORES - 1)  # that a call may use beside its own
_no_spare_cores = ctypes.c_int64(0)


def share_cores(callers: int) -> None:
    """Say how many threads are calling kernels at once, so that each call takes only its share."""
    _spare_cores.value = max(CORES // max(callers, 1), 1) - 1


@functools.cache
def target(signature: Signature, shareable: bool, prefetches: bool) -> str:
    """Compile the kernel, and return the name by which XLA calls it."""
    from . import ffi

    entry = _entry(signature, prefetches)
    name = f"rcjax_{entry.__qualname__}_shared{shareable:d}_prefetches{prefetches:d}"
    handler = ffi.handler(ffi.compiled(entry), _spare_cores if shareable else _no_spare_cores)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(ctypes.c_void_p(handler)), platform="cpu")
    return name


def launcher(signature: Signature) -> Kernel:
    """Compile the kernel, and return a function that runs it on NumPy's (rows, *tables)."""
    from . import ffi

    entry = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(
        ffi.compiled(_entry(signature, prefetches=False))
    )
    written, outputs = len(signature.state), len(signature.state + signature.scratch)

    def launch(rows: np.ndarray, *tables: np.ndarray) -> None:
        arrays = (rows, *tables)
        dims = np.array([array.shape for array in arrays], np.int64)
        buffers = np.zeros((len(arrays), ffi.DIMS + 1), np.int64)
        buffers[:, ffi.DATA], buffers[:, ffi.DIMS] = _addresses(arrays), _addresses(list(dims))
        results = _addresses(list(buffers[1:]))
        operands = np.delete(_addresses(list(buffers)), slice(1 + written, 1 + outputs))
        frame = np.zeros(ffi.RESULTS + 1, np.int64)
        frame[[ffi.OPERANDS, ffi.RESULTS]] = _addresses([operands, results])

        threads = min(CORES, len(rows))
        cuts = [len(rows) * thread // threads for thread in range(threads + 1)]
        with ThreadPoolExecutor(threads) as pool:
            pool.map(functools.partial(entry, frame.ctypes.data), cuts, cuts[1:], range(threads))

    return launch


def _addresses(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([array.ctypes.data for array in arrays], np.int64)


@functools.cache
def _entry(signature: Signature, prefetches: bool) -> source.Function:
    import numba

    from . import ffi

    written, outputs = len(signature.state), len(signature.state + signature.scratch)
    buffers = [f"word(results, {k})" for k in range(outputs)]
    buffers += [f"word(operands, {1 + written + k})" for k in range(len(signature.inputs))]
    advice = [
        f"in_large_pages({buffers[written + k]}, {dtype.itemsize})"
        for k, dtype in enumerate(signature.scratch)
    ]
    text = _ENTRY.format(
        advice="; ".join(advice) if sys.platform == "linux" else "",
        operands=ffi.OPERANDS,
        results=ffi.RESULTS,
        tables="; ".join(f"start{k}, _, width{k} = table({at})" for k, at in enumerate(buffers)),
        invocation=signature.invocation("array({address}, {length}, {dtype})", "thread"),
    )
    text += f"# bounds checks: {numba.config.BOUNDSCHECK}"  # Numba's cache would not tell
    dtypes = {str(dtype): dtype.type for dtype in (np.dtype(np.int32), *signature.dtypes)}
    helpers = {name: getattr(ffi, name) for name in ("word", "table", "array", "in_large_pages")}
    names = {"ON_GPU": False, **helpers, **dtypes}
    if prefetches:
        names["prefetch"] = ffi.prefetch
    return source.entry(text, signature.kernel, ffi.inlined, names)
