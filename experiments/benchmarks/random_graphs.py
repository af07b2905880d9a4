"""Random graphs with unequal degrees: drawing them, running on them, and their recursion."""

import functools

import numpy as np
from case import Case
from features import timed

import rcjax as rc
from rcjax import graphs

OFFSPRING = [0.1, 0.2, 0.3, 0.4]  # two children on average
SPELT = ",".join(map(str, OFFSPRING))


def drawing(name, draw, command=None):
    """The work is the number of edges. A command draws the graph and takes one sweep on it."""
    sweep = command and f"sample {command} -p 0.5 -q 2 --chains 1 --draws 1 --burn-in 0"
    return Case(f"draw {name}", lambda: lambda: draw(0).num_edges, command=sweep)


def erdos_renyi(n):
    draw = functools.partial(graphs.erdos_renyi, n=n, mean_degree=3)
    return f"Erdős–Rényi, n = {n:,}", draw, f"erdos-renyi -n {n} --mean-degree 3"


def with_degrees(n, simple):
    degrees = np.repeat([2, 4], n // 2)
    draw = functools.partial(graphs.with_degrees, degrees=degrees, simple=simple)
    command = f"with-degrees --degrees 2,4 --counts {n // 2},{n // 2}{' --simple' * simple}"
    return f"degrees 2 and 4{', simple' * simple}, n = {n:,}", draw, command


def galton_watson(height):
    draw = functools.partial(graphs.galton_watson, offspring=OFFSPRING, height=height, survive=True)
    command = f"galton-watson --offspring {SPELT} --height {height} --survive"
    return f"Galton–Watson, height {height}", draw, command


def coupling(name, draw, command, pairs=512):
    """The work is the number of updates."""

    def prepare():
        model = rc.RandomCluster(draw(0), 0.85, 3)
        return lambda: rc.coupling_times(0, model, pairs, fresh_graph=draw).times.sum()

    options = f"-p 0.85 -q 3 --pairs {pairs} --fresh-graph"
    return Case(f"couple, fresh {name}", prepare, command=f"couple {command} {options}")


def sampling(name, draw, command, chains=32, draws=200):
    """The work is the number of sweeps times the vertices."""

    def prepare():
        model = rc.RandomCluster(draw(0), 0.6, 2)
        run = functools.partial(rc.sample, 0, model, "auto", chains, draws, 0, fresh_graph=draw)
        return lambda: int(run().own_vertices.sum()) * draws

    options = f"-p 0.6 -q 2 --chains {chains} --draws {draws} --burn-in 0 --fresh-graph"
    return Case(f"sample, fresh {name}", prepare, command=f"sample {command} {options}")


def recursion(samples, height=60):
    arguments = 0, 0.85, 3, OFFSPRING, height, samples
    return Case(
        f"offspring recursion, {samples:,} samples",
        timed("tree.offspring_recursion", *arguments, work=samples * height),
    )


SIZES = 1000, 100_000, 1_000_000
CASES = [
    *(drawing(*erdos_renyi(n)) for n in SIZES),
    *(drawing(*with_degrees(n, simple)) for simple in (False, True) for n in SIZES),
    *(drawing(*galton_watson(height)) for height in (9, 16, 19)),
    *(coupling(*erdos_renyi(n)) for n in (100, 1000, 10_000)),
    *(coupling(*galton_watson(height)) for height in (6, 10, 13)),
    *(sampling(*erdos_renyi(n)) for n in (100, 1000, 10_000)),
    *(recursion(samples) for samples in (2**12, 2**16, 10 * 2**16)),
]
