"""Every feature at a small size, a usual size and ten times that, and the remaining targets."""

import functools
import math
import time

import jax
import numpy as np
from case import Case, yardstick
from coupling import ISING
from scipy import optimize

import rcjax as rc
from rcjax import graphs


def timed(function, *arguments, work=1, **options):
    """Return a call of the function. Arguments given as functions are made first, untimed."""

    def prepare():
        given = [argument() if callable(argument) else argument for argument in arguments]

        def call():
            jax.block_until_ready(
                functools.reduce(getattr, function.split("."), rc)(*given, **options)
            )
            return work

        return call

    return prepare


def tree(height):
    return lambda: rc.RandomCluster(graphs.tree(3, height), 0.85, 3)


def any_tree(kind, edges):
    def build():
        children = np.arange(1, edges + 1)
        earlier = np.random.default_rng(0).integers(children)
        parents = {"binary tree": (children - 1) // 2, "random tree": earlier, "path": children - 1}
        graph = rc.Graph(np.column_stack([parents[kind], children]), edges + 1)
        return rc.RandomCluster(graph.with_boundary(graphs.leaves(graph)), 0.85, 3)

    return build


def on_torus(dynamics, side, chains, draws, **options):
    model = lambda: rc.RandomCluster(graphs.torus((side, side)), ISING, 2)  # noqa: E731
    return Case(
        f"sample, {dynamics}, torus {side}², {chains} × {draws:,} sweeps",
        timed("sample", 0, model, dynamics, chains, draws, 0, work=side**2 * chains * draws),
        (lambda: yardstick("torus-sw", side, ISING, 2)) if dynamics == "swendsen-wang" else None,
        command=f"sample torus --side {side} -p {ISING} -q 2 --dynamics {dynamics} "
        f"--chains {chains} --draws {draws} --burn-in 0",
    )._replace(**options)


def mean_field(dynamics, n, chains, draws, lam=2.9, q=3, **options):
    arguments = 0, n, lam, q, dynamics, chains, draws, 0
    return Case(
        f"mean field, {dynamics}, n = {n:,}, q = {q}, {chains} × {draws:,} sweeps",
        timed("mean_field.sample", *arguments, start="ordered", work=n * chains * draws),
        (lambda: yardstick("sw", n, lam, q)) if dynamics == "swendsen-wang" else None,
        command=f"mean-field sample -n {n} --lam {lam} -q {q} --dynamics {dynamics} "
        f"--chains {chains} --draws {draws} --burn-in 0 --start ordered",
    )._replace(**options)


def grid(side):
    return np.linspace(0.76, 0.99, side)[:, None], np.linspace(1.1, 3, side)[None], 3


def brentq_loop():
    """Points per second of β* and its closed-form derivatives at degree 3, one at a time."""

    def point(p, q):
        def phi(y):
            return (y + (q - 1) * (1 - p)) / ((1 - p) * (y + q - 1) + p)

        y = optimize.brentq(lambda y: phi(y) ** 2 - y, 1 + 1e-9, (1 - p) ** -2, xtol=1e-14)
        top, bottom, c = y + (q - 1) * (1 - p), (1 - p) * (y + q - 1) + p, p + q * (1 - p)
        beta = 2 * top * p * c / bottom**3
        in_y = 1 / top - 3 * (1 - p) / bottom
        slopes = []
        for d_top, d_bottom, d_pc in (
            (1 - q, 2 - y - q, 1 / p + (1 - q) / c),
            (1 - p, 1 - p, (1 - p) / c),
        ):
            d_y = 2 * y * (d_top / top - d_bottom / bottom) / (1 - beta)
            slopes.append(beta * (d_top / top - 3 * d_bottom / bottom + d_pc + in_y * d_y))
        return beta, *slopes

    ps, qs, _ = grid(200)
    started = time.perf_counter()
    values = [point(p, q) for p in ps.ravel().tolist() for q in qs.ravel().tolist()]
    rate = len(values) / (time.perf_counter() - started)
    np.testing.assert_allclose(
        np.transpose(values), np.reshape(rc.tree.sensitivities(ps, qs, 3), (3, -1)), rtol=1e-7
    )
    return rate


def glauber_by_hand(kind):
    def prepare():
        chain = getattr(rc, kind)(tree(10)())
        keys = jax.random.split(jax.random.key(0), 512)

        @jax.jit
        @jax.vmap
        def run(key):
            return jax.lax.scan(
                lambda state, _: (chain.step(key, state), None), chain.init(), length=100
            )[0]

        return lambda: int(run(keys).steps.sum())

    return Case(f"rc.{kind} in your own scan, wired tree, height 10", prepare)


def forward_couplings(height):
    """Yardstick couplings per second."""
    mean = rc.coupling_times(0, tree(height)(), 64).times.mean()
    return yardstick("tree", 2, height, 0.85, 3) / mean


def own_couplings():
    model = tree(10)()
    rc.coupling_times(0, model, 4096)
    started = time.perf_counter()
    rc.coupling_times(0, model, 4096)
    return 4096 / (time.perf_counter() - started)


def ring(edges):
    return lambda: rc.RandomCluster(graphs.torus(edges), 0.6, 2)


LAMBDA_C = 18 * math.log(9) / 8  # at q = 10

TARGETS = [
    *(on_torus("swendsen-wang", side, 8, 50_000, target=2, command=None) for side in (8, 16)),
    mean_field("swendsen-wang", 100, 8, 50_000, target=2, command=None),
    on_torus("swendsen-wang", 64, 8, 2000, target=2, gpu_target=1 / 0.15e-9, command=None),
    on_torus("swendsen-wang", 1024, 4, 40, target=2, gpu_target=1 / 0.15e-9, command=None),
    *(
        mean_field(dynamics, n, chains, draws, lam, q, command=None, **targets)
        for n, chains, draws in ((1000, 64, 2000), (10**6, 4, 32))
        for dynamics, lam, q, targets in (
            ("swendsen-wang", 2.9, 3, {"target": 4, "gpu_target": 5e10}),
            ("swendsen-wang", 12, 100, {}),
            ("chayes-machta", 2.9, 3, {}),
        )
    ),
    mean_field("swendsen-wang", 10**8, 1, 2, baseline=None, command=None),
    Case(
        "β* and both sensitivities, 1000 × 1000 grid, against brentq",
        timed("tree.sensitivities", *grid(1000), work=10**6),
        brentq_loop,
        200,
    ),
    Case(
        "exact tree samples, height 16, against yardstick couplings",
        timed("tree.samples", 0, tree(16), 256, work=256),
        lambda: forward_couplings(16),
        10,
    ),
    Case(
        "perfect samples, height 10, against rcjax's couplings",
        timed("perfect_samples", 0, tree(10), 4096, work=4096),
        own_couplings,
        1 / 4,
    ),
    glauber_by_hand("Glauber"),
    glauber_by_hand("Coupling"),
    *(
        Case(
            f"coupling times, height 10, {pairs:,} pairs",
            timed("coupling_times", 0, tree(10), pairs, work=pairs),
        )
        for pairs in (4096, 10**6)
    ),
    Case(
        "marginals, path of 100 edges",
        timed("tree.edge_marginals", any_tree("path", 100), work=100),
    ),
    Case(
        "marginals, path of 100,000 edges",
        timed("tree.edge_marginals", any_tree("path", 10**5), work=10**5),
    ),
    Case(
        "rare escape of 4e12 steps, q = 10, n = 380",
        timed("mean_field.rare_escape_time", 0, 380, LAMBDA_C, 10),
        command=f"mean-field escape -n 380 --lam {LAMBDA_C} -q 10 --rare",
    ),
]

SIZES = [
    *(
        Case(
            f"coupling times, height 10, {pairs:,} pairs",
            timed("coupling_times", 0, tree(10), pairs, work=pairs),
            command=f"couple tree --degree 3 --height 10 -p 0.85 -q 3 --pairs {pairs}",
        )
        for pairs in (16, 4096, 40_960)
    ),
    *(
        Case(
            f"perfect samples, height 10, {count:,}",
            timed("perfect_samples", 0, tree(10), count, work=count),
            command=f"sample tree --degree 3 --height 10 -p 0.85 -q 3 "
            f"--dynamics perfect --samples {count}",
        )
        for count in (32, 1000, 10_000)
    ),
    *(
        on_torus(dynamics, side, 8, 100)
        for dynamics in ("swendsen-wang", "chayes-machta", "potts-glauber", "glauber")
        for side in (8, 64, 202)
    ),
    *(
        mean_field(dynamics, n, 8, draws)
        for dynamics, draws in (
            ("swendsen-wang", 200),
            ("chayes-machta", 200),
            ("potts-glauber", 50),
            ("glauber", 5),
        )
        for n in (100, 10**4, 10**5)
    ),
    *(
        Case(
            f"escape times, q = 10, n = 60, {chains:,} chains",
            timed("mean_field.escape_times", 0, 60, LAMBDA_C, 10, chains=chains, work=chains),
            command=f"mean-field escape -n 60 --lam {LAMBDA_C} -q 10 --chains {chains}",
        )
        for chains in (10, 200, 2000)
    ),
    *(
        Case(
            f"meeting times, n = {n:,}, 32 pairs",
            timed("mean_field.meeting_times", 0, n, 3.5, 3, pairs=32, work=32),
        )
        for n in (100, 10**4, 10**5)
    ),
    *(
        Case(f"mean-field gap, q = 3, n = {n}", timed("mean_field.spectral_gap", n, 2.9, 3))
        for n in (20, 63, 200)  # the states grow as n²
    ),
    *(
        Case(
            f"β* and sensitivities, {side} × {side} grid",
            timed("tree.sensitivities", *grid(side), work=side**2),
            command="tree -p 0.85 -q 3 --degree 3" if side == 1 else None,
        )
        for side in (1, 1000, 3162)
    ),
    *(
        Case(
            f"marginals, {kind}, {edges:,} edges",
            timed("tree.edge_marginals", any_tree(kind, edges), work=edges),
        )
        for kind in ("binary tree", "random tree")
        for edges in (1000, 10**6, 10**7)
    ),
    *(
        Case(
            f"exact tree samples, height 10, {count:,}",
            timed("tree.samples", 0, tree(10), count, work=count),
        )
        for count in (10, 10**4, 10**5)
    ),
    *(
        Case(
            f"fit of p and q, height 8, {count:,} samples",
            timed(
                "tree.fit",
                lambda: tree(8)().graph,
                lambda count=count: rc.tree.samples(0, tree(8)(), count),
                work=count,
            ),
        )
        for count in (50, 1000, 10**4)
    ),
    *(
        Case(
            f"spatial mixing to height 60, {count:,} messages",
            timed("tree.spatial_mixing", 0, 0.85, 3, 3, 0.5, samples=count, work=count),
        )
        for count in (4096, 65_536, 655_360)
    ),
    *(
        Case(
            f"two-block couplings, height 10, {pairs:,} pairs",
            timed("tree.block_coupling_times", 0, tree(10), pairs, work=pairs),
        )
        for pairs in (8, 256, 2560)
    ),
    *(
        Case(
            f"enumeration, {edges} edges", timed("exact.edge_marginals", ring(edges), work=2**edges)
        )
        for edges in (8, 21, 24)
    ),
    *(
        Case(f"random regular graph, n = {n:,}", timed("graphs.random_regular", 0, 3, n, work=n))
        for n in (100, 10**5, 10**6)
    ),
]
