"""Coupling times: their excess over the cover time, disagreements, and the mixing time."""

import bisect
import contextlib
import functools
import math

import numpy as np
import xarray as xr
from scipy import special

from ..model import RandomCluster
from . import relaxation, sizes
from .passage import PassageTimes
from .survival import Estimate, LifeTable, Survival, binomial_limits, check_chance

# What a run's attribute must be for P(T > t) to bound the distance from equilibrium, and why.
_WORST_CASE: dict[str, tuple[int | str, str]] = {
    "fresh_graph": (0, "each pair had its own graph or boundary, so T averages over chains"),
    "upper": ("open", "the upper chain did not start all open"),
    "lower": ("closed", "the lower chain did not start all closed"),
    "censor_to": ("all", "not all edges were updated"),
    "watch": ("all", "not all edges were watched"),
}


class CouplingTimes(PassageTimes):
    """The times T at which monotonically coupled chains met, with all of `PassageTimes`.

    Attributes:
        times: int64, one per pair: T if the pair has met, else the time that it has run.
        coalesced: bool, one per pair: whether it has met.
    """

    @functools.cached_property
    def model(self) -> RandomCluster:
        """The model of the run. With `fresh_graph`, its graph only gave the pairs' size."""
        if sizes.differ(self.dataset):
            raise AttributeError(
                "the pairs had graphs of different sizes, so there is no one model"
            )
        if not {"edge_tails", "edge_heads", "wiring", "p"} <= set(self.dataset.attrs):
            raise AttributeError(
                "a mean-field run or a scan over several graphs keeps no graph: build it again"
            )
        return RandomCluster.from_parameters(self.dataset.attrs)

    @property
    def num_vertices(self) -> np.ndarray:
        """The number of vertices of each pair's graph."""
        return sizes.of_each(self.dataset, "num_vertices", len(self.times))

    @property
    def num_edges(self) -> np.ndarray:
        """The number of edges of each pair's graph, which are the updates in one of its sweeps."""
        return sizes.of_each(self.dataset, "num_edges", len(self.times))

    def mean_sweeps(self, confidence: float = 0.95) -> Estimate:
        """Return the mean of T over the pair's own number of edges: a lower bound under censoring.

        A pair with no edges counts as 0.
        """
        if self.unit != "updates":
            raise ValueError(f"{self.kind} count {self.unit}, which make no sweeps of the edges")
        return self._mean_so_far(self.times / np.maximum(self.num_edges, 1), confidence)

    def _mean_so_far(self, values: np.ndarray, confidence: float) -> Estimate:
        """Return the mean of something that, for a censored pair, can only grow."""
        so_far = LifeTable(values, np.ones(len(values), bool))
        so_far.complete = not self.censored
        return so_far.mean(confidence)

    @property
    def cover_times(self) -> np.ndarray:
        """When each pair had updated every watched edge that differed at its start.

        No pair meets sooner. Where `dataset.covered` is false, this is censored like `times`.
        """
        if "cover_times" not in self.dataset:
            raise AttributeError(f"{self.kind} have no cover times")
        return np.asarray(self.dataset["cover_times"].values, np.int64)

    @functools.cached_property
    def _cover_table(self) -> LifeTable:
        return LifeTable(self.cover_times, np.asarray(self.dataset["covered"].values, bool))

    def mean_cover_time(self, confidence: float = 0.95) -> Estimate:
        """Return the mean cover time."""
        return self._cover_table.mean(confidence)

    def excess(self, confidence: float = 0.95) -> Estimate:
        """Return the mean of T minus the pair's own cover time: a lower bound under censoring."""
        return self._mean_so_far(self.times - self.cover_times, confidence)

    def disagreement(self, confidence: float = 0.95) -> xr.Dataset:
        """Return each edge's `probability` of disagreement at the times `disagreement_at`.

        The Dataset is over (time, edge), and also has `standard_error`, `low` and `high`.
        """
        if "disagreements" not in self.dataset:
            raise ValueError("no disagreements were recorded: pass disagreement_at=[times]")
        if self.partial:
            raise ValueError("the disagreements of a partial run favour quick pairs: finish it")
        counts, pairs = self.dataset["disagreements"].dropna("edge"), len(self.times)
        distinct, where = np.unique(counts.values, return_inverse=True)
        low, high = binomial_limits(distinct, pairs, confidence)
        chance = distinct / pairs
        error = np.sqrt(chance * (1 - chance) / pairs)
        columns = {"probability": chance, "standard_error": error, "low": low, "high": high}
        variables = {name: (counts.dims, column[where]) for name, column in columns.items()}
        return xr.Dataset(variables, counts.coords, {"confidence": confidence})

    def mixing_time_bound(self, epsilon: float = 0.25, confidence: float = 0.95) -> int:
        """Return an upper confidence bound on the time to come within ε of equilibrium.

        From any start, the total-variation distance at time t is at most P(T > t). The bound is
        the order statistic that exceeds T's 1 − ε quantile with at least the given confidence, by
        the exact binomial law. For systematic scan it is rounded up to whole sweeps, since only
        sweeps form a time-homogeneous chain.

        Raises:
            ValueError: with the reason, if this run bounds no mixing time.
        """
        epsilon, risk = check_chance("epsilon", epsilon), 1 - check_chance("confidence", confidence)
        attrs, pairs = self.dataset.attrs, len(self.times)
        self._check_worst_case("no bound on the mixing time")
        chance_of_at_most = functools.partial(_binomial_distribution, pairs, epsilon)
        may_exceed = bisect.bisect_right(range(pairs), risk, key=chance_of_at_most) - 1
        if may_exceed < 0:
            least = math.ceil(math.log(risk) / math.log1p(-epsilon))
            raise ValueError(
                f"no bound on the mixing time: at ε = {epsilon:g} it takes at least {least:,} pairs"
            )
        if self.censored > may_exceed:
            raise ValueError(
                f"no bound on the mixing time: {self.censored:,} pairs are censored, and ε = "
                f"{epsilon:g} allows {may_exceed:,}, so raise max_steps"
            )
        rank = pairs - may_exceed - 1
        time = int(np.partition(self.times[self.coalesced], rank)[rank])
        sweep = max(int(attrs["num_edges"]), 1) if attrs.get("scan") == "systematic" else 1
        return time + -time % sweep  # rounded up to a multiple

    def relaxation_time(self, confidence: float = 0.95) -> Estimate:
        """Return 1 / gap of Glauber dynamics, in updates, from the tail of T.

        The interval is wider than that of `tail_rate`, since a rate at a finite time is only near
        the gap. With too few meetings to show a tail there is no estimate, and `reason` says why.

        Raises:
            ValueError: with the reason, if the tail of this run does not decay like (1 − gap)^t.
        """
        self._check_worst_case("no relaxation time")
        attrs = self.dataset.attrs
        if attrs.get("scan") == "systematic" or self.unit != "updates":
            raise ValueError("no relaxation time: only random scan of single edges is reversible")
        edges = int(attrs["num_edges"])
        return relaxation.relaxation_time(self.times, self.coalesced, edges, confidence)

    def _check_worst_case(self, refusal: str) -> None:
        """Refuse a run whose T does not bound one chain's distance from equilibrium."""
        # Block dynamics has no such options, and so no such attributes.
        conditions = _WORST_CASE if "cover_times" in self.dataset else {}
        for name, (needed, reason) in conditions.items():
            if not np.array_equal(self.dataset.attrs.get(name, "unknown"), needed):
                raise ValueError(f"{refusal}: {reason}")
        if self.partial:
            raise ValueError(f"{refusal}: the run is partial, so finish it")

    def estimates(self, confidence: float = 0.95) -> dict[str, Estimate]:
        """Return the estimates that `rc.scan` tabulates for each point, by name."""
        estimates = super().estimates(confidence) | self._cover_estimates(confidence)
        # Any point of a scan over fresh graphs may have one size by chance.
        if self.dataset.attrs.get("fresh_graph") and not self.partial:
            estimates["mean_sweeps"] = self.mean_sweeps(confidence)
        return estimates

    def _cover_estimates(self, confidence: float) -> dict[str, Estimate]:
        estimates = {}
        with contextlib.suppress(AttributeError):
            estimates["mean_cover_time"] = self.mean_cover_time(confidence)
            if not self.partial:  # the pairs that have yet to run would drag the bound down
                estimates["mean_excess"] = self.excess(confidence)
        return estimates

    def _rows(self, confidence: float) -> dict[str, str]:
        rows = super()._rows(confidence)
        cover = self._cover_estimates(confidence)
        own = {name.replace("_", " "): str(estimate) for name, estimate in cover.items()}
        if not sizes.differ(self.dataset):
            return {"mean": rows["mean"], **own, **rows}
        sweeps = {} if self.partial else {"mean in sweeps": str(self.mean_sweeps(confidence))}
        edges = sizes.described(self.num_edges)
        return {"edges": edges, "mean": rows["mean"], **sweeps, **own, **rows}

    def _statistics(self, confidence: float) -> dict[str, object]:
        statistics = super()._statistics(confidence) | self._cover_estimates(confidence)
        if sizes.differ(self.dataset):
            statistics |= {name: getattr(self, name).mean() for name in sizes.OWN}
            statistics["mean_sweeps"] = None if self.partial else self.mean_sweeps(confidence)
        return statistics

    def curves(self, confidence: float = 0.95) -> dict[str, Survival]:
        """Return the survival curves of the coupling time and of any cover time, by label."""
        curves = super().curves(confidence)
        if "cover_times" in self.dataset:
            curves["cover time"] = self._cover_table.curve(confidence)
        return curves


def _binomial_distribution(trials: int, chance: float, successes: int) -> float:
    return float(special.betaincc(successes + 1, trials - successes, chance))
