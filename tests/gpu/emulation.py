"""Makes rcjax take a GPU's branches on the CPU, and run each CUDA kernel as its real PTX.

The real launcher runs, and so do the compiler's typing, disk cache and marshalling. Only the
driver's context and the native launch are stand-ins. Results come from the PTX, and the CPU's
kernel repeats every launch on copies.
"""

import collections
import contextlib
import dataclasses
import functools
import itertools
import threading
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
from gpu import ptx_on_cpu
from numba_cuda_mlir import cuda as compiler
from numba_cuda_mlir import descriptor, tools
from numba_cuda_mlir.numba_cuda.cudadrv import devices

from rcjax.engines import bridge, cpu, cuda

CARD = mock.Mock(
    device_kind="NVIDIA H100",
    compute_capability="9.0",
    local_hardware_id=0,
    client=SimpleNamespace(platform_version="cuda 13000"),
)

_build = functools.cache(ptx_on_cpu.Kernel)
_lock = threading.Lock()
_current = threading.local()  # the arrays and the outcome of this thread's launch
_seeds = itertools.count(1)


@dataclasses.dataclass
class Record:
    """What the launches of one kernel have done, in the threads that had a replica."""

    launches: int = 0
    instructions: int = 0
    loads: int = 0
    stores: int = 0
    differing: int = 0  # launches after which an array of integers differed from the CPU's
    worst_ulps: int = 0  # among floats
    ptx: str = dataclasses.field(default="", repr=False)


class DeviceBuffer:
    """A host array that looks like a buffer that XLA hands to a callback on a GPU."""

    def __init__(self, host):
        self.host, self.shape, self.dtype = host, host.shape, host.dtype
        self.__cuda_array_interface__ = {"data": (host.ctypes.data, False)}

    def __dlpack_device__(self):
        return 2, 0


def _configure(dispatcher, grid, block, *_):
    """Stand in for the native launcher, which asks the dispatcher for code and then runs it."""

    def launch(*arguments, _dispatch_token=None):
        with _lock:
            name = dispatcher._compile(arguments)[1]
            (overload,) = dispatcher.overloads.values()  # a second would have compiled just now
            assert overload.metadata["func_name"] == name
            kernel = _build(overload.ptx)
        # An address becomes its array, so that the emulator checks every access against it.
        parameters = [_current.arrays.get(argument, argument) for argument in arguments]
        outcome = kernel.launch(grid[0], block[0], *parameters, seed=next(_seeds))
        if any(outcome.variables.get("__numba_cuda_mlir_error_code", b"")):
            raise ptx_on_cpu.KernelError("the kernel raised an exception, which a GPU would hide")
        _current.ptx, _current.outcome = overload.ptx, outcome

    return launch


def _note(record, expected, actual):
    outcome = _current.outcome
    record.launches += 1
    record.instructions += int(outcome.instructions[outcome.loads > 0].sum())
    record.loads += int(outcome.loads.sum())
    record.stores += int(outcome.stores.sum())
    record.ptx = _current.ptx
    for ours, theirs in zip(expected, actual, strict=True):
        if ours.dtype == np.float64:
            ulps = abs(ours.view("i8") - theirs.view("i8")).max(initial=0)
            record.worst_ulps = max(record.worst_ulps, int(ulps))
        else:
            record.differing += not np.array_equal(ours, theirs)


@contextlib.contextmanager
def compiler_without_driver(capability=90, native_launcher=False):
    """Let the CUDA compiler work for a compute capability, and launch on the emulator."""

    def compute_capability(as_type=str):
        return divmod(capability, 10) if as_type is tuple else f"sm_{capability}"

    runtime = SimpleNamespace(
        ensure_context=contextlib.nullcontext, get_or_create_context=lambda device: None
    )
    emulator = [
        (descriptor, "LaunchConfiguration", _configure),
        (descriptor.MLIRDispatcher, "_new_kernel_dispatcher", lambda self: self),
    ]
    with contextlib.ExitStack() as stack:
        for owner, name, stand_in in [
            (cuda, "compiled", functools.cache(cuda.compiled.__wrapped__)),
            (tools, "get_gpu_compute_capability", compute_capability),
            (devices, "_runtime", runtime),
            (compiler, "gpus", [contextlib.nullcontext()]),
            *(() if native_launcher else emulator),
        ]:
            stack.enter_context(mock.patch.object(owner, name, stand_in))
        yield


@contextlib.contextmanager
def lowered_for(card):
    """Lower every kernel call as for this card."""
    with mock.patch.object(bridge, "accelerator", return_value=card):
        jax.clear_caches()  # what is already compiled has taken the CPU's branches
        try:
            yield
        finally:
            jax.clear_caches()


@contextlib.contextmanager
def emulated_cuda(capability=90):
    """Run all kernels as PTX, and yield their records by kernel."""
    records = collections.defaultdict(Record)
    real_launcher, real_callback = cuda.launcher, bridge.buffer_callback

    def launcher(signature, device):
        emulated, reference = real_launcher(signature, device), cpu.launcher(signature)
        state = slice(1, 1 + len(signature.state))

        def launch(stream, *buffers):
            arrays = [buffer.__array__() for buffer in buffers]
            expected = [array.copy() for array in arrays]
            _current.arrays = {array.ctypes.data: array for array in arrays if array.size}
            emulated(stream, *map(DeviceBuffer, arrays))
            reference(*expected)
            with _lock:
                _note(records[signature.kernel], expected[state], arrays[state])

        return launch

    def buffer_callback(callback, *arguments, **options):
        on_stream = functools.partial(callback, SimpleNamespace(stream=0))
        return real_callback(lambda _, *buffers: on_stream(*buffers), *arguments, **options)

    with (
        compiler_without_driver(capability),
        mock.patch.object(cuda, "launcher", launcher),
        mock.patch.object(bridge, "buffer_callback", buffer_callback),
        lowered_for(CARD),
    ):
        yield records
