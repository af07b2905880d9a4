import jax
import numpy as np
import pytest
from small_trees import Enumeration, outcomes, path, random_model
from support import P_VALUE, assert_mean, chi_square

import rcjax as rc
from rcjax import _random

KEYS = jax.random.split(jax.random.key(0), 10_000)
MODEL = rc.RandomCluster(rc.graphs.tree(3, 4), 0.8, 3)


@jax.jit
def trajectories(dynamics, state):
    def run(key):
        keys = jax.random.split(key, 3)
        return jax.lax.scan(lambda s, key: (dynamics.step(key, s),) * 2, state, keys)[1]

    return jax.vmap(run, out_axes=1)(KEYS)


def exact_laws(model, blocks, start):
    """The laws after updates of B₁, B₀ and B₁."""
    weights = Enumeration(model.graph).law(model.p, model.q)
    law = np.arange(64) == outcomes(start)
    for block in blocks[[1, 0, 1]]:
        outside = np.arange(64) & outcomes(~block)
        law = np.bincount(outside, law)[outside] * weights / np.bincount(outside, weights)[outside]
        yield law


def soft_model(rng, q):
    return rc.RandomCluster(random_model(rng, cycle=0).graph, rng.uniform(0.4, 0.95, 6), q)


@pytest.mark.slow
def test_the_pair_keeps_its_order_and_each_chain_its_law():
    rng = np.random.default_rng(0)
    for _ in range(25):
        model = soft_model(rng, rng.choice([1, 3, 10]))
        overlap = int(rc.graphs.depths(model.graph).max() > 2)
        coupling = rc.tree.TwoBlockCoupling(model, top=1, overlap=overlap)
        lower, upper = np.sort(rng.random((2, 6)) < 0.6, axis=0)
        pairs = jax.device_get(trajectories(coupling, coupling.init(upper, lower)))
        assert (pairs.upper >= pairs.lower).all()
        for start, history in ((upper, pairs.upper), (lower, pairs.lower)):
            laws = exact_laws(model, coupling.chain.blocks, start)
            for drawn, law in zip(history, laws, strict=True):
                assert law.max() == 1 or chi_square(outcomes(drawn), law) > P_VALUE


@pytest.mark.slow
def test_one_chain_below_q_one_and_a_wrong_kernel():
    graph = random_model(np.random.default_rng(1), cycle=0).graph.with_boundary([1, 4, 5])
    model = rc.RandomCluster(graph, 0.4, 0.3)
    chain = rc.tree.TwoBlock(model, top=1, overlap=0)
    *_, law = exact_laws(model, chain.blocks, np.zeros(6, int))
    wrong = rc.tree.TwoBlock(rc.RandomCluster(graph.with_boundary([]), 0.4, 0.3), top=1, overlap=0)
    right, wrong = (
        chi_square(outcomes(trajectories(dynamics, dynamics.init()).configuration[-1]), law)
        for dynamics in (chain, wrong)
    )
    assert wrong < P_VALUE < right


@pytest.mark.slow
def test_coupling_times_are_those_of_the_pair(tmp_path):
    coupling = rc.tree.TwoBlockCoupling(MODEL)
    assert coupling.chain.blocks.sum(axis=1).tolist() == [14, 28]
    pairs = jax.device_get(trajectories(coupling, coupling.init()))
    assert (pairs.upper >= pairs.lower).all()
    assert (pairs.coalesced == (pairs.upper == pairs.lower).all(axis=-1)).all()
    full = rc.tree.block_coupling_times(1, MODEL, 10_000)
    assert full.coalesced.all()
    assert_mean(np.minimum(full.times, 3) - pairs.time[-1], 0)
    assert_mean((full.times <= 3) * 1 - pairs.coalesced[-1], 0)

    short = rc.tree.block_coupling_times(1, MODEL, 50, 2, out=tmp_path / "run.nc", batch=16)
    np.testing.assert_array_equal(short.coalesced, full.times[:50] <= 2)
    np.testing.assert_array_equal(short.times, np.minimum(full.times[:50], 2))
    longer = rc.tree.block_coupling_times(1, MODEL, 60, out=tmp_path / "run.nc", batch=16)
    np.testing.assert_array_equal(longer.times, full.times[:60])
    loaded = rc.load(tmp_path / "run.nc")
    assert (type(loaded), loaded.summary()) == (type(longer), longer.summary())
    with pytest.raises(ValueError, match="blocks"):
        rc.tree.block_coupling_times(1, MODEL, 60, overlap=1, out=tmp_path / "run.nc", batch=16)


@pytest.mark.slow
@pytest.mark.parametrize("q", [0.01, 1, 3, 1e6])
def test_a_step_draws_depth_first_from_the_conditional_laws(q):
    """Saved runs rely on this order, and on which uniform each edge gets."""
    rng = np.random.default_rng(4)
    for seed in range(12):
        graph = random_model(rng, cycle=0, n=11).graph
        odds = np.sqrt(q) * rng.choice([0, 1, 2, 5, 1e30], 10, p=[0.05, 0.3, 0.3, 0.25, 0.1])
        model, exact = rc.RandomCluster(graph, odds / (1 + odds), q), Enumeration(graph)
        chain, parent = rc.tree.TwoBlock(model, top=0), graph.rooting.parent
        key = _random.fold(jax.random.key(seed), 1)
        uniforms = np.asarray(_random.uniform(_random.bits(key, np.arange(11))))
        law, expected = exact.law(model.p, q), np.zeros(10, bool)
        stack = [v for v in range(1, 11) if parent[v] == 0]
        while stack:
            vertex = stack.pop()
            stack += [v for v in range(1, 11) if parent[v] == vertex]
            edge = np.isin(graph.edges, [vertex, parent[vertex]]).all(axis=1).argmax()
            expected[edge] = uniforms[vertex] < law @ exact.open[:, edge] / law.sum()
            law = law * (exact.open[:, edge] == expected[edge])
        np.testing.assert_array_equal(chain.step(seed, chain.init()).configuration, expected)


@pytest.mark.slow
def test_rc_sample_runs_the_chain():
    run = rc.sample(0, MODEL, rc.tree.TwoBlock(MODEL), chains=200, draws=10, burn_in=20)
    assert (run.attrs["dynamics"], run.attrs["unit"]) == ("two-block", "block updates")
    assert_mean(run.open_edges.mean("draw"), rc.tree.edge_marginals(MODEL).sum())
    with pytest.raises(ValueError, match="another q"):
        rc.sample(0, rc.RandomCluster(MODEL.graph, 0.8, 2), rc.tree.TwoBlock(MODEL))


def test_a_state_from_another_boundary_gives_the_chains_own_law():
    graph = random_model(np.random.default_rng(1), cycle=0).graph
    model, other = (rc.RandomCluster(graph.with_boundary(b), 0.6, 3) for b in ([], [1, 4, 5]))
    chain = rc.tree.TwoBlock(model, top=1, overlap=0)
    *_, law = exact_laws(model, chain.blocks, np.ones(6, int))
    drawn = trajectories(chain, rc.tree.TwoBlock(other).init("open")).configuration[-1]
    assert chi_square(outcomes(drawn), law) > P_VALUE


@pytest.mark.slow
@pytest.mark.parametrize("kind", [rc.tree.TwoBlock, rc.tree.TwoBlockCoupling])
def test_foreign_states_and_reused_keys_are_refused(kind):
    dynamics = kind(MODEL)
    for graph in (path(1), path(50)):
        with pytest.raises(ValueError, match="one entry per edge"):
            dynamics.step(0, kind(rc.RandomCluster(graph, 0.5, 2)).init())
    with jax.debug_key_reuse(True), jax.numpy_dtype_promotion("strict"):
        key = jax.random.key(0)
        state = dynamics.step(key, dynamics.init())
        with pytest.raises(jax.errors.KeyReuseError):
            dynamics.step(key, state)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="q ≥ 1"):
        rc.tree.TwoBlockCoupling(rc.RandomCluster(MODEL.graph, 0.5, 0.5))
    with pytest.raises(ValueError, match="ordered"):
        rc.tree.TwoBlockCoupling(MODEL).init("closed", "open")
    with pytest.raises(ValueError, match="overlap must be at most 2"):
        rc.tree.TwoBlock(MODEL, top=2, overlap=3)
    with pytest.raises(ValueError, match="needs a tree"):
        rc.tree.TwoBlock(random_model(np.random.default_rng(0), cycle=4))
