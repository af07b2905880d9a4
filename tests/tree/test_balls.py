import networkx as nx
import numpy as np
import pytest
from support import random_multigraph

import rcjax as rc


def test_balls_and_boundaries_against_networkx():
    rng = np.random.default_rng(0)
    for _ in range(100):
        graph = random_multigraph(rng, 20, 28, classes=rng.integers(4))
        centre, radius, is_open = rng.integers(20), rng.integers(4), rng.random(28) < 0.6
        ball = rc.tree.ball(graph, centre, radius)
        whole = nx.MultiGraph(graph.edges.tolist())
        whole.add_nodes_from(range(20))
        distance = nx.single_source_shortest_path_length(whole, centre, radius)
        assert [distance[v] for v in ball.vertices] == sorted(distance.values())
        assert set(ball.vertices[ball.sphere]) == {v for v in distance if distance[v] == radius}
        assert ball.tree_excess == whole.subgraph(distance).size() - len(distance) + 1
        np.testing.assert_array_equal(ball.vertices[ball.graph.edges], graph.edges[ball.edges])

        outside = nx.Graph(
            np.delete(graph.edges, np.r_[ball.edges, np.flatnonzero(~is_open)], 0).tolist()
        )
        for members in graph.wired:
            nx.add_path(outside, members)
        classes = [part & set(distance) for part in nx.connected_components(outside)]
        found = [frozenset(ball.vertices[members]) for members in ball.boundary(is_open)]
        assert set(found) == {frozenset(part) for part in classes if len(part) > 1}
        assert found == sorted(found, key=len, reverse=True)


@pytest.mark.slow
def test_the_induced_boundary_gives_the_conditional_law():
    graph = rc.graphs.tree(3, 5)
    ball = rc.tree.ball(graph, 0, 3)
    is_open = np.random.default_rng(1).random(graph.num_edges) < 0.5
    frozen = is_open.astype(float)
    frozen[ball.edges] = 0.8
    inside = rc.RandomCluster(ball.graph.with_wired(ball.boundary(is_open)), 0.8, 3)
    expected = rc.tree.edge_marginals(rc.RandomCluster(graph, frozen, 3))[ball.edges]
    np.testing.assert_allclose(rc.tree.edge_marginals(inside), expected, rtol=1e-12)


def test_bad_input_is_refused():
    graph = rc.graphs.tree(3, 2)
    with pytest.raises(ValueError, match="centre"):
        rc.tree.ball(graph, 7, 1)
    with pytest.raises(ValueError, match="radius"):
        rc.tree.ball(graph, 0, -1)
    with pytest.raises(ValueError, match="one entry per edge"):
        rc.tree.ball(graph, 0, 1).boundary([True])
