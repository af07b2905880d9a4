"""`rcjax mean-field`: theory, samples and escape times on the complete graph."""

import math
from typing import Annotated, Any

import typer

import rcjax as rc

from . import common

app = common.new_app("The complete graph with p = lam / n: theory, samples and escape times.")

N = Annotated[int, typer.Option("-n", "--n", help="Number of vertices.")]
Lam = Annotated[float, typer.Option(help="λ = n p.")]
Dynamics = Annotated[
    str, typer.Option(help="swendsen-wang, chayes-machta, potts-glauber or glauber.")
]
Active = Annotated[int, typer.Option(help="Active colours of chayes-machta.")]

_LABELS = {
    "lambda_s": "λ_s: the ordered phase appears",
    "lambda_c": "λ_c: equal free energies",
    "lambda_S": "λ_S: the disordered phase ends",
    "giant_fraction": "Θ_r: ordered giant fraction",
    "theta_star": "Θ*: unstable giant fraction",
    "theta_min": "Θ_min: f is 0 up to here",
    "a_lambda": "a_λ: ordered largest class",
    "disordered_barrier": "barrier from disordered",
    "ordered_barrier": "barrier from ordered",
}


@app.command()
def theory(
    q: common.Q,
    lam: Annotated[float | None, typer.Option(help="λ = n p.  [default: λ_c]")] = None,
    plot: common.Plot = None,
    as_json: common.Json = False,
) -> None:
    """Thresholds, fixed points and free-energy barriers as n → ∞."""
    common.check_plot(plot)
    mean_field = rc.mean_field
    found = {name: getattr(mean_field, name)(q) for name in ("lambda_s", "lambda_c", "lambda_S")}
    lam = float(found["lambda_c"]) if lam is None else lam
    found["giant_fraction"] = mean_field.giant_fraction(lam, q)
    found["theta_star"] = mean_field.theta_star(lam, q)
    if q > 1 and lam > 0:
        found["theta_min"] = mean_field.theta_min(lam, q)
    if q >= 1:
        found["a_lambda"] = mean_field.a_lambda(lam, q)
        for phase in "disordered", "ordered":
            found[f"{phase}_barrier"] = mean_field.barrier(lam, q, phase)
    values = {name: float(found.get(name, math.nan)) for name in _LABELS}
    phases = {"disordered": lam < q or not values["giant_fraction"]}
    phases["ordered"] = values["giant_fraction"] > 0
    present = [phase for phase, exists in phases.items() if exists]
    lines = [f"lam = {lam:.12g}, q = {q:.12g}: {' and '.join(present)}"]
    for name, value in values.items():
        lines.append(f"  {_LABELS[name]:32}{'none' if math.isnan(value) else f'{value:.12g}'}")
    figure = None if plot is None else mean_field.plot_landscape(lam, q)
    common.show("\n".join(lines), {"lam": lam, "q": q, "phases": present} | values, as_json)
    if plot is not None:
        common.save_plot(figure, plot)


@app.command()
def sample(
    n: N,
    lam: Lam,
    q: common.Q,
    dynamics: Dynamics = "swendsen-wang",
    chains: Annotated[int, typer.Option(help="Independent chains.")] = 8,
    draws: Annotated[int, typer.Option(help="Sweeps to record in each chain.")] = 1000,
    burn_in: Annotated[
        int | None,
        typer.Option(help="Sweeps to discard.  [default: 200, more for chayes-machta]"),
    ] = None,
    start: Annotated[str, typer.Option(help="disordered, ordered, or both in turn.")] = "both",
    cutoff: Annotated[int, typer.Option(help="M: large_vertices counts clusters above it.")] = 10,
    active: Active = 1,
    seed: common.Seed = 0,
    progress: common.Progress = None,
    as_json: common.Json = False,
    out: common.Out = None,
    plot: common.Plot = None,
) -> None:
    """Run chains, and estimate the means of their observables."""
    common.check_plot(plot, out)
    dataset = rc.mean_field.sample(
        *(seed, n, lam, q, dynamics, chains, draws, burn_in),
        start=start,
        cutoff=cutoff,
        active=active,
        out=out,
        progress=common.wants_progress(progress),
    )
    names = ("n", "lam", "q", "dynamics", "burn_in", "cutoff", "seed")
    data = {name: dataset.attrs[name] for name in names} | {"chains": chains, "draws": draws}
    title = "{dynamics} at n = {n:,}, lam = {lam:.8g}, q = {q:g}\n".format_map(data)
    title += "{chains:,} × {draws:,} draws after {burn_in:,} sweeps".format_map(data)
    estimates = rc.summarize(dataset)
    common.show(f"{title}\n\n{estimates}", data | {"estimates": estimates.to_dict()}, as_json)
    if plot is not None:
        common.save_plot(rc.plot.traces(dataset, title=title), plot)


@app.command()
def escape(
    n: N,
    lam: Lam,
    q: common.Q,
    dynamics: Dynamics = "swendsen-wang",
    start: Annotated[str, typer.Option(help="Phase to leave: disordered or ordered.")] = (
        "disordered"
    ),
    chains: Annotated[int | None, typer.Option(help="Independent chains.  [default: 100]")] = None,
    max_steps: Annotated[
        int | None,
        typer.Option(help="Steps or sweeps until censoring.  [default: 1e8 / n, at least 1000]"),
    ] = None,
    target: Annotated[
        int | None,
        typer.Option(help="Largest class or cluster to reach.  [default: the other phase's]"),
    ] = None,
    active: Annotated[
        int | None, typer.Option(help="Active colours of chayes-machta.  [default: 1]")
    ] = None,
    rare: Annotated[
        bool, typer.Option("--rare", help="Use the rare-event estimator, for swendsen-wang.")
    ] = False,
    samples: Annotated[
        int | None, typer.Option(help="States that --rare shoots from.  [default: 20,000]")
    ] = None,
    confidence: Annotated[float, typer.Option(help="Level of the intervals.")] = 0.95,
    seed: common.Seed = 0,
    progress: common.Progress = None,
    as_json: common.Json = False,
    out: common.Out = None,
    plot: common.Plot = None,
) -> None:
    """Measure the time from one metastable phase to the other."""
    common.check_chances(confidence=confidence)
    common.check_plot(plot, out)
    direct = common.given(chains=chains, max_steps=max_steps, target=target, active=active, out=out)
    shown = common.wants_progress(progress)
    result: Any
    if rare:
        if dynamics != "swendsen-wang":
            raise ValueError(f"--rare needs --dynamics swendsen-wang, got {dynamics!r}")
        for name in direct:
            raise ValueError(f"--{name.replace('_', '-')} does not apply to --rare: leave it out")
        whole: Any = q  # the estimator refuses a q that is not whole
        result = rc.mean_field.rare_escape_time(
            seed, n, lam, whole, start, progress=shown, **common.given(samples=samples)
        )
    elif samples is not None:
        raise ValueError("--samples applies only to --rare: use --chains")
    else:
        result = rc.mean_field.escape_times(
            seed, n, lam, q, dynamics, start=start, progress=shown, **direct
        )
    common.show(result.summary(confidence), result.to_dict(confidence), as_json)
    title = f"Escape from the {start} phase: {dynamics}, n = {n:,}, λ = {lam:.8g}, q = {q:g}"
    if plot is not None and rare:
        value, low, high = result.mean(confidence)[:3]
        title += f"\nmean {value:.3g} steps, {100 * confidence:g}% interval [{low:.3g}, {high:.3g}]"
        common.save_plot(rc.mean_field.plot_landscape(lam, q, title=title), plot)
    elif plot is not None:
        common.save_plot(result.plot(confidence, title=title), plot)
