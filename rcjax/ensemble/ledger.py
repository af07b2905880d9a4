"""All that a run has learnt so far, kept on the host, and its form as Datasets."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np
import xarray as xr

from .. import __version__
from .._checks import Array
from . import store
from .job import Run
from .programs import Outcome, Shapes

_DEVICE_SEPARATOR = " and "


class Parked(NamedTuple):
    """A replica that is not in a slot, but can go on."""

    elapsed: int
    essentials: np.ndarray  # bytes


@dataclasses.dataclass
class Ledger:
    """Rows by replica, sums over replicas, and the states from which replicas can go on.

    Parked states only save time: a replica without one starts again and repeats its very bits.
    """

    finished: np.ndarray
    elapsed: np.ndarray
    counted: np.ndarray  # whether the sums include the replica
    inputs: np.ndarray  # a digest of the replica's own input, if it has one and has begun
    rows: dict[str, np.ndarray]
    sums: dict[str, np.ndarray]
    parked: dict[int, Parked]
    devices: set[str]

    @staticmethod
    def empty(run: Run, shapes: Shapes) -> "Ledger":
        """Return the ledger of a run that has not begun."""
        count, values = run.replicas, shapes.report.values
        rows = {
            name: np.zeros((count, *row.shape), row.dtype)
            for name, row in values.items()
            if name not in run.summed
        }
        for name, row in shapes.draw.items() if shapes.draw else ():
            rows[name] = np.empty((count, run.draws, *row.shape), row.dtype)
            store.as_numbers(rows[name]).fill(store.missing(row.dtype))
        sums = {name: np.zeros(values[name].shape, np.int64) for name in run.summed}
        flags, numbers = np.zeros(count, bool), np.zeros(count, np.int64)
        return Ledger(flags, numbers, flags.copy(), numbers.copy(), rows, sums, {}, set())

    def unsettled(self, budget: int) -> np.ndarray:
        """Tell which replicas have more to do."""
        return ~self.finished & ((self.elapsed < budget) | ~self.counted)

    def record(self, replicas: np.ndarray, outcome: Outcome, run: Run) -> np.ndarray:
        """Enter one round, and return the slots whose replica has no more to do."""
        report, drawn, sums, scans = outcome
        busy = replicas >= 0
        settled = busy & (report.finished | (report.elapsed >= run.budget))
        # A replica that had to start again says nothing new until it has caught up.
        slots = np.flatnonzero(settled | busy & (report.elapsed >= self.elapsed[replicas]))
        self.finished[replicas[slots]] = report.finished[slots]
        self.elapsed[replicas[slots]] = report.elapsed[slots]
        self.record_arrays(replicas[slots], {k: row[slots] for k, row in report.values.items()})
        self.counted[replicas[settled]] = True
        for name, total in sums.items():
            self.sums[name] += total
        if drawn:  # each of which is a scan of one step
            self._record_draws(
                replicas, drawn, report.elapsed - (run.budget - run.draws), int(scans)
            )
        return np.flatnonzero(settled)

    def _record_draws(
        self, replicas: np.ndarray, drawn: Mapping[str, Array], reached: Array, steps: int
    ) -> None:
        """Enter the steps that took each slot to `reached` draws, but for those of the burn-in."""
        for end in np.unique(reached[(replicas >= 0) & (reached > 0)]):
            slots, count = np.flatnonzero((replicas >= 0) & (reached == end)), min(steps, end)
            for name, values in drawn.items():
                block = values[steps - count : steps, slots].swapaxes(0, 1)
                self.rows[name][replicas[slots], end - count : end] = block

    def record_arrays(self, replicas: np.ndarray, values: Mapping[str, Array]) -> None:
        """Enter these replicas' rows of some reported values."""
        for name in values.keys() & self.rows.keys():
            self.rows[name][replicas] = values[name]

    def _by_replica(self) -> list[np.ndarray]:
        rows = [self.rows[name] for name in sorted(self.rows)]
        return [self.finished, self.elapsed, self.counted, self.inputs, *rows]

    def share(self, rank: int, processes: int) -> "Ledger":
        """Return views of the rows that one process owns, and its parked states."""
        own = slice(rank, None, processes)
        rows = {name: rows[own] for name, rows in self.rows.items()}
        parked = {index: state for index, state in self.parked.items() if index % processes == rank}
        books = self.finished[own], self.elapsed[own], self.counted[own], self.inputs[own]
        return Ledger(*books, rows, self.sums, parked, self.devices)

    def take_rows(self, share: "Ledger", rank: int, processes: int) -> None:
        """Overwrite the rows that one process owns."""
        self.rows = {name: self.rows[name] for name in share.rows}
        for own, given in zip(self._by_replica(), share._by_replica(), strict=True):
            own[rank::processes] = given
        self.devices |= share.devices

    def result(self, run: Run, shapes: Shapes, attributes: Mapping[str, object]) -> xr.Dataset:
        """Return the labelled result. In a partial one, draws not reached hold a fill value."""
        drawn = shapes.draw if shapes.draw else {}
        partial = bool(self.unsettled(run.budget).any())
        variables = {
            name: xr.Variable(run.dims.get(name, ()), total) for name, total in self.sums.items()
        }
        for name, rows in self.rows.items():
            leading = (run.replica_dim, "draw") if name in drawn else (run.replica_dim,)
            variables[name] = xr.Variable((*leading, *run.dims.get(name, ())), rows)
            if partial and name in drawn:
                variables[name] = store.with_fill_value(variables[name])
        coords = {
            run.replica_dim: np.arange(run.replicas),
            **({"draw": np.arange(run.draws)} if drawn else {}),
            "finished": (run.replica_dim, self.finished),
            "elapsed": (run.replica_dim, self.elapsed),
            **run.coords,
        }
        device = _DEVICE_SEPARATOR.join(sorted(self.devices))
        return xr.Dataset(
            variables, coords, {**attributes, "device": device, "partial": int(partial)}
        )

    def checkpoint(self, run: Run, shapes: Shapes) -> xr.Dataset:
        """Return what resuming needs beside the result."""
        variables: dict[str, tuple[object, np.ndarray]] = {"counted": ("replica", self.counted)}
        if run.supply:
            variables["input_digest"] = ("replica", self.inputs)
        if self.parked:
            times, states = zip(*self.parked.values(), strict=True)
            variables["parked_replica"] = ("parked", np.array(list(self.parked)))
            variables["parked_elapsed"] = ("parked", np.array(times))
            variables["parked_state"] = (("parked", "byte"), np.stack(states))
        return xr.Dataset(variables, attrs={"layout": _layout(run, shapes)})

    def restore(self, result: xr.Dataset, checkpoint: xr.Dataset, run: Run, shapes: Shapes) -> None:
        """Take in a saved run with no more replicas, draws or budget than this one."""
        count = checkpoint.sizes["replica"]
        self.finished[:count], self.elapsed[:count] = result.finished.values, result.elapsed.values
        self.counted[:count] = checkpoint.counted.values
        self.inputs[:count] = checkpoint.get("input_digest", 0)
        self.devices = set(result.attrs.get("device", "").split(_DEVICE_SEPARATOR)) - {""}
        if not self.unsettled(run.budget)[:count].all():
            # An earlier version reported less, and not all replicas will run again to make up.
            self.rows = {name: rows for name, rows in self.rows.items() if name in result.variables}
        for name, array in (self.rows | self.sums).items():
            if name in result.variables:
                saved = store.as_numbers(result[name].values)
                store.as_numbers(array)[tuple(map(slice, saved.shape))] = saved
        if "parked" in checkpoint.dims and checkpoint.attrs["layout"] == _layout(run, shapes):
            times, states = (
                checkpoint.parked_elapsed.values.tolist(),
                checkpoint.parked_state.values,
            )
            replicas = checkpoint.parked_replica.values.tolist()
            self.parked = dict(zip(replicas, map(Parked, times, states), strict=True))


def _layout(run: Run, shapes: Shapes) -> str:
    """Describe the parked states, so that only those which mean the same are taken up."""
    essentials = jax.eval_shape(type(run.job).essentials, run.job, shapes.state)
    leaves = [f"{leaf.dtype}{list(leaf.shape)}" for leaf in jax.tree.leaves(essentials)]
    return " ".join([__version__, "bytes of", *leaves])
