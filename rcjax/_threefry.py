"""JAX's default generator, bit for bit, in a form that is quick for a few keys on a CPU.

There JAX writes each hash as a loop, which XLA runs as ten separate operations. A sweep of a small
graph derives five keys, and would spend most of its time on that.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl, threefry_2x32, threefry_prng_impl
from jax.typing import ArrayLike

_NAME = "threefry2x32"
_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)


def _in_one_operation(key: jax.Array, counters: jax.Array) -> jax.Array:
    k0, k1, k2 = key[0], key[1], key[0] ^ key[1] ^ _PARITY
    high, low = jnp.broadcast_to(k0, counters.shape), counters + k1
    for turn in range(5):
        for places in _ROTATIONS[turn % 2]:
            high += low
            low = (low << places | low >> (32 - places)) ^ high
        k0, k1, k2 = k1, k2, k0
        high, low = high + k0, low + k1 + (turn + 1)
    return _joined(high, low)


def _unfused(key: jax.Array, counters: jax.Array) -> jax.Array:
    """Hash in a branch, which XLA cannot fuse with anything. A barrier alone does not stop it.

    Fused, the hash may be repeated wherever it is used. And where its inputs prove constant along a
    loop, LLVM's vectoriser takes time exponential in the number of rounds.
    """
    always = jax.lax.optimization_barrier(True)
    unused = jnp.zeros(counters.shape, jnp.uint64)
    return jax.lax.cond(always, lambda: _in_one_operation(key, counters), lambda: unused)


def _as_in_jax(key: jax.Array, counters: jax.Array) -> jax.Array:
    return _joined(*threefry_2x32(key, jnp.stack([jnp.zeros_like(counters), counters])))


def _joined(high: jax.Array, low: jax.Array) -> jax.Array:
    return high.astype(jnp.uint64) << 32 | low.astype(jnp.uint64)


@jax.jit
def _hashed(key: jax.Array, counters: jax.Array) -> jax.Array:
    """Return Threefry's 64 bits for each counter of 32."""
    return jax.lax.platform_dependent(key, counters, cpu=_unfused, default=_as_in_jax)


def _fold_in(key: jax.Array, counters: ArrayLike) -> jax.Array:
    words = _hashed(key, counters)
    return jnp.stack([words >> 32, words], axis=-1).astype(jnp.uint32)


def _numbered(shape: tuple[int, ...]) -> jax.Array:
    return jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)


def _bits(key: jax.Array, width: int, shape: tuple[int, ...]) -> jax.Array:
    words = _hashed(key, _numbered(shape))
    return words if width == 64 else (words >> 32 ^ words).astype(f"uint{width}")


_QUICK = define_prng_impl(
    key_shape=(2,),
    seed=threefry_prng_impl.seed,
    split=lambda key, shape: _fold_in(key, _numbered(shape)),
    random_bits=_bits,
    fold_in=_fold_in,
    name="rcjax_threefry",
    tag="quick",
)


def quick(key: jax.Array) -> jax.Array:
    """Return a key from which `jax.random` draws the same as from this one, only sooner."""
    if jax.random.key_impl(key) != _NAME or not jax.threefry_partitionable.value:
        return key
    return jax.random.wrap_key_data(jax.random.key_data(key), impl=_QUICK)


def like(usual: jax.Array, keys: jax.Array) -> jax.Array:
    """Undo `quick` for keys derived from `usual`. Some of `jax.random` takes no other kind."""
    return jax.random.wrap_key_data(jax.random.key_data(keys), impl=jax.random.key_impl(usual))
