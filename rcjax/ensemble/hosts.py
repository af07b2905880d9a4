"""What the processes of a `jax.distributed` run say to each other.

Messages pass through the coordinator's key-value store, from one host's memory to another's, so no
device holds them. All processes must make the same calls in the same order.
"""

import collections
import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import jax
from jax._src import distributed  # JAX has no public name for its coordinator's client

T = TypeVar("T")

FIRST = 0
_PART_BYTES = 1 << 24
_PATIENCE_MILLISECONDS = 2000  # between looks at the signals

_messages: collections.Counter[str] = collections.Counter()


def is_first() -> bool:
    """Tell whether this is the process that reads, writes and shows progress."""
    return jax.process_index() == FIRST


def _next_name(sender: int, receiver: int) -> str:
    channel = f"rcjax/{sender}/{receiver}"
    _messages[channel] += 1
    return f"{channel}/{_messages[channel]}"


def _put(receiver: int, data: bytes) -> None:
    client: Any = distributed.global_state.client
    client.key_value_set_bytes(_next_name(jax.process_index(), receiver), data)


def _take(sender: int) -> bytes:
    client: Any = distributed.global_state.client
    name = _next_name(sender, jax.process_index())
    while True:  # JAX ends this process if the other one is lost
        try:
            data = client.blocking_key_value_get_bytes(name, _PATIENCE_MILLISECONDS)
        except jax.errors.JaxRuntimeError as error:
            if "DEADLINE_EXCEEDED" not in str(error):
                raise
        else:
            client.key_value_delete(name)
            return data


def _send(receiver: int, value: object) -> None:
    """Send in parts, each when the last was taken. A part that is not full ends the message."""
    message = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    for start in range(0, len(message) + 1, _PART_BYTES):
        if start:
            _take(receiver)
        _put(receiver, b"+" + message[start : start + _PART_BYTES])


def _receive(sender: int) -> Any:
    message = bytearray()
    while True:
        part = memoryview(_take(sender))[1:]
        message += part
        if len(part) < _PART_BYTES:
            return pickle.loads(message)
        _put(sender, b"more")


def gather(value: T) -> Iterator[T]:
    """Yield every process's value on the first, in order of rank, and nothing on the others."""
    if not is_first():
        _send(FIRST, value)
        return
    yield value
    yield from map(_receive, range(1, jax.process_count()))


def scatter(values: Iterable[T]) -> T:
    """Return this process's one of the values, which only the first process looks at."""
    if not is_first():
        return _receive(FIRST)
    remaining = iter(values)
    own = next(remaining)
    for rank in range(1, jax.process_count()):
        _send(rank, next(remaining))
    return own


def broadcast(value: T) -> T:
    """Return the first process's value."""
    return scatter(itertools.repeat(value))


def exchange(value: T) -> list[T]:
    """Return every process's value, in order of rank."""
    return broadcast(list(gather(value)))


def portable(error: Exception) -> Exception:
    """Return the error if another process can rebuild it, or else one with its text."""
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"process {jax.process_index()} failed: {error!r}")


def on_first(action: Callable[[], T]) -> T:
    """Run an action on the first process, and give all of them its outcome, error or value."""
    value: Any = None
    failure = None
    if is_first():
        try:
            value = action()
        except (OSError, ValueError, MemoryError) as error:
            failure = error
    value, failure = broadcast((value, failure))
    if failure is not None:
        raise failure
    return value
