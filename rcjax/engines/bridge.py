"""Calls scalar kernels from inside `jit`, `vmap` and `scan`, in place on JAX's own buffers.

A call is one JAX primitive, so its form is chosen last of all, for the device that will run it.
Every array becomes a table with a row for each distinct value, and replica i works on row
`rows[i, k]` of table k. However `vmap` is nested, an input that replicas share is never copied.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from .._checks import Array
from . import cpu, cuda
from .source import Kernel, Signature

Plain: TypeAlias = Callable[..., Sequence[jax.Array]]
Tables: TypeAlias = Sequence[jax.Array]


class Scratch(NamedTuple):
    """A flat array that a kernel may use as it likes. It holds garbage at the start."""

    size: int
    dtype: type


class Call(NamedTuple):
    """What stays the same about a call, however it is batched."""

    signature: Signature
    shapes: tuple[tuple[int, ...], ...]  # of one replica's state and inputs
    scratch_sizes: tuple[int, ...]
    parallel: Plain | None

    @property
    def written(self) -> int:
        """The number of arrays in the state."""
        return len(self.signature.state)

    def outputs(self, tables: Tables, threads: int) -> list[jax.ShapeDtypeStruct]:
        """Return the shapes of the state's tables, and of the scratch for so many threads."""
        state = [jax.ShapeDtypeStruct(table.shape, table.dtype) for table in tables[: self.written]]
        scratch = zip(self.scratch_sizes, self.signature.scratch, strict=True)
        rows = min(len(tables[0]), threads)
        return state + [jax.ShapeDtypeStruct((rows, size), dtype) for size, dtype in scratch]

    @property
    def aliases(self) -> dict[int, int]:
        """The output that takes over each operand's memory. The first operand is `rows`."""
        return {k + 1: k for k in range(self.written)}


primitive = Primitive("rcjax_kernel")
primitive.multiple_results = True


def call(
    kernel: Kernel,
    state: Sequence[Array],
    inputs: Sequence[Array],
    scratch: Sequence[Scratch] = (),
    parallel: Plain | None = None,
) -> list[jax.Array]:
    """Return the state as `kernel(*state, *scratch, *inputs)` leaves it.

    The kernel is a plain function for one replica. It sees every array flattened to one dimension
    and writes only to the state and the scratch. It may call other plain functions by their bare
    names. Off the CPU, `parallel(*state, *inputs)` runs in its place if it is given.
    """
    shapes = tuple(np.shape(array) for array in (*state, *inputs))
    tables = [jnp.reshape(array, (1, np.size(array))) for array in (*state, *inputs)]
    dtypes = tuple(table.dtype for table in tables)
    of_scratch = tuple(np.dtype(array.dtype) for array in scratch)
    signature = Signature(kernel, dtypes[: len(state)], of_scratch, dtypes[len(state) :])
    described = Call(signature, shapes, tuple(array.size for array in scratch), parallel)
    updated = primitive.bind(np.zeros((1, len(tables)), np.int32), *tables, call=described)
    return [new.reshape(shape) for new, shape in zip(updated, shapes, strict=False)]


@primitive.def_abstract_eval
def _shapes(rows: object, *tables: object, call: Call) -> Sequence[object]:
    return tables[: call.written]


_compiled_alone = jax.jit(primitive.bind, static_argnames="call")


@primitive.def_impl
def _eagerly(*operands: jax.Array, call: Call) -> Tables:
    with jax.disable_jit(False):
        return _compiled_alone(*operands, call=call)


def _mapped(operands: Tables, axes: Sequence[int | None], call: Call) -> tuple[Tables, list[int]]:
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    rows, tables, strides = operands[0], [], []
    for k, (table, axis) in enumerate(zip(operands[1:], axes[1:], strict=True)):
        if axis is None and k >= call.written:
            tables.append(table)
            strides.append(0)
            continue
        stacked = batching.bdim_at_front(table, axis, size)
        tables.append(jax.lax.collapse(stacked, 0, 2))
        strides.append(stacked.shape[1])
    offsets = jnp.arange(size, dtype=jnp.int32)[:, None, None] * np.array([[strides]], np.int32)
    updated = primitive.bind((offsets + rows[None]).reshape(-1, len(tables)), *tables, call=call)
    return [new.reshape(size, len(rows), new.shape[1]) for new in updated], [0] * call.written


batching.primitive_batchers[primitive] = _mapped


def accelerator(platform: str) -> jax.Device | None:
    """Return a local device of the platform that a program is compiled for, or None for a CPU."""
    return None if platform == "cpu" else jax.local_devices(backend=platform)[0]


def _lower(context: mlir.LoweringRuleContext, *operands: Any, call: Call) -> Any:
    (platform,) = context.platforms or context.module_context.platforms
    device = accelerator(platform)
    form: Callable[..., Tables]
    if device is None:
        form = _on_cpu
    elif call.parallel is not None:
        form = _in_parallel
    elif cuda.obstacle(device) is None:
        form = functools.partial(_on_cuda, device)
    else:
        form = _through_host

    def lowered(rows: jax.Array, *tables: jax.Array) -> Tables:
        return form(call, rows, tables)[: call.written] if len(rows) else tables[: call.written]

    return mlir.lower_fun(lowered, multiple_results=True)(context, *operands)


mlir.register_lowering(primitive, _lower)


def _on_cpu(call: Call, rows: jax.Array, tables: Tables) -> Tables:
    shareable = (
        len(rows) > 1
        and sum(table.size * table.dtype.itemsize for table in tables) >= cpu.SHARED_BYTES
    )
    outputs = call.outputs(tables, cpu.CORES)
    replica_bytes = sum(
        table.shape[1] * table.dtype.itemsize
        for group in (outputs, tables[call.written :])
        for table in group
    )
    name = cpu.target(call.signature, shareable, replica_bytes > cpu.CACHED_BYTES)
    return jax.ffi.ffi_call(name, outputs, input_output_aliases=call.aliases)(rows, *tables)


def _in_parallel(call: Call, rows: jax.Array, tables: Tables) -> Tables:
    assert call.parallel is not None
    replicas, arrays, axes = len(rows), [], []
    for k, (table, shape) in enumerate(zip(tables, call.shapes, strict=True)):
        shared = len(table) == 1 and k >= call.written
        if not shared and len(table) < replicas:  # an input of only some levels of vmap
            table = table[rows[:, k]]
        arrays.append(table.reshape(shape if shared else (replicas, *shape)))
        axes.append(None if shared else 0)
    with jax.numpy_dtype_promotion("standard"):
        updated = jax.vmap(call.parallel, axes)(*arrays)
    return [new.reshape(old.shape) for new, old in zip(updated, tables, strict=False)]


def _on_cuda(device: jax.Device, call: Call, rows: jax.Array, tables: Tables) -> Tables:
    # Compiling here keeps errors and Ctrl-C out of the callback, which would garble them.
    launch = cuda.launcher(call.signature, device)

    def callback(context: Any, outputs: Any, rows: Any, *tables: Any) -> None:
        launch(context.stream, rows, *outputs, *tables[call.written :])

    run = buffer_callback(
        callback, call.outputs(tables, len(rows)), input_output_aliases=call.aliases
    )
    return run(rows, *tables)


def _through_host(call: Call, rows: jax.Array, tables: Tables) -> Tables:
    """Copy the arrays to the host and back, which keeps the cost of a sweep linear."""
    launch, outputs = cpu.launcher(call.signature), call.outputs(tables, cpu.CORES)

    def callback(rows: Array, *tables: Array) -> list[np.ndarray]:
        state = [np.array(table, order="C") for table in tables[: call.written]]
        scratch = [np.empty(array.shape, array.dtype) for array in outputs[call.written :]]
        inputs = map(np.ascontiguousarray, tables[call.written :])
        launch(np.ascontiguousarray(rows), *state, *scratch, *inputs)
        return state

    return jax.pure_callback(callback, outputs[: call.written], rows, *tables)
