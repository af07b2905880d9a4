"""Runs any job to its end: progress, checkpoints, interrupts and the result."""

import contextlib
import dataclasses
import functools
import os
import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import xarray as xr
from tqdm import tqdm

from .. import __version__, _checks, _random
from . import hosts, inputs, interrupts, programs, resuming, sizing, store
from .job import Run
from .ledger import Ledger
from .worker import Worker

Out = str | os.PathLike[str] | None

CHECKPOINT_SECONDS = 20.0
_WORK_PER_SAVE = 10  # the least time between two checkpoints, over the time that one takes
_MEETING_SECONDS = 0.4  # between the processes' exchanges of news
_BAR = "{l_bar}{bar}| {n:,.0f}/{total:,} {unit} [{elapsed}<{remaining}]"


def run(
    key: _random.Key,
    spec: Run,
    *,
    out: Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> Any:
    """Run the replicas, each from its own key, and return `spec.present` of the Dataset.

    Args:
        key: a JAX key or an integer seed.
        spec: what to run.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many replicas this process runs at once. It never changes the result.
    """
    check_concrete(spec.kind, key, spec.job)
    batch = None if batch is None else _checks.integer("batch", batch, 1)
    key = _random.as_key(key)
    with programs.settings():
        return spec.present(_dataset(key, spec, out, progress, batch))


def check_concrete(kind: str, *values: object) -> None:
    """Refuse to run an ensemble on traced values."""
    if _checks.is_traced(*values):
        raise TypeError(
            f"{kind} are computed from the host, not under jit, vmap or grad: "
            "use rc.scan for a grid, or a dynamics' init and step"
        )


def _dataset(
    key: jax.Array, spec: Run, out: Out = None, progress: bool = False, batch: int | None = None
) -> xr.Dataset:
    identity = _identity(spec, key)
    with contextlib.ExitStack() as stack:
        path = (
            None if out is None else hosts.on_first(lambda: stack.enter_context(store.claim(out)))
        )
        shapes = programs.one_step.eval_shape(spec.job, key, inputs.of_replica(spec, key, 0)[0])
        sizing.check_result_fits(spec, shapes, path is not None)
        ledger = Ledger.empty(spec, shapes)
        if path is not None:
            rehearse = functools.partial(_dataset, key, batch=batch)
            complete = resuming.resume(path, spec, key, identity, shapes, ledger, rehearse)
            if complete is not None:
                return complete
        versions = {"rcjax": __version__, "jax": jax.__version__, "numpy": np.__version__}
        attributes = identity | {"budget": spec.budget, **spec.notes}
        attributes |= {f"{package}_version": version for package, version in versions.items()}
        worker = Worker(spec, key, shapes, ledger, batch, path is not None)
        return _Supervisor(worker, attributes, path).finish(progress and hosts.is_first())


def _identity(spec: Run, key: jax.Array) -> dict[str, object]:
    """Return the attributes that a saved run must share with this one."""
    if (generator := str(jax.random.key_impl(key))) != "threefry2x32":
        # Under vmap, rbg draws from the first key alone, so replicas would depend on their batch.
        raise ValueError(
            f"an ensemble cannot use a key of the kind {generator}: "
            'pass jax.random.key(seed, impl="threefry2x32")'
        )
    words = np.asarray(jax.random.key_data(key))
    seed = int(words[0]) << 32 | int(words[1])
    identity = {"kind": spec.kind, **({"seed": seed} if seed < 2**63 else {})}
    identity |= {"key": words, **spec.parameters}
    if jax.process_count() > 1:
        digests = hosts.exchange(store.digest(*identity.values(), spec.replicas, spec.budget))
        if len(set(digests)) > 1:
            raise ValueError("every process must be given the same key and parameters")
    return identity


class _News(NamedTuple):
    """What a process tells the others."""

    working: bool
    signal: int  # or 0
    due: bool  # for a checkpoint
    left: float  # replicas
    failure: Exception | None = None


class _Supervisor:
    """Keeps one process's worker going, in step with the other processes and with the file."""

    def __init__(self, worker: Worker, attributes: Mapping[str, object], path: Path | None) -> None:
        self.worker, self.attributes, self.path = worker, attributes, path
        self.spec, self.ledger, self.shapes = worker.run, worker.ledger, worker.shapes
        self.saved_at = time.monotonic()
        self.save_seconds: float | None = None

    def finish(self, progress: bool) -> xr.Dataset:
        """Return the whole result, or save what there is and raise."""
        with interrupts.deferred(self.path is not None) as signals, self.worker:
            try:
                stop = self._work(signals, progress)
                result = hosts.broadcast(self._snapshot())
            except (Exception, KeyboardInterrupt):
                self._remember()
                raise
            stop = stop or max(signals, default=0)
        if not stop:
            return result

        interrupts.remember(self.spec.present(store.mask(result)))
        if stop == signal.SIGTERM:
            raise SystemExit(128 + signal.SIGTERM)
        done = (result.finished | (result.elapsed >= self.spec.budget)).values.sum()
        count = f"{done:,} of {self.spec.replicas:,} {self.spec.replica_dim}s"
        where = "rc.last_partial() has the rest"
        where = where if self.path is None else f"the same call resumes from {self.path}"
        message = f"stopped with {count} done; {where}"
        raise interrupts.Interrupted(message, interrupts.last_partial())

    def _work(self, signals: list[int], progress: bool) -> int:
        """Go on until all processes are done or one has had a signal, and return its number."""
        worker, replicas, unit = self.worker, self.spec.replicas, f"{self.spec.replica_dim}s"
        bar = tqdm(total=replicas, unit=unit, bar_format=_BAR, leave=False) if progress else None
        with contextlib.nullcontext() if bar is None else bar:
            while True:
                meeting = time.monotonic() + _MEETING_SECONDS * (jax.process_count() > 1)
                failure = self._advance_until(meeting, signals)
                own = _News(worker.working, max(signals, default=0), self._due(), worker.left)
                news = hosts.exchange(own._replace(failure=failure and hosts.portable(failure)))
                if failure := failure or next(filter(None, (each.failure for each in news)), None):
                    self._save_after_failure()
                    raise failure
                if bar is not None:
                    bar.update(replicas - sum(each.left for each in news) - bar.n)
                stop = max(each.signal for each in news)
                if stop or not any(each.working for each in news):
                    return stop
                if news[hosts.FIRST].due:
                    self._snapshot()

    def _advance_until(self, meeting: float, signals: list[int]) -> Exception | None:
        """Do a round or more. An error is returned, so that all processes can stop together."""
        try:
            while self.worker.working:
                self.worker.advance()
                if signals or time.monotonic() >= meeting:
                    break
        except Exception as error:
            return error
        return None

    def _save_after_failure(self) -> None:
        self.worker.drain()
        if any(hosts.exchange(self.ledger.elapsed.any())):
            with contextlib.suppress(Exception):  # the first error is the one to report
                self._snapshot()

    def _due(self) -> bool:
        waited = time.monotonic() - self.saved_at
        if self.path is None or waited < CHECKPOINT_SECONDS:
            return False
        if self.save_seconds is not None:
            return waited > _WORK_PER_SAVE * self.save_seconds
        size = self.worker.checkpoint_bytes * jax.process_count() + programs.nbytes(
            self.ledger.rows
        )
        return waited > _WORK_PER_SAVE * size / sizing.SAVED_BYTES_PER_SECOND

    def _snapshot(self) -> xr.Dataset:
        """Save the run if it has a path. The result returned is whole on the first process."""
        self.worker.pause()
        started, processes = time.monotonic(), jax.process_count()
        running = {} if self.path is None else self.worker.states()
        whole = dataclasses.replace(self.ledger, parked=self.ledger.parked | running)
        for rank, share in enumerate(hosts.gather(whole.share(jax.process_index(), processes))):
            if rank != hosts.FIRST:
                whole.take_rows(share, rank, processes)
                whole.sums = {name: whole.sums[name] + share.sums[name] for name in whole.sums}
                whole.parked |= share.parked
        result = whole.result(self.spec, self.shapes, self.attributes)
        if (path := self.path) is not None:
            hosts.on_first(
                lambda: store.write(path, result, whole.checkpoint(self.spec, self.shapes))
            )
        self.saved_at = time.monotonic()
        self.save_seconds = self.saved_at - started
        return result

    def _remember(self) -> None:
        """Keep what a failed or abandoned run has found, for `rc.last_partial`."""
        with contextlib.suppress(Exception):
            result = self.ledger.result(self.spec, self.shapes, self.attributes)
            interrupts.remember(self.spec.present(store.mask(result)))
