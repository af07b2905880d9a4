"""Time series of observables on the complete graph, for an ensemble of chains."""

import math
from collections.abc import Sequence
from typing import Literal

import jax
import numpy as np
import xarray as xr

from ... import _checks, _random
from ..._pytree import Tree, pytree, static
from ...dynamics import registry
from ...dynamics.complete.chain import CompleteChain
from ...dynamics.complete.clusters import CUTOFF
from ...dynamics.complete.spins import MOST_COLOURS
from ...engines.engine import EngineChoice
from ...ensemble import driver, store
from ...ensemble.jobs.draws import BURN_IN, Witness, recording
from ...mean_field import phases
from ...mean_field.starts import Start
from .. import choosing
from ..starts import check_one_each, lists_starts
from . import catalogue


@pytree
class _Chain:
    dynamics: CompleteChain[Tree]
    firsts: Tree  # the starts, stacked
    cutoff: np.int64
    witness: str = static()

    def start(self, key: jax.Array, which: jax.Array) -> Tree:
        return jax.tree.map(lambda leaf: leaf[which], self.firsts)

    def draw(self, key: jax.Array, state: Tree) -> tuple[Tree, dict[str, jax.Array]]:
        return self.dynamics.step_and_observe(key, state, self.cutoff)

    def skip(self, key: jax.Array, state: Tree) -> tuple[Tree, jax.Array]:
        state, values = self.draw(key, state)
        return state, values[self.witness]


def sample(
    key: _random.Key,
    n: int,
    lam: float,
    q: float,
    dynamics: str = "auto",
    chains: int = 8,
    draws: int = 1000,
    burn_in: int | None = None,
    *,
    every: float = 1,
    start: Start | Literal["both"] | Sequence[Start] = "both",
    cutoff: int = CUTOFF,
    active: int | None = None,
    engine: EngineChoice = "auto",
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> xr.Dataset:
    """Run chains on the complete graph with p = lam / n, and record observables between sweeps.

    Args:
        key: a JAX key or an integer seed.
        n: the number of vertices.
        lam: n p.
        q: the number of colours, or the cluster weight.
        dynamics: "swendsen-wang", "chayes-machta", "potts-glauber" or "glauber". A sweep is one
            step of the first two, n updates of the third, and n (n − 1) / 2 of the last. "auto"
            chooses as `rc.sample` does.
        chains: the number of independent chains.
        draws: the draws of each chain.
        burn_in: the sweeps to discard; by default 200, times ⌈q / active⌉ for Chayes–Machta.
        every: the sweeps from one draw to the next: a whole number or, for the two Glauber
            dynamics, a fraction below 1.
        start: "disordered", "ordered", a state as the chain's `init` takes, or "both": the two
            phases in turn, so that `rc.summarize` can tell when the chains have not mixed. Or a
            list with one start for each chain.
        cutoff: the M of S_M, the vertices in clusters larger than M.
        active: the number of active colours of Chayes–Machta dynamics: 1, or ⌊q⌋ under "auto".
        engine: "auto", "compiled" or, except for Glauber dynamics, "xla".
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many chains run at once; by default what suits the device.

    Returns:
        A Dataset over (chain, draw) of `clusters`, `largest_cluster`, `second_cluster` and
        `large_vertices`, which is |S_M|; `open_edges`, except for Chayes–Machta; and for spin
        dynamics `largest_class` and `counts`, by colour. The attribute `burn_in_head` holds
        `open_edges`, or else `largest_cluster`, after each of the first 256 sweeps of the burn-in.
    """
    n, lam, q = phases.check_parameters(n, lam, q)
    if _checks.choice("dynamics", dynamics, ("auto", *registry.ON_COMPLETE_GRAPH)) == "auto":
        dynamics, active = choosing.automatic(q, active, MOST_COLOURS)
    kind: type[CompleteChain[Tree]] = registry.load(registry.ON_COMPLETE_GRAPH, dynamics)
    listed = lists_starts(start, kind.start_rank)
    starts = _starts(start, listed, chains)
    cutoff = _checks.integer("cutoff", cutoff)
    setup = catalogue.set_up(n, lam, q, dynamics, starts, active, engine)
    firsts = [setup.chain.init(start) for start in starts]
    running, spacing = choosing.spaced(setup.chain, every)
    _, values = jax.eval_shape(setup.chain.step_and_observe, jax.random.key(0), firsts[0])
    witness = Witness("largest_cluster", n)
    if "open_edges" in values:
        witness = Witness("open_edges", math.comb(n, 2))
    stacked = jax.tree.map(lambda *rows: np.stack(rows), *firsts)
    spec = recording(
        "mean-field samples",
        _Chain(running, stacked, np.int64(cutoff), witness.name),
        setup.cost._replace(nanoseconds=running.nanoseconds),
        setup.parameters | {"first_state": _record(start, listed), "cutoff": cutoff},
        starts=[catalogue.name_of(start) for start in starts],
        chains=chains,
        draws=draws,
        burn_in=BURN_IN * setup.chain.slowness if burn_in is None else burn_in,
        every=spacing,
        witness=witness,
        dims={"counts": ("colour",)},
        notes=setup.notes,
        portable=False,
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)


def _starts(start: Tree, listed: bool, chains: int) -> list[Start]:
    """Return the starts that the chains take in turn."""
    if listed:
        return check_one_each(start, chains)
    return list(phases.PHASES) if catalogue.name_of(start) == "both" else [start]


def _record(start: Tree, listed: bool) -> str | np.ndarray:
    """Return valid starts in the form that a saved run keeps."""
    return store.digest(*map(catalogue.record_of, start)) if listed else catalogue.record_of(start)
