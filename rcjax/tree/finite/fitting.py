"""Maximum likelihood for p and q, from configurations on a tree.

A configuration with k open edges that close c cycles through the boundary has a weight
proportional to (p / (q(1 − p)))^k q^c. So the log-likelihood is concave in the logarithms of these
two factors, and has a maximum exactly when the mean of (k, c) lies strictly inside the convex hull
of the possible values. That is decided first, in whole numbers.
"""

import dataclasses
import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import ArrayLike

from ... import _checks
from ...graph import Graph
from ...model import RandomCluster
from . import placement
from .forest import Forest, forest_of
from .marginals import forest_log_partition
from .network import Rule
from .sweep import sweep

_MAX_STEPS = 200
_BATCH_VERTICES = 2**24  # of the configurations whose clusters a GPU counts at once
_TIE_BREAK = 1e-12  # added to the price of an edge, in favour of fewer edges
_ROUNDING_PER_VERTEX = 1e-13  # of the log-likelihood
_LONGEST_STEP = 2.0  # in the logarithms
_MOST_HALVINGS = 30
_SETTLED = 1e-12  # the squared distance to the maximum, in standard errors


@dataclasses.dataclass(frozen=True, eq=False)
class Fit:
    """An estimate of p and q, or the reason why there is none.

    Attributes:
        samples: the number of configurations.
        reason: None if there is an estimate. Otherwise all that follow are None.
        p: the estimate of p.
        q: the estimate of q.
        p_error: the standard error of p, from the Fisher information.
        q_error: the standard error of q.
        covariance: of the estimates of (p, q), shape (2, 2).
        log_likelihood: of all the configurations, at the estimate.
    """

    samples: int
    reason: str | None = None
    p: float | None = None
    q: float | None = None
    p_error: float | None = None
    q_error: float | None = None
    covariance: np.ndarray | None = None
    log_likelihood: float | None = None

    def __repr__(self) -> str:
        if self.reason is not None:
            return f"Fit(no estimate: {self.reason})"
        estimates = f"p = {self.p:.6g} ± {self.p_error:.2g}, q = {self.q:.6g} ± {self.q_error:.2g}"
        return f"Fit({estimates}, samples = {self.samples:,})"


def fit(graph: Graph, configurations: ArrayLike) -> Fit:
    """Estimate one p and q from independent configurations on a tree with one wired class.

    Newton steps on the exact log-likelihood are controlled by Optax's line search. If the tree
    cannot separate p from q, or the likelihood has no maximum, the result says so instead.

    Args:
        graph: the tree and its boundary.
        configurations: bool, shape (samples, edges) or (edges,), in the order of `graph.edges`.
    """
    forest = forest_of(RandomCluster(graph, 0.5, 1.0))
    if forest.cycle is not None:
        raise ValueError("fit needs a tree, but the graph has a cycle: maximise with log_partition")
    observed = _checked(configurations, graph.num_edges)
    count, n, wired = len(observed), graph.num_vertices, int(forest.wired.sum())
    if wired < 2:
        return Fit(count, "on a free tree the law depends on p and q only by p / (p + q(1 − p))")
    if wired == n:
        return Fit(count, "every vertex is wired, so the law does not depend on q")
    opened, clusters = int(np.count_nonzero(observed)), int(_clusters(forest, observed))
    cycles = clusters + opened - count * (n - wired + 1)
    if cycles == 0:
        extreme = "no open path joins two wired vertices, so the likelihood rises as q → 0"
    elif clusters == count:
        extreme = "every vertex is joined to the boundary, so the likelihood rises as q → 0"
    elif _has_most_cycles(forest, opened, cycles, count):
        extreme = "no configuration could join more wired vertices with as few open edges"
    else:
        return _maximise(forest, np.array([opened, cycles]) / count, count)
    return Fit(count, f"the maximum is not attained: {extreme}")


def _checked(configurations: ArrayLike, m: int) -> np.ndarray:
    if _checks.is_traced(configurations):
        raise TypeError("fit is steered from the host: call it outside jit, vmap and grad")
    array = np.atleast_2d(configurations)
    if array.shape[1:] != (m,) or not len(array):
        raise ValueError(f"configurations must have shape (samples, {m}), got {array.shape}")
    if array.dtype != bool and not np.isin(array, (0, 1)).all():
        raise ValueError("configurations must hold only True and False, or 1 and 0")
    return array.astype(bool, copy=False)


@jax.jit
def _clusters(forest: Forest, observed: jax.Array) -> jax.Array:
    """The total number of clusters. With every edge frozen, Z is q to the power of that number."""

    def count(configuration: jax.Array) -> jax.Array:
        return forest_log_partition(forest, configuration.astype(jnp.float64), jnp.float64(math.e))

    batch = max(_BATCH_VERTICES // len(forest.parent), 1)
    one_by_one, in_batches = partial(lax.map, count), partial(lax.map, count, batch_size=batch)
    return jnp.rint(placement.by_platform(one_by_one, in_batches, observed)).sum()


def _has_most_cycles(forest: Forest, opened: int, cycles: int, count: int) -> bool:
    """Tell whether the mean lies on the upper hull, by raising a chord until it is a side."""
    low, high = (0, 0), (len(forest.owner), int(forest.wired.sum()) - 1)
    while True:
        run, rise = high[0] - low[0], high[1] - low[1]
        price = rise / run + _TIE_BREAK
        profit, slope = map(float, _best_profit(price, forest))
        corner = round(-slope), round(profit - price * slope)
        if (corner[1] - low[1]) * run <= (corner[0] - low[0]) * rise:
            return (cycles - count * low[1]) * run >= (opened - count * low[0]) * rise
        low, high = (corner, high) if corner[0] * count <= opened else (low, corner)


def _offer(children: jax.Array, own: tuple[jax.Array, jax.Array]) -> jax.Array:
    wired, price = own
    return jnp.maximum(jnp.where(wired, 1.0, children) - price, 0.0)


def _add_up_to_one(elders: jax.Array, offer: jax.Array) -> jax.Array:
    return jnp.where(elders + offer < 1, elders + offer, 1.0)


_WORTH = Rule(_offer, jnp.add, _add_up_to_one)


@jax.jit
@jax.value_and_grad
def _best_profit(price: jax.Array, forest: Forest) -> jax.Array:
    """The greatest c − price · k: the upward pass with maxima in the place of sums.

    A vertex's worth is what its branches would gain if it were wired. Worth beyond 1 pays for
    joining it to the boundary, and is profit.
    """
    own = forest.wired, price
    worth = sweep(_WORTH, forest.upwards, own)
    elder, youngest = forest.upwards.links()
    elders = jnp.where(forest.wired[forest.parent], 1.0, worth[elder])
    total = elders + _offer(worth[youngest], own)
    return jnp.where(forest.is_root | (total < 1), 0.0, total - 1).sum()


def _loss(logs: jax.Array, forest: Forest, mean: jax.Array) -> jax.Array:
    """Minus the mean log-likelihood, at the logarithms of p / (q(1 − p)) and of q."""
    log_odds, m = logs.sum(), len(forest.owner)
    log_z = forest_log_partition(forest, jax.nn.sigmoid(log_odds), jnp.exp(logs[1]))
    log_all_closed = (m + 2 - forest.wired.sum()) * logs[1] - m * jax.nn.softplus(log_odds)
    return log_z - log_all_closed - logs @ mean


@jax.jit
def _newton_step(logs: jax.Array, forest: Forest, mean: jax.Array) -> tuple[jax.Array, ...]:
    import optax

    def loss(logs: jax.Array) -> jax.Array:
        return _loss(logs, forest, mean)

    def slope(logs: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        value, gradient = jax.value_and_grad(loss)(logs)
        return gradient, (value, gradient)

    information, (value, gradient) = jax.jacfwd(slope, has_aux=True)(logs)
    rounding = _ROUNDING_PER_VERTEX * len(forest.parent)
    direction = -jnp.linalg.solve(information + rounding * jnp.eye(2), gradient)
    search = optax.chain(
        optax.clip_by_global_norm(_LONGEST_STEP),
        optax.scale_by_backtracking_linesearch(
            _MOST_HALVINGS, decrease_factor=0.5, atol=10 * rounding
        ),
    )
    update, _ = search.update(
        direction, search.init(logs), logs, value=value, grad=gradient, value_fn=loss
    )
    return optax.apply_updates(logs, update), value, information, -direction @ gradient


def _maximise(forest: Forest, mean: np.ndarray, count: int) -> Fit:
    logs = np.array([math.log(mean[0] / (len(forest.owner) - mean[0])), 0.0])  # the best at q = 1
    for _ in range(_MAX_STEPS):
        following, loss, information, decrement = map(np.asarray, _newton_step(logs, forest, mean))
        if abs(count * decrement) < _SETTLED:
            p, q = 1 / (1 + math.exp(-logs.sum())), math.exp(logs[1])
            jacobian = np.array([[p * (1 - p), p * (1 - p)], [0, q]])
            covariance = jacobian @ np.linalg.inv(count * information) @ jacobian.T
            p_error, q_error = map(math.sqrt, covariance.diagonal())
            return Fit(count, None, p, q, p_error, q_error, covariance, -count * float(loss))
        logs = following
    return Fit(count, "the maximum lies at a p too close to 0 or 1 for double precision")
