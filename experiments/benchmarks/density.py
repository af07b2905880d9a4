"""Densities of states: their cost by size, the precision of log Z, and how often intervals miss."""

import math
import time
from pathlib import Path

from case import Case, scratch

import rcjax as rc
from rcjax import graphs

Q = 10
DEFAULT_GOAL, FINE_GOAL, FINE_SECONDS = 0.1, 0.05, 120


def density(name, build, graph_options, q, draws):
    """The work is the draws that the chains of all windows really took."""

    def prepare():
        graph = build()

        def call():
            result = rc.density_of_states(0, graph, q, chains=4, draws=draws)
            result.summary(0.5)
            return result.dataset.visits.sum()

        return call

    command = f"density {graph_options} -q {q} -p 0.5 --chains 4 --draws {draws}"
    return Case(f"density of states, {name}, q = {q}", prepare, command=command)


def regular(n, draws):
    options = f"regular --degree 4 -n {n}"
    name = f"random 4-regular, n = {n:,}"
    return density(name, lambda: graphs.random_regular(0, 4, n), options, 4.5, draws)


def at_transitions():
    lam = float(rc.mean_field.lambda_c(Q))
    yield "K₁₅₀", graphs.complete(150), lam / 150
    yield "random 3-regular, n = 1,000", graphs.random_regular(0, 3, 1000), rc.tree.p_c(Q, 3)
    yield "32² torus", graphs.torus((32, 32)), graphs.critical_p("square", Q)


def precision():
    """Yield a table's rows: the 95% interval of log Z by default, and after extending that run."""
    for name, graph, p in at_transitions():
        out, started = Path(scratch().name, f"{graph.num_edges}.nc"), time.perf_counter()
        result = rc.density_of_states(0, graph, Q, out=out)
        half = default_half = half_width(result, p)
        default_seconds = time.perf_counter() - started
        while half > FINE_GOAL and time.perf_counter() - started < FINE_SECONDS:
            chains = 2 * math.ceil(result.to_dict([])["chains"] * (half / FINE_GOAL) ** 2 / 2)
            result = rc.density_of_states(0, graph, Q, chains, out=out)
            half = half_width(result, p)
        seconds = time.perf_counter() - started
        met = default_half <= DEFAULT_GOAL and half <= FINE_GOAL and seconds <= FINE_SECONDS
        yield {
            "case": f"log Z at q = {Q} and the transition, {name}",
            "by default": f"±{default_half:.3f} in {default_seconds:.0f} s",
            "extended": f"±{half:.3f} in {seconds:.0f} s",
            "target": f"±{DEFAULT_GOAL}; ±{FINE_GOAL} in {FINE_SECONDS} s"
            + " **missed**" * (not met),
        }


def half_width(result, p):
    estimate = result.log_partition(p)
    return (estimate.high - estimate.low) / 2


def solved():
    """Yield graphs with q, p, and the exact log Z and mean number of open edges."""
    for q in Q, 1.5:
        n, lam = 30, float(rc.mean_field.lambda_c(q))
        exact = rc.mean_field.log_partition(n, lam, q), rc.mean_field.mean_open_edges(n, lam, q)
        yield "K₃₀", graphs.complete(n), q, lam / n, exact
    model = rc.RandomCluster(graphs.tree(3, 5), 0.8, 4.5)
    exact = rc.tree.log_partition(model), rc.tree.edge_marginals(model).sum()
    yield "wired tree, height 5", model.graph, 4.5, 0.8, exact


def coverage(runs=100):
    """Yield a table's rows: how often short runs give intervals, and how often those miss."""
    for name, graph, q, p, exact in solved():
        results = [rc.density_of_states(seed, graph, q, 8, 400) for seed in range(runs)]
        estimates = [(one.log_partition(p), one.mean("open_edges", p)) for one in results]
        row = {"case": f"{name}, q = {q}, {runs} runs"}
        for k, quantity in enumerate(["log Z", "open edges"]):
            given = [pair[k] for pair in estimates if not pair[k].reason]
            misses = sum(not one.low <= float(exact[k]) <= one.high for one in given)
            row[quantity] = f"{misses} of {len(given)} intervals miss"
        yield row


CASES = [
    regular(20, 4000),
    regular(200, 4000),
    regular(2000, 1000),
    density("K₃₀₀", lambda: graphs.complete(300), "complete -n 300", 3, 500),
    density(
        "wired tree, height 8", lambda: graphs.tree(3, 8), "tree --degree 3 --height 8", 30, 2000
    ),
]
