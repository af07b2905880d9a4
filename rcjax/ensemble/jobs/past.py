"""The job that couples from the past: it begins ever earlier, until the extremes meet by time 0."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ..._pytree import pytree, replace, static
from ...dynamics.coupling import Coupling
from ...engines import pair
from ...engines.pair import Essentials, PairState
from ..job import Job, Report


class _Attempt(NamedTuple):
    chains: PairState
    span: jax.Array  # how long before time 0 it began
    spent: jax.Array  # the updates of the earlier attempts


@pytree
class FromThePast(Job):
    """Makes one perfect sample, doubling the span after each attempt that fails."""

    coupling: Coupling
    first: PairState
    first_span: int = static()

    def start(self, key: jax.Array, given: jax.Array) -> _Attempt:
        """Return the first attempt."""
        return _Attempt(self.first, jnp.int64(self.first_span), jnp.int64(0))

    def step(self, key: jax.Array, state: _Attempt, until: jax.Array) -> tuple[_Attempt, None]:
        """Go on towards time 0, and begin again if the chains still differ there."""
        # Every attempt ends on the same updates: those at the negative positions of the stream.
        end = jnp.minimum(state.span, until - state.spent)
        chains = self.coupling.advance(key, state.chains, end, origin=-state.span)
        failed = (chains.steps == state.span) & ~chains.coalesced
        chains = replace(  # the scratch arrays need no reset
            chains,
            cells=jnp.where(failed, self.first.cells, chains.cells),
            tally=jnp.where(failed, self.first.tally, chains.tally),
        )
        lost = jnp.where(failed, state.span, 0)
        return _Attempt(chains, state.span + lost, state.spent + lost), None

    def report(self, state: _Attempt) -> Report:
        """Give the sample once an attempt has reached time 0."""
        finished = state.chains.steps == state.span
        values = {"configuration": state.chains.upper & finished}
        return Report(finished, state.spent + state.chains.steps, values)

    def essentials(self, state: _Attempt) -> tuple[Essentials, jax.Array, jax.Array]:
        """Keep the two configurations and the clocks."""
        return pair.essentials(state.chains), state.span, state.spent

    def rebuild(
        self, first: _Attempt, essentials: tuple[Essentials, jax.Array, jax.Array]
    ) -> _Attempt:
        """Undo `essentials`."""
        chains, span, spent = essentials
        return _Attempt(pair.rebuild(first.chains, chains), span, spent)
