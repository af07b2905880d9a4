"""Wolff's single-cluster dynamics for the Potts model."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from .. import _checks
from .._checks import Array
from .._pytree import pytree, replace, static
from ..engines.engine import Engine, EngineChoice
from ..engines.growth import Bonds, flip_clusters
from ..model import RandomCluster
from .edwards_sokal import ClusterState
from .spins import SpinDynamics, arcs_of
from .swendsen_wang import SwendsenWang

_MOST_UPDATES = 2**40
_PILOT_STEPS = 32  # of which the later half are measured
_PILOT_SEED = 0x776F6C6666


@pytree
class Wolff(SpinDynamics):
    """Wolff's dynamics on colourings, for a whole number q.

    An update picks a uniform vertex and a uniform colour. If that is a new one, the vertex's
    cluster is grown, along each edge within its old colour with probability p, and takes it. In a
    field, a cluster leaves colour 0 only with probability e^(−field · size). An update costs time
    proportional to the edges at its cluster. The state is the colours: int32, one per vertex.

    Every step has the same number of updates. To stop once enough vertices have changed would
    favour the states that follow large clusters.

    Args:
        model: the model, such as `rc.Potts(graph, beta, q)`. Its graph, p and q may be traced.
        updates: the number of updates in one `step`. By default they recolour about as many
            vertices as there are, as judged by 32 Swendsen–Wang steps from a fixed key.
        engine: "auto" or "compiled".
    """

    bonds: Bonds
    updates: Array | int
    own_vertices: np.int64 | None  # if the others are padding
    unit: str = static()
    # Among the small clusters of a closed start, a step's few updates would hardly move anything.
    warm_up: ClassVar[int] = _PILOT_STEPS

    def __init__(
        self, model: RandomCluster, *, updates: int | None = None, engine: EngineChoice = "auto"
    ) -> None:
        pilot = SwendsenWang(model, engine=engine)
        if pilot.engine is Engine.XLA:
            raise ValueError('Wolff\'s dynamics has no form in plain XLA: use engine="auto"')
        self.model, self.engine = model, pilot.engine
        self.sites, self.q, self.bonds = pilot.representatives, pilot.q, _bonds(pilot)
        self.own_vertices = None
        if updates is None:
            self.updates, self.unit = _sweep(pilot, len(self.sites)), "sweeps"
        else:
            self.updates = _checks.integer("updates", updates, 1, _MOST_UPDATES)
            self.unit = f"steps of {self.updates:,} updates"

    def within(self, vertices: np.int64, edges: np.int64) -> "Wolff":
        """Return the dynamics of the first vertices and edges, if the others are padding."""
        updates = _sweep(SwendsenWang(self.model), int(vertices))
        return replace(self, own_vertices=vertices, updates=updates)

    @property
    def options(self) -> dict[str, int]:
        """What a result records beside the name."""
        return {"updates": int(self.updates)}

    @property
    def nanoseconds(self) -> float:
        """The rough cost of a step on one CPU core, if it recolours each vertex once."""
        return 5 * (len(self.sites) + len(self.bonds.far_ends)) + 5 * int(self.updates)

    def move(self, key: jax.Array, colours: jax.Array) -> jax.Array:
        """Apply `updates` updates."""
        seed = jax.random.bits(key, (2,), jnp.uint64)
        return flip_clusters(
            self.bonds, self.engine, colours, self.q, self.updates, seed, self.own_vertices
        )


def _bonds(pilot: SwendsenWang) -> Bonds:
    xp, n = _checks.array_module(pilot), len(pilot.representatives)
    ends, p = xp.asarray(pilot.edges), xp.asarray(pilot.p)
    # A wire leads from each vertex to the least of its class, which may be a loop.
    wires = xp.column_stack([xp.arange(n, dtype=np.int32), pilot.representatives])
    first, far_ends, edges = arcs_of(xp.concatenate([ends, wires]), n)
    far_ends = xp.where(edges < len(ends), far_ends, ~far_ends)
    # One chance for all arcs leaves room in the cache for a graph twice as large.
    chances = xp.pad(p, (0, n + 1))[edges] if p.ndim else p[None]
    pinning = xp.zeros(()) if pilot.field is None else -xp.expm1(-pilot.field)
    return Bonds(first, far_ends, _in_fixed_point(chances), _in_fixed_point(pinning))


def _in_fixed_point(chance: Array) -> Array:
    return (chance * 2.0**63).astype(np.uint64)


def _sweep(pilot: SwendsenWang, n: int) -> jax.Array:
    with jax.threefry_partitionable(True):  # the same number under any settings
        return _updates_in_a_sweep(pilot, n)


@jax.jit
def _updates_in_a_sweep(pilot: SwendsenWang, n: int) -> jax.Array:
    """Return n over the mean number that an update recolours. Later vertices are padding."""
    room, q = len(pilot.representatives), pilot.q.astype(jnp.float64)

    def step(state: ClusterState, key: jax.Array) -> tuple[ClusterState, jax.Array]:
        state = pilot.move(key, state)
        sizes = jnp.zeros(room, jnp.int64).at[state.labels].add(1)
        return state, (sizes**2).sum() - (room - n)

    keys = jax.random.split(jax.random.key(_PILOT_SEED, impl="threefry2x32"), _PILOT_STEPS)
    _, squares = jax.lax.scan(step, pilot.init("open"), keys)
    cluster_of_a_vertex = squares[_PILOT_STEPS // 2 :].astype(jnp.float64).mean() / n
    chance_of_a_new_colour = jnp.maximum(q - 1, 1) / q
    return jnp.round(n / (cluster_of_a_vertex * chance_of_a_new_colour)).astype(jnp.int64)
