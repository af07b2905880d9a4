"""The sparse pair on the complete graph has the law of the dense one, in each of its stages."""

import itertools
import math
import types

import numpy as np
import pytest
from scipy import sparse, stats
from support import P_VALUE, assert_mean, chi_square

import rcjax as rc
from rcjax._pytree import replace
from rcjax.calls.complete import coupling
from rcjax.dynamics.complete.pair import GlauberPair
from rcjax.engines import bridge
from rcjax.engines.kernels import complete_pair
from rcjax.engines.kernels.edge_table import index
from rcjax.engines.kernels.pristine import scatter
from rcjax.engines.kernels.variates import binomial, poisson

PAIRS, BUDGET = 40_000, 150
CLOSED, UPPER, BOTH, PRISTINE = range(4)
EDGES = list(itertools.combinations(range(4), 2))


def outcomes(times, happened):
    return np.where(happened, times, BUDGET + 1)


def cover_law(m, steps):
    """The coupon collector's law on 0 to steps, and then the rest."""
    seen, cdf = np.eye(m + 1)[0], []
    for _ in range(steps + 1):
        cdf.append(seen[-1])
        new = seen * (1 - np.arange(m + 1) / m)
        seen = seen - new + np.roll(new, 1)
    return np.diff([0, *cdf, 1]).clip(0)


@pytest.mark.slow
@pytest.mark.parametrize(("lam", "q"), [(2, 2.5), (3.3, 20), (1, 1), (0, 3), (4, 3), (1e-300, 2)])
def test_exact_law_on_four_vertices(lam, q):
    result = rc.mean_field.coupling_times(1, 4, lam, q, PAIRS, BUDGET)
    law = rc.exact.coupling_time(rc.RandomCluster(rc.graphs.complete(4), lam / 4, q))
    chances = np.diff([0, *law.cdf(np.arange(BUDGET + 1)), 1]).clip(0)
    assert chi_square(outcomes(result.times, result.coalesced), chances) > P_VALUE
    covers = outcomes(result.cover_times, result.dataset["covered"].values)
    assert chi_square(covers, cover_law(6, BUDGET)) > P_VALUE
    assert (result.cover_times <= result.times).all()


def joins(mask, u, v):
    reached = {u}
    for _ in range(3):
        for k, edge in enumerate(EDGES):
            if mask >> k & 1 and reached & set(edge):
                reached |= set(edge)
    return v in reached


def law_with_early_draw(lam, q, due_at):
    """P(T = t, and the pristine edges were connected when drawn), and then the rest, for n = 4.

    A state gives each edge one of four statuses. The draw comes after a Poisson number of updates.
    """
    p, states, powers = lam / 4, np.arange(4**6), 4 ** np.arange(6)
    p_hat, status = p / (p + q * (1 - p)), states[:, None] // powers % 4
    upper, lower, untouched = (
        is_in @ 2 ** np.arange(6)
        for is_in in (status != CLOSED, status == BOTH, status == PRISTINE)
    )
    moves = sparse.csr_array((4**6, 4**6))
    for k, edge in enumerate(EDGES):
        chance = np.array([p if joins(mask & ~(1 << k), *edge) else p_hat for mask in range(64)])
        above, below = chance[upper], chance[lower]
        for new, weight in (CLOSED, 1 - above), (UPPER, above - below), (BOTH, below):
            targets = states + (new - status[:, k]) * powers[k]
            moves += sparse.csr_array((weight / 6, (targets, states)), shape=moves.shape)
    connected = np.array([all(joins(mask, 0, v) for v in range(4)) for mask in range(64)])
    free, drawn, law = (states == 4**6 - 1) * 1.0, np.zeros(4**6), []
    for t in range(BUDGET + 1):
        drawn += stats.poisson.pmf(t, 6 * due_at) * free * connected[untouched]
        law.append(drawn[upper == lower].sum())
        free, drawn = moves @ free, moves @ (drawn * (upper != lower))
    return np.append(law, 1 - sum(law))


def early_draw(monkeypatch, lam, q, block):
    """The p-value of pairs that hide their pristine edges for long, in very short blocks."""
    usual, risky = GlauberPair(4, lam, q), GlauberPair(4, lam, q, risk=0.4)
    early = replace(usual, model=risky.model, block=block)
    monkeypatch.setattr(coupling, "GlauberPair", lambda *_: early)
    result = rc.mean_field.coupling_times(2, 4, lam, q, PAIRS, BUDGET)
    law = law_with_early_draw(lam, q, risky.model[complete_pair.DUE_AT])
    assert 0.2 < law[-1] < 0.5
    return chi_square(outcomes(result.times, result.coalesced), law)


@pytest.mark.slow
@pytest.mark.parametrize(("lam", "q"), [(2, 2.5), (3.2, 8), (0.6, 5)])
def test_exact_law_with_a_long_hidden_stage(monkeypatch, lam, q):
    assert early_draw(monkeypatch, lam, q, block=3) > P_VALUE


def forgetful(table, last):
    index(table, 0, 0)
    return 0


@pytest.mark.slow
def test_kernel_that_lets_a_marked_edge_be_pristine_fails(monkeypatch):
    wrong = vars(complete_pair) | {"enter_distinct": forgetful}
    wrong["_reveal"] = types.FunctionType(complete_pair._reveal.__code__, wrong)
    plan = types.FunctionType(complete_pair.plan.__code__, wrong)
    monkeypatch.setattr(complete_pair, "plan", plan)
    assert early_draw(monkeypatch, 2, 2.5, block=4) < 1e-20


def against_dense(lam, q, dense_q):
    n, pairs = 100, 500
    model = rc.RandomCluster(rc.graphs.complete(n), lam / n, dense_q)
    budget = 40 * model.graph.num_edges
    runs = (
        rc.coupling_times(3, model, pairs, budget),
        rc.mean_field.coupling_times(3, n, lam, q, pairs, budget),
    )
    measures = ([run.times, run.cover_times, run.times - run.cover_times] for run in runs)
    return min(stats.ks_2samp(*both).pvalue for both in zip(*measures, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize(("lam", "q"), [(1.5, 1.5), (3.2, 4.5), (4, 3)])
def test_law_of_the_dense_route(lam, q):
    # The hidden stage lasts about a sweep here. The second model is in the window.
    assert GlauberPair(100, lam, q).model[complete_pair.DUE_AT] > 0.9
    assert against_dense(lam, q, q) > P_VALUE


def test_comparison_with_the_dense_route_notices_another_q():
    assert against_dense(4, 3, 3.6) < P_VALUE


@pytest.mark.slow
def test_large_pairs_cover_in_the_coupon_collectors_time_and_stay_apart_in_the_window():
    n, q = 3000, 10.5
    m = math.comb(n, 2)
    result = rc.mean_field.coupling_times(4, n, float(rc.mean_field.lambda_c(q)), q, 40, 30 * m)
    assert_mean(result.cover_times, m * (math.log(m) + np.euler_gamma))
    assert result.censored == 40
    assert (result.times == 30 * m).all()
    assert result.mean().lower_bound


def draw_all(dice, found, sizes, reals):
    for k in range(len(found) // 4):
        found[4 * k], found[4 * k + 1] = binomial(dice, sizes[0], reals[0]), poisson(dice, reals[1])
        found[4 * k + 2], found[4 * k + 3] = scatter(dice, sizes[0], reals[2])


def has_law(draws, law):
    cuts = np.unique(law.ppf(np.linspace(0.01, 0.99, 30)))
    chances = np.diff([0, *law.cdf(cuts), 1])
    return chi_square(np.searchsorted(cuts, draws), chances) > P_VALUE


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "chance", "mean", "each"),
    [(3, 0.4, 0.7, 0.5), (200, 0.97, 25.5, 3.0), (5 * 10**13, 1e-5, 3e9, 12.0)],
)
def test_variates_have_their_laws_at_any_size(size, chance, mean, each):
    state = [np.array([5, 6], np.uint64), np.zeros((5000, 4), np.int64)]
    _, found = bridge.call(draw_all, state, [np.array([size]), np.array([chance, mean, each])])
    binomials, poissons, missed, totals = np.asarray(found).T
    assert has_law(binomials, stats.binom(size, chance))
    assert has_law(poissons, stats.poisson(mean))
    assert has_law(missed, stats.binom(size, math.exp(-each)))
    if size < 1000:  # SciPy's quantiles fail at the largest size, where the law is normal
        assert has_law(totals, stats.poisson(size * each))
    else:
        assert has_law(totals, stats.norm(size * each, math.sqrt(size * each)))


def test_degenerate_variates():
    dice = np.array([5, 6], np.uint64)
    assert binomial(dice, 7, 0.0) == poisson(dice, 0.0) == 0
    assert binomial(dice, 7, 1.0) == 7
    assert scatter(dice, 7, 0.0) == (7, 0)
