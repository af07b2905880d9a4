"""What rcjax needs of the process that it runs in."""

import os
import signal
import threading

import jax
from jax._src import xla_bridge  # JAX has no public way to ask whether it has started

_forked = False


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


def check() -> None:
    """Refuse to work where the result would be garbage, or would never come."""
    if not jax.enable_x64.value:
        raise ValueError('rcjax needs 64-bit mode: call jax.config.update("jax_enable_x64", True)')
    if _forked:
        raise RuntimeError(
            "this process was forked after JAX had started, and JAX's threads do not survive that: "
            'start processes with multiprocessing.get_context("spawn")'
        )
