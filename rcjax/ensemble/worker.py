"""One process's share of a run: it hands slots to waiting replicas and keeps the batches going."""

import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

import jax
import numpy as np

from ..engines import cpu
from . import sizing
from .batch import EMPTY, Batch
from .job import Run
from .ledger import Ledger

_RECOMPILE_SECONDS = 2.0
_SUPPLY_SECONDS = 0.5  # a user's function may be slow, and signals and checkpoints wait for it
_PARKED_BYTES = 1 << 26  # for the states of replicas that have used up their budget


class Worker:
    """Runs the replicas whose index, modulo the number of processes, is this process's rank.

    Each batch's round runs in a thread. All else happens in the caller's, between those rounds.
    """

    def __init__(
        self,
        run: Run,
        key: jax.Array,
        shapes: sizing.Shapes,
        ledger: Ledger,
        batch: int | None,
        saving: bool,
    ) -> None:
        self.run, self.shapes, self.ledger = run, shapes, ledger
        rank, processes = jax.process_index(), jax.process_count()
        own = np.flatnonzero(ledger.unsettled(run.budget)[rank::processes])
        self.waiting = own * processes + rank
        devices = _local_devices()
        size = sizing.choose(run, shapes, -(-run.replicas // processes), devices, batch)
        self.batches = [Batch(run, key, shapes, size, devices) for _ in range(size.batches)]
        self.most_parked = saving * _PARKED_BYTES // max(sizing.nbytes(shapes.state), 1)
        self.threads = ThreadPoolExecutor(size.batches, "rcjax-batch")
        self.running: dict[Future, Batch] = {}
        self.compiled = False

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *error: Any) -> None:
        self.threads.shutdown()
        cpu.share_cores(1)

    @property
    def working(self) -> bool:
        """Whether any replica is waiting or running."""
        return len(self.waiting) > 0 or any(len(batch.busy) for batch in self.batches)

    @property
    def left(self) -> float:
        """The number of replicas still to run, less the part of their budget already spent."""
        spent = np.concatenate([batch.elapsed[batch.busy] for batch in self.batches])
        return len(self.waiting) + float((1 - spent / self.run.budget).sum())

    def advance(self) -> None:
        """Start a round in every idle batch that has work, and record the first to end."""
        idle = [batch for batch in self.batches if batch not in self.running.values()]
        deadline = time.monotonic() + _SUPPLY_SECONDS
        for batch in idle:
            if batch.wasted_seconds > _RECOMPILE_SECONDS and len(batch.busy):
                batch.shrink()
            slots = batch.supply(batch.free_slots()[: len(self.waiting)], self.waiting, deadline)
            if len(slots):
                batch.fill(slots, self.waiting[: len(slots)], self.ledger.parked)
                self.waiting = self.waiting[len(slots) :]
        ready = [batch for batch in idle if len(batch.busy)]
        if not self.compiled:  # or every thread would compile the same program
            ready, self.compiled = ready[:1], True
        cpu.share_cores(len(self.running) + len(ready))
        for batch in ready:
            self.running[self.threads.submit(batch.advance, len(self.waiting) > 0)] = batch
        for future in wait(self.running, return_when=FIRST_COMPLETED).done:
            self._record(future)

    def pause(self) -> None:
        """Let the rounds under way end, and record them."""
        for future in list(self.running):
            self._record(future)

    def states(self) -> dict[int, Any]:
        """Return the parked form of every replica in a slot. The worker must be paused."""
        return {k: state for batch in self.batches for k, state in batch.park(batch.busy).items()}

    def _record(self, future: Future) -> None:
        batch, (report, drawn) = self.running.pop(future), future.result()
        settled = self.ledger.record(batch.replicas, report, drawn, self.run.budget)
        room = max(self.most_parked - len(self.ledger.parked), 0)
        exhausted = np.flatnonzero(settled & ~report.finished)[:room]
        if len(exhausted):
            self.ledger.parked |= batch.park(exhausted)
        batch.replicas[settled] = EMPTY


def _local_devices() -> list[Any]:
    chosen = jax.config.values["jax_default_device"]
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)
    return [chosen]
