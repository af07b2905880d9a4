"""Cluster labelling: every vertex gets the least vertex of its cluster."""

import jax
import jax.numpy as jnp
import numpy as np

from .._checks import Array
from .bridge import Scratch
from .engine import Engine, Operation
from .kernels.scalars import Integers, int64, uint32
from .kernels.union_find import flatten, unite

_BLOCK = 512


def label_clusters(edges: Array, is_open: Array, start: Array, engine: Engine) -> jax.Array:
    """Return int32 labels. `start` holds the labels with no edge open: `Graph.representatives`."""
    if np.shape(is_open) != (len(edges),):
        raise ValueError(
            f"the configuration has shape {np.shape(is_open)}, but the graph has {len(edges):,} "
            "edges: a state belongs to the graph that made it"
        )
    operation = Operation(union_find, _hook_at_once, suits_gpu=True)
    inputs = [edges, is_open.astype(bool).astype(jnp.uint8)]
    return engine.run(operation, [start], inputs, [Scratch(_BLOCK, np.uint32)])[0]


def _hook_at_once(start: jax.Array, edges: jax.Array, is_open: jax.Array) -> list[jax.Array]:
    """Hook every label onto the least one beside it and jump along, until all are settled."""

    def unsettled(labels: jax.Array) -> jax.Array:
        split = (labels[edges[:, 0]] != labels[edges[:, 1]]) & (is_open != 0)
        return _in_any_replica(split.any() | (labels != labels[start]).any())

    def hook(labels: jax.Array) -> jax.Array:
        u, v = labels[edges[:, 0]], labels[edges[:, 1]]
        high = jnp.maximum(u, v)
        hooked = labels.at[high].min(jnp.where(is_open, jnp.minimum(u, v), high))
        jumped = jax.lax.optimization_barrier(hooked[hooked])  # or XLA would copy the result
        return jumped[jumped]

    return [jax.lax.while_loop(unsettled, hook, start)]


@jax.custom_batching.custom_vmap
def _in_any_replica(flag: jax.Array) -> jax.Array:
    """Let all replicas loop together. `vmap` would otherwise copy the labels at every turn."""
    return flag


@_in_any_replica.def_vmap
def _over_replicas(size: int, mapped: list[bool], flags: jax.Array) -> tuple[jax.Array, bool]:
    return _in_any_replica(flags.any()), False


def union_find(labels: Integers, picked: Integers, edges: Integers, is_open: Integers) -> None:
    """Branches on random data would cost more than the unions, so open edges are picked first."""
    for first in range(0, len(is_open), len(picked)):
        count = 0
        for edge in range(first, min(first + len(picked), len(is_open))):
            picked[count] = edge
            count += int64(is_open[edge])
        for k in range(count):
            edge = int64(picked[k])
            unite(labels, uint32(edges[2 * edge]), uint32(edges[2 * edge + 1]))
    flatten(labels, len(labels))
