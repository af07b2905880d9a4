"""Options and output that the commands share."""

import inspect
import json
import os
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, TypeVar

import jax
import typer

from .. import _formats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..results.grid import Outcome

T = TypeVar("T")

P = Annotated[float, typer.Option("-p", help="Edge parameter, in [0, 1].")]
OptionalP = Annotated[float | None, typer.Option("-p", help="Edge parameter, in [0, 1].")]
Beta = Annotated[float | None, typer.Option(help="Instead of -p: p = 1 − exp(−β).")]
Q = Annotated[float, typer.Option("-q", help="Cluster weight.")]
Degree = Annotated[int, typer.Option(help="Vertex degree Δ.")]
Seed = Annotated[int, typer.Option(help="Random seed.")]
GraphSeed = Annotated[
    int | None, typer.Option(help="Seed of a random graph or boundary.  [default: --seed]")
]
Pairs = Annotated[int, typer.Option(help="Number of independent pairs of chains.")]
Scan = Annotated[Literal["random", "systematic"], typer.Option(help="Order of the edges.")]
Every = Annotated[
    float | None,
    typer.Option(help="Sweeps between draws; for Glauber dynamics also a fraction.  [default: 1]"),
]
Engine = Annotated[
    Literal["auto", "compiled", "xla"], typer.Option(help="All give the same result.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Out = Annotated[
    Path | None,
    typer.Option(help="netCDF file to save to. Running again resumes or extends the run in it."),
]
Plot = Annotated[Path | None, typer.Option(help="Image file to draw the result in.")]
Progress = Annotated[
    bool | None,
    typer.Option("--progress/--no-progress", help="Draw a progress bar.  [default: on a terminal]"),
]


class Report(NamedTuple):
    """A result in each of the forms that a command can give it."""

    text: str
    data: Mapping[str, object]  # for JSON
    draw: Callable[[], "Figure"]
    outcome: "Outcome | None" = None  # what a grid keeps of one point


def new_app(summary: str) -> typer.Typer:
    """Return a group of commands with plain help text."""
    return typer.Typer(help=summary, add_completion=False, rich_markup_mode=None)


def with_options(
    function: Callable[..., T], options: Iterable[inspect.Parameter]
) -> Callable[..., T]:
    """Make Typer offer these options for a function that takes any keywords."""
    parameters = [option.replace(kind=option.KEYWORD_ONLY) for option in options]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    function.__annotations__ = {option.name: option.annotation for option in parameters}
    return function


def refuse_given(context: str, **options: object) -> None:
    """Refuse any of these options that the user typed, since it would be ignored."""
    typed = [name.replace("_", "-") for name, value in options.items() if value is not None]
    if typed:
        raise ValueError(f"--{typed[0]} does not apply to {context}: leave it out")


def given(**options: T | None) -> dict[str, T]:
    """Return the options that the user typed."""
    return {name: value for name, value in options.items() if value is not None}


def check_chances(**options: float) -> None:
    """Refuse, before any work is done, a level that is not strictly between 0 and 1."""
    for name, chance in options.items():
        if not 0 < chance < 1:
            raise ValueError(f"--{name} must lie in (0, 1), got {chance}")


def check_writable(flag: str, path: Path, *other_files: Path | None) -> None:
    """Refuse, before any work is done, a file that could not be written or would replace data."""
    if any(other is not None and other.resolve() == path.resolve() for other in other_files):
        raise ValueError(f"{flag} would overwrite {path}, which this command also uses")
    if path.is_dir() or not path.parent.is_dir():
        raise OSError(f"cannot write {path}: it is a folder, or its folder does not exist")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise OSError(f"cannot write {path}: permission denied")


def check_plot(plot: Path | None, *other_files: Path | None) -> None:
    """Refuse what `check_writable` does, and a name that is no image's."""
    if plot is None:
        return
    from matplotlib.backend_bases import FigureCanvasBase

    check_writable("--plot", plot, *other_files)
    if plot.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"--plot needs an image name such as run.png, .pdf or .svg, got {plot}")


def default_device() -> str:
    """Return the kind of device that computes whatever is not an ensemble's run."""
    return jax.default_backend()


def machine(attrs: Mapping[Hashable, object]) -> dict[str, str]:
    """Return the engine and device in a run's attributes, or else those that are the default."""
    from ..engines.engine import Engine as Engines

    return {
        "engine": str(attrs.get("engine", Engines.named("auto"))),
        "device": str(attrs.get("device") or default_device()),
    }


def wants_progress(asked: bool | None) -> bool:
    """Tell whether to draw a progress bar: as asked, or else only on a terminal."""
    return sys.stderr.isatty() if asked is None else asked


def speaks() -> bool:
    """Tell whether this process prints and plots. Of a distributed run's, only the first does."""
    return not jax.distributed.is_initialized() or jax.process_index() == 0


def show(report: Report, as_json: bool, plot: Path | None) -> None:
    """Print the report for a person or as strict JSON, and draw its figure if asked."""
    if speaks():
        typer.echo(json.dumps(_formats.plain(report.data), indent=2) if as_json else report.text)
        if plot is not None:
            report.draw().savefig(plot, dpi=150)


def note(text: str) -> None:
    """Print a remark on standard error, so that standard output holds only the result."""
    if speaks():
        typer.echo(text, err=True)
