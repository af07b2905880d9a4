"""What rcjax needs of the process that it runs in."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Iterable

import jax
from jax._src import xla_bridge  # JAX has no public way to ask whether it has started

_GRACE_SECONDS = 2.0

_forked = False
_abandoned: list[threading.Thread] = []


def prepare() -> None:
    """Change the two settings of JAX that rcjax cannot do without, for this process alone."""
    jax.config.update("jax_enable_x64", True)
    if "JAX_ENABLE_PREEMPTION_SERVICE" not in os.environ:
        # That service takes over SIGTERM, and only notes it for whoever may ask.
        jax.config.update("jax_enable_preemption_service", False)
        in_main_thread = threading.current_thread() is threading.main_thread()
        if jax.distributed.is_initialized() and in_main_thread:
            signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)


def _note_fork() -> None:
    global _forked
    _forked = bool(xla_bridge._backends)  # its accessor takes a lock that a lost thread may hold


def abandon(threads: Iterable[threading.Thread]) -> None:
    """Note threads that wait for compiled programs, which cannot be stopped."""
    _abandoned.extend(threads)
    atexit.unregister(_leave)
    atexit.register(_leave)  # last, so that it runs before JAX takes its backends down


def _still_busy() -> bool:
    while _abandoned:
        _abandoned[-1].join(_GRACE_SECONDS)
        if _abandoned[-1].is_alive():
            return True
        _abandoned.pop()
    return False


def _leave() -> None:
    """End at once, since a running program would make Python's own shutdown abort."""
    if _still_busy():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(128 + signal.SIGINT)


def check() -> None:
    """Refuse to work where the result would be garbage, or would never come."""
    if not jax.enable_x64.value:
        raise ValueError('rcjax needs 64-bit mode: call jax.config.update("jax_enable_x64", True)')
    if _abandoned and threading.current_thread() is threading.main_thread() and _still_busy():
        raise RuntimeError(
            "a round of an abandoned run still occupies the device, and cannot be stopped: wait "
            "and try again, or restart Python"
        )
    if _forked:
        raise RuntimeError(
            "this process was forked after JAX had started, and JAX's threads do not survive that: "
            'start processes with multiprocessing.get_context("spawn")'
        )
