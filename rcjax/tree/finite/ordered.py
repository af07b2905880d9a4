"""Draw a tree's edges depth first, each from its exact law given those drawn before it.

Younger siblings come first. For q ≥ 1 these laws increase with the edges already open, so draws
that share their uniforms are ordered.

When the edge above a vertex is due, all else acts on it through one number, the *weight* of the
message at its parent: 1 if the parent's cluster has been joined to the boundary, and otherwise that
of the elder branches, still to be drawn, along the open path upwards. Given its uniform, the edge
opens if the weight is below a limit. Weights grow with the weights above them, so the same is true
of a whole open path down to the boundary. One pass upwards finds these limits, and one pass
downwards the weights, and neither has to wait for a sibling's subtree.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ... import _random
from .forest import Forest
from .network import Rule, evaluate, read
from .passes import Message, upward


class _Edge(NamedTuple):
    """The edge above each vertex."""

    elders: Message  # at the parent, of the parent itself and the elder siblings' branches
    limit: jax.Array  # the edge opens if the weight is below this

    def weight(self, inherited: jax.Array) -> jax.Array:
        """Return the weight that decides the edge, given that of all but the elder siblings."""
        return self.elders.joined + self.elders.free * inherited


class _Turn(NamedTuple):
    """What happens to the inherited weight on its way to a child."""

    first: jax.Array  # the weight that the youngest child inherits
    joining: jax.Array  # below this, a younger sibling joins the parent to the boundary


def draw_in_order(key: jax.Array, forest: Forest, p: jax.Array, q: jax.Array) -> jax.Array:
    """Return one exact configuration of a tree. p has an entry for each vertex's own edge."""
    p, q = jax.lax.stop_gradient((p, q))
    subtree, elders, _ = upward(forest, p, q)
    uniform = _random.uniform(_random.bits(key, jnp.arange(len(p))))
    edge = _Edge(elders, _opening_limit(uniform, subtree, p, q))

    own = forest.wired, edge
    limits = evaluate(_JOINING, forest.upwards, own)
    joining = _joining_limit(read(limits, forest.upwards.youngest), own)

    above = forest.downwards.above
    by_younger = jnp.where(above == forest.parent, 0.0, joining[above])
    edge_above = jax.tree.map(lambda values: values[above], edge)
    inherited = evaluate(_INHERITED, forest.downwards, (edge_above, by_younger, q))[:-1]
    return read(edge.weight(inherited) < edge.limit, forest.owner)


def _opening_limit(uniform: jax.Array, subtree: Message, p: jax.Array, q: jax.Array) -> jax.Array:
    """Solve uniform < `open_chance` for the weight w at the parent.

    The odds of opening are p (joined + free · w) against (1 − p) w · subtree.weight(q).
    """
    opens = (1 - uniform) * p
    excess = uniform * (1 - p) * subtree.weight(q) - opens * subtree.free
    return jnp.where(excess > 0, opens * subtree.joined / excess, jnp.inf)


def _joining_limit(of_children: jax.Array, own: tuple[jax.Array, _Edge]) -> jax.Array:
    """The inherited weight below which an edge opens and leads on to the boundary."""
    wired, edge = own
    limit = jnp.where(wired, edge.limit, jnp.minimum(edge.limit, of_children))
    room = limit - edge.elders.joined
    return jnp.where(room > 0, room / edge.elders.free, 0.0)


def _turn(at_parent: jax.Array, own: tuple[_Edge, jax.Array, jax.Array]) -> _Turn:
    edge, joining, q = own
    weight = edge.weight(at_parent)
    return _Turn(jnp.where(weight < edge.limit, weight, q), joining)  # a new cluster weighs q


def _both_turns(younger: _Turn, elder: _Turn) -> _Turn:
    return _Turn(younger.first, jnp.maximum(younger.joining, elder.joining))


def _inherit(of_younger: jax.Array, turn: _Turn) -> jax.Array:
    weight = jnp.where(of_younger > 0, of_younger, turn.first)
    return jnp.where(weight < turn.joining, 1.0, weight)


_JOINING = Rule(_joining_limit, jnp.maximum, jnp.maximum)
_INHERITED = Rule(_turn, _both_turns, _inherit)
