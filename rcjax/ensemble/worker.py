"""One process's share of a run: it hands slots to waiting replicas and keeps the batches going."""

import contextlib
import math
import queue
import threading
import time

import jax
import numpy as np

from .. import _process
from .._pytree import Tree
from ..engines import cpu
from . import hosts, inputs, placement, sizing
from .batch import EMPTY, Batch
from .job import Run
from .ledger import Ledger, Parked
from .programs import Outcome, Shapes, nbytes
from .sizing import Size

_RECOMPILE_SECONDS = 1.0  # regrouping replicas costs a compilation, so it waits for this much loss
_SPARSE = 1 / 4  # a batch that needs no more of its slots is worth regrouping
_IDLE_COST = 1 / 2  # the part of such a batch's time that its idle slots are taken to cost
_SUPPLY_SECONDS = 0.5  # a user's function may be slow, and signals and checkpoints wait for it
_PARKED_BYTES = 1 << 26  # for the states of replicas that have used up their budget
_LIGHT_BYTES = 1 << 18


def _placed(shared: Tree, device: jax.Device) -> Tree:
    """Put arrays on a device. To a CPU, light ones travel more cheaply with every call."""
    if device.platform != "cpu" or nbytes(shared) > _LIGHT_BYTES:
        return jax.device_put(shared, device)
    return jax.tree.map(
        lambda leaf: jax.device_put(leaf, device) if isinstance(leaf, jax.Array) else leaf, shared
    )


class Worker:
    """Runs the replicas whose index, modulo the number of processes, is this process's rank.

    Each batch's round runs in a thread. All else happens in the caller's, between those rounds.
    """

    def __init__(
        self,
        run: Run,
        key: jax.Array,
        shapes: Shapes,
        ledger: Ledger,
        batch: int | None,
        saving: bool,
    ) -> None:
        self.run, self.key, self.shapes, self.ledger = run, key, shapes, ledger
        self.batch, self.saving = batch, saving
        rank, processes = jax.process_index(), jax.process_count()
        own = np.flatnonzero(ledger.unsettled(run.budget)[rank::processes])
        self.waiting = own * processes + rank
        self.running: dict[Batch, threading.Thread] = {}
        self.ended: queue.SimpleQueue[tuple[Batch, Outcome | Exception]] = queue.SimpleQueue()

        self.machine = placement.machine()
        self.demands = placement.demands_of(run, key, shapes.given) if self.machine.cards else None
        replicas = math.ceil(run.replicas / processes)
        self._lay_out(replicas, self._starts_on_cards(replicas))

    def _starts_on_cards(self, replicas: int) -> bool:
        (host, cards), on_cards = self.machine, False
        if self.demands is not None:
            wanted = host is None or self._cards_are_better(replicas, host)
            on_cards = wanted and placement.can_run(self.demands, cards[0])
        if not self.run.portable:
            on_cards = all(hosts.exchange(on_cards))
        return on_cards or host is None

    def _cards_are_better(self, replicas: int, host: jax.Device) -> bool:
        assert self.demands is not None
        try:
            size = self._size_on_cards(replicas)
        except MemoryError:
            return False
        if self.ledger.devices and not self.run.portable:
            return self.ledger.devices != {placement.name_of(host)}  # as for the saved run
        at_once = min(size.batches * size.slots, max(len(self.waiting), 1))
        return self.demands.host_share(at_once, size.batches) > 1

    def _size_on_cards(self, replicas: int) -> Size:
        assert self.demands is not None
        cards, demands = self.machine.cards, self.demands
        return sizing.on_cards(
            self.run, self.shapes, replicas, self.batch, self.saving, cards, demands
        )

    def _lay_out(self, replicas: int, on_cards: bool) -> None:
        """Make empty batches for so many replicas."""
        if on_cards:
            size = self._size_on_cards(replicas)
            devices = self.machine.cards[: size.batches]
        else:
            size = sizing.on_host(self.run, self.shapes, replicas, self.batch, self.saving)
            devices = (self.machine.host,) * size.batches
        words = np.asarray(jax.random.key_data(self.key))  # a key as such slows every call
        shared = {
            device: (_placed(self.run.job, device), jax.device_put(words, device))
            for device in {*devices}
        }
        self.batches = [
            Batch(self.run, shared[device], self.shapes, size, not on_cards) for device in devices
        ]
        if len(self.waiting):
            self.ledger.devices.add(placement.name_of(devices[0]))
        self.on_cards, self.lost_seconds = on_cards, 0.0

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and issubclass(kind, KeyboardInterrupt):
            _process.abandon(self.running.values())
        else:
            self.drain()
        cpu.share_cores(1)

    def drain(self) -> None:
        """Let the rounds under way end, after an error, and record those that succeed."""
        while self.running:
            with contextlib.suppress(Exception):
                self._record()

    @property
    def working(self) -> bool:
        """Whether any replica is waiting or running."""
        return len(self.waiting) > 0 or self._busy > 0

    @property
    def _busy(self) -> int:
        return sum(len(batch.busy) for batch in self.batches)

    @property
    def left(self) -> float:
        """The number of replicas still to run, less the part of their budget already spent."""
        spent = np.concatenate([batch.elapsed[batch.busy] for batch in self.batches])
        return len(self.waiting) + float((1 - spent / self.run.budget).sum())

    @property
    def checkpoint_bytes(self) -> int:
        """The size of the states that a checkpoint would hold now."""
        return (self._busy + len(self.ledger.parked)) * sizing.parked_bytes(self.run, self.shapes)

    def advance(self) -> None:
        """Start a round in every idle batch that has work, and record the first to end."""
        if self.lost_seconds > _RECOMPILE_SECONDS:
            self._regroup()
        idle = [batch for batch in self.batches if batch not in self.running]
        deadline = time.monotonic() + _SUPPLY_SECONDS
        for batch in idle:
            self._fill(batch, deadline)
        ready = [batch for batch in idle if len(batch.busy)]
        cpu.share_cores(len(self.running) + len(ready))
        for batch in ready:
            uncounted = (batch.replicas != EMPTY) & ~self.ledger.counted[batch.replicas]
            arguments = batch, uncounted, len(self.waiting) > 0
            # Nothing waits for a daemon, so a run can be abandoned in the middle of a round.
            thread = threading.Thread(None, self._round, "rcjax-batch", arguments, daemon=True)
            thread.start()
            self.running[batch] = thread
        if self.running:
            self._record()

    def pause(self) -> None:
        """Let the rounds under way end, and bring the ledger up to date."""
        while self.running:
            self._record()
        for batch in self.batches:
            self.ledger.record_arrays(batch.replicas[batch.busy], batch.arrays_of(batch.busy))

    def states(self) -> dict[int, Parked]:
        """Return the parked form of every replica in a slot. The worker must be paused."""
        return {k: state for batch in self.batches for k, state in batch.park(batch.busy).items()}

    def _fill(self, batch: Batch, deadline: float) -> None:
        replicas, own = self.waiting[: len(batch.free)], []
        if self.run.supply:
            for replica in replicas:
                if time.monotonic() > deadline:
                    break
                given, self.ledger.inputs[replica] = inputs.of_replica(self.run, self.key, replica)
                own.append(given)
            replicas = replicas[: len(own)]
        if len(replicas):
            batch.fill(replicas, own, self.ledger.parked)
            self.waiting = self.waiting[len(replicas) :]

    def _round(self, batch: Batch, uncounted: np.ndarray, refillable: bool) -> None:
        try:
            self.ended.put((batch, batch.advance(uncounted, refillable)))
        except Exception as error:
            self.ended.put((batch, error))

    def _record(self) -> None:
        batch, outcome = self.ended.get()
        del self.running[batch]
        if isinstance(outcome, Exception):
            batch.replicas[:], batch.arrays = EMPTY, {}  # its states went with the round
            raise outcome
        settled = self.ledger.record(batch.replicas, outcome, self.run)
        self.ledger.record_arrays(batch.replicas[settled], batch.arrays_of(settled))
        exhausted = settled[~outcome.report.finished[settled]]
        if self.saving and len(exhausted):
            most = _PARKED_BYTES // sizing.parked_bytes(self.run, self.shapes)
            self.ledger.parked |= batch.park(exhausted[: max(most - len(self.ledger.parked), 0)])
        batch.replicas[settled] = EMPTY
        if not len(self.waiting) and self._busy:
            active = sum(len(other.busy) > 0 for other in self.batches)
            self.lost_seconds += batch.seconds / active * self._waste()

    def _belongs_on_host(self) -> bool:
        movable = self.on_cards and self.machine.host is not None and self.run.portable
        return movable and self._host_share() < 1

    def _host_share(self) -> float:
        assert self.demands is not None
        return self.demands.host_share(self._busy, len(self.batches))

    def _waste(self) -> float:
        """Return the part of the time that regrouping the stragglers might save."""
        if self._belongs_on_host():
            return 1 - self._host_share()
        slots = self.batches[0].size.slots
        share = max(self._busy / len(self.batches), 1) / slots
        if self.on_cards and self.demands is not None:
            share = self.demands.on_card(share * slots) / self.demands.on_card(slots)
        return _IDLE_COST if share <= _SPARSE else 0

    def _regroup(self) -> None:
        """Move the stragglers into as few slots as will hold them, or to the host."""
        self.pause()
        if stragglers := self.states():
            on_cards = self.on_cards and not self._belongs_on_host()
            self.ledger.parked |= stragglers
            self.waiting, self.batches = np.array(sorted(stragglers)), []
            self._lay_out(len(stragglers), on_cards)
