"""Recurrences on a forest or along a line, in linear time with derivatives of every order.

Reverse mode through a loop that reads and writes a carried array costs the whole array per step,
and a loop that is sent to the host has no derivative at all. So the loop is never differentiated.
Its result solves x = rule(x), and the derivative of that equation is a triangular linear system,
which is solved by one more loop.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from .network import Network, Own, Rule, Term, evaluate, read
from .placement import iterate

Site = TypeVar("Site")  # a pytree of arrays with a row per site


class _Inputs(NamedTuple):
    """The two values that each vertex reads, or the derivatives of its own value in them."""

    beside: jax.Array
    beyond: jax.Array


class _Line(NamedTuple):
    slope: jax.Array
    offset: jax.Array

    def at(self, x: jax.Array) -> jax.Array:
        return self.offset + self.slope * x


def _line(beyond: jax.Array, own: tuple[jax.Array, _Inputs]) -> _Line:
    offset, slopes = own
    return _Line(slopes.beside, offset + slopes.beyond * beyond)


_AFFINE = Rule(
    term=_line,
    join=lambda first, second: _Line(first.slope * second.slope, second.at(first.offset)),
    apply=lambda beside, line: line.at(beside),
)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def sweep(rule: Rule[Own, Term], network: Network, data: Own) -> jax.Array:
    """Return each vertex's value under the rule, and a last 0, differentiably in the data."""
    return evaluate(rule, network, data)


@sweep.defjvp
def _sweep_jvp(
    rule: Rule[Own, Term], primals: tuple[Network, Own], tangents: tuple[Network, Own]
) -> tuple[jax.Array, jax.Array]:
    network, data = primals
    values = sweep(rule, network, data)
    beside, beyond = (read(values, link) for link in network.links())
    _, drive = jax.jvp(partial(rule.value, beside, beyond), (data,), (tangents[1],))
    slopes = jax.grad(lambda x: rule.value(x.beside, x.beyond, data).sum())(_Inputs(beside, beyond))

    def residual(x: jax.Array) -> jax.Array:
        beside, beyond = (read(jnp.pad(x, (0, 1)), link) for link in network.links())
        return x - slopes.beside * beside - slopes.beyond * beyond

    def solve(_: object, right: jax.Array) -> jax.Array:
        return evaluate(_AFFINE, network, (right, slopes))[:-1]

    def solve_transposed(_: object, right: jax.Array) -> jax.Array:
        backwards = network.reversed()
        returning = (
            slope.at[reader].get(mode="fill", fill_value=0)
            for slope, reader in zip(slopes, backwards.links(), strict=True)
        )
        return evaluate(_AFFINE, backwards, (right, _Inputs(*returning)))[:-1]

    tangent = lax.custom_linear_solve(residual, drive, solve, solve_transposed)
    return values, jnp.pad(tangent, (0, 1))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def walk(step: Callable[[jax.Array, Site], jax.Array], start: jax.Array, sites: Site) -> jax.Array:
    """Return a starting vector and what it becomes after each site, differentiably."""
    return iterate(step, start, sites)


@walk.defjvp
def _walk_jvp(
    step: Callable[[jax.Array, Site], jax.Array],
    primals: tuple[jax.Array, Site],
    tangents: tuple[jax.Array, Site],
) -> tuple[jax.Array, jax.Array]:
    start, sites = primals
    states = walk(step, start, sites)
    before = states[:-1]
    _, drive = jax.jvp(partial(jax.vmap(step), before), (sites,), (tangents[1],))

    def pushed(x: jax.Array, state: jax.Array, site: Site) -> jax.Array:
        return jax.jvp(lambda state: step(state, site), (state,), (x,))[1]

    def pulled(x: jax.Array, state: jax.Array, site: Site) -> jax.Array:
        return jax.vjp(lambda state: step(state, site), state)[1](x)[0]

    def residual(x: jax.Array) -> jax.Array:
        return x - jnp.pad(jax.vmap(pushed)(x[:-1], before, sites), ((1, 0), (0, 0)))

    def solve(_: object, right: jax.Array) -> jax.Array:
        rows = right[1:], before, sites
        return iterate(lambda x, row: row[0] + pushed(x, *row[1:]), right[0], rows)

    def solve_transposed(_: object, right: jax.Array) -> jax.Array:
        rows = jax.tree.map(lambda leaf: leaf[::-1], (right[:-1], before, sites))
        return iterate(lambda x, row: row[0] + pulled(x, *row[1:]), right[-1], rows)[::-1]

    drive = jnp.concatenate([tangents[0][None], drive])
    return states, lax.custom_linear_solve(residual, drive, solve, solve_transposed)
