"""Recurrences on an acyclic network, in linear time with derivatives of every order.

Reverse mode through a loop that reads and writes a carried array costs the whole array per step.
So the loop is never differentiated. Its result solves x = rule(x), and the derivative of that
equation is a triangular linear system, which is solved by one more loop.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

Links = tuple[jax.Array, ...]


class Network(NamedTuple):
    """Nodes 0, …, n − 1 and the links between them. A link to n stands for none."""

    order: jax.Array  # the nodes, each after its sources
    sources: Links  # for each node, those that it reads
    sinks: Links  # for each node, those that read it

    def reversed(self) -> "Network":
        """Return the network with every link turned round."""
        return Network(self.order[::-1], self.sinks, self.sources)


def read(values: jax.Array, index: jax.Array) -> jax.Array:
    """Return `values[index]` for indices known to be in range."""
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def write(values: jax.Array, index: jax.Array, value: Any) -> jax.Array:
    """Set one entry. Inside a loop this happens in place."""
    return lax.dynamic_update_index_in_dim(values, jnp.asarray(value, values.dtype), index, 0)


def _evaluate(rule: Callable[..., jax.Array], network: Network, data: Any) -> jax.Array:
    # With one write per step, and every read feeding it, XLA never copies the array.
    def visit(values: jax.Array, node: jax.Array) -> tuple[jax.Array, None]:
        inputs = [values[source[node]] for source in network.sources]
        own = jax.tree.map(lambda leaf: leaf[node] if leaf.ndim else leaf, data)
        return write(values, node, rule(inputs, own)), None

    return lax.scan(visit, jnp.zeros(len(network.order) + 1, jnp.float64), network.order)[0]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def sweep(rule: Callable[..., jax.Array], network: Network, data: Any) -> jax.Array:
    """Return x with x[v] = rule([x[source[v]] for source in sources], data[v]), and x[n] = 0.

    The rule acts entry by entry. `data` is a pytree of scalars and arrays with an entry per node.
    """
    return _evaluate(rule, network, data)


@sweep.defjvp
def _sweep_jvp(rule: Callable[..., jax.Array], primals: Any, tangents: Any) -> Any:
    network, data = primals
    values = sweep(rule, network, data)
    inputs = [read(values, source) for source in network.sources]
    drive = jax.jvp(partial(rule, inputs), (data,), (tangents[1],))[1]
    slopes = jax.grad(lambda inputs: rule(inputs, data).sum())(inputs)

    def residual(x: jax.Array) -> jax.Array:
        padded = jnp.pad(x, (0, 1))
        return x - _affine([read(padded, source) for source in network.sources], (0, slopes))

    def solve(_: Any, right: jax.Array) -> jax.Array:
        return _evaluate(_affine, network, (right, slopes))[:-1]

    def solve_transposed(_: Any, right: jax.Array) -> jax.Array:
        nodes = jnp.arange(len(right), dtype=jnp.int32)
        returning = [
            sum(
                jnp.where(source[sink] == nodes, slope[sink], 0)
                for source, slope in zip(network.sources, slopes, strict=True)
            )
            for sink in network.sinks
        ]
        return _evaluate(_affine, network.reversed(), (right, returning))[:-1]

    return values, jnp.pad(
        lax.custom_linear_solve(residual, drive, solve, solve_transposed), (0, 1)
    )


def _affine(inputs: list[jax.Array], coefficients: Any) -> jax.Array:
    offset, slopes = coefficients
    return offset + sum(slope * x for slope, x in zip(slopes, inputs, strict=True))
