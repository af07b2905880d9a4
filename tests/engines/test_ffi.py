"""The machine code that XLA calls: its view of XLA's structures, and its sharing of replicas."""

import shutil
import subprocess

import jax
import numpy as np
import pytest

from rcjax.engines import bridge, cpu, ffi

PLACES = {
    "EXTENSION": "XLA_FFI_CallFrame, extension_start",
    "API": "XLA_FFI_CallFrame, api",
    "CONTEXT": "XLA_FFI_CallFrame, ctx",
    "OPERANDS": "XLA_FFI_CallFrame, args.args",
    "RESULTS": "XLA_FFI_CallFrame, rets.rets",
    "DATA": "XLA_FFI_Buffer, data",
    "DIMS": "XLA_FFI_Buffer, dims",
    "KIND": "XLA_FFI_Metadata_Extension, extension_base.type",
    "METADATA": "XLA_FFI_Metadata_Extension, metadata",
    "VERSION": "XLA_FFI_Metadata, api_version.major_version",
    "SCHEDULE": "XLA_FFI_Api, XLA_FFI_ThreadPool_Schedule",
    "_CONTEXT": "XLA_FFI_ThreadPool_Schedule_Args, ctx",
    "_TASK": "XLA_FFI_ThreadPool_Schedule_Args, task",
    "_SELF": "XLA_FFI_ThreadPool_Schedule_Args, data",
}


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler to read XLA's header")
def test_places_are_those_of_the_installed_header():
    lines = ['#include "xla/ffi/api/c_api.h"']
    for name, member in PLACES.items():
        lines.append(f'static_assert(offsetof({member}) == 8 * {getattr(ffi, name)}, "{name}");')
    command = ["g++", "-fsyntax-only", "-w", "-I", jax.ffi.include_dir(), "-xc++", "-"]
    done = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True)
    assert done.returncode == 0, done.stderr


def add_through_scratch(total, spare, addend):
    for k in range(len(total)):
        spare[k] = total[k] + addend[k]
    for k in range(len(total)):
        total[k] = spare[k]


@pytest.mark.parametrize("replicas", [0, 1, 2, 3, 100, 5001])
def test_threads_run_every_replica_once_with_scratch_of_their_own(replicas):
    width = cpu.SHARED_BYTES // max(8 * replicas, 1) + 50
    addend, scratch = np.arange(width), [bridge.Scratch(width, np.int64)]

    def add(_, total):
        return bridge.call(add_through_scratch, [total], [addend], scratch)[0]

    start = np.arange(replicas * width).reshape(replicas, width)
    found = jax.vmap(lambda total: jax.lax.fori_loop(0, 200, add, total))(start)
    np.testing.assert_array_equal(found, start + 200 * addend)
