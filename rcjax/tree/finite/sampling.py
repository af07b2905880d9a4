"""Exact independent samples on a tree or a unicyclic graph, by one pass up and one pass down.

On the way down each vertex is given a duty for the edges below it: they must not join it to the
boundary, they must, or they may, because it is joined already. Given its parent's duty, a vertex's
edge and its own duty depend on nothing else but the parent's choice of the first child to join it.
So every vertex draws its answer to all three duties at once, and the answers are composed along
the paths to the root by pointer jumping, with no loop over the edges.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ... import _random
from ...model import RandomCluster
from .cycle import Cycle
from .forest import Forest, forest_of
from .marginals import ascend
from .network import read

_BATCH_ENTRIES = 2**21
_PURPOSES = 4  # positions of the random stream for each vertex
_FOR_EDGE, _FOR_VERTEX, _FOR_CHOICE, _FOR_CYCLE = range(_PURPOSES)

# An answer is a duty, plus _OPEN if the edge is open. A table packs one answer per parent's duty.
_MUST_NOT, _MUST, _MAY, _OPEN = np.array([0, 1, 2, 4], np.uint16)
_DUTY, _ANSWER, _WIDTH = np.array([3, 7, 4], np.uint16)


class _Chances(NamedTuple):
    opens_if_may: jax.Array
    opens_if_must_not: jax.Array
    joins_alone: jax.Array  # that the vertex reaches the boundary, given that its edge is closed
    elder_joins: jax.Array  # that the parent, if it must, is joined before this branch
    branch_joins: jax.Array  # or by this branch at the latest
    cycle: Cycle | None


class Sampler(NamedTuple):
    """A forest after the upward pass, which all its samples share."""

    forest: Forest
    chances: _Chances

    def draw(self, keys: jax.Array) -> jax.Array:
        """Return a configuration for each key."""
        tables = jax.vmap(_tables, (0, None, None), 1)(keys, self.forest, self.chances)
        return read(_follow(tables, self.forest.parent) >= _OPEN, self.forest.owner).T

    def draw_first(self, key: jax.Array, count: int) -> jax.Array:
        """Return the first samples of the key's stream, in batches of bounded size."""
        return _in_batches(self, key, count)


def sampler_for(model: RandomCluster) -> Sampler:
    """Hang the model's graph, and make the upward pass."""
    forest = forest_of(model)
    return Sampler(forest, _chances(forest, model.p, model.q))


@jax.jit
def _chances(forest: Forest, p: jax.Array, q: jax.Array) -> _Chances:
    p, (subtree, before, after), cycle = ascend(forest, p, q)
    closed = (1 - p) * subtree.weight(q)
    joined = after.joined[forest.upwards.youngest[forest.parent]]
    # A chance is 0/0 only under a duty that is never given.
    return _Chances(
        p / (p + closed),
        jnp.nan_to_num(p * subtree.free / (p * subtree.free + closed)),
        subtree.connection(q),
        jnp.nan_to_num(before.joined / joined),
        jnp.nan_to_num(after.joined / joined),
        cycle,
    )


def _table(*answers: jax.Array) -> jax.Array:
    must_not, must, may = answers
    return must_not | (must << _WIDTH) | (may << 2 * _WIDTH)


def _answer(table: jax.Array, duty: jax.Array | np.uint16) -> jax.Array:
    return (table >> (_WIDTH * duty)) & _ANSWER


def _tables(key: jax.Array, forest: Forest, chances: _Chances) -> jax.Array:
    """Draw every vertex's answers, for one sample. A root gives the same answer to any duty."""
    vertices = jnp.arange(len(forest.parent), dtype=jnp.int64)

    def bits(places: jax.Array, purpose: int) -> jax.Array:
        return _random.bits(key, _PURPOSES * places.astype(jnp.int64) + purpose)

    edge, own = bits(vertices, _FOR_EDGE), bits(vertices, _FOR_VERTEX)
    choice = bits(forest.parent, _FOR_CHOICE)  # which all siblings share
    closed = jnp.where(_random.bernoulli(own, chances.joins_alone), _MUST, _MUST_NOT)
    may = jnp.where(_random.bernoulli(edge, chances.opens_if_may), _OPEN | _MAY, closed)
    must_not = jnp.where(
        _random.bernoulli(edge, chances.opens_if_must_not), _OPEN | _MUST_NOT, closed
    )
    must = jnp.where(_random.bernoulli(choice, chances.branch_joins), _OPEN | _MUST, must_not)
    must = jnp.where(_random.bernoulli(choice, chances.elder_joins), may, must)
    if chances.cycle is None:
        return _table(must_not, jnp.where(forest.is_root, closed, must), may)
    sites = jnp.arange(len(chances.cycle.quiet), dtype=jnp.int64)
    joined, opened = chances.cycle.sample(bits(sites, _FOR_CYCLE))
    answer = jnp.where(joined, _MUST, _MUST_NOT) | jnp.where(opened, _OPEN, 0)
    return _table(must_not, must, may).at[forest.cycle].set(_table(answer, answer, answer))


def _follow(tables: jax.Array, parent: jax.Array) -> jax.Array:
    """Compose each row of tables with those of its ancestors, and return the answers."""
    n = len(parent)

    def jump(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        tables, ancestor = carry
        reached = jnp.minimum(ancestor, n - 1)  # past a root a table is constant, so any will do
        higher = read(tables, reached)
        duties = (_answer(higher, duty) & _DUTY for duty in (_MUST_NOT, _MUST, _MAY))
        tables = _table(*(_answer(tables, duty) for duty in duties))
        return tables, jnp.where(ancestor == n, ancestor, read(ancestor, reached))

    return lax.while_loop(lambda carry: (carry[1] < n).any(), jump, (tables, parent))[0] & _ANSWER


@partial(jax.jit, static_argnames="count")
def _in_batches(sampler: Sampler, key: jax.Array, count: int) -> jax.Array:
    most = max(1, _BATCH_ENTRIES // len(sampler.forest.parent))
    batches = math.ceil(count / most)
    size = math.ceil(count / batches)

    def fill(batch: jax.Array, drawn: jax.Array) -> jax.Array:
        first = jnp.minimum(batch * size, count - size)
        keys = jax.vmap(partial(_random.fold, key))(first + jnp.arange(size))
        return lax.dynamic_update_slice_in_dim(drawn, sampler.draw(keys), first, 0)

    return lax.fori_loop(0, batches, fill, jnp.zeros((count, len(sampler.forest.owner)), bool))
