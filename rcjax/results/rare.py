"""The mean escape time, from the shots of the rare-event estimator.

Call a path reactive if it leaves the starting phase and reaches the target without returning. In
the stationary chain, the mean time from entering the phase to reaching the target is the mass of
the states that were last in the phase, over the rate of reactive paths. The chain is reversible, so
two independent shots from one state are its past and its future. The states are drawn from a
biased law, and a reactive path counts as 1 over the sum of the bias along it, since any of its
states might have been drawn. No dividing surface is needed, so jumps do no harm.

On the complete graph the biased law is known exactly. On any other, the states have a chosen number
of open edges, and their weights come from the law of that number, which the same samples measure.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr
from scipy import special

from .. import _formats
from .._formats import Json
from ..mean_field.phases import Target
from ..mean_field.theory import Phase
from .gains import Gains
from .survival import Estimate, normal_estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KIND = "rare escape"
LEAST_PATHS = 30
LARGEST_EXPONENT = 650
LONGEST_SAMPLE = 400_000  # steps

# What a sample runs in turn: two shots, then waits from a path's origin and from the first state.
LEGS = ("past", "future", "entering", "fixed")
PAST, FUTURE, ENTERING, FIXED = range(len(LEGS))

_GROUPS = 100  # of samples, which a jackknife leaves out in turn if their weights are measured
_MOST_STANDARD_ERRORS = 4.5  # between the estimates from the two extremes
_ROUNDING = 1e-6  # in a log time
_SPIN_DYNAMICS = ("swendsen-wang", "potts-glauber")


@dataclasses.dataclass(frozen=True)
class RareEscape:
    """A mean escape time, estimated without waiting for an escape.

    Attributes:
        n, p, q: the number of vertices, and the model's parameters.
        lam: n p for a call of `rc.mean_field`, and otherwise None.
        dynamics, start, samples: the arguments of `rare_escape_time`.
        unit: what the time counts.
        target: the largest classes, largest clusters or numbers of open edges that end an escape.
        log_time, log_error: the natural logarithm of the mean time, and its standard error.
        paths: how many of the samples lay on a path from one phase to the other.
        path_steps: the mean length of such a path.
        device: what ran the chains.
        dataset: what each sample found.
    """

    n: int
    lam: float | None
    p: float
    q: float
    dynamics: str
    unit: str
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
        if self.lam is None:
            strength, way = f"p = {self.p:.8g}", str(self.dataset.attrs.get("remark", ""))
        else:
            size = "class" if self.dynamics in _SPIN_DYNAMICS else "cluster"
            strength = f"lam = {self.lam:.8g}"
            way = f"From the {self.start} phase's fixed point, "
            way += f"until the largest {size} is {self.target}."
        model = f"n = {self.n:,}, {strength}, q = {self.q:g}"
        lines = [
            f"rare-event estimate for {self.dynamics} at {model}, in {self.unit}, on {self.device}",
            way,
            _formats.table(rows, "<", indent=2),
            f"Brackets are {100 * confidence:g}% confidence intervals.",
        ]
        return "\n".join(filter(None, lines))

    __repr__ = summary

    def to_dict(self, confidence: float = 0.95) -> dict[str, Json]:
        """Return the parameters and the estimate as strict JSON."""
        entries = vars(self) | {"target": self.target.level, "confidence": confidence}
        entries["mean"] = self.mean(confidence)
        return {name: _formats.plain(entries[name]) for name in entries if name != "dataset"}

    def plot(self, confidence: float = 0.95, *, title: str | None = None) -> "Figure":
        """Draw the barrier that the escape crosses, under a title that gives the estimate."""
        from ..plot.escape import barrier
        from ..plot.landscape import mean_field_landscape

        value, low, high, *_ = self.mean(confidence)
        title = f"Escape from the {self.start} phase: {self.dynamics}" if title is None else title
        title += f"\nmean {value:.3g} {self.unit}, "
        title += f"{100 * confidence:g}% interval [{low:.3g}, {high:.3g}]"
        if self.lam is not None:
            return mean_field_landscape(self.lam, self.q, title=title)
        gains, shots = Gains.of(self.dataset), Shots.of(self.dataset)
        log_law = gains.log_law(np.ones(self.samples, bool))
        rise = log_law[np.abs(gains.counts - self.dataset.attrs["phase_peak"]).argmin()] - log_law
        shares = {
            "shots that reach the target": shots.escaped[:, FUTURE],
            "pairs of shots that join the phases": on_path(shots),
        }
        return barrier(gains.counts, rise, gains.levels, shares, title)


class Shots(NamedTuple):
    """What the samples found, by sample."""

    inside: np.ndarray  # whether the state lay in the phase
    log_bias: np.ndarray
    log_path_bias: np.ndarray  # of the sum of the bias along both shots
    steps: np.ndarray  # by leg
    escaped: np.ndarray  # by leg

    @staticmethod
    def of(dataset: xr.Dataset) -> "Shots":
        """Read the shots of a finished run."""
        return Shots(*(dataset[name].values for name in Shots._fields))

    def reweighted(self, kept: np.ndarray, log_factor: np.ndarray) -> "Shots":
        """Return some of the samples, each with its weight multiplied by a factor."""
        biases = self.log_bias - log_factor, self.log_path_bias - log_factor
        return Shots(*(part[kept] for part in (self.inside, *biases, self.steps, self.escaped)))


class Flux(NamedTuple):
    """The time from entering the phase to reaching the target, as a sum over the samples."""

    times: np.ndarray  # each sample's part in that time
    shares: np.ndarray  # its part in the rate of reactive paths, which add up to 1
    path_steps: float


def on_path(shots: xr.Dataset | Shots) -> np.ndarray:
    """Tell which samples' shots ended in different phases."""
    escaped = np.asarray(shots.escaped)
    return escaped[:, PAST] != escaped[:, FUTURE]


def flux(shots: Shots) -> Flux:
    """Weigh shots among which are reactive paths."""
    steps = shots.steps[:, PAST] + shots.steps[:, FUTURE]
    returned = ~shots.escaped[:, PAST] & ~shots.escaped[:, FUTURE]
    # Between the phases either shot may be the past, so each order counts half.
    log_rate = np.where(shots.steps[:, PAST] > 0, -math.log(2), 0) - shots.log_path_bias
    log_rate = np.where(on_path(shots), log_rate, -np.inf)
    log_stay = np.where(shots.inside | returned, -shots.log_bias, -np.inf)
    log_stay -= special.logsumexp(log_rate)
    check_exponent(special.logsumexp(log_stay))
    shares = special.softmax(log_rate)
    return Flux(np.exp(log_stay) + shares * (steps - 1), shares, float(shares @ steps))


def check_exponent(log_time: float) -> None:
    """Refuse a time that a float could not hold with its interval."""
    if log_time > LARGEST_EXPONENT:
        raise ValueError(f"the time, about exp({log_time:.0f}), is too long for a float: lower n")


def trouble(dataset: xr.Dataset) -> str | None:
    """Say why a run gives no honest estimate, if it gives none.

    The finished samples of a partial run are the quick ones, so they would give a biased one.
    """
    if not dataset["finished"].all():
        return (
            f"a sample was still undecided after {dataset.attrs['budget']:,} steps: the chain is "
            "slow or trapped between the phases, so take a smaller graph or a nearer target"
        )
    if (paths := on_path(dataset).sum()) < LEAST_PATHS:
        return (
            f"only {paths} of {dataset.sizes['sample']:,} samples joined the two phases, and an "
            f"honest interval needs {LEAST_PATHS}: raise samples"
        )
    if "gain" not in dataset or dataset.attrs["direct"]:
        return None
    from_open = dataset["from_open"].values
    log_time = _with_measured_weights(dataset)
    gap, error = _grouped_jackknife(
        lambda kept: log_time(kept, kept & from_open) - log_time(kept, kept & ~from_open),
        len(from_open),
    )
    if abs(gap) > _MOST_STANDARD_ERRORS * error + _ROUNDING:
        return (
            "the states to shoot from have not forgotten whether they began open or closed (their "
            f"log times differ by {abs(gap):.2f} ± {error:.2f}): raise burn_in from "
            f"{dataset.attrs['burn_in']:,}"
        )
    return None


def present(dataset: xr.Dataset) -> RareEscape | xr.Dataset:
    """Return the estimate, or the Dataset if there is `trouble`."""
    if trouble(dataset):
        return dataset
    attrs, shots = dataset.attrs, Shots.of(dataset)
    if attrs["direct"]:
        waited = shots.steps[:, FIXED]
        log_time, log_error = _jackknife(np.divide, np.column_stack([waited, waited > 0]))
    elif "gain" in dataset:
        measured = _with_measured_weights(dataset)
        log_time, log_error = _grouped_jackknife(
            lambda kept: measured(kept, kept), dataset.sizes["sample"]
        )
    else:
        log_time, log_error = _jackknife(_from_first_state, _terms(shots))
    if "lam" in attrs:
        n, lam, p = int(attrs["n"]), float(attrs["lam"]), float(attrs["lam"] / attrs["n"])
    else:
        n, lam, p = int(attrs["num_vertices"]), None, float(attrs["p"])
    q = float(attrs["q"])
    return RareEscape(
        n=n,
        lam=lam,
        p=p,
        q=int(q) if q.is_integer() else q,
        dynamics=attrs["dynamics"],
        unit=attrs["unit"],
        start=attrs["start"],
        samples=dataset.sizes["sample"],
        target=Target(int(attrs["target"]), upwards=attrs["start"] == "disordered"),
        log_time=log_time,
        log_error=log_error,
        paths=int(on_path(shots).sum()),
        path_steps=flux(shots).path_steps,
        device=attrs["device"],
        dataset=dataset,
    )


def _terms(shots: Shots) -> np.ndarray:
    """Return, by sample, the terms of the sums that `_from_first_state` takes."""
    (times, shares, _), reactive, waiting = flux(shots), on_path(shots), ~shots.escaped
    entering = shares * shots.steps[:, ENTERING], shares * waiting[:, ENTERING]
    fixed = shots.steps[:, FIXED], reactive & waiting[:, FIXED]
    return np.column_stack([times, *entering, *fixed, reactive])


def _from_first_state(*sums: np.ndarray) -> np.ndarray:
    """Exchange the first steps after entering the phase for those after the first state."""
    from_entering, entering_steps, entering_left, fixed_steps, fixed_left, chains = sums
    afterwards = (from_entering - entering_steps) / entering_left
    return (fixed_steps + fixed_left * afterwards) / chains


def _with_measured_weights(dataset: xr.Dataset) -> Callable[[np.ndarray, np.ndarray], float]:
    """Return the log time as a function of whose shots count, and of whose gains."""
    shots, gains = Shots.of(dataset), Gains.of(dataset)
    log_assumed = dataset["log_chance"].values - shots.log_bias  # the law behind the bias

    def log_time(shooting: np.ndarray, measuring: np.ndarray) -> float:
        log_law = gains.log_law(measuring)[gains.levels - gains.counts[0]]
        weighted = shots.reweighted(shooting, log_law - log_assumed)
        return math.log(_from_first_state(*_terms(weighted).sum(axis=0)))

    return log_time


def _jackknife(time: Callable[..., np.ndarray], terms: np.ndarray) -> tuple[float, float]:
    """Return the log of a function of sums over independent samples, and its standard error."""
    sums = terms.sum(axis=0)
    without_each = np.log(time(*(sums - terms).T))
    return math.log(time(*sums)), float(without_each.std() * math.sqrt(len(terms) - 1))


def _grouped_jackknife(function: Callable[[np.ndarray], float], size: int) -> tuple[float, float]:
    """Return a function of a mask of independent samples at all of them, and its standard error."""
    groups = np.arange(size) * _GROUPS // size
    without_each = [function(groups != group) for group in range(_GROUPS)]
    return function(groups >= 0), float(np.std(without_each) * math.sqrt(_GROUPS - 1))
