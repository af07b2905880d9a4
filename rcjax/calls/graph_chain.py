"""A dynamics on a graph with its observables, in the form in which `rc.sample` runs it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._checks import Array
from .._pytree import Tree, pytree, replace, static
from ..dynamics import protocol
from ..dynamics.edwards_sokal import ClusterState, Labeller
from ..dynamics.observables import NAMES, Observer
from ..dynamics.protocol import Dynamics
from ..ensemble.jobs.heads import HEAD, HEAD_DIM
from ..model import RandomCluster
from ..results import sizes
from . import choosing, padded_chain
from .choosing import Held
from .observables import Observable, check_name, check_value
from .padding import Size
from .widening import without_overflow

DIMS = {"configuration": ("edge",), "colours": ("vertex",)}
TAKEN = {
    *(*NAMES, *DIMS, HEAD, HEAD_DIM, *sizes.OWN.values(), "parameters", "checkpoint"),
    *("chain", "draw", "edge", "vertex", "start", "recorded", "finished", "elapsed"),
}


class Seen(NamedTuple):
    """What a dynamics shows of a state."""

    configuration: jax.Array
    labels: jax.Array | None
    colours: jax.Array | None
    values: dict[str, jax.Array]  # its own observables


@pytree
class GraphChain:
    """What the job that records draws asks of a chain."""

    held: Held
    labeller: Labeller
    observer: Observer
    starts: Array  # bool, by start and edge
    observables: tuple[Observable, ...] = static()
    configurations: bool = static()
    dtypes: tuple[np.dtype, ...] = static()  # of the state's arrays, as `step` leaves them
    own: Size | None = None  # if the rest of the graph is padding

    @property
    def dynamics(self) -> Dynamics[Tree]:
        """The object that moves the state."""
        return self.held.value

    def moved_to(
        self, model: RandomCluster, held: Held, starts: Array, own: Size | None
    ) -> "GraphChain":
        """Return the chain on another model of the same size, with shapes that all such share."""
        # A built-in class notes its model outside its fields, and so does a subclass of one.
        if not choosing.survives_tracing(held.value, but_for=["model"]):
            raise TypeError(
                "with fresh_graph, the dynamics must be a pytree, so that each chain can have its "
                f"own arrays: decorate {type(held.value).__name__} with rc.pytree, and make all "
                "that it holds fields"
            )
        return replace(
            self,
            held=Held(held.value, None, self.held.fingerprint),
            labeller=Labeller(model.graph, self.labeller.engine),
            observer=self.observer.on_boundary(model.graph.wiring),
            starts=starts,
            own=own,
        )

    def start(self, key: jax.Array, which: jax.Array) -> Tree:
        """Return the first state."""
        first = _first_state(self.dynamics, key, jnp.asarray(self.starts)[which])
        arrays, structure = jax.tree.flatten(first)
        return jax.tree.unflatten(structure, map(jnp.asarray, arrays, self.dtypes))

    def draw(self, key: jax.Array, state: Tree) -> tuple[Tree, dict[str, jax.Array]]:
        """Return the next state and all its observables."""
        state = self.dynamics.step(key, state)
        seen = _seen(self.dynamics, state)
        labels = self.labeller.label(seen.configuration) if seen.labels is None else seen.labels
        clusters = ClusterState(seen.configuration, labels, seen.colours)
        if self.own is None:
            values, snapshot = self.observer.measure(clusters)
        else:
            values, snapshot = padded_chain.measure(self.observer, clusters, self.own)
        if self.configurations:
            values["configuration"] = seen.configuration
            values |= {} if seen.colours is None else {"colours": seen.colours}
        values |= {function.name: function(snapshot) for function in self.observables}
        return state, values | seen.values

    def skip(self, key: jax.Array, state: Tree) -> tuple[Tree, jax.Array]:
        """Return the next state and its number of open edges."""
        state = self.dynamics.step(key, state)
        is_open = state.configuration
        if self.own is not None:
            is_open = padded_chain.own_edges(is_open, self.own)
        return state, jnp.count_nonzero(is_open)


def _first_state(dynamics: Dynamics[Tree], key: jax.Array, is_open: jax.Array) -> Tree:
    if hasattr(dynamics, "random_init"):
        return dynamics.random_init(key, is_open)
    return dynamics.init(is_open)


def _seen(dynamics: Dynamics[Tree], state: Tree) -> Seen:
    labels_of, colours = protocol.shortcut(dynamics, "labels"), getattr(state, "colours", None)
    values = {}
    if hasattr(dynamics, "observe"):
        values = without_overflow(dynamics.observe, state, choosing.entries(state))
    return Seen(
        jnp.asarray(state.configuration, bool),
        None if labels_of is None else jnp.asarray(labels_of(state), jnp.int32),
        None if colours is None else jnp.asarray(colours, jnp.int32),
        {name: jnp.asarray(value) for name, value in values.items()},
    )


def use(dynamics: Dynamics[Tree], key: jax.Array, is_open: jax.Array) -> tuple[Tree, Seen]:
    """Call all of the dynamics that decides a result."""
    first_key, step_key = jax.random.split(key)
    first = jax.tree.map(jnp.asarray, _first_state(dynamics, first_key, is_open))
    if not hasattr(first, "configuration"):
        raise TypeError(
            f"the state of {type(dynamics).__name__} has no field configuration, so it is no "
            "dynamics on a graph: rc.first_passage takes any state"
        )
    state = dynamics.step(step_key, first)
    choosing.settled(first, state)
    return state, _seen(dynamics, state)


def per_edge(model: RandomCluster) -> Tree:
    """Return the shape of a configuration."""
    return jax.ShapeDtypeStruct((model.graph.num_edges,), bool)


def shapes(held: Held, model: RandomCluster) -> tuple[Tree, Seen]:
    """Return the shapes of a state and of what it shows, if they suit the model."""
    state, seen = held.shapes(use, jax.random.key(0), per_edge(model))
    n, m = model.graph.num_vertices, model.graph.num_edges
    for name, size in {"configuration": m, "labels": n, "colours": n}.items():
        if (array := getattr(seen, name)) is not None and array.shape != (size,):
            raise ValueError(
                f"the state's {name} must have shape ({size},) on this graph, got {array.shape}"
            )
    for name, value in seen.values.items():
        check_name(name, TAKEN)
        check_value(name, value)
    return state, seen
