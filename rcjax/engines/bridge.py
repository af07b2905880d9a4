"""Calls scalar kernels from inside `jit`, `vmap` and `scan`, in place on JAX's own buffers."""

import ctypes
import functools
import threading
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from .._checks import Array
from . import compilers
from .compilers import Kernel

_DLPACK_CPU = 1
_thread = threading.local()


def call(kernel: Kernel, state: Sequence[Array], inputs: Sequence[Array]) -> list[jax.Array]:
    """Return the state as `kernel(*state, *inputs)` leaves it.

    The kernel is a plain function for one replica. It sees every array flattened to one dimension
    and writes only to the state. It may call other plain functions by their bare names.
    """
    tables = [jnp.reshape(array, (1, np.size(array))) for array in (*state, *inputs)]
    rows = jnp.zeros((1, len(tables)), jnp.int32)
    updated = _batched(kernel, len(state))(rows, *tables)
    return [new.reshape(np.shape(old)) for new, old in zip(updated, state, strict=True)]


def _keep_thread_state() -> None:
    """Stop Python from building and freeing its state for one of XLA's threads at every callback.

    That maps and unmaps memory, which stalls all cores and doubles the cost of short steps.
    """
    if not hasattr(_thread, "kept"):
        ctypes.pythonapi.PyGILState_Ensure()  # the lock is held already, so this only counts a use
        _thread.kept = True


@functools.cache
def _batched(kernel: Kernel, written: int) -> Any:
    """Wrap the kernel so that replica i works on row rows[i, k] of table k.

    However `vmap` is nested, an input that replicas share is thereby never copied.
    """

    @jax.custom_batching.custom_vmap
    def apply(rows: jax.Array, *tables: jax.Array) -> list[jax.Array]:
        dtypes = tuple(table.dtype for table in tables)
        # Compiling here keeps errors and Ctrl-C out of the callback, which would garble them.
        compilers.launcher(kernel, dtypes, jax.default_backend() == "cpu")

        def callback(context: Any, outputs: Any, rows: Any, *tables: Any) -> None:
            _keep_thread_state()
            launch = compilers.launcher(kernel, dtypes, rows.__dlpack_device__()[0] == _DLPACK_CPU)
            launch(context, rows, *outputs, *tables[written:])

        aliases = {k + 1: k for k in range(written)}
        run = buffer_callback(callback, list(tables[:written]), input_output_aliases=aliases)
        return run(rows, *tables)

    @apply.def_vmap
    def apply_mapped(size: int, mapped: Any, rows: jax.Array, *tables: jax.Array) -> Any:
        merged, strides = [], []
        for k, (table, own) in enumerate(zip(tables, mapped[1:], strict=True)):
            count, width = table.shape[-2:]
            separate = own or k < written
            if separate:
                table = jnp.broadcast_to(table, (size, count, width)).reshape(size * count, width)
            merged.append(table)
            strides.append(count * separate)
        offsets = jnp.arange(size, dtype=jnp.int32)[:, None, None] * np.array([[strides]], np.int32)
        updated = apply((offsets + rows[None]).reshape(-1, len(tables)), *merged)
        return [new.reshape(size, len(rows), new.shape[1]) for new in updated], [True] * written

    return apply
