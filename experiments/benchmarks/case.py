"""What a benchmark is made of, and the C++ yardstick that it is compared with."""

import functools
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Case(NamedTuple):
    """`prepare()` makes the input, and returns the call to time, which returns the work it did."""

    name: str
    prepare: Callable[[], Callable[[], Any]]
    baseline: Callable[[], float] | None = None  # work per second of the code to beat
    target: float | None = None  # the least ratio to it, on two cores
    gpu_target: float | None = None  # the least work per second on an H100
    command: str | None = None  # the same job, as arguments of `rcjax`
    curve: tuple[str, int] | None = None  # in the figure: the family of graphs, and the edges


@functools.cache
def scratch() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory()


@functools.cache
def _yardstick_program() -> Path:
    program, source = Path(scratch().name, "yardstick"), Path(__file__).with_name("yardstick.cpp")
    subprocess.run(["g++", "-O3", "-march=native", "-o", program, source], check=True)
    return program


def yardstick(*arguments: Any, edges: str = "") -> float:
    """Return the yardstick's work per second, from the first run that lasts half a second."""
    repeats = 1
    while True:
        command = [_yardstick_program(), *map(str, arguments), str(repeats)]
        done = subprocess.run(command, input=edges, capture_output=True, text=True, check=True)
        report = json.loads(done.stdout.replace("inf", "Infinity"))
        if report["seconds"] > 0.5:
            return next(rate for name, rate in report.items() if name.endswith("_per_s"))
        repeats = int(repeats * min(0.7 / max(report["seconds"], 1e-9), 100)) + 1
