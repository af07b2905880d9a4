"""XLA's foreign function interface, spoken in machine code so that no call takes Python's lock.

An entry is a C function `entry(frame, first, last, thread)` that runs some of a call's replicas.
A handler shares them out among the threads of XLA's own pool.
"""

import ctypes
import functools
import mmap
import os
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core.ccallback import CFunc

from .source import Function, keep_on_disk

# Places in the structures of XLA's c_api.h, counted in words of 64 bits.
EXTENSION, API, CONTEXT, OPERANDS, RESULTS = 1, 2, 3, 9, 14  # in a call frame
DATA, DIMS = 3, 5  # in a buffer
KIND, METADATA = 1, 3  # in an extension
VERSION = 3  # in the metadata
SCHEDULE = 17  # in the API
_METADATA_KIND = 1
_API_MAJOR, _API_MINOR = 0, 1

# The words that a call's threads share. The first five are the arguments of XLA's Schedule. A
# helper may start after the call has ended, so the last user frees them.
_SIZE, _, _CONTEXT, _TASK, _SELF, _USERS, _THREADS, _TAKEN, _DONE = range(9)
_FRAME, _ENTRY, _REPLICAS, _PIECE, _WORDS = range(9, 14)
_PIECES_PER_THREAD = 16

_OPTIONS = {"_nrt": False, "error_model": "numpy"}
inlined = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)

_WORD = ir.IntType(64)
_calloc = numba.types.ExternalFunction("calloc", numba.int64(numba.int64, numba.int64))
_free = numba.types.ExternalFunction("free", numba.void(numba.int64))
_pause = numba.types.ExternalFunction(
    "SwitchToThread" if os.name == "nt" else "sched_yield", numba.int32()
)
_advise = numba.types.ExternalFunction("madvise", numba.int32(*[numba.int64] * 3))
_PAGE, _LARGE_PAGE, _USE_LARGE_PAGES = mmap.PAGESIZE, 1 << 21, 14
_alive: list[object] = []  # machine code that XLA holds pointers to


def _call_address(build: ir.IRBuilder, address: ir.Value, *arguments: ir.Value) -> ir.Value:
    function = ir.FunctionType(_WORD, [_WORD] * len(arguments))
    return build.call(build.inttoptr(address, function.as_pointer()), arguments)


@numba.extending.intrinsic
def array(_: object, address: object, length: object, dtype: Any) -> tuple[object, Function]:
    """Return the flat array at an address. Numba's own `carray` needs reference counts."""

    def emit(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        made = context.make_array(signature.return_type)(context, build)
        data, size = build.inttoptr(arguments[0], made.data.type), _WORD(dtype.dtype.bitwidth // 8)
        context.populate_array(
            made, data=data, shape=[arguments[1]], strides=[size], itemsize=size, meminfo=None
        )
        return made._getvalue()

    return dtype.dtype[::1](numba.int64, numba.int64, dtype), emit


@numba.extending.intrinsic
def prefetch(_: object, entries: Any, index: object) -> tuple[object, Function]:
    """Do what `kernels.scalars.prefetch` promises."""

    def emit(context: Any, build: ir.IRBuilder, signature: object, arguments: Any) -> None:
        first = context.make_array(entries)(context, build, arguments[0]).data
        place = build.bitcast(build.gep(first, [arguments[1]]), numba.core.cgutils.voidptr_t)
        to_read_in_every_cache = [ir.IntType(32)(option) for option in (0, 3, 1)]
        operands = [place, *to_read_in_every_cache]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        build.call(build.module.declare_intrinsic("llvm.prefetch", fnty=kind), operands)

    return numba.void(entries, numba.int64), emit


@numba.extending.intrinsic
def _fetch_and_add(_: object, address: object, amount: object) -> tuple[object, Function]:
    def emit(context: object, build: ir.IRBuilder, signature: object, arguments: Any) -> ir.Value:
        place = build.inttoptr(arguments[0], _WORD.as_pointer())
        return build.atomic_rmw("add", place, arguments[1], "seq_cst")

    return numba.int64(numba.int64, numba.int64), emit


@numba.extending.intrinsic
def _call(_: object, address: object, arguments: Any) -> tuple[object, Function]:
    def emit(context: object, build: ir.IRBuilder, signature: object, given: Any) -> ir.Value:
        return _call_address(build, given[0], *numba.core.cgutils.unpack_tuple(build, given[1]))

    return numba.int64(numba.int64, numba.types.UniTuple(numba.int64, len(arguments))), emit


@inlined
def word(address: int, place: int) -> int:
    """Read a word of a structure."""
    return array(address, place + 1, np.int64)[place]


@inlined
def table(buffer: int) -> tuple[int, int, int]:
    """Return the address, the rows and the width of one of XLA's two-dimensional buffers."""
    dims = word(buffer, DIMS)
    return word(buffer, DATA), word(dims, 0), word(dims, 1)


@inlined
def in_large_pages(buffer: int, itemsize: int) -> None:
    """Ask Linux to back a large buffer with large pages, as NumPy does for its arrays.

    XLA allocates scratch anew for every round, and faulting it in by small pages is slow.
    """
    start, rows, width = table(buffer)
    size = rows * width * itemsize
    if size >= _LARGE_PAGE:
        _advise(start - start % _PAGE, size, _USE_LARGE_PAGES)


@inlined
def _work(shared: int) -> None:
    """Take pieces of the call until none is left."""
    thread = _fetch_and_add(shared + 8 * _THREADS, 1)
    replicas, piece = word(shared, _REPLICAS), word(shared, _PIECE)
    first = _fetch_and_add(shared + 8 * _TAKEN, piece)
    while first < replicas:
        last = min(first + piece, replicas)
        _call(word(shared, _ENTRY), (word(shared, _FRAME), first, last, thread))
        _fetch_and_add(shared + 8 * _DONE, last - first)
        first = _fetch_and_add(shared + 8 * _TAKEN, piece)


@inlined
def _leave(shared: int) -> None:
    if _fetch_and_add(shared + 8 * _USERS, -1) == 1:
        _free(shared)


def _help(shared: int) -> int:
    _work(shared)
    _leave(shared)
    return 0


def _handle(frame: int, entry: int, task: int, spare_cores: int) -> int:
    """Answer XLA's question about the interface's version, or else run the call."""
    extension = word(frame, EXTENSION)
    if extension and word(extension, KIND) & 0xFFFFFFFF == _METADATA_KIND:
        version = array(word(extension, METADATA) + 8 * VERSION, 2, np.int32)
        version[0], version[1] = _API_MAJOR, _API_MINOR
        return 0
    replicas = table(word(word(frame, OPERANDS), 0))[1]
    helpers = min(word(spare_cores, 0), replicas - 1)
    shared = _calloc(_WORDS, 8) if helpers > 0 else 0
    if not shared:
        _call(entry, (frame, np.int64(0), replicas, np.int64(0)))
        return 0

    words = array(shared, _WORDS, np.int64)
    words[_SIZE], words[_CONTEXT] = 8 * (_SELF + 1), word(frame, CONTEXT)
    words[_TASK], words[_SELF], words[_USERS] = task, shared, 1 + helpers
    words[_FRAME], words[_ENTRY], words[_REPLICAS] = frame, entry, replicas
    words[_PIECE] = max(replicas // (_PIECES_PER_THREAD * (1 + helpers)), 1)
    for _ in range(helpers):
        if _call(word(word(frame, API), SCHEDULE), (shared,)):  # an error: there is no pool
            _leave(shared)
    _work(shared)
    while _fetch_and_add(shared + 8 * _DONE, 0) < replicas:
        _pause()
    _leave(shared)
    return 0


@functools.cache
def compiled(function: Function) -> int:
    """Return the address of a function of 64-bit integers, compiled or read from the disk cache."""
    signature = (numba.int64,) * function.__code__.co_argcount, numba.int64
    native = CFunc(function, signature, locals={}, options=_OPTIONS)
    keep_on_disk(native)
    native.compile()
    _alive.append(native)
    return native.address


def handler(entry: int, spare_cores: ctypes.c_int64) -> int:
    """Return the address of the handler for an entry. Each call reads `spare_cores` anew.

    This binds addresses of the running process, so it cannot be part of the cached code.
    """
    module = ir.Module()
    bound = ir.Function(module, ir.FunctionType(_WORD, [_WORD]), "handler")
    build = ir.IRBuilder(bound.append_basic_block())
    constants = map(_WORD, (entry, compiled(_help), ctypes.addressof(spare_cores)))
    build.ret(_call_address(build, _WORD(compiled(_handle)), *bound.args, *constants))

    machine = binding.Target.from_default_triple().create_target_machine(jit=True)
    compiler = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    compiler.finalize_object()
    _alive.append(compiler)
    return compiler.get_function_address("handler")
