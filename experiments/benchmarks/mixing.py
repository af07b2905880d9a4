"""Mixing profiles: their cost beside that of the coupling times, and how close the bounds are."""

import statistics
import time

from case import Case

import rcjax as rc
from rcjax import graphs


def tree(height):
    return lambda: graphs.tree(3, height)


def regular(n):
    return lambda: graphs.random_regular(0, 3, n)


def profile(name, build, pairs, graph_options, p=0.85, q=3, budget=None, target=None):
    """The baseline is `coupling_times`, so a ratio of 0.2 is five times its cost."""

    def call_of(function, read):
        model = rc.RandomCluster(build(), p, q)

        def call():
            read(function(0, model, pairs, budget))
            return pairs

        return call

    def baseline():
        call, seconds = call_of(rc.coupling_times, rc.CouplingTimes.mean), []
        while len(seconds) < 2 or (len(seconds) < 6 and sum(seconds[1:]) < 1):
            started = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - started)
        return pairs / statistics.median(seconds[1:])

    limit = f" --max-steps {budget}" if budget else ""
    return Case(
        f"mixing profile, {name}, {pairs:,} pairs",
        lambda: call_of(rc.mixing_profile, rc.MixingProfile.mixing_time),
        baseline,
        target,
        command=f"mixing {graph_options} -p {p} -q {q} --pairs {pairs}{limit}",
    )


def intervals():
    """Yield a table's rows: how far apart the ends of the mixing time's interval are at ε = 1/4."""
    for name, build, target in [
        ("wired tree, height 6", tree(6), None),
        ("wired tree, height 10", tree(10), 2),
        ("wired tree, height 13", tree(13), None),
        ("random 3-regular, n = 1,000", regular(1000), None),
    ]:
        low, high = rc.mixing_profile(0, rc.RandomCluster(build(), 0.85, 3), 4096).mixing_time()
        yield {
            "case": f"{name}, 4,096 pairs",
            "updates": f"{low:,} to {high:,}",
            "high ÷ low": f"{high / low:.2f}",
            "target": f"{target}{' **missed**' * (high > target * low)}" if target else "",
        }


CASES = [
    profile("wired tree, height 6", tree(6), 4096, "tree --degree 3 --height 6"),
    profile("wired tree, height 10", tree(10), 4096, "tree --degree 3 --height 10", target=0.2),
    profile("wired tree, height 13", tree(13), 1024, "tree --degree 3 --height 13"),
    profile("random 3-regular, n = 100", regular(100), 1024, "regular --degree 3 -n 100"),
    profile("random 3-regular, n = 1,000", regular(1000), 1024, "regular --degree 3 -n 1000"),
    profile("random 3-regular, n = 10,000", regular(10_000), 128, "regular --degree 3 -n 10000"),
    profile(
        "slow window, n = 1,000", regular(1000), 64, "regular --degree 3 -n 1000", 0.87, 10, 300_000
    ),
]
