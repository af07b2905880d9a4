"""Runs any job to its end: resuming, progress, checkpoints, interrupts and the result."""

import contextlib
import dataclasses
import os
import signal
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray as xr
from tqdm import tqdm

from .. import __version__, _checks, _random
from . import hosts, interrupts, sizing, store
from .batch import supplied
from .job import Run
from .ledger import Ledger
from .worker import Worker

Out = str | os.PathLike[str] | None

CHECKPOINT_SECONDS = 20.0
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
    _checks.wide_numbers()
    key = _random.as_key(key)
    identity = _identity(spec, key)
    with contextlib.ExitStack() as stack:
        path = saved = None
        if out is not None:
            path = hosts.on_first(lambda: stack.enter_context(store.claim(out)))
            saved = hosts.on_first(lambda: _saved_run(path, spec, identity))
        shapes = sizing.shapes_of(spec, key, supplied(spec, key, 0))
        sizing.check_result_fits(spec, shapes, path is not None)
        ledger = Ledger.empty(spec, shapes)
        if saved is not None:
            result, checkpoint = saved
            if not result.attrs["partial"] and _extent(result, spec) == _wanted(spec):
                return spec.present(result)
            ledger.restore(result, checkpoint, shapes)
        if jax.process_index() > 0:
            ledger.sums = jax.tree.map(np.zeros_like, ledger.sums)
        worker = Worker(spec, key, shapes, ledger, batch, path is not None)
        versions = {"rcjax_version": __version__, "jax_version": jax.__version__}
        attributes = identity | {"budget": spec.budget, **spec.notes, **versions}
        attributes["numpy_version"] = np.__version__
        return _supervise(worker, attributes, path, progress and jax.process_index() == 0)


def check_concrete(kind: str, *values: Any) -> None:
    """Refuse to run an ensemble on traced values."""
    if _checks.is_traced(*values):
        raise TypeError(
            f"{kind} are computed from the host, not under jit, vmap or grad: "
            "use rc.scan for a grid, or a dynamics' init and step"
        )


def _identity(spec: Run, key: jax.Array) -> dict[str, Any]:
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
        digests = hosts.gather(store.digest(*identity.values(), *_wanted(spec)))
        if len(set(digests)) > 1:
            raise ValueError("every process must be given the same key and parameters")
    return identity


def _wanted(spec: Run) -> tuple[int, int]:
    return spec.replicas, spec.budget


def _extent(result: xr.Dataset, spec: Run) -> tuple[int, int]:
    return result.sizes[spec.replica_dim], int(result.attrs["budget"])


def _saved_run(path: Path, spec: Run, identity: dict[str, Any]) -> Any:
    if not path.exists():
        return None
    result, checkpoint = store.read(path)
    store.check_same_run(path, result.attrs, identity)
    replicas, budget = _extent(result, spec)
    if replicas > spec.replicas or budget > spec.budget:
        raise ValueError(
            f"{path} holds a larger run, of {replicas:,} {spec.replica_dim}s and up to {budget:,} "
            "steps each: ask for at least as much, or choose another path"
        )
    return result, checkpoint


def _supervise(
    worker: Worker, attributes: dict[str, Any], path: Path | None, progress: bool
) -> Any:
    spec, ledger, processes = worker.run, worker.ledger, jax.process_count()

    def snapshot() -> xr.Dataset:
        """Gather the whole run, and save it if it has a path."""
        worker.pause()
        running = worker.states() if path is not None else {}
        whole = dataclasses.replace(ledger, parked=ledger.parked | running)
        if processes > 1:
            whole = whole.merged(hosts.gather(whole.share(jax.process_index(), processes)))
        result = whole.result(spec, worker.shapes, attributes)
        if path is not None:
            hosts.on_first(lambda: store.write(path, result, whole.checkpoint(worker.shapes)))
        return result

    bar = tqdm(
        total=spec.replicas,
        unit=f"{spec.replica_dim}s",
        bar_format=_BAR,
        disable=not progress,
        leave=False,
    )
    with bar, interrupts.deferred(path is not None) as signals, worker:
        try:
            saved_at = time.monotonic()
            while True:
                meeting = time.monotonic() + _MEETING_SECONDS * (processes > 1)
                while worker.working:
                    worker.advance()
                    if signals or time.monotonic() >= meeting:
                        break
                due = path is not None and time.monotonic() - saved_at > CHECKPOINT_SECONDS
                news = np.array(
                    hosts.gather((worker.working, max(signals, default=0), due, worker.left))
                )
                working, stop, due = news[:, :3].max(axis=0)
                bar.update(spec.replicas - news[:, 3].sum() - bar.n)
                if stop or not working:
                    break
                if due:
                    snapshot()
                    saved_at = time.monotonic()  # or a slow disk would leave no time for the work
            result = snapshot()
        except (Exception, KeyboardInterrupt):
            with contextlib.suppress(Exception):  # the first error is the one to report
                interrupts.remember(spec.present(ledger.result(spec, worker.shapes, attributes)))
            raise
        stop = stop or max(signals, default=0)
    if not stop:
        return spec.present(result)

    interrupts.remember(spec.present(result))
    where = f"the same call resumes from {path}" if path else "rc.last_partial() has the rest"
    done = (result.finished | (result.elapsed >= spec.budget)).values.sum()
    message = f"stopped with {done:,} of {spec.replicas:,} {spec.replica_dim}s done; {where}"
    if stop == signal.SIGTERM:
        raise SystemExit(128 + signal.SIGTERM)
    raise interrupts.Interrupted(message, interrupts.last_partial())
