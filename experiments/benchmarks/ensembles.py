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


def simple_graph(n):
    draw = functools.partial(graphs.with_degrees, degrees=np.repeat([2, 4], n // 2), simple=True)
    command = f"with-degrees --degrees 2,4 --counts {n // 2},{n // 2} --simple"
    return f"degrees 2 and 4, simple, n = {n:,}", draw, command


def power_law(n, exponent=2.5):
    @functools.cache
    def degrees():
        drawn = np.random.default_rng(0).zipf(exponent, n)
        drawn[0] += drawn.sum() % 2
        return drawn

    return f"power-law degrees, n = {n:,}", lambda key: graphs.with_degrees(key, degrees())


def critical_tree(height):
    law = [0.5, 0, 0.5]
    draw = functools.partial(graphs.galton_watson, offspring=law, height=height, survive=True)
    return f"critical Galton–Watson, surviving to height {height:,}", draw


def galton_watson(height):
    draw = functools.partial(graphs.galton_watson, offspring=OFFSPRING, height=height, survive=True)
    command = f"galton-watson --offspring {SPELT} --height {height} --survive"
    return f"Galton–Watson, height {height}", draw, command


def coupling(name, draw, command, pairs=128):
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


def barriers(points):
    def prepare():
        p = np.linspace(rc.tree.p_u(10, 3), rc.tree.p_s(10, 3), points)
        return lambda: np.isfinite(rc.tree.sensitivities(p, 10, 3, of=rc.tree.barrier).dp).sum()

    return Case(f"Bethe barrier and its derivatives, {points:,} points", prepare)


SIZES = 1000, 100_000, 1_000_000
CASES = [
    *(drawing(*erdos_renyi(n)) for n in SIZES),
    *(drawing(*degrees(n)) for degrees in (simple_graph, power_law) for n in SIZES),
    *(drawing(*galton_watson(height)) for height in (9, 16, 19)),
    drawing(*critical_tree(2000)),
    *(coupling(*erdos_renyi(n)) for n in (100, 1000, 10_000)),
    *(coupling(*galton_watson(height)) for height in (6, 10, 13)),
    *(sampling(*erdos_renyi(n)) for n in (100, 1000, 10_000)),
    *(recursion(samples) for samples in (2**12, 2**16, 10 * 2**16)),
    *(barriers(points) for points in (10_000, 100_000)),
]
