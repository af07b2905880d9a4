"""The rare-event estimator for the dynamics other than Swendsen–Wang, against exact matrices."""

import collections
import functools

import jax
import numpy as np
import pytest
from scipy import special
from support import P_VALUE, STANDARD_ERRORS, assert_mean, chi_square

import rcjax as rc
from rcjax.exact.elimination import green_operator
from rcjax.mean_field.exact import connected
from rcjax.mean_field.exact.cluster_umbrella import ClusterUmbrella
from rcjax.mean_field.exact.partition import cluster_laws
from rcjax.mean_field.exact.umbrella import Ends, Shares

mf = rc.mean_field
N = 5
GRAPH = rc.graphs.complete(N)
BITS = np.zeros((N, N), int)
BITS[tuple(np.asarray(GRAPH.edges).T)] = 2 ** np.arange(GRAPH.num_edges)
BITS += BITS.T
SHARES = Shares(0.25, 0.25, 0.25, target=0.25)
ONE_SHAPE = {"samples": 1000, "batch": 32}  # for the pilot too, which saves a compilation


@functools.cache
def cluster_sizes():
    """The sizes in each configuration of K₅."""
    is_open = (np.arange(1024)[:, None] >> np.arange(10)) % 2 == 1
    labels = jax.vmap(lambda row: rc.cluster_labels(GRAPH, row))(is_open)
    return (np.asarray(labels)[..., None] == np.arange(N)).sum(axis=1)


def hitting_times(matrix, target):
    return green_operator(matrix, target, [0])(np.ones(len(target)))


@functools.cache
def chayes_machta_time(n, lam, q):
    """The exact mean escape time from the ordered phase, by the chain on sorted cluster sizes."""
    first_cluster = np.asarray(cluster_laws(n, lam / n))

    @functools.cache
    def percolation(m):
        law = collections.Counter({(): 1} if m == 0 else {})
        for size in range(1, m + 1):
            for rest, chance in percolation(m - size).items():
                law[tuple(sorted((size, *rest)))] += first_cluster[m - 1, size] * chance
        return law

    row_of = {sizes: row for row, sizes in enumerate(percolation(n))}
    matrix = np.zeros((len(row_of), len(row_of)))
    for sizes, row in row_of.items():
        kept_law = collections.Counter({(): 1})
        for size in sizes:
            before, kept_law = kept_law, collections.Counter()
            for kept, chance in before.items():
                kept_law.update({kept: chance / q, (*kept, size): chance * (1 - 1 / q)})
        for kept, chance in kept_law.items():
            for fresh, own in percolation(n - sum(kept)).items():
                matrix[row, row_of[tuple(sorted(kept + fresh))]] += chance * own
    target = mf.cluster_target(n, lam, q, "ordered").reached(np.array([*map(max, row_of)]))
    giant = mf.phase_giant(n, lam, q, "ordered")
    return hitting_times(matrix, target)[row_of[(1,) * (n - giant) + (giant,)]]


def deviation(result, exact):
    return (result.log_time - np.log(exact)) / result.log_error


@pytest.mark.parametrize("home", [mf.Target(1, False), mf.Target(5, True)])
def test_the_umbrella_draws_edges_from_its_stated_law(home):
    rng, p, q = np.random.default_rng(0), 0.6, 2.5
    target = mf.Target(6 - home.level, not home.upwards)
    umbrella = ClusterUmbrella(N, p, q, Ends(home, 3, target), SHARES)
    graphs = connected.edges(rng, umbrella.draw(rng, 20_000), p)
    drawn = [BITS[tuple(rng.permutation(N)[edges].T)].sum() for edges in graphs]
    for weight, is_right in (q, True), (1.3 * q, False):
        law = rc.exact.law(rc.RandomCluster(GRAPH, p, weight))
        biased = special.softmax(np.log(law) + umbrella.log_bias(cluster_sizes()))
        assert (chi_square(drawn, biased) > P_VALUE) == is_right


@pytest.mark.slow
def test_the_umbrella_knows_the_partition_function_of_a_large_graph():
    n, lam, q = 300, 3.5, 4.5
    ends = Ends(mf.Target(9, False), 100, mf.Target(215, True))
    umbrella = ClusterUmbrella(n, lam / n, q, ends, SHARES)
    sizes = umbrella.draw(np.random.default_rng(1), 4000)
    weights = special.softmax(-umbrella.log_bias(sizes))
    assert (sizes.sum(axis=1) == n).all()
    assert_mean(weights * ((sizes > 0).sum(axis=1) - float(mf.mean_clusters(n, lam, q))), 0)


@pytest.mark.slow
def test_intervals_for_chayes_machta_cover_the_exact_time_and_a_run_extends(tmp_path):
    def estimate(seed, **options):
        options = ONE_SHAPE | options
        return mf.rare_escape_time(
            seed, 16, 7.0, 10.5, "ordered", dynamics="chayes-machta", **options
        )

    exact, out = chayes_machta_time(16, 7.0, 10.5), tmp_path / "rare.nc"
    results = [estimate(seed) for seed in range(10)]
    assert exact > 1e6
    assert sum(result.mean().low < exact < result.mean().high for result in results) >= 7
    deviations = [deviation(result, exact) for result in results]
    assert abs(np.mean(deviations)) < STANDARD_ERRORS / len(results) ** 0.5
    assert max(result.log_error for result in results) < 0.35
    assert estimate(0, samples=600, out=out) == rc.load(out)
    assert estimate(0, out=out) == results[0]
    assert "chayes-machta at n = 16, lam = 7, q = 10.5" in repr(results[0])
    assert "until the largest cluster is at most" in repr(results[0])


@pytest.mark.slow
def test_the_estimate_for_fk_glauber_matches_direct_simulation():
    result = mf.rare_escape_time(0, 24, 4.9, 10.5, "ordered", dynamics="glauber", **ONE_SHAPE)
    direct = mf.escape_times(0, 24, 4.9, 10.5, "glauber", 100, "ordered").mean()
    assert not result.dataset.attrs["direct"]
    error = np.hypot(result.log_error, direct.standard_error / direct.value)
    assert abs(result.log_time - np.log(direct.value)) < STANDARD_ERRORS * error < 0.8


@pytest.mark.slow
def test_the_estimate_for_potts_glauber_matches_the_exact_time():
    n, lam, q = 30, 2.99, 3
    chain = mf.LumpedChain(n, lam, q, "potts-glauber")
    sweep = np.linalg.matrix_power(chain.matrix.toarray(), n)
    target = mf.class_target(n, lam, q, "ordered").reached(chain.states.max(axis=1))
    result = mf.rare_escape_time(0, n, lam, q, "ordered", dynamics="potts-glauber", **ONE_SHAPE)
    assert not result.dataset.attrs["direct"]
    exact = hitting_times(sweep, target)[chain.index("ordered")]
    assert abs(deviation(result, exact)) < STANDARD_ERRORS
    assert result.log_error < 0.2
