"""Calls scalar kernels from inside `jit`, `vmap` and `scan`, in place on JAX's own buffers."""

import functools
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


def call(kernel: Kernel, state: Sequence[Array], inputs: Sequence[Array]) -> list[jax.Array]:
    """Return the state as `kernel(*state, *inputs)` leaves it.

    The kernel is a plain function for one replica. It sees every array flattened to one dimension
    and writes only to the state. It may call other plain functions by their bare names.
    """
    tables = [jnp.reshape(array, (1, np.size(array))) for array in (*state, *inputs)]
    rows = jnp.zeros((1, len(tables)), jnp.int32)
    updated = _batched(kernel, len(state))(rows, *tables)
    return [new.reshape(np.shape(old)) for new, old in zip(updated, state, strict=True)]


@functools.cache
def _batched(kernel: Kernel, written: int) -> Any:
    """Wrap the kernel so that replica i works on row rows[i, k] of table k.

    However `vmap` is nested, an input that replicas share is thereby never copied.
    """

    def callback(context: Any, outputs: Any, rows: Any, *tables: Any) -> None:
        platform = "cpu" if rows.__dlpack_device__()[0] == _DLPACK_CPU else "gpu"
        launch = compilers.launcher(kernel, tuple(table.dtype for table in tables), platform)
        launch(context, rows, *outputs, *tables[written:])

    @jax.custom_batching.custom_vmap
    def apply(rows: jax.Array, *tables: jax.Array) -> list[jax.Array]:
        # Compiling here keeps errors and Ctrl-C out of the callback, which would garble them.
        compilers.launcher(kernel, tuple(table.dtype for table in tables), jax.default_backend())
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
