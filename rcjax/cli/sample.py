"""`rcjax sample`."""

from typing import Annotated, Any

import typer

import rcjax as rc

from . import common
from .graphs import GraphSource, add_graph_commands

app = common.new_app("Sample a model, and estimate the means of its observables.")

_DYNAMICS = ("auto", "glauber", "swendsen-wang", "chayes-machta", "potts-glauber", "perfect")


def _count(text: str, default: Any) -> Any:
    return typer.Option(help=f"{text}  [default: {default}]")


def command(
    source: GraphSource,
    q: common.Q,
    p: Annotated[float | None, typer.Option("-p", help="Edge parameter, in [0, 1].")] = None,
    beta: Annotated[float | None, typer.Option(help="Instead of -p: p = 1 − exp(−β).")] = None,
    dynamics: Annotated[str, typer.Option(help=f"One of {', '.join(_DYNAMICS)}.")] = "auto",
    chains: Annotated[int | None, _count("Independent chains.", 8)] = None,
    draws: Annotated[int | None, _count("Sweeps to record in each chain.", 1000)] = None,
    burn_in: Annotated[
        int | None, _count("Sweeps to discard before them.", "200, more for chayes-machta")
    ] = None,
    start: Annotated[str | None, _count("open, closed, or both in turn.", "both")] = None,
    active: Annotated[
        int | None, _count("Active colours of chayes-machta.", "1, or ⌊q⌋ under auto")
    ] = None,
    configurations: Annotated[
        bool, typer.Option("--configurations", help="Save every configuration in --out.")
    ] = False,
    samples: Annotated[int | None, _count("Perfect samples to make.", 1000)] = None,
    max_steps: Annotated[int | None, typer.Option(help="Updates for one perfect sample.")] = None,
    derivatives: Annotated[
        bool, typer.Option("--derivatives", help="Also give the means' derivatives in p and q.")
    ] = False,
    seed: common.Seed = 0,
    graph_seed: common.GraphSeed = None,
    engine: common.Engine = "auto",
    progress: common.Progress = None,
    out: common.Out = None,
    plot: common.Plot = None,
    as_json: common.Json = False,
) -> None:
    """Sample the model on this graph, and print the estimates."""
    if (p is None) == (beta is None):
        raise ValueError("give either -p or --beta")
    if dynamics not in _DYNAMICS:
        raise ValueError(f"--dynamics must be one of {', '.join(_DYNAMICS)}, got {dynamics!r}")
    of_chains = common.given(
        chains=chains, draws=draws, burn_in=burn_in, start=start, active=active
    )
    of_perfect = common.given(samples=samples, max_steps=max_steps)
    for name in of_chains if dynamics == "perfect" else of_perfect:
        raise ValueError(f"--{name.replace('_', '-')} does not apply to --dynamics {dynamics}")
    if configurations and out is None:
        raise ValueError("--configurations needs --out, the file to save them in")
    common.check_plot(plot, out, source.path)

    graph = source.build(seed if graph_seed is None else graph_seed)
    if beta is not None:
        p = float(rc.Potts(graph, beta, 1).p)
    model = rc.RandomCluster(graph, p, q)
    running: dict[str, Any] = {"engine": engine, "out": out}
    running["progress"] = common.wants_progress(progress)
    if dynamics == "perfect":
        dataset = _perfect(seed, model, **of_perfect, **running)
        counts = {"samples": dataset.sizes["draw"]}
        effort = "{samples:,} perfect samples".format_map(counts)
    else:
        dataset = rc.sample(
            seed, model, dynamics, configurations=configurations, **of_chains, **running
        )
        dynamics = dataset.attrs["dynamics"]
        counts = {"chains": dataset.sizes["chain"], "draws": dataset.sizes["draw"]}
        counts["burn_in"] = dataset.attrs["burn_in"]
        effort = "{}, {chains:,} × {draws:,} draws after {burn_in:,} sweeps".format(
            dynamics, **counts
        )

    title = f"{source.description}, p = {p:.8g}, q = {q:g}\n{effort}"
    results: dict[str, Any] = {"estimates": rc.summarize(dataset)}
    if derivatives:
        results["derivatives"] = rc.derivatives(dataset)
    data = {
        "graph": source.description,
        "num_vertices": graph.num_vertices,
        "num_edges": graph.num_edges,
        **{"p": p, "q": q, "dynamics": dynamics, **counts, "seed": seed},
        **{name: result.to_dict() for name, result in results.items()},
    }
    common.show("\n\n".join([title, *map(str, results.values())]), data, as_json)
    if plot is not None:
        draw = rc.plot.histograms if dynamics == "perfect" else rc.plot.traces
        common.save_plot(draw(dataset, title=title), plot)


def _perfect(seed: int, model: "rc.RandomCluster", samples: int = 1000, **options: Any) -> Any:
    """Return the observables of perfect samples as the draws of one chain."""
    import numpy as np
    import xarray as xr

    try:
        configurations = rc.perfect_samples(seed, model, samples, **options)
    except rc.BudgetExhausted as error:
        message = str(error).replace("max_steps", "--max-steps").replace("out=", "--out")
        raise ValueError(message) from error
    values = rc.observe(model.graph, configurations[None], engine=options["engine"])
    variables = {name: (("chain", "draw"), np.asarray(series)) for name, series in values.items()}
    return xr.Dataset(variables, attrs=model.to_parameters() | {"dynamics": "perfect"})


add_graph_commands(app, command)
