"""Coupling times against the yardstick: the headline cases, and cases that nothing was tuned to."""

import os

import networkx as nx
import numpy as np
from case import Case, yardstick

import rcjax as rc
from rcjax import graphs

ISING = 2**0.5 / (1 + 2**0.5)


def couple(name, build, p, q, pairs, target=2.0, tree=None, gpu=None, command=None):
    """Work is pair-updates until each pair meets. On a GPU there are at least 4096 pairs."""

    def prepare():
        import jax

        model = rc.RandomCluster(build(), p, q)
        count = pairs if jax.default_backend() == "cpu" else max(pairs, 4096)
        return lambda: rc.coupling_times(0, model, count).times.sum()

    def baseline():
        if tree:
            return yardstick("tree", tree[0] - 1, tree[1], p, q)
        graph = build()  # the yardstick knows no boundaries, so it gets the classes contracted
        ends = np.unique(graph.representatives[graph.edges], return_inverse=True)[1]
        return yardstick("edges", p, q, edges="\n".join(f"{u} {v}" for u, v in ends.tolist()))

    return Case(
        f"{name}; p = {p:.4g}, q = {q:g}, {pairs:,} pairs", prepare, baseline, target, gpu, command
    )


def wired_tree(degree, height, p, q, pairs, **options):
    name = f"wired tree, degree {degree}, height {height}"
    return couple(
        name, lambda: graphs.tree(degree, height), p, q, pairs, tree=(degree, height), **options
    )


def regular(degree, n, p, q, pairs, note="", **options):
    name = f"random regular, degree {degree}, n = {n:,}{note}"
    return couple(name, lambda: graphs.random_regular(0, degree, n), p, q, pairs, **options)


def several_classes():
    tree = graphs.tree(3, 11)
    return tree.with_wired(np.random.default_rng(0).permutation(graphs.leaves(tree)).reshape(4, -1))


def with_wired_leaves(parents):
    tree = rc.Graph(np.column_stack([parents, np.arange(1, len(parents) + 1)]), len(parents) + 1)
    return tree.with_boundary(graphs.leaves(tree))


def lopsided_tree():
    return with_wired_leaves(
        np.maximum(np.arange(10_000) - np.random.default_rng(0).geometric(0.3, 10_000) + 1, 0)
    )


def wired_path():
    return graphs.box((10_000,)).with_boundary([0, 9999])


def components(count, n):
    parts = [graphs.random_regular(k, 3, n).edges + k * n for k in range(count)]
    return rc.Graph(np.vstack(parts), count * n)


def network(build, *arguments, **options):
    return lambda: graphs.from_networkx(build(*arguments, **options))


def usual_tree(height, pairs, **options):
    case = wired_tree(3, height, 0.85, 3, pairs, **options)
    return case._replace(curve=("wired tree", 2 ** (height + 1) - 2))


def usual_regular(n, pairs, **options):
    case = regular(3, n, 0.85, 3, pairs, **options)
    return case._replace(curve=("random 3-regular graph", 3 * n // 2))


def critical_torus(side, pairs, target=2.0):
    return couple(
        f"critical torus {side}²", lambda: graphs.torus((side, side)), ISING, 2, pairs, target
    )._replace(curve=("critical torus", 2 * side**2))


def without_yardstick(case):
    """For graphs on which it would take many minutes."""
    return case._replace(baseline=None, target=None)


HEADLINE = [
    usual_tree(4, 400_000),
    usual_tree(10, 4096, target=4, gpu=1e10),
    wired_tree(3, 10, 0.85, 3, 65_536, target=4, gpu=3e10),
    usual_tree(16, 128, target=4, gpu=5e9),
    usual_tree(19, 8),
    usual_regular(50, 65_536),
    usual_regular(1000, 2048, target=5, gpu=5e8),
    usual_regular(10_000, 256, target=30, gpu=1e9),
    usual_regular(100_000, 16, target=50),
    without_yardstick(usual_regular(1_000_000, 2)),
    couple("K₂₀₀, disordered", lambda: graphs.complete(200), 2 / 200, 3, 256),
    couple("K₂₀₀, ordered", lambda: graphs.complete(200), 4 / 200, 3, 256),
]
if path := os.environ.get("RCJAX_BENCHMARK_GRAPH"):
    HEADLINE.append(couple(os.path.basename(path), lambda: graphs.read(path), 0.8, 3, 256, 7))

CRITICAL = [
    critical_torus(6, 50_000),
    critical_torus(16, 4096),
    critical_torus(64, 128, 7),
    critical_torus(256, 8, 16),
    without_yardstick(critical_torus(1024, 2)),  # an update is to cost at most twice one on 64²
    couple("critical torus 32³", lambda: graphs.torus((32, 32, 32)), 0.358091, 2, 8, 12),
    regular(3, 100_000, 2 / 3, 2, 4, ", at p_s", target=35),
]


def on_lattice(lattice, side, q, pairs):
    build = graphs.torus if lattice == "square" else getattr(graphs, lattice)
    p = float(graphs.critical_p(lattice, q))
    return couple(f"critical {lattice} {side}²", lambda: build((side, side)), p, q, pairs)


MORE = [
    on_lattice("square", 12, 3, 2048),
    on_lattice("triangular", 48, 3, 32),
    on_lattice("honeycomb", 100, 1.5, 64),
    couple("torus 10⁴", lambda: graphs.torus((10,) * 4), 0.26, 2, 16),
    couple("wired box 100²", lambda: graphs.box((100, 100), "wired"), 0.8, 10, 64),
    couple("ring, n = 20,000", lambda: graphs.torus(20_000), 0.999, 5, 256),
    couple("hypercube, 11 dimensions", network(nx.hypercube_graph, 11), 0.18, 2, 128),
    couple(
        "small world, n = 30,000", network(nx.watts_strogatz_graph, 30_000, 4, 0.05, 0), 0.6, 2, 16
    ),
    couple("50 cliques of 20 in a ring", network(nx.ring_of_cliques, 50, 20), 0.2, 3, 128),
]


def fresh_graphs():
    def draw(key):
        return graphs.random_regular(key, 3, 1000)

    model = rc.RandomCluster(draw(0), 0.85, 3)
    return lambda: rc.coupling_times(0, model, 1024, fresh_graph=draw).times.sum()


UNTUNED = [
    wired_tree(4, 8, 0.7, 3, 1024),
    wired_tree(20, 3, 0.5, 10, 2048),
    wired_tree(3, 12, 0.755, 3, 1024),
    wired_tree(3, 12, 0.9999, 1000, 1024),
    wired_tree(3, 12, 0.5, 3, 1024),
    wired_tree(3, 10, 0.85, 3, 64, target=3),
    wired_tree(3, 5, 0.85, 3, 10**6),
    couple(
        "θ-wired tree, θ = 0.2, height 12",
        lambda: graphs.tree(3, 12, theta=0.2, key=0),
        0.85,
        3,
        1024,
    ),
    couple("tree of height 11, four wired classes", several_classes, 0.85, 3, 512),
    couple("lopsided tree, n = 10,001", lopsided_tree, 0.85, 3, 1024),
    couple("path, n = 10,000, ends wired", wired_path, 0.99, 2, 1024),
    couple("star, 5,000 leaves", network(nx.star_graph, 5000), 0.7, 3, 2048),
    couple("wheel, 2,000 spokes", network(nx.wheel_graph, 2001), 0.6, 3, 1024),
    couple("ladder, 2,000 rungs", network(nx.ladder_graph, 2000), 0.95, 3, 1024, target=3),
    couple(
        "Barabási–Albert, n = 10,000",
        network(nx.barabasi_albert_graph, 10_000, 2, seed=0),
        0.6,
        3,
        128,
    ),
    couple("box 20³", lambda: graphs.box((20, 20, 20)), 0.36, 2, 64),
    couple("torus 128², p near 1", lambda: graphs.torus((128, 128)), 0.999, 4, 512),
    couple("4 regular components, n = 2,500 each", lambda: components(4, 2500), 0.85, 3, 128),
    couple("100 regular components, n = 100 each", lambda: components(100, 100), 0.85, 3, 128),
    couple("K₆", lambda: graphs.complete(6), 0.5, 3, 10**6),
    regular(4, 5000, 0.5, 1.01, 1024),
    regular(20, 1000, 0.6, 10, 128),
    regular(8, 2000, 0.997, 1000, 128),
    regular(5, 5000, 0.3, 5, 256, ", below p_u"),
    regular(3, 500, 0.805, 4.2, 512, ", in the window"),
    regular(4, 3000, 0.605, 3, 256, ", just above p_s"),
    regular(3, 1000, 0.85, 3, 1024, ", fresh for each pair")._replace(prepare=fresh_graphs),
]
