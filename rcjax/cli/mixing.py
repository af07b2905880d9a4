"""`rcjax mixing`: bounds from both sides on the distance of Glauber dynamics from equilibrium."""

from typing import TYPE_CHECKING, Annotated

import typer

import rcjax as rc

from . import common
from .graphs import GraphSource, on_each_graph
from .grids import add_ensemble_commands

if TYPE_CHECKING:
    import xarray as xr

_GRID_CONFIDENCE = 0.95

app = common.new_app("Bound the mixing time of Glauber dynamics from both sides.")


def mixing(
    source: GraphSource,
    *,
    p: common.OptionalP = None,
    beta: common.Beta = None,
    q: common.Q,
    pairs: common.Pairs = 1024,
    seed: common.Seed = 0,
    graph_seed: common.GraphSeed = None,
    max_steps: Annotated[
        int | None,
        typer.Option(
            help="Updates allowed for one pair.  "
            "[default: 100 m (1 + log m) for m edges, at least 100,000]"
        ),
    ] = None,
    scan: common.Scan = "random",
    epsilon: Annotated[
        float, typer.Option(help="Distance from equilibrium that defines the mixing time.")
    ] = 0.25,
    confidence: Annotated[float, typer.Option(help="Level of the bounds.")] = 0.95,
    engine: common.Engine = "auto",
    progress: common.Progress = None,
    out: common.Out = None,
) -> common.Report:
    """Run the pairs on one graph, and report the bounds."""
    common.check_chances(epsilon=epsilon, confidence=confidence)
    model = source.model(seed if graph_seed is None else graph_seed, p, beta, q)
    result = rc.mixing_profile(
        seed,
        model,
        pairs,
        max_steps,
        engine,
        confidence=confidence,
        scan=scan,
        out=out,
        progress=common.wants_progress(progress),
    )

    parameters = source.parameters(p, beta)
    title = f"{source.description} ({model.graph.num_edges:,} edges), p = {parameters['p']}"
    title += f", q = {q:g}" + ", systematic scan" * (scan == "systematic")
    lines = [title, result.summary(epsilon)]
    data: dict[str, object] = {"graph": source.description, **parameters, **result.to_dict(epsilon)}
    if scan == "random":
        relaxation = data["relaxation_time"] = result.coupling_times.relaxation_time(confidence)
        lines.append(f"Relaxation time in updates: {relaxation}")
    return common.Report(
        "\n".join(lines),
        data,
        lambda: result.plot(epsilon, title=title),
        _point_of_grid(result, epsilon),
    )


def _point_of_grid(result: "rc.MixingProfile", epsilon: float) -> "xr.Dataset":
    """Return what `rc.scan` would keep of the result, but with the mixing time at this ε."""
    from ..results.grid import tabulate

    low, high = result.with_confidence(_GRID_CONFIDENCE).mixing_time(epsilon)
    point = tabulate(result).assign(mixing_time_low=float(low), mixing_time_high=float(high))
    return point.assign_attrs(epsilon=epsilon)


add_ensemble_commands(app, on_each_graph(mixing))
