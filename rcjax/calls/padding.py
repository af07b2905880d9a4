"""Replicas on graphs of different sizes, which share one program by being padded to one size.

Padding comes after a graph's own vertices and edges, and is never joined to them. Random numbers
are drawn by position, so a replica has the very bits that it would have on its graph alone.
"""

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import jax
import numpy as np
import xarray as xr

from .. import _random
from .._memory import require_memory
from .._pytree import replace
from ..ensemble import driver, hosts, inputs, interrupts, programs
from ..graph import FREE, Graph, Rooting
from ..results import sizes

Result = TypeVar("Result")

_ROOM_BITS = 3  # the leading bits of a padded size, so that similar runs share their program
_SURVEY_BYTES = 64  # by replica, with its share of the result


class Size(NamedTuple):
    """A graph's own numbers of vertices and edges."""

    vertices: np.int64
    edges: np.int64

    @staticmethod
    def of(graph: Graph) -> "Size":
        """Count them."""
        return Size(np.int64(graph.num_vertices), np.int64(graph.num_edges))


class OtherSize(ValueError):
    """A replica's graph has another size than the model's, so the run must be padded."""


def in_any_size(
    out: driver.Out, alike: Callable[[], Result], padded: Callable[[], Result]
) -> Result:
    """Run on graphs of the model's size, or else padded once a graph proves to have another."""
    if out is None or not hosts.on_first(lambda: _holds_sizes(Path(out).expanduser())):
        earlier = interrupts.last_partial()
        try:
            return alike()
        except OtherSize:
            interrupts.remember(earlier)  # this run has not stopped
    return padded()


def _holds_sizes(path: Path) -> bool:
    if not path.is_file():
        return False
    # What is wrong with a damaged file is for the driver to say.
    with (
        contextlib.suppress(Exception),
        interrupts.postponed(),
        xr.open_dataset(path, engine="h5netcdf", decode_timedelta=False) as saved,
    ):
        return sizes.differ(saved)
    return False


def refuse_if_any(obstacles: dict[str, bool], reason: str) -> None:
    """Refuse the first of these options that is in use, since padding would change its meaning."""
    used = [name for name, is_used in obstacles.items() if is_used]
    if used:
        raise ValueError(
            f"fresh_graph gives graphs of other sizes than the model's, so {used[0]} cannot be "
            f"used: {reason}"
        )


@dataclasses.dataclass(frozen=True)
class Survey:
    """What all the replicas' graphs are like.

    Attributes:
        vertices, edges: the size of each.
        tree_bounds: if all are trees with at most one wired class, bounds on depth and degree.
        any_wired: whether any has a wired vertex.
    """

    vertices: np.ndarray
    edges: np.ndarray
    tree_bounds: tuple[int, int] | None
    any_wired: bool

    @staticmethod
    def of(draw: Callable[[jax.Array], Graph], key: _random.Key, replicas: int) -> "Survey":
        """Draw every replica's graph, and keep none."""
        require_memory(f"the sizes of {replicas:,} graphs", _SURVEY_BYTES * replicas)
        counts = np.zeros((2, replicas), np.int64)
        all_trees, depth, degree, any_wired = True, 0, 0, False
        with programs.settings():
            key = _random.as_key(key)
            for replica in range(replicas):
                graph = draw(inputs.key_of(key, replica))
                counts[:, replica] = Size.of(graph)
                any_wired |= bool(graph.wiring.max() != FREE)
                if graph.rooting is None or not graph.single_class:
                    all_trees = False
                else:
                    depth = max(depth, graph.rooting.depth_bound)
                    degree = max(degree, graph.rooting.degree_bound)
        return Survey(counts[0], counts[1], (depth, degree) if all_trees else None, any_wired)

    def coords(self, dim: str) -> dict[str, tuple[str, np.ndarray]]:
        """Return the coordinates that give a result each replica's size."""
        counts = {"num_vertices": self.vertices, "num_edges": self.edges}
        return {own: (dim, counts[name]) for name, own in sizes.OWN.items()}

    def check(self, graph: Graph, replica: int) -> None:
        """Refuse a graph that is not the one surveyed."""
        if Size.of(graph) != (self.vertices[replica], self.edges[replica]):
            raise ValueError(
                "fresh_graph gave graphs of two sizes for one key: it must take all of its "
                "randomness from that key"
            )

    def room(self, *others: Graph) -> Size:
        """Return a size that holds all the graphs and these, with a vertex and an edge to spare."""
        largest = np.max([(self.vertices.max(), self.edges.max()), *map(Size.of, others)], axis=0)
        return Size(*(np.int64(_rounded_past(int(count))) for count in largest))


def _rounded_past(count: int) -> int:
    unit = 1 << max(count.bit_length() - _ROOM_BITS, 0)
    return (count // unit + 1) * unit


def padded(graph: Graph, room: Size) -> Graph:
    """Return the graph with isolated free vertices added, and loops at the last of them."""
    loops = np.full((room.edges - graph.num_edges, 2), room.vertices - 1, np.int32)
    return _extended(graph, loops, int(room.vertices), None)


def padded_tree(tree: Graph, edges: int, bounds: tuple[int, int]) -> Graph:
    """Return the tree with free leaves added to its root. Their edges must stay closed."""
    assert tree.rooting is not None
    leaves = np.arange(tree.num_vertices, edges + 1, dtype=np.int32)
    roots = np.zeros_like(leaves)
    rooting = Rooting(np.concatenate([tree.rooting.parent, roots]), *bounds)
    return _extended(tree, np.stack([roots, leaves], axis=1), edges + 1, rooting)


def _extended(graph: Graph, edges: np.ndarray, vertices: int, rooting: Rooting | None) -> Graph:
    free = np.full(vertices - graph.num_vertices, FREE, np.int32)
    return replace(
        Graph([], 1),  # which has no labels, weights or geometry to go stale
        edges=np.concatenate([graph.edges, edges]),
        wiring=np.concatenate([graph.wiring, free]),
        rooting=rooting,
        single_class=rooting is not None,
    )
