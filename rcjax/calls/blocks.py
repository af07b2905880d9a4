"""Coupling times of the two-block dynamics on a tree."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import _checks, _random
from .._pytree import pytree
from ..dynamics.blocks import BlockPair, TwoBlockCoupling
from ..ensemble import driver
from ..ensemble.job import Cost, Job, Report, Run
from ..model import RandomCluster
from ..results.coupling import CouplingTimes


@pytree
class _Job(Job):
    coupling: TwoBlockCoupling

    def start(self, key: jax.Array, given: Any) -> BlockPair:
        return jax.tree.map(jnp.asarray, self.coupling.init())

    def step(self, key: jax.Array, state: BlockPair, until: jax.Array) -> tuple[BlockPair, None]:
        stays = state.coalesced | (state.steps >= until)
        moved = self.coupling.step(key, state)
        return jax.tree.map(lambda old, new: jnp.where(stays, old, new), state, moved), None

    def report(self, state: BlockPair) -> Report:
        values = {"times": jnp.asarray(state.time), "coalesced": jnp.asarray(state.coalesced)}
        return Report(values["coalesced"], values["times"], values)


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
        _Job(coupling),
        Cost(nanoseconds=200 * n, scratch_bytes=160 * n),
        _checks.integer("pairs", pairs, 1),
        _checks.integer("max_steps", max_steps, 1),
        model.to_parameters() | {"blocks": np.array([1, 2], np.int8) @ coupling.chain.blocks},
        present=CouplingTimes,
        replica_dim="pair",
        notes={"unit": "block updates"},
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)
