"""Mean escape times on the complete graph, far beyond the reach of direct simulation.

The states to shoot from are drawn exactly, on the host.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from ... import _checks, _random
from ..._checks import Array
from ..._pytree import Tree
from ...dynamics.complete.chain import CompleteChain
from ...dynamics.complete.glauber import Glauber
from ...dynamics.complete.spins import SpinChain
from ...ensemble import driver
from ...mean_field import phases, theory
from ...mean_field.exact import connected, partition
from ...mean_field.exact.cluster_umbrella import ClusterUmbrella
from ...mean_field.exact.umbrella import Ends, Shares, Umbrella
from ...mean_field.theory import Phase
from ...results import rare
from ...results.rare import RareEscape as RareEscape
from ..shooting import LEAST_SAMPLES, Drawn, Escape, Estimator, Record
from . import catalogue

MOST_VERTICES = 50_000
MOST_COUNTS = 10**8  # samples times colours

# States are drawn in blocks of a fixed size, so that a larger run begins with a smaller one's.
_COUNTS_TOGETHER = 1000
_VERTICES_TOGETHER, _MOST_TOGETHER = 2**20, 500
_BLOCKS_KEPT = 4

_SHARES = Shares(phase=0.25, ridge=0.5, flat=0.15, target=0.1)
_SWENDSEN_WANG_SHARES = Shares(phase=0.25, ridge=0.5, flat=0.25)  # which saved runs depend on


def rare_escape_time(
    key: _random.Key,
    n: int,
    lam: float,
    q: float,
    start: Phase = "disordered",
    samples: int = 20_000,
    *,
    dynamics: str = "swendsen-wang",
    active: int | None = None,
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> RareEscape:
    """Estimate the mean of `escape_times`, however long it is.

    Args:
        key: a JAX key or an integer seed. Runs at different n are independent, even with one key.
        n: the number of vertices: up to 50,000 for the spin dynamics, and 20,000 for the others.
        lam: n p, between λ_s and λ_S.
        q: the number of colours, or the cluster weight; above 2.
        start: the phase to leave, "disordered" or "ordered".
        samples: the number of states to shoot from. The error falls as its square root.
        dynamics: "swendsen-wang", "chayes-machta", "potts-glauber" or "glauber". For either
            Glauber dynamics the time is in sweeps.
        active: the number of active colours of Chayes–Machta dynamics; by default 1.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many samples run at once; by default what suits the device.
    """
    driver.check_concrete("rare escape times", key, lam, q)
    n, lam, q = phases.check_parameters(_checks.integer("n", n, 1, MOST_VERTICES), lam, q)
    _checks.real("q", q, 0, MOST_COUNTS // _COUNTS_TOGETHER)
    samples = _checks.integer("samples", samples, LEAST_SAMPLES, int(MOST_COUNTS / max(q, 10)))
    _checks.choice("start", start, phases.PHASES)
    setup = catalogue.set_up(n, lam, q, dynamics, [start], active, "auto")
    chain = setup.chain
    target = chain.escape_target(q, start)
    home = chain.escape_target(q, "ordered" if target.upwards else "disordered")
    p = float(_checks.real("lam", lam, 0, n, strict=True)) / n
    rare.check_exponent(n * float(theory.barrier(lam, q, start)))
    giant = n * float(theory.theta_star(lam, q))  # at the top of the barrier
    purpose = f"{rare.KIND} at {n}"  # so that one seed gives independent errors at different n

    shares = _SWENDSEN_WANG_SHARES if dynamics == "swendsen-wang" else _SHARES
    umbrella: Umbrella | ClusterUmbrella
    if isinstance(chain, SpinChain):
        ends = Ends(home, (n + (q - 1) * giant) / q, target)
        umbrella = Umbrella(n, p, chain.q, ends, shares)
        parts = Partial(jnp.asarray)
    else:
        _checks.integer(f"n, for {dynamics},", n, 1, partition.MOST_VERTICES)
        umbrella = ClusterUmbrella(n, p, q, Ends(home, giant, target), shares)
        has_edges = isinstance(chain, Glauber)
        parts = Partial(Glauber.cluster_sizes, chain) if has_edges else Partial(jnp.asarray)

    def draw(key: _random.Key, size: int) -> Drawn:
        key = _random.for_purpose(key, f"{purpose}: umbrella")
        if isinstance(umbrella, Umbrella):
            return _counts(key, umbrella, size)
        return _clusters(key, umbrella, chain, p)

    estimator = Estimator(
        Escape(chain, parts, home, target, umbrella.log_bias, chain.init(start), purpose),
        umbrella.height,
        setup.cost,
        setup.parameters | {"start": start, "target": target.level},
        setup.notes,
        progress,
        batch,
    )
    waits = estimator.choose_waits(key, draw, samples)
    return estimator.estimate(key, draw(key, samples), samples, waits, out)


def _counts(key: jax.Array, umbrella: Umbrella, samples: int) -> Drawn:
    """Draw colour counts, which are small enough for one table of all the samples."""
    generator = _random.host_generator(key)
    blocks = range(math.ceil(samples / _COUNTS_TOGETHER))
    table = np.concatenate([umbrella.draw(generator, _COUNTS_TOGETHER) for _ in blocks])
    return Drawn(Partial(_row, table))


def _row(table: Array, sample: jax.Array) -> tuple[jax.Array, Record]:
    return jnp.asarray(table)[sample], {}


def _clusters(
    key: jax.Array, umbrella: ClusterUmbrella, chain: CompleteChain[Tree], p: float
) -> Drawn:
    """Draw cluster sizes, with their edges if the chain has any, a block at a time when due."""
    together = min(_VERTICES_TOGETHER // chain.n, _MOST_TOGETHER)

    @functools.lru_cache(_BLOCKS_KEPT)
    def block(number: int) -> list[np.ndarray]:
        generator = _random.host_generator(_random.fold(key, number))
        sizes = umbrella.draw(generator, together)
        return connected.edges(generator, sizes, p) if isinstance(chain, Glauber) else list(sizes)

    def supply(_: jax.Array, sample: int) -> np.ndarray:
        return block(sample // together)[sample % together]

    drawn = Drawn(Partial(_as_given), supply)  # cluster sizes are a state as they are
    return drawn._replace(prepare=chain.init) if isinstance(chain, Glauber) else drawn


def _as_given(state: Tree) -> tuple[Tree, Record]:
    return state, {}
