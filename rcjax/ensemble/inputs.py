"""A replica's own input, which a user's function makes on the host."""

import jax
import numpy as np

from .. import _random
from .._pytree import Tree
from . import store
from .job import Run

UNKNOWN = 0  # as a digest
_DIGITS = 15  # hexadecimal ones, which fit in an int64


@jax.jit
def key_of(key: jax.Array, replica: int) -> jax.Array:
    """Return the key from which a replica's input is made."""
    return _random.fold(key, -2 - replica)  # counters that no replica's chain uses


def _made(run: Run, key: jax.Array, replica: int) -> tuple[Tree, int]:
    assert run.supply is not None
    made = run.supply(key_of(key, int(replica)), int(replica))
    return made, 1 + int(store.digest(*jax.tree.leaves(made))[:_DIGITS], 16)


def of_replica(run: Run, key: jax.Array, replica: int) -> tuple[Tree, int]:
    """Return what `Job.start` is given for a replica, and a digest of its own input."""
    if run.supply is None:
        return np.int64(replica), UNKNOWN
    made, digest = _made(run, key, replica)
    return run.prepare(made), digest


def first_changed(run: Run, key: jax.Array, digests: np.ndarray) -> int | None:
    """Return the first replica whose input is known to have been another."""
    known = np.flatnonzero(digests != UNKNOWN).tolist()
    return next((k for k in known if _made(run, key, k)[1] != digests[k]), None)
