"""Ctrl-C and SIGTERM: stop between rounds, and keep the work reachable."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

_PATIENCE_SECONDS = 1.0  # a launcher may pass one Ctrl-C on twice
_partial: list[Any] = [None]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. `partial` is its result so far, marked as partial."""

    def __init__(self, message: str, partial: Any = None) -> None:
        super().__init__(message)
        self.partial = partial


def last_partial() -> Any:
    """Return the result so far of the last run that an interrupt or an error stopped, or None."""
    return _partial[0]


def remember(partial: Any) -> None:
    """Keep a stopped run's result for `last_partial`."""
    _partial[0] = partial


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """Hold Ctrl-C back until the end. HDF5 would swallow it, or be left holding its lock."""
    received: list[int] = []
    try:
        with deferred(terminate_too=False, patience=math.inf) as received:
            yield
    finally:
        if received:
            signal.raise_signal(signal.SIGINT)


@contextlib.contextmanager
def deferred(terminate_too: bool, patience: float | None = None) -> Iterator[list[int]]:
    """Collect signals in a list instead of raising, which inside a round would lose its state.

    A later Ctrl-C does raise, so that a run which hangs can be left.
    """
    received: list[int] = []
    times: list[float] = []

    def collect(number: int, _: object) -> None:
        received.append(number)
        times.append(time.monotonic())
        if number == signal.SIGINT and times[-1] - times[0] > (patience or _PATIENCE_SECONDS):
            raise KeyboardInterrupt

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM)[: 1 + terminate_too]:
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                previous[number] = signal.signal(number, collect)
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
