"""`rcjax couple`: coupling times of Glauber dynamics."""

from typing import Annotated

import typer

import rcjax as rc

from . import common
from .graphs import GraphSource, on_each_graph
from .grids import add_ensemble_commands

app = common.new_app("Count the updates until the all-open and all-closed Glauber chains meet.")


def couple(
    source: GraphSource,
    *,
    p: common.OptionalP = None,
    beta: common.Beta = None,
    q: common.Q,
    pairs: common.Pairs = 1024,
    seed: common.Seed = 0,
    graph_seed: common.GraphSeed = None,
    fresh_graph: Annotated[
        bool, typer.Option("--fresh-graph", help="Draw a random graph or boundary for each pair.")
    ] = False,
    max_steps: Annotated[
        int | None,
        typer.Option(
            help="Updates after which a pair is censored.  "
            "[default: 100 m (1 + log m) for m edges, at least 100,000]"
        ),
    ] = None,
    scan: common.Scan = "random",
    epsilon: Annotated[
        float, typer.Option(help="Distance from equilibrium in the bound on the mixing time.")
    ] = 0.25,
    confidence: Annotated[float, typer.Option(help="Level of intervals and of the bound.")] = 0.95,
    engine: common.Engine = "auto",
    progress: common.Progress = None,
    out: common.Out = None,
) -> common.Report:
    """Run the pairs on one graph, and report their statistics."""
    common.check_chances(epsilon=epsilon, confidence=confidence)
    model = source.model(seed if graph_seed is None else graph_seed, p, beta, q)
    result = rc.coupling_times(
        seed,
        model,
        pairs,
        max_steps,
        engine,
        scan=scan,
        fresh_graph=source.for_each_replica() if fresh_graph else None,
        out=out,
        progress=common.wants_progress(progress),
    )

    verdict, mixing = mixing_verdict(result, epsilon, confidence)
    fewest, most = result.num_edges.min(), result.num_edges.max()
    size = f"{fewest:,} edges" if fewest == most else f"{fewest:,} to {most:,} edges"
    size += ", drawn for each pair" * fresh_graph
    parameters = source.parameters(p, beta)
    title = f"{source.description} ({size}), p = {parameters['p']}, q = {q:g}"
    title += ", systematic scan" * (scan == "systematic")
    data = {"graph": source.description, **parameters, **result.to_dict(confidence)}
    return common.Report(
        f"{title}\n{result.summary(confidence)}\n{verdict}",
        data | {"mixing_time": mixing},
        lambda: result.plot(confidence, title=title),
        result,
    )


def mixing_verdict(
    result: "rc.CouplingTimes", epsilon: float, confidence: float
) -> tuple[str, dict[str, float | str | None]]:
    """Return the bound on the mixing time, or why there is none, as a sentence and for JSON."""
    try:
        bound = result.mixing_time_bound(epsilon, confidence)
    except ValueError as reason:
        return f"There is {reason}.", {"epsilon": epsilon, "bound": None, "declined": str(reason)}
    verdict = f"Mixing time at ε = {epsilon:g}: at most {bound:,} updates"
    verdict += f", with {100 * confidence:g}% confidence."
    return verdict, {"epsilon": epsilon, "bound": bound}


add_ensemble_commands(app, on_each_graph(couple))
