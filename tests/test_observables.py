"""Wrapping and the structure factor, against brute force and enumeration."""

import itertools
import subprocess
import sys

import jax
import numpy as np
import pytest

import rcjax as rc
from rcjax.calls import functions, widening
from rcjax.dynamics.observables import Snapshot

BOTH = rc.observables.wrapping, rc.observables.structure_factor
LATTICES = [
    *(("torus", shape) for shape in [(1,), (5,), (1, 1), (2, 2), (1, 4), (9, 7), (3, 2, 4)]),
    *itertools.product(["triangular", "honeycomb"], [(1, 1), (2, 3), (8, 6)]),
]


def winding_numbers(graph, is_open):
    """Walk each cluster in the unrolled lattice, and list the windings of its basic cycles."""
    geometry = graph.geometry
    around = [[] for _ in range(graph.num_vertices)]
    for (u, v), step in zip(graph.edges[is_open], geometry.steps[is_open], strict=True):
        around[u].append((v, step))
        around[v].append((u, -step))
    places, cycles = {}, [np.zeros(len(geometry.periods), int)]
    for root in range(graph.num_vertices):
        stack = [] if root in places else [root]
        places.setdefault(root, cycles[0])
        while stack:
            u = stack.pop()
            for v, step in around[u]:
                if v not in places:
                    places[v] = places[u] + step
                    stack.append(v)
                cycles.append(places[u] + step - places[v])
    return np.array(cycles) // geometry.periods


def brute_wrapping(graph, configurations):
    return np.array([winding_numbers(graph, one).any(axis=0) for one in configurations])


def brute_factor(graph, configurations, positions=None):
    """Sum cos k·(x − y) over the joined pairs, with k from the reciprocal lattice."""
    geometry, labels = graph.geometry, np.asarray(rc.cluster_labels(graph, configurations))
    wave_vectors = 2 * np.pi * np.linalg.inv(geometry.vectors) / geometry.periods
    phases = (geometry.positions if positions is None else positions) @ wave_vectors
    joined = labels[:, :, None] == labels[:, None, :]
    return np.einsum("cxy,xya->ca", joined, np.cos(phases[:, None] - phases)) / graph.num_vertices


def measured(make, graph, configurations, engine="auto"):
    """Evaluate an observable as `rc.sample` does, under the protection against overflow."""
    function = make(graph, engine=engine)

    def one(is_open, labels):
        snapshot = Snapshot(is_open, labels, labels, None)
        return widening.without_overflow(function, snapshot, graph.num_vertices)

    labels = rc.cluster_labels(graph, configurations)
    return np.asarray(jax.jit(jax.vmap(one))(configurations, labels))


def all_configurations(graph):
    return np.array(list(itertools.product([False, True], repeat=graph.num_edges)))


def at_all_densities(graph, count=200):
    uniforms = np.random.default_rng(0).random((count, graph.num_edges))
    return uniforms < np.linspace(0, 1, count)[:, None]


def recorded(graph):
    return {make.__name__: make(graph) for make in BOTH}


@pytest.mark.slow
@pytest.mark.parametrize(("lattice", "shape"), LATTICES)
def test_both_engines_equal_brute_force(lattice, shape):
    graph = getattr(rc.graphs, lattice)(shape)
    configurations = all_configurations(graph) if graph.num_edges <= 8 else at_all_densities(graph)
    wraps, factors = (measured(make, graph, configurations) for make in BOTH)
    assert wraps.dtype == bool
    assert wraps.shape == factors.shape == (len(configurations), len(shape))
    np.testing.assert_array_equal(wraps, brute_wrapping(graph, configurations))
    np.testing.assert_allclose(factors, brute_factor(graph, configurations), atol=1e-7)
    for make, compiled in zip(BOTH, (wraps, factors), strict=True):
        np.testing.assert_array_equal(measured(make, graph, configurations, "xla"), compiled)


def path(side, moves):
    """Open a walk from the origin of a square torus, given as (axis, signed length) pairs."""
    is_open, here = np.zeros((side, side, 2), bool), np.zeros(2, int)
    for axis, length in moves:
        for _ in range(abs(length)):
            there = (here + np.sign(length) * np.eye(2, dtype=int)[axis]) % side
            is_open[(*(here if length > 0 else there), axis)] = True
            here = there
    return is_open.ravel()


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["compiled", "xla"])
def test_cycles_that_fool_simpler_rules(engine):
    graph = rc.graphs.torus((8, 8))
    spiral = path(8, [(0, 2), (1, 1)] * 8)  # its even winding is invisible to a double cover
    staircase = path(8, [(0, 1), (1, 1)] * 7 + [(0, 1)])  # it meets every row and column
    square = path(8, [(0, -2), (1, -2), (0, 2), (1, 2)])  # it crosses both seams, and comes back
    assert np.abs(winding_numbers(graph, spiral)).max(axis=0).tolist() == [2, 1]
    configurations = np.array([spiral, staircase, square, path(8, [(1, 8)])])
    found = measured(rc.observables.wrapping, graph, configurations, engine)
    assert found.tolist() == [[True, True], [False, False], [False, False], [False, True]]


@pytest.mark.slow
def test_engines_agree_on_a_large_critical_lattice():
    graph = rc.graphs.torus((96, 128))
    configurations = np.random.default_rng(1).random((40, graph.num_edges)) < 0.5
    for make in BOTH:
        compiled = measured(make, graph, configurations)
        assert compiled.std(axis=0).all()
        np.testing.assert_array_equal(measured(make, graph, configurations, "xla"), compiled)


def test_wiring_joins_clusters_but_no_cycle():
    graph = rc.graphs.torus((4, 5)).with_boundary([0, 7, 13])
    configurations = at_all_densities(graph)
    wraps, factors = (measured(make, graph, configurations) for make in BOTH)
    np.testing.assert_array_equal(wraps, brute_wrapping(graph, configurations))
    np.testing.assert_allclose(factors, brute_factor(graph, configurations), atol=1e-7)


@pytest.mark.slow
def test_sampled_means_equal_enumeration_and_wrong_versions_do_not():
    graph, p, q = rc.graphs.honeycomb((2, 2)), 0.65, 1.5
    everything, geometry = all_configurations(graph), graph.geometry
    counts = rc.observe(graph, everything)
    weights = np.asarray((p / (1 - p)) ** counts["open_edges"] * q ** counts["clusters"])
    run = rc.sample(0, rc.RandomCluster(graph, p, q), draws=4000, observables=recorded(graph))

    def errors_off(name, values):
        found = [rc.estimate(run, lambda means, a=a: means[name][a]) for a in range(2)]
        value, error = np.array([(one.value, one.standard_error) for one in found]).T
        return np.abs(value - np.average(values, axis=0, weights=weights)) / error

    assert errors_off("wrapping", brute_wrapping(graph, everything)).max() < 3.5
    assert errors_off("structure_factor", brute_factor(graph, everything)).max() < 3.5
    crosses_a_seam = everything @ (geometry.windings != 0)
    without_sites = brute_factor(graph, everything, geometry.cells @ geometry.vectors)
    assert errors_off("wrapping", crosses_a_seam).min() > 6
    assert errors_off("structure_factor", without_sites).min() > 6


@pytest.mark.slow
def test_structure_factor_is_that_of_the_ising_spins():
    graph, beta = rc.graphs.torus((3, 4)), 0.7
    spins = np.array(list(itertools.product([-1, 1], repeat=graph.num_vertices)))
    weights = np.exp(beta * (spins[:, graph.edges[:, 0]] == spins[:, graph.edges[:, 1]]).sum(1))
    modes = np.abs(np.fft.fft2(spins.reshape(-1, 3, 4))) ** 2 / graph.num_vertices
    power = np.average(modes, axis=0, weights=weights)
    squares = (power[0, 0] / power[[1, 0], [0, 1]] - 1) / (2 * np.sin(np.pi / np.r_[3, 4])) ** 2
    run = rc.sample(0, rc.Potts(graph, beta, 2), draws=4000, observables=recorded(graph))
    found = rc.estimate(run, "correlation_length")
    assert abs(found.value - squares.mean() ** 0.5) < 3.5 * found.standard_error < 0.05


@pytest.mark.slow
def test_correlation_length_leaves_out_an_axis_of_one_cell():
    graph = rc.graphs.honeycomb((1, 8))
    run = rc.sample(0, rc.RandomCluster(graph, 0.7, 2), draws=2000, observables=recorded(graph))
    ratio = float(run.second_moment.mean() / run.structure_factor[..., 1].mean())
    length = (ratio - 1) ** 0.5 / (2 * np.sin(np.pi / 8))
    assert rc.estimate(run, "correlation_length").value == pytest.approx(length, rel=0.01)
    assert rc.estimate(run, "correlation_ratio").value == pytest.approx(length / 8, rel=0.01)


def test_sums_past_32_bits_are_right():
    side = 1024
    graph = rc.graphs.torus((side, side))
    halves = np.ones((side, side, 2), bool)
    halves[[side // 2 - 1, side - 1], :, 0] = False
    wraps, factors = (measured(make, graph, halves.reshape(1, -1))[0] for make in BOTH)
    assert wraps.tolist() == [False, True]
    np.testing.assert_allclose(factors, [2 / np.sin(np.pi / side) ** 2, 0], rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("make", BOTH)
def test_program_is_small_and_transparent(make):
    graph = rc.graphs.honeycomb(256)
    labels = jax.ShapeDtypeStruct((graph.num_vertices,), np.int32)
    shapes = Snapshot(jax.ShapeDtypeStruct((graph.num_edges,), bool), labels, labels, None)
    program, _ = functions.trace(make(graph), shapes)
    assert sum(np.size(constant) for constant in program.consts) < graph.num_vertices / 10
    assert not functions.fingerprint(program).opaque
    assert not widening.may_overflow(make(graph), shapes, graph.num_vertices)


@pytest.mark.slow
def test_run_saved_by_another_process_extends(tmp_path):
    script = """
import sys, rcjax as rc
graph = rc.graphs.triangular(4)
own = {name: getattr(rc.observables, name)(graph) for name in ("wrapping", "structure_factor")}
rc.sample(0, rc.RandomCluster(graph, 0.4, 2), draws=20, observables=own, out=sys.argv[1])
"""
    out, graph = tmp_path / "run.nc", rc.graphs.triangular(4)
    subprocess.run([sys.executable, "-c", script, out], check=True)
    model = rc.RandomCluster(graph, 0.4, 2)
    extended = rc.sample(0, model, draws=50, observables=recorded(graph), out=out)
    whole = rc.sample(0, model, draws=50, observables=recorded(graph))
    for name in recorded(graph):
        np.testing.assert_array_equal(extended[name], whole[name])


@pytest.mark.parametrize("make", BOTH)
def test_refusals(make):
    torus = rc.graphs.torus((4, 4))
    for graph in rc.graphs.box((4, 4)), rc.graphs.tree(3, 2), rc.Graph(torus.edges, 16):
        with pytest.raises(ValueError, match="needs a periodic lattice"):
            make(graph)
    model = rc.RandomCluster(torus, 0.5, 2)
    with pytest.raises(TypeError, match=r"takes a graph.*got RandomCluster"):
        make(model)
    with pytest.raises(TypeError, match="takes a graph and returns the function"):
        rc.sample(0, model, observables={"mine": make})
    for other in rc.graphs.torus((4, 5)), rc.graphs.triangular(4):
        with pytest.raises(ValueError, match="the model's own graph"):
            rc.sample(0, model, observables={"mine": make(other)})
