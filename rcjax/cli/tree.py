"""`rcjax tree`: the recursion at one choice of p, q and degree."""

from typing import Annotated

import jax
import jax.numpy as jnp
import typer

import rcjax as rc

from .. import _formats
from .common import Degree, Json, P, Plot, Q, Report, check_plot, default_device, show

Check = Annotated[
    bool,
    typer.Option("--check", help="Compare autodiff with closed forms and finite differences."),
]

# By their names in JSON: the label in the table, and the function of `rc.tree`.
_QUANTITIES = {
    "y_star": ("y*", "fixed_point"),
    "log_y_star": ("log y*", "log_fixed_point"),
    "beta_star": ("β*", "decay_rate"),
    "root_connection": ("root connection", "root_connection"),
}


def command(
    p: P, q: Q, degree: Degree = 3, check: Check = False, plot: Plot = None, as_json: Json = False
) -> None:
    """Thresholds, fixed points and decay rate of the tree recursion."""
    check_plot(plot)
    tree, device = rc.tree, default_device()
    regime = tree.REGIMES[tree.regime(p, q, degree)]
    thresholds = {name: float(getattr(tree, name)(q, degree)) for name in ("p_u", "p_c", "p_s")}
    data: dict[str, object] = {"p": p, "q": q, "degree": degree, "regime": regime, **thresholds}

    points: list[dict[str, float]] = []
    data["fixed_points"] = points
    rows = [["fixed points", "y", "log y", "g′(y)"]]
    found = jax.device_get(tree.fixed_points(p, q, degree))
    for y, log_y, slope, stable, exists in zip(*found, strict=True):
        if exists:
            points.append({"y": y, "log_y": log_y, "slope": slope, "stable": stable})
            rows.append(_row("  stable" if stable else "  unstable", y, log_y, slope))

    rows += [[], ["", "value", "d/dp", "d/dq"]]
    sensitivities = jax.device_get(tree.sensitivities(p, q, degree, of=_all_quantities))
    for name, value, in_p, in_q in zip(_QUANTITIES, *sensitivities, strict=True):
        data |= {name: value, f"d{name}_dp": in_p, f"d{name}_dq": in_q}
        rows.append(_row(_QUANTITIES[name][0], value, in_p, in_q))

    heading = f"p = {p}, q = {q:.15g}, degree {degree}: {regime}\n"
    heading += ", ".join(f"{name} = {value:.12g}" for name, value in thresholds.items())
    parts = [heading, _formats.table(rows)]
    if check:
        data["check"] = tree.compare_derivatives(p, q, degree)
        parts.append(str(data["check"]))
    text = "\n\n".join(parts) + f"\nComputed on {device}."
    data["device"] = device
    show(Report(text, data, lambda: rc.plot.tree_recursion(p, q, degree)), as_json, plot)


def _all_quantities(*arguments: jax.Array) -> jax.Array:
    """Stack the quantities, so that one compilation serves them all."""
    return jnp.stack([getattr(rc.tree, name)(*arguments) for _, name in _QUANTITIES.values()])


def _row(label: str, *numbers: float) -> list[str]:
    return [label, *(f"{number:z.12g}" for number in numbers)]
