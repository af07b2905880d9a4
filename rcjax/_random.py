"""Keys, and the counter-based random bits that every chain draws from."""

import zlib
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from . import _checks, _process, _threefry

Key: TypeAlias = jax.Array | int
Words = TypeVar("Words", bound=Any)  # uint64 arrays of JAX or of NumPy

_PURPOSES = 1 << 62  # counters from here on belong to no replica and no step
_ONE_AS_BITS = np.uint64(0x3FF0000000000000)
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's increment


def as_key(key: Key | np.ndarray | np.integer) -> jax.Array:
    """Return one typed JAX key, given a typed key, a `PRNGKey` array or an integer seed."""
    _process.check()
    if isinstance(key, _checks.Array):
        if key.dtype == np.uint32 and key.shape == (2,):
            return jax.random.wrap_key_data(jnp.asarray(key), impl="threefry2x32")
        if key.shape:
            raise ValueError(f"key must be one key, got shape {key.shape}: use vmap for several")
        if jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
            return jnp.asarray(key)
        if jnp.issubdtype(key.dtype, np.integer):
            return jax.random.key(key)
    if isinstance(key, bool) or not isinstance(key, int | np.integer):
        raise TypeError(f"key must be a JAX key or an integer seed, got {type(key).__name__}")
    return jax.random.key(_checks.integer("seed", key, 0, 2**63 - 1))


@jax.jit
def fold(key: jax.Array, counter: ArrayLike) -> jax.Array:
    """Derive a key from a 64-bit counter, of which `jax.random.fold_in` would drop half."""
    wide = jnp.asarray(counter).astype(jnp.uint64)
    half = jax.random.fold_in(_threefry.quick(key), (wide >> 32).astype(jnp.uint32))
    return _threefry.like(key, jax.random.fold_in(half, wide.astype(jnp.uint32)))


def split(key: jax.Array) -> jax.Array:
    """Return the two keys that `jax.random.split` does."""
    return _threefry.like(key, jax.random.split(_threefry.quick(key)))


def for_purpose(key: Key, purpose: str) -> jax.Array:
    """Derive a function's own key, so that one seed in two functions does not correlate them."""
    return fold(as_key(key), _PURPOSES + zlib.crc32(purpose.encode()))


def spend(key: Key) -> jax.Array:
    """Return the key of a step, and have JAX's key-reuse checker count it as used."""
    key = as_key(key)
    unused = jax.random.clone(key)
    jax.random.split(key)  # compiles to nothing
    return unused


def host_generator(key: Key) -> np.random.Generator:
    """Return a NumPy generator determined by the key, for work done on the host."""
    if _checks.is_traced(key):
        raise TypeError("this function runs on the host, so its key cannot be traced")
    return np.random.default_rng(np.asarray(jax.random.key_data(as_key(key))))


def bits(key: jax.Array, positions: ArrayLike) -> jax.Array:
    """Return 64 random bits for each position of the key's stream.

    The stream is SplitMix64, several times cheaper than Threefry, with 128 bits of Threefry output
    as its seed. Half of the seed enters between the two rounds, so streams of different keys are
    not shifts of one another. No value repeats within 2⁶⁴ positions. As with `fold`, the key
    stays fit for other positions.
    """
    offset, tweak = jax.random.bits(_threefry.quick(jax.random.clone(key)), (2,), jnp.uint64)
    counters = jnp.asarray(positions).astype(jnp.uint64)
    return mix(offset + counters * GOLDEN_RATIO, tweak)


def mix(z: Words, tweak: ArrayLike = np.uint64(0)) -> Words:  # noqa: B008
    """Scramble 64-bit words by the two rounds of SplitMix64."""
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9) + tweak
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)


def uniform(random_bits: jax.Array) -> jax.Array:
    """Turn 64 random bits into a float64 that is uniform on (0, 1), ends excluded."""
    one_to_two = (random_bits >> 12) | _ONE_AS_BITS
    return jax.lax.bitcast_convert_type(one_to_two, jnp.float64) - (1 - 2.0**-53)


def below(random_bits: jax.Array, bound: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """Split 64 random bits into a uint32 uniform below `bound` < 2³², and the bits left over.

    Read as a fraction and multiplied by the bound, the bits have an integer part and a fractional
    part. Each value of the first, jointly with a threshold on the second, is exact to 2⁻⁶⁴.
    """
    wide = jnp.asarray(bound).astype(jnp.uint32).astype(jnp.uint64)
    low = (random_bits & np.uint64(0xFFFFFFFF)) * wide
    high = (random_bits >> 32) * wide + (low >> 32)
    return (high >> 32).astype(jnp.uint32), (high << 32) | (low & np.uint64(0xFFFFFFFF))


def bernoulli(random_bits: jax.Array, probability: ArrayLike) -> jax.Array:
    """Turn 64 random bits into a coin, exact to 2⁻⁶³ and monotone in the probability."""
    return random_bits >> 1 < (jnp.asarray(probability) * 2.0**63).astype(jnp.uint64)
