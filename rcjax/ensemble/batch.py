"""The replicas that are running on one device: slots, advanced by compiled rounds."""

import time
from collections.abc import Callable, Iterator

import jax
import numpy as np

from .._pytree import Tree
from . import programs
from .job import Run
from .ledger import Parked
from .programs import Orders, Outcome, Shapes
from .sizing import Size

EMPTY = -1
_FIRST_ROUND_SECONDS = 0.01  # an update can be far dearer than is usual
_ROUND_SECONDS = 0.2
_LONGEST_ROUND_SECONDS = 0.8
_BUSY, _BUSY_IF_CUT = 0.75, 0.2  # the share of slots below which a round ends for a refill
_LEAST_PACE = 1 / 64
_MOST_GROWTH = 16  # of the pace, from one round to the next


class Batch:
    """A fixed number of slots, each empty or holding one replica."""

    def __init__(
        self, run: Run, shared: tuple[Tree, jax.Array], shapes: Shapes, size: Size, on_host: bool
    ) -> None:
        """`shared` is the job and the key's data, already on the batch's device."""
        self.run, (self.job, self.key), self.size = run, shared, size
        self.on_host = on_host
        self.replicas, self.elapsed = np.full(size.slots, EMPTY), np.zeros(size.slots, np.int64)
        self.given = jax.tree.map(lambda s: np.empty((size.slots, *s.shape), s.dtype), shapes.given)
        self.states: Tree | None = None
        self.arrays: dict[str, jax.Array] = {}  # the last round's reported values with dimensions
        self.seconds = 0.0  # of the last round
        self.pace = 1.0  # the scans in a round
        scan_seconds = size.slots * size.round.steps * run.cost.nanoseconds / 1e9
        self._set_pace(_FIRST_ROUND_SECONDS / _ROUND_SECONDS / scan_seconds)

    @property
    def busy(self) -> np.ndarray:
        """The slots that hold a replica."""
        return np.flatnonzero(self.replicas != EMPTY)

    @property
    def free(self) -> np.ndarray:
        """The slots that hold none."""
        return np.flatnonzero(self.replicas == EMPTY)

    def fill(self, replicas: np.ndarray, inputs: list[Tree], parked: dict[int, Parked]) -> None:
        """Put replicas into free slots, with their own inputs if the run supplies any.

        Those with a parked state take it out of `parked` and go on from it.
        """
        slots = self.free[: len(replicas)]
        self.replicas[slots], self.elapsed[slots], self.arrays = replicas, 0, {}
        for slot, own in zip(slots, inputs, strict=False):
            everywhere = self.states is None and slot == slots[0]  # idle slots need valid states
            for leaf, row in zip(jax.tree.leaves(self.given), jax.tree.leaves(own), strict=True):
                leaf[slice(None) if everywhere else slot] = row
        fresh = np.zeros(self.size.slots, bool)
        fresh[slots] = True
        # JAX may read host arrays after the call returns, and these are changed in place.
        indices = np.maximum(self.replicas, 0)
        given = jax.tree.map(np.copy, self.given) if inputs else indices
        self.states = programs.refill(self.job, self.key, indices, given, fresh, self.states)

        resumed = slots[[replica in parked for replica in replicas]] if parked else slots[:0]
        for piece, padded in self._pieces(resumed):
            times, rows = zip(*(parked.pop(index) for index in self.replicas[piece]), strict=True)
            saved = np.resize(np.stack(rows), (len(padded), len(rows[0])))
            self.states = programs.restore(self.job, self.states, padded, saved)
            self.elapsed[piece] = times

    def advance(self, uncounted: np.ndarray, refillable: bool) -> Outcome:
        """Run one round, and return its outcome without the reported values that are arrays.

        While other replicas wait, the round ends early once too many slots are idle.
        """
        started, stride = time.perf_counter(), self.run.cost.stride
        until = np.where(self.replicas == EMPTY, 0, self.run.budget)
        if self.pace < 1 and stride:
            reach = max(int(self.pace * stride * self.size.round.steps), 1)
            until = np.minimum(until, self.elapsed + reach)
        # Refilling costs a trip to the host, and an idle slot costs little if steps can be cut.
        least_busy = int(len(self.busy) * (_BUSY_IF_CUT if stride else _BUSY) * refillable)
        scans = max(int(self.pace), 1)
        if self.run.draws:  # a chain that never has to pause need not keep its old state
            scans = max(min(scans, self.run.budget - self.elapsed[self.busy].max()), 0)
        limits = np.array([scans, max(least_busy, 1), self.run.budget])
        orders = Orders(np.maximum(self.replicas, 0), until, uncounted, limits)
        with programs.settings():
            self.states, outcome = programs.advance(self.size.one_core)(
                self.size.round, self.job, self.key, orders, self.states
            )
        values = outcome.report.values
        self.arrays = {name: values.pop(name) for name in list(values) if values[name].ndim > 1}
        outcome = jax.tree.map(np.asarray, outcome)
        self.elapsed = outcome.report.elapsed.copy()

        self.seconds = time.perf_counter() - started
        self._set_pace(min(self.pace, max(outcome.scans, 1)) / self.seconds)
        return outcome

    def _set_pace(self, scans_per_second: float) -> None:
        # Steps lose efficiency when cut, so that is done only to keep interrupts prompt.
        pace = scans_per_second * _ROUND_SECONDS
        if pace < 1:
            pace = min(scans_per_second * _LONGEST_ROUND_SECONDS, 1) if self.run.cost.stride else 1
        most: float = self.size.round.scans
        if self.states is not None:
            most = min(most, _MOST_GROWTH * self.pace)
        self.pace = max(min(pace, most), _LEAST_PACE)

    def arrays_of(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        """Return these slots' rows of the last round's reported arrays. No others leave a card."""
        return {
            name: np.asarray(array)[slots]
            if self.on_host
            else self._fetch(lambda piece, array=array: programs.rows_of(array, piece), slots)
            for name, array in self.arrays.items()
            if len(slots)
        }

    def park(self, slots: np.ndarray) -> dict[int, Parked]:
        """Return what the replicas in these slots need to go on, by replica."""
        if not len(slots):
            return {}
        rows = self._fetch(lambda piece: programs.park(self.job, self.states, piece), slots)
        parked = map(Parked, self.elapsed[slots].tolist(), rows)
        return dict(zip(self.replicas[slots].tolist(), parked, strict=True))

    def _fetch(self, program: Callable[..., jax.Array], slots: np.ndarray) -> np.ndarray:
        pieces = self._pieces(slots)
        return np.concatenate([np.asarray(program(padded))[: len(own)] for own, padded in pieces])

    def _pieces(self, slots: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield a few slots at a time, and the same padded to the one length that is compiled."""
        length = self.size.piece
        for first in range(0, len(slots), length):
            piece = slots[first : first + length]
            yield piece, np.pad(piece, (0, length - len(piece)), constant_values=self.size.slots)
