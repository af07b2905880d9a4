"""Times rcjax, and prints Markdown tables. Run it on an idle machine; it needs Linux and g++.

Each case runs in a process of its own. RCJAX_BENCHMARK_GRAPH may name a graph file to include.
"""

import argparse
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

import complete_pairs
import coupling
import density
import ensembles
import escapes
import features
import figure
import mixing
import reading
import sampling
from case import scratch

GROUPS = {
    "headline": coupling.HEADLINE,
    "untuned": coupling.UNTUNED,
    "targets": features.TARGETS,
    "sizes": features.SIZES,
    "sampling": sampling.CASES,
    "reading": reading.CASES,
    "critical": coupling.CRITICAL,
    "more": coupling.MORE,
    "mixing": mixing.CASES,
    "escapes": escapes.CASES,
    "density": density.CASES,
    "complete-pairs": complete_pairs.CASES,
    "ensembles": ensembles.CASES,
}
RCJAX = [str(Path(sys.executable).with_name("rcjax"))]
README = "couple tree --degree 3 --height 10 -p 0.85 -q 3 --pairs 4096 --seed 0"


def time_calls(case):
    """Time the first call, and the median of up to five later ones that take about 2 s in all."""
    import jax

    call, seconds = case.prepare(), []
    while len(seconds) < 2 or (len(seconds) < 6 and sum(seconds[1:]) < 2):
        started = time.perf_counter()
        work = float(call())
        seconds.append(time.perf_counter() - started)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3
    return seconds[0], statistics.median(seconds[1:]), work, peak, jax.default_backend()


def wall(command, **variables):
    started = time.perf_counter()
    environment = os.environ | variables
    subprocess.run(command, env=environment, cwd=scratch().name, check=True, capture_output=True)
    return time.perf_counter() - started


def row(group, index, points):
    """Time a case, and add it to the points if it belongs in the figure."""
    case = GROUPS[group][index]
    child = [sys.executable, __file__, "--child", group, str(index)]
    first, later, work, peak, backend = json.loads(subprocess.check_output(child))
    rate = work / later
    baseline = case.baseline() if case.baseline else None
    ratio = baseline and rate / baseline
    if case.curve:
        points.append(figure.Point(*case.curve, rate, baseline))
    goal, reached = (case.target, ratio) if backend == "cpu" else (case.gpu_target, rate)
    return {
        "case": case.name,
        "first call, s": f"{first:.1f}",
        "later, s": f"{later:.2g}" if later < 10 else f"{later:.0f}",
        "peak MB": f"{peak:,.0f}",
        "work/s": f"{rate:.2e}".replace("e+0", "e").replace("e+", "e") if work > 1 else "",
        "ratio": f"{ratio:,.{1 if ratio < 100 else 0}f}" if ratio else "",
        "target": f"{goal:g}{' **missed**' if reached < goal else ''}" if goal else "",
        "command, s": f"{wall(RCJAX + case.command.split()):.1f}" if case.command else "",
    }


def timings(lines):
    """Turn a generator of (case, seconds, target) into one of a table's rows."""
    columns = "case", "seconds", "target"
    return lambda: (dict(zip(columns, line, strict=True)) for line in lines())


@timings
def start_up():
    def best(*command, **variables):
        return f"{min(wall(command, **variables) for _ in range(5)):.2f}"

    python = sys.executable, "-c"
    empty = {name: f"{scratch().name}/cache" for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    readme = [*RCJAX, *README.split(), "--plot", "run.png", "--out"]
    yield "import jax", best(*python, "import jax"), ""
    yield "import jax, rcjax", best(*python, "import jax, rcjax"), "1.3 × the above"
    yield "rcjax --help", best(*RCJAX, "--help"), ""
    libraries = best(*python, "import jax, numba, xarray")
    yield "import jax, numba, xarray", libraries, ""
    for command in README, "sample torus --side 16 --beta 0.88 -q 2":
        yield f"rcjax {command}", best(*RCJAX, *command.split()), f"{1.7 * float(libraries):.2f}"
    yield "the README's command, empty caches", f"{wall([*readme, 'first.nc'], **empty):.1f}", "20"
    yield "the README's command again", f"{wall([*readme, 'second.nc'], **empty):.1f}", "6"


@timings
def two_processes():
    """Time the same ensemble on one process with one core, and on two with a core each."""
    program = (
        "import jax, sys, time, rcjax as rc\n"
        "address, count, rank = sys.argv[1], *map(int, sys.argv[2:])\n"
        "if count > 1:\n"
        "    jax.distributed.initialize(address, count, rank, coordinator_bind_address=address)\n"
        "model = rc.RandomCluster(rc.graphs.tree(3, 10), 0.85, 3)\n"
        "for _ in range(2):\n"
        "    started = time.perf_counter()\n"
        "    rc.coupling_times(0, model, 65536)\n"
        "print(time.perf_counter() - started)"
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    cores, seconds = sorted(os.sched_getaffinity(0)), []
    for count in (1, 2):
        processes = [
            subprocess.Popen(
                [
                    "taskset",
                    "-c",
                    str(cores[rank]),
                    sys.executable,
                    "-c",
                    program,
                    address,
                    str(count),
                    str(rank),
                ],
                stdout=subprocess.PIPE,
            )
            for rank in range(count)
        ]
        seconds.append(max(float(each.communicate()[0].split()[-1]) for each in processes))
    yield "65,536 pairs, one process on one core", f"{seconds[0]:.2f}", ""
    yield "the same, two processes on a core each", f"{seconds[1]:.2f}", "the above ÷ 1.8"


def print_table(title, rows):
    if rows:
        columns = [name for name in rows[0] if any(row[name] for row in rows)]
        lines = [
            columns,
            ["---"] * len(columns),
            *([row[name] for name in columns] for row in rows),
        ]
        print(
            f"## {title}\n",
            *(f"| {' | '.join(line)} |" for line in lines),
            "",
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    others = {
        "start-up": start_up,
        "processes": two_processes,
        "intervals": mixing.intervals,
        "precision": density.precision,
        "coverage": density.coverage,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", default=[*GROUPS, *others], help="default: %(default)s"
    )
    parser.add_argument("--match", default="", help="run only cases whose name matches this")
    parser.add_argument("--figure", type=Path, help="draw the cost of an update into this file")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(time_calls(GROUPS[options.child[0]][int(options.child[1])])))
        sys.exit()
    points = []
    for group in options.groups:
        if group in others:
            rows = list(others[group]())
        else:
            chosen = [
                k for k, case in enumerate(GROUPS[group]) if re.search(options.match, case.name)
            ]
            rows = [row(group, k, points) for k in chosen]
        print_table(group, rows)
    if options.figure:
        figure.draw(points).savefig(options.figure, dpi=110)
