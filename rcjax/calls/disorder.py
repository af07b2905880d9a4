"""Disorder averages, in which each chain has a model of its own."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TypeAlias

import jax
import numpy as np

from .. import _random
from .._pytree import Tree, replace
from ..ensemble import programs, store
from ..ensemble.job import Run
from ..graph import Graph
from ..model import RandomCluster
from ..results import sizes
from . import padding
from .padding import OtherSize, Size, Survey

Maker: TypeAlias = Callable[[jax.Array], Graph | RandomCluster]
ChainMaker: TypeAlias = Callable[[RandomCluster, Size | None, int], Tree]


class Disorder:
    """The models that a function draws, all with the size and parameters of a template.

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
        for name in "q", "field":
            if own.get(name, 0) != wanted.get(name, 0):
                raise ValueError(
                    f"fresh_graph gave {name} = {own.get(name, 0)}, but the model has "
                    f"{wanted.get(name, 0)}: only the graph, the boundary and p may differ"
                )
        # All chains share one program, which cannot count on what holds for some of the graphs.
        graph = replace(model.graph, rooting=None, single_class=False)
        p = np.broadcast_to(model.p, graph.num_edges) if self.fresh_p else model.p
        return replace(model, graph=graph, p=p)

    def fitted(self, model: RandomCluster) -> tuple[RandomCluster, Size | None]:
        """Return a drawn model in the shape that all chains share, and its own size if padded."""
        if Size.of(model.graph) != Size.of(self._template.graph):
            raise OtherSize
        return model, None

    def parameters(self, of_example: Mapping[str, object]) -> dict[str, object]:
        """Return a run's attributes, without those that hold for the example alone."""
        drawn = (*sizes.GRAPH_ARRAYS, "p") if self.fresh_p else sizes.GRAPH_ARRAYS
        return {
            "fresh_graph": 1,
            "fresh_p": int(self.fresh_p),
            "graph_maker": store.digest(*(of_example[name] for name in drawn)),
            **{name: value for name, value in of_example.items() if name not in drawn},
        }

    def supplied(self, run: Run, chain_for: ChainMaker) -> Run:
        """Return the run in which replica i follows `chain_for(*fitted(its model), i)`."""
        form = _form(chain_for(*self.fitted(self.example), 0))

        def prepare(made: tuple[RandomCluster, int]) -> Tree:
            model, replica = made
            chain = chain_for(*self.fitted(model), replica)
            if _form(chain) != form:
                raise ValueError(
                    "with fresh_graph, the dynamics must have the same shapes and static fields "
                    'for every model, and this one does not: if it is built in, use engine="auto"'
                )
            return chain

        return dataclasses.replace(run, supply=self._supply, prepare=prepare)

    def _supply(self, own_key: jax.Array, replica: int) -> tuple[RandomCluster, int]:
        return self._as_model(self._make(own_key)), replica


class PaddedDisorder(Disorder):
    """The models that a function draws for so many chains, whatever their sizes.

    Attributes:
        survey: what the chains' graphs are like.
        room: the size to which they are padded.
        gains_boundary: whether some chain's graph is wired although the example is not.
    """

    def __init__(self, make: Maker, template: RandomCluster, key: _random.Key, chains: int) -> None:
        super().__init__(make, template)
        per_edge = {"one p for each edge": template.p.ndim > 0 and not self.fresh_p}
        padding.refuse_if_any(per_edge, "let the function return a model with its own p")
        self.survey = Survey.of(lambda own_key: self._as_model(make(own_key)).graph, key, chains)
        self.room = self.survey.room(self.example.graph)
        self.gains_boundary = self.survey.any_wired and not self.example.graph.wired

    def fitted(self, model: RandomCluster) -> tuple[RandomCluster, Size]:
        """Return a drawn model with its padding, and its own size."""
        own = Size.of(model.graph)
        p = np.pad(model.p, (0, int(self.room.edges - own.edges))) if self.fresh_p else model.p
        return replace(model, graph=padding.padded(model.graph, self.room), p=p), own

    def parameters(self, of_example: Mapping[str, object]) -> dict[str, object]:
        """Return a run's attributes, without those that hold for one graph alone."""
        parameters = super().parameters(of_example)
        # A saved run that did not record `boundary_connected` cannot go on as one that does.
        boundary = {"drawn_boundary": 1} if self.gains_boundary else {}
        return {k: value for k, value in parameters.items() if k not in sizes.OWN} | boundary

    def supplied(self, run: Run, chain_for: ChainMaker) -> Run:
        """Return that run, with each chain's size as coordinates."""
        coords = self.survey.coords(run.replica_dim)
        return super().supplied(dataclasses.replace(run, coords=coords), chain_for)

    def _supply(self, own_key: jax.Array, replica: int) -> tuple[RandomCluster, int]:
        model, _ = super()._supply(own_key, replica)
        self.survey.check(model.graph, replica)
        return model, replica


def _form(tree: Tree) -> tuple[object, list[tuple[int, ...]]]:
    leaves, structure = jax.tree.flatten(tree)
    return structure, list(map(np.shape, leaves))
