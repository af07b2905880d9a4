"""FK Glauber dynamics on the complete graph without its n² edges: coupled pairs, and one chain."""

import math
import time

from case import Case
from features import timed

import rcjax as rc
from rcjax import graphs


def pairs(n, lam, q, count, sweeps=None, **options):
    """The work is the number of vertices times the sweeps until each pair meets or is censored."""
    budget = sweeps and sweeps * math.comb(n, 2)

    def call():
        return work_of(rc.mean_field.coupling_times(0, n, lam, q, count, budget), n)

    limit = f" --max-steps {budget}" if budget else ""
    return Case(
        f"complete graph, n = {n:,}, λ = {lam}, q = {q}, {count:,} pairs",
        lambda: call,
        command=f"mean-field couple -n {n} --lam {lam} -q {q} --pairs {count}{limit}",
        **options,
    )


def work_of(result, n):
    return n * result.times.sum() / math.comb(n, 2)


def against_dense(n, lam, q, count, target=None):
    """The baseline is a second call of `rc.coupling_times` on the same cores, with 4 pairs."""

    def dense():
        model = rc.RandomCluster(graphs.complete(n), lam / n, q)
        rc.coupling_times(0, model, 4)
        started = time.perf_counter()
        return work_of(rc.coupling_times(0, model, 4), n) / (time.perf_counter() - started)

    case = pairs(n, lam, q, count, baseline=dense, target=target)
    return case._replace(name=f"{case.name}, against the dense route")


def chain(n, lam, q, draws):
    """The work is the number of vertices times the sweeps, of which every 20th is recorded."""
    arguments = 0, n, lam, q, "glauber", 2, draws, 0
    return Case(
        f"complete graph, n = {n:,}, λ = {lam}, q = {q}, 2 chains × {20 * draws:,} sweeps",
        timed("mean_field.sample", *arguments, every=20, start="ordered", work=40 * n * draws),
        command=f"mean-field sample -n {n} --lam {lam} -q {q} --dynamics glauber --chains 2 "
        f"--draws {draws} --every 20 --burn-in 0 --start ordered",
    )


CASES = [
    against_dense(2000, 1.5, 2, 4, target=10),
    against_dense(2000, 4, 3, 4, target=10),
    pairs(100, 2.5, 4.5, 1000),
    pairs(10_000, 2.5, 4.5, 16),
    pairs(100_000, 2.5, 4.5, 2),  # the target is a peak of 2,000 MB
    pairs(100_000, 5.5, 4.5, 2),  # and here
    pairs(10_000, 3.5, 4.5, 4, sweeps=200),  # inside the slow window
    pairs(1000, 100, 1.5, 4),
    chain(100, 3.5, 4.5, 1000),
    chain(10_000, 3.5, 4.5, 10),
    chain(100_000, 3.5, 4.5, 1),
    chain(10_000, 1.2, 0.5, 10),
]
