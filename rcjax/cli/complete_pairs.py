"""`rcjax mean-field couple`: coupling times of FK Glauber dynamics on the complete graph."""

from typing import Annotated

import typer

import rcjax as rc

from . import common
from .couple import mixing_verdict
from .grids import add_ensemble_commands
from .mean_field import Lam, N

app = typer.Typer()


def couple(
    n: N,
    lam: Lam,
    q: common.Q,
    pairs: common.Pairs = 100,
    max_steps: Annotated[
        int | None,
        typer.Option(
            help="Updates after which a pair is censored.  "
            "[default: 100 m (1 + log m) for m = n (n − 1) / 2, at least 100,000]"
        ),
    ] = None,
    epsilon: Annotated[
        float, typer.Option(help="Distance from equilibrium in the bound on the mixing time.")
    ] = 0.25,
    confidence: Annotated[float, typer.Option(help="Level of intervals and of the bound.")] = 0.95,
    seed: common.Seed = 0,
    progress: common.Progress = None,
    out: common.Out = None,
) -> common.Report:
    """Count the updates until the all-open and all-closed FK Glauber chains meet."""
    common.check_chances(epsilon=epsilon, confidence=confidence)
    result = rc.mean_field.coupling_times(
        seed, n, lam, q, pairs, max_steps, out=out, progress=common.wants_progress(progress)
    )
    verdict, mixing = mixing_verdict(result, epsilon, confidence)
    title = f"FK Glauber pairs on the complete graph: n = {n:,}, λ = {lam:.8g}, q = {q:g}"
    return common.Report(
        f"{result.summary(confidence)}\n{verdict}",
        result.to_dict(confidence) | {"mixing_time": mixing},
        lambda: result.plot(confidence, title=title),
        result,
    )


add_ensemble_commands(app, [couple])
