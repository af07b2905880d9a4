import itertools

import jax
import mpmath
import numpy as np
import pytest
from support import reference

import rcjax as rc
from rcjax.exact import chains, elimination

mf = rc.mean_field
CASES = reference("mean_field")["cases"]
SW = [c for c in CASES if c["kind"] == "sw" and c["n"] <= (96 if c["lam"] in (2, 2.9) else 48)]
SW += [c for c in CASES if c["kind"] == "sw" and c["n"] == 192 and c["lam"] in (2, 2.9)]


@pytest.mark.slow
@pytest.mark.parametrize("case", SW, ids="{0[n]}-{0[lam]}-{0[q]}".format)
def test_swendsen_wang_matches_the_reference(case):
    chain = mf.LumpedChain(case["n"], case["lam"], case["q"])
    largest = chain.states[:, 0]
    time = chain.hitting_times(largest >= case["k"])[chain.index(case["start"])]
    assert len(largest) == case["states"]
    assert time == pytest.approx(case["mean_hitting_time"], rel=1e-9)
    assert chain.spectral_gap() == pytest.approx(case["spectral_gap"], rel=1e-9)
    assert chain.stationary @ largest == pytest.approx(case["mean_largest_class"], rel=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [(200, 2.9, 3), (20, 9.0, 1000), (12, 3.0, 4, "potts-glauber")], ids=str
)
def test_detailed_balance_entry_by_entry(model):
    chain = mf.LumpedChain(*model)
    flow = chain.stationary[:, None] * elimination.dense(chain.matrix)
    assert chain.dynamics == "potts-glauber" or flow.min() > 0
    assert (np.abs(flow - flow.T) <= 1e-10 * flow).all()
    np.testing.assert_allclose(chain.matrix.sum(axis=1), 1, rtol=1e-12)


def test_the_glauber_gap_sees_the_passage_between_ordered_phases():
    assert mf.spectral_gap(60, 4, 3, "potts-glauber") == pytest.approx(1.8e-10, rel=0.02, abs=0)
    chain = mf.LumpedChain(15, 3.0, 3, "potts-glauber")
    second = np.sort(np.linalg.eigvals(chain.matrix.toarray()).real)[-2]
    assert chain.spectral_gap() == pytest.approx(1 - second, rel=1e-9)


@pytest.mark.slow
def test_swendsen_wang_gaps_when_frozen_and_when_slow():
    assert mf.spectral_gap(100, 60, 3) == pytest.approx(1 / 3)  # two frozen classes must agree
    chain = mf.LumpedChain(20, 8.0, 100)
    gap = 1 - np.linalg.eigvalsh(np.sqrt(chain.matrix * chain.matrix.T))[-2]
    assert gap < 1e-3
    assert chain.spectral_gap() == pytest.approx(gap, rel=1e-7, abs=0)


def test_tiny_gaps_and_long_times_keep_their_digits():
    chain = mf.LumpedChain(40, 10.0, 2, "potts-glauber")
    with mpmath.workdps(80):
        generator = -mpmath.matrix(chain.matrix.toarray())
        for i in range(41):
            generator[i, i] -= sum(generator[i, :])
        time = mpmath.lu_solve(generator[:40, :40], mpmath.ones(40, 1))[0]
        symmetric = mpmath.matrix(41, 41)
        for i, j in np.ndindex(41, 41):
            symmetric[i, j] = mpmath.sqrt(generator[i, j] * generator[j, i]) * (1 if i == j else -1)
        gap = float(mpmath.eigsy(symmetric, eigvals_only=True)[1])
    assert gap < 1e-35
    assert chain.hitting_times([40])[0] == pytest.approx(float(time), rel=1e-12)
    assert chain.spectral_gap() == pytest.approx(gap, rel=1e-10, abs=0)
    assert chain.mixing_time() == pytest.approx(1 / gap, rel=1e-9)  # two wells: exp(−gap t)/2


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", ["swendsen-wang", "potts-glauber"])
@pytest.mark.parametrize("kept", [2, 99])
def test_mixing_time_against_stepping(dynamics, kept, monkeypatch):
    chain = mf.LumpedChain(12, 2.9, 3, dynamics)
    matrix = elimination.dense(chain.matrix)
    monkeypatch.setattr(chains, "POWERS_BYTES", kept * matrix.nbytes)
    powers = itertools.accumulate(itertools.repeat(matrix, 3000), np.matmul)
    distances = np.array([np.abs(x - chain.stationary).sum(axis=1).max() / 2 for x in powers])
    for epsilon in (0.9, 0.25, 0.01):
        assert chain.mixing_time(epsilon) == 1 + (distances >= epsilon).sum()


@pytest.mark.slow
@pytest.mark.parametrize("n", [30, 100])
def test_fk_sums_match_the_reference(n):
    cases = [case for case in CASES if case["kind"] == "fk" and case["n"] == n]
    lam, q = (np.array([case[name] for case in cases]) for name in ("lam", "q"))
    for name in ("log_Z", "mean_open_edges", "mean_clusters"):
        value = getattr(mf, name.replace("Z", "partition"))(n, lam, q)
        np.testing.assert_allclose(value, [case[name] for case in cases], rtol=1e-11)


@pytest.mark.slow
def test_fk_sums_at_the_ends_and_their_derivative():
    lam, q = np.array([0, 30, 0, 30, 2.8, 2.8]), np.array([3, 3, 0.5, 0.5, 3, 1])
    np.testing.assert_allclose(mf.mean_clusters(30, lam, q)[:4], [30, 1, 30, 1])
    np.testing.assert_allclose(mf.mean_open_edges(30, lam, q)[np.r_[0, 1, 5]], [0, 435, 40.6])
    slope = jax.grad(lambda q: mf.log_partition(30, lam, q).sum())(q)
    np.testing.assert_allclose(q * slope, mf.mean_clusters(30, lam, q))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mf.spectral_gap(10**9, 2.9, 3), "reaches n = 241"),
        (lambda: mf.spectral_gap(10**9, 2.9, 1000, "potts-glauber"), "too large"),
        (lambda: mf.spectral_gap(430, 2.9, 3, "potts-glauber"), "too large"),
        (lambda: mf.spectral_gap(400, 20, 2, "potts-glauber"), "needs over"),
        (lambda: mf.spectral_gap(10, 2, 2.5), "whole number"),
        (lambda: mf.spectral_gap(10, 10, 3), "lam must"),
        (lambda: mf.spectral_gap(10, 2, 3, "glauber"), "dynamics must"),
        (lambda: mf.LumpedChain(6, 2, 3).hitting_times([]), "no state"),
        (lambda: mf.LumpedChain(100, 2, 3, "potts-glauber").mixing_time(), "5,000 states"),
        (lambda: mf.log_partition(10**6, 2, 3), "at most"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
