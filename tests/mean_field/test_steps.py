"""Each chain's step against its exact law, written out here from the definitions."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse, stats
from support import P_VALUE, assert_mean, chi_square, reference

import rcjax as rc
from rcjax import _random, mean_field
from rcjax._pytree import replace

KEYS = jax.random.split(jax.random.key(0), 20_000)
CASES = reference("mean_field")["cases"]
N, LAM = 5, 2.4
PAIRS = np.array(list(itertools.combinations(range(N), 2)))
SUBSETS = np.arange(1 << len(PAIRS))[:, None] >> np.arange(len(PAIRS)) & 1


def labels_of(edges, n):
    graph = sparse.coo_array((np.ones(len(edges)), edges.T), shape=(n, n))
    return sparse.csgraph.connected_components(graph, directed=False)[1]


LABELS = np.array([labels_of(PAIRS[subset == 1], N) for subset in SUBSETS])
SIZES = np.array([np.bincount(labels, minlength=N) for labels in LABELS])


@jax.jit
def stepped(chain, state, keys=KEYS):
    return jax.vmap(chain.step, (0, None))(keys, state)


def code(rows):
    return np.asarray(rows) @ (N + 1) ** np.arange(np.shape(rows)[-1])


def fit(rows, outcomes, chances):
    """The p-value of rows of small numbers, under a law that may list an outcome repeatedly."""
    return chi_square(code(rows), np.bincount(code(outcomes), chances))


def percolation_law(allowed, p):
    edges = SUBSETS.sum(axis=1)
    inside = ~(SUBSETS & ~allowed).any(axis=1)
    return inside * p**edges * (1 - p) ** (allowed.sum() - edges)


def same_class(counts):
    colours = np.repeat(np.arange(len(counts)), counts)
    return colours[PAIRS[:, 0]] == colours[PAIRS[:, 1]]


def swendsen_wang_law(counts):
    chances = percolation_law(same_class(counts), LAM / N)
    colourings = np.eye(len(counts), dtype=int)[
        np.array(list(itertools.product(range(len(counts)), repeat=N)))
    ]
    outcomes = np.einsum("sk,ckq->scq", SIZES[chances > 0], colourings)
    return outcomes.reshape(-1, len(counts)), np.repeat(chances[chances > 0], len(colourings))


def potts_law(counts, updates):
    law, unit = {tuple(counts): 1.0}, np.eye(len(counts), dtype=int)
    for _ in range(updates):
        before, law = law, {}
        for state, chance in before.items():
            for old in np.flatnonzero(state):
                others = state - unit[old]
                weights = (1 - LAM / N) ** -others
                for after, weight in zip(map(tuple, others + unit), weights, strict=True):
                    share = state[old] / N * weight / weights.sum()
                    law[after] = law.get(after, 0) + chance * share
    return list(law), list(law.values())


def chayes_machta_law(sizes, q, active):
    outcomes, chances = [], []
    for colours in map(np.array, itertools.product(range(active + 1), repeat=len(sizes))):
        by_vertex = np.repeat(colours, sizes)
        cluster = np.repeat(np.arange(len(sizes)), sizes)[PAIRS]
        one, other = by_vertex[PAIRS].T
        kept = (one == active) & (cluster[:, 0] == cluster[:, 1])
        law = percolation_law((one == other) & (one < active), LAM / N)
        subsets = np.flatnonzero(law)
        outcomes += list(SIZES[subsets | kept @ (1 << np.arange(len(PAIRS)))])
        chances += list(law[subsets] * np.where(colours < active, 1 / q, 1 - active / q).prod())
    return np.sort(outcomes), chances


def glauber_law(start, q, updates):
    p, states = LAM / N, np.arange(len(SUBSETS))
    law = (states == start).astype(float)
    for _ in range(updates):
        before, law = law / len(PAIRS), np.zeros(len(states))
        for edge, (u, v) in enumerate(PAIRS):
            closed = states & ~(1 << edge)
            opens = np.where(LABELS[closed, u] == LABELS[closed, v], p, p / (p + q * (1 - p)))
            np.add.at(law, closed, before * (1 - opens))
            np.add.at(law, closed | 1 << edge, before * opens)
    return law


def subsets_of(states):
    bit = np.zeros((N, N), int)
    bit[*PAIRS.T] = 1 << np.arange(len(PAIRS))
    return (bit + bit.T)[states.edges[..., 0], states.edges[..., 1]].sum(axis=-1)


def slightly_wrong(chain):
    return replace(chain, lam=chain.lam * 1.15)


@pytest.mark.slow
@pytest.mark.parametrize("n", [8, 40])
def test_cluster_sizes_follow_the_reference(n):
    draw = jax.jit(jax.vmap(lambda key, lam: mean_field.cluster_sizes(key, n, lam), (0, None)))
    cases = [case for case in CASES if case["kind"] == "gnp" and case["n"] == n]
    assert cases
    for case in cases:
        sizes = np.asarray(draw(KEYS, case["p"] * n))
        assert (sizes.sum(axis=1) == n).all()
        assert chi_square(sizes.max(axis=1), case["largest_component_pmf"]) > P_VALUE
        assert chi_square((sizes > 0).sum(axis=1), case["component_count_pmf"]) > P_VALUE


@pytest.mark.parametrize("counts", [(3, 0, 2), (0, 5, 0), (0, 2, 0, 3, 0)])
def test_swendsen_wang_step(counts):
    chain = mean_field.SwendsenWang(N, LAM, len(counts))
    law = swendsen_wang_law(counts)
    assert fit(stepped(chain, chain.init(counts)), *law) > P_VALUE
    assert fit(stepped(slightly_wrong(chain), chain.init(counts)), *law) < P_VALUE


@pytest.mark.slow
def test_edges_are_drawn_jointly_with_the_clusters():
    chain = mean_field.SwendsenWang(N, LAM, 3)
    start = chain.init([0, 5, 0])
    counts, seen = jax.vmap(chain.step_and_observe, (0, None, None))(KEYS, start, 2)
    np.testing.assert_array_equal(counts, stepped(chain, start))
    ordered = np.sort(SIZES)
    exact = {
        "clusters": (SIZES > 0).sum(axis=1),
        "largest_cluster": ordered[:, -1],
        "second_cluster": ordered[:, -2],
        "large_vertices": (SIZES * (SIZES > 2)).sum(axis=1),
        "open_edges": SUBSETS.sum(axis=1),
    }
    rows = np.stack([seen[name] for name in exact], axis=1)
    law = percolation_law(same_class([N]), LAM / N)
    assert fit(rows, np.stack(list(exact.values()), axis=1), law) > P_VALUE


@pytest.mark.parametrize(("counts", "updates"), [((3, 0, 2), 1), ((1, 0, 4, 0, 0), N)])
def test_potts_glauber_step(counts, updates):
    chain = mean_field.PottsGlauber(N, LAM, len(counts), updates=updates)
    law = potts_law(counts, updates)
    assert fit(stepped(chain, chain.init(counts)), *law) > P_VALUE
    assert fit(stepped(slightly_wrong(chain), chain.init(counts)), *law) < P_VALUE


def test_potts_glauber_survives_weights_beyond_floating_point():
    chain = mean_field.PottsGlauber(2000, 2000, 3)
    counts = stepped(chain, chain.init([700, 650, 650]), KEYS[:200])
    assert_mean(counts[:, 1], 650 * (1 - 1 / 2000) ** 2000)


@pytest.mark.slow
@pytest.mark.parametrize(("q", "active"), [(1, 1), (2.5, 1), (2.5, 2), (2, 2), (6.5, 5)])
def test_chayes_machta_step(q, active):
    chain = mean_field.ChayesMachta(N, LAM, q, active=active)
    law, start = chayes_machta_law([2, 1, 2], q, active), chain.init([2, 0, 1, 2])
    assert fit(np.sort(stepped(chain, start)), *law) > P_VALUE
    assert fit(np.sort(stepped(slightly_wrong(chain), start)), *law) < P_VALUE


@pytest.mark.slow
@pytest.mark.parametrize("q", [0.3, 1, 3.5])
@pytest.mark.parametrize("updates", [1, len(PAIRS)])
def test_fk_glauber_step_counts_the_skipped_updates(q, updates):
    chain, start = mean_field.Glauber(N, LAM, q, updates=updates), 0b1000010111
    first = chain.init(PAIRS[SUBSETS[start] == 1])
    states, law = stepped(chain, first), glauber_law(start, q, updates)
    assert chi_square(subsets_of(states), law) > P_VALUE
    assert (states.steps == updates).all()
    assert chi_square(subsets_of(stepped(slightly_wrong(chain), first)), law) < P_VALUE
    assert chi_square(subsets_of(states), glauber_law(start, q, updates + 1)) < P_VALUE


@pytest.mark.slow
def test_fk_glauber_relaxes_like_the_general_engine():
    n, lam, q, keys = 40, 3.5, 2.5, KEYS[:4000]
    graph = rc.graphs.complete(n)
    general = rc.Glauber(rc.RandomCluster(graph, lam / n, q))
    chain = mean_field.Glauber(n, lam, q)
    ring = np.isin(np.abs(np.diff(graph.edges)[:, 0]), (1, 2))
    ours = stepped(chain, chain.init(graph.edges[ring]), keys).open_edges
    theirs = stepped(general, general.init(ring), keys).configuration.sum(axis=1)
    assert stats.ttest_ind(ours, theirs).pvalue > P_VALUE


@pytest.mark.slow
@pytest.mark.parametrize(("lam", "q"), [(1.5, 2), (3.0, 2), (6.0, 2), (1.5, 0.5)])
def test_fk_kernel_answers_as_labelling_does(lam, q):
    """The key's events, replayed on a plain list of edges, leave the same list."""
    n, pairs, rng = 90, 90 * 89 // 2, np.random.default_rng(int(lam))
    p, chain, key = lam / n, mean_field.Glauber(n, lam, q, capacity=1000), jax.random.key(1)
    p_hat = p / (p + q * (1 - p))
    high = max(p, p_hat)
    edges = [tuple(pair) for pair in rc.graphs.complete(n).edges[rng.random(pairs) < p]]
    after = chain.step(key, chain.init(edges))
    noise = _random.bits(key, np.arange(8000).reshape(-1, 4).T)
    waits, coins = np.asarray(_random.uniform(noise[:2]))
    us, vs = (np.asarray(_random.below(noise[2 + k], n - k)[0], int) for k in range(2))
    clock = 0
    for wait, coin, u, v in zip(waits, coins, us, vs + (vs >= us), strict=True):
        closing = len(edges) * (1 - high)
        weight = closing + pairs * high
        clock += int(np.log(wait) / np.log1p(-weight / pairs)) + 1
        if clock > pairs:
            break
        coin = coin * weight
        same = [k for k, edge in enumerate(edges) if set(edge) == {u, v}]
        for place in [int(coin / (1 - high))] if coin < closing else same:
            edges[place] = edges[-1]
            edges.pop()
        labels = labels_of(np.array(edges), n)
        if 0 <= (coin - closing) / pairs < (p if labels[u] == labels[v] else p_hat):
            edges.append((u, v))
    np.testing.assert_array_equal(after.edges[: after.open_edges], edges)
    assert not after.edges[after.open_edges :].any()


def test_a_full_edge_buffer_raises():
    chain = mean_field.Glauber(N, N, 1, capacity=2)
    with pytest.raises(Exception, match="larger capacity"):
        jax.block_until_ready(chain.step(0, chain.init()))
    with pytest.raises(ValueError, match="pass capacity=10"):
        chain.init(PAIRS)


@pytest.mark.slow
def test_coupled_chains_keep_their_own_laws():
    starts = [(3, 2, 0), (2, 2, 1)]
    coupling = mean_field.SwendsenWangCoupling(N, LAM, 3)
    pairs = stepped(coupling, coupling.init(*starts))
    for side, start in enumerate(starts):
        outcomes, chances = swendsen_wang_law(start)
        assert fit(pairs[:, side], -np.sort(-outcomes), chances) > P_VALUE
    starts = [(5, 0, 0), (0, 4, 1)]
    coupling = mean_field.PottsGlauberCoupling(N, LAM, 3)
    pairs = stepped(coupling, coupling.init(*starts))
    for side, start in enumerate(starts):
        assert fit(pairs[:, side], *potts_law(start, N)) > P_VALUE


def test_the_red_clusters_of_an_fk_sample_are_a_percolation():
    q, p = 2.5, LAM / N
    weights = percolation_law(same_class([N]), p) * q ** (SIZES > 0).sum(axis=1)
    samples = np.random.default_rng(0).choice(SIZES, len(KEYS), p=weights / weights.sum())
    red, rest = jax.vmap(mean_field.colour_red, (0, 0, None))(KEYS, samples, 1 / q)
    np.testing.assert_array_equal(red + rest, samples)
    three = np.asarray(red)[red.sum(axis=1) == 3]
    law = [0, (1 - p) ** 3, 3 * p * (1 - p) ** 2, 3 * p**2 - 2 * p**3]
    assert chi_square(three.max(axis=1), law) > P_VALUE


@pytest.mark.slow
def test_one_step_follows_the_drifts():
    n, lam, q, keys = 20_000, 2.9, 3, KEYS[:96]

    def giant(degree):
        fraction = 1.0
        for _ in range(500):
            fraction = -math.expm1(-degree * fraction)
        return fraction

    chain = mean_field.SwendsenWang(n, lam, q)
    largest = stepped(chain, chain.init([12_000, 4000, 4000]), keys).max(axis=1)
    assert_mean(largest / n, 1 / q + (1 - 1 / q) * 0.6 * giant(lam * 0.6))
    chain = mean_field.ChayesMachta(n, lam, q)
    largest = stepped(chain, chain.init([8000] + [1] * 12_000), keys).max(axis=1)
    assert_mean(largest != 8000, 1 / q)
    assert_mean(largest[largest != 8000] / n, 0.6 * giant(lam * 0.6))


def test_the_ends_of_the_range_of_p():
    for lam, clusters in (0, N), (N, 1):
        assert jnp.count_nonzero(mean_field.cluster_sizes(0, N, lam)) == clusters
    frozen = mean_field.Glauber(N, 0, 2)
    assert not stepped(frozen, frozen.init()).open_edges.any()
    full = mean_field.Glauber(N, N, 2)
    assert (stepped(full, full.init(PAIRS)).open_edges == len(PAIRS)).all()
