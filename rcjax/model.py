"""The random-cluster model, and the Potts model that it represents."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _checks
from ._checks import Array
from ._pytree import pytree, replace, static
from .graph import Graph

# A configuration: all edges open, all closed, or one truth value per edge.
Start: TypeAlias = Literal["open", "closed"] | ArrayLike

MOST_COLOURS = 2**31 - 1


@pytree
class RandomCluster:
    """The measure that weighs a set A of open edges by p^|A| (1 − p)^|E∖A| q^clusters(A).

    Clusters are counted after wiring, isolated vertices included. p and q may be traced.

    Args:
        graph: the graph and its boundary.
        p: in [0, 1]; one number, or one per edge in the order of `graph.edges`.
        q: any real number above 0.
    """

    graph: Graph
    p: Array
    q: Array

    def __init__(self, graph: Graph, p: ArrayLike, q: ArrayLike) -> None:
        self.graph = graph
        self.p = _per_edge("p", _checks.real("p", p, 0, 1), graph)
        self.q = _checks.real("q", q, 0, strict=True)
        if self.q.shape:
            raise ValueError(f"q must be one number, got shape {self.q.shape}: use vmap or rc.scan")

    @property
    def field_if_any(self) -> Array | None:
        """The field, or None if it is known to be 0. Only `Potts` can have one."""
        return None

    @property
    def p_hat(self) -> Array:
        """p / (p + q(1 − p)): the chance that an edge is open if nothing else joins its ends."""
        return self.p / (self.p + self.q * (1 - self.p))

    def to_parameters(self) -> dict[str, Any]:
        """Return the model as numbers and one-dimensional arrays, as results store it."""
        edges = np.asarray(self.graph.edges)
        return {
            "p": np.asarray(self.p)[()],
            "q": float(self.q),
            "num_vertices": self.graph.num_vertices,
            "num_edges": self.graph.num_edges,
            "edge_tails": edges[:, 0],
            "edge_heads": edges[:, 1],
            "wiring": np.asarray(self.graph.wiring),
            **({} if self.field_if_any is None else {"field": float(self.field_if_any)}),
        }

    @staticmethod
    def from_parameters(parameters: Mapping[str, Any]) -> "RandomCluster":
        """Rebuild the model of a run from the `attrs` of its Dataset."""
        edges = np.column_stack([parameters["edge_tails"], parameters["edge_heads"]])
        graph = Graph(edges, parameters["num_vertices"]).with_wiring(parameters["wiring"])
        model = RandomCluster(graph, parameters["p"], parameters["q"])
        return in_field(model, parameters["field"]) if "field" in parameters else model


@pytree
class Potts(RandomCluster):
    """The measure that weighs a colouring by exp(β · number of edges whose ends agree).

    Without a field it is the random-cluster model with p = 1 − exp(−β), and is accepted wherever
    that is. The vertices of a wired class share one colour.

    Args:
        graph: the graph and its boundary.
        beta: at least 0; one number, or one per edge. It may be traced.
        q: the number of colours.
        field: at least 0. It multiplies the weight by e^field for each vertex of colour 0. Only the
            dynamics with colours and the Edwards–Sokal maps take a field, or one that is traced.
    """

    colours: int = static()
    _field: Array | None

    def __init__(self, graph: Graph, beta: ArrayLike, q: int, field: ArrayLike = 0) -> None:
        strength = _checks.real("field", field, 0)
        if strength.shape:
            raise ValueError(f"field must be one number, got shape {strength.shape}")
        self._field = strength if _checks.is_traced(strength) or strength else None
        coupling = _per_edge("beta", _checks.real("beta", beta, 0), graph)
        self.colours = _checks.integer("q", q, 1, MOST_COLOURS)
        super().__init__(graph, -_checks.array_module(coupling).expm1(-coupling), self.colours)

    @property
    def field(self) -> Array:
        """The field that favours colour 0."""
        return np.zeros(()) if self._field is None else self._field

    @property
    def field_if_any(self) -> Array | None:
        """The field, or None if it is known to be 0."""
        return self._field


def in_field(model: RandomCluster, field: float) -> Potts:
    """Return the Potts model with this very p, which may be 1, in a field."""
    if model.q % 1:
        raise ValueError(f"a field needs colours, and so a whole number q, got {model.q:g}")
    return replace(Potts(model.graph, 0, int(model.q), field), p=model.p)


def check_graph(graph: Graph) -> Graph:
    """Return the graph if it is one."""
    if not isinstance(graph, Graph):
        raise TypeError(
            f"graph must be an rcjax Graph, got {type(graph).__name__}: convert it with rc.Graph, "
            "rc.graphs.from_networkx or rc.graphs.from_sparse"
        )
    return graph


def _per_edge(name: str, values: Array, graph: Graph) -> Array:
    if values.shape not in ((), (check_graph(graph).num_edges,)):
        raise ValueError(
            f"{name} must be one number or one per edge, shape ({graph.num_edges},), "
            f"got shape {values.shape}"
        )
    return values


def check_model(model: RandomCluster, *, takes_field: bool = False) -> RandomCluster:
    """Return the model if it is one model, and has no field unless the caller can take one."""
    if not isinstance(model, RandomCluster):
        raise TypeError(f"model must be rc.RandomCluster(graph, p, q), got {type(model).__name__}")
    if model.graph.edges.ndim != 2:
        raise ValueError("the model holds a stack of graphs: build it inside vmap, from one")
    if model.field_if_any is not None and not takes_field:
        raise ValueError(
            "the model has a field, which this does not support: sample it with the dynamics "
            "swendsen-wang, wolff or potts-glauber, or with your own if that sets takes_field"
        )
    return model


def for_chains(model: RandomCluster, *, takes_field: bool = False) -> RandomCluster:
    """Return the model, refusing a traced p, q or field that was out of range.

    The model holds NaN for such a value, but a configuration has no NaN to pass it on by.
    """
    p, q, field = check_model(model, takes_field=takes_field).p, model.q, model.field_if_any
    if not _checks.is_traced(p, q, field):
        return model
    is_number = (p == p).all() & (q == q) & (field == field)
    message = (
        "p must lie in [0, 1], beta and field in [0, inf) and q in (0, inf): a traced one does not"
    )
    return replace(model, p=_checks.checked(p, is_number, message))


def as_configuration(name: str, start: Start, num_edges: int) -> Array:
    """Return "open", "closed", or one truth value per edge, as a boolean array."""
    if isinstance(start, str):
        return np.full(num_edges, _checks.choice(name, start, ("open", "closed")) == "open")
    array = _checks.array_module(start).asarray(start)
    if array.shape != (num_edges,):
        raise ValueError(f"{name} must have one entry per edge, ({num_edges},), got {array.shape}")
    if array.dtype == bool:
        return array.copy()
    message = f"{name} must hold only True and False, or 1 and 0"
    return _checks.checked(array == 1, ((array == 0) | (array == 1)).all(), message)
