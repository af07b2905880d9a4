"""Coupling times of the two-block dynamics on a tree."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from .. import _checks, _random
from .._pytree import pytree
from ..dynamics.blocks import BlockPair, TwoBlockCoupling
from ..ensemble import driver
from ..ensemble.job import Cost, Run
from ..ensemble.jobs.passage import Passage, Until
from ..model import RandomCluster
from ..results.coupling import CouplingTimes

_SCRATCH_BYTES_PER_VERTEX = 160


@pytree
class _UntilMet(Until[BlockPair]):
    def step_key(self, key: jax.Array, steps: jax.Array) -> jax.Array:
        """Return the pair's own key: its step folds in the clock, and saved runs rely on that."""
        return jax.random.clone(key)


def _has_met(pair: BlockPair) -> jax.Array:
    return jnp.asarray(pair.coalesced)


def block_coupling_times(
    key: _random.Key,
    model: RandomCluster,
    pairs: int,
    max_steps: int = 1000,
    *,
    top: int | None = None,
    overlap: int | None = None,
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> CouplingTimes:
    """Count the block updates until the all-open and the all-closed chain meet, for many pairs.

    Args:
        key: a JAX key or an integer seed.
        model: on a tree with at most one wired class, with q ≥ 1.
        pairs: the number of independent pairs.
        max_steps: the block updates after which a pair is censored.
        top: the number of levels in the upper block alone, as for `TwoBlock`.
        overlap: the number of levels in both blocks.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many pairs run at once; by default what suits the device.
    """
    kind = "block coupling times"
    driver.check_concrete(kind, model)
    coupling = TwoBlockCoupling(model, top=top, overlap=overlap)
    n = model.graph.num_vertices
    spec = Run(
        kind,
        Passage(_UntilMet(coupling, coupling.init(), Partial(_has_met)), "coalesced"),
        Cost(2 * coupling.chain.nanoseconds, _SCRATCH_BYTES_PER_VERTEX * n),
        _checks.integer("pairs", pairs, 1),
        _checks.integer("max_steps", max_steps, 1),
        model.to_parameters() | {"blocks": np.array([1, 2], np.int8) @ coupling.chain.blocks},
        present=CouplingTimes,
        replica_dim="pair",
        notes={"unit": "block updates"},
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)
