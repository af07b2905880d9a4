"""The mean escape time, from the shots of the rare-event estimator.

Call a path reactive if it leaves the starting phase and reaches the target without returning. In
the stationary chain, the mean time from entering the phase to reaching the target is the mass of
the states that were last in the phase, over the rate of reactive paths. The chain is reversible, so
two independent shots from one state are its past and its future. The states are drawn from a
biased law, and a reactive path counts as 1 over the sum of the bias along it, since any of its
states might have been drawn. No dividing surface is needed, so jumps do no harm.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import special

from .. import _formats
from .._formats import Json
from ..mean_field.phases import Target
from ..mean_field.theory import Phase
from .survival import Estimate, normal_estimate

KIND = "rare escape"
LEAST_PATHS = 30
LARGEST_EXPONENT = 650

# What a sample runs in turn: two shots, then waits from a path's origin and from the fixed point.
LEGS = ("past", "future", "entering", "fixed")
PAST, FUTURE, ENTERING, FIXED = range(len(LEGS))


@dataclasses.dataclass(frozen=True)
class RareEscape:
    """A mean escape time in Swendsen–Wang steps, estimated without waiting for an escape.

    Attributes:
        n, lam, q, start, samples: the arguments of `rare_escape_time`.
        target: the largest classes that end an escape.
        log_time, log_error: the natural logarithm of the mean time, and its standard error.
        paths: how many of the samples lay on a path from one phase to the other.
        path_steps: the mean length of such a path.
        device: what ran the chains.
        dataset: what each sample found.
    """

    n: int
    lam: float
    q: int
    start: Phase
    samples: int
    target: Target
    log_time: float
    log_error: float
    paths: int
    path_steps: float
    device: str
    dataset: xr.Dataset = dataclasses.field(compare=False)

    def mean(self, confidence: float = 0.95) -> Estimate:
        """Return the mean time, with an interval that is symmetric in its logarithm."""
        logs = normal_estimate(self.log_time, self.log_error, confidence)
        value, low, high = map(math.exp, (logs.value, logs.low, logs.high))
        return Estimate(value, low, high, value * self.log_error)

    def summary(self, confidence: float = 0.95) -> str:
        """Describe the estimate in a few lines."""
        mean, length = self.mean(confidence), f"{self.path_steps:.1f} steps long on average"
        rows = [
            ("mean", f"{mean.value:.3g}  [{mean.low:.3g}, {mean.high:.3g}]"),
            ("paths", f"{self.paths:,} of {self.samples:,} samples, {length}"),
        ]
        model = f"n = {self.n:,}, lam = {self.lam:.8g}, q = {self.q}"
        lines = [
            f"rare-event estimate for swendsen-wang at {model}, in steps, on {self.device}",
            f"From the {self.start} phase's fixed point, until the largest class is {self.target}.",
            _formats.table(rows, "<", indent=2),
            f"Brackets are {100 * confidence:g}% confidence intervals.",
        ]
        return "\n".join(lines)

    __repr__ = summary

    def to_dict(self, confidence: float = 0.95) -> dict[str, Json]:
        """Return the parameters and the estimate as strict JSON."""
        entries = vars(self) | {"target": self.target.level, "confidence": confidence}
        entries["mean"] = self.mean(confidence)
        return {name: _formats.plain(entries[name]) for name in entries if name != "dataset"}


class Flux(NamedTuple):
    """The time from entering the phase to reaching the target, as a sum over the samples."""

    times: np.ndarray  # each sample's part in that time
    shares: np.ndarray  # its part in the rate of reactive paths, which add up to 1
    path_steps: float


def on_path(dataset: xr.Dataset) -> np.ndarray:
    """Tell which samples' shots ended in different phases."""
    escaped = dataset["escaped"].values
    return escaped[:, PAST] != escaped[:, FUTURE]


def flux(dataset: xr.Dataset) -> Flux:
    """Weigh the shots of a finished run that has found reactive paths."""
    inside, reactive = dataset["inside"].values, on_path(dataset)
    steps = dataset["steps"].values[:, [PAST, FUTURE]].sum(axis=1)
    returned = ~dataset["escaped"].values[:, [PAST, FUTURE]].any(axis=1)
    # Between the phases either shot may be the past, so each order counts half.
    log_rate = np.where(inside, 0, -math.log(2)) - dataset["log_path_bias"].values
    log_rate = np.where(reactive, log_rate, -np.inf)
    log_stay = np.where(inside | returned, -dataset["log_bias"].values, -np.inf)
    log_stay -= special.logsumexp(log_rate)
    check_exponent(special.logsumexp(log_stay))
    shares = special.softmax(log_rate)
    return Flux(np.exp(log_stay) + shares * (steps - 1), shares, float(shares @ steps))


def check_exponent(log_time: float) -> None:
    """Refuse a time that a float could not hold with its interval."""
    if log_time > LARGEST_EXPONENT:
        raise ValueError(f"the time, about exp({log_time:.0f}), is too long for a float: lower n")


def present(dataset: xr.Dataset) -> RareEscape | xr.Dataset:
    """Return the estimate, or the Dataset if it is unfinished or has too few paths for one.

    The finished samples of a partial run are the quick ones, so they would give a biased estimate.
    """
    if not dataset["finished"].all() or on_path(dataset).sum() < LEAST_PATHS:
        return dataset
    attrs, reactive, (times, shares, path_steps) = dataset.attrs, on_path(dataset), flux(dataset)
    steps, waiting = dataset["steps"].values, ~dataset["escaped"].values
    if attrs["direct"]:
        waited = steps[:, FIXED]
        log_time, log_error = _jackknife(np.divide, waited, waited > 0)
    else:
        entering = shares * steps[:, ENTERING], shares * waiting[:, ENTERING]
        fixed = steps[:, FIXED], reactive & waiting[:, FIXED]
        log_time, log_error = _jackknife(_from_fixed_point, times, *entering, *fixed, reactive)
    return RareEscape(
        n=int(attrs["n"]),
        lam=float(attrs["lam"]),
        q=int(attrs["q"]),
        start=attrs["start"],
        samples=len(times),
        target=Target(int(attrs["target"]), upwards=attrs["start"] == "disordered"),
        log_time=log_time,
        log_error=log_error,
        paths=int(reactive.sum()),
        path_steps=path_steps,
        device=attrs["device"],
        dataset=dataset,
    )


def _from_fixed_point(*sums: np.ndarray) -> np.ndarray:
    """Exchange the first steps after entering the phase for those after its fixed point."""
    from_entering, entering_steps, entering_left, fixed_steps, fixed_left, chains = sums
    afterwards = (from_entering - entering_steps) / entering_left
    return (fixed_steps + fixed_left * afterwards) / chains


def _jackknife(time: Callable[..., np.ndarray], *columns: np.ndarray) -> tuple[float, float]:
    """Return the log of a function of sums over independent samples, and its standard error."""
    terms = np.column_stack(columns).astype(np.float64)
    sums = terms.sum(axis=0)
    without_each = np.log(time(*(sums - terms).T))
    return math.log(time(*sums)), float(without_each.std() * math.sqrt(len(terms) - 1))
