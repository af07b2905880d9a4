"""The job that runs any Markov chain, and records draws at equal distances past the burn-in."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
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
_START_COUNTER = -1  # which no step has


class Chain(Protocol):
    """One Markov chain with its observables, as a pytree with pure methods."""

    @property
    def dynamics(self) -> object:
        """What moves the state, and may know the `essentials` of it."""

    def start(self, key: jax.Array, which: jax.Array) -> Tree:
        """Return the first state, a pytree of plain arrays. `which` indexes the starts."""

    def draw(self, key: jax.Array, state: Tree) -> tuple[Tree, dict[str, jax.Array]]:
        """Return the next state, with the same shapes and dtypes, and the values to record."""

    def skip(self, key: jax.Array, state: Tree) -> tuple[Tree, jax.Array]:
        """Return the state that `draw` does, and of the values only the witness."""


class Witness(NamedTuple):
    """The observable that is recorded from the first sweep on, to show how the start fades."""

    name: str
    most: int  # a bound on its values, which are whole numbers


class _Progress(NamedTuple):
    state: Tree
    steps: jax.Array  # of the chain
    head: jax.Array  # the witness after each of the first sweeps
    own: Chain | None  # if the replica has a model of its own


@pytree
class _Recording(Job):
    """The driver's unit of time is the distance between two draws."""

    chain: Chain
    num_starts: np.int64
    step_in_sweeps: np.float64
    steps_per_draw: int = static()
    lead: int = static()  # the steps of the burn-in that fill no whole unit, and so come first
    witness: str = static()
    head: jax.ShapeDtypeStruct = static()

    def start(self, key: jax.Array, given: jax.Array | Chain) -> _Progress:
        if isinstance(given, jax.Array):
            own, which = None, given % self.num_starts
        else:
            own, which = given, jnp.int64(0)
        first = (own or self.chain).start(_random.fold(key, _START_COUNTER), which)
        progress = _Progress(first, jnp.int64(0), jnp.zeros_like(self.head), own)
        return self._skipped(key, progress, self.lead)

    def step(self, key: jax.Array, state: _Progress, until: jax.Array) -> tuple[_Progress, Draw]:
        state = self._skipped(key, state, self.steps_per_draw - 1)
        moved, values = self._chain_of(state).draw(_random.fold(key, state.steps), state.state)
        return self._after(state, moved, values[self.witness]), values

    def _chain_of(self, progress: _Progress) -> Chain:
        return progress.own or self.chain

    def _skipped(self, key: jax.Array, progress: _Progress, steps: int) -> _Progress:
        def skip(_: int, old: _Progress) -> _Progress:
            moved, witness = self._chain_of(old).skip(_random.fold(key, old.steps), old.state)
            return self._after(old, moved, witness)

        return jax.lax.fori_loop(0, steps, skip, progress) if steps else progress

    def _after(self, old: _Progress, state: Tree, witness: jax.Array) -> _Progress:
        steps, head = old.steps + 1, old.head
        if len(head):
            # Of several steps within one sweep, the last overwrites the others.
            sweep = jnp.ceil(steps.astype(jnp.float64) * self.step_in_sweeps) - 1
            place = jnp.minimum(sweep, len(head)).astype(jnp.int32)
            head = head.at[place].set(witness.astype(head.dtype), mode="drop")
        return _Progress(state, steps, head, old.own)

    def report(self, state: _Progress) -> Report:
        # No chain ever has its final answer, so a saved run can always be given more draws.
        return Report(jnp.bool_(False), state.steps // self.steps_per_draw, {HEAD: state.head})

    def essentials(self, state: _Progress) -> _Progress:
        kept = protocol.essentials(self._chain_of(state).dynamics, state.state)
        return state._replace(state=kept, own=None)

    def rebuild(self, first: _Progress, essentials: _Progress) -> _Progress:
        state = protocol.rebuild(self._chain_of(first).dynamics, first.state, essentials.state)
        return essentials._replace(state=state, own=first.own)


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
    every: Fraction,
    witness: Witness,
    dims: Mapping[str, tuple[str, ...]],
    notes: Mapping[str, object],
    opaque: bool = False,
    portable: bool = True,
) -> Run:
    """Return the run that records `draws` draws of each chain, and check the three counts.

    If the run is given a `supply`, its `prepare` must return the replica's own `Chain`, which has
    that replica's start alone.

    Args:
        kind: names the job in saved files.
        chain: the Markov chain.
        cost: what one step and one observation cost.
        parameters: all that determines the draws, except `starts`, `burn_in` and `every`.
        starts: the names of the starts. Chain i takes number i modulo their count, however many
            chains there are, and the coordinate `start` names it.
        chains: the number of chains.
        draws: the draws of each. Draw 0 is the state after `burn_in + every` sweeps.
        burn_in: the sweeps to discard. A default must not depend on `draws`, or a saved run could
            not be extended.
        every: the sweeps from one draw to the next. If it is less than 1, it must be the length of
            the chain's step, and otherwise a step must be a sweep.
        witness: the observable to keep from the first sweeps of the burn-in.
        dims, notes, opaque, portable: as for `Run`.
    """
    chains = _checks.integer("chains", chains, 1, 2**40)
    draws = _checks.integer("draws", draws, 1, 2**40)
    burn_in = _checks.integer("burn_in", burn_in, 0, 2**60)
    dtype = np.int32 if witness.most <= np.iinfo(np.int32).max else np.int64
    head = jax.ShapeDtypeStruct((heads.length(burn_in),), dtype)
    step, steps_per_draw = min(every, Fraction(1)), math.ceil(every)
    discarded, lead = divmod(math.ceil(burn_in / step), steps_per_draw)
    job = _Recording(
        chain, np.int64(len(starts)), np.float64(step), steps_per_draw, lead, witness.name, head
    )
    names = ", ".join(starts if len(set(starts)) > 1 else starts[:1])
    identity = {**parameters, "starts": names, "burn_in": burn_in}
    if every != 1:
        # A call with every=1 lacks that attribute, so the name must tell it that a file differs.
        identity["dynamics"] = f"{identity['dynamics']} (every {float(every):.6g} sweeps)"
        identity["every"] = int(every) if every > 1 else float(every)
    return Run(
        kind,
        job,
        cost._replace(nanoseconds=cost.nanoseconds * steps_per_draw),
        chains,
        _checks.integer("burn_in / every + draws", discarded + draws),
        identity,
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
