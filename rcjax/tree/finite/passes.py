"""Messages, and the passes that carry them up and down a forest.

The paper's message f overflows at a vertex of high degree, and is infinite at a wired one. Here a
message is the pair (1/f, 1 − 1/f). Each half keeps its own digits, since the rules only add,
multiply and divide by positive numbers, and all are smooth at p = 0 and p = 1.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from .forest import Forest
from .network import Rule, read
from .sweep import sweep

_TINY = 2.0**-1000  # keeps a packed `free` of 0 apart from a packed `joined` of 0


class Message(NamedTuple):
    """The weights with which part of a graph leaves a vertex free or joins it to the boundary.

    They sum to 1, and leave out the factor q of the vertex's own cluster.
    """

    free: jax.Array
    joined: jax.Array

    def merge(self, other: "Message") -> "Message":
        """Combine two parts that share only the vertex and the boundary."""
        return Message(self.free * other.free, self.joined + self.free * other.joined)

    def wire(self, wired: jax.Array) -> "Message":
        """Put the vertex on the boundary where `wired` holds."""
        return Message(jnp.where(wired, 0.0, self.free), jnp.where(wired, 1.0, self.joined))

    def weight(self, q: jax.Array) -> jax.Array:
        """Return the total weight if nothing more is attached to the vertex."""
        return self.joined + q * self.free

    def connection(self, q: jax.Array) -> jax.Array:
        """Return the chance that the vertex is joined to the boundary, in this part alone."""
        return self.joined / self.weight(q)

    def across(self, p: jax.Array, q: jax.Array) -> tuple["Message", jax.Array]:
        """Return the message at the far end of an edge, which is Φ, and its normaliser."""
        free, joined = (1 - p) * self.weight(q) + p * self.free, p * self.joined
        total = free + joined
        return Message(free / total, joined / total), total

    def pack(self) -> jax.Array:
        """Return one number: `joined` or −`free`, whichever is smaller."""
        return jnp.where(self.joined < self.free, self.joined, -(self.free + _TINY))

    @staticmethod
    def unpack(packed: jax.Array) -> "Message":
        """Undo `pack`. The number 0 is the message of nothing."""
        free = jnp.where(packed < 0, -packed - _TINY, 1 - packed)
        return Message(free, jnp.where(packed < 0, 1 + packed, packed))


def open_chance(one: Message, other: Message, p: jax.Array, q: jax.Array) -> jax.Array:
    """Return the chance that an edge is open, given the messages of the parts at its two ends."""
    opened = p * (one.merge(other).weight(q) / one.weight(q))
    return opened / (opened + (1 - p) * other.weight(q))


class Upward(NamedTuple):
    """For each vertex, three messages from below."""

    subtree: Message  # at the vertex, of its subtree
    before: Message  # at its parent, of the parent itself and the elder siblings' branches
    after: Message  # the same with its own branch


def _add(packed: jax.Array, branch: Message) -> jax.Array:
    return Message.unpack(packed).merge(branch).pack()


def _branch(children: jax.Array, own: tuple[jax.Array, ...]) -> Message:
    wired, p, q = own
    return Message.unpack(children).wire(wired).across(p, q)[0]


def _crossing(above: jax.Array, own: tuple[jax.Array, ...]) -> Message:
    packed, p, q = own
    return Message.unpack(above).merge(Message.unpack(packed)).across(p, q)[0]


_UP = Rule(_branch, Message.merge, _add)
_DOWN = Rule(_crossing, Message.merge, _add)


def upward(forest: Forest, p: jax.Array, q: jax.Array) -> Upward:
    """Pass messages from the leaves to the roots. p has an entry for each vertex's own edge."""
    packed = sweep(_UP, forest.upwards, (forest.wired, p, q))
    elder, youngest = forest.upwards.links()
    parent_wired = forest.wired[forest.parent] & ~forest.is_root
    return Upward(
        Message.unpack(read(packed, youngest)).wire(forest.wired),
        Message.unpack(read(packed, elder)).wire(parent_wired),
        Message.unpack(packed[:-1]).wire(parent_wired),
    )


def downward(
    forest: Forest, p: jax.Array, q: jax.Array, below: Upward, at_roots: jax.Array
) -> Message:
    """Return, for each vertex, the message at its parent of everything but its own branch.

    A root's answer is given, packed, by `at_roots`. No branch is ever divided out of a product,
    which would be 0/0 where p = 1 ties a vertex to the boundary.
    """
    # A last child gets what lies above its parent, and each sibling adds its branch and hands on.
    above = forest.downwards.above
    is_last = above == forest.parent
    added = jnp.where(is_last, below.before.pack()[above], below.subtree.pack()[above])
    added = jnp.where(forest.is_root, at_roots, added)
    crossed = jnp.where(forest.is_root, 1.0, p[above])
    packed = sweep(_DOWN, forest.downwards, (added, crossed, q))
    return Message.unpack(packed[:-1]).merge(below.before)
