import jax
import numpy as np
import pytest
from small_trees import Enumeration, outcomes, random_model
from support import P_VALUE, assert_mean, chi_square

import rcjax as rc

KEYS = jax.random.split(jax.random.key(0), 10_000)
MODEL = rc.RandomCluster(rc.graphs.tree(3, 4), 0.8, 3)


@jax.jit
def trajectories(dynamics, state):
    def run(key):
        return jax.lax.scan(lambda s, _: (dynamics.step(key, s),) * 2, state, length=3)[1]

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


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="q ≥ 1"):
        rc.tree.TwoBlockCoupling(rc.RandomCluster(MODEL.graph, 0.5, 0.5))
    with pytest.raises(ValueError, match="ordered"):
        rc.tree.TwoBlockCoupling(MODEL).init("closed", "open")
    with pytest.raises(ValueError, match="overlap must be at most 2"):
        rc.tree.TwoBlock(MODEL, top=2, overlap=3)
    with pytest.raises(ValueError, match="needs a tree"):
        rc.tree.TwoBlock(random_model(np.random.default_rng(0), cycle=4))
