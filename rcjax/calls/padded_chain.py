"""What `rc.sample` records of a chain whose graph is padded."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from .._pytree import Tree
from ..dynamics.edwards_sokal import ClusterState
from ..dynamics.observables import Observer, Snapshot
from .observables import Observable
from .padding import Size, refuse_if_any

NO_COLOUR = -1
# A probe is padded by a larger factor than lies between the probes' cluster sizes, so that one of
# them crosses any threshold that is a share of an array's length.
_PROBE_PADDING, _PROBE_GROWTH = 4, 3


def own_edges(configuration: jax.Array, own: Size) -> jax.Array:
    """Return the configuration with the padding closed."""
    return configuration & (jnp.arange(len(configuration)) < own.edges)


def measure(
    observer: Observer, state: ClusterState, own: Size
) -> tuple[dict[str, jax.Array], Snapshot]:
    """Return the observables of the graph's own part, and a snapshot in which padding is blank."""
    room, n = len(state.labels), jnp.asarray(own.vertices)
    is_open, is_own = own_edges(state.configuration, own), jnp.arange(room) < n
    values, snapshot = observer.measure(ClusterState(is_open, state.labels))
    # Each spare vertex was counted as a cluster of size 1.
    spare, sizes = room - n, jnp.where(is_own, snapshot.sizes, 0)
    values["clusters"] -= spare
    for name in "second_moment", "fourth_moment":
        values[name] = (jnp.round(values[name] * room) - spare) / n
    if state.colours is None:
        return values, snapshot._replace(sizes=sizes)

    classes = jnp.zeros(observer.palette, jnp.int64).at[state.colours].add(is_own)
    values["largest_class"] = classes.max()
    values["magnetisation"] = observer.magnetisation(classes.max(), n)
    if observer.in_field:
        values["field_magnetisation"] = observer.magnetisation(classes[0], n)
    colours = jnp.where(is_own, state.colours, NO_COLOUR)
    return values, snapshot._replace(sizes=sizes, colours=colours)


def within(dynamics: Tree, own: Size) -> Tree:
    """Return a built-in dynamics whose sweep is that of the graph's own part.

    One that redraws every cluster has nothing to change.
    """
    return dynamics.within(*own) if hasattr(dynamics, "within") else dynamics


def blind_to_padding(
    observable: Observable, largest: Size, room: Size, coloured: bool
) -> Observable:
    """Return the observable for padded snapshots, if padding one does not change its value."""
    widened = dataclasses.replace(observable, largest=max(observable.largest, int(room.vertices)))
    roomier, clusters = Size(*(_PROBE_PADDING * count for count in room)), [1]
    while clusters[-1] < largest.vertices:
        clusters.append(min(_PROBE_GROWTH * clusters[-1], int(largest.vertices)))
    evaluate = jax.jit(widened)

    def agrees(cluster: int) -> bool:
        probes = (_probe(largest, size, cluster, coloured) for size in (largest, roomier))
        alone, padded = map(evaluate, probes)
        return alone.shape == padded.shape and np.allclose(alone, padded, equal_nan=True)

    try:
        is_blind = all(map(agrees, clusters))
    except (TypeError, ValueError, IndexError):  # it needs one size
        is_blind = False
    refuse_if_any(
        {f"the observable {observable.name}": not is_blind},
        "a snapshot is padded with closed edges, and with vertices of size 0 and colour −1, and "
        "that changes its value. Record sums, and divide by own_vertices or own_edges afterwards",
    )
    return widened


def _probe(own: Size, room: Size, cluster: int, coloured: bool) -> Snapshot:
    """Return a made-up snapshot with clusters of this size, as `measure` would pad it."""
    vertices = np.arange(room.vertices, dtype=np.int32)
    is_own = vertices < own.vertices
    labels = np.where(is_own, vertices - vertices % cluster, vertices)
    sizes = np.bincount(labels[is_own], minlength=len(labels)).astype(np.int32)
    colours = np.where(is_own, labels % 2, np.int32(NO_COLOUR)) if coloured else None
    is_open = np.arange(room.edges) < own.edges * cluster // own.vertices
    return jax.tree.map(jnp.asarray, Snapshot(is_open, labels, sizes, colours))  # type: ignore[arg-type]
