"""Where a loop runs. A turn costs a CPU nanoseconds, and a GPU several kernel launches."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import jax
import jax.numpy as jnp
from jax import lax

from ... import _process

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")
Input = TypeVar("Input")

SHORT_LOOP = 128  # turns that stay on a GPU, since a trip to the host is not free either


def by_platform(
    cpu: Callable[[*Arguments], Result], gpu: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    """Call the form that suits the device for which the program is finally compiled."""
    return lax.platform_dependent(*arguments, cpu=cpu, default=gpu)


def on_host(function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """Call a JAX function on the CPU, from inside a program on any device. It has no derivative.

    Under `vmap` the whole batch makes one trip.
    """
    rank = jnp.ndim(jax.tree.leaves(arguments)[0])

    @jax.jit
    def batched(*arguments: *Arguments) -> Result:
        leaves = jax.tree.leaves(arguments)
        if leaves[0].ndim == rank:
            return function(*arguments)

        def one(index: jax.Array) -> Result:
            # An argument that the batch shares has a single row.
            return batched(*jax.tree.map(lambda rows: rows[index % len(rows)], arguments))

        return lax.map(one, jnp.arange(max(map(len, leaves))))

    def callback(*arguments: *Arguments) -> Result:
        _process.check()  # a `with jax.enable_x64` does not reach the callback's thread
        return batched(*arguments)

    shapes = jax.eval_shape(function, *arguments)
    return jax.pure_callback(callback, shapes, *arguments, vmap_method="expand_dims")


def iterate(
    step: Callable[[jax.Array, Input], jax.Array], start: jax.Array, inputs: Input
) -> jax.Array:
    """Return the start and the state after each input. A long loop runs on the CPU."""

    def states(start: jax.Array, inputs: Input) -> jax.Array:
        last, earlier = lax.scan(lambda state, row: (step(state, row), state), start, inputs)
        return jnp.concatenate([earlier, last[None]])

    if len(jax.tree.leaves(inputs)[0]) <= SHORT_LOOP:
        return states(start, inputs)
    return by_platform(states, lambda *given: on_host(states, *given), start, inputs)
