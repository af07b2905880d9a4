"""Grids for every ensemble command: `-p 0.8,0.85 --height 6,8` runs each combination.

A command needs no code for this. Any that has `seed` and `out` is run once per point by `rc.scan`,
and its results are read back from the files that it writes.
"""

import contextlib
import copy
import inspect
import io
import json
import math
import re
import tempfile
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import rcjax as rc

from . import common

_AXES = ("p", "beta", "q", "lam", "n", "degree", "height", "side", "theta", "dynamics")
_TABULATED = ("mean_time", "mean_open_edges", "mean_clusters", "mean_largest_cluster")
# Commas that are more likely to be decimal or thousands marks than to separate a grid's values.
_ONE_NUMBER = r"(.*,)?\d+,0\d.*|0,\d+"
_ONE_NUMBER_FOR = {"n": r"\d,\d{3}|\d\d,[2-9]\d0", "lam": r"\d,\d\d+", "beta": r"\d,\d\d+"}


def allow_grids(app: typer.Typer) -> None:
    """Let every ensemble command below this one take comma-separated values."""
    for group in app.registered_groups:
        assert group.typer_instance is not None
        allow_grids(group.typer_instance)
    for entry in app.registered_commands:
        assert entry.callback is not None
        if {"seed", "out"} <= set(inspect.signature(entry.callback).parameters):
            entry.callback = _with_grids(entry.callback)


def _with_grids(command: Callable[..., Any]) -> Callable[..., None]:
    parameters = dict(inspect.signature(command, eval_str=True).parameters)
    listed = [name for name in parameters if name in _AXES]
    for name in listed:
        parameters[name] = parameters[name].replace(annotation=_as_list(parameters[name]))

    def gridded(**options: Any) -> None:
        for name in listed:
            if options[name] is not None and len(options[name]) == 1:
                options[name] = options[name][0]
        axes = {name: options[name] for name in listed if isinstance(options[name], list)}
        try:
            _scan(command, axes, options) if axes else command(**options)
        except KeyboardInterrupt as stopped:
            _report_interrupt(stopped, options["out"])
            raise typer.Exit(130) from None

    gridded.__name__, gridded.__doc__ = command.__name__, command.__doc__
    gridded.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    gridded.__annotations__ = {name: one.annotation for name, one in parameters.items()}
    return gridded


def _as_list(parameter: inspect.Parameter) -> Any:
    """Return the annotation of an option that takes a list of what this one takes."""
    annotation, option = typing.get_args(parameter.annotation)
    kind = (typing.get_args(annotation) or (annotation,))[0]

    def parse(text: Any) -> list[Any]:
        text = str(text)
        patterns = _ONE_NUMBER, _ONE_NUMBER_FOR.get(parameter.name, _ONE_NUMBER)
        if not text.endswith(",") and any(re.fullmatch(pattern, text) for pattern in patterns):
            raise typer.BadParameter(
                f"{text!r} is ambiguous: write one number without commas, as in 0.85 or 1000, or "
                "end a grid with a comma"
            )
        try:
            return [kind(part.strip()) for part in text.removesuffix(",").split(",")]
        except ValueError:
            wanted = "a whole number" if kind is int else "a number"
            raise typer.BadParameter(f"{text!r} is not {wanted}, or several with commas") from None

    option = copy.copy(option)
    option.parser, option.metavar = parse, f"<{kind.__name__},...>"
    return Annotated[Any, option]


def _report_interrupt(stopped: KeyboardInterrupt, out: Path | None) -> None:
    partial = getattr(stopped, "partial", None)
    if hasattr(partial, "summary"):
        common.note(partial.summary())  # type: ignore[union-attr]
    advice = f"the same command resumes from {out}" if out else "with --out a run can be resumed"
    common.note(f"rcjax: interrupted; {advice}")


def _scan(command: Callable[..., Any], axes: dict[str, list[Any]], options: dict[str, Any]) -> None:
    import xarray as xr

    from .. import _checks
    from ..ensemble import hosts

    for name in "p", "theta":
        _checks.real(name, axes.get(name, 0), 0, 1)
    if options.get("configurations") and options["out"] is None:
        raise ValueError("--configurations needs --out, the file to save them in")
    as_json, plot = options.get("as_json", False), options.get("plot")
    common.check_plot(plot, options["out"], options.get("path"))
    if options.get("graph_seed", 0) is None:  # points of one size share their random graph
        options["graph_seed"] = options["seed"]
    in_files = not options.get("rare")  # the rare-event estimator only prints
    if plot is not None and not in_files:
        raise ValueError("--plot does not apply to a grid of --rare estimates: use --json")
    reports: list[dict[str, Any]] = []

    def job(seed: int, out: Path | None = None, progress: bool = False, **point: Any) -> Any:
        place = {name: point[name] for name in axes}
        saved = out or (Path(scratch, f"{seed}.nc") if in_files else None)
        changes = {"seed": seed, "out": saved, "plot": None, "progress": progress and bool(out)}
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            command(**options | place | {k: v for k, v in changes.items() if k in options})
        if as_json:
            reports.append({**place, "seed": seed, "result": json.loads(printed.getvalue() or "0")})
        else:
            heading = ", ".join(f"{name} = {value}" for name, value in place.items())
            common.show(f"[{heading}, seed = {seed}]\n{printed.getvalue()}", {}, False)
        return xr.Dataset() if saved is None else hosts.on_first(lambda: rc.load(saved))

    with tempfile.TemporaryDirectory() as scratch:
        data = rc.scan(
            options["seed"],
            job,
            out=options["out"],
            progress=common.wants_progress(options.get("progress")),
            **{name: value for name, value in options.items() if name in _AXES},
        )
    reports.sort(key=lambda report: [axes[name].index(report[name]) for name in axes])
    names = [name for name in _TABULATED if name in data]
    common.show(_table(data, names) if names else "", {"axes": axes, "points": reports}, as_json)
    if plot is not None:
        common.save_plot(rc.plot.scan(data, names, _title(data, options)), plot)


def _title(data: Any, options: dict[str, Any]) -> str:
    fixed = [name for name in _AXES if name not in data.dims and options.get(name) is not None]
    return ", ".join(f"{name} = {options[name]}" for name in fixed)


def _table(data: Any, names: list[str]) -> str:
    """Return a line for each point, with its estimates."""
    import numpy as np

    from ..results.survival import Estimate

    axes = data["done"].dims
    rows = [[*axes, *(name.replace("_", " ") for name in names)]]
    for position in np.ndindex(data["done"].shape):
        point = data.isel(dict(zip(axes, position, strict=True)))
        rows.append([str(point[axis].item()) for axis in axes])
        for name in names:
            parts = [point[name + part].item() for part in ("", "_low", "_high", "_error")]
            censored = point["censored"].item() if "censored" in point else 0
            bound = f"≥ {math.floor(parts[1]):,} ({censored:,} censored)" if censored else ""
            rows[-1].append(bound or str(Estimate(*parts)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, "Brackets and bounds are at 95% confidence."])
