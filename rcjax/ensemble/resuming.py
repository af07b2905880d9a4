"""Taking up a saved run, after making sure that it answers the same question."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import jax
import numpy as np
import xarray as xr

from .. import __version__
from . import hosts, inputs, store
from .job import Run
from .ledger import Ledger
from .programs import Shapes

_REPEATED_DRAWS = 64  # of every chain
_REPEATED_REPLICAS = 64  # of a job without draws
# Attributes that hold digests of traced functions, whose text changes with rcjax and with JAX.
_FINGERPRINTS = ("dynamics_digest", "arrived_digest", "set_of_observables")


def resume(
    path: Path,
    run: Run,
    key: jax.Array,
    identity: Mapping[str, object],
    shapes: Shapes,
    ledger: Ledger,
    rehearse: Callable[[Run], xr.Dataset],
) -> xr.Dataset | None:
    """Enter any saved run in every process's ledger, and return it if there is no more to do."""
    saved: list[xr.Dataset] = []  # the result and the checkpoint, on the first process alone

    def read() -> tuple[int, int, int, bool] | None:
        if not path.exists():
            return None
        result, checkpoint = store.read(path, masked=False)
        outdated = _outdated_fingerprints(result.attrs, identity)
        store.check_same_run(path, result.attrs | outdated, identity)
        replicas, budget = result.sizes[run.replica_dim], int(result.attrs["budget"])
        if replicas > run.replicas or budget > run.budget:
            raise ValueError(
                f"{path} holds a larger run, of {replicas:,} {run.replica_dim}s and up to "
                f"{budget:,} steps each: ask for at least as much, or choose another path"
            )
        if "counted" not in checkpoint:
            raise ValueError(f"{path} has no checkpoint to go on from: choose another path")
        ledger.restore(result, checkpoint, run, shapes)
        saved.append(result)
        unknown_inputs = run.supply is not None and not ledger.inputs[ledger.elapsed > 0].all()
        unidentified = run.opaque or unknown_inputs or bool(outdated)
        return replicas, budget, result.attrs["partial"], unidentified

    found = hosts.on_first(read)
    if found is None:
        return None
    replicas, budget, partial, unidentified = found
    _share_out(ledger)
    _check_inputs(path, run, key, ledger)
    if unidentified:
        repeated = rehearse(_beginning(run, replicas, budget))
        hosts.on_first(lambda: _check_repeated(path, run, saved[0], repeated))
    if partial or (replicas, budget) != (run.replicas, run.budget):
        return None
    return hosts.on_first(saved.pop)


def _outdated_fingerprints(
    saved: Mapping[str, object], identity: Mapping[str, object]
) -> dict[str, object]:
    """Return this run's fingerprints, where the saved ones may differ by an upgrade alone."""
    if (saved["rcjax_version"], saved["jax_version"]) == (__version__, jax.__version__):
        return {}

    def without_digests(value: object) -> str:
        return re.sub(r"\b[0-9a-f]{16,}\b", "", str(value))

    return {
        name: identity[name]
        for name in _FINGERPRINTS
        if name in identity
        and saved.get(name) != identity[name]
        and without_digests(saved.get(name)) == without_digests(identity[name])
    }


def _share_out(ledger: Ledger) -> None:
    rank, processes = jax.process_index(), jax.process_count()
    share = hosts.scatter(ledger.share(other, processes) for other in range(processes))
    ledger.parked = share.parked
    if not hosts.is_first():
        ledger.take_rows(share, rank, processes)


def _check_inputs(path: Path, run: Run, key: jax.Array, ledger: Ledger) -> None:
    if run.supply is None:
        return
    own = np.arange(run.replicas) % jax.process_count() == jax.process_index()
    found = inputs.first_changed(run, key, np.where(own, ledger.inputs, inputs.UNKNOWN))
    if changed := [replica for replica in hosts.exchange(found) if replica is not None]:
        raise ValueError(
            f"{path} holds a run in which {run.replica_dim} {min(changed):,} was given another "
            "graph or input of its own: pass the same function, or choose another path"
        )


def _beginning(run: Run, replicas: int, budget: int) -> Run:
    """Return a short run that a saved one of this extent must contain."""
    if not run.draws:
        return dataclasses.replace(run, replicas=min(replicas, _REPEATED_REPLICAS), budget=budget)
    burn_in = run.budget - run.draws
    draws = min(budget - burn_in, _REPEATED_DRAWS)
    return dataclasses.replace(run, replicas=replicas, budget=burn_in + draws, draws=draws)


def _check_repeated(path: Path, run: Run, saved: xr.Dataset, repeated: xr.Dataset) -> None:
    dims = [dim for dim in (run.replica_dim, "draw") if dim in repeated.dims]
    saved = store.mask(saved.isel({dim: slice(repeated.sizes[dim]) for dim in dims}))
    settled = (saved.finished | (saved.elapsed >= repeated.attrs["budget"])).values
    for name, again in repeated.items():
        if name in saved and again.dims[: len(dims)] == tuple(dims):
            before = saved[name].values.astype(np.float64)
            same = np.isclose(before, again.values, rtol=1e-9, atol=0) | np.isnan(before)
            if not (same if run.draws else same[settled]).all():
                raise ValueError(
                    f"{path} holds a run whose {name} this call does not repeat, so a function "
                    "that it was given has changed: pass the same one, or choose another path"
                )
