"""The `rcjax` command."""

import atexit
import contextlib
import gc
import os
import platform
import sys
import warnings
from pathlib import Path
from typing import Annotated, NoReturn

import jax
import typer

import rcjax

from . import check, complete_pairs, couple, density, escape, mean_field, mixing, sample, tree
from .common import new_app

_OBJECTS_PER_COLLECTION = 100_000
_CACHE_LIMITS = {
    "jax_compilation_cache_max_size": 2**28,
    "jax_persistent_cache_min_compile_time_secs": 0,
}

app = new_app("The random-cluster and Potts models: coupling times, samples, trees and mean field.")
app.add_typer(couple.app, name="couple")
app.add_typer(mixing.app, name="mixing")
app.add_typer(sample.app, name="sample")
app.add_typer(density.app, name="density")
app.add_typer(escape.app, name="escape")
app.command("tree")(tree.command)
mean_field.app.add_typer(complete_pairs.app)
app.add_typer(mean_field.app, name="mean-field")
app.command("check")(check.command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"rcjax {rcjax.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    distributed: Annotated[
        bool,
        typer.Option(
            "--distributed",
            help="Share the work with the other processes of a Slurm or jax.distributed job.",
        ),
    ] = False,
) -> None:
    os.environ["MPLBACKEND"] = "agg"
    if distributed:
        _join_processes()
    else:
        _keep_compiled_code()


def _keep_compiled_code() -> None:
    """Turn on JAX's disk cache, unless the user has set it up or its folder cannot be written."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with contextlib.suppress(OSError, RuntimeError):
        # Machines that share a home folder may not share an instruction set.
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(home, "rcjax", platform.node())
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            for name, value in _CACHE_LIMITS.items():
                if name.upper() not in os.environ:
                    jax.config.update(name, value)
            warnings.filterwarnings("ignore", "Error .* persistent compilation cache")


def _join_processes() -> None:
    # JAX finds a cluster's own variables. These two let processes be started by hand.
    count, rank = (os.environ.get(f"JAX_{name}") for name in ("NUM_PROCESSES", "PROCESS_ID"))
    try:
        jax.distributed.initialize(
            num_processes=int(count) if count else None,
            process_id=int(rank) if rank else None,
            cluster_detection_method="deactivate" if count and rank else None,
        )
    except ValueError as error:
        raise ValueError(
            "--distributed needs Slurm or Open MPI, or else JAX_COORDINATOR_ADDRESS, "
            f"JAX_NUM_PROCESSES and JAX_PROCESS_ID: {error}"
        ) from None


def _fail(message: str, status: int) -> NoReturn:
    typer.echo("rcjax: " + " ".join(message.split()), err=True)
    sys.exit(status)


def main() -> None:
    """Run the command. An error ends it with one line and a non-zero status."""
    # Imports make millions of objects that live to the end, and collecting would walk them often.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    warnings.formatwarning = lambda message, *_, **__: f"rcjax: {message}\n"
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="rcjax", standalone_mode=False))
    except (ValueError, OSError, MemoryError) as error:
        _fail(str(error), 1)
    except Exception as error:
        if hasattr(error, "format_message"):  # Typer does not export its usage errors
            _fail(error.format_message(), 2)
        if isinstance(error, rcjax.BudgetExhausted):
            _fail(str(error), 1)
        raise
