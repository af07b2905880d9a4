"""Cluster dynamics held in a window of the number of open edges."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .. import _checks
from .._checks import Array
from .._pytree import pytree, replace
from ..engines.redrawing import Bias, redraw_edges
from ..model import MOST_COLOURS, RandomCluster
from .clusters import ClusterDynamics
from .edwards_sokal import ClusterState


@pytree
class EdgeWindow(ClusterDynamics):
    """Cluster dynamics under a bias on the number b of open edges, for any real q ≥ 1.

    It is reversible for the model's measure times exp(log_bias[b − low]), restricted to
    low ≤ b ≤ high. A step colours the clusters as Chayes–Machta dynamics does, which for a whole
    number q is as Swendsen–Wang dynamics does, and redraws the edges within each active colour
    from their law under the bias. A state outside the window moves towards it as far as it can.

    Args:
        model: the model, with one p strictly between 0 and 1. Its graph, p and q may be traced.
        log_bias: finite numbers, for b = low, low + 1, and so on. They may be traced.
        low, high: the least and the greatest b, which may be traced. By default the window ends
            with `log_bias`.
        active: the number of active colours, at most q; by default ⌊q⌋.
    """

    q: Array
    active: Array
    bias: Bias
    log_factorials: Array

    def __init__(
        self,
        model: RandomCluster,
        log_bias: ArrayLike,
        low: Array | int = 0,
        *,
        high: Array | int | None = None,
        active: int | None = None,
    ) -> None:
        super().__init__(model, "compiled")
        p, q, m = self.p, model.q, len(self.edges)
        if p.shape:
            raise ValueError("a window of the edge count needs one p, not one for each edge")
        xp = _checks.array_module(p, q, log_bias, low, high)
        table = _checks.real("log_bias", log_bias)
        if table.ndim != 1 or not len(table):
            raise ValueError(f"log_bias must list one number or more, got shape {table.shape}")
        if active is None:
            self.active = xp.clip(xp.floor(q), 1, MOST_COLOURS)
        else:
            self.active = xp.asarray(_checks.integer("active", active, 1, MOST_COLOURS), float)
        self.q = _checks.checked(
            q, q >= self.active, "a window of the edge count needs q ≥ 1, and q ≥ active"
        )
        p = _checks.checked(p, (p > 0) & (p < 1), "a window of the edge count needs 0 < p < 1")
        bias = _bias(table, low, high, xp.log(p) - xp.log1p(-p))
        fits = (bias.low >= 0) & (bias.low <= m) & (bias.low <= bias.high)
        fits &= (bias.high < bias.low + len(table)) & xp.isfinite(table).all()
        message = f"the window needs 0 ≤ low ≤ {m:,}, and a finite log_bias from low to high"
        self.bias = bias._replace(low=_checks.checked(bias.low, fits, message))
        self.log_factorials = special.gammaln(np.arange(m + 1) + 1.0)

    def with_bias(self, log_bias: Array, low: Array | int, high: Array | int | None = None) -> Self:
        """Return the dynamics in another window. Nothing is checked, so this costs nothing."""
        return replace(self, bias=_bias(log_bias, low, high, self.bias.tilt))

    @property
    def scratch_bytes(self) -> int:
        """The memory that a step uses beside the state."""
        return 8 * (len(self.representatives) + 2 * len(self.edges) + len(self.bias.table))

    def move(self, key: jax.Array, state: ClusterState) -> ClusterState:
        """Colour the clusters and redraw the edges."""
        return self.advance(jax.random.bits(key, (2,), jnp.uint64), state, True)[0]

    def advance(
        self, seed: jax.Array, state: ClusterState, due: Array | bool
    ) -> tuple[ClusterState, jax.Array]:
        """Take a step from two random words if one is due, and count as well.

        The count is of the edges whose ends lay in different clusters before the step.
        """
        is_open, labels, between = redraw_edges(
            self.edges,
            self.representatives,
            self.log_factorials,
            state.configuration,
            state.labels,
            self.q,
            self.active,
            self.bias,
            seed,
            due,
        )
        return ClusterState(is_open, labels, None, self.stamp), between


def _bias(table: Array, low: Array | int, high: Array | int | None, tilt: Array) -> Bias:
    xp = _checks.array_module(table, low, high)
    first = xp.asarray(low, np.int64)
    last = first + len(table) - 1 if high is None else high
    return Bias(xp.asarray(table, np.float64), first, xp.asarray(last, np.int64), tilt)
