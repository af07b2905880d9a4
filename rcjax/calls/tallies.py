"""The job that holds a chain in a window of the edge count, and tallies its draws by count."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from .. import _random
from .._checks import Array
from .._pytree import pytree, static
from ..dynamics.edge_window import EdgeWindow
from ..dynamics.edwards_sokal import ClusterState
from ..dynamics.observables import Observer
from ..ensemble.job import Job, Report
from ..results.ratios import TOTAL
from .observables import Observable

BLOCK = 16  # the steps from one adjustment of a chain's plan to the next
_PRIOR_VISITS = 8  # the weight of a window's mean, in the estimate for one of its counts
_FORGETTING = 3  # during the burn-in, step t counts as t to this power
_FULL_NOISE = 4.0  # in log Ω across a window, from one draw: with so much, no draw is left out
_MOST_THINNING = 16
_DRAWS_PER_COUNT = 8  # these come first in any window, so that all its counts are visited


class _Tally(NamedTuple):
    """Sums over the draws that had one count."""

    visits: jax.Array
    between: jax.Array  # the edges that ran between two clusters
    between_squared: jax.Array
    observed: dict[str, jax.Array]


class _Plan(NamedTuple):
    """What a chain learns during its burn-in."""

    log_bias: jax.Array  # by count, from the window's first
    thinning: jax.Array  # it takes one in so many of the draws that are asked for


class _Progress(NamedTuple):
    steps: jax.Array
    elapsed: jax.Array  # the burn-in and the draws asked for that these steps stand for
    plan: _Plan
    tallies: jax.Array  # by count, from the window's first: each row is a flattened `_Tally`


class _Replica(NamedTuple):
    window: jax.Array
    from_open: jax.Array
    chain: ClusterState
    progress: _Progress


@pytree
class Tallying(Job):
    """Holds a chain in one window, and adds up what it sees at each count.

    Replicas go through the windows in pairs, of which one starts open and the other closed. During
    the burn-in a chain adjusts its bias so as to visit all its counts alike, and sees how noisy
    they are. That only spreads the draws: given the count, their law is the same under any bias.
    """

    dynamics: EdgeWindow  # at p = ½, which adds nothing to the bias
    observer: Observer
    bounds: Array  # the first count of each window, and the end of the last
    burn_in: np.int64
    observables: tuple[Observable, ...] = static()

    def start(self, key: jax.Array, given: jax.Array) -> _Replica:
        """Return the replica at its extreme, with nothing tallied."""
        window, from_open = given // 2 % (len(self.bounds) - 1), given % 2 == 0
        chain = self.dynamics.init(jnp.full(len(self.dynamics.edges), from_open))
        row, unflatten = ravel_pytree(self._blank(chain))
        tallies = jnp.zeros((len(self.dynamics.bias.table), len(row)), jnp.float64)
        plan = self._plan(window, jax.vmap(unflatten)(tallies))
        progress = _Progress(jnp.int64(0), jnp.int64(0), plan, tallies)
        return _Replica(window, from_open, chain, progress)

    def step(self, key: jax.Array, state: _Replica, until: jax.Array) -> tuple[_Replica, None]:
        """Go on to the end of the block. One of the blocks ends with the burn-in."""
        steps, elapsed, plan, tallies = state.progress
        low, end = self.bounds[state.window], self.bounds[state.window + 1]
        dynamics = self.dynamics.with_bias(plan.log_bias, low, end - 1)
        unthinned = self.burn_in + _DRAWS_PER_COUNT * (end - low)

        def time_of(step: jax.Array) -> jax.Array:
            return step + (plan.thinning - 1) * jnp.maximum(step - unthinned, 0)

        def draw(
            carry: tuple[ClusterState, jax.Array], given: tuple[jax.Array, jax.Array]
        ) -> tuple[tuple[ClusterState, jax.Array], None]:
            (chain, tallies), (seed, due) = carry, given
            count, observed = self._observe(chain)
            chain, between = dynamics.advance(seed, chain, due)
            between = between.astype(jnp.float64)
            row, _ = ravel_pytree(_Tally(jnp.float64(1), between, between**2, observed))
            place = jnp.where(due & (low <= count) & (count < end), count - low, len(tallies))
            return (chain, tallies.at[place].add(row, mode="drop")), None

        block = steps - (steps - self.burn_in) % BLOCK + jnp.arange(BLOCK)
        due = (steps <= block) & (time_of(block) < until)
        seeds = jax.random.bits(_random.fold(key, block[-1]), (BLOCK, 2), jnp.uint64)
        (chain, tallies), _ = jax.lax.scan(draw, (state.chain, tallies), (seeds, due))
        steps += due.sum()
        elapsed = jnp.maximum(elapsed, jnp.minimum(time_of(steps), until))

        learns = due.any() & (steps <= self.burn_in)
        learnt = self._plan(state.window, self._unflattened(chain, tallies))
        plan = jax.tree.map(lambda new, old: jnp.where(learns, new, old), learnt, plan)
        faded = tallies * (1 - BLOCK / (steps.astype(jnp.float64) + BLOCK)) ** _FORGETTING
        tallies = jnp.where(learns, jnp.where(steps < self.burn_in, faded, 0), tallies)
        return state._replace(chain=chain, progress=_Progress(steps, elapsed, plan, tallies)), None

    def _observe(self, chain: ClusterState) -> tuple[jax.Array, dict[str, jax.Array]]:
        """Return the edge count, and the other observables as floats."""
        values, snapshot = self.observer.measure(chain)
        count = values.pop("open_edges")
        values |= {own.name: own(snapshot) for own in self.observables}
        return count, {name: value.astype(jnp.float64) for name, value in values.items()}

    def _blank(self, chain: ClusterState) -> _Tally:
        _, shapes = jax.eval_shape(self._observe, chain)
        zero = jnp.float64(0)
        return _Tally(zero, zero, zero, jax.tree.map(jnp.zeros_like, shapes))

    def _unflattened(self, chain: ClusterState, tallies: jax.Array) -> _Tally:
        _, unflatten = ravel_pytree(self._blank(chain))
        return jax.vmap(unflatten)(tallies)

    def _plan(self, window: jax.Array, tally: _Tally) -> _Plan:
        """Return the bias 1 / Ω, as far as the tallies tell it, and what the noise calls for."""
        low, end = self.bounds[window], self.bounds[window + 1]
        counts = (low + jnp.arange(len(tally.visits))).astype(jnp.float64)
        closed = jnp.maximum(len(self.dynamics.edges) - counts, 1)

        def gain(share: jax.Array) -> jax.Array:
            """The mean factor on the weight from opening an edge, if this share join clusters."""
            return jnp.maximum(1 - share, 0) + share / self.dynamics.q

        def mean(sums: jax.Array, guess: float) -> jax.Array:
            return jnp.where(tally.visits.any(), sums.sum() / tally.visits.sum().clip(1e-9), guess)

        share = mean(tally.between / closed, 1 / 2)
        shares = (tally.between / closed + _PRIOR_VISITS * share) / (tally.visits + _PRIOR_VISITS)
        log_ratios = jnp.log(gain(shares) * closed / (counts + 1))

        variance = mean(tally.between_squared / closed**2, jnp.inf) - share**2
        noise = (end - low).astype(jnp.float64) * jnp.sqrt(variance.clip(0)) / gain(share)
        thinning = jnp.clip(jnp.round(_FULL_NOISE / noise), 1, _MOST_THINNING).astype(jnp.int64)
        return _Plan(log_ratios - jnp.cumsum(log_ratios), thinning)

    def report(self, state: _Replica) -> Report:
        """Give the tallies. No chain is ever finished, so a saved run can be given more draws."""
        steps, elapsed, _, tallies = state.progress
        tally = self._unflattened(state.chain, jnp.where(steps >= self.burn_in, tallies, 0))
        values = {
            "window": state.window,
            "from_open": state.from_open,
            "visits": tally.visits.astype(jnp.int64),
            "between_clusters": tally.between,
            **{TOTAL + name: total for name, total in tally.observed.items()},
        }
        return Report(jnp.bool_(False), elapsed, values)

    def essentials(self, state: _Replica) -> tuple[jax.Array, _Progress]:
        """Keep the configuration, the clocks, the plan and the tallies."""
        return state.chain.configuration, state.progress

    def rebuild(self, first: _Replica, essentials: tuple[jax.Array, _Progress]) -> _Replica:
        """Undo `essentials`."""
        is_open, progress = essentials
        return first._replace(chain=self.dynamics.labelled(is_open), progress=progress)
