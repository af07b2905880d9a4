"""Wolff's dynamics against the yardstick, and each analysis against the run that it analyses."""

import functools
import time

from case import Case, yardstick
from coupling import ISING

import rcjax as rc

NEARBY = ISING + 0.001


def ising(side):
    return rc.RandomCluster(rc.graphs.torus((side, side)), ISING, 2)


def wolff(side, chains, draws):
    """Work is flipped spins. Half of the updates flip a cluster, of mean size `second_moment`."""

    def prepare():
        model = ising(side)
        dynamics = rc.Wolff(model)

        def call():
            run = rc.sample(0, model, dynamics, chains, draws, 0)
            return float(run.second_moment.sum()) * run.attrs["updates"] / 2

        return call

    return Case(
        f"sample, wolff, torus {side}², {chains} × {draws:,} sweeps",
        prepare,
        lambda: yardstick("torus-sw", side, ISING, 2),
        target=1.0,
    )


def observable(name, side, chains, draws):
    """The baseline is the same run with the default observables alone."""

    def run(**options):
        rc.sample(0, ising(side), chains=chains, draws=draws, burn_in=0, **options)
        return chains * draws * side**2

    def prepare():
        observables = {name: getattr(rc.observables, name)(ising(side).graph)}
        return functools.partial(run, observables=observables)

    def baseline():
        run()
        started = time.perf_counter()
        return run() / (time.perf_counter() - started)

    return Case(f"sample with {name}, torus {side}², {chains} × {draws:,} draws", prepare, baseline)


def analysis(name, analyse, sides, chains, draws):
    """The baseline is the runs themselves, once compiled, so a ratio of 1 is an equal time."""

    def runs():
        return [rc.sample(side, ising(side), chains=chains, draws=draws) for side in sides]

    def prepare():
        call = functools.partial(analyse, *runs())

        def once():
            call()
            return 1

        return once

    def baseline():
        runs()
        started = time.perf_counter()
        runs()
        return 1 / (time.perf_counter() - started)

    tori = " and ".join(f"{side}²" for side in sides)
    return Case(f"{name}, torus {tori}, {chains:,} × {draws:,} draws", prepare, baseline, 1.0)


def analyses(side, chains, draws):
    of_one_run = {
        "summarize": rc.summarize,
        "estimate": lambda run: rc.estimate(run, "binder_ratio"),
        "reweight": lambda run: rc.reweight(run, p=NEARBY),
    }
    return [
        *(analysis(name, call, [side], chains, draws) for name, call in of_one_run.items()),
        analysis("crossing", rc.crossing, [side // 2, side], chains, draws),
    ]


CASES = [
    wolff(64, 8, 2000),
    wolff(256, 8, 500),
    wolff(1024, 2, 200),
    observable("wrapping", 64, 8, 1000),
    observable("structure_factor", 64, 8, 1000),
    *analyses(32, 8, 1000),
    *analyses(16, 8, 20_000),
    *analyses(16, 1024, 500),
]
