"""What the driver needs to know about a job. A replica is one chain, pair or sample."""

import abc
import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

import jax
import xarray as xr

from .._pytree import Tree


class Report(NamedTuple):
    """Where one replica stands."""

    finished: jax.Array  # bool: it has its answer, which a larger budget would not change
    elapsed: jax.Array  # int64: the time simulated, in the unit of the budget
    values: dict[str, jax.Array]  # its row of the result


Draw: TypeAlias = dict[str, jax.Array]  # what one step adds to a replica's time series


class Job(abc.ABC):
    """One replica's simulation, as a pytree with pure methods that the driver maps and scans.

    Every call gets the same key, the replica's own. Randomness must come from that key and from
    counters in the state, and no result may depend on where `until` made the replica pause.
    """

    @abc.abstractmethod
    def start(self, key: jax.Array, given: Tree) -> Tree:
        """Return the first state: a pytree of plain arrays.

        `given` is what `Run.supply` made for the replica, or else the replica's index.
        """

    @abc.abstractmethod
    def step(self, key: jax.Array, state: Tree, until: jax.Array) -> tuple[Tree, Draw | None]:
        """Advance a little, never past the time `until`. A finished replica's report is final.

        A step that returns a `Draw` takes one unit of time, and may ignore `until`: the driver
        asks for no more of those than are due.
        """

    @abc.abstractmethod
    def report(self, state: Tree) -> Report:
        """Say where the replica stands. This runs often, so it must be cheap."""

    def essentials(self, state: Tree) -> Tree:
        """Return what a checkpoint must keep: configurations and clocks. A bool takes one bit."""
        return state

    def rebuild(self, first: Tree, essentials: Tree) -> Tree:
        """Undo `essentials`, given the state that `start` returns for the same replica."""
        return essentials


class Cost(NamedTuple):
    """Rough figures for one step of one replica, from which the driver sizes its batches."""

    nanoseconds: float  # on one CPU core; within a factor of ten will do
    scratch_bytes: int = 0  # temporary memory beside the state
    stride: int | None = None  # the time that a step covers, if a nearer `until` makes it cheaper


@dataclasses.dataclass(frozen=True)
class Run:
    """A job, how much of it to do, and how to label the result.

    The driver builds a Dataset with a variable for each reported or drawn value, the coordinates
    `finished` and `elapsed` along the replicas, and the attributes `kind`, `budget`, `partial`,
    `key`, the parameters and the notes.

    Attributes:
        kind: names the job in saved files.
        job: the simulation.
        cost: what a step of it costs.
        replicas: how many to run. A saved run can be extended to more.
        budget: the time at which an unfinished replica stops. A saved run can be given more.
        parameters: all else that determines the result: numbers, strings and 1-D arrays.
        present: turns the Dataset into what the caller gets, for partial runs too.
        replica_dim: the name of the dimension along the replicas.
        draws: the length of the dimension `draw`, for jobs whose steps return a `Draw`. The
            last so many steps of the budget are kept.
        dims: for each value that is not a scalar, the names of its own dimensions.
        coords: labels along those dimensions, or along `draw`.
        summed: reported values to add up over the replicas instead of keeping each.
        notes: attributes that do not affect the result, such as the engine.
        supply: makes a replica's own input on the host, from a key and its index, for `Job.start`.
            A saved run is accepted only if each replica in it is given the same input again.
        prepare: turns that input into the form that `Job.start` takes, which may vary by version.
        opaque: whether the job calls a function that no parameter identifies. A saved run is then
            accepted only if its beginning can be repeated.
        portable: whether every kind of device gives the same bits, so that replicas may move.
    """

    kind: str
    job: Job
    cost: Cost
    replicas: int
    budget: int
    parameters: Mapping[str, object]
    present: Callable[[xr.Dataset], object] = lambda dataset: dataset
    replica_dim: str = "chain"
    draws: int = 0
    dims: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    coords: Mapping[str, object] = dataclasses.field(default_factory=dict)
    summed: tuple[str, ...] = ()
    notes: Mapping[str, object] = dataclasses.field(default_factory=dict)
    supply: Callable[[jax.Array, int], Tree] | None = None
    prepare: Callable[[Tree], Tree] = lambda made: made
    opaque: bool = False
    portable: bool = True
