"""The obvious formula for an observable is right at any size."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rcjax as rc
from rcjax.calls.widening import may_overflow, without_overflow

N = 256**2
# Each is evaluated by JAX on int32 sizes, and by NumPy on Python's unbounded integers.
FORMULAS = {
    "second": lambda xp, sizes: (sizes**2).sum() / N,
    "fourth": lambda xp, sizes: (sizes**4).sum(),
    "product": lambda xp, sizes: (sizes * sizes * sizes * sizes * sizes).max(),
    "dot": lambda xp, sizes: sizes @ sizes,
    "square": lambda xp, sizes: xp.square(sizes).sum(),
    "scaled": lambda xp, sizes: (sizes * N).max(),
    "pairs": lambda xp, sizes: (sizes * (sizes - 1) // 2).sum(),
    "quotient": lambda xp, sizes: (sizes**5 // 7).sum(),
    "finite": lambda xp, sizes: xp.where(sizes < sizes.max(), sizes**4, 0).sum(),
    "moments": lambda xp, sizes: (sizes[:, None] ** np.array([1, 2, 5])).sum(axis=0),
    "indexed": lambda xp, sizes: (sizes**4)[sizes.argmax()] + sizes[sizes[1]],
    "compared": lambda xp, sizes: (sizes**4 > 10**6).sum(),
    "running": lambda xp, sizes: xp.cumsum(sizes**2)[-1],
    "of_a_sum": lambda xp, sizes: (sizes.sum() - 3) ** 4,
    "all_together": lambda xp, sizes: xp.maximum(sizes[:6], 1).prod(),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMULAS)
def test_formulas_agree_with_unbounded_integers(name):
    sizes = np.zeros(N, np.int32)
    sizes[:6] = 60_000, 3, 4000, 1000, 500, 33
    found = jax.jit(lambda sizes: without_overflow(lambda s: FORMULAS[name](jnp, s), sizes, N))
    exact = np.array(FORMULAS[name](np, sizes.astype(object)), float)
    np.testing.assert_allclose(found(sizes), exact, rtol=1e-14)


@pytest.mark.slow
def test_moments_on_a_large_torus_are_those_that_are_built_in():
    observables = {
        "second": lambda s: (s.sizes**2).sum() / N,
        "fourth": lambda s: (s.sizes**4).sum() / N,
        "m4": lambda s: (2 * s.colours - 1).sum() ** 4,
        "histogram": lambda s: jnp.bincount(s.sizes, length=3),
    }
    model = rc.RandomCluster(rc.graphs.torus((256, 256)), 0.75, 2)
    run = rc.sample(0, model, chains=1, draws=2, burn_in=0, observables=observables)
    assert run.largest_cluster.min() ** 4.0 > 2**63
    np.testing.assert_allclose(run.second, run.second_moment, rtol=1e-14)
    np.testing.assert_allclose(run.fourth, run.fourth_moment, rtol=1e-14)
    np.testing.assert_allclose(run.m4, (N * run.magnetisation) ** 4, rtol=1e-12)
    assert (run.histogram[..., 0] == N - run.clusters).all()


@pytest.mark.slow
def test_what_fits_keeps_its_type_and_all_else_its_value():
    def function(state):
        is_open, labels = state
        looped = jax.lax.fori_loop(0, 3, lambda k, total: total + labels[k], jnp.int32(0))
        return {
            "code": is_open @ 2 ** jnp.arange(40),
            "spins": (2 * labels - 1).astype(jnp.int8),
            "ranked": jnp.sort(labels)[-2] + labels.argmax(),
            "smooth": jax.nn.relu(jnp.log1p(labels * 1.0)).sum(),
            "looped": looped,
            "noise": jax.random.uniform(jax.random.fold_in(jax.random.key(0), labels[3])),
            "wrapped": labels.astype(jnp.uint32) * np.uint32(2654435761),
            "added": jnp.zeros(40, jnp.int32).at[labels].add(labels),
        }

    rng = np.random.default_rng(0)
    state = rng.random(40) < 0.5, rng.integers(40, size=40, dtype=np.int32)
    found = jax.jit(lambda state: without_overflow(function, state, 40))(state)
    for name, value in jax.jit(function)(state).items():
        np.testing.assert_array_equal(found[name], value, strict=True)


def test_only_a_product_past_its_dtype_is_at_risk():
    shapes = jax.ShapeDtypeStruct((N,), np.int32)
    assert may_overflow(lambda sizes: (sizes**2).sum() / N, shapes, N)
    assert not may_overflow(lambda sizes: (sizes**2).sum() / N, shapes, 1000)
    assert not may_overflow(lambda sizes: jnp.cumsum(2 * sizes), shapes, N)


GIANT = np.int32([64_073, 5, 0, 7])
LARGEST_SQUARE = {
    "sort": lambda sizes: jnp.sort(sizes**2)[-1],
    "top_k": lambda sizes: jax.lax.top_k(sizes**2, 2)[0][0],
    "segment_max": lambda sizes: jax.ops.segment_max(sizes**2, sizes % 2, 2).max(),
    "segment_sum": lambda sizes: jax.ops.segment_sum(sizes**2, jnp.arange(4), 4).max(),
    "tile": lambda sizes: jnp.tile(sizes**2, 2).max(),
    "split": lambda sizes: jnp.array_split(sizes**2, 2)[0].max(),
    "cummax": lambda sizes: jax.lax.cummax(sizes**2)[-1],
    "shift": lambda sizes: (2 * sizes**2 >> 1).max(),
    "cond": lambda sizes: jax.lax.cond(sizes[1] > 0, lambda z: (z**2).max(), jnp.max, sizes),
}


@pytest.mark.parametrize("name", LARGEST_SQUARE)
def test_wide_values_are_never_narrowed_again(name):
    widened = jax.jit(lambda sizes: without_overflow(LARGEST_SQUARE[name], sizes, 2**16))
    assert widened(GIANT) == 64_073**2


@pytest.mark.parametrize(
    "function",
    [
        lambda sizes: jax.lax.map(lambda size: size**2, sizes).max(),
        lambda sizes: jax.lax.fori_loop(0, 3, lambda _, squares: squares, sizes**2).max(),
    ],
)
def test_product_in_or_before_a_loop_is_refused_only_if_it_may_overflow(function):
    with pytest.raises(ValueError, match=r"astype\(float\)"):
        jax.jit(lambda sizes: without_overflow(function, sizes, 2**16))(GIANT)
    assert jax.jit(lambda sizes: without_overflow(function, sizes, 100))(GIANT % 100) == 73**2
