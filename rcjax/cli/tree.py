"""`rcjax tree`: the recursion at one choice of p, q and degree."""

from typing import Annotated, Any

import typer

import rcjax as rc

from .common import Degree, Json, P, Plot, Q, check_plot, save_plot, show

Check = Annotated[
    bool,
    typer.Option("--check", help="Compare autodiff with closed forms and finite differences."),
]


def command(
    p: P, q: Q, degree: Degree = 3, check: Check = False, plot: Plot = None, as_json: Json = False
) -> None:
    """Thresholds, fixed points and decay rate of the tree recursion."""
    check_plot(plot)
    data = _solve(p, q, degree)
    text = _describe(data)
    if check:
        data["check"] = rc.tree.compare_derivatives(p, q, degree)
        text += f"\n\n{data['check']}"
    show(text, data, as_json)
    if plot is not None:
        save_plot(rc.tree.plot_recursion(p, q, degree), plot)


def _solve(p: float, q: float, degree: int) -> dict[str, Any]:
    import jax

    tree = rc.tree
    points = jax.device_get(tree.fixed_points(p, q, degree))
    data: dict[str, Any] = {"p": p, "q": q, "degree": degree}
    data["regime"] = tree.REGIMES[tree.regime(p, q, degree)]
    data |= {name: float(getattr(tree, name)(q, degree)) for name in ("p_u", "p_c", "p_s")}
    data["fixed_points"] = [
        {"y": y, "log_y": log_y, "slope": slope, "stable": stable}
        for y, log_y, slope, stable, exists in zip(*points, strict=True)
        if exists
    ]
    quantities = {
        "y_star": tree.fixed_point,
        "log_y_star": tree.log_fixed_point,
        "beta_star": tree.decay_rate,
        "root_connection": tree.root_connection,
    }

    def together(*arguments: jax.Array) -> jax.Array:  # one compilation serves them all
        return jax.numpy.stack([function(*arguments) for function in quantities.values()])

    table = jax.device_get(tree.sensitivities(p, q, degree, of=together))
    for name, *values in zip(quantities, *table, strict=True):
        data |= zip((name, f"d{name}_dp", f"d{name}_dq"), values, strict=True)
    return data


def _describe(data: dict[str, Any]) -> str:
    def row(label: str, *cells: Any) -> str:
        texts = (cell if isinstance(cell, str) else f"{cell + 0:.12g}" for cell in cells)
        return f"{label:16}" + "".join(f"{text:>20}" for text in texts)

    labels = {"y*": "y_star", "log y*": "log_y_star", "β*": "beta_star"}
    labels["root connection"] = "root_connection"
    lines = [
        "p = {p}, q = {q:.15g}, degree {degree}: {regime}".format(**data),
        "p_u = {p_u:.12g}, p_c = {p_c:.12g}, p_s = {p_s:.12g}".format(**data),
        "",
        row("fixed points", "y", "log y", "g′(y)"),
        *(
            row("  stable" if at["stable"] else "  unstable", at["y"], at["log_y"], at["slope"])
            for at in data["fixed_points"]
        ),
        "",
        row("", "value", "d/dp", "d/dq"),
        *(
            row(label, data[name], data[f"d{name}_dp"], data[f"d{name}_dq"])
            for label, name in labels.items()
        ),
    ]
    return "\n".join(lines)
