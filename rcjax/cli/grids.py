"""What every ensemble command gains: its output, and grids such as `-p 0.8,0.85 --height 6:10:2`.

A command only returns a `Report`. For a grid, `rc.scan` calls it once for each point.
"""

import copy
import inspect
import itertools
import math
import typing
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rcjax as rc

from .. import _formats
from . import common
from .common import Report
from .values import Value, parse_values

if TYPE_CHECKING:
    import xarray as xr

    from ..results.grid import Outcome

Command = Callable[..., Report]
Csv = Annotated[Path | None, typer.Option(help="CSV file for a grid's table of estimates.")]

_AXES = (
    *("p", "beta", "q", "lam", "n", "degree", "mean_degree"),
    *("height", "side", "theta", "dynamics"),
)
_TABULATED = (
    "mixing_time",
    "mean_time",
    "mean_open_edges",
    "mean_clusters",
    "mean_largest_cluster",
)


def add_ensemble_commands(app: typer.Typer, commands: Iterable[Command]) -> None:
    """Register commands that take `seed`, `progress` and `out`."""
    for command in commands:
        app.command(command.__name__, help=command.__doc__)(_with_output_and_grids(command))


def _with_output_and_grids(command: Command) -> Callable[..., None]:
    def run(
        *,
        seed: int,
        out: Path | None,
        progress: bool | None,
        as_json: common.Json = False,
        plot: common.Plot = None,
        csv: Csv = None,
        **options: object,
    ) -> None:
        lists = {name: values for name, values in options.items() if isinstance(values, list)}
        axes = {name: lists[name] for name in own if len(lists.get(name, ())) > 1}
        options |= {name: values[0] for name, values in lists.items() if name not in axes}
        graph_file = options.get("path")
        check_files(Path(str(graph_file)) if graph_file else None, out, plot, csv, bool(axes))
        try:
            if axes:
                shown = common.wants_progress(progress)
                report = _scan(command, seed, axes, options, out, shown, as_json, csv)
            else:
                report = command(seed=seed, out=out, progress=progress, **options)
        except KeyboardInterrupt as stopped:
            report_interrupt(stopped, out)
            raise typer.Exit(130) from None
        common.show(report, as_json, plot)

    own = inspect.signature(command).parameters
    listed = [_taking_lists(option) if option.name in _AXES else option for option in own.values()]
    of_output = [inspect.signature(run).parameters[name] for name in ("as_json", "plot", "csv")]
    return common.with_options(run, [*listed, *of_output])


def _taking_lists(parameter: inspect.Parameter) -> inspect.Parameter:
    """Return an option that takes a list of what this one takes."""
    annotation, option = typing.get_args(parameter.annotation)
    kind, *_ = typing.get_args(annotation) or (annotation,)  # the int of int | None
    option = copy.copy(option)
    option.parser = lambda text: parse_values(str(text), parameter.name, kind)
    option.metavar = f"<{kind.__name__},...>"
    return parameter.replace(annotation=Annotated[object, option])


def check_files(
    graph_file: Path | None, out: Path | None, plot: Path | None, csv: Path | None, is_grid: bool
) -> None:
    """Refuse, before any work is done, outputs that could not be written or would lose data."""
    common.check_plot(plot, out, graph_file)
    if out is not None and out.suffix.lower() == ".csv" and not out.exists():
        raise ValueError(
            f"--out saves a run as netCDF, so name it {out.stem}.nc; --csv writes a grid's table"
        )
    if csv is not None:
        if not is_grid:
            raise ValueError("--csv needs a grid, such as -p 0.5,0.6: for one point use --json")
        common.check_writable("--csv", csv, out, plot, graph_file)
        if csv.suffix.lower() == ".nc":
            raise ValueError(f"--csv would write text to {csv}: use --out for netCDF")


def report_interrupt(stopped: KeyboardInterrupt, out: Path | None) -> None:
    """Show what an interrupted run has found, and how to go on."""
    if summary := getattr(getattr(stopped, "partial", None), "summary", None):
        common.note(summary())
    advice = f"the same command resumes from {out}" if out else "with --out a run can be resumed"
    common.note(f"rcjax: interrupted; {advice}")


def _scan(
    command: Command,
    seed: int,
    axes: Mapping[str, list[Value]],
    options: dict[str, object],
    out: Path | None,
    progress: bool,
    as_json: bool,
    csv: Path | None,
) -> Report:
    """Run the command at each point, print the points as they finish, and report the grid."""
    from .. import _checks

    for name in "p", "theta":
        _checks.real(name, axes.get(name, 0), 0, 1)
    if "graph_seed" in options and options["graph_seed"] is None:
        options = options | {"graph_seed": seed}  # points of one size share their random graph
    points: dict[tuple[object, ...], dict[str, object]] = {}

    def job(
        seed: int, out: Path | None = None, progress: bool = False, **point: object
    ) -> "Outcome":
        report = command(seed=seed, out=out, progress=progress, **options | point)
        place = {name: point[name] for name in axes}
        points[tuple(place.values())] = {**place, "seed": seed, "result": report.data}
        if common.speaks() and not as_json:
            typer.echo(f"[{_spelt(place)}, seed = {seed}]\n{report.text}\n")
        assert report.outcome is not None
        return report.outcome

    # The fixed values go to the scan too, since they enter the seeds.
    fixed = {name: options[name] for name in _AXES if name in options and name not in axes}
    data = rc.scan(seed, job, out=out, progress=progress, **fixed, **axes)  # type: ignore[arg-type]
    if csv is not None and common.speaks():
        _write_csv(data, csv)
    names = [name for name in _TABULATED if name in data]
    return Report(
        _table(data, names),
        {"axes": axes, "points": [points[place] for place in itertools.product(*axes.values())]},
        lambda: rc.plot.scan(data, names, _spelt(common.given(**fixed))),
    )


def _spelt(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def _write_csv(data: "xr.Dataset", path: Path) -> None:
    """Write a row for each point, with whatever has one value there."""
    axes = data["done"].dims
    scalars = data.drop_dims([dim for dim in data.dims if dim not in axes])
    scalars = scalars.drop_vars(["done", "point_id"], errors="ignore")
    scalars.to_dataframe(dim_order=axes).to_csv(path)


def _table(data: "xr.Dataset", names: list[str]) -> str:
    """Return a line for each point, with its estimates."""
    axes = list(map(str, data["done"].dims))
    rows = [[*axes, *(name.replace("_", " ") for name in names)]]
    for values in itertools.product(*(data[axis].values.tolist() for axis in axes)):
        point = data.sel(dict(zip(axes, values, strict=True)))
        rows.append([*map(str, values), *(_estimate(point, name) for name in names)])
    return f"{_formats.table(rows, '<')}\nBrackets and bounds are at 95% confidence."


def _estimate(point: "xr.Dataset", name: str) -> str:
    value, low, high, error = (
        point[name + part].item() for part in ("", "_low", "_high", "_error")
    )
    if name == "mixing_time":  # which has limits alone
        return f"[{low:,.0f}, {high:,.0f}]" if math.isfinite(high) else f"≥ {low:,.0f}"
    if "censored" in point and (censored := point["censored"].item()):
        return f"≥ {math.floor(low):,} ({censored:,} censored)"
    return str(rc.Estimate(value, low, high, error))
