import itertools

import jax
import networkx as nx
import numpy as np
import pytest

import rcjax as rc
from rcjax.graphs import critical_p, honeycomb, torus, triangular

SMALL = [(1, 1), (1, 3), (2, 2), (2, 5), (4, 3)]
LATTICES = [
    *itertools.product([torus, triangular, honeycomb], SMALL),
    *((torus, shape) for shape in [(1,), (5,), (2, 1, 3)]),
]


@pytest.mark.parametrize(("build", "shape"), LATTICES)
def test_the_geometry_describes_the_edges(build, shape):
    graph = build(shape)
    geometry, (tails, heads) = graph.geometry, graph.edges.T
    assert geometry.periods == shape
    unwrapped = geometry.cells[heads] + geometry.windings * shape
    np.testing.assert_array_equal(unwrapped - geometry.cells[tails], geometry.steps)
    seams = (geometry.windings * shape) @ geometry.vectors
    chords = geometry.positions[heads] - geometry.positions[tails]
    np.testing.assert_allclose(chords + seams, geometry.displacements, atol=1e-12)
    np.testing.assert_allclose(np.linalg.norm(geometry.displacements, axis=1), 1)
    # The edges at a vertex point in different directions, and balance.
    directions = np.concatenate([geometry.displacements, -geometry.displacements])
    for vertex in range(graph.num_vertices):
        star = directions[np.concatenate([tails, heads]) == vertex].round(9) + 0.0
        assert len(np.unique(star, axis=0)) == {triangular: 6, honeycomb: 3}.get(
            build, 2 * len(shape)
        )
        np.testing.assert_allclose(star.sum(axis=0), 0, atol=1e-8)


@pytest.mark.parametrize(("build", "length", "faces"), [(triangular, 3, 2), (honeycomb, 6, 1)])
def test_the_faces_are_the_shortest_cycles(build, length, faces):
    network = nx.Graph(build((5, 4)).edges.tolist())
    assert [len(cycle) for cycle in nx.simple_cycles(network, length)] == [length] * faces * 20


def test_geometry_stays_on_the_host():
    graph = triangular(3)
    assert graph.with_boundary([0]).geometry.periods == (3, 3)
    assert jax.jit(lambda graph: graph)(graph).geometry is None
    assert rc.graphs.box((3, 3)).geometry is None


def test_critical_points_of_percolation_and_of_the_ising_model():
    sine = 2 * np.sin(np.pi / 18)
    known = {
        "square": [1 / 2, 2 - np.sqrt(2)],
        "triangular": [sine, 1 - 1 / np.sqrt(3)],
        "honeycomb": [1 - sine, np.sqrt(3) - 1],
    }
    for lattice, values in known.items():
        np.testing.assert_allclose(critical_p(lattice, np.array([1, 2])), values, rtol=1e-14)


def test_critical_points_solve_their_equations_for_real_q():
    q = np.geomspace(1e-8, 1e8, 49)
    p = {lattice: critical_p(lattice, q) for lattice in ("square", "triangular", "honeycomb")}
    v = {lattice: value / (1 - value) for lattice, value in p.items()}
    np.testing.assert_allclose(v["square"] ** 2, q, rtol=1e-10)
    np.testing.assert_allclose(v["triangular"] ** 3 + 3 * v["triangular"] ** 2, q, rtol=1e-10)
    np.testing.assert_allclose(v["honeycomb"] ** 3, 3 * q * v["honeycomb"] + q**2, rtol=1e-9)
    # At q = 4, v = 1 and dv/dq = 1/9.
    assert jax.grad(lambda q: critical_p("triangular", q))(4.0) == pytest.approx(1 / 36)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: triangular((2, 2, 2)), "two sides"),
        (lambda: honeycomb((0, 2)), "at least 1"),
        (lambda: honeycomb(10**5), "past the limit"),
        (lambda: critical_p("kagome", 2), "lattice must be"),
        (lambda: critical_p("square", 0), "q must lie"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
