"""The job that runs any Markov chain, and records one draw after each sweep past the burn-in."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from ... import _checks, _random
from ..._pytree import Tree, pytree, static
from ...dynamics import protocol
from ..job import Cost, Draw, Job, Report, Run
from . import heads
from .heads import HEAD, HEAD_DIM

BURN_IN = 200  # the default, in sweeps of a dynamics that is not known to be slower
_START_COUNTER = -1  # which no sweep has


class Chain(Protocol):
    """One Markov chain with its observables, as a pytree with pure methods."""

    @property
    def dynamics(self) -> object:
        """What moves the state, and may know the `essentials` of it."""

    def start(self, key: jax.Array, which: jax.Array) -> Tree:
        """Return the first state, a pytree of plain arrays. `which` indexes the starts."""

    def sweep(self, key: jax.Array, state: Tree) -> tuple[Tree, dict[str, jax.Array]]:
        """Return the next state, with the same shapes and dtypes, and the values to record."""


class Witness(NamedTuple):
    """The observable that is recorded from the first sweep on, to show how the start fades."""

    name: str
    most: int  # a bound on its values, which are whole numbers


class _Progress(NamedTuple):
    chain: Tree
    sweeps: jax.Array
    head: jax.Array  # the witness after each of the first sweeps


@pytree
class _Recording(Job):
    chain: Chain
    num_starts: np.int64
    witness: str = static()
    head: jax.ShapeDtypeStruct = static()

    def start(self, key: jax.Array, index: jax.Array) -> _Progress:
        first = self.chain.start(_random.fold(key, _START_COUNTER), index % self.num_starts)
        return _Progress(first, jnp.int64(0), jnp.zeros_like(self.head))

    def step(self, key: jax.Array, state: _Progress, until: jax.Array) -> tuple[_Progress, Draw]:
        swept, values = self.chain.sweep(_random.fold(key, state.sweeps), state.chain)
        head = state.head
        if len(head):
            place = jnp.minimum(state.sweeps, len(head))
            head = head.at[place].set(values[self.witness].astype(head.dtype), mode="drop")
        return _Progress(swept, state.sweeps + 1, head), values

    def report(self, state: _Progress) -> Report:
        # No chain ever has its final answer, so a saved run can always be given more draws.
        return Report(jnp.bool_(False), state.sweeps, {HEAD: state.head})

    def essentials(self, state: _Progress) -> _Progress:
        return state._replace(chain=protocol.essentials(self.chain.dynamics, state.chain))

    def rebuild(self, first: _Progress, essentials: _Progress) -> _Progress:
        chain = protocol.rebuild(self.chain.dynamics, first.chain, essentials.chain)
        return essentials._replace(chain=chain)


def recording(
    kind: str,
    chain: Chain,
    cost: Cost,
    parameters: Mapping[str, object],
    *,
    starts: Sequence[str],
    chains: int,
    draws: int,
    burn_in: int,
    witness: Witness,
    dims: Mapping[str, tuple[str, ...]],
    notes: Mapping[str, object],
    opaque: bool = False,
    portable: bool = True,
) -> Run:
    """Return the run that records `draws` draws of each chain, and check the three counts.

    Args:
        kind: names the job in saved files.
        chain: the Markov chain.
        cost: what one sweep and one observation cost.
        parameters: all that determines the draws, except `starts` and `burn_in`.
        starts: the names of the starts. Chain i takes number i modulo their count, however many
            chains there are, and the coordinate `start` names it.
        chains: the number of chains.
        draws: the draws of each. Draw 0 is the state after `burn_in + 1` sweeps.
        burn_in: the sweeps to discard. A default must not depend on `draws`, or a saved run could
            not be extended.
        witness: the observable to keep from the first sweeps of the burn-in.
        dims, notes, opaque, portable: as for `Run`.
    """
    chains = _checks.integer("chains", chains, 1, 2**40)
    draws = _checks.integer("draws", draws, 1, 2**40)
    burn_in = _checks.integer("burn_in", burn_in, 0, 2**60)
    dtype = np.int32 if witness.most <= np.iinfo(np.int32).max else np.int64
    head = jax.ShapeDtypeStruct((heads.length(burn_in),), dtype)
    return Run(
        kind,
        _Recording(chain, np.int64(len(starts)), witness.name, head),
        cost,
        chains,
        burn_in + draws,
        {**parameters, "starts": ", ".join(starts), "burn_in": burn_in},
        present=present,
        draws=draws,
        dims={**dims, HEAD: (HEAD_DIM,)},
        notes={**notes, "burn_in_witness": witness.name},
        opaque=opaque,
        portable=portable,
    )


def present(dataset: xr.Dataset) -> xr.Dataset:
    """Return the draws, with each chain's start as a coordinate.

    A partial run is cut after the last draw that any chain has reached. Its coordinate `recorded`
    counts each chain's draws, and the values beyond them are NaN.
    """
    starts, elapsed = np.array(dataset.attrs["starts"].split(", ")), dataset.elapsed.values
    dataset = heads.as_attribute(dataset.drop_vars(["finished", "elapsed"]))
    dataset = dataset.assign_coords(start=("chain", starts[dataset.chain.values % len(starts)]))
    if not dataset.attrs["partial"]:
        return dataset
    discarded = dataset.attrs["budget"] - dataset.sizes["draw"]
    recorded = np.maximum(elapsed - discarded, 0)
    return dataset.isel(draw=slice(recorded.max())).assign_coords(recorded=("chain", recorded))
