"""The `rcjax` command."""

import os
import sys
import warnings
from typing import Annotated, NoReturn

import typer

import rcjax

from . import couple, mean_field, sample, tree
from .common import new_app, note

app = new_app("The random-cluster and Potts models: coupling times, samples, trees and mean field.")
app.add_typer(couple.app, name="couple")
app.add_typer(sample.app, name="sample")
app.command("tree")(tree.command)
app.add_typer(mean_field.app, name="mean-field")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"rcjax {rcjax.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    os.environ["MPLBACKEND"] = "agg"


def _fail(message: str, status: int) -> NoReturn:
    note("rcjax: " + " ".join(message.split()))
    sys.exit(status)


def main() -> None:
    """Run the command. An error ends it with one line and a non-zero status."""
    warnings.formatwarning = lambda message, *_, **__: f"rcjax: {message}\n"
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="rcjax", standalone_mode=False))
    except (ValueError, OSError, MemoryError) as error:
        _fail(str(error), 1)
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer does not export its usage errors
            raise
        _fail(error.format_message(), 2)
