"""`rcjax density`."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

import rcjax as rc

from . import common, grids
from .graphs import GraphSource, on_each_graph
from .values import parse_values

app = common.new_app("Estimate the equilibrium at every p at once, even where chains are slow.")


def _list(flag: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(flag, metavar="<float,...>", help=text)


def command(
    source: GraphSource,
    q: common.Q,
    p: Annotated[
        str | None,
        _list("-p", "Where to report, such as 0.7,0.76 or 0.7:0.8:0.01.  [default: coexistence]"),
    ] = None,
    beta: Annotated[str | None, _list("--beta", "Instead of -p: p = 1 − exp(−β).")] = None,
    only: Annotated[
        bool, typer.Option("--only", help="Cover only the range of those p, with fewer windows.")
    ] = False,
    chains: Annotated[
        int | None, typer.Option(help="Chains in each window, an even number.  [default: 16]")
    ] = None,
    draws: Annotated[int | None, typer.Option(help="Of each chain.  [default: 16,000]")] = None,
    burn_in: Annotated[
        int | None, typer.Option(help="Steps to discard before them.  [default: by graph and q]")
    ] = None,
    confidence: Annotated[float, typer.Option(help="Level of the intervals.")] = 0.95,
    seed: common.Seed = 0,
    graph_seed: common.GraphSeed = None,
    progress: common.Progress = None,
    out: common.Out = None,
    as_json: common.Json = False,
    plot: common.Plot = None,
    csv: Annotated[Path | None, typer.Option(help="CSV file with a row for each p.")] = None,
) -> None:
    """Estimate the density of states on this graph, and report the equilibrium."""
    common.check_chances(confidence=confidence)
    values = _values_of_p(p, beta)
    if values is None and (only or csv):
        flag = "--only" if only else "--csv"
        raise ValueError(f"{flag} needs -p or --beta, such as -p 0.7:0.8:0.01")
    if source.weighted:
        raise ValueError("--weighted does not apply to a density of states, which has one p")
    graph = source.build(seed if graph_seed is None else graph_seed)
    if graph.weights is not None:
        common.note("The weights are not used: in a density of states all edges have one p.")
    density = rc.density_of_states(
        seed,
        graph,
        q,
        **common.given(chains=chains, draws=draws, burn_in=burn_in),  # type: ignore[arg-type]
        p=values if only else None,
        out=out,
        progress=common.wants_progress(progress),
    )
    if values and csv is not None and common.speaks():
        density.along(values, confidence=confidence).to_dataframe().to_csv(csv)
    run = {"graph": source.description, "seed": seed, **common.machine(density.dataset.attrs)}
    report = common.Report(
        "" if as_json else f"{source.description}\n{density.summary(values, confidence)}",
        run | density.to_dict(values, confidence) if as_json else {},
        lambda: density.plot(
            values[0] if values and len(values) == 1 else None,
            title=f"{source.description}, q = {q:g}",
        ),
    )
    common.show(report, as_json, plot)


def _values_of_p(p: str | None, beta: str | None) -> list[float] | None:
    from .. import _checks

    if p is not None and beta is not None:
        raise ValueError("give either -p or --beta, not both")
    if beta is not None:
        couplings = _checks.real("beta", parse_values(beta, "beta", float), 0)
        return [-math.expm1(-coupling) for coupling in couplings]
    return None if p is None else _checks.real("p", parse_values(p, "p", float), 0, 1).tolist()


def _register(on_graph: Callable[..., None]) -> None:
    """Add the command for one kind of graph, which first checks the files that it will write."""

    @app.command(on_graph.__name__, help=on_graph.__doc__)
    @functools.wraps(on_graph)
    def run(out: Path | None, plot: Path | None, csv: Path | None, **options: object) -> None:
        graph_file = Path(str(options["path"])) if "path" in options else None
        grids.check_files(graph_file, out, plot, csv, is_grid=True)
        try:
            on_graph(out=out, plot=plot, csv=csv, **options)
        except KeyboardInterrupt as stopped:
            grids.report_interrupt(stopped, out)
            raise typer.Exit(130) from None


for _on_graph in on_each_graph(command):
    _register(_on_graph)
