"""`rcjax sample`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

import rcjax as rc

from ..dynamics.registry import ON_GRAPH
from . import common
from .graphs import GraphSource, on_each_graph
from .grids import add_ensemble_commands

if TYPE_CHECKING:
    import numpy as np
    import xarray as xr
    from matplotlib.figure import Figure

app = common.new_app("Sample a model, and estimate the means of its observables.")

_DYNAMICS = ("auto", *ON_GRAPH, "perfect")
_IF_USED = ("every", "fresh_graph")
_CHAINS, _DRAWS, _SAMPLES = 8, 1000, 1000


def _option(text: str, default: int | str) -> typer.models.OptionInfo:
    """Return an option that is None unless typed, so that one which does not apply is noticed."""
    return typer.Option(help=f"{text}  [default: {default}]")


def command(
    source: GraphSource,
    q: common.Q,
    p: common.OptionalP = None,
    beta: common.Beta = None,
    field: Annotated[float | None, _option("Field that favours colour 0.", 0)] = None,
    dynamics: Annotated[str, typer.Option(help=f"One of {', '.join(_DYNAMICS)}.")] = "auto",
    chains: Annotated[int | None, _option("Independent chains.", _CHAINS)] = None,
    draws: Annotated[int | None, _option("Draws to record in each chain.", _DRAWS)] = None,
    burn_in: Annotated[
        int | None, _option("Sweeps to discard before them.", "200, more for chayes-machta")
    ] = None,
    every: common.Every = None,
    start: Annotated[
        Literal["open", "closed", "both"] | None, _option("both takes them in turn.", "both")
    ] = None,
    fresh_graph: Annotated[
        bool, typer.Option("--fresh-graph", help="Draw a random graph or boundary for each chain.")
    ] = False,
    active: Annotated[
        int | None, _option("Active colours of chayes-machta.", "1, or ⌊q⌋ under auto")
    ] = None,
    configurations: Annotated[
        bool, typer.Option("--configurations", help="Save every configuration in --out.")
    ] = False,
    samples: Annotated[int | None, _option("Perfect samples to make.", _SAMPLES)] = None,
    max_steps: Annotated[int | None, typer.Option(help="Updates for one perfect sample.")] = None,
    derivatives: Annotated[
        bool, typer.Option("--derivatives", help="Also give the means' derivatives in p and q.")
    ] = False,
    seed: common.Seed = 0,
    graph_seed: common.GraphSeed = None,
    engine: common.Engine = "auto",
    progress: common.Progress = None,
    out: common.Out = None,
) -> common.Report:
    """Sample the model on this graph, and report the estimates."""
    from ..model import in_field
    from ..results import sizes

    if dynamics not in _DYNAMICS:
        raise ValueError(f"--dynamics must be one of {', '.join(_DYNAMICS)}, got {dynamics!r}")
    context = f"--dynamics {dynamics}"
    if dynamics == "perfect":
        common.refuse_given(
            context, chains=chains, draws=draws, burn_in=burn_in, start=start, active=active
        )
        common.refuse_given(context, every=every, fresh_graph=fresh_graph or None)
    else:
        common.refuse_given(context, samples=samples, max_steps=max_steps)
    if configurations and out is None:
        raise ValueError("--configurations needs --out, the file to save them in")

    model = source.model(seed if graph_seed is None else graph_seed, p, beta, q)
    if field:
        model = in_field(model, field)
    shown = common.wants_progress(progress)
    outcome: np.ndarray | xr.Dataset
    if dynamics == "perfect":
        counts = {"samples": _SAMPLES if samples is None else samples}
        outcome, dataset = _perfect(seed, model, counts["samples"], max_steps, engine, out, shown)
        effort = f"{counts['samples']:,} perfect samples"
    else:
        outcome = dataset = rc.sample(
            seed,
            model,
            dynamics,
            _CHAINS if chains is None else chains,
            _DRAWS if draws is None else draws,
            burn_in,
            every=1 if every is None else every,
            start=start or "both",
            fresh_graph=source.for_each_replica() if fresh_graph else None,
            configurations=configurations,
            active=active,
            engine=engine,
            out=out,
            progress=shown,
        )
        dynamics, burn_in = dataset.attrs["dynamics"], int(dataset.attrs["burn_in"])
        chains, draws = dataset.sizes["chain"], dataset.sizes["draw"]
        counts = {"chains": chains, "draws": draws, "burn_in": burn_in}
        effort = f"{dynamics}, {chains:,} × {draws:,} draws after {burn_in:,} sweeps"
        counts |= {name: dataset.attrs[name] for name in _IF_USED if name in dataset.attrs}
        effort += ", a graph for each chain" * fresh_graph

    parameters = source.parameters(p, beta)
    title = f"{source.description}, p = {parameters['p']:.8g}, q = {q:g}"
    title += f", field = {field:g}\n{effort}" if field else f"\n{effort}"
    estimates = rc.summarize(dataset)
    machine, facts = common.machine(dataset.attrs), sizes.with_means(dataset).attrs
    data = {
        "graph": source.description,
        "num_vertices": facts["num_vertices"],
        "num_edges": facts["num_edges"],
        **parameters,
        "q": q,
        **common.given(field=field),
        "dynamics": dynamics,
        **counts,
        "seed": seed,
        **machine,
        "estimates": estimates.to_dict(),
    }
    text = f"{title}, {machine['engine']} engine\n\n{estimates}"
    if derivatives:
        slopes = rc.derivatives(dataset)
        data["derivatives"] = slopes.to_dict()
        text += f"\n\n{slopes}"

    def draw() -> "Figure":
        return (rc.plot.histograms if dynamics == "perfect" else rc.plot.traces)(
            dataset, title=title
        )

    return common.Report(text, data, draw, outcome)


def _perfect(
    seed: int,
    model: "rc.RandomCluster",
    samples: int,
    max_steps: int | None,
    engine: common.Engine,
    out: common.Out,
    progress: bool,
) -> tuple["np.ndarray", "xr.Dataset"]:
    """Return perfect samples, and their observables as the draws of one chain."""
    import numpy as np
    import xarray as xr

    from ..calls.perfect import finished_run

    try:
        run = finished_run(seed, model, samples, max_steps, engine, out, progress)
    except rc.BudgetExhausted as error:
        message = str(error).replace("max_steps", "--max-steps").replace("out=", "--out")
        raise ValueError(message) from error
    configurations = run.configuration.values
    values = rc.observe(model.graph, configurations[None], engine=engine)
    variables = {name: (("chain", "draw"), np.asarray(series)) for name, series in values.items()}
    attrs = model.to_parameters() | {"dynamics": "perfect"} | common.machine(run.attrs)
    return configurations, xr.Dataset(variables, attrs=attrs)


add_ensemble_commands(app, on_each_graph(command))
