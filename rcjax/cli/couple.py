"""`rcjax couple`: coupling times of Glauber dynamics."""

from typing import Annotated

import typer

import rcjax as rc

from . import common
from .graphs import GraphSource, add_graph_commands

app = common.new_app("Count the updates until the all-open and all-closed Glauber chains meet.")


def couple(
    source: GraphSource,
    p: common.P,
    q: common.Q,
    pairs: Annotated[int, typer.Option(help="Number of independent pairs of chains.")] = 1024,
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
    scan: Annotated[str, typer.Option(help="random or systematic order of edges.")] = "random",
    epsilon: Annotated[
        float, typer.Option(help="Distance from equilibrium in the bound on the mixing time.")
    ] = 0.25,
    confidence: Annotated[float, typer.Option(help="Level of intervals and of the bound.")] = 0.95,
    engine: common.Engine = "auto",
    progress: common.Progress = None,
    as_json: common.Json = False,
    out: common.Out = None,
    plot: common.Plot = None,
) -> None:
    """Run the pairs on one graph, and print their statistics."""
    common.check_chances(epsilon=epsilon, confidence=confidence)
    if fresh_graph and not source.random:
        raise ValueError("--fresh-graph needs a random graph: regular, or a tree with --theta")
    common.check_plot(plot, out, source.path)
    graph = source.build(seed if graph_seed is None else graph_seed)
    result = rc.coupling_times(
        seed,
        rc.RandomCluster(graph, p, q),
        pairs,
        max_steps,
        engine,
        scan=scan,
        fresh_graph=source.build if fresh_graph else None,
        out=out,
        progress=common.wants_progress(progress),
    )

    mixing: dict[str, float | str | None] = {"epsilon": epsilon}
    try:
        bound = mixing["bound"] = result.mixing_time_bound(epsilon, confidence)
        verdict = f"Mixing time at ε = {epsilon:g}: at most {bound:,} updates"
        verdict += f", with {100 * confidence:g}% confidence."
    except ValueError as reason:
        mixing |= {"bound": None, "declined": str(reason)}
        verdict = f"There is {reason}."
    size = f"{graph.num_edges:,} edges{', drawn for each pair' * fresh_graph}"
    title = f"{source.description} ({size}), p = {p}, q = {q:g}"
    title += ", systematic scan" * (scan == "systematic")
    data = {"graph": source.description, **result.to_dict(confidence), "mixing_time": mixing}
    common.show(f"{title}\n{result.summary(confidence)}\n{verdict}", data, as_json)
    if plot is not None:
        common.save_plot(result.plot(confidence, title=title), plot)


add_graph_commands(app, couple)
