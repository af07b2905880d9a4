import itertools

import mpmath
import networkx as nx
import numpy as np
import pytest
from support import case_id, model_of, random_multigraph, reference

import rcjax as rc
from rcjax.exact import chains, coupling

DYNAMICS = ["glauber", "swendsen-wang", "chayes-machta"]
CASES = [
    case
    for case in reference("coupling_time")["cases"]
    if len(case["edges"]) < 8 or case["q"] in (1.5, 20)
]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_reference_values(case):
    model = model_of(case)
    assert rc.exact.spectral_gap(model) == pytest.approx(case["spectral_gap"], rel=1e-10)
    assert rc.exact.mixing_time(model) == case["t_mix"]
    law = rc.exact.coupling_time(model)
    assert (law.mean, law.std) == pytest.approx((case["mean"], case["std"]), rel=1e-10)
    np.testing.assert_allclose(law.cdf(case["cdf_t"]), case["cdf"], atol=1e-11)


def by_colouring(model, active):
    """Chayes–Machta as it is defined. Colour `active` stands for all the inactive ones."""
    graph, q = model.graph, float(model.q)
    edges = graph.representatives[graph.edges]
    states = (np.arange(2 ** len(edges))[:, None] >> np.arange(len(edges)) & 1).astype(bool)
    matrix = np.zeros((len(states),) * 2)
    for row, state in zip(matrix, states, strict=True):
        network = nx.empty_graph(np.unique(edges).tolist())
        network.add_edges_from(edges[state].tolist())
        clusters = list(nx.connected_components(network))
        for colours in itertools.product(range(active + 1), repeat=len(clusters)):
            colour = {v: c for c, cluster in zip(colours, clusters, strict=True) for v in cluster}
            opens = np.where([colour[u] == colour[v] < active for u, v in edges], model.p, state)
            chance = np.prod([1 / q if c < active else (q - active) / q for c in colours])
            row += chance * np.where(states, opens, 1 - opens).prod(axis=1)
    return matrix


@pytest.mark.parametrize(
    ("q", "active"), [(1, 1), (1 + 1e-9, 1), (2.7, 1), (2.7, 2), (3, 3), (1e8, 2)]
)
@pytest.mark.parametrize("seed", range(3))
def test_cluster_dynamics_follow_their_definition(seed, q, active):
    rng = np.random.default_rng(seed)
    model = rc.RandomCluster(random_multigraph(rng, 5, 4, classes=2), rng.random(4), q)
    expected = by_colouring(model, active)
    matrix = rc.exact.transition_matrix(model, "chayes-machta", active)
    np.testing.assert_allclose(matrix, expected, 1e-12)
    if q == active:
        np.testing.assert_allclose(rc.exact.transition_matrix(model, DYNAMICS[1]), expected, 1e-12)


@pytest.mark.parametrize("dynamics", DYNAMICS)
@pytest.mark.parametrize("seed", range(6))
def test_reversibility_gap_and_mixing_time(seed, dynamics, monkeypatch):
    rng = np.random.default_rng(seed)
    p = rng.choice([0, 0.3, 0.6, 0.9, 1], 5) if seed % 2 else rng.random(5)
    model = rc.RandomCluster(random_multigraph(rng, 4, 5, classes=1), p, 4)
    matrix, law = rc.exact.transition_matrix(model, dynamics), rc.exact.law(model)
    np.testing.assert_allclose(matrix.sum(axis=1), 1, 1e-13)
    np.testing.assert_allclose(law[:, None] * matrix, law * matrix.T, 1e-12)
    second = np.sort(np.linalg.eigvals(matrix).real)[-2]
    assert rc.exact.spectral_gap(model, dynamics) == pytest.approx(1 - second, rel=1e-6)
    monkeypatch.setattr(chains, "POWERS_BYTES", 2 * matrix.nbytes)
    time = rc.exact.mixing_time(model, dynamics, epsilon=0.01)
    before, at = (
        abs(np.linalg.matrix_power(matrix, t) - law).sum(1).max() for t in (time - 1, time)
    )
    assert at / 2 < 0.01 <= before / 2


@pytest.mark.parametrize(("p", "q"), [(0.3, 2), (0.6, 3), (0.85, 20)])
@pytest.mark.parametrize("graph", [rc.graphs.complete(4), rc.graphs.tree(3, 2, regular=True)])
def test_ullrichs_comparison_of_gaps(graph, p, q):
    model, m = rc.RandomCluster(graph, p, q), graph.num_edges
    glauber, swendsen_wang = (rc.exact.spectral_gap(model, name) for name in DYNAMICS[:2])
    assert (1 - p + p / q) * glauber <= swendsen_wang <= 8 * glauber * m * np.log(m)


def test_independent_edges():
    model = rc.RandomCluster(rc.graphs.torus(9), 0.4, 1)
    assert rc.exact.spectral_gap(model) == pytest.approx(1 / 9, rel=1e-12)
    assert rc.exact.spectral_gap(model, "swendsen-wang") == pytest.approx(1, rel=1e-12)
    assert rc.exact.mixing_time(model, "swendsen-wang") == 1


def test_a_tiny_gap_keeps_its_digits():
    model = rc.RandomCluster(rc.Graph([[0, 1]] * 4, 2), 1 - 1e-12, 1e48)
    with mpmath.workdps(120):
        generator = -mpmath.matrix(rc.exact.transition_matrix(model).tolist())
        for state in range(16):
            generator[state, state] -= sum(generator[state, :])
        gap = float(sorted(value.real for value in mpmath.eig(generator, right=False))[1])
    assert gap < 1e-30
    assert rc.exact.spectral_gap(model) == pytest.approx(gap, rel=1e-10, abs=0)
    # Two wells: the distance from the lighter one is (the other's weight) × exp(−gap × t).
    heavier = rc.exact.law(model).max()
    assert rc.exact.mixing_time(model) == pytest.approx(np.log(4 * heavier) / gap, rel=1e-6)


@pytest.mark.parametrize(
    ("edges", "p", "q"),
    [
        ([[0, 1]] * 4, 0.999, 1e12),
        ([[0, 1], [0, 1], [2, 3], [2, 3]], 1 - 1e-5, 1e10),
        ([[0, 1], [0, 1], [1, 2], [1, 2], [0, 2]], [0.9999, 0.9999, 1 - 1e-7, 1 - 1e-8, 0.5], 1e13),
    ],
)
def test_the_far_tail_of_a_slow_coupling(edges, p, q):
    model = rc.RandomCluster(rc.Graph(edges, 4), p, q)
    law = rc.exact.coupling_time(model)
    moves, disagreements = coupling._pair_chain(model)
    powers = itertools.islice(chains._squares(moves.toarray()), 45)
    expected = [power[-1, disagreements == 0].sum() for power in powers]
    assert law.mean > 10 * coupling.STEPPED
    np.testing.assert_allclose(law.cdf(2 ** np.arange(45)), expected, atol=1e-8)


def test_graphs_of_no_edge_and_one_edge():
    for m in 0, 1:
        model = rc.RandomCluster(rc.Graph([[0, 1]] * m, 2), 0.5, 2)
        law = rc.exact.coupling_time(model)
        assert (law.mean, law.std) == pytest.approx((m, 0), abs=1e-7)
        assert law.cdf([-1, m - 0.5, m, 1e30]).tolist() == [0, 0, 1, 1]
        assert (rc.exact.mixing_time(model), rc.exact.spectral_gap(model)) == pytest.approx((m, 1))
        assert rc.exact.transition_matrix(model, "swendsen-wang").shape == (2**m, 2**m)


@pytest.mark.parametrize(
    ("q", "call", "message"),
    [
        (2.5, lambda model: rc.exact.spectral_gap(model, "swendsen-wang"), "whole q"),
        (0.5, lambda model: rc.exact.spectral_gap(model, "chayes-machta"), "must lie in"),
        (2.5, lambda model: rc.exact.spectral_gap(model, "chayes-machta", 3), "at most 2"),
        (2, lambda model: rc.exact.spectral_gap(model, "glauber", 2), "leave it out"),
        (2, lambda model: rc.exact.spectral_gap(model, "wolff"), "one of"),
        (2, lambda model: rc.exact.mixing_time(model, epsilon=0), "epsilon"),
        (0.5, lambda model: rc.exact.coupling_time(model), "monotone"),
    ],
)
def test_bad_requests_are_refused(q, call, message):
    with pytest.raises(ValueError, match=message):
        call(rc.RandomCluster(rc.graphs.complete(3), 0.5, q))
