"""The little that the processes of a `jax.distributed` run say to each other."""

import pickle
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def gather(value: Any) -> list[Any]:
    """Return every process's value, in order of rank. All processes must call this together."""
    if jax.process_count() == 1:
        return [value]
    message = np.frombuffer(pickle.dumps(value), np.uint8)
    lengths = _all_rows(np.array([len(message)]))[:, 0]
    size = max(1 << int(lengths.max()).bit_length(), 1024)  # few sizes, so few compilations
    messages = _all_rows(np.pad(message, (0, size - len(message))))
    return [pickle.loads(row[:length]) for row, length in zip(messages, lengths, strict=True)]


def _all_rows(row: np.ndarray) -> np.ndarray:
    # One device speaks for each process, so the processes may have different numbers of them.
    speakers = [jax.local_devices(rank)[0] for rank in range(jax.process_count())]
    mesh = Mesh(np.array(speakers), ("processes",))
    spread, shared = (NamedSharding(mesh, PartitionSpec(axis)) for axis in ("processes", None))
    rows = jax.make_array_from_process_local_data(spread, row[None])
    return np.asarray(jax.jit(_same, out_shardings=shared)(rows))


def _same(rows: jax.Array) -> jax.Array:
    return rows


def on_first(action: Callable[[], Any]) -> Any:
    """Run an action on the first process, and give all of them its outcome, error or value."""
    value = failure = None
    if jax.process_index() == 0:
        try:
            value = action()
        except (OSError, ValueError) as error:
            failure = error
    value, failure = gather((value, failure))[0]
    if failure is not None:
        raise failure
    return value
