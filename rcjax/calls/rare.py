"""Mean escape times on any graph, far beyond the reach of direct simulation."""

from pathlib import Path

import jax
import numpy as np
import xarray as xr
from jax.tree_util import Partial

from .. import _checks, _random
from .._pytree import Tree
from ..ensemble import driver
from ..mean_field.exact.umbrella import Ends, Shares, flattened
from ..mean_field.phases import Target
from ..mean_field.theory import PHASES, Phase
from ..model import RandomCluster
from ..results import rare
from ..results.density import DensityOfStates, EdgeLaw
from ..results.rare import RareEscape
from . import escape, peaks
from .escape import EdgeDynamics
from .levels import Levels
from .shooting import LEAST_SAMPLES, Drawn, Escape, Estimator, Record

# The gains between the phase and the top of the barrier measure its height.
_SHARES = Shares(phase=0.2, ridge=0.3, flat=0.12, slope=0.3, target=0.08)
_NEGLIGIBLE = 15  # the logarithm of a ratio of probabilities
_RECORDED = ("level", "from_open", "gain")


def rare_escape_time(
    key: _random.Key,
    model: RandomCluster,
    dynamics: EdgeDynamics = "auto",
    start: Phase = "disordered",
    samples: int = 4000,
    *,
    target: int | None = None,
    active: int | None = None,
    burn_in: int | None = None,
    density: DensityOfStates | None = None,
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> RareEscape:
    """Estimate the mean of `rc.escape_times`, in sweeps, however long it is.

    Args:
        key: a JAX key or an integer seed. Runs on graphs of different sizes are independent, even
            with one key.
        model: the model, with q ≥ 1, one p for all edges and no field.
        dynamics: "swendsen-wang", "chayes-machta", "glauber", or "auto" as in `rc.sample`.
        start: the phase to leave, "disordered" or "ordered".
        samples: the number of states to shoot from. The error falls as its square root.
        target: the number of open edges to reach or pass, in place of the other phase's peak.
        active: the number of active colours of Chayes–Machta dynamics; by default 1.
        burn_in: the steps in which a state to shoot from forgets its start; by default a pilot
            run chooses about ten autocorrelation times.
        density: a result of `rc.density_of_states` in which to find the peaks and plan the
            samples. Its errors do not enter the estimate. By default a short one is run.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or
            extended. The states to shoot from are kept beside it, in `out`.states.
        progress: whether to show progress bars.
        batch: how many samples run at once; by default what suits the device.
    """
    driver.check_concrete("rare escape times", key, model)
    key, setup = _random.as_key(key), escape.set_up(model, dynamics, active, "auto")
    m, samples = model.graph.num_edges, _checks.integer("samples", samples, LEAST_SAMPLES)
    is_open = escape.first_configuration(_checks.choice("start", start, PHASES), m)
    count, upwards = int(is_open.sum()), start == "disordered"
    target = None if target is None else escape.given_target(target, count, m).level
    burn_in = None if burn_in is None else _checks.integer("burn_in", burn_in, 1)
    if obstacle := peaks.obstacle(model):
        raise ValueError(
            f"the rare-event estimator cannot weigh the states of a model with {obstacle}: use "
            "rc.escape_times with a target"
        )
    escape.check_out(out, rare.KIND, setup.parameters | {"start": start})

    law = peaks.edge_law(model, density, target, progress)
    goal = Target(peaks.other_peak(model, law, upwards) if target is None else target, upwards)
    home = Target(law.peaks[0] if upwards else law.peaks[-1], not upwards)
    counts = _counts_to_draw(law, home, goal)
    mass = law.log_probability[counts]
    saddle = counts[np.where(home.reached(counts) | goal.reached(counts), np.inf, mass).argmin()]
    chances, bias, height = flattened(counts, mass, m, Ends(home, saddle, goal), _SHARES)
    rare.check_exponent(height)
    levels = Levels(model, np.bincount(counts, chances, m + 1), progress, batch)
    burn_in = burn_in or levels.burn_in()
    purpose = f"{rare.KIND} on {m} edges"  # so that one seed is independent at different sizes

    def draw(key: jax.Array, size: int, out: driver.Out = None) -> Drawn:
        states = levels.draw(_random.for_purpose(key, purpose), size, burn_in, out)
        return _as_drawn(states, levels, setup.chain)

    first = setup.chain.init(is_open)
    own = {"start": start, "target": goal.level, "phase_peak": home.level, "burn_in": burn_in}
    estimator = Estimator(
        Escape(setup.chain, Partial(escape.edge_count), home, goal, bias, first, purpose),
        height,
        setup.cost,
        setup.parameters | own,
        setup.notes | {"remark": escape.remark(count, goal, law.peaks)},
        progress,
        batch,
    )
    waits = estimator.choose_waits(peaks.PILOT_KEY, draw, samples)
    beside = None if out is None else Path(f"{Path(out)}.states")
    return estimator.estimate(key, draw(key, samples, beside), samples, waits, out)


def _counts_to_draw(law: EdgeLaw, home: Target, goal: Target) -> np.ndarray:
    """Return the edge counts between the phase and the target, and all that matter in either."""
    far_peak = law.peaks[-1] if goal.upwards else law.peaks[0]
    if goal.reached(home.level) or abs(goal.level - home.level) < 2:
        raise ValueError(
            f"the phase has about {home.level:,} open edges, so no barrier lies between it and "
            f"{goal}: use rc.escape_times, or a target further on"
        )
    if far_peak != home.level and not goal.reached(far_peak):
        raise ValueError(
            f"the target lies beyond the other phase, which has about {far_peak:,} open edges and "
            "would trap the shots: start from that phase, or take a nearer target"
        )
    mass = law.log_probability
    counts = np.arange(len(mass))
    drawn = np.ones(len(mass), bool)
    for inside in home.reached(counts), goal.reached(counts):
        drawn[inside] = mass[inside] > mass[inside].max() - _NEGLIGIBLE
    if not np.isfinite(mass[drawn]).all() or not np.isfinite(mass[goal.level]):
        raise ValueError(
            f"the density of states does not reach {goal.level:,} open edges: pass as density one "
            "that covers more values of p"
        )
    return counts[drawn]


def _as_drawn(states: xr.Dataset, levels: Levels, chain: Tree) -> Drawn:
    """Hand each sample its configuration, and what the estimate needs to know of it."""
    packed = states["packed_configuration"].values
    records = {name: states[name].values for name in _RECORDED}
    records["log_chance"] = np.log(levels.chances[records["level"]])

    def supply(_: jax.Array, sample: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        is_open = np.unpackbits(packed[sample], count=levels.model.graph.num_edges).astype(bool)
        return is_open, {name: values[sample] for name, values in records.items()}

    return Drawn(Partial(_state_of, chain), supply)


def _state_of(chain: Tree, given: tuple[jax.Array, Record]) -> tuple[Tree, Record]:
    is_open, record = given
    return chain.init(is_open), record
