"""Escape times: direct, and by the rare-event estimator up to 1e12 steps and beyond."""

from case import Case
from features import timed

import rcjax as rc

P_C = 0.864989522118512  # of 3-regular graphs at q = 10
LAMBDA_C = {4.5: 3.5077363117870303, 10: 4.943755299006494}
MOST_LOG_ERROR = 0.134  # a 95% interval that reaches 30% above the estimate


def regular(n):
    return lambda: rc.RandomCluster(rc.graphs.random_regular(0, 3, n), P_C, 10)


def rare(name, estimate, command, samples, to_target):
    """With `to_target`, the case fails unless it reaches 1e12 steps to ±30%."""

    def call():
        result = estimate()
        if to_target:
            assert result.mean().high > 1e12, result
            assert result.log_error < MOST_LOG_ERROR, result
        return samples

    aim = " of 1e12 steps to ±30%" if to_target else ""
    return Case(
        f"rare escape{aim}, {name}, {samples:,} samples",
        lambda: call,
        command=f"{command} --rare --samples {samples}",
    )


def waiting(n, chains):
    return Case(
        f"escape times, swendsen-wang, random 3-regular, n = {n:,}, {chains:,} chains",
        timed("escape_times", 0, regular(n), chains=chains, work=chains),
        command=f"escape regular --degree 3 -n {n} -p {P_C} -q 10 --chains {chains}",
    )


def on_regular(n, dynamics, samples, to_target=False):
    def estimate():
        return rc.rare_escape_time(0, regular(n)(), dynamics, samples=samples)

    return rare(
        f"{dynamics}, random 3-regular, n = {n:,}",
        estimate,
        f"escape regular --degree 3 -n {n} -p {P_C} -q 10 --dynamics {dynamics}",
        samples,
        to_target,
    )


def on_complete(n, q, dynamics, samples, to_target=False):
    def estimate():
        return rc.mean_field.rare_escape_time(
            0, n, LAMBDA_C[q], q, samples=samples, dynamics=dynamics
        )

    return rare(
        f"mean-field {dynamics}, q = {q}, n = {n:,}",
        estimate,
        f"mean-field escape -n {n} --lam {LAMBDA_C[q]} -q {q} --dynamics {dynamics}",
        samples,
        to_target,
    )


CASES = [
    waiting(200, 10),
    waiting(200, 100),
    waiting(200, 1000),
    on_regular(200, "swendsen-wang", 1000),
    on_regular(200, "glauber", 1000),
    on_regular(1400, "swendsen-wang", 7000, to_target=True),
    on_complete(220, 4.5, "chayes-machta", 1000),
    on_complete(2200, 4.5, "chayes-machta", 1000, to_target=True),
    on_complete(400, 10, "glauber", 1000, to_target=True),
    on_complete(400, 10, "potts-glauber", 1000, to_target=True),
]
