"""`rcjax mean-field`: theory, samples and escape times on the complete graph."""

import math
from typing import Annotated, Literal

import typer

import rcjax as rc

from .. import _formats
from ..dynamics.registry import ON_COMPLETE_GRAPH
from . import common
from .escape import Chains, Confidence, OptionalActive, Rare, Start, report_of
from .grids import add_ensemble_commands

app = common.new_app("The complete graph with p = lam / n: theory, samples, escapes and pairs.")

N = Annotated[int, typer.Option("-n", "--n", help="Number of vertices.")]
Lam = Annotated[float, typer.Option(help="λ = n p.")]
Dynamics = Annotated[str, typer.Option(help=f"One of {', '.join(ON_COMPLETE_GRAPH)}.")]
Active = Annotated[int, typer.Option(help="Active colours of chayes-machta.")]

_RARE_SAMPLES = 20_000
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
    rows = [
        (_LABELS[name], "none" if math.isnan(value) else f"{value:.12g}")
        for name, value in values.items()
    ]
    device = common.default_device()
    title = f"lam = {lam:.12g}, q = {q:.12g}: {' and '.join(present)}"
    report = common.Report(
        f"{title}\n{_formats.table(rows, '<', indent=2)}\nComputed on {device}.",
        {"lam": lam, "q": q, "phases": present, **values, "device": device},
        lambda: rc.plot.mean_field_landscape(lam, q),
    )
    common.show(report, as_json, plot)


def sample(
    n: N,
    lam: Lam,
    q: common.Q,
    dynamics: Dynamics = "swendsen-wang",
    chains: Annotated[int, typer.Option(help="Independent chains.")] = 8,
    draws: Annotated[int, typer.Option(help="Draws to record in each chain.")] = 1000,
    burn_in: Annotated[
        int | None,
        typer.Option(help="Sweeps to discard.  [default: 200, more for chayes-machta]"),
    ] = None,
    every: common.Every = None,
    start: Annotated[
        Literal["disordered", "ordered", "both"], typer.Option(help="both takes them in turn.")
    ] = "both",
    cutoff: Annotated[int, typer.Option(help="M: large_vertices counts clusters above it.")] = 10,
    active: Active = 1,
    seed: common.Seed = 0,
    progress: common.Progress = None,
    out: common.Out = None,
) -> common.Report:
    """Run chains, and estimate the means of their observables."""
    dataset = rc.mean_field.sample(
        seed,
        n,
        lam,
        q,
        dynamics,
        chains,
        draws,
        burn_in,
        every=1 if every is None else every,
        start=start,
        cutoff=cutoff,
        active=active,
        out=out,
        progress=common.wants_progress(progress),
    )
    names = ("n", "lam", "q", "dynamics", "burn_in", "cutoff", "seed")
    data = {name: dataset.attrs[name] for name in names} | {"chains": chains, "draws": draws}
    data |= common.given(every=dataset.attrs.get("every"))
    title = "{dynamics} at n = {n:,}, lam = {lam:.8g}, q = {q:g}\n".format_map(data)
    title += "{chains:,} × {draws:,} draws after {burn_in:,} sweeps".format_map(data)
    estimates, machine = rc.summarize(dataset), common.machine(dataset.attrs)
    return common.Report(
        f"{title}, {machine['engine']} engine\n\n{estimates}",
        data | machine | {"estimates": estimates.to_dict()},
        lambda: rc.plot.traces(dataset, title=title),
        dataset,
    )


def escape(
    n: N,
    lam: Lam,
    q: common.Q,
    dynamics: Dynamics = "swendsen-wang",
    start: Start = "disordered",
    chains: Chains = None,
    max_steps: Annotated[
        int | None,
        typer.Option(help="Steps or sweeps until censoring.  [default: 1e8 / n, at least 1000]"),
    ] = None,
    target: Annotated[
        int | None,
        typer.Option(help="Largest class or cluster to reach.  [default: the other phase's]"),
    ] = None,
    active: OptionalActive = None,
    rare: Rare = False,
    samples: Annotated[
        int | None,
        typer.Option(help=f"States that --rare shoots from.  [default: {_RARE_SAMPLES:,}]"),
    ] = None,
    confidence: Confidence = 0.95,
    seed: common.Seed = 0,
    progress: common.Progress = None,
    out: common.Out = None,
) -> common.Report:
    """Measure the time from one metastable phase to the other."""
    common.check_chances(confidence=confidence)
    shown = common.wants_progress(progress)
    title = f"Escape from the {start} phase: {dynamics}, n = {n:,}, λ = {lam:.8g}, q = {q:g}"
    if rare:
        common.refuse_given("--rare", chains=chains, max_steps=max_steps, target=target)
        estimate = rc.mean_field.rare_escape_time(
            seed,
            n,
            lam,
            q,
            start,
            _RARE_SAMPLES if samples is None else samples,
            dynamics=dynamics,
            active=active,
            out=out,
            progress=shown,
        )
        return report_of(estimate, title, confidence)
    if samples is not None:
        raise ValueError("--samples applies only to --rare: use --chains")
    counts = common.given(chains=chains, max_steps=max_steps, target=target, active=active)
    times = rc.mean_field.escape_times(
        seed, n, lam, q, dynamics, start=start, engine="auto", out=out, progress=shown, **counts
    )
    return report_of(times, title, confidence)


add_ensemble_commands(app, [sample, escape])
