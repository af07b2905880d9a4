import collections
import itertools

import jax
import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from support import P_VALUE, assert_mean, chi_square

import rcjax as rc
from rcjax.graphs import regular


def classes(graph):
    return [members.tolist() for members in graph.wired]


def degrees(graph):
    return np.bincount(graph.edges.ravel(), minlength=graph.num_vertices)


@pytest.mark.parametrize("is_regular", [False, True])
@pytest.mark.parametrize(("degree", "height"), [(2, 1), (2, 5), (3, 1), (3, 4), (5, 3)])
def test_tree_levels(degree, height, is_regular):
    graph = rc.graphs.tree(degree, height, regular=is_regular)
    depths, leaves = rc.graphs.depths(graph), rc.graphs.leaves(graph)
    top = degree - 1 + is_regular
    assert np.bincount(depths).tolist() == [1] + [top * (degree - 1) ** k for k in range(height)]
    assert (np.diff(depths) >= 0).all()
    assert graph.edges[:, 1].tolist() == list(range(1, graph.num_vertices))
    assert classes(graph) == [leaves.tolist()] == [np.flatnonzero(depths == height).tolist()]
    assert (degrees(graph)[1 : leaves[0]] == degree).all()


def test_tree_boundaries():
    assert classes(rc.graphs.tree(3, 2, boundary="free")) == []
    assert classes(rc.graphs.tree(3, 2, boundary="root-wired")) == [[0, 3, 4, 5, 6]]
    assert classes(rc.graphs.tree(3, 2, boundary="root-wired", theta=0, key=0)) == [[0]]
    assert classes(rc.graphs.tree(3, 0)) == [[0]]
    graph = rc.graphs.tree(3, 3, extra=[7, 8, 9, 10, 11, 12], partition=[5, 9, 5, 9, -1, 0])
    assert classes(graph) == [[12, 13, 14], [7, 9], [8, 10]]


def test_theta_wires_leaves_independently():
    graphs = [rc.graphs.tree(3, 2, theta=0.3, key=seed) for seed in range(1000)]
    wired = np.array([graph.wiring == 0 for graph in graphs])
    assert not wired[:, :3].any()
    law = [0.3 ** a.bit_count() * 0.7 ** (4 - a.bit_count()) for a in range(16)]
    assert chi_square(wired[:, 3:] @ [1, 2, 4, 8], law) > P_VALUE
    assert len({jax.tree.structure(graph) for graph in graphs}) == 1


def test_extra_vertices_are_uniform_and_keep_the_structure():
    box = rc.graphs.box((2, 3))
    graphs = [rc.graphs.wire(s, box, 0.2, vertices=[0, 2, 3, 5], extra=2) for s in range(500)]
    chosen = np.array([graph.wiring == graph.wiring.max() for graph in graphs])
    assert (chosen.sum(axis=1) == 2).all()
    assert_mean(chosen, [0.5, 0, 0.5, 0.5, 0, 0.5])
    assert len({jax.tree.structure(graph) for graph in graphs}) == 1


def test_depths_of_any_graph():
    graph = rc.Graph([[2, 0], [2, 1], [1, 3], [3, 2], [4, 5], [3, 6]], 7)
    assert rc.graphs.depths(graph).tolist() == [0, 2, 1, 2, -1, -1, 3]


@pytest.mark.parametrize(
    ("degree", "n"),
    [(0, 1), (0, 4), (1, 2), (3, 4), (3, 100), (5, 12), (9, 20), (20, 999), (30, 40)],
)
def test_random_regular_is_simple_and_regular(degree, n):
    graph = rc.graphs.random_regular(1, degree, n)
    assert (degrees(graph) == degree).all()
    assert (graph.edges[:, 0] < graph.edges[:, 1]).all()
    assert len(np.unique(graph.edges, axis=0)) == graph.num_edges
    assert np.array_equal(graph.edges, rc.graphs.random_regular(jax.random.key(1), degree, n).edges)


def uniformity(graphs, size):
    counts = collections.Counter(graph.tobytes() for graph in graphs)
    assert len(counts) == size
    return chi_square(np.repeat(np.arange(size), list(counts.values())), np.ones(size))


@pytest.mark.parametrize("degree", [2, 3])
def test_pairing_is_uniform_on_the_70_graphs_of_six_vertices(degree):
    graphs = (rc.graphs.random_regular(seed, degree, 6).edges for seed in range(2100))
    assert uniformity(graphs, 70) > P_VALUE


def test_the_uniformity_test_rejects_networkx():
    graphs = (nx.to_numpy_array(nx.random_regular_graph(2, 6, s), range(6)) for s in range(2100))
    assert uniformity(graphs, 70) < P_VALUE


@pytest.mark.slow
def test_switching_agrees_with_pairing():
    rng, n = np.random.default_rng(0), 16

    def short_cycles(codes):
        adjacency = np.zeros(n * n)
        adjacency[codes] = 1
        spectrum = np.linalg.eigvalsh(adjacency.reshape(n, n), "U")
        return (spectrum**3).sum(), (spectrum**4).sum(), adjacency[1]

    switched = np.array([short_cycles(regular._switching(rng, 3, n)) for _ in range(500)])
    pairings = itertools.chain.from_iterable(regular.simple_pairings(rng, np.full(n, 3), 8))
    paired = np.array([short_cycles(codes) for codes in itertools.islice(pairings, 500)])
    assert_mean(switched - paired, 0)


def test_complete_graph():
    assert rc.graphs.complete(5).edges.tolist() == list(
        map(list, itertools.combinations(range(5), 2))
    )
    assert rc.graphs.complete(1).num_edges == 0


@pytest.mark.parametrize("shape", [(5,), (3, 4), (3, 4, 5)])
def test_lattices_match_networkx(shape):
    for periodic, graph in [(True, rc.graphs.torus(shape)), (False, rc.graphs.box(shape))]:
        expected = nx.grid_graph(shape[::-1], periodic=periodic)
        expected = nx.convert_node_labels_to_integers(expected, ordering="sorted")
        assert sorted(map(sorted, graph.edges.tolist())) == sorted(map(sorted, expected.edges))


def test_thin_tori_and_wired_boxes():
    assert rc.graphs.torus((1, 2)).edges.tolist() == [[0, 0], [0, 1], [1, 1], [1, 0]]
    assert rc.graphs.box((1, 2)).edges.tolist() == [[0, 1]]
    assert classes(rc.graphs.box((3, 4), "wired")) == [[0, 1, 2, 3, 4, 7, 8, 9, 10, 11]]


def test_networkx_round_trip():
    network = nx.MultiGraph([("a", "b"), ("b", "a"), ("b", "b"), ("b", (1, 2))])
    network.add_node("alone")
    graph = rc.graphs.from_networkx(network, wired=[["a", "alone"]])
    assert graph.labels == ["a", "b", (1, 2), "alone"]
    assert graph.edges.tolist() == [[0, 1], [0, 1], [1, 1], [1, 2]]
    back = rc.graphs.to_networkx(graph)
    assert list(back.edges()) == list(network.edges())
    assert nx.get_node_attributes(back, "wired") == {"a": 0, "alone": 0}


def test_directed_networks_follow_the_rules_for_repeats():
    assert rc.graphs.from_networkx(nx.cycle_graph(4).to_directed()).num_edges == 4
    mixed = nx.DiGraph([(0, 1), (1, 0), (1, 2)])
    with pytest.raises(ValueError, match=r"\(1, 0\) repeats .*\(0, 1\).*repeats='merge'"):
        rc.graphs.from_networkx(mixed)
    assert rc.graphs.from_networkx(mixed, repeats="merge").num_edges == 2
    assert rc.graphs.from_networkx(mixed, repeats="keep").num_edges == 3


def test_from_sparse_skips_stored_zeros_and_leaves_the_matrix_alone():
    matrix = sparse.coo_array(([2.0, 2, 0, 1], ([1, 0, 1, 2], [0, 1, 2, 2])), shape=(4, 4))
    for form in matrix, matrix.tocsr(), sparse.triu(matrix), matrix.toarray():
        graph = rc.graphs.from_sparse(form)
        assert (graph.num_vertices, graph.edges.tolist()) == (4, [[0, 1], [2, 2]])
    assert matrix.row.tolist() == [1, 0, 1, 2]


def test_stack_unifies_what_is_static():
    path, star = rc.graphs.tree(2, 40), rc.graphs.tree(41, 1)
    both = rc.graphs.stack([path, star])
    assert both.rooting.depth_bound == path.rooting.depth_bound > star.rooting.depth_bound
    assert both.rooting.degree_bound == star.rooting.degree_bound > path.rooting.degree_bound
    assert both.single_class
    assert jax.vmap(lambda graph: (graph.wiring == 0).sum())(both).tolist() == [1, 40]
    mixed = rc.graphs.stack([path, rc.Graph([[0, 0]] * 40, 41, [[0, 1], [2, 3]])])
    assert (mixed.rooting, mixed.single_class, mixed.edges.shape) == (None, False, (2, 40, 2))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g: g.tree(3, 10**8), "lower the height"),
        (lambda g: g.tree(1, 3), "degree must be at least 2"),
        (lambda g: g.tree(3, 2, theta=0.5), "needs a key"),
        (lambda g: g.tree(3, 2, theta=1.5, key=0), "theta must lie"),
        (lambda g: g.tree(3, 2, theta=0.5, key=0, boundary="free"), "free boundary"),
        (lambda g: g.tree(3, 2, extra=5, key=0), "at most 4"),
        (lambda g: g.tree(3, 2, extra=[1, 3]), "such as leaves, got 1"),
        (lambda g: g.tree(3, 2, extra=[3, 3]), "distinct"),
        (lambda g: g.tree(3, 2, extra=[3, 4], partition=[1]), "each of the 2"),
        (lambda g: g.random_regular(0, 3, 5), "even"),
        (lambda g: g.random_regular(0, 10**4, 10**6), "number of edges"),
        (lambda g: g.complete(10**6), "mean_field"),
        (lambda g: g.torus((10**6, 10**6)), "shorten"),
        (lambda g: g.torus(()), "dimension"),
        (lambda g: g.box((3, 0)), "side must be at least 1"),
        (lambda g: g.from_sparse(np.ones((3, 2))), "square"),
        (lambda g: g.from_networkx(nx.path_graph(2), [[7]]), "nodes"),
        (lambda g: g.stack([g.complete(3), g.complete(4)]), "equal"),
    ],
)
def test_bad_requests_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build(rc.graphs)


def test_weights_pass_through_networkx_and_sparse_matrices():
    graph = rc.Graph([[0, 1], [1, 2]], 3, weights=[2, 0.5])
    network = rc.graphs.to_networkx(graph)
    assert "with weights" in repr(graph.with_boundary([0]))
    assert rc.graphs.from_networkx(network).weights.tolist() == [2, 0.5]
    assert rc.graphs.from_sparse(nx.adjacency_matrix(network)).weights.tolist() == [2, 0.5]
    assert rc.graphs.from_sparse(-nx.adjacency_matrix(network)).weights is None
    assert rc.graphs.from_networkx(nx.path_graph(3)).weights is None
    for weights, message in ([1], "one per edge"), ([1, -1], "weights must lie"):
        with pytest.raises(ValueError, match=message):
            rc.Graph(graph.edges, 3, weights=weights)
