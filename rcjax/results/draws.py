"""One run's complete draws: what they are draws of, and whether they can be believed."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..ensemble.jobs import heads
from . import sizes
from .burn_in import BurnIn
from .diagnostics import ChainMean, Design, judge
from .points import as_run, scalar_coordinates

Drawn: TypeAlias = (
    xr.Dataset | xr.DataArray | Mapping[str, ArrayLike] | np.ndarray | jax.Array | Sequence[float]
)
Names: TypeAlias = str | Sequence[str] | None

# If one of these shows that the chains have not mixed, no other observable is believed either.
_WITNESSES = ("open_edges", "clusters", "largest_cluster", "largest_class")
_COLOURLESS = (
    *("open_edges", "clusters", "largest_cluster", "second_cluster", "large_vertices"),
    *("second_moment", "fourth_moment", "boundary_connected", "configuration"),
)
_OF_COLOURS = ("largest_class", "magnetisation", "colours", "counts")
_LONG_DIMS = {"edge", "vertex", "colour"}


class Undefined(ValueError):
    """The run lacks what a quantity needs."""


class Draws:
    """The complete draws of a run, or of one point of a scan, or of plain arrays.

    Attributes:
        dataset: the draws, with chain and draw as the first dimensions.
        facts: the run's attributes.
        design: how the draws were made.
    """

    def __init__(self, run: Drawn) -> None:
        dataset = _as_dataset(run)
        if any(dataset[name].ndim > 2 for name in _WITNESSES if name in dataset):
            raise ValueError("the dataset holds several runs: select one with .sel")
        if "done" in dataset.coords:
            dataset = as_run(dataset)
        self.dataset = _complete(dataset).transpose("chain", "draw", ...)
        self.facts: dict[str, Any] = dataset.attrs | scalar_coordinates(dataset)
        self.design = Design(
            self.dataset["start"].values,
            independent=self.facts.get("dynamics") == "perfect",
            fresh=self.facts.get("fresh_graph") == 1,
        )
        self._values = {
            str(name): self.dataset.variables[name].values
            for name in self.dataset.data_vars
            if self.dataset.variables[name].dims[:2] == ("chain", "draw")
        }

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._values:
            raise ValueError(f"the dataset has no draws of {name!r}: it has {', '.join(self)}")
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def entries(self, names: Names) -> Iterator[tuple[str, str, tuple[int, ...]]]:
        """Yield each number that is drawn: its variable's name, its own name, and its index."""
        if names is None:
            names = [name for name in self if not _LONG_DIMS & set(self.dataset[name].dims)]
        for name in [names] if isinstance(names, str) else names:
            for index in np.ndindex(self[name].shape[2:]):
                yield name, f"{name}{list(index)}" if index else name, index

    def entry(self, name: str, index: tuple[int, ...]) -> np.ndarray:
        """Return the series of one entry of a variable."""
        where: tuple[slice | int, ...] = (slice(None), slice(None), *index)
        return self[name][where] if index else self[name]

    def mean(self, series: np.ndarray) -> ChainMean:
        """Return the estimate of a series over (chain, draw)."""
        known = [found for name, found in self._witnesses.items() if series is self[name]]
        found = known[0] if known else judge(series, self.design)
        if self.veto and not found.unmixed:
            return found.withheld(self.veto)
        if self.burn_in is None or found.reason:
            return found
        return self.burn_in.widened(series, found)

    def deviations_product(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Return a series whose mean is the covariance, and whose error is the covariance's.

        With a disorder for each chain it is the thermal covariance, averaged over the disorder.
        """
        axis = 1 if self.design.fresh else None
        one, other = (x - x.mean(axis, np.float64, keepdims=True) for x in (one, other))
        if not self.design.fresh:
            return one * other
        # Centring takes away the covariance of a chain's own means, which its halves estimate.
        half = one.shape[1] // 2
        lost = one[:, :half].mean(axis=1) * other[:, :half].mean(axis=1)
        return one * other + lost[:, None]

    @functools.cached_property
    def _witnesses(self) -> dict[str, ChainMean]:
        if self.design.independent:
            return {}
        return {name: judge(self[name], self.design) for name in _WITNESSES if name in self}

    @functools.cached_property
    def burn_in(self) -> BurnIn | None:
        """The evidence of the burn-in, if it was recorded and its witness has an estimate."""
        name = self.facts.get("burn_in_witness")
        head = heads.rows(self.dataset)
        if head is None or name not in self._witnesses:
            return None
        found = self._witnesses[name]
        if found.reason:
            return None
        every = self.facts.get("every", 1)
        sweeps = self.facts["burn_in"] + every * (self.dataset["draw"].values + 1)
        return BurnIn(head, self[name], found, sweeps, self.design)

    @functools.cached_property
    def veto(self) -> str | None:
        """Why no observable of this run gets an estimate, if that is so."""
        unmixed = {name: found for name, found in self._witnesses.items() if found.unmixed}
        if not unmixed:
            return None if self.burn_in is None else self.burn_in.reason
        # The slowest witness asks for the most draws.
        name = min(unmixed, key=lambda name: np.nan_to_num(unmixed[name].ess))
        kind, detail = str(unmixed[name].reason).split(": ", 1)
        return f"{kind}: {name} shows it, since {detail}"

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of chains and of draws."""
        return self.dataset.sizes["chain"], self.dataset.sizes["draw"]

    @functools.cached_property
    def slowness(self) -> float:
        """The draws that are worth one independent draw of the open edges and the clusters."""
        found = [self._witnesses.get(name, ChainMean()) for name in ("open_edges", "clusters")]
        return max([1.0, *(math.prod(self.shape) / one.ess for one in found if one.ess > 0)])

    @property
    def seed(self) -> object:
        """Something that is equal for runs that may share their random numbers."""
        if "source_seed" in self.dataset.coords:
            return int(self.dataset["source_seed"].values.min())
        return self.facts.get("seed", str(self.facts.get("key")))

    @property
    def device(self) -> str | None:
        """The device that made the draws, if the run says."""
        return self.facts.get("device")

    @property
    def knows_model(self) -> bool:
        """Whether the attributes give p, q and the number of vertices."""
        known = set(self.facts) | ({"p"} if self.facts.get("fresh_p") else set())
        known |= {"num_vertices"} if sizes.differ(self.dataset) else set()
        return {"p", "q", "num_vertices"} <= known or {"lam", "q", "n"} <= known

    @property
    def p(self) -> np.ndarray:
        """The run's p: one number if all edges share it, else one for each edge.

        If each chain drew its own, they are all NaN.
        """
        if self.facts.get("fresh_p"):
            return np.full(max(int(self.facts.get("num_edges", 1)), 1), np.nan)
        if "p" not in self.facts and {"lam", "n"} <= set(self.facts):
            return np.asarray(self.facts["lam"] / self.facts["n"])
        p = np.asarray(self._parameter("p"), float)
        return np.asarray(p.flat[0]) if len(np.unique(p)) == 1 else p

    @property
    def q(self) -> float:
        """The run's q."""
        return float(self._parameter("q"))

    @property
    def num_vertices(self) -> int:
        """The number of vertices of the run's graph, or of each of its graphs."""
        if sizes.differ(self.dataset):
            counts = np.unique(self.dataset[sizes.OWN["num_vertices"]])
            if len(counts) > 1:
                raise Undefined(
                    "the quantity needs one number of vertices, and the chains' graphs differ in "
                    "it: divide each chain's draws by its own_vertices instead"
                )
            return int(counts[0])
        return int(self._parameter("n" if "n" in self.facts else "num_vertices"))

    @property
    def has_field(self) -> bool:
        """Whether a field favours one colour, so that a cluster's weight is not q."""
        return bool(np.any(self.facts.get("field", 0)))

    def _parameter(self, name: str) -> float:
        if self.facts.get(name) is None:
            raise ValueError(
                f"the dataset has lost the attribute {name}: copy the attributes p and q, and the "
                "others, from the run"
            )
        return self.facts[name]

    def obstacle_in_q(self, name: str) -> str | None:
        """Say why the draws do not tell how the mean of this variable varies with q."""
        if self.has_field:
            return "undefined: in a field, q is not the weight of a cluster"
        if "clusters" not in self:
            return "not recorded: varying q needs clusters"
        if name in _COLOURLESS or name in self.facts.get("colourless_observables", "").split(", "):
            return None
        own = [
            entry.split()[0] for entry in self.facts.get("set_of_observables", "none").split(",")
        ]
        # Once variables have been dropped, the absence of colours proves nothing.
        dropped = "largest_cluster" not in self
        if name in own or dropped or any(variable in self for variable in _OF_COLOURS):
            return "undefined: it may involve colours, which need a whole q"
        return None


def to_arviz(run: Drawn) -> xr.DataTree:
    """Return the complete draws as ArviZ takes them: a DataTree with the group `posterior`.

    Args:
        run: the result of `rc.sample` or `rc.mean_field.sample`, or one point of a scan.
    """
    draws = Draws(run)
    posterior = draws.dataset[list(draws)].reset_coords(drop=True)
    posterior.attrs = {name: value for name, value in draws.facts.items() if not np.ndim(value)}
    return xr.DataTree.from_dict({"posterior": posterior})


def _as_dataset(run: Drawn) -> xr.Dataset:
    """Return a Dataset with the dimensions chain and draw, and the coordinate `start`."""
    if isinstance(run, xr.DataArray):
        dataset = run.to_dataset(name=run.name or "x")
    elif isinstance(run, xr.Dataset):
        dataset = run
    else:
        arrays = run if isinstance(run, Mapping) else {"x": run}
        dataset = xr.Dataset(
            {name: _labelled(str(name), values) for name, values in arrays.items()}
        )
    if "draw" not in dataset.dims:
        raise ValueError("the dataset has no dimension draw: pass the result of rc.sample")
    if "chain" not in dataset.dims:
        own = [name for name in ("start", "recorded") if name in dataset.coords]
        lifted = {name: ("chain", dataset[name].values[None]) for name in own}
        dataset = dataset.drop_vars(own).expand_dims("chain").assign_coords(lifted)
    if not dataset.sizes["chain"]:
        raise ValueError("the dataset has no chains: select at least one")
    if "start" not in dataset.coords:
        dataset = dataset.assign_coords(start=("chain", np.zeros(dataset.sizes["chain"])))
    return dataset


def _labelled(name: str, values: ArrayLike) -> xr.Variable:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise TypeError(
            "the draws must be a Dataset, or arrays of real numbers over draw or (chain, draw), "
            f"got {type(values).__name__}"
        )
    array = np.atleast_2d(array)
    return xr.Variable(
        ("chain", "draw", *(f"{name}_dim_{k}" for k in range(array.ndim - 2))), array
    )


def _complete(dataset: xr.Dataset) -> xr.Dataset:
    """Cut a partial run to its largest block of chains and draws that has every start in it."""
    if "recorded" not in dataset.coords:
        return dataset
    lengths = (dataset.draw < dataset.recorded).sum("draw").values
    starts = dataset.start.values
    most = min(lengths[starts == start].max() for start in np.unique(starts))
    options = np.sort(np.minimum(lengths, most))[::-1]
    length = options[np.argmax(options * np.arange(1, len(options) + 1))]
    return dataset.isel(chain=lengths >= length, draw=slice(length))
