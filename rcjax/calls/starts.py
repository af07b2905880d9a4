"""Where the chains of a sample start."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from .. import _checks
from .._pytree import Tree
from ..model import RandomCluster, Start, as_configuration

StartChoice: TypeAlias = Start | Literal["both"] | Sequence[Start]

_EXTREMES = ("open", "closed")


def lists_starts(start: Tree, rank: int) -> bool:
    """Tell a start for each chain from one for all, which is a word or has so many dimensions."""
    if isinstance(start, list | tuple):
        return any(isinstance(one, str) or np.ndim(one) >= rank for one in start)
    return np.ndim(start) > rank


def check_one_each(starts: Tree, chains: int) -> list[Tree]:
    """Return the starts as a list, if there are as many as chains."""
    if len(starts) != _checks.integer("chains", chains, 1):
        raise ValueError(
            f"start lists {len(starts):,} starts for {int(chains):,} chains: give one for each "
            f"chain, as with chains={len(starts)}"
        )
    return list(starts if isinstance(starts, list | tuple) else np.asarray(starts))


class Starts(NamedTuple):
    """The starts that the chains on a graph take in turn: names of extremes, or configurations."""

    each: list[str | np.ndarray]

    @staticmethod
    def chosen(start: StartChoice, chains: int, num_edges: int) -> "Starts":
        """Check the argument `start`."""
        if isinstance(start, str):
            both = _checks.choice("start", start, ("both", *_EXTREMES)) == "both"
            return Starts([*_EXTREMES] if both else [start])
        listed: list[Tree] = check_one_each(start, chains) if lists_starts(start, 1) else [start]
        return Starts([_checked(one, num_edges) for one in listed])

    @property
    def names(self) -> list[str]:
        """What a result calls each start."""
        return [one if isinstance(one, str) else "given" for one in self.each]

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """What a saved run keeps beside the names."""
        given = [one for one in self.each if not isinstance(one, str)]
        return {"given_start": np.concatenate(given).astype(np.int8)} if given else {}

    def of_chain(self, number: int) -> "Starts":
        """Return one chain's start alone."""
        return Starts([self.each[number % len(self.each)]])

    def configurations(self, model: RandomCluster) -> np.ndarray:
        """Return truth values by start and edge. The extremes are among those that can occur."""
        m = model.graph.num_edges
        extremes = {"open": np.full(m, model.p > 0), "closed": np.full(m, model.p == 1)}
        return np.stack([extremes[one] if isinstance(one, str) else one for one in self.each])


def _checked(start: Start, num_edges: int) -> str | np.ndarray:
    if isinstance(start, str):
        return _checks.choice("a chain's start", start, _EXTREMES)
    return np.asarray(as_configuration("start", start, num_edges))
