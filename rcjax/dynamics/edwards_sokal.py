"""The Edwards–Sokal maps, between configurations of edges and colourings of vertices."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .. import _checks, _random
from .._checks import Array
from .._pytree import pytree, static
from ..engines.agreement import agreeing
from ..engines.engine import Engine, EngineChoice
from ..engines.labels import label_clusters
from ..model import RandomCluster, as_configuration, check_model


class ClusterState(NamedTuple):
    """A configuration with its clusters."""

    configuration: jax.Array  # bool per edge: whether it is open
    labels: jax.Array  # int32 per vertex: the least vertex of its cluster
    colours: Any = None  # int32 per vertex and constant on clusters, if the dynamics has colours


@pytree
class Percolation:
    """What the cluster dynamics share: the model as plain arrays, and the labelling of clusters."""

    edges: Array
    representatives: Array
    p: Array
    engine: Engine = static()

    def __init__(self, model: RandomCluster, engine: EngineChoice) -> None:
        graph = check_model(model).graph
        self.edges, self.representatives, self.p = graph.edges, graph.representatives, model.p
        self.engine = Engine.named(engine)

    @jax.jit
    def labelled(self, is_open: jax.Array, colours: Any = None) -> ClusterState:
        """Return the state with these open edges."""
        labels = label_clusters(self.edges, is_open, self.representatives, self.engine)
        return ClusterState(is_open, labels, colours)

    def coins(self, key: jax.Array) -> jax.Array:
        """Open each edge independently with probability p."""
        noise = _random.bits(key, jnp.arange(len(self.edges), dtype=jnp.uint32))
        return _random.bernoulli(noise, self.p)

    @jax.jit
    def percolate(self, key: jax.Array, colours: Array) -> jax.Array:
        """Open each edge whose ends agree with probability p."""
        return agreeing(self.edges, colours, self.coins(key), self.engine)

    def init(self, start: Any = "closed") -> ClusterState:
        """Start from "open", "closed", or one truth value per edge."""
        return self.labelled(as_configuration("start", start, len(self.edges)))


@jax.jit
def colour(key: jax.Array, labels: Array, q: Array) -> jax.Array:
    """Give each label a uniform colour. It is a function of the label, so nothing is gathered."""
    return _random.below(_random.bits(key, labels.astype(jnp.uint32)), q)[0].astype(jnp.int32)


def number_of_colours(model: RandomCluster, most: int = 2**31 - 1) -> Array:
    """Return q as an int64, if it is a whole number and no more than `most`."""
    q = model.q
    shown = "" if _checks.is_traced(q) else f", got {float(q):.15g}"
    valid = _checks.require(
        (q % 1 == 0) & (q <= most),
        f"colours need a whole number q from 1 to {most:,}{shown}: the dynamics glauber takes any "
        "q, and chayes-machta any q ≥ 1",
    )
    return (q * valid).astype(np.int64)


def checked_colours(q: Array, representatives: Array, colours: Any) -> Array:
    """Return one int32 colour per vertex, the same throughout each wired class."""
    xp = _checks.array_module(colours, representatives, q)
    array, n = xp.asarray(colours), len(representatives)
    if array.shape != (n,):
        raise ValueError(f"colours must have one entry per vertex, ({n},), got {array.shape}")
    if xp is np:
        array = _checks.indices("colours", array, int(q))
    valid = _checks.require(
        ((array == array[representatives]) & (array >= 0) & (array < q)).all(),
        "colours must lie below q and be the same throughout each wired class",
    )
    return (array * valid).astype(np.int32)


def colour_clusters(
    key: _random.Key, model: RandomCluster, configuration: Any, *, engine: EngineChoice = "auto"
) -> jax.Array:
    """Give each cluster a uniform colour from 0 to q − 1: int32, one per vertex.

    This turns a sample of the random-cluster model into one of the Potts model.

    Args:
        key: a JAX key or an integer seed.
        model: the model, with a whole number q.
        configuration: "open", "closed", or one truth value per edge. Use `vmap` for several.
        engine: "auto", "compiled" or "xla". All give the same bits.
    """
    percolation = Percolation(model, engine)
    is_open = as_configuration("configuration", configuration, model.graph.num_edges)
    labels = percolation.labelled(is_open).labels
    return colour(_random.as_key(key), labels, number_of_colours(model))


def percolate_colours(key: _random.Key, model: RandomCluster, colours: Any) -> jax.Array:
    """Open each edge whose ends have one colour with probability p: bool, one per edge.

    This turns a sample of the Potts model into one of the random-cluster model.

    Args:
        key: a JAX key or an integer seed.
        model: the model, with a whole number q.
        colours: one from 0 to q − 1 per vertex, and one per wired class. Use `vmap` for several.
    """
    percolation = Percolation(model, "xla")
    colours = checked_colours(number_of_colours(model), percolation.representatives, colours)
    return percolation.percolate(_random.as_key(key), colours)
