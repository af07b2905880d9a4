"""The Edwards–Sokal maps, between configurations of edges and colourings of vertices."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from .. import _checks, _random
from .._checks import Array
from .._pytree import pytree, static
from ..engines.agreement import agreeing
from ..engines.engine import Engine, EngineChoice
from ..engines.labels import label_clusters
from ..graph import Graph
from ..model import (
    MOST_COLOURS,
    RandomCluster,
    Start,
    as_configuration,
    check_graph,
    check_model,
    for_chains,
)


class ClusterState(NamedTuple):
    """A configuration with its clusters. To change the configuration, call `init` on a new one."""

    configuration: jax.Array  # bool per edge: whether it is open
    labels: jax.Array  # int32 per vertex: the least vertex of its cluster
    colours: jax.Array | None = None  # int32 per vertex, constant on clusters
    stamp: Array | None = None  # a hash of the graph and boundary for which the labels hold


@pytree
class Labeller:
    """A graph as plain arrays, and the labelling of its clusters."""

    edges: Array
    representatives: Array
    engine: Engine = static()

    def __init__(self, graph: Graph, engine: EngineChoice) -> None:
        self.edges, self.representatives = check_graph(graph).checked().edges, graph.representatives
        self.engine = Engine.named(engine)

    @jax.jit
    def label(self, is_open: Array) -> jax.Array:
        """Return the least vertex of each vertex's cluster."""
        return label_clusters(self.edges, is_open, self.representatives, self.engine)


@pytree
class Percolator(Labeller):
    """A labeller that can also draw the edges."""

    p: Array

    def __init__(self, model: RandomCluster, engine: EngineChoice) -> None:
        self.p = for_chains(model, takes_field=True).p
        super().__init__(model.graph, engine)

    def coins(self, key: jax.Array) -> jax.Array:
        """Open each edge independently with probability p."""
        noise = _random.bits(key, jnp.arange(len(self.edges), dtype=jnp.uint32))
        return _random.bernoulli(noise, self.p)

    @jax.jit
    def percolate(self, key: jax.Array, colours: Array) -> jax.Array:
        """Open each edge whose ends agree with probability p."""
        return agreeing(self.edges, colours, self.coins(key), self.engine)

    @property
    def nanoseconds(self) -> float:
        """The rough cost on one CPU core of drawing the edges and labelling them."""
        return self.engine.pick(compiled=3, xla=20) * (len(self.representatives) + len(self.edges))


@jax.jit
def colour(key: jax.Array, labels: Array, q: Array, field: Array | None = None) -> jax.Array:
    """Give each label a colour: uniform, but for the weight e^(field · size) of colour 0."""
    noise = _random.bits(key, labels.astype(jnp.uint32))
    if field is None:  # the colour is a function of the label, so nothing is gathered
        return _random.below(noise, q)[0].astype(jnp.int32)
    sizes = jnp.zeros(len(labels), jnp.int32).at[labels].add(1)[labels].astype(jnp.float64)
    chance_of_0 = 1 / (1 + (q - 1).astype(jnp.float64) * jnp.exp(-field * sizes))
    other, noise = _random.below(noise, q - 1)
    return jnp.where(_random.bernoulli(noise, chance_of_0), 0, other.astype(jnp.int32) + 1)


def number_of_colours(model: RandomCluster, most: int = MOST_COLOURS) -> Array:
    """Return q as an int64, if it is a whole number and no more than `most`."""
    q = model.q
    shown = "" if _checks.is_traced(q) else f", got {float(q):.15g}"
    return _checks.checked(
        _checks.array_module(q).minimum(q, most).astype(np.int64),
        (q % 1 == 0) & (q <= most),
        f"colours need a whole number q from 1 to {most:,}{shown}: the dynamics glauber takes any "
        "q, and chayes-machta any q ≥ 1",
    )


def checked_colours(q: Array, representatives: Array, colours: ArrayLike) -> Array:
    """Return one int32 colour per vertex, the same throughout each wired class."""
    xp = _checks.array_module(colours, representatives, q)
    array, n = xp.asarray(colours), len(representatives)
    if array.shape != (n,):
        raise ValueError(f"colours must have one entry per vertex, ({n},), got {array.shape}")
    if xp is np:
        array = _checks.indices("colours", array, int(q))
    whole = array.astype(np.int32)
    in_range = (array == whole.astype(array.dtype)) & (whole >= 0) & (whole < q.astype(np.int32))
    return _checks.checked(
        whole,
        (in_range & (whole == whole[representatives])).all(),
        "colours must lie below q and be the same throughout each wired class",
    )


def colour_clusters(
    key: _random.Key, model: RandomCluster, configuration: Start, *, engine: EngineChoice = "auto"
) -> jax.Array:
    """Give each cluster a uniform colour from 0 to q − 1: int32, one per vertex.

    This turns a sample of the random-cluster model into one of the Potts model. In a field, colour
    0 has the weight e^(field · size) instead of 1.

    Args:
        key: a JAX key or an integer seed.
        model: the model, with a whole number q.
        configuration: "open", "closed", or one truth value per edge. Use `vmap` for several.
        engine: "auto", "compiled" or "xla". All give the same bits.
    """
    field = check_model(model, takes_field=True).field_if_any
    if field is not None:
        field = _checks.checked(field, field >= 0, "a traced field must lie in [0, inf)")
    labeller, q = Labeller(model.graph, engine), number_of_colours(model)
    is_open = as_configuration("configuration", configuration, model.graph.num_edges)
    return colour(_random.for_purpose(key, "colour clusters"), labeller.label(is_open), q, field)


def percolate_colours(key: _random.Key, model: RandomCluster, colours: ArrayLike) -> jax.Array:
    """Open each edge whose ends have one colour with probability p: bool, one per edge.

    This turns a sample of the Potts model into one of the random-cluster model.

    Args:
        key: a JAX key or an integer seed.
        model: the model, with a whole number q.
        colours: one from 0 to q − 1 per vertex, and one per wired class. Use `vmap` for several.
    """
    percolator = Percolator(model, "xla")
    valid = checked_colours(number_of_colours(model), percolator.representatives, colours)
    return percolator.percolate(_random.for_purpose(key, "percolate colours"), valid)
