"""Independent configurations with chosen numbers of open edges, for the rare-event estimator.

Each sample has a chain of its own, which is held at one number of open edges: its level. It starts
open or closed, runs a burn-in and then as long again, in which it measures its gain: the mean
factor by which one more uniform edge would multiply q^clusters. `results/rare.py` finds the law of
the edge count from the gains, so the steps that make the states also weigh them.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from .. import _random
from .._checks import Array
from .._pytree import Tree, pytree
from ..dynamics.edge_window import EdgeWindow
from ..ensemble import driver, store
from ..ensemble.job import Cost, Run
from ..ensemble.jobs.passage import Passage, Walk
from ..model import RandomCluster
from .peaks import PILOT_KEY

KIND = "rare escape states"

_LEAST_BURN_IN, _MOST_BURN_IN = 32, 2**14
_PILOT_SAMPLES = 200
_MOST_GROWTH = 4  # of the burn-in, from one pilot to the next
_STEP_NANOSECONDS = 300  # beside what is proportional to the graph

# The most variance between two chains' mean gains, over that along one chain. The ratio is about
# 2τ / burn_in, so this asks for a burn-in of ten autocorrelation times.
_MOST_SPREAD = 0.2
_ROUNDING = 1e-12  # in a variance


class _Held(NamedTuple):
    clusters: Tree  # a `ClusterState`, or in a checkpoint its configuration
    level: jax.Array
    from_open: jax.Array
    steps: jax.Array
    astray: jax.Array  # the steps that ended away from the level, which once reached is kept
    sums: jax.Array  # of the gain and its square


@pytree
class _Holding(Walk[_Held]):
    window: EdgeWindow
    cumulative: Array  # the chances of all levels, added up
    lots: Array  # the data of the key that chooses the levels
    sharing: Array  # how many samples in a row have one level
    burn_in: Array

    def start(self, key: jax.Array, given: jax.Array) -> _Held:
        noise = _random.bits(_random.as_key(self.lots), given // self.sharing)
        level = jnp.searchsorted(self.cumulative, _random.uniform(noise) * self.cumulative[-1])
        from_open = given % 2 == 1
        clusters = self.window.labelled(jnp.full(len(self.window.edges), from_open))
        zero, sums = jnp.int64(0), jnp.zeros(2, jnp.float64)
        return _Held(clusters, level.astype(jnp.int64), from_open, zero, zero, sums)

    def arrived(self, state: _Held) -> jax.Array:
        return self._age(state) == 2 * self.burn_in

    def _age(self, state: _Held) -> jax.Array:
        """A chain that spends its whole burn-in on the way to its level begins again there."""
        return state.steps - jnp.where(state.astray < self.burn_in, 0, state.astray)

    def advance(
        self, key: jax.Array, state: _Held, steps: jax.Array, until: jax.Array
    ) -> tuple[_Held, jax.Array]:
        due = steps < until
        seed = _random.bits(_random.for_purpose(key, KIND), 2 * steps + jnp.arange(2))
        window = self.window.with_bias(self.window.bias.table, state.level)
        clusters, between = window.advance(seed, state.clusters, due)
        closed = jnp.maximum(len(window.edges) - state.level, 1).astype(jnp.float64)
        gain = 1 - (1 - 1 / window.q) * between.astype(jnp.float64) / closed
        terms = jnp.where(due & (self._age(state) >= self.burn_in), jnp.stack([gain, gain**2]), 0)
        away = due & (jnp.count_nonzero(clusters.configuration) != state.level)
        steps, astray = steps + due.astype(jnp.int64), state.astray + away.astype(jnp.int64)
        sums = state.sums + terms
        return state._replace(clusters=clusters, steps=steps, astray=astray, sums=sums), steps

    def values(self, state: _Held) -> dict[str, jax.Array]:
        mean, square = state.sums / self.burn_in.astype(jnp.float64)
        return {
            "packed_configuration": jnp.packbits(state.clusters.configuration),
            "level": state.level,
            "astray": state.astray,
            "from_open": state.from_open,
            "gain": mean,
            "gain_variance": square - mean**2,
        }

    def essentials(self, state: _Held) -> _Held:
        return state._replace(clusters=state.clusters.configuration)

    def rebuild(self, first: _Held, kept: _Held) -> _Held:
        return kept._replace(clusters=self.window.labelled(kept.clusters))


class Levels(NamedTuple):
    """Chains held at random numbers of open edges."""

    model: RandomCluster
    chances: np.ndarray  # of every number, from 0 to all
    progress: bool
    batch: int | None

    def draw(
        self, key: _random.Key, samples: int, burn_in: int, out: driver.Out = None, sharing: int = 1
    ) -> xr.Dataset:
        """Return each sample's level, last configuration and gain."""
        window = EdgeWindow(self.model, np.zeros(1)).for_sampling(self.model)
        lots = jax.random.key_data(_random.for_purpose(key, f"{KIND}: levels"))
        walk = _Holding(window, self.chances.cumsum(), lots, np.array(sharing), np.array(burn_in))
        # Rounded, so that another machine's last digits do not make it another run.
        law = store.digest(self.chances.astype(np.float32))
        spec = Run(
            KIND,
            Passage(jax.tree.map(np.asarray, walk), None),
            Cost(window.nanoseconds + _STEP_NANOSECONDS, window.scratch_bytes),
            samples,
            3 * burn_in + _MOST_BURN_IN,
            self.model.to_parameters() | {"choice_of_levels": law, "burn_in": burn_in},
            replica_dim="sample",
            dims={"packed_configuration": ("byte",)},
            portable=False,
        )
        states = driver.run(key, spec, out=out, progress=self.progress, batch=self.batch)
        if not states["finished"].all():
            raise ValueError(
                f"a chain has not reached its number of open edges in {burn_in + _MOST_BURN_IN:,} "
                "steps: take a smaller q, or pass a longer burn_in"
            )
        return states

    def burn_in(self) -> int:
        """Return the steps after which two chains at a level, from opposite extremes, are alike."""
        burn_in = _LEAST_BURN_IN
        while burn_in <= _MOST_BURN_IN:
            pilot = self.draw(PILOT_KEY, _PILOT_SAMPLES, burn_in, sharing=2)
            gains = pilot["gain"].values
            between = np.mean((gains[0::2] - gains[1::2]) ** 2) / 2
            excess = between / (_MOST_SPREAD * pilot["gain_variance"].values.mean() + _ROUNDING)
            # Most of the burn-in must pass at the level.
            if excess <= 1 and 2 * pilot["astray"].max() < burn_in:
                return burn_in
            burn_in *= _MOST_GROWTH if excess > 2 else 2
        raise ValueError(
            f"chains held at one number of open edges have not mixed in {_MOST_BURN_IN:,} steps: "
            "take a smaller graph, or pass a longer burn_in"
        )
