"""Arrays out of range, where the constructor cannot see their values."""

import jax
import numpy as np
import pytest

import rcjax as rc
from rcjax import _checks

GRAPH = rc.graphs.torus((3, 3))
EDGES = np.asarray(GRAPH.edges, np.int64)
WIRING = np.array([0, 0, -1, -1, 8, 8, -1, -1, -1])


def with_edges(edges):
    return rc.Graph(edges, 9)


def rebuilt(edges):
    return jax.tree.unflatten(jax.tree.structure(GRAPH), [edges, GRAPH.wiring])


CASES = [
    *((with_edges, EDGES, EDGES + shift, "edges") for shift in (1, -1, 2**32)),
    *((with_edges, 1.0 * EDGES, EDGES * factor, "edges") for factor in (0.5, np.nan)),
    *((GRAPH.with_wiring, WIRING, WIRING + shift, "wiring") for shift in (1, -1, 2**32)),
    *((GRAPH.with_boundary, np.array([0, 8]), np.array([0, v]), "vertices") for v in (9, -1)),
]


@pytest.mark.slow
@pytest.mark.parametrize(("build", "good", "bad", "name"), CASES)
def test_traced_values_out_of_range_are_an_error(build, good, bad, name):
    def labels(array):
        return rc.cluster_labels(build(array), np.arange(18) % 5 == 0)

    mapped = jax.jit(jax.vmap(labels))
    np.testing.assert_array_equal(mapped(np.stack([good, good]))[1], labels(good))
    with pytest.raises(Exception, match=f"{name} must hold"):
        jax.block_until_ready(mapped(np.stack([good, bad])))


@pytest.mark.parametrize(("build", "good", "bad", "name"), CASES)
def test_they_are_clamped_even_if_the_check_is_lost(monkeypatch, build, good, bad, name):
    monkeypatch.setattr(_checks, "require", lambda holds, message: True)
    graph = jax.jit(lambda array: build(array))(bad)
    assert 0 <= graph.edges.min() <= graph.edges.max() < 9
    assert -1 <= graph.wiring.min() <= graph.wiring.max() < 9


def test_a_graph_that_jax_rebuilt_is_checked_when_it_is_used():
    def labels(graph):
        return rc.cluster_labels(graph, "open")

    spoilt = rebuilt(GRAPH.edges + 1)
    stacked = jax.tree.map(lambda *arrays: np.stack(arrays), GRAPH, spoilt)
    for call in (
        lambda: labels(spoilt),
        lambda: jax.jit(labels)(spoilt),
        lambda: jax.vmap(labels)(stacked),
        lambda: rc.graphs.stack([GRAPH, spoilt]),
    ):
        with pytest.raises(Exception, match="edges must hold numbers from 0 to 8"):
            jax.block_until_ready(call())
    with pytest.raises(ValueError, match="stack of graphs"):
        labels(rc.graphs.stack([GRAPH, GRAPH]))
