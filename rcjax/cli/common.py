"""Options and output that the commands share. Nothing here imports JAX, so help is immediate."""

import json
import math
import os
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

P = Annotated[float, typer.Option("-p", help="Edge parameter, in [0, 1].")]
Q = Annotated[float, typer.Option("-q", help="Cluster weight.")]
Degree = Annotated[int, typer.Option(help="Vertex degree Δ.")]
Seed = Annotated[int, typer.Option(help="Random seed.")]
GraphSeed = Annotated[
    int | None, typer.Option(help="Seed of a random graph or boundary.  [default: --seed]")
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


def new_app(summary: str) -> typer.Typer:
    """Return a group of commands with plain help text."""
    return typer.Typer(help=summary, add_completion=False, rich_markup_mode=None)


def given(**options: Any) -> dict[str, Any]:
    """Return the options that the user typed."""
    return {name: value for name, value in options.items() if value is not None}


def check_chances(**options: float) -> None:
    """Refuse, before any work is done, a level that is not strictly between 0 and 1."""
    for name, chance in options.items():
        if not 0 < chance < 1:
            raise ValueError(f"--{name} must lie in (0, 1), got {chance}")


def check_plot(plot: Path | None, *other_files: Path | None) -> None:
    """Refuse, before any work is done, an image that could not be written or would replace data."""
    if plot is None:
        return
    from matplotlib.backend_bases import FigureCanvasBase

    if any(other is not None and other.resolve() == plot.resolve() for other in other_files):
        raise ValueError(f"--plot would overwrite {plot}, which this command also uses")
    if plot.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"--plot needs an image name such as run.png, .pdf or .svg, got {plot}")
    if plot.is_dir() or not plot.parent.is_dir():
        raise OSError(f"cannot write {plot}: it is a folder, or its folder does not exist")
    if not os.access(plot if plot.exists() else plot.parent, os.W_OK):
        raise OSError(f"cannot write {plot}: permission denied")


def wants_progress(asked: bool | None) -> bool:
    """Tell whether to draw a progress bar: as asked, or else only on a terminal."""
    return sys.stderr.isatty() if asked is None else asked


def speaks() -> bool:
    """Tell whether this process prints and plots. Of a distributed run's, only the first does."""
    jax = sys.modules.get("jax")
    return jax is None or not jax.distributed.is_initialized() or jax.process_index() == 0


def save_plot(figure: Any, plot: Path) -> None:
    """Write the figure to its image file."""
    if speaks():
        figure.savefig(plot, dpi=150)


def show(text: str, data: dict[str, Any], as_json: bool) -> None:
    """Print the result for a person, or as strict JSON in which NaN and infinity are null."""
    if speaks():
        typer.echo(json.dumps(_plain(data), indent=2) if as_json else text)


def note(text: str) -> None:
    """Print a remark on standard error, so that standard output holds only the result."""
    if speaks():
        typer.echo(text, err=True)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
