"""A recurrence on a forest, and its evaluation by vertices or by levels.

Each vertex reads at most two values: that of a sibling *beside* it, and that of a vertex *beyond*,
in the neighbouring level. So any degree costs two links per vertex. A link to n stands for none,
and reads 0.
"""

from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from ..._pytree import pytree, replace, static
from . import placement

Own = TypeVar("Own")  # a pytree of scalars and of arrays with an entry per vertex
Term = TypeVar("Term")  # a pytree of arrays with an entry per vertex

_WIDE_LEVEL = 4096  # vertices that a CPU visits while a GPU launches the kernels of one level
_FUSED_DOUBLINGS = 5  # so few are written out, which saves launches


class Rule(NamedTuple, Generic[Own, Term]):
    """A vertex's value is `apply(beside, term(beyond, own))`. All three act entry by entry.

    Applying `join(first, second)` must equal applying the two terms in turn. That lets all the
    siblings be evaluated at once.
    """

    term: Callable[[jax.Array, Own], Term]
    join: Callable[[Term, Term], Term]
    apply: Callable[[jax.Array, Term], jax.Array]

    def value(self, beside: jax.Array, beyond: jax.Array, own: Own) -> jax.Array:
        """Return the values of vertices, given the values that they read."""
        return self.apply(beside, self.term(beyond, own))


class Bounds(NamedTuple):
    """Upper bounds on the shape of a forest, which are known when a program is compiled."""

    levels: int
    children: int


@pytree
class Network:
    """The links of a forest, and the direction in which values flow along them.

    Upwards, a vertex reads its elder sibling and its youngest child. Downwards it reads its
    younger sibling, or its parent if it has none.
    """

    parent: jax.Array
    elder: jax.Array  # the previous sibling
    youngest: jax.Array  # the last child
    above: jax.Array  # the next sibling, or the parent of a last child
    order: jax.Array  # level by level from the roots; siblings are adjacent, the youngest first
    bounds: Bounds = static()
    upwards: bool = static(default=False)

    def reversed(self) -> "Network":
        """Return the network with every link turned round."""
        return replace(self, upwards=not self.upwards)

    def links(self, vertices: jax.Array | slice = slice(None)) -> tuple[jax.Array, jax.Array]:
        """Return the vertices beside and beyond these ones."""
        if self.upwards:
            return self.elder[vertices], self.youngest[vertices]
        above, none = self.above[vertices], len(self.parent)
        is_last = above == self.parent[vertices]
        return jnp.where(is_last, none, above), jnp.where(is_last, above, none)


def read(values: jax.Array, index: jax.Array) -> jax.Array:
    """Return `values[index]` for indices known to be in range."""
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def write(values: jax.Array, index: jax.Array, value: jax.Array) -> jax.Array:
    """Set one entry. Inside a loop this happens in place."""
    return lax.dynamic_update_index_in_dim(values, jnp.asarray(value, values.dtype), index, 0)


def evaluate(rule: Rule[Own, Term], network: Network, data: Own) -> jax.Array:
    """Return the value of each vertex, and a last 0. For derivatives, use `sweep`.

    A CPU visits one vertex at a time. A GPU takes a level at a time, unless the forest is so deep
    and narrow that its host is quicker.
    """
    by_vertex = partial(_by_vertex, rule)
    levels = network.bounds.levels
    if levels <= placement.SHORT_LOOP or len(network.order) >= levels * _WIDE_LEVEL:
        return placement.by_platform(by_vertex, partial(_by_level, rule), network, data)
    return placement.by_platform(by_vertex, partial(placement.on_host, by_vertex), network, data)


def _select(data: Own, vertices: jax.Array) -> Own:
    return jax.tree.map(lambda leaf: leaf[vertices] if leaf.ndim else leaf, data)


def _by_vertex(rule: Rule[Own, Term], network: Network, data: Own) -> jax.Array:
    # With one write per step, and every read feeding it, XLA never copies the array.
    def visit(values: jax.Array, vertex: jax.Array) -> tuple[jax.Array, None]:
        beside, beyond = network.links(vertex)
        value = rule.value(values[beside], values[beyond], _select(data, vertex))
        return write(values, vertex, value), None

    zeros = jnp.zeros(len(network.order) + 1, jnp.float64)
    return lax.scan(visit, zeros, network.order, reverse=network.upwards)[0]


def _by_level(rule: Rule[Own, Term], network: Network, data: Own) -> jax.Array:
    """Slide a window along the order, and settle in it every vertex that can be settled.

    A step finishes either a level or a whole window. So with windows of n / levels vertices, twice
    as many steps as levels are enough, and the work is linear however uneven the levels are.
    """
    n, levels = len(network.order), network.bounds.levels
    width = -(-n // levels)
    order = network.order[::-1] if network.upwards else network.order
    position = jnp.full(n + 1, -1, jnp.int32).at[order].set(jnp.arange(n, dtype=jnp.int32))
    slots = jnp.arange(width, dtype=jnp.int32)

    def settle(_: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        values, settled = state
        vertices = order[jnp.minimum(settled + slots, n - 1)]
        beside, beyond = network.links(vertices)
        ready = (position[beyond] < settled) & (settled + slots < n)
        count = jnp.where(ready, width, slots).min()

        parent = network.parent[vertices]
        family = jnp.where(parent == n, -1 - slots, parent)  # roots are not siblings
        terms = rule.term(values[beyond], _select(data, vertices))
        terms = _join_siblings(rule, terms, family, min(network.bounds.children, width))
        # The window's first family may have begun before it.
        earlier = jnp.where(family == family[0], values[beside[0]], 0.0)
        targets = jnp.where(slots < count, vertices, n + 1)
        return values.at[targets].set(rule.apply(earlier, terms), mode="drop"), settled + count

    start = jnp.zeros(n + 1, jnp.float64), jnp.int32(0)
    return lax.fori_loop(0, min(2 * levels, n), settle, start)[0]


def _join_siblings(rule: Rule[Own, Term], terms: Term, family: jax.Array, most: int) -> Term:
    """Join each term to all before it in its family, of at most `most`, by doubling the reach."""
    slots = jnp.arange(len(family), dtype=jnp.int32)

    def double(terms: Term, reach: jax.Array) -> tuple[Term, None]:
        partner = slots - reach
        related = (partner >= 0) & (family[partner] == family)
        joined = rule.join(_select(terms, partner), terms)
        return jax.tree.map(partial(jnp.where, related), joined, terms), None

    reaches = 1 << jnp.arange((most - 1).bit_length(), dtype=jnp.int32)
    return lax.scan(double, terms, reaches, unroll=len(reaches) <= _FUSED_DOUBLINGS)[0]
