"""Exact answers on a tree or a unicyclic graph with one wired class, in linear time.

All are differentiable in p and q to any order. "The boundary" is the wired class, even if that is
one vertex. With no wired vertex, nothing is connected to it.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ...exact.ranges import answer_for
from ...model import RandomCluster
from .cycle import Cycle, solve_cycle
from .forest import Forest, forest_of
from .network import Rule, evaluate
from .passes import Message, Upward, downward, open_chance, upward

_SUBTREE_TOTAL: Rule[jax.Array, jax.Array] = Rule(term=jnp.add, join=jnp.add, apply=jnp.add)


def log_partition(model: RandomCluster) -> jax.Array:
    """Return log Z. Every cluster counts, that of the boundary too."""
    return answer_for(model, forest_log_partition(forest_of(model), model.p, model.q))


def edge_marginals(model: RandomCluster) -> jax.Array:
    """Return the chance that each edge is open, in the order of `graph.edges`."""
    return answer_for(model, _edge_marginals(forest_of(model), model.p, model.q))


def connection_probabilities(model: RandomCluster) -> jax.Array:
    """Return the chance that each vertex is connected to the boundary, by any open path.

    It is 1 at a wired vertex, and 0 everywhere if no vertex is wired.
    """
    return answer_for(model, _connection_probabilities(_with_boundary(model), model.p, model.q))


def messages(model: RandomCluster, *, log: bool = False) -> jax.Array:
    """Return the message f = 1 + q Z₁/Z₀ of each vertex, with the graph hung from vertex 0.

    Z₁ and Z₀ weigh the configurations below the vertex that do and do not connect it to the
    boundary. Below a vertex lies all that it separates from vertex 0, so a cycle lies below its
    vertex nearest to 0. Where f is infinite, as at a wired vertex, its derivatives are given as 0.

    Args:
        model: on a tree or a unicyclic graph, with at most one wired class.
        log: return log f, which does not overflow at high degree.
    """
    return answer_for(model, _messages(_with_boundary(model), model.p, model.q, log))


def _with_boundary(model: RandomCluster) -> Forest:
    """Hang the graph for a question about "the boundary", which several lone vertices are not."""
    forest = forest_of(model)
    classes = () if model.graph.single_class else model.graph.wired
    if len(classes) > 1 and all(len(members) == 1 for members in classes):
        raise ValueError(
            "each wired class is a single vertex, so none of them is the boundary: "
            "to join them, use graph.with_boundary(vertices)"
        )
    return forest


class Ascent(NamedTuple):
    """The upward pass and the sum over the cycle, if there is one."""

    p: jax.Array  # per vertex; a root has 0 in a tree, and 1 to tie it to its cycle
    below: Upward
    cycle: Cycle | None


def ascend(forest: Forest, p: jax.Array, q: jax.Array) -> Ascent:
    """Run the upward pass, given the model's p."""
    p = forest.by_owner(p)
    if forest.cycle is None:
        return Ascent(p, upward(forest, p, q), None)
    hanging = jnp.where(forest.is_root, 1.0, p)
    below = upward(forest, hanging, q)
    trees = Message(*(half[forest.cycle] for half in below.subtree))
    return Ascent(hanging, below, solve_cycle(trees, p[forest.cycle], q))


def _above(forest: Forest, ascent: Ascent, q: jax.Array) -> Message:
    at_roots = jnp.zeros_like(ascent.p)
    if ascent.cycle is not None:
        at_roots = at_roots.at[forest.cycle].set(ascent.cycle.outside().pack())
    return downward(forest, ascent.p, q, ascent.below, at_roots)


@jax.jit
def forest_log_partition(forest: Forest, p: jax.Array, q: jax.Array) -> jax.Array:
    """Return log Z for a graph that is already hung."""
    p, below, cycle = ascend(forest, p, q)
    hanging = jnp.log(below.subtree.across(p, q)[1]).sum()
    boundary = jnp.where(forest.wired.any(), jnp.log(q), 0.0)
    return hanging + boundary + (0 if cycle is None else cycle.log_weight)


@jax.jit
def _edge_marginals(forest: Forest, p: jax.Array, q: jax.Array) -> jax.Array:
    ascent = ascend(forest, p, q)
    marginals = open_chance(_above(forest, ascent, q), ascent.below.subtree, ascent.p, q)
    if ascent.cycle is not None:
        marginals = marginals.at[forest.cycle].set(ascent.cycle.edge_marginals())
    return marginals[forest.owner]


@jax.jit
def _connection_probabilities(forest: Forest, p: jax.Array, q: jax.Array) -> jax.Array:
    ascent = ascend(forest, p, q)
    outside, _ = _above(forest, ascent, q).across(ascent.p, q)
    return ascent.below.subtree.merge(outside).connection(q)


@partial(jax.jit, static_argnames="log")
def _messages(forest: Forest, p: jax.Array, q: jax.Array, log: bool) -> jax.Array:
    ascent = ascend(forest, p, q)
    n = len(forest.parent)
    branches, receivers = ascent.below.subtree.across(ascent.p, q)[0], forest.parent
    if ascent.cycle is not None:
        # The forest hangs from the cycle, so between there and vertex 0 it is upside down.
        vertices = jnp.arange(n, dtype=jnp.int32)
        totals = evaluate(_SUBTREE_TOTAL, forest.upwards, jnp.where(vertices == 0, 1.0, 0.0))
        turned = (totals[forest.upwards.youngest] > 0) | (vertices == 0)
        outside, _ = _above(forest, ascent, q).across(ascent.p, q)
        branches = jax.tree.map(partial(jnp.where, turned), outside, branches)
        receivers = jnp.where(turned, vertices, receivers)
    tied = branches.free == 0
    log_phi = jnp.log1p(branches.joined / jnp.where(tied, 1.0, branches.free))
    log_f = jax.ops.segment_sum(jnp.where(tied, jnp.inf, log_phi), receivers, n)
    infinite = forest.wired | jnp.isinf(log_f if log else jnp.exp(log_f))
    log_f = jnp.where(infinite, 0.0, log_f)
    return jnp.where(infinite, jnp.inf, log_f if log else jnp.exp(log_f))
