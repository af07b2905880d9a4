"""The replicas that are running: slots on the local devices, advanced by compiled rounds."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .. import _random
from .job import Draw, Job, Report, Run
from .sizing import Shapes, Size

EMPTY = -1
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


@functools.partial(jax.jit, static_argnums=0, donate_argnums=6)
def _refill(mesh: Mesh, *arguments: Any) -> Any:
    def refill(job: Job, key: jax.Array, replicas: Any, fresh: Any, given: Any, states: Any) -> Any:
        starts = jax.vmap(job.start)(_keys(key, replicas), given)
        return jax.tree.map(functools.partial(jax.vmap(jnp.where), fresh), starts, states)

    return _per_device(refill, mesh, 2, 4)(*arguments)


@functools.partial(jax.jit, static_argnums=(0, 1, 2), donate_argnums=8)
def _round(mesh: Mesh, steps: int, draws: bool, *arguments: Any) -> Any:
    def advance(
        job: Job, key: jax.Array, limits: Any, replicas: Any, until: Any, states: Any
    ) -> Any:
        keys, (repeats, least_busy) = _keys(key, replicas), limits

        def scan(states: Any) -> tuple[Any, Draw | None]:
            return jax.lax.scan(
                lambda states, _: jax.vmap(job.step)(keys, states, until), states, length=steps
            )

        def worthwhile(carry: tuple[jax.Array, Any]) -> jax.Array:
            report = jax.vmap(job.report)(carry[1])
            busy = (~report.finished & (report.elapsed < until)).sum()
            return (carry[0] < repeats) & (busy >= least_busy)

        if draws:
            states, drawn = scan(states)
            done, drawn = jnp.int64(1), jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), drawn)
        else:
            done, states = jax.lax.while_loop(
                worthwhile, lambda carry: (carry[0] + 1, scan(carry[1])[0]), (jnp.int64(0), states)
            )
            drawn = None
        return states, (jax.vmap(job.report)(states), drawn, done[None])

    return _per_device(advance, mesh, 3, 3)(*arguments)


class Batch:
    """A fixed number of slots, each empty or holding one replica."""

    def __init__(self, run: Run, key: jax.Array, shapes: Shapes, size: Size, devices: list[Any]):
        self.run, self.size, self.key = run, size, key
        self.mesh = Mesh(np.array(devices), ("slots",))
        self.shared = jax.device_put((run.job, key), NamedSharding(self.mesh, _SHARED))
        count = size.slots * len(devices)
        self.replicas = np.full(count, EMPTY)
        self.elapsed = np.zeros(count, np.int64)
        self.given = jax.tree.map(lambda leaf: np.stack([leaf] * count), supplied(run, key, 0))
        self.drawing = shapes.draw is not None
        self._put(jax.tree.map(lambda s: np.zeros((count, *s.shape), s.dtype), shapes.state))
        self._start(np.ones(count, bool))  # even an idle slot must hold a valid state

    def _put(self, states: Any) -> None:
        self.states = jax.device_put(states, NamedSharding(self.mesh, _SLOTS))

    def _start(self, fresh: np.ndarray) -> None:
        # JAX may read host arrays after the call returns, and these are changed in place.
        given = self.given if self.run.supply else self.replicas
        own = jax.tree.map(np.copy, (self.replicas, fresh, given))
        self.states = _refill(self.mesh, *self.shared, *own, self.states)

    def free_slots(self) -> np.ndarray:
        """Return the empty slots, in an order that spreads replicas evenly over the devices."""
        slots = np.flatnonzero(self.replicas == EMPTY)
        return slots[np.argsort(slots % self.size.slots, kind="stable")]

    def fill(self, slots: np.ndarray, replicas: np.ndarray, parked: dict[int, Any]) -> None:
        """Put replicas into slots. Those with a parked state take it from `parked` and go on."""
        self.replicas[slots], self.elapsed[slots] = replicas, 0
        fresh = np.zeros(len(self.replicas), bool)
        fresh[slots] = True
        resumed = [slot for slot in slots if self.replicas[slot] in parked] if parked else []
        if resumed:
            states = jax.tree.map(np.array, self.states)
            for slot in resumed:
                self.elapsed[slot], saved = parked.pop(self.replicas[slot])
                for leaf, row in zip(jax.tree.leaves(states), saved, strict=True):
                    leaf[slot] = row
            self._put(states)
            fresh[resumed] = False
        for slot in np.flatnonzero(fresh) if self.run.supply else ():
            own = jax.tree.leaves(supplied(self.run, self.key, self.replicas[slot]))
            for leaf, row in zip(jax.tree.leaves(self.given), own, strict=True):
                leaf[slot] = row
        if fresh.any():
            self._start(fresh)

    def advance(self, pace: float, refillable: bool) -> tuple[Report, Draw | None, float]:
        """Run about `pace` scans. Returns each slot's report and draws, and the scans really run.

        While other replicas wait, the round ends early once a quarter of the slots are idle.
        """
        until = np.where(self.replicas == EMPTY, 0, self.run.budget)
        stride = self.run.cost.stride
        if pace < 1 and stride:
            until = np.minimum(until, self.elapsed + max(int(pace * stride * self.size.steps), 1))
        limits = np.array([max(int(pace), 1), max(3 * self.size.slots // 4 * refillable, 1)])
        static = self.mesh, self.size.steps, self.drawing
        self.states, outputs = _round(
            *static, *self.shared, limits, self.replicas, until, self.states
        )
        report, drawn, done = jax.tree.map(np.asarray, outputs)
        self.elapsed = report.elapsed.copy()
        return report, drawn, min(pace, max(done.max(), 1))

    def park(self, slots: np.ndarray) -> dict[int, Any]:
        """Return the elapsed time and a copy of the state of each of these slots, by replica."""
        leaves = [np.asarray(leaf)[slots] for leaf in jax.tree.leaves(self.states)]
        return {
            int(self.replicas[slot]): (self.elapsed[slot], [leaf[row] for leaf in leaves])
            for row, slot in enumerate(slots)
        }
