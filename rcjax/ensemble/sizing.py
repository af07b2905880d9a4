"""How many replicas run at once, and whether a run fits in memory at all."""

import math
from typing import Any, NamedTuple

import jax
import psutil

from .. import _checks
from .._memory import require_memory
from ..engines.cpu import CORES
from .job import Draw, Report, Run

_STEP_NANOSECONDS = 3e6  # of a whole batch on one core: long enough to hide the cost of a call
_ROUND_NANOSECONDS = 3e8
_LEAST_NANOSECONDS = 4e4  # batches with shorter steps would mostly wait for Python's lock
_DRAW_BYTES = 1 << 21
_CPU_BATCH_BYTES = 1 << 27
_GPU_SLOTS = 1 << 16
_GPU_CORES = 100  # how many CPU cores a GPU is taken to be worth


class Shapes(NamedTuple):
    """The shapes and dtypes of one replica's state, report and draw."""

    state: Any
    report: Report
    draw: Draw | None


class Size(NamedTuple):
    """How a process's replicas are laid out.

    On a CPU each core runs a batch of its own, which spares the cores from waiting for each other.
    """

    batches: int
    slots: int  # in each batch, on each device
    steps: int  # in one compiled scan
    scans: int  # in one round, at most
    one_core: bool  # whether the batches alone keep all cores busy


def nbytes(tree: Any) -> int:
    """Return the memory that a pytree of arrays or shapes takes."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


@jax.jit
def _trace(job: Any, key: jax.Array, given: Any) -> Shapes:
    state, draw = job.step(key, job.start(key, given), jax.numpy.int64(0))
    return Shapes(state, job.report(state), draw)


def shapes_of(run: Run, key: jax.Array, given: Any) -> Shapes:
    """Trace one step without allocating anything. This also compiles the job's kernels."""
    return _trace.eval_shape(run.job, key, given)


def check_result_fits(run: Run, shapes: Shapes, saved: bool) -> None:
    """Refuse a run whose result the host cannot hold."""
    kept = {name: row for name, row in shapes.report.values.items() if name not in run.summed}
    row = 32 + nbytes(kept) + (run.draws * nbytes(shapes.draw.values) if shapes.draw else 0)
    copies = 3 if saved or jax.process_count() > 1 else 1
    what = f"the result for {run.replicas:,} {run.replica_dim}s"
    # A sum has 64 bits per entry, and so has each round's addition to it.
    sums = 16 * sum(math.prod(shapes.report.values[name].shape) for name in run.summed)
    require_memory(what, copies * (run.replicas * row + sums))


def choose(run: Run, shapes: Shapes, replicas: int, devices: list[Any], batch: int | None) -> Size:
    """Size the batch of one device, given how many replicas this process has to run."""
    on_cpu = devices[0].platform == "cpu"
    statistics = devices[0].memory_stats()
    if on_cpu or not statistics:
        free = psutil.virtual_memory().available // len(devices)
    else:
        free = statistics["bytes_limit"] - statistics["bytes_in_use"]
    # A slot's state may exist three times: running, being refilled, and being saved.
    per_slot = 3 * nbytes(shapes.state) + nbytes(shapes[1:]) + run.cost.scratch_bytes
    free -= nbytes(run.job)
    require_memory(f"one {run.replica_dim}", per_slot, free)

    if batch is not None:
        replicas = min(_checks.integer("batch", batch, 1), replicas)
        require_memory(f"a batch of {batch:,}", -(-replicas // len(devices)) * per_slot, free)
    most = replicas if batch else max(free // (2 * per_slot), 1)  # on each device
    worthwhile = max(int(replicas * run.cost.nanoseconds / _LEAST_NANOSECONDS), 1)
    batches = min(CORES, replicas, most, worthwhile) if on_cpu and len(devices) == 1 else 1
    cores = max(CORES // (batches * len(devices)), 1) if on_cpu else _GPU_CORES
    slots = share = -(-replicas // (batches * len(devices)))
    if batch is None:
        # One thread keeps the books of all batches, so more of them must take longer steps.
        wanted = cores * _STEP_NANOSECONDS * max(batches / 8, 1) / run.cost.nanoseconds
        if not run.cost.stride and not shapes.draw:
            # Idle slots cost as much as busy ones, so few should be left waiting for stragglers.
            wanted = min(max(share / 16, wanted / 32), wanted)
        limit = min(wanted, 4096 * cores, _CPU_BATCH_BYTES / per_slot) if on_cpu else _GPU_SLOTS
        slots = max(min(int(limit), most // batches, share), 1)
        if shapes.draw:  # such chains all take equally long, so their waves should be equally full
            slots = -(-share // -(-share // slots))

    step = slots * run.cost.nanoseconds / cores + 5e3
    room = max(_DRAW_BYTES // (slots * nbytes(shapes.draw)), 1) if shapes.draw else 1 << 30
    steps = max(min(int(_STEP_NANOSECONDS / 8 / step), 16, room), 1)
    scans = min(room // steps, int(_ROUND_NANOSECONDS / (steps * step)) + 1)
    return Size(batches, slots, steps, scans, on_cpu and batches == CORES)
