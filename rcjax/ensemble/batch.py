"""The replicas that are running: slots on the local devices, advanced by compiled rounds."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .. import _random
from ..engines.engine import WIDE_VECTORS
from .job import Draw, Job, Report, Run
from .sizing import Shapes, Size

EMPTY = -1
_ROUND_SECONDS = 0.2
_LONGEST_ROUND_SECONDS = 0.8
_LEAST_PACE = 1 / 64
_SLOTS, _SHARED = PartitionSpec("slots"), PartitionSpec()


@jax.jit
def _keys(key: jax.Array, replicas: jax.Array) -> jax.Array:
    return jax.vmap(_random.fold, (None, 0))(key, replicas)


@jax.jit
def _supply_key(key: jax.Array, replica: int) -> jax.Array:
    return _random.fold(key, -2 - replica)  # counters that no replica's chain uses


def supplied(run: Run, key: jax.Array, replica: int) -> Any:
    """Return a replica's own input if the run makes any, else its index."""
    return run.supply(_supply_key(key, int(replica))) if run.supply else np.int64(replica)


def _per_device(function: Callable[..., Any], mesh: Mesh, shared: int, own: int) -> Any:
    specs = (_SHARED,) * shared + (_SLOTS,) * own
    return jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=_SLOTS, check_vma=False)


def _refill(mesh: Mesh, *arguments: Any) -> Any:
    def refill(job: Job, key: jax.Array, replicas: Any, fresh: Any, given: Any, states: Any) -> Any:
        starts = jax.vmap(job.start)(_keys(key, replicas), given)
        return jax.tree.map(functools.partial(jax.vmap(jnp.where), fresh), starts, states)

    return _per_device(refill, mesh, 2, 4)(*arguments)


@jax.jit
def _step(job: Job, keys: jax.Array, states: Any, until: jax.Array) -> tuple[Any, Draw | None]:
    return jax.vmap(job.step)(keys, states, until)


def _round(mesh: Mesh, size: Size, *arguments: Any) -> Any:
    def advance(
        job: Job, key: jax.Array, limits: Any, replicas: Any, until: Any, states: Any
    ) -> Any:
        keys, (repeats, least_busy) = _keys(key, replicas), limits

        def scan(carry: tuple[jax.Array, Any, Any]) -> tuple[jax.Array, Any, Any]:
            done, states, kept = carry
            states, drawn = jax.lax.scan(
                lambda states, _: _step(job, keys, states, until), states, length=size.steps
            )
            return (
                done + 1,
                states,
                jax.tree.map(lambda old, new: old.at[done].set(new), kept, drawn),
            )

        def worthwhile(carry: tuple[jax.Array, Any, Any]) -> jax.Array:
            report = jax.vmap(job.report)(carry[1])
            busy = (~report.finished & (report.elapsed < until)).sum()
            return (carry[0] < repeats) & (busy >= least_busy)

        leading = size.scans, size.steps
        _, draw = jax.eval_shape(_step, job, keys, states, until)
        blank = jax.tree.map(lambda leaf: jnp.zeros((*leading, *leaf.shape), leaf.dtype), draw)
        blank = blank and blank._replace(number=blank.number - 1)
        done, states, drawn = jax.lax.while_loop(worthwhile, scan, (jnp.int64(0), states, blank))
        drawn = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2).swapaxes(0, 1), drawn)
        return states, (jax.vmap(job.report)(states), drawn, done[None])

    return _per_device(advance, mesh, 3, 3)(*arguments)


@functools.cache
def _programs(one_core: bool) -> tuple[Any, Any]:
    """Return `_refill` and `_round` under jit."""
    options: dict[str, Any] = dict(WIDE_VECTORS)
    if one_core:
        options["xla_disable_hlo_passes"] = "cpu-parallel-task-assigner"
    jit = functools.partial(jax.jit, compiler_options=options)
    return (
        jit(_refill, static_argnums=0, donate_argnums=6),
        jit(_round, static_argnums=(0, 1), donate_argnums=7),
    )


class Batch:
    """A fixed number of slots, each empty or holding one replica."""

    def __init__(self, run: Run, key: jax.Array, shapes: Shapes, size: Size, devices: list[Any]):
        self.run, self.key, self.shapes = run, key, shapes
        self.mesh = Mesh(np.array(devices), ("slots",))
        self.shared = jax.device_put((run.job, key), NamedSharding(self.mesh, _SHARED))
        self.refill, self.round = _programs(size.one_core)
        self._allocate(size)
        # The scans in a round. Searches can make an update a thousand times dearer than is usual.
        self.pace = 1.0
        self._set_pace(1e6 / (size.slots * size.steps * run.cost.nanoseconds))

    def _allocate(self, size: Size) -> None:
        count = size.slots * self.mesh.size
        self.size, self.wasted_seconds = size, 0.0
        self.replicas, self.elapsed = np.full(count, EMPTY), np.zeros(count, np.int64)
        self.given = jax.tree.map(
            lambda leaf: np.repeat(leaf[None], count, 0), supplied(self.run, self.key, 0)
        )
        self._put(jax.tree.map(lambda s: np.zeros((count, *s.shape), s.dtype), self.shapes.state))
        self.blank = True

    @property
    def busy(self) -> np.ndarray:
        """The slots that hold a replica."""
        return np.flatnonzero(self.replicas != EMPTY)

    def _put(self, states: Any) -> None:
        self.states = jax.device_put(states, NamedSharding(self.mesh, _SLOTS))

    def free_slots(self) -> np.ndarray:
        """Return the empty slots, in an order that spreads replicas evenly over the devices."""
        slots = np.flatnonzero(self.replicas == EMPTY)
        return slots[np.argsort(slots % self.size.slots, kind="stable")]

    def supply(self, slots: np.ndarray, replicas: np.ndarray, deadline: float) -> np.ndarray:
        """Make replicas' own inputs for `fill` until the deadline, and return the slots served."""
        for served, slot in enumerate(slots if self.run.supply else ()):
            if time.monotonic() > deadline:
                return slots[:served]
            own = jax.tree.leaves(supplied(self.run, self.key, replicas[served]))
            for leaf, row in zip(jax.tree.leaves(self.given), own, strict=True):
                leaf[slot] = row
        return slots

    def fill(self, slots: np.ndarray, replicas: np.ndarray, parked: dict[int, Any]) -> None:
        """Put replicas into slots. Those with a parked state take it from `parked` and go on."""
        self.replicas[slots], self.elapsed[slots] = replicas, 0
        fresh = np.full(len(self.replicas), self.blank)  # even an idle slot needs a valid state
        fresh[slots], self.blank = True, False
        resumed = [slot for slot in slots if self.replicas[slot] in parked] if parked else []
        if resumed:
            states = jax.tree.map(np.array, self.states)
            for slot in resumed:
                self.elapsed[slot], saved = parked.pop(self.replicas[slot])
                for leaf, row in zip(jax.tree.leaves(states), saved, strict=True):
                    leaf[slot] = row
            self._put(states)
            fresh[resumed] = False
        if fresh.any():
            # JAX may read host arrays after the call returns, and these are changed in place.
            given = self.given if self.run.supply else self.replicas
            own = jax.tree.map(np.copy, (self.replicas, fresh, given))
            self.states = self.refill(self.mesh, *self.shared, *own, self.states)

    def advance(self, refillable: bool) -> tuple[Report, Draw | None]:
        """Run one round, and return each slot's report and draws.

        While other replicas wait, the round ends early once too many slots are idle.
        """
        started = time.perf_counter()
        until = np.where(self.replicas == EMPTY, 0, self.run.budget)
        if self.pace < 1 and self.run.cost.stride:
            reach = max(int(self.pace * self.run.cost.stride * self.size.steps), 1)
            until = np.minimum(until, self.elapsed + reach)
        # Refilling costs a trip to the host, and an idle slot costs little if steps can be cut.
        filled = len(self.busy) // self.mesh.size
        least_busy = int(filled * (0.2 if self.run.cost.stride else 0.75) * refillable)
        limits = np.array([max(int(self.pace), 1), max(least_busy, 1)])
        self.states, outputs = self.round(
            self.mesh, self.size, *self.shared, limits, self.replicas, until, self.states
        )
        report, drawn, scans = jax.tree.map(np.asarray, outputs)
        self.elapsed = report.elapsed.copy()

        seconds = time.perf_counter() - started
        self._set_pace(min(self.pace, max(scans.max(), 1)) / seconds)
        if 4 * len(self.busy) <= len(self.replicas) and self.size.slots > 1 and not refillable:
            self.wasted_seconds += seconds
        return report, drawn

    def _set_pace(self, scans_per_second: float) -> None:
        # Steps lose efficiency when cut, so that is done only to keep interrupts prompt.
        pace = scans_per_second * _ROUND_SECONDS
        if pace < 1:
            pace = min(scans_per_second * _LONGEST_ROUND_SECONDS, 1) if self.run.cost.stride else 1
        self.pace = max(min(pace, 16 * self.pace, self.size.scans), _LEAST_PACE)

    def shrink(self) -> None:
        """Move the stragglers into as few slots as will hold them, at the cost of compiling."""
        parked = self.park(self.busy)
        slots = 1 << ((len(parked) - 1) // self.mesh.size).bit_length()
        self._allocate(self.size._replace(slots=slots))
        self.fill(self.free_slots()[: len(parked)], np.array(list(parked), int), parked)

    def park(self, slots: np.ndarray) -> dict[int, Any]:
        """Return the elapsed time and a copy of the state of each of these slots, by replica."""
        leaves = [np.asarray(leaf)[slots] for leaf in jax.tree.leaves(self.states)]
        return {
            int(self.replicas[slot]): (self.elapsed[slot], [leaf[row] for leaf in leaves])
            for row, slot in enumerate(slots)
        }
