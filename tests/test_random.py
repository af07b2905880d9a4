"""The quick form of Threefry gives JAX's own bits."""

import subprocess
import sys

import jax
import numpy as np
import pytest

from rcjax import _random, _threefry


def draws(key):
    children = jax.random.split(jax.random.fold_in(key, 2**32 - 1), (2, 3))
    words = [jax.random.bits(key, (3, 2), dtype) for dtype in ("u1", "u2", "u4", "u8")]
    return jax.random.key_data(children), words, jax.random.binomial(key, np.array([5, 500]), 0.3)


@pytest.mark.slow
def test_quick_keys_draw_what_usual_ones_do():
    keys = jax.random.split(jax.random.key(1), 50)
    quickly = jax.jit(jax.vmap(lambda key: draws(_threefry.quick(key))))(keys)
    jax.tree.map(np.testing.assert_array_equal, quickly, jax.jit(jax.vmap(draws))(keys))


def test_the_form_for_other_devices_is_the_same():
    key, counters = np.array([7, 2**32 - 5], np.uint32), np.arange(6, dtype=np.uint32).reshape(2, 3)
    forms = _threefry._in_one_operation, _threefry._as_in_jax
    np.testing.assert_array_equal(*(jax.jit(form)(key, counters) for form in forms))


@pytest.mark.slow
def test_keys_from_a_range_of_counters_compile(monkeypatch):
    monkeypatch.delenv("XLA_FLAGS", raising=False)
    # The counters' high halves are all 0. Only another process can be stopped while it compiles.
    program = (
        "import jax, jax.numpy as jnp; from rcjax._random import bits, fold\n"
        "draw = jax.vmap(lambda key, i: bits(fold(key, i), jnp.arange(300)), (None, 0))\n"
        "print(jax.jit(lambda key: draw(key, jnp.arange(1000)))(jax.random.key(0)).shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], timeout=120) == b"(1000, 300)\n"


@pytest.mark.slow
@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
@pytest.mark.parametrize("partitionable", [True, False])
def test_derived_keys_are_of_the_kind_given(impl, partitionable):
    key = jax.random.key(3, impl=impl)
    with jax.threefry_partitionable(partitionable):
        assert (_random.split(key) == jax.random.split(key)).all()
        assert _random.fold(key, 2**32 + 5) == jax.random.fold_in(jax.random.fold_in(key, 1), 5)
