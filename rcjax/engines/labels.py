"""Cluster labelling: every vertex gets the least vertex of its cluster."""

from typing import Any

import jax
import jax.numpy as jnp

from .._checks import Array
from . import bridge
from .scalars import int64


def label_clusters(edges: Array, is_open: Array, start: Array, engine: str) -> jax.Array:
    """Return int32 labels. `start` holds the labels with no edge open: `Graph.representatives`."""
    if engine == "compiled":
        return bridge.call(union_find, [start], [edges, is_open.astype(jnp.uint8)])[0]

    def hook(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        labels, _ = carry
        u, v = labels[edges[:, 0]], labels[edges[:, 1]]
        high = jnp.maximum(u, v)
        hooked = labels.at[high].min(jnp.where(is_open, jnp.minimum(u, v), high))
        hooked = hooked[hooked[hooked]]
        return hooked, (hooked != labels).any()

    return jax.lax.while_loop(lambda carry: carry[1], hook, (jnp.asarray(start), jnp.bool_(True)))[
        0
    ]


def union_find(labels: Any, edges: Any, is_open: Any) -> None:
    """Rem's union with splicing. Every pointer leads downwards, so one pass then flattens all."""
    for edge in range(len(is_open)):
        if is_open[edge]:
            u, v = int64(edges[2 * edge]), int64(edges[2 * edge + 1])
            above_u, above_v = int64(labels[u]), int64(labels[v])
            while above_u != above_v:
                if above_u < above_v:
                    u, v, above_u, above_v = v, u, above_v, above_u
                labels[u] = above_v
                if u == above_u:
                    break
                u = above_u
                above_u = int64(labels[u])
    for vertex in range(len(labels)):
        labels[vertex] = labels[labels[vertex]]
