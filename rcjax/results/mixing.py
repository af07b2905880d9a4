"""The mixing profile: how far Glauber dynamics is from equilibrium at each time."""

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from .. import _formats
from .._formats import Json
from . import distance
from .coupling import CouplingTimes
from .distance import Contrast, Staircase
from .points import as_run
from .survival import Estimate, check_chance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KIND = "mixing profile"
# The open edges of four chains, from the fewest to the most. A chain in equilibrium lies between
# the two that began earlier. All are 0 from the pair's coupling time on.
COUNTS = ("from_closed", "from_closed_earlier", "from_open_earlier", "from_open")
MOST_DEFAULT_TIMES = 1024  # whatever the budget
_USUAL_LEVELS = {0.75, 0.5, 0.25, 0.1, 0.01}


class MixingProfile:
    """Confidence bounds on d(t), the total variation from equilibrium after the worst start.

    With the chance `confidence`, lower ≤ d ≤ upper at all times at once, and so the interval of
    `mixing_time` holds for every ε at once.

    Args:
        dataset: a run's Dataset, or one point selected from the Dataset of `rc.scan`.
        confidence: the level of the bounds; by default that of the run.

    Attributes:
        dataset: all that the run recorded, with its parameters in `attrs`.
        times: int64: the numbers of updates at which `lower` and `upper` are given, from 0 on.
        confidence: the level of the bounds.
    """

    def __init__(self, dataset: xr.Dataset, confidence: float | None = None) -> None:
        if not {"coupling_time", *COUNTS} <= set(dataset) or dataset["coupling_time"].ndim != 1:
            raise ValueError(
                "the Dataset must hold one run of mixing_profile: from a scan, select one point"
            )
        if dataset.attrs.get("kind") == "scan":
            dataset = _with_whole_numbers(as_run(dataset))
        if isinstance(dataset.attrs.get("recorded_times"), str):
            # The default times go on to the budget, which may be long after the last meeting.
            needed = np.searchsorted(dataset["time"].values, dataset["coupling_time"].values.max())
            dataset = dataset.isel(record=slice(needed + 1))
        level = dataset.attrs.get("confidence", 0.95) if confidence is None else confidence
        self.confidence = check_chance("confidence", level)
        self.dataset = dataset.assign_attrs(confidence=self.confidence)
        self.times: np.ndarray = np.r_[0, dataset["time"].values]

    def with_confidence(self, confidence: float) -> "MixingProfile":
        """Return the bounds that the same pairs give at another level."""
        return MixingProfile(self.dataset, confidence)

    @functools.cached_property
    def coupling_times(self) -> CouplingTimes:
        """The pairs' coupling times, with their statistics and `relaxation_time`."""
        dataset = self.dataset.drop_dims("record").rename(coupling_time="times")
        return CouplingTimes(dataset.assign_attrs(kind="coupling times"))

    @property
    def censored(self) -> int:
        """The number of pairs that have not met."""
        return self.coupling_times.censored

    @property
    def partial(self) -> bool:
        """Whether the run was stopped early. The bounds then still hold, but are wider."""
        return self.coupling_times.partial

    @property
    def _sweep(self) -> int:
        return max(int(self.dataset.attrs["num_edges"]), 1)

    @functools.cached_property
    def _pairs_used(self) -> int:
        """All pairs, but for those at the end of a partial run that have not begun."""
        times = self.coupling_times.times
        return max(len(np.trim_zeros(times, "b")), 1) if self.partial else len(times)

    @property
    def _risk(self) -> float:
        """The chance of failing that each of the two bounds may have."""
        # Where a run stops depends on its data, so its bounds must hold for any number of pairs.
        return (1 - self.confidence) / 2 / (self.dataset.sizes["pair"] if self.partial else 1)

    @functools.cached_property
    def _staircase(self) -> Staircase:
        run, used = self.coupling_times, self._pairs_used
        return distance.upper_bound(run.times[:used], run.coalesced[:used], self._risk)

    @functools.cached_property
    def upper(self) -> np.ndarray:
        """The upper bound at each of the `times`. It holds at all later times too."""
        return self._staircase.at(self.times)

    @functools.cached_property
    def lower(self) -> np.ndarray:
        """The lower bound at each of the `times`. It holds at all earlier times too."""
        bottom, below, above, top = (self.dataset[x].values[: self._pairs_used] for x in COUNTS)
        # Equilibrium lies between the two extremes, and so at least half as far from one of them.
        contrasts = [
            Contrast(bottom, below, 1),
            Contrast(above, top, 1),
            Contrast(bottom, top, 0.5),
        ]
        risk = self._risk
        if self.partial:  # the tests that are chosen depend on the stop too, so all must hold
            risk /= len(contrasts) * self._sweep * max(len(self.times), MOST_DEFAULT_TIMES)
        bound = distance.lower_bound(contrasts, risk)
        return np.r_[bound[0], bound]

    def mixing_time(self, epsilon: float = 0.25) -> tuple[int, int | float]:
        """Return (low, high): the first time at which d(t) < ε lies between them, in updates.

        `high` is infinite if too few pairs have met. For systematic scan it is rounded up to whole
        sweeps, since only sweeps form a time-homogeneous chain.
        """
        epsilon = check_chance("epsilon", epsilon)
        far = self.times[self.lower > epsilon]
        low = int(far[-1]) + 1 if len(far) else 0
        period = self._sweep if self.dataset.attrs["scan"] == "systematic" else 1
        times, levels = self._staircase
        times = times + -times % period  # rounded up to a multiple
        # Pairs that have not met can be started afresh, so d(kt) ≤ P(T > t)^k.
        repeats = np.floor(math.log(epsilon) / np.log(levels[levels < 1])) + 1
        high = (repeats * times[levels < 1]).min(initial=math.inf)
        return low, int(high) if math.isfinite(high) else math.inf

    def estimates(self, confidence: float = 0.95) -> dict[str, Estimate]:
        """Return what `rc.scan` tabulates for each point. The mixing time has limits alone."""
        low, high = self.with_confidence(confidence).mixing_time()
        limits = Estimate(math.nan, float(low), float(high), math.nan)
        return {"mixing_time": limits} | self.coupling_times.estimates(confidence)

    def summary(self, epsilon: float = 0.25) -> str:
        """Describe the run, and the mixing time at this ε and a few others, as `print` does."""
        run, attrs = self.coupling_times, self.dataset.attrs
        count, sweep = len(run.times), self._sweep
        parts = [f"{KIND} of {count:,} pair{'s' * (count != 1)}"]
        parts += [f"{attrs['engine']} engine", f"on {attrs['device']}"]
        rows = [("ε", "mixing time in updates", "in sweeps")]
        for level in sorted(_USUAL_LEVELS | {check_chance("epsilon", epsilon)}, reverse=True):
            low, high = self.mixing_time(level)
            updates, sweeps = _interval(low, high, 0), _interval(low / sweep, high / sweep, 2)
            rows.append((f"{level:g}", updates, sweeps))
        return "\n".join(
            [
                "PARTIAL " * self.partial + ", ".join(parts),
                f"  coalesced: {run.census()}",
                _formats.table(rows, "<", indent=2),
                f"With {100 * self.confidence:g}% confidence, all these intervals hold at once.",
            ]
        )

    def __repr__(self) -> str:
        return self.summary()

    def to_dict(self, epsilon: float = 0.25) -> dict[str, Json]:
        """Return the run's scalar parameters and the bounds as strict JSON, with None for ∞."""
        run, (low, high) = self.coupling_times, self.mixing_time(epsilon)
        entries = {name: value for name, value in self.dataset.attrs.items() if not np.ndim(value)}
        entries |= {
            "partial": self.partial,
            "pairs": len(run.times),
            "coalesced": len(run.times) - run.censored,
            "censored": run.censored,
            "confidence": self.confidence,
            "mixing_time": {"epsilon": epsilon, "low": low, "high": high},
            "times": self.times,
            "lower": self.lower,
            "upper": self.upper,
        }
        return {name: _formats.plain(value) for name, value in entries.items()}

    def plot(self, epsilon: float = 0.25, *, title: str | None = None) -> "Figure":
        """Draw the two bounds against time, as `rc.plot.mixing_profile` does."""
        from ..plot.mixing import mixing_profile

        return mixing_profile(self, epsilon, title=title)


def equally_long(runs: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """Give runs of one job the same recorded times, so that their pairs can be joined."""
    runs = [_with_whole_numbers(run).drop_vars("record", errors="ignore") for run in runs]
    times = max((run["time"].variable for run in runs), key=len)
    padded = []
    for run in runs:
        widths = {"record": (0, len(times) - run.sizes["record"])}
        counts = {name: run[name].variable.pad(widths, constant_values=0) for name in COUNTS}
        padded.append(run.drop_dims("record").assign(counts).assign_coords(time=times))
    return padded


def _with_whole_numbers(run: xr.Dataset) -> xr.Dataset:
    """Undo the conversion to floats by which a scan pads its points with NaN."""
    dtype = np.min_scalar_type(int(run.attrs["num_edges"]))
    run = run.assign({name: run[name].astype(dtype, copy=False) for name in COUNTS})
    run = run.assign(coupling_time=run["coupling_time"].astype(np.int64))
    return run.assign_coords(time=run["time"].astype(np.int64))


def _interval(low: float, high: float, decimals: int) -> str:
    """Show an interval, rounded outwards."""
    scale = 10**decimals
    end = f"{math.ceil(high * scale) / scale:,.{decimals}f}" if math.isfinite(high) else "∞"
    return f"[{math.floor(low * scale) / scale:,.{decimals}f}, {end}]"
