"""Disorder averages, in which each chain has a model of its own."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TypeAlias

import jax
import numpy as np

from .._pytree import Tree, replace
from ..ensemble import programs, store
from ..ensemble.job import Run
from ..graph import Graph
from ..model import RandomCluster

Maker: TypeAlias = Callable[[jax.Array], Graph | RandomCluster]

_GRAPH_ARRAYS = ("edge_tails", "edge_heads", "wiring")


class Disorder:
    """The models that a function draws, all with the sizes and parameters of a template.

    Attributes:
        example: the model drawn from one fixed key, which stands for them all.
        fresh_p: whether the function returns models, so that p is drawn too.
    """

    def __init__(self, make: Maker, template: RandomCluster) -> None:
        if not callable(make):
            raise TypeError("fresh_graph must be a function from a key to a Graph or a model")
        self._make, self._template = make, template
        with programs.settings():
            made = make(jax.random.key(0, impl="threefry2x32"))
        self.fresh_p = isinstance(made, RandomCluster)
        self.example = self._as_model(made)

    def _as_model(self, made: Graph | RandomCluster) -> RandomCluster:
        if not isinstance(made, RandomCluster if self.fresh_p else Graph):
            raise TypeError(
                "fresh_graph must return a Graph for every key, or a model for every key, got "
                f"{type(made).__name__}"
            )
        model = made if isinstance(made, RandomCluster) else replace(self._template, graph=made)
        own, wanted = model.to_parameters(), self._template.to_parameters()
        for name in "num_vertices", "num_edges", "q", "field":
            if own.get(name, 0) != wanted.get(name, 0):
                raise ValueError(
                    f"fresh_graph gave {name} = {own.get(name, 0)}, but the model has "
                    f"{wanted.get(name, 0)}: only the edges, the boundary and p may differ"
                )
        # All chains share one program, which cannot count on what holds for some of the graphs.
        graph = replace(model.graph, rooting=None, single_class=False)
        p = np.broadcast_to(model.p, graph.num_edges) if self.fresh_p else model.p
        return replace(model, graph=graph, p=p)

    def parameters(self, of_example: Mapping[str, object]) -> dict[str, object]:
        """Return a run's attributes, without those that hold for the example alone."""
        drawn = (*_GRAPH_ARRAYS, "p") if self.fresh_p else _GRAPH_ARRAYS
        return {
            "fresh_graph": 1,
            "fresh_p": int(self.fresh_p),
            "graph_maker": store.digest(*(of_example[name] for name in drawn)),
            **{name: value for name, value in of_example.items() if name not in drawn},
        }

    def supplied(self, run: Run, chain_for: Callable[[RandomCluster, int], Tree]) -> Run:
        """Return the run in which replica i follows `chain_for(its model, i)`."""
        form = _form(chain_for(self.example, 0))

        def supply(own_key: jax.Array, replica: int) -> tuple[RandomCluster, int]:
            return self._as_model(self._make(own_key)), replica

        def prepare(made: tuple[RandomCluster, int]) -> Tree:
            chain = chain_for(*made)
            if _form(chain) != form:
                raise ValueError(
                    "with fresh_graph, the dynamics must have the same shapes and static fields "
                    'for every model, and this one does not: if it is built in, use engine="auto"'
                )
            return chain

        return dataclasses.replace(run, supply=supply, prepare=prepare)


def _form(tree: Tree) -> tuple[object, list[tuple[int, ...]]]:
    leaves, structure = jax.tree.flatten(tree)
    return structure, list(map(np.shape, leaves))
