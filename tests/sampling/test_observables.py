"""Observables against a direct count, the two engines against each other, and traced models."""

import jax
import numpy as np
import pytest
from scipy import sparse
from support import random_multigraph

import rcjax as rc
from rcjax.dynamics.edwards_sokal import ClusterState
from rcjax.dynamics.observables import Observer, observe
from rcjax.engines.census import take_census
from rcjax.engines.engine import Engine

ENGINES = ("compiled", "xla")


def components(graph, is_open):
    n = graph.num_vertices
    pairs = np.vstack([graph.edges[is_open], np.c_[np.arange(n), graph.representatives]])
    matrix = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(n, n))
    return sparse.csgraph.connected_components(matrix, directed=False)[1]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_observables_match_a_direct_count(engine):
    @jax.jit
    def measure(graph, is_open, colours):
        labels = rc.cluster_labels(graph, is_open, engine=engine)
        observer = Observer(rc.RandomCluster(graph, 0.5, 300), Engine(engine), 512)
        return observer.measure(ClusterState(is_open, labels, colours))

    rng = np.random.default_rng(0)
    for _ in range(40):
        graph = random_multigraph(rng, 12, 14, classes=rng.integers(4))
        is_open, colours = rng.random(14) < rng.random(), rng.integers(297, 300, 12, np.int32)
        values, snapshot = measure(graph.with_wiring(graph.wiring), is_open, colours)
        part, wired = components(graph, is_open), graph.wiring >= 0
        sizes, largest_class = np.bincount(part), np.bincount(colours).max()
        assert np.array_equal(snapshot.labels, np.unique(part, return_index=True)[1][part])
        assert np.array_equal(snapshot.sizes[snapshot.labels], sizes[part])
        assert {name: float(value) for name, value in values.items()} == pytest.approx(
            {
                "open_edges": is_open.sum(),
                "clusters": len(sizes),
                "largest_cluster": sizes.max(),
                "second_moment": (sizes**2).sum() / 12,
                "fourth_moment": (sizes**4).sum() / 12,
                "boundary_connected": (np.isin(part, part[wired]) & ~wired).sum(),
                "largest_class": largest_class,
                "magnetisation": (300 * largest_class / 12 - 1) / 299,
            }
        )


def test_observe_keeps_leading_axes():
    graph = rc.Graph([(0, 1), (1, 2), (2, 3)], 4, [[0], [3]])
    values = observe(graph, np.array([[[0, 0, 0], [1, 0, 0]], [[0, 1, 0], [1, 1, 1]]]))
    assert values["clusters"].tolist() == [[4, 3], [3, 1]]
    assert values["boundary_connected"].tolist() == [[0, 1], [0, 2]]
    with pytest.raises(ValueError, match="one entry per edge"):
        observe(graph, [1, 0])
    with pytest.raises(ValueError, match="only True and False"):
        rc.cluster_labels(graph, [1, 0, 2])


def test_powers_of_a_large_cluster_do_not_overflow():
    labels, none = np.repeat(np.int32([0, 1_500_001]), [1_500_001, 70_003]), np.zeros(0, np.int32)
    count = jax.jit(take_census, static_argnums=(4, 5))
    census = count(np.ones(1, bool), labels, none, none, 1, Engine.COMPILED)
    assert census.squares == 1_500_001**2 + 70_003**2
    assert census.fourth_powers == pytest.approx(1_500_001**4 + 70_003**4, rel=1e-15)


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", [rc.SwendsenWang, rc.ChayesMachta, rc.PottsGlauber])
def test_engines_agree_on_traced_models(dynamics):
    @jax.jit
    def run(graph, p, q):
        chains = [dynamics(rc.RandomCluster(graph, p, q), engine=engine) for engine in ENGINES]
        keys = jax.random.split(jax.random.key(0), 3)
        return [
            jax.lax.scan(lambda s, k, c=c: (c.step(k, s),) * 2, c.init(), keys)[1] for c in chains
        ]

    rng = np.random.default_rng(1)
    for q in (1, 2, 3, 5, 300) * 5:
        graph = random_multigraph(rng, 9, 20, classes=rng.integers(3))
        p = rng.choice([0, 1, 0.999, *rng.random(25)], 20)
        compiled, xla = run(rc.Graph(graph.edges, 9).with_wiring(graph.wiring), p, q)
        assert jax.tree.all(jax.tree.map(np.array_equal, compiled, xla))


def test_dynamics_refuse_what_they_cannot_sample():
    graph = rc.Graph([(0, 1), (1, 2)], 3, [[0, 2]])
    model, real = rc.Potts(graph, 1.0, 3), rc.RandomCluster(graph, 0.5, 2.5)
    for call, message in (
        (lambda: rc.SwendsenWang(real), "whole number q"),
        (lambda: rc.PottsGlauber(real), "whole number q"),
        (lambda: rc.PottsGlauber(rc.Potts(graph, 1.0, 70_000)), "65,536"),
        (lambda: rc.colour_clusters(0, real, "open"), "whole number q"),
        (lambda: rc.ChayesMachta(real, active=3), "lower active"),
        (lambda: rc.ChayesMachta(rc.RandomCluster(graph, 0.5, 0.5)), "glauber"),
        (lambda: rc.PottsGlauber(model).init([0, 1, 2]), "wired class"),
        (lambda: rc.percolate_colours(0, model, [0, 3, 0]), "from 0 to 2"),
        (lambda: rc.percolate_colours(0, model, [0, 0]), "one entry per vertex"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_a_traced_fraction_of_colours_is_refused_too():
    @jax.jit
    def colours(q):
        return rc.colour_clusters(0, rc.RandomCluster(rc.Graph([(0, 1)], 2), 0.5, q), "open")

    with pytest.raises(Exception, match="whole number q"):
        colours(2.5).block_until_ready()
