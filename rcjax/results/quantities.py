"""The means that a function given to `rc.estimate` sees, and the ready-made functions."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, TypeAlias

import numpy as np

from .._checks import Array
from .draws import Undefined as Undefined
from .pools import Covariance, Term, Unweighted, Weighted, names_in


class Means(Mapping[str, Array]):
    """Each recorded name's mean. `means["a", "b"]` is the mean of the product of two or more.

    Attributes:
        asked: the values of the terms that have been looked up.
    """

    def __init__(
        self, point: Unweighted | Weighted, asked: dict[Term, Array] | None = None
    ) -> None:
        self._point, self.run, self.asked = point, point.runs[0], asked or {}

    def __getitem__(self, names: str | tuple[str, ...]) -> Array:
        return self._look_up(names)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self.run

    def __iter__(self) -> Iterator[str]:
        return iter(self.run)

    def __len__(self) -> int:
        return len(list(self.run))

    @property
    def p(self) -> np.ndarray:
        """The p at which the means are taken."""
        return self._point.p

    @property
    def q(self) -> float:
        """The q at which the means are taken."""
        return self._point.q

    def covariance(self, one: str, other: str) -> Array:
        """Return a covariance. With a disorder for each chain, it is the mean thermal one."""
        if self.run.design.fresh:
            return self._look_up(Covariance(one, other))
        return self[one, other] - self[one] * self[other]

    def _look_up(self, term: Term) -> Array:
        if term not in self.asked:
            for name in names_in(term):
                if obstacle := name in self.run and self._point.obstacle(name):
                    raise Undefined(f"{name} cannot be reweighted in q. It is {obstacle}")
            self.asked[term] = self._point.average(term)[()]
        return self.asked[term]


def energy(means: Means) -> Array:
    """Return minus the mean number of edges whose ends agree, per vertex."""
    _require(means, "energy", "open_edges")
    return -means["open_edges"] / (_uniform_p(means) * means.run.num_vertices)


def heat_capacity(means: Means) -> Array:
    """Return β² times the variance of the number of edges whose ends agree, per vertex."""
    _require(means, "heat_capacity", "open_edges")
    p = _uniform_p(means)
    # Each agreeing edge is open with chance p, and those coins add their own variance.
    variance = means.covariance("open_edges", "open_edges") - (1 - p) * means["open_edges"]
    return math.log1p(-p) ** 2 * variance / (p**2 * means.run.num_vertices)


def susceptibility(means: Means) -> Array:
    """Return ⟨M²⟩ per vertex, where M sums unit vectors to the corners of a simplex."""
    _require(means, "susceptibility", "second_moment")
    return means["second_moment"]


def binder_ratio(means: Means) -> Array:
    """Return ⟨M⁴⟩ / ⟨M²⟩², in which the colours of the clusters are averaged exactly."""
    _require(means, "binder_ratio", "second_moment", "fourth_moment")
    q = means.q
    if q <= 1:
        raise Undefined(f"binder_ratio needs q > 1, got {q:g}")
    pairs = means["second_moment", "second_moment"]
    singles = means["fourth_moment"] / means.run.num_vertices
    return ((q + 1) * pairs - 2 * singles) / ((q - 1) * means["second_moment"] ** 2)


def correlation_length(means: Means) -> Array:
    """Return the second-moment ξ in lattice steps, with its square averaged over the axes."""
    squares, _ = _squared_lengths(means)
    return squares.mean() ** 0.5


def correlation_ratio(means: Means) -> Array:
    """Return ξ / L, with its square averaged over the axes."""
    squares, periods = _squared_lengths(means)
    return (squares / periods**2).mean() ** 0.5


def _squared_lengths(means: Means) -> tuple[Array, np.ndarray]:
    """Return ξ² and the period, for each axis of more than one cell. Others have no momentum."""
    if "structure_factor" not in means or "periods" not in means.run.facts:
        raise Undefined(
            "the correlation length needs a run on a periodic lattice, with the attribute periods "
            "and the observable structure_factor"
        )
    periods = np.atleast_1d(np.asarray(means.run.facts["periods"]))
    axes = np.flatnonzero(periods > 1)
    if not axes.size:
        raise Undefined("the correlation length needs a lattice of more than one cell")
    momenta = 2 * np.sin(np.pi / periods[axes])
    ratios = susceptibility(means) / means["structure_factor"][axes]
    return (ratios - 1) / momenta**2, periods[axes]


def _require(means: Means, quantity: str, *names: str) -> None:
    if means.run.has_field:
        raise Undefined(f"{quantity} is defined without a field: pass your own function")
    for name in names:
        if name not in means:
            raise Undefined(f"{quantity} needs {name}, which the run did not record")


def _uniform_p(means: Means) -> float:
    if means.p.ndim or means.p in (0, 1):
        raise Undefined("the energy needs one p for all edges, strictly between 0 and 1")
    return float(means.p)


Function: TypeAlias = Callable[[Means], Array | float]
Name: TypeAlias = Literal[
    "energy",
    "heat_capacity",
    "susceptibility",
    "binder_ratio",
    "correlation_length",
    "correlation_ratio",
]
READY_MADE: dict[str, Function] = {
    function.__name__: function
    for function in (
        energy,
        heat_capacity,
        susceptibility,
        binder_ratio,
        correlation_length,
        correlation_ratio,
    )
}
