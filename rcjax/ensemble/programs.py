"""The compiled programs that start, advance, save and restore a batch of replicas."""

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .. import _random
from .._checks import Array
from .._pytree import Tree
from ..engines.engine import WIDE_VECTORS
from .job import Draw, Job, Report


class Shapes(NamedTuple):
    """The shapes and dtypes of one replica's input, state, report and draw."""

    given: Tree
    state: Tree
    report: Report
    draw: Draw | None


class Round(NamedTuple):
    """What is fixed about a round when it is compiled."""

    steps: int  # in one scan
    scans: int  # at most
    summed: tuple[str, ...]


class Orders(NamedTuple):
    """What the host asks of one round."""

    replicas: Array  # by slot
    until: Array  # by slot: the time at which to pause, which is 0 for an empty one
    uncounted: Array  # by slot: whether the sums have yet to include the replica
    limits: Array  # the scans to do, the fewest busy slots worth going on for, and the budget


class Outcome(NamedTuple):
    """What one round found."""

    report: Report  # by slot, without the summed values
    drawn: Mapping[str, Array]  # by step and slot, for as many steps as were taken
    sums: Mapping[str, Array]  # over the uncounted replicas that have no more to do
    scans: Array


@contextlib.contextmanager
def settings() -> Iterator[None]:
    """Pin the settings of JAX on which a run's bits depend. Every thread must do so for itself."""
    with jax.enable_x64(True), jax.threefry_partitionable(True):
        yield


def nbytes(tree: Tree) -> int:
    """Return the memory that a pytree of arrays, shapes or Python numbers takes."""
    leaves = (x if hasattr(x, "dtype") else np.asarray(x) for x in jax.tree.leaves(tree))
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves)


@jax.jit
def one_step(job: Job, key: jax.Array, given: Tree) -> Shapes:
    """Start one replica and step it. This is only ever traced, to learn about the job."""
    state, draw = job.step(key, job.start(key, given), jnp.int64(0))
    return Shapes(given, state, job.report(state), draw)


@jax.jit
def _keys(key: jax.Array, replicas: jax.Array) -> jax.Array:
    return jax.vmap(_random.fold, (None, 0))(_random.as_key(key), replicas)


@functools.partial(jax.jit, donate_argnames="states")
def refill(
    job: Job, key: jax.Array, replicas: Array, given: Tree, fresh: Array, states: Tree | None
) -> Tree:
    """Start the replicas in the fresh slots, or in all if there are no states yet."""
    starts = jax.vmap(job.start)(_keys(key, replicas), given)
    if states is None:
        return starts
    return jax.tree.map(functools.partial(jax.vmap(jnp.where), fresh), starts, states)


@jax.jit
def _step(job: Job, keys: jax.Array, states: Tree, until: Tree) -> tuple[Tree, Draw | None]:
    # A replica's key serves every step on purpose, which the clone tells JAX's checker.
    return jax.vmap(job.step)(jax.random.clone(keys), states, until)


def _advance(
    plan: Round, job: Job, key: jax.Array, orders: Orders, states: Tree
) -> tuple[Tree, Outcome]:
    keys, (scans, least_busy, budget) = _keys(key, orders.replicas), orders.limits

    def scan(carry: tuple[jax.Array, Tree, Tree]) -> tuple[jax.Array, Tree, Tree]:
        done, states, kept = carry
        states, drawn = jax.lax.scan(
            lambda states, _: _step(job, keys, states, orders.until), states, length=plan.steps
        )
        if drawn is not None:
            kept = jax.tree.map(functools.partial(_write, done * plan.steps), kept, drawn)
        return done + 1, states, kept

    def worthwhile(carry: tuple[jax.Array, Tree, Tree]) -> jax.Array:
        done, states, drawn = carry
        if drawn:  # no such replica ends before the host expects it to
            return done < scans
        report = jax.vmap(job.report)(states)
        busy = (~report.finished & (report.elapsed < orders.until)).sum()
        return (done < scans) & (busy >= least_busy)

    _, draw = jax.eval_shape(_step, job, keys, states, orders.until)
    values, length = draw or {}, plan.scans * plan.steps
    blank = jax.tree.map(lambda leaf: jnp.zeros((length, *leaf.shape), leaf.dtype), values)
    done, states, drawn = jax.lax.while_loop(worthwhile, scan, (jnp.int64(0), states, blank))

    report = jax.vmap(job.report)(states)
    counts = orders.uncounted & (report.finished | (report.elapsed >= budget))
    sums = {name: _total(counts, report.values.pop(name)) for name in plan.summed}
    return states, Outcome(report, drawn, sums, done)


def _write(step: jax.Array, kept: jax.Array, new: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(kept, new, step, 0, allow_negative_indices=False)


def _total(counts: jax.Array, values: jax.Array) -> jax.Array:
    kept = jnp.expand_dims(counts, range(1, values.ndim))
    return values.sum(axis=0, where=kept, dtype=jnp.int32 if values.dtype == bool else jnp.int64)


@functools.cache
def advance(one_core: bool) -> jax.stages.Wrapped:
    """Return the program of (plan, job, key, orders, states) that runs one round."""
    options: dict[str, object] = dict(WIDE_VECTORS)
    if one_core:
        options["xla_disable_hlo_passes"] = "cpu-parallel-task-assigner"
        options["xla_cpu_enable_concurrency_optimized_scheduler"] = False
    return jax.jit(
        _advance, static_argnames="plan", donate_argnames="states", compiler_options=options
    )


@jax.jit
def packed(job: Job, state: Tree) -> jax.Array:
    """Return the essentials of one state as bytes."""
    leaves = [jnp.ravel(leaf) for leaf in jax.tree.leaves(job.essentials(state))]
    parts = [jnp.packbits(leaf) if leaf.dtype == bool else leaf.view(np.uint8) for leaf in leaves]
    return jnp.concatenate(parts)


def _unpacked(job: Job, first: Tree, saved: jax.Array) -> Tree:
    shapes, structure = jax.tree.flatten(jax.eval_shape(job.essentials, first))
    leaves = []
    for shape in shapes:
        is_bits = shape.dtype == bool
        part, saved = jnp.split(saved, [math.ceil(shape.size / 8) if is_bits else nbytes(shape)])
        leaf = jnp.unpackbits(part, count=shape.size) != 0 if is_bits else part.view(shape.dtype)
        leaves.append(leaf.reshape(shape.shape))
    return job.rebuild(first, jax.tree.unflatten(structure, leaves))


@jax.jit
def rows_of(tree: Tree, slots: Array) -> Tree:
    """Return these slots of every leaf. One past the end stands for none."""
    return jax.tree.map(lambda leaf: leaf.at[slots].get(mode="clip"), tree)


@jax.jit
def park(job: Job, states: Tree, slots: Array) -> jax.Array:
    """Return the bytes from which the replicas in these slots can go on."""
    return jax.vmap(packed, (None, 0))(job, rows_of(states, slots))


@functools.partial(jax.jit, donate_argnames="states")
def restore(job: Job, states: Tree, slots: Array, saved: jax.Array) -> Tree:
    """Undo `park`, for slots in which their replicas have just been started."""
    rebuilt = jax.vmap(_unpacked, (None, 0, 0))(job, rows_of(states, slots), saved)
    return jax.tree.map(lambda old, new: old.at[slots].set(new, mode="drop"), states, rebuilt)
