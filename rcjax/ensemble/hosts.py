"""The little that the processes of a `jax.distributed` run say to each other."""

import pickle
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils


def gather(value: Any) -> list[Any]:
    """Return every process's value, in order of rank. All processes must call this together."""
    if jax.process_count() == 1:
        return [value]
    message = np.frombuffer(pickle.dumps(value), np.uint8)
    lengths = multihost_utils.process_allgather(np.int64(len(message)))
    size = max(1 << int(lengths.max()).bit_length(), 1024)  # few sizes, so few compilations
    messages = multihost_utils.process_allgather(np.pad(message, (0, size - len(message))))
    return [pickle.loads(row[:length]) for row, length in zip(messages, lengths, strict=True)]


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
