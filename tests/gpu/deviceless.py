"""Compiles programs for an H100 without a device, and reads the optimised HLO.

This needs JAX's CUDA plugin but no driver. Without a driver, set JAX_PLATFORMS=cpu to keep the
plugin from looking for one.
"""

import contextlib
import functools
import math
import re
from importlib.util import find_spec
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np
import pytest
from jax._src import compiler, xla_bridge
from jax.experimental import topologies

from rcjax.engines import bridge, cuda

H100_BYTES = 84_942_979_072
_H100 = f"""
gpu_device_info {{
  threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: 2048
  shared_memory_per_block: 49152 shared_memory_per_core: 233472
  shared_memory_per_block_optin: 232448 core_count: 132 fpus_per_core: 128
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 clock_rate_ghz: 1.98
  device_memory_size: {H100_BYTES} cuda_compute_capability {{ major: 9 }}
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
}}
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
"""
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}
_LINE = re.compile(r"\s+(?:ROOT )?%?(\S+) = (\(.*?\)|\S+) ([a-z][\w-]*)\((.*)")

needs_plugin = pytest.mark.skipif(
    not (find_spec("jax_cuda13_plugin") or find_spec("jax_cuda12_plugin")),
    reason="needs JAX's CUDA plugin, though no GPU",
)


class Program(NamedTuple):
    """What a compiled program asks of the card."""

    launches: int  # a loop counts by its trips if XLA knows them, and otherwise once
    open_loops: int  # those whose trips depend on the data
    copied: list[str]  # what loops copy of the values that they carry, such as "u16[4096,2048]"
    bytes: int


def card(memory=H100_BYTES):
    """Return a stand-in with so much memory, of which JAX takes its usual share."""
    statistics = {"bytes_limit": int(0.75 * memory), "bytes_in_use": 0}
    return SimpleNamespace(memory_stats=lambda: statistics)


@functools.cache
def _device():
    jax.devices()  # this registers the plugin
    return topologies.get_topology_desc("h100", "cuda", target_config=_H100, topology="1x1x1")


def on_h100(tree, leading=()):
    """Return the shapes of a pytree on the card, each with these axes in front."""
    sharding = jax.sharding.SingleDeviceSharding(_device().devices[0])

    def abstract(leaf):
        leaf = leaf if hasattr(leaf, "shape") else np.asarray(leaf)
        return jax.ShapeDtypeStruct((*leading, *leaf.shape), leaf.dtype, sharding=sharding)

    return jax.tree.map(abstract, tree)


@contextlib.contextmanager
def _without_device():
    canonical, load = xla_bridge.canonicalize_platform, compiler.backend_compile_and_load

    def load_without_callbacks(client, *rest, **options):
        # A client without a device refuses Python callbacks. The HLO knows them only by number.
        return load(client, *(rest if client.platform == "cpu" else (*rest[:3], ())), **options)

    with contextlib.ExitStack() as stack:
        for owner, name, stand_in in [
            (xla_bridge, "canonicalize_platform", lambda x: "cuda" if x == "gpu" else canonical(x)),
            (compiler, "backend_compile_and_load", load_without_callbacks),
            (bridge, "accelerator", lambda platform: None if platform == "cpu" else card()),
            (cuda, "obstacle", lambda device: None),
            (cuda, "launcher", lambda signature, device: None),
        ]:
            stack.enter_context(mock.patch.object(owner, name, stand_in))
        yield


def compile_for_h100(program, *arguments):
    """Compile a jitted function, whose traced arguments come from `on_h100`."""
    with _without_device():
        compiled = program.lower(*arguments).compile()
    bodies, entry = {}, None
    for line in compiled.as_text().splitlines():
        if header := re.match(r"(ENTRY )?%?(\S+) \(.*\{$", line):
            body = bodies[header[2]] = []
            entry = header[2] if header[1] else entry
        elif found := _LINE.match(line):
            body.append(found.groups())
    open_loops, copied = [], []

    def launches(name, in_loop):
        total, carried = 0, set()
        for own, shape, operation, rest in bodies[name]:
            source = re.match(r"%?([\w.-]*)", rest)[1]
            if operation == "parameter" or (operation in _FREE and source in carried):
                carried.add(own)
            if operation == "while":
                trips = re.search(r'known_trip_count":\{"n":"(\d+)', rest)
                open_loops.append(trips is None)
                inner = launches(re.search(r"body=%?([\w.-]+)", rest)[1], True)
                total += inner * (int(trips[1]) if trips else 1)
            elif operation == "conditional":
                branches = re.search(r"branch_computations=\{(.*?)\}", rest)[1].split(", ")
                total += max(launches(branch.lstrip("%"), in_loop) for branch in branches)
            elif operation not in _FREE:
                total += 1
                operands = re.findall(r"%([\w.-]+)", rest.partition(")")[0])
                if in_loop and "copy" in operation + own and carried.intersection(operands):
                    copied.extend(re.findall(r"\w+\[[\d,]*\]", shape))
        return total

    count, memory = launches(entry, False), compiled.memory_analysis()
    kept = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return Program(count, sum(open_loops), copied, kept + memory.temp_size_in_bytes)


def entries(shape):
    """Return the number of entries in a shape such as "u16[4096,2048]"."""
    return math.prod(map(int, re.findall(r"\d+", shape[shape.index("[") :])))
