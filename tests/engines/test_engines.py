"""Both engines against each other and against a replay that labels clusters with SciPy."""

import functools

import jax
import numpy as np
import pytest
from scipy import sparse
from support import random_multigraph

import rcjax as rc
from rcjax.engines import cpu, pair
from rcjax.engines.engine import Engine
from rcjax.engines.kernels import search
from rcjax.engines.kernels.cells import IF_APART
from rcjax.engines.labels import label_clusters
from rcjax.engines.layout import GraphLayout, TreeLayout, lay_out


@functools.partial(jax.jit, static_argnames=("engine", "stop"))
def replay(layout, state, stream, count, engine, stop=False):
    return pair.replay(layout, Engine(engine), state, stream, count, stop)


def components(graph, is_open):
    n = graph.num_vertices
    links = np.vstack(
        [graph.edges[is_open], np.column_stack([np.arange(n), graph.representatives])]
    )
    matrix = sparse.coo_array((np.ones(len(links)), tuple(links.T)), shape=(n, n))
    return sparse.csgraph.connected_components(matrix, directed=False)[1]


def brute_force(graph, is_open, stream):
    history = [is_open]
    for edge, order in zip(stream >> 2, stream & 3, strict=True):
        is_open = is_open.copy()
        is_open[edge] = order == 3
        if order in (1, 2):
            u, v = components(graph, is_open)[graph.edges[edge]]
            is_open[edge] = (u == v) == (order == 1)
        history.append(is_open)
    return np.array(history)


def random_tree(rng, n, spread):
    """Vertices, edges and ends in random order; a small spread makes it deep."""
    parents = np.maximum(np.arange(n - 1) - rng.integers(0, spread, n - 1), 0)
    edges = rng.permutation(n)[np.column_stack([parents, np.arange(1, n)])]
    edges = rng.permuted(rng.permutation(edges), axis=1)
    return rc.Graph(edges, n).with_boundary(rng.random(n) < rng.random() / 2)


def random_stream(rng, m, length, chances):
    orders = rng.choice(4, length, p=np.array(chances) / sum(chances))
    return (rng.integers(0, m, length) << 2 | orders).astype(np.uint32)


def first_time(flags):
    return flags.argmax() if flags.any() else len(flags) - 1


GRAPHS = {
    "multigraph": lambda rng: random_multigraph(rng, 9, 14, classes=rng.integers(4)),
    "mostly isolated": lambda rng: random_multigraph(rng, 40, 14, classes=2),
    "deep tree": lambda rng: random_tree(rng, 15, 3),
    "bushy tree": lambda rng: rc.Graph(
        [(0, 1), *((1, v) for v in range(2, 41)), (40, 41)], 42, [range(rng.integers(2, 9), 42)]
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["compiled", "xla"])
@pytest.mark.parametrize("family", GRAPHS)
def test_pair_follows_brute_force_and_dates_its_meeting(family, engine):
    rng = np.random.default_rng(1)
    for _ in range(12):
        graph = GRAPHS[family](rng)
        m, layout = graph.num_edges, lay_out(graph)
        assert isinstance(layout, TreeLayout if "tree" in family else GraphLayout)
        upper = rng.random(m) < 0.9
        lower, watched = upper & (rng.random(m) < 0.3), rng.random(m) < 0.7
        stream = random_stream(rng, m, 120, [1, 3, 0, 3])
        above, below = brute_force(graph, upper, stream), brute_force(graph, lower, stream)
        agree = ~((above != below) & watched).any(axis=1)
        updated = np.cumsum(np.append(-1, stream >> 2)[:, None] == np.arange(m), axis=0) > 0
        covered = updated[:, (upper != lower) & watched].all(axis=1)

        start = pair.load(layout, upper, lower, watched)
        for count, stop in [(rng.integers(120), False), (120, False), (120, True)]:
            state = jax.device_get(replay(layout, start, stream, int(count), engine, stop))
            time = first_time(agree) if stop else count
            assert state.steps == time
            np.testing.assert_array_equal(state.upper, above[time])
            np.testing.assert_array_equal(state.lower, below[time])
            assert state.coalesced == agree[: time + 1].any()
            assert state.time == first_time(agree[: time + 1])
            assert state.cover_time == first_time(covered[: time + 1])


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["compiled", "xla"])
@pytest.mark.parametrize("family", ["multigraph", "deep tree"])
def test_single_chain_obeys_all_four_orders(family, engine):
    rng = np.random.default_rng(2)
    for _ in range(12):
        graph = GRAPHS[family](rng)
        layout, is_open = lay_out(graph), rng.random(graph.num_edges) < 0.5
        stream = random_stream(rng, graph.num_edges, 120, [1, 2, 2, 2])
        assert (stream & 3 == IF_APART).any()
        start = pair.load(layout, is_open, is_open, np.ones_like(is_open))
        state = jax.device_get(replay(layout, start, stream, 120, engine))
        np.testing.assert_array_equal(state.upper, brute_force(graph, is_open, stream)[-1])
        np.testing.assert_array_equal(state.lower, state.upper)


@pytest.fixture(params=["search", "contraction"])
def kernel(request, monkeypatch):
    """Leave the whole of every stream to one of the two kernels."""
    if request.param == "search":
        monkeypatch.setattr(pair, "_LEAST_SWEEP", np.inf)
    else:
        monkeypatch.setattr(search, "replay", idle)
    jax.clear_caches()
    yield
    jax.clear_caches()


def idle(cells, tally, marks, queue, ends, first, arcs, stream, limits):
    pass


def lattice_or_expander(rng, trial):
    """A graph with 240 vertices and 480 edges, on which contraction recurses."""
    if trial % 4 == 0:
        graph = rc.Graph(rc.graphs.torus((15, 16)).edges, 240)
    else:
        parts = trial % 4
        edges = rng.integers(0, 240 // parts, (480, 2)) * parts + rng.integers(0, parts, (480, 1))
        graph = rc.Graph(edges, 240)
    wiring = np.where(rng.random(240) < 0.1 * (trial % 3 == 0), np.arange(240) % 3, -1)
    return graph.with_wiring(wiring)


@pytest.mark.slow
@pytest.mark.usefixtures("kernel")
def test_each_kernel_equals_plain_xla_from_the_extremes_to_past_the_meeting():
    rng, met = np.random.default_rng(3), 0
    for trial in range(12):
        layout, everything = lay_out(lattice_or_expander(rng, trial)), np.ones(480, bool)
        watched = rng.random(480) < (0.02, 1)[trial % 2]
        compiled = plain = pair.load(layout, everything, ~everything, watched)
        chances = [rng.uniform(0.5, 1), rng.uniform(0.3, 3), 0, rng.uniform(0.3, 1)]
        for _ in range(5):
            stream, stop = random_stream(rng, 480, 1000, chances), trial % 3 == 0
            compiled = replay(layout, compiled, stream, 1000, "compiled", stop)
            plain = replay(layout, plain, stream, 1000, "xla", stop)
            jax.tree.map(np.testing.assert_array_equal, compiled, plain)
        met += bool(plain.coalesced)
    assert met >= 4


@pytest.mark.slow
@pytest.mark.usefixtures("kernel")
def test_each_kernel_obeys_all_four_orders_on_one_chain():
    rng = np.random.default_rng(5)
    for trial in range(8):
        layout, is_open = lay_out(lattice_or_expander(rng, trial)), rng.random(480) < 0.5
        start = pair.load(layout, is_open, is_open, np.ones(480, bool))
        stream = random_stream(rng, 480, 1000, rng.random(4) * [1, 1, 5, 1])
        ends = (replay(layout, start, stream, 1000, engine) for engine in ("compiled", "xla"))
        jax.tree.map(np.testing.assert_array_equal, *ends)


@pytest.mark.slow
@pytest.mark.parametrize("q", [0.01, 1.5, 30])
def test_deep_contraction_equals_search(q, monkeypatch):
    graph = rc.graphs.torus((60, 70))
    model = rc.RandomCluster(graph, q**0.5 / (1 + q**0.5), q)
    chain = (rc.Coupling if q > 1 else rc.Glauber)(model, updates=8 * graph.num_edges)
    both = chain.step(0, chain.init())
    monkeypatch.setattr(pair, "_LEAST_SWEEP", np.inf)
    jax.clear_caches()
    jax.tree.map(np.testing.assert_array_equal, chain.step(0, chain.init()), both)
    jax.clear_caches()


@pytest.mark.slow
def test_prefetching_in_large_pages_equals_search(monkeypatch):
    graph = rc.graphs.torus((300, 300))
    chain = rc.Coupling(rc.RandomCluster(graph, 0.586, 2), updates=graph.num_edges // 8)
    assert chain.scratch_bytes > cpu.CACHED_BYTES
    start = chain.init(*np.random.default_rng(0).random(graph.num_edges) < [[0.55], [0.45]])
    both = chain.step(0, start)
    monkeypatch.setattr(pair, "_LEAST_SWEEP", np.inf)
    jax.clear_caches()
    jax.tree.map(np.testing.assert_array_equal, chain.step(0, start), both)
    jax.clear_caches()


def test_state_and_scratch_take_at_most_64_bytes_an_edge():
    for graph in rc.graphs.torus((64, 64)), rc.graphs.torus(10_000):
        layout, everything = lay_out(graph), np.ones(graph.num_edges, bool)
        state = sum(leaf.nbytes for leaf in jax.tree.leaves(pair.load(layout, *[everything] * 3)))
        assert state + pair.scratch_bytes(layout) <= (64 - 4) * graph.num_edges  # and a stream


@pytest.mark.parametrize("engine", ["compiled", "xla"])
def test_labels_are_the_least_vertex_of_each_cluster(engine):
    rng = np.random.default_rng(4)
    label = jax.jit(label_clusters, static_argnums=3)
    for _ in range(100):
        graph = random_multigraph(rng, 60, 80, classes=rng.integers(5))
        is_open = rng.random(80) < rng.random()
        _, least, which = np.unique(components(graph, is_open), True, True)
        labels = label(graph.edges, is_open, graph.representatives, Engine(engine))
        np.testing.assert_array_equal(labels, least[which])
