"""How many replicas run at once, and whether a run fits in memory at all."""

import math
from typing import NamedTuple

import jax

from .._memory import free_memory, require_memory
from ..engines import cpu
from . import programs
from .job import Run
from .placement import Demands
from .programs import Round, Shapes, nbytes

# All running states must reach the disk well within the 30 s that a scheduler grants at least.
SAVED_BYTES_PER_SECOND = 1e8
_SAVE_SECONDS = 20
_COPIES_WHILE_SAVING = 3

_STEP_NANOSECONDS = 3e6  # of a whole batch on one core: long enough to hide the cost of a call
_SCAN_NANOSECONDS = 4e5
_ROUND_NANOSECONDS = 3e8  # an upper bound: a batch paces its rounds by the clock
_LEAST_STEP_NANOSECONDS = 5e3
_LEAST_BATCH_NANOSECONDS = 4e3  # for one step: less is not worth a thread
_BATCHES_PER_KEEPER = 8
_WAVES, _SHORTEST_STEP = 16, 1 / 32  # for steps that cannot be cut
_MOST_STEPS = 16
_DRAW_BYTES = 1 << 21
_PIECE_BYTES = 1 << 25
_HOST_BATCH_BYTES = 1 << 27
_HOST_SLOTS, _CARD_SLOTS = 1 << 12, 1 << 16
_BOOKS_BYTES = 32  # by replica, beside its row of the result


class Size(NamedTuple):
    """How a process's replicas are laid out.

    Each card or core runs a batch of its own, which spares them from waiting for each other.
    """

    batches: int
    slots: int  # in each batch
    round: Round
    piece: int  # the slots that are saved or restored at a time
    one_core: bool  # whether the batches alone keep all cores busy


def check_result_fits(run: Run, shapes: Shapes, saved: bool) -> None:
    """Refuse a run whose result the host cannot hold."""
    kept = {name: row for name, row in shapes.report.values.items() if name not in run.summed}
    drawn = run.draws * nbytes(shapes.draw) if shapes.draw else 0
    # A sum has 64 bits per entry, and so has each round's addition to it.
    sums = 16 * sum(math.prod(shapes.report.values[name].shape) for name in run.summed)
    copies = _COPIES_WHILE_SAVING if saved or jax.process_count() > 1 else 1
    what = f"the result for {run.replicas:,} {run.replica_dim}s"
    require_memory(what, copies * (run.replicas * (_BOOKS_BYTES + nbytes(kept) + drawn) + sums))


def slot_bytes(run: Run, shapes: Shapes) -> int:
    """Return the device's memory that is planned for one slot."""
    # A state may exist three times: before a step, after it, and being refilled.
    own = 3 * nbytes(shapes.state) + 2 * nbytes([shapes.given, shapes.report, shapes.draw])
    return own + run.cost.scratch_bytes


def parked_bytes(run: Run, shapes: Shapes) -> int:
    """Return the size of one replica in a checkpoint."""
    return programs.packed.eval_shape(run.job, shapes.state).size


def on_host(run: Run, shapes: Shapes, replicas: int, batch: int | None, saving: bool) -> Size:
    """Lay out a process's replicas on the host's cores."""
    nanoseconds = run.cost.nanoseconds
    at_once = _fitting(run, shapes, min(batch or replicas, replicas), free_memory(), batch)
    if saving:
        at_once = min(at_once, _savable(run, shapes))
    worthwhile = max(int(at_once * nanoseconds / _LEAST_BATCH_NANOSECONDS), 1)
    batches = min(cpu.CORES, at_once, worthwhile)
    cores = cpu.CORES // batches
    slots = math.ceil(at_once / batches)
    if batch is None:
        # One thread keeps the books of all batches, so more of them must take longer steps.
        wanted = cores * _STEP_NANOSECONDS * max(batches / _BATCHES_PER_KEEPER, 1) / nanoseconds
        if not run.cost.stride and not shapes.draw:
            # Idle slots cost as much as busy ones, so few should be left waiting for stragglers.
            wanted = min(max(replicas / batches / _WAVES, wanted * _SHORTEST_STEP), wanted)
        roomy = _HOST_BATCH_BYTES / slot_bytes(run, shapes)
        slots = max(int(min(slots, wanted, _HOST_SLOTS * cores, roomy)), 1)
        slots = _in_even_waves(shapes, math.ceil(replicas / batches), slots)
    step = slots * nanoseconds / cores + _LEAST_STEP_NANOSECONDS
    return _size(run, shapes, batches, slots, step, one_core=batches == cpu.CORES)


def on_cards(
    run: Run,
    shapes: Shapes,
    replicas: int,
    batch: int | None,
    saving: bool,
    cards: tuple[jax.Device, ...],
    demands: Demands,
) -> Size:
    """Lay out a process's replicas on its accelerators."""
    at_once = min(batch or replicas, replicas)
    # The host holds each slot's own input, and the states while they are saved or moved.
    held = 2 * nbytes(shapes.given) + _COPIES_WHILE_SAVING * parked_bytes(run, shapes)
    at_once = min(at_once, max(free_memory() // (2 * held), 1))
    if saving:
        at_once = min(at_once, _savable(run, shapes))
    batches = min(len(cards), at_once)
    slots = _fitting(run, shapes, at_once // batches, min(map(_free_on, cards)), batch)
    if at_once == replicas and slots == at_once // batches:
        slots = math.ceil(replicas / batches)  # or a few would need a wave of their own
    if batch is None:
        slots = _in_even_waves(shapes, math.ceil(replicas / batches), min(slots, _CARD_SLOTS))
    return _size(run, shapes, batches, slots, demands.on_card(slots), one_core=False)


def _free_on(card: jax.Device) -> int:
    memory = card.memory_stats()
    return memory["bytes_limit"] - memory["bytes_in_use"] if memory else free_memory()


def _fitting(run: Run, shapes: Shapes, slots: int, free: int, batch: int | None) -> int:
    """Return how many of the slots fit in half of the memory, or refuse a batch that was given."""
    per_slot, free = slot_bytes(run, shapes), free - nbytes(run.job)
    require_memory(f"one {run.replica_dim}", per_slot, free)
    if batch is None:
        return min(slots, max(free // (2 * per_slot), 1))
    require_memory(f"a batch of {batch:,}", slots * per_slot, free)
    return slots


def _savable(run: Run, shapes: Shapes) -> int:
    """Return the replicas that each process may have running, for all to be saved in time."""
    share = SAVED_BYTES_PER_SECOND * _SAVE_SECONDS / jax.process_count()
    return max(int(share / parked_bytes(run, shapes)), 1)


def _in_even_waves(shapes: Shapes, replicas: int, slots: int) -> int:
    """Chains that record draws all take equally long, so their waves should be equally full."""
    waves = math.ceil(replicas / slots)
    return math.ceil(replicas / waves) if shapes.draw else slots


def _size(
    run: Run, shapes: Shapes, batches: int, slots: int, step_nanoseconds: float, one_core: bool
) -> Size:
    steps = max(min(int(_SCAN_NANOSECONDS / step_nanoseconds), _MOST_STEPS), 1)
    scans = int(_ROUND_NANOSECONDS / (steps * step_nanoseconds)) + 1
    if shapes.draw:  # the host counts these steps out one by one
        steps, scans = 1, min(steps * scans, max(_DRAW_BYTES // (slots * nbytes(shapes.draw)), 1))
    piece = min(max(_PIECE_BYTES // nbytes(shapes.state), 1), slots)
    return Size(batches, slots, Round(steps, scans, run.summed), piece, one_core)
