"""All that a run has learnt so far, kept on the host, and its form as Datasets."""

import dataclasses
from typing import Any

import jax
import numpy as np
import xarray as xr

from .. import __version__
from .job import Draw, Report, Run
from .sizing import Shapes


@dataclasses.dataclass
class Ledger:
    """Rows by replica, sums over replicas, and the states from which replicas can go on.

    Parked states only save time: a replica without one starts again and repeats its very bits.
    """

    finished: np.ndarray
    elapsed: np.ndarray
    counted: np.ndarray  # whether the sums include the replica
    rows: dict[str, np.ndarray]
    sums: dict[str, np.ndarray]
    parked: dict[int, Any]

    @staticmethod
    def empty(run: Run, shapes: Shapes) -> "Ledger":
        """Return the ledger of a run that has not begun."""
        count, values = run.replicas, shapes.report.values
        rows = {
            name: np.zeros((count, *row.shape), row.dtype)
            for name, row in values.items()
            if name not in run.summed
        }
        for name, row in shapes.draw.values.items() if shapes.draw else ():
            rows[name] = np.zeros((count, run.draws, *row.shape), row.dtype)
        sums = {name: np.zeros(values[name].shape, np.int64) for name in run.summed}
        flags = np.zeros(count, bool)
        return Ledger(flags, np.zeros(count, np.int64), flags.copy(), rows, sums, {})

    def unsettled(self, budget: int) -> np.ndarray:
        """Tell which replicas have more to do."""
        return ~self.finished & ((self.elapsed < budget) | ~self.counted)

    def record(self, replicas: np.ndarray, report: Report, drawn: Draw | None, budget: int) -> Any:
        """Enter one round, and return the mask of slots whose replica has no more to do."""
        settled = (replicas >= 0) & (report.finished | (report.elapsed >= budget))
        # A replica that had to start again says nothing new until it has caught up.
        slots = np.flatnonzero(
            settled | (replicas >= 0) & (report.elapsed >= self.elapsed[replicas])
        )
        self.finished[replicas[slots]] = report.finished[slots]
        self.elapsed[replicas[slots]] = report.elapsed[slots]
        uncounted = settled & ~self.counted[replicas]
        self.counted[replicas[uncounted]] = True
        for name, values in report.values.items():
            if name in self.sums:
                self.sums[name] += values[uncounted].sum(axis=0)
            else:
                self.rows[name][replicas[slots]] = values[slots]
        if drawn is not None:
            slot, step = np.nonzero((replicas[:, None] >= 0) & (drawn.number >= 0))
            for name, values in drawn.values.items():
                self.rows[name][replicas[slot], drawn.number[slot, step]] = values[slot, step]
        return settled

    def share(self, rank: int, processes: int) -> "Ledger":
        """Return views of the rows that one process owns."""
        finished, elapsed, counted, rows = jax.tree.map(
            lambda rows: rows[rank::processes],
            (self.finished, self.elapsed, self.counted, self.rows),
        )
        parked = {index: state for index, state in self.parked.items() if index % processes == rank}
        return Ledger(finished, elapsed, counted, rows, self.sums, parked)

    def merged(self, shares: list["Ledger"]) -> "Ledger":
        """Take in every process's rows, and return the ledger of the whole run."""
        for rank, share in enumerate(shares):
            own = self.share(rank, len(shares))
            own.finished[:], own.elapsed[:], own.counted[:] = (
                share.finished,
                share.elapsed,
                share.counted,
            )
            for name, rows in share.rows.items():
                own.rows[name][:] = rows
        sums = {name: np.sum([share.sums[name] for share in shares], 0) for name in self.sums}
        parked = {index: state for share in shares for index, state in share.parked.items()}
        return dataclasses.replace(self, sums=sums, parked=parked)

    def result(self, run: Run, shapes: Shapes, attributes: dict[str, Any]) -> xr.Dataset:
        """Return the labelled result."""
        drawn = shapes.draw.values if shapes.draw else {}
        variables = {name: (run.dims.get(name, ()), total) for name, total in self.sums.items()}
        for name, rows in self.rows.items():
            leading = (run.replica_dim, "draw") if name in drawn else (run.replica_dim,)
            variables[name] = ((*leading, *run.dims.get(name, ())), rows)
        coords = {
            run.replica_dim: np.arange(run.replicas),
            **({"draw": np.arange(run.draws)} if drawn else {}),
            "finished": (run.replica_dim, self.finished),
            "elapsed": (run.replica_dim, self.elapsed),
            **run.coords,
        }
        partial = int(self.unsettled(run.budget).any())
        return xr.Dataset(variables, coords, attributes | {"partial": partial})

    def checkpoint(self, shapes: Shapes) -> xr.Dataset:
        """Return what resuming needs beside the result."""
        variables: dict[str, Any] = {"counted": ("replica", self.counted)}
        if self.parked:
            times, states = zip(*self.parked.values(), strict=True)
            variables["parked_replica"] = ("parked", np.array(list(self.parked)))
            variables["parked_elapsed"] = ("parked", np.array(times))
            for k, rows in enumerate(zip(*states, strict=True)):
                flat = np.stack(rows).reshape(len(rows), -1)
                variables[f"state_{k}"] = (("parked", f"entry_{k}"), flat)
        return xr.Dataset(variables, attrs={"layout": _layout(shapes)})

    def restore(self, result: xr.Dataset, checkpoint: xr.Dataset, shapes: Shapes) -> None:
        """Take in a saved run with no more replicas, draws or budget than this one."""
        count = checkpoint.sizes["replica"]
        self.finished[:count], self.elapsed[:count] = result.finished.values, result.elapsed.values
        self.counted[:count] = checkpoint.counted.values
        for name, array in (self.rows | self.sums).items():
            array[tuple(slice(size) for size in result[name].shape)] = result[name].values
        if "parked" in checkpoint.dims and checkpoint.attrs["layout"] == _layout(shapes):
            leaves = [
                checkpoint[f"state_{k}"].values.reshape(checkpoint.sizes["parked"], *leaf.shape)
                for k, leaf in enumerate(jax.tree.leaves(shapes.state))
            ]
            saved = zip(
                checkpoint.parked_replica.values, checkpoint.parked_elapsed.values, strict=True
            )
            for row, (replica, time) in enumerate(saved):
                self.parked[int(replica)] = (time, [leaf[row] for leaf in leaves])


def _layout(shapes: Shapes) -> str:
    leaves = [f"{leaf.dtype}{list(leaf.shape)}" for leaf in jax.tree.leaves(shapes.state)]
    return " ".join([__version__, *leaves])
