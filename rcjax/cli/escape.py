"""`rcjax escape`: the time from one phase to the other, on any graph."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import typer

import rcjax as rc

from . import common
from .graphs import GraphSource, on_each_graph
from .grids import add_ensemble_commands

if TYPE_CHECKING:
    from ..calls.escape import EdgeDynamics

app = common.new_app("Measure the time from one phase to the other, however long it is.")

Start = Annotated[Literal["disordered", "ordered"], typer.Option(help="Phase to leave.")]
Chains = Annotated[int | None, typer.Option(help="Independent chains.  [default: 100]")]
OptionalActive = Annotated[
    int | None, typer.Option(help="Active colours of chayes-machta.  [default: 1]")
]
Rare = Annotated[
    bool, typer.Option("--rare", help="Estimate the mean without waiting for an escape.")
]
Confidence = Annotated[float, typer.Option(help="Level of the intervals.")]


def escape(
    source: GraphSource,
    *,
    p: common.OptionalP = None,
    beta: common.Beta = None,
    q: common.Q,
    dynamics: Annotated[
        str, typer.Option(help="One of auto, swendsen-wang, chayes-machta, glauber.")
    ] = "auto",
    start: Start = "disordered",
    chains: Chains = None,
    max_steps: Annotated[
        int | None,
        typer.Option(help="Sweeps until censoring.  [default: 1e8 / edges, at least 1000]"),
    ] = None,
    target: Annotated[
        int | None, typer.Option(help="Open edges to reach.  [default: the other phase's peak]")
    ] = None,
    active: OptionalActive = None,
    rare: Rare = False,
    samples: Annotated[
        int | None, typer.Option(help="States that --rare shoots from.  [default: 4,000]")
    ] = None,
    burn_in: Annotated[
        int | None,
        typer.Option(help="Steps that prepare each of those.  [default: chosen by a pilot]"),
    ] = None,
    confidence: Confidence = 0.95,
    seed: common.Seed = 0,
    graph_seed: common.GraphSeed = None,
    progress: common.Progress = None,
    out: common.Out = None,
) -> common.Report:
    """Time the escapes on one graph."""
    common.check_chances(confidence=confidence)
    if rare:
        common.refuse_given("--rare", chains=chains, max_steps=max_steps)
    else:
        common.refuse_given("a run without --rare", samples=samples, burn_in=burn_in)
    model = source.model(seed if graph_seed is None else graph_seed, p, beta, q)
    name = cast("EdgeDynamics", dynamics)  # the calls check it
    options: dict[str, Any] = {"start": start, "target": target, "active": active, "out": out}
    options |= common.given(chains=chains, max_steps=max_steps, samples=samples, burn_in=burn_in)
    call = rc.rare_escape_time if rare else rc.escape_times
    result = call(seed, model, name, progress=common.wants_progress(progress), **options)
    parameters = source.parameters(p, beta)
    title = f"{source.description} ({model.graph.num_edges:,} edges), p = {parameters['p']}, "
    title += f"q = {q:g}: {result.dataset.attrs['dynamics']} from the {start} phase"
    report = report_of(result, title, confidence)
    return report._replace(
        text=f"{title}\n{report.text}",
        data={**report.data, "graph": source.description, **parameters},
    )


def report_of(
    result: "rc.RareEscape | rc.PassageTimes", title: str, confidence: float
) -> common.Report:
    """Return the forms of escape times, or of the estimate of their mean."""
    machine, text = common.machine(result.dataset.attrs), result.summary(confidence)
    if not isinstance(result, rc.PassageTimes):
        text += f"\nRun by the {machine['engine']} engine."
    return common.Report(
        text,
        result.to_dict(confidence) | machine,
        lambda: result.plot(confidence, title=title),
        result,
    )


add_ensemble_commands(app, on_each_graph(escape))
