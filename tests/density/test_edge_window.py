"""The dynamics in a window keeps the biased law, and finds the window from both extremes."""

import jax
import numpy as np
import pytest
from support import P_VALUE, chi_square

import rcjax as rc
from rcjax._pytree import replace
from rcjax.dynamics.edge_window import EdgeWindow

EDGES = [(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (3, 4), (4, 4), (4, 5)]
GRAPH = rc.Graph(EDGES, 7, wired=[[0, 5]])
CHAINS, STEPS = 20_000, 60
LOG_BIAS = np.array([0.5, -1.0, 0.3, 1.2])


@jax.jit
def last_configurations(window):
    def chain(key, is_open):
        def step(state, key):
            return window.step(key, state), None

        return jax.lax.scan(step, window.init(is_open), jax.random.split(key, STEPS))[0]

    starts = np.repeat(np.arange(CHAINS)[:, None] % 2 == 0, len(EDGES), axis=1)
    states = jax.vmap(chain)(jax.random.split(jax.random.key(0), CHAINS), starts)
    return states.configuration @ 2 ** np.arange(len(EDGES))


def biased_law(model, low, high):
    counts = np.bitwise_count(np.arange(2 ** len(EDGES))).astype(int)
    inside = (low <= counts) & (counts <= high)
    return rc.exact.law(model) * inside * np.exp(LOG_BIAS[np.clip(counts - low, 0, 3)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("q", "low", "high", "active"),
    [(3, 2, 5, None), (2.5, 3, 5, None), (2, 0, 3, 1), (1, 6, 9, None), (2, 4, 4, None)],
)
def test_biased_law_from_both_extremes(q, low, high, active):
    model = rc.RandomCluster(GRAPH, 0.6, q)
    window = EdgeWindow(model, LOG_BIAS, low, high=high, active=active)
    assert chi_square(last_configurations(window), biased_law(model, low, high)) > P_VALUE


def test_kernel_without_the_binomial_coefficient_fails():
    model = rc.RandomCluster(GRAPH, 0.6, 3)
    wrong = replace(EdgeWindow(model, LOG_BIAS, 2), log_factorials=np.zeros(len(EDGES) + 1))
    assert chi_square(last_configurations(wrong), biased_law(model, 2, 5)) < P_VALUE


def test_each_chain_can_have_its_own_traced_window():
    window = EdgeWindow(rc.RandomCluster(GRAPH, 0.6, 3), LOG_BIAS)

    def count(low):
        own = window.with_bias(LOG_BIAS[:1], low)
        return own.step(0, own.init("open")).configuration.sum()

    lows = np.array([-5, 0, 3, 8, 10**12])
    np.testing.assert_array_equal(jax.jit(jax.vmap(count))(lows), [0, 0, 3, 8, 8])


@pytest.mark.parametrize(
    ("p", "q", "options", "message"),
    [
        (0.5, 0.5, {}, "q ≥ 1"),
        (0.5, 2, {"active": 3}, "q ≥ active"),
        (1, 2, {}, "0 < p < 1"),
        (np.full(8, 0.5), 2, {}, "one p"),
        (0.5, 2, {"low": 9}, "0 ≤ low ≤ 8"),
        (0.5, 2, {"low": 1, "high": 5}, "from low to high"),
        (0.5, 2, {"log_bias": [0, -np.inf]}, "log_bias must lie"),
        (0.5, 2, {"log_bias": []}, "one number or more"),
    ],
)
def test_bad_arguments(p, q, options, message):
    with pytest.raises(ValueError, match=message):
        EdgeWindow(rc.RandomCluster(GRAPH, p, q), **{"log_bias": LOG_BIAS} | options)


@pytest.mark.parametrize("q", [1, 2.5])
def test_labels_are_those_of_the_new_configuration(q):
    """A star with its centre last takes more rounds of hooking than a step allows itself."""
    star = [(leaf, 39) for leaf in range(39)]
    others = 40 + np.random.default_rng(0).integers(60, size=(90, 2))
    graph = rc.Graph([*star, *others], 100, wired=[[7, 50, 99], [41, 42]])
    window = EdgeWindow(rc.RandomCluster(graph, 0.5, q), [0.0])

    def step(count):
        own = window.with_bias(np.zeros(1), count)
        return own.step(0, own.init("open"))

    states = jax.jit(jax.vmap(step))(np.arange(graph.num_edges + 1))
    np.testing.assert_array_equal(states.labels, rc.cluster_labels(graph, states.configuration))
