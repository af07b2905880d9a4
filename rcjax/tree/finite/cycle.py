"""One cycle with a message at each vertex, by transfer matrices whose entries are all positive.

Going round, vertices and edges alternate. Each is a site at which an event may happen: the tree at
a vertex joins it to the boundary, or an edge is closed. The arc walked so far is in one of five
states. In state 0 it is all open and off the boundary. States 1 to 4 say whether its first and its
last vertex are joined to the boundary: neither, the last, the first, or both.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ... import _random
from .passes import Message
from .placement import iterate
from .sweep import walk

_STATES = 5
_NEXT = np.array([[4, 2, 2, 4, 4], [1, 1, 1, 3, 3]], np.int32)  # after an event: vertex, edge
_ENDS_CLUSTER = np.array([[0, 0, 0, 0, 0], [0, 1, 0, 1, 0]], bool)

# For two arcs with the same two ends, which together make up the cycle:
_OPEN, _FIRST, _LAST = (
    np.logical_or.outer(holds, holds)
    for holds in np.array([[1, 0, 0, 0, 0], [0, 0, 0, 1, 1], [0, 0, 1, 0, 1]], bool)
)
_LAST_FREE = ~(_LAST | (_OPEN & _FIRST))
_FIRST_APART = ~(_OPEN | _FIRST)


class Cycle(NamedTuple):
    """The weights of the arcs on either side of every site."""

    quiet: jax.Array  # per site: the weight of no event
    moves: jax.Array  # per site and state: the weight of the event
    behind: jax.Array  # per site and state: the arc from the start up to the site
    ahead: jax.Array  # the same, of the arc that reaches the site the other way round
    log_weight: jax.Array
    q: jax.Array

    def outside(self) -> Message:
        """Return the message at each vertex of everything but its own tree."""
        pairs = self.behind[::2, :, None] * self.ahead[::2, None, :]
        pairs *= jnp.where(_FIRST_APART, self.q, 1.0)
        free, joined = (pairs * _LAST_FREE).sum((1, 2)), (pairs * ~_LAST_FREE).sum((1, 2))
        return Message(free / (free + joined), joined / (free + joined))

    def edge_marginals(self) -> jax.Array:
        """Return the chance that the edge from each vertex to the next is open."""
        opened, closed = ((self.behind * way)[1::2].sum(axis=1) for way in self._completions())
        return opened / (opened + closed)

    def sample(self, random_bits: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Draw which trees reach the boundary and which edges are open, from 64 bits per site."""
        quiet, event = self._completions()

        def happens(state: jax.Array, site: tuple[jax.Array, ...]) -> jax.Array:
            bits, chance, _ = site
            return _random.bernoulli(bits, chance[state])

        def move(state: jax.Array, site: tuple[jax.Array, ...]) -> jax.Array:
            *_, following = site
            return jnp.where(happens(state, site), following[state], state)

        sites = random_bits, event / (quiet + event), _alternate(_NEXT, len(quiet))
        events = jax.vmap(happens)(iterate(move, jnp.int32(0), sites)[:-1], sites)
        return events[::2], ~events[1::2]

    def _completions(self) -> tuple[jax.Array, jax.Array]:
        """Per site and state, the weight of all that is to come, without and with the event."""
        rest = self.ahead @ _closing(self.q)
        moved = jnp.take_along_axis(rest, _alternate(_NEXT, len(rest)), axis=1)
        return self.quiet[:, None] * rest, self.moves * moved


def solve_cycle(trees: Message, p: jax.Array, q: jax.Array) -> Cycle:
    """Sum over a cycle, given each vertex's tree and the p of its edge to the next vertex."""
    quiet = jnp.column_stack([trees.free, p]).ravel()
    event = jnp.column_stack([trees.joined, 1 - p]).ravel()
    moves = event[:, None] * _alternate(jnp.where(_ENDS_CLUSTER, q, 1.0), len(quiet))
    start, sites = jnp.eye(_STATES)[0], (quiet, moves, jnp.arange(len(quiet)) % 2 == 0)
    arcs = walk(_extend, start, sites)
    behind, whole = arcs[:-1], arcs[-1]
    ahead = walk(_extend, start, jax.tree.map(lambda rows: rows[::-1], sites))[-2::-1]
    scales = (behind * (quiet[:, None] + moves)).sum(axis=1)
    log_weight = jnp.log(scales).sum() + jnp.log(whole @ _closing(q)[0])
    return Cycle(quiet, moves, behind, ahead, log_weight, q)


def _extend(arc: jax.Array, site: tuple[jax.Array, ...]) -> jax.Array:
    """Take in one more site, and scale the weights of the states to a sum of 1."""
    quiet, moves, is_vertex = site
    at_vertex, at_edge = ((moves * arc) @ np.eye(_STATES)[following] for following in _NEXT)
    longer = quiet * arc + jnp.where(is_vertex, at_vertex, at_edge)
    return longer / longer.sum()


def _closing(q: jax.Array) -> jax.Array:
    """The factors q of the clusters at the two ends, for each pair of arcs."""
    return jnp.where(_FIRST_APART, q, 1.0) * jnp.where(_LAST_FREE, q, 1.0)


def _alternate(rows: jax.Array | np.ndarray, sites: int) -> jax.Array:
    return jnp.where(jnp.arange(sites)[:, None] % 2 == 0, rows[0], rows[1])
