"""States that come from another model: repaired where that has a meaning, and otherwise refused."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from support import assert_mean

import rcjax as rc

WIRED, FREE = (rc.graphs.tree(3, 3, boundary=boundary) for boundary in ("wired", "free"))
KEYS = jax.random.split(jax.random.key(0), 2000)


@pytest.mark.slow
def test_no_state_makes_a_kernel_leave_its_arrays(tmp_path):
    # Numba's cache does not tell checked code from unchecked.
    settings = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    script = Path(__file__).with_name("crossing.py")
    done = subprocess.run(
        [sys.executable, script], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert "Exception ignored" not in done.stderr  # how a kernel's IndexError shows
    stepped, refused = map(int, done.stdout.split())
    assert min(stepped, refused) > 100


@pytest.mark.slow
@pytest.mark.parametrize("cls", [rc.Glauber, rc.SwendsenWang, rc.ChayesMachta])
@pytest.mark.parametrize(("source", "target"), [(WIRED, FREE), (FREE, WIRED)])
def test_a_state_of_another_boundary_p_and_q_steps_as_its_configuration(cls, source, target):
    old, new = cls(rc.RandomCluster(source, 0.5, 5)), cls(rc.RandomCluster(target, 0.7, 3))
    foreign = jax.vmap(old.init)(np.random.default_rng(0).random((50, 14)) < 0.5)
    carried = jax.vmap(new.init)(foreign.configuration)
    step = jax.vmap(new.step)
    np.testing.assert_array_equal(
        step(KEYS[:50], foreign).configuration, step(KEYS[:50], carried).configuration
    )


def test_colours_of_a_larger_q_are_a_warm_start():
    cold = rc.PottsGlauber(rc.Potts(FREE, 5.0, 2))
    colours = cold.step(0, rc.PottsGlauber(rc.Potts(FREE, 5.0, 9)).init(7))
    assert set(np.asarray(colours)) <= {0, 1}


def test_a_mean_field_state_of_another_lam_is_a_warm_start():
    dense, sparse = rc.mean_field.Glauber(400, 9.0, 2), rc.mean_field.Glauber(400, 1.0, 2)
    assert dense.capacity > sparse.capacity
    state = dense.init("ordered")
    assert sparse.step(0, state).open_edges < state.open_edges


@pytest.mark.slow
def test_a_round_trip_through_the_colours_with_one_seed_keeps_the_law():
    model = rc.RandomCluster(rc.Graph([(0, 1), (1, 2), (2, 3), (3, 0)], 4), 0.5, 2)
    law = np.asarray(rc.exact.law(model))
    before = np.random.default_rng(0).choice(16, 20_000, p=law)[:, None] >> np.arange(4) & 1 == 1

    def round_trip(seed, is_open):
        return rc.percolate_colours(seed, model, rc.colour_clusters(seed, model, is_open))

    after = jax.vmap(round_trip)(np.arange(len(before)), before)
    assert_mean(after @ (1 << np.arange(4))[:, None] == np.arange(16), law)


@pytest.mark.slow
def test_one_seed_does_not_correlate_two_functions():
    """Each function's first use of its stream gives a coin, and no two coins may be correlated."""
    edge = rc.RandomCluster(rc.Graph([(0, 1)], 2), 0.5, 1)
    two_colours = rc.RandomCluster(edge.graph, 0.5, 2)
    glauber, mean_field = rc.Glauber(edge), rc.mean_field

    def coins(seed):
        return [
            rc.colour_clusters(seed, two_colours, "closed")[0] == 0,
            rc.percolate_colours(seed, edge, [0, 0])[0],
            mean_field.colour_red(seed, [1, 1], 0.5)[0][0] == 1,
            mean_field.colour_red(seed + 10**6, [1, 1], 0.5)[0][1] == 1,
            mean_field.cluster_sizes(seed, 2, 1.0).max() == 2,
            glauber.step(seed, glauber.init()).configuration[0],
        ]

    signs = 2 * np.array(jax.jit(jax.vmap(coins))(np.arange(4000))) - 1
    first, second = np.triu_indices(len(signs), 1)
    assert_mean((signs[first] * signs[second]).T, 0)


@pytest.mark.slow
def test_first_passage_shares_no_stream_with_sample():
    model = rc.RandomCluster(rc.Graph([(0, 1)], 2), 0.5, 1)
    chain = rc.SwendsenWang(model)
    opened = rc.sample(0, model, chain, 2000, 1, 0, start="closed").open_edges.values[:, 0]
    passage = rc.first_passage(0, chain, chain.init(), lambda s: s.configuration[0], 2000, 1)
    assert_mean(opened == passage.arrived, 0.5)


MODEL = rc.RandomCluster(FREE, 0.5, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "good", "bad", "cause"),
    [
        (lambda q: rc.Glauber(rc.RandomCluster(FREE, 0.5, q)).p, 2.0, -2.0, "traced"),
        (lambda beta: rc.SwendsenWang(rc.Potts(FREE, beta, 2)).p, 1.0, -1.0, "traced"),
        (lambda q: rc.colour_clusters(0, rc.RandomCluster(FREE, 0.5, q), "open"), 2, 0, "whole"),
        (lambda p: rc.percolate_colours(0, rc.RandomCluster(FREE, p, 1), [0] * 15), 1, 2, "traced"),
        (lambda c: rc.PottsGlauber(MODEL).init(c), 1.0, 0.5, "colours must"),
        (lambda edge: rc.Coupling(MODEL, watch=edge[None]).watch, 13, 14, "from 0 to 13"),
        (lambda x: rc.cluster_labels(FREE, x * np.ones(14, int)), 1, 2, "True and False"),
        (lambda lam: rc.mean_field.cluster_sizes(0, 5, lam), 5.0, 5.5, "lam"),
        (lambda alpha: rc.mean_field.colour_red(0, [1, 2], alpha), 1.0, 1.5, "alpha"),
        (lambda q: rc.mean_field.ChayesMachta(5, 2.0, q, active=2).q, 2.0, 1.5, "at most q"),
        (lambda k: rc.mean_field.SwendsenWang(5, 2.0, 2).init([k, 2]), 3, 4, "add up to"),
    ],
)
def test_traced_values_out_of_range_are_refused(call, good, bad, cause):
    compiled = jax.jit(call)
    jax.block_until_ready(compiled(good))
    with pytest.raises(Exception, match=cause):
        jax.block_until_ready(compiled(bad))


@pytest.mark.slow
def test_exact_answers_and_their_derivatives_are_nan_out_of_range():
    def marginal(p):
        return rc.exact.edge_marginals(rc.RandomCluster(rc.graphs.complete(3), p, 2.0))[0]

    for values in jax.vmap(jax.value_and_grad(marginal))(np.array([0.5, 1.5, -0.1])):
        assert np.isnan(values).tolist() == [False, True, True]


def test_a_check_that_holds_does_not_call_python(monkeypatch):
    chain, calls = rc.mean_field.Glauber(6, 2.0, 2), []
    step = jax.jit(jax.vmap(chain.step, (0, None))).lower(KEYS, chain.init()).compile()
    state, original = chain.init(), np.all
    monkeypatch.setattr(np, "all", lambda value: calls.append(value) or original(value))
    jax.block_until_ready(step(KEYS, state))
    assert not calls
    with pytest.raises(Exception, match="another n"):
        jax.block_until_ready(step(KEYS, state._replace(edges=state.edges + 6)))
    assert calls
