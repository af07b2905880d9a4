"""The job that runs any Markov chain, and records one draw after each sweep past the burn-in."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from ... import _checks, _random
from ..._pytree import pytree
from ..job import Cost, Draw, Job, Report, Run


class Chain(Protocol):
    """One Markov chain, as a pytree with pure methods. Every call gets a fresh key."""

    def start(self, key: jax.Array, which: jax.Array) -> Any:
        """Return the first state, a pytree of plain arrays. `which` indexes the starts."""

    def sweep(self, key: jax.Array, state: Any) -> Any:
        """Return the state at the next draw, with the same shapes and dtypes."""

    def observe(self, state: Any) -> dict[str, jax.Array]:
        """Return the values to record."""


class _State(NamedTuple):
    chain: Any
    sweeps: jax.Array


@pytree
class _Job(Job):
    chain: Chain
    num_starts: np.int64
    burn_in: np.int64

    def start(self, key: jax.Array, index: jax.Array) -> _State:
        first = self.chain.start(_random.fold(key, -1), index % self.num_starts)
        return _State(first, jnp.int64(0))

    def step(self, key: jax.Array, state: _State, until: jax.Array) -> tuple[_State, Draw]:
        due = state.sweeps < until
        swept = self.chain.sweep(_random.fold(key, state.sweeps), state.chain)
        draw = Draw(jnp.where(due, state.sweeps - self.burn_in, -1), self.chain.observe(swept))
        kept = jax.tree.map(lambda new, old: jnp.where(due, new, old), swept, state.chain)
        return _State(kept, state.sweeps + due), draw

    def report(self, state: _State) -> Report:
        # No chain ever has its final answer, so a saved run can always be given more draws.
        return Report(jnp.bool_(False), state.sweeps, {})


def recording(
    kind: str,
    chain: Chain,
    cost: Cost,
    parameters: Mapping[str, Any],
    *,
    starts: Sequence[str],
    chains: int,
    draws: int,
    burn_in: int,
    **labels: Any,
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
        labels: `dims`, `coords` and `notes`, as for `Run`.
    """
    chains = _checks.integer("chains", chains, 1, 2**40)
    draws = _checks.integer("draws", draws, 1, 2**40)
    burn_in = _checks.integer("burn_in", burn_in, 0, 2**60)
    return Run(
        kind,
        _Job(chain, np.int64(len(starts)), np.int64(burn_in)),
        cost,
        chains,
        burn_in + draws,
        {**parameters, "starts": ", ".join(starts), "burn_in": burn_in},
        present=present,
        draws=draws,
        **labels,
    )


def present(dataset: xr.Dataset) -> xr.Dataset:
    """Return the draws, with each chain's start as a coordinate.

    A partial run is cut after the last draw that any chain has reached. Its coordinate `recorded`
    counts each chain's draws, and the values beyond them are NaN.
    """
    starts = np.array(dataset.attrs["starts"].split(", "))
    recorded = np.maximum(dataset.elapsed.values - dataset.attrs["burn_in"], 0)
    dataset = dataset.drop_vars(["finished", "elapsed"])
    dataset = dataset.assign_coords(start=("chain", starts[dataset.chain.values % len(starts)]))
    if not dataset.attrs["partial"]:
        return dataset
    dataset = dataset.isel(draw=slice(recorded.max())).assign_coords(recorded=("chain", recorded))
    reached = dataset.draw < dataset.recorded
    return dataset.assign(
        {
            name: values.astype(np.promote_types(values.dtype, np.float16)).where(reached)
            for name, values in dataset.items()
        }
    )
