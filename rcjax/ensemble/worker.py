"""One process's share of a run: it hands slots to waiting replicas and paces the rounds."""

import time
from typing import Any

import jax
import numpy as np

from . import sizing
from .batch import EMPTY, Batch
from .job import Run
from .ledger import Ledger

_ROUND_SECONDS = 0.2
_LONGEST_ROUND_SECONDS = 0.8
_LEAST_PACE = 1 / 64
_RECOMPILE_SECONDS = 2.0
_PARKED_BYTES = 1 << 26  # for the states of replicas that have used up their budget


class Worker:
    """Runs the replicas whose index, modulo the number of processes, is this process's rank."""

    def __init__(
        self,
        run: Run,
        key: jax.Array,
        shapes: sizing.Shapes,
        ledger: Ledger,
        batch: int | None,
        saving: bool,
    ) -> None:
        self.run, self.key, self.shapes, self.ledger = run, key, shapes, ledger
        rank, processes = jax.process_index(), jax.process_count()
        self.waiting = (
            np.flatnonzero(ledger.unsettled(run.budget)[rank::processes]) * processes + rank
        )
        self.devices = _local_devices()
        share = -(-run.replicas // processes)
        size = sizing.choose(run, shapes, share, self.devices, batch)
        self.batch = Batch(run, key, shapes, size, self.devices)
        self.most_parked = saving * _PARKED_BYTES // max(sizing.nbytes(shapes.state), 1)
        self.pace = 1 / 16 if run.cost.stride else 1.0
        self.idle_seconds = 0.0

    @property
    def busy(self) -> np.ndarray:
        """The slots that hold a replica."""
        return np.flatnonzero(self.batch.replicas != EMPTY)

    @property
    def left(self) -> float:
        """The number of replicas still to run, less the part of their budget already spent."""
        spent = self.batch.elapsed[self.busy] / max(self.run.budget, 1)
        return len(self.waiting) + float((1 - spent).sum())

    def advance(self) -> None:
        """Fill the free slots and run one round."""
        if self.idle_seconds > _RECOMPILE_SECONDS:
            self._shrink()
        batch, ledger = self.batch, self.ledger
        slots = batch.free_slots()[: len(self.waiting)]
        if len(slots):
            batch.fill(slots, self.waiting[: len(slots)], ledger.parked)
            self.waiting = self.waiting[len(slots) :]

        started = time.perf_counter()
        report, drawn, scans = batch.advance(self.pace, len(self.waiting) > 0)
        seconds = time.perf_counter() - started
        self._set_pace(scans / seconds)
        if (
            4 * len(self.busy) <= len(batch.replicas)
            and batch.size.slots > 1
            and not len(self.waiting)
        ):
            self.idle_seconds += seconds

        settled = ledger.record(batch.replicas, report, drawn, self.run.budget)
        room = max(self.most_parked - len(ledger.parked), 0)
        exhausted = np.flatnonzero(settled & ~report.finished)[:room]
        if len(exhausted):
            ledger.parked |= batch.park(exhausted)
        batch.replicas[settled] = EMPTY

    def _set_pace(self, scans_per_second: float) -> None:
        # Steps lose efficiency when cut, so that is done only to keep interrupts prompt.
        pace = scans_per_second * _ROUND_SECONDS
        if pace < 1:
            pace = min(scans_per_second * _LONGEST_ROUND_SECONDS, 1) if self.run.cost.stride else 1
        self.pace = max(min(pace, 4 * self.pace), _LEAST_PACE)

    def _shrink(self) -> None:
        """Move the stragglers to a smaller batch, once idle slots have cost more than compiling."""
        busy = self.busy
        self.waiting = self.batch.replicas[busy]
        self.ledger.parked |= self.batch.park(busy)
        slots = 1 << ((len(busy) - 1) // len(self.devices)).bit_length()
        size = self.batch.size._replace(slots=slots)
        self.batch = Batch(self.run, self.key, self.shapes, size, self.devices)
        self.idle_seconds = 0.0


def _local_devices() -> list[Any]:
    chosen = jax.config.values["jax_default_device"]
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)
    return [chosen]
