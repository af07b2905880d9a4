"""Launches one kernel through the compiler's native launcher, and prints what the driver is asked.

The driver is a mock that is loaded under the real one's name, so this needs a process of its own.
"""

import ctypes
import json
import subprocess
import sys
import tempfile
from ctypes import POINTER, c_char_p, c_int, c_uint, c_uint64, c_void_p
from pathlib import Path

import numpy as np

SHIM = """
void *(*find)(const char *);
int cuGetProcAddress_v2(const char *name, void **function) { *function = find(name); return 0; }
"""
calls, launches, functions = [], [], []


def answer(name, *words):
    calls.append(name)
    if name in ("cuCtxGetCurrent", "cuLibraryLoadData", "cuLibraryGetKernel", "cuLibraryGetModule"):
        c_uint64.from_address(words[0]).value = 0x1000
    if name == "cuModuleGetGlobal":
        c_uint64.from_address(words[0]).value, c_uint64.from_address(words[1]).value = 0x2000, 4
    if name == "cuMemcpyDtoH":
        ctypes.memset(words[0], 0, words[2])
    return 0


def launch_kernel(function, blocks, _y, _z, threads, _ty, _tz, shared, stream, parameters, extra):
    calls.append("cuLaunchKernel")
    values = [parameters[k][0] for k in range(3 + 2 * len(TABLES))]
    launches.append({"blocks": blocks, "stream": stream, "parameters": values})
    return 0


@ctypes.CFUNCTYPE(c_void_p, c_char_p)
def find(name):
    name = name.decode()
    if name == "cuLaunchKernel":
        types = c_void_p, *[c_uint] * 7, c_void_p, POINTER(POINTER(c_uint64)), c_void_p
        functions.append(ctypes.CFUNCTYPE(c_int, *types)(launch_kernel))
    else:
        functions.append(ctypes.CFUNCTYPE(c_int, *[c_uint64] * 3)(lambda *w: answer(name, *w)))
    return ctypes.cast(functions[-1], c_void_p).value


with tempfile.TemporaryDirectory() as folder:
    library = Path(folder, "libcuda.so.1")
    command = ["gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", library]
    subprocess.run(command, input=SHIM, text=True, check=True)
    c_void_p.in_dll(ctypes.CDLL(library), "find").value = ctypes.cast(find, c_void_p).value

sys.path.insert(0, str(Path(__file__).parent.parent))
from gpu import emulation  # noqa: E402

from rcjax.engines import cuda  # noqa: E402
from rcjax.engines.kernels import tree_pair  # noqa: E402
from rcjax.engines.source import Signature  # noqa: E402

DTYPES = tuple(map(np.dtype, ("u2", "i8", "u4", "u1", "u4", "i8")))
TABLES = [np.zeros((3, 5 + k), dtype) for k, dtype in enumerate(DTYPES)]
rows = np.zeros((3, len(TABLES)), np.int32)
with emulation.compiler_without_driver(native_launcher=True):
    signature = Signature(tree_pair.replay_narrow, DTYPES[:2], (), DTYPES[2:])
    launch = cuda.launcher(signature, emulation.CARD)
    for _ in range(2):
        calls.clear()
        launch(2**40 + 7, *map(emulation.DeviceBuffer, (rows, *TABLES)))
arrays = [number for table in TABLES for number in (table.ctypes.data, table.shape[1])]
expected = {"blocks": 128, "stream": 2**40 + 7, "parameters": [32, 3, rows.ctypes.data, *arrays]}
print(json.dumps({"calls": calls, "launches": launches, "expected": expected}))
