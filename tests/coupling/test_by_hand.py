"""`init` and `step` inside a user's own jit, vmap and scan, and the stream beneath them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import P_VALUE, chi_square, random_multigraph

import rcjax as rc
from rcjax import _random

TREE = rc.graphs.tree(3, 3)
KEYS = jax.random.split(jax.random.key(0), 3)


def outcome(key, graph, p, q, engine="compiled"):
    pair = rc.Coupling(rc.RandomCluster(graph, p, q), updates=64, engine=engine)
    state, _ = jax.lax.scan(lambda state, _: (pair.step(key, state), None), pair.init(), length=8)
    return state.time, state.upper


one_outcome = jax.jit(outcome, static_argnames="engine")


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["compiled", "xla"])
@pytest.mark.parametrize("graph", [TREE, random_multigraph(np.random.default_rng(0), 8, 14, 2)])
def test_chains_stay_ordered_after_every_update_and_each_is_glauber(graph, engine):
    model = rc.RandomCluster(graph, 0.8, 4)
    pair, single = rc.Coupling(model, updates=1, engine=engine), rc.Glauber(model, updates=300)

    def step(state, _):
        state = pair.step(KEYS[0], state)
        return state, (state.upper, state.lower)

    _, (upper, lower) = jax.device_get(jax.lax.scan(step, pair.init(), length=300))
    assert (upper >= lower).all()
    assert (upper[1:] != upper[:-1]).sum(axis=1).max() == 1
    np.testing.assert_array_equal(
        upper[-1], single.step(KEYS[0], single.init("open")).configuration
    )


@pytest.mark.slow
def test_nested_vmap_over_keys_parameters_and_boundaries():
    ps, qs = np.array([0.6, 0.9]), np.array([1.5, 8.0])
    masks = np.arange(15) >= np.array([[3], [13]])

    def run(key, p, q, mask):
        return outcome(key, TREE.with_boundary(mask), p, q)

    for axis in (1, 3, 0, 2):  # keys neither innermost nor outermost
        run = jax.vmap(run, [0 if argument == axis else None for argument in range(4)])
    times, uppers = jax.device_get(jax.jit(run)(KEYS, ps, qs, masks))
    for q, key, mask, p in np.ndindex(times.shape):
        time, upper = one_outcome(KEYS[key], TREE.with_boundary(masks[mask]), ps[p], qs[q])
        assert times[q, key, mask, p] == time
        np.testing.assert_array_equal(uppers[q, key, mask, p], upper)
    assert all(np.diff(uppers, axis=axis).any() for axis in range(4))


@pytest.mark.slow
def test_vmap_over_graphs_and_partitions_matches_the_other_engine():
    rng = np.random.default_rng(2)
    graphs = [
        random_multigraph(rng, 8, 14, 3).with_wiring(rng.integers(-1, 5, 8)) for _ in range(4)
    ]
    over_keys = jax.vmap(outcome, (0, None, None, None))
    times, _ = jax.jit(jax.vmap(over_keys, (None, 0, None, None)))(
        KEYS, rc.graphs.stack(graphs), 0.7, 9.0
    )
    expected = [[one_outcome(key, graph, 0.7, 9.0, "xla")[0] for key in KEYS] for graph in graphs]
    np.testing.assert_array_equal(times, expected)


@pytest.mark.slow
def test_traced_input_that_would_break_the_order_is_refused():
    with pytest.raises(Exception, match="q ≥ 1"):
        jax.block_until_ready(one_outcome(KEYS[0], TREE, 0.5, 0.5))
    pair = rc.Coupling(rc.RandomCluster(TREE, 0.5, 2))
    with pytest.raises(Exception, match="ordered"):
        jax.block_until_ready(jax.jit(pair.init)(np.zeros(14, bool), np.ones(14, bool)))


def test_censored_edges_keep_their_start():
    pair = rc.Coupling(
        rc.RandomCluster(TREE, 0.5, 2), censor_to=range(6), watch=[0, 1], updates=999
    )
    state = jax.device_get(pair.step(0, pair.init()))
    assert state.coalesced
    assert state.steps == 999
    assert state.upper[6:].all()
    assert not state.lower[6:].any()


def test_systematic_scan_goes_round_in_order():
    chain = rc.Glauber(rc.RandomCluster(TREE, 0.5, 2), scan="systematic", updates=40)
    position = 2**40 + 3
    np.testing.assert_array_equal(
        chain.stream(KEYS[0], position) >> 2, (position + np.arange(40)) % 14
    )


@pytest.mark.slow
def test_counts_and_randomness_go_on_past_2_to_the_32():
    pair = rc.Coupling(rc.RandomCluster(TREE, 0.5, 2), updates=999)
    assert (pair.stream(KEYS[0], 0) != pair.stream(KEYS[0], 2**32)).mean() > 0.9
    np.testing.assert_array_equal(
        pair.stream(KEYS[0], 2**32 - 9)[9:], pair.stream(KEYS[0], 2**32)[:-9]
    )
    start = pair.init()
    late = pair.step(0, type(start)(start.cells, start.tally.at[0].set(2**32 - 9), start.scratch))
    assert late.steps == 2**32 + 990
    assert 2**32 < late.cover_time <= late.time < late.steps
    keys = [_random.fold(KEYS[0], counter) for counter in (1, 2**32 + 1)]
    keys += [_random.as_key(seed) for seed in (1, 2**32 + 1)]
    assert len(np.unique(jax.random.key_data(jnp.stack(keys)), axis=0)) == 4


@pytest.mark.slow
def test_stream_is_independent_along_itself_and_across_pairs():
    keys = jax.vmap(_random.fold, (None, 0))(KEYS[0], jnp.arange(512))
    noise = jax.vmap(_random.bits, (0, None))(keys, jnp.arange(4096))
    edges, rest = map(np.asarray, _random.below(noise, 12))
    symbols = edges.astype(int) * 4 + (rest >> 62).astype(int)
    law = np.full(48**2, 48.0**-2)
    assert chi_square(symbols[::2] * 48 + symbols[1::2], law) > P_VALUE
    for lag in (1, 2, 64, 1024):
        early, late = np.moveaxis(symbols.reshape(512, -1, 2, lag), 2, 0)
        assert chi_square(early * 48 + late, law) > P_VALUE


def test_coins_resolve_extreme_probabilities():
    for chance in (1e-10, 1 - 1e-10):
        edge = int(chance * 2**63) * 2
        below, above = _random.bernoulli(jnp.array([edge - 2, edge], jnp.uint64), chance)
        assert below
        assert not above
    ends = jnp.array([0, 2**64 - 1], jnp.uint64)
    assert _random.bernoulli(ends, 1.0).all()
    assert not _random.bernoulli(ends, 0.0).any()
    assert 0 < _random.uniform(ends)[0] < _random.uniform(ends)[1] < 1


def test_state_is_small():
    def state_bytes(graph):
        return sum(
            leaf.nbytes
            for leaf in jax.tree.leaves(rc.Coupling(rc.RandomCluster(graph, 0.5, 2)).init())
        )

    assert state_bytes(rc.graphs.tree(3, 10)) <= 2 * 2047 + 64  # 64 for the clock
    assert state_bytes(rc.Graph(np.arange(200).reshape(100, 2), 10**6)) <= 48 * 100


@pytest.mark.parametrize("engine", ["compiled", "xla"])
@pytest.mark.parametrize("graph", [rc.graphs.tree(3, 2), rc.graphs.torus(5)])
def test_steps_trace_under_strict_promotion(engine, graph):
    def step(p, q):
        coupling = rc.Coupling(rc.RandomCluster(graph, p, q), engine=engine, censor_to=[0, 2])
        return coupling.step(0, coupling.init()).upper

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        assert jax.eval_shape(step, 0.5, 2.0).shape == (graph.num_edges,)


def test_one_edge_is_not_a_set_of_edges():
    with pytest.raises(TypeError, match="watch must be a mask or a list"):
        rc.Coupling(rc.RandomCluster(rc.graphs.torus(5), 0.5, 2), watch=3)
