"""The Edwards–Sokal maps, between configurations of edges and colourings of vertices."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .. import _checks, _random
from .._checks import Array
from .._pytree import pytree, static
from ..engines.choice import resolve
from ..engines.labels import label_clusters
from ..model import RandomCluster
from . import heat_bath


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
    engine: str = static()

    def __init__(self, model: RandomCluster, engine: str) -> None:
        graph = heat_bath.check_model(model).graph
        self.edges, self.representatives, self.p = graph.edges, graph.representatives, model.p
        self.engine = resolve(engine)

    @jax.jit
    def labelled(self, is_open: jax.Array, colours: Any = None) -> ClusterState:
        """Return the state with these open edges."""
        labels = label_clusters(self.edges, is_open, self.representatives, self.engine)
        return ClusterState(is_open, labels, colours)

    def init(self, start: Any = "closed") -> ClusterState:
        """Start from "open", "closed", or one truth value per edge."""
        return self.labelled(heat_bath.configuration("start", start, len(self.edges)))


def at_ends(values: Array, edges: Array) -> tuple[jax.Array, jax.Array]:
    """Return the values at the tail and at the head of each edge."""
    at, ends = jnp.asarray(values).at, jnp.asarray(edges).astype(jnp.uint32)
    return at[ends[:, 0]].get(mode="promise_in_bounds"), at[ends[:, 1]].get(
        mode="promise_in_bounds"
    )


def coins(key: jax.Array, p: Array, num_edges: int) -> jax.Array:
    """Open each edge independently with probability p."""
    return _random.bernoulli(_random.bits(key, jnp.arange(num_edges, dtype=jnp.uint32)), p)


@jax.jit
def colour(key: jax.Array, labels: Array, q: Array) -> jax.Array:
    """Give each label a uniform colour. It is a function of the label, so nothing is gathered."""
    return _random.below(_random.bits(key, labels.astype(jnp.uint32)), q)[0].astype(jnp.int32)


@jax.jit
def percolate(key: jax.Array, edges: Array, p: Array, colours: Array) -> jax.Array:
    """Open each edge whose ends agree with probability p."""
    return jnp.equal(*at_ends(colours, edges)) & coins(key, p, len(edges))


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


def checked_colours(model_q: Array, representatives: Array, colours: Any) -> Array:
    """Return one int32 colour per vertex, the same throughout each wired class."""
    xp = _checks.array_module(colours, representatives, model_q)
    array, n = xp.asarray(colours), len(representatives)
    if array.shape != (n,):
        raise ValueError(f"colours must have one entry per vertex, ({n},), got {array.shape}")
    if xp is np:
        array = _checks.indices("colours", array, int(model_q))
    valid = _checks.require(
        ((array == array[representatives]) & (array >= 0) & (array < model_q)).all(),
        "colours must lie below q and be the same throughout each wired class",
    )
    return (array * valid).astype(np.int32)


def colour_clusters(
    key: _random.Key, model: RandomCluster, configuration: Any, *, engine: str = "auto"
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
    is_open = heat_bath.configuration("configuration", configuration, model.graph.num_edges)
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
    graph = heat_bath.check_model(model).graph
    colours = checked_colours(number_of_colours(model), graph.representatives, colours)
    return percolate(_random.as_key(key), graph.edges, model.p, colours)
