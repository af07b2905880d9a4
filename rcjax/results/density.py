"""The result of `rc.density_of_states`: the equilibrium at every p."""

import functools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from .. import _checks, _formats
from .._formats import Json
from ..dynamics.observables import NAMES as OF_CLUSTERS
from .edge_law import NEGLIGIBLE_MASS, PHASES, EdgeLaw, Phase, Tilted, equal_peaks
from .ratios import ESTIMATE, TOTAL, Ratios
from .survival import Estimate, Withheld

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KIND = "density of states"
_NEWTON_STEPS = 5  # the log odds are all but linear in the logit of p
_NO_COEXISTENCE = "one phase: at no p has the edge count a valley that is deeper than the noise"
_ESTIMATE_PARTS = {"": "value", "_low": "low", "_high": "high", "_error": "standard_error"}


class DensityOfStates:
    """The equilibrium of the random-cluster model on one graph at one q, for every p.

    Where the law of the number of open edges has two peaks, the counts below the valley between
    them are the phase "disordered", and the others the phase "ordered". An `Estimate` that the run
    cannot support is NaN, and its `reason` says why.

    Attributes:
        dataset: what each chain tallied at each count of its window.
        q, num_edges: of the model.
    """

    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset = dataset
        self.q, self.num_edges = float(dataset.attrs["q"]), int(dataset.attrs["num_edges"])
        self._last: tuple[float, Tilted] | None = None

    @functools.cached_property
    def _ratios(self) -> Ratios:
        return Ratios(self.dataset)

    @functools.cached_property
    def _totals(self) -> dict[str, np.ndarray]:
        """The tallies of each observable, and of each entry of an array like `sizes[3]`."""
        totals = {}
        for variable in sorted(map(str, self.dataset.data_vars)):
            if variable.startswith(TOTAL):
                name, values = variable.removeprefix(TOTAL), self.dataset[variable].values
                for index in np.ndindex(values.shape[2:]):
                    totals[f"{name}{list(index)}" if index else name] = values[..., *index]
        return totals

    @property
    def names(self) -> list[str]:
        """The observables that `mean` takes."""
        return ["open_edges", *self._totals]

    @property
    def reason(self) -> str | None:
        """Why the run gives no estimate at any p, or None."""
        return self._ratios.reason

    def _at(self, p: float) -> Tilted | Withheld:
        p, ratios, m = _one_p(p), self._ratios, self.num_edges
        if ratios.reason:
            return Withheld(ratios.reason)
        # The count lies between those of independent edges with the chances p̂ and p.
        below = special.bdtr(ratios.least - 1, m, p / (p + self.q * (1 - p))) if ratios.least else 0
        above = 0 if ratios.saturated else special.bdtrc(ratios.most, m, p)
        if below + above > NEGLIGIBLE_MASS:
            return self._uncovered(p)
        if self._last is None or self._last[0] != p:
            self._last = p, Tilted(ratios, p)
        return self._last[1]

    def _with_two_phases(self, p: float) -> Tilted | Withheld:
        tilted = self._at(p)
        if isinstance(tilted, Tilted) and tilted.valley is None:
            return Withheld("one phase: the edge count has no valley that is deeper than the noise")
        return tilted

    def _uncovered(self, p: float) -> Withheld:
        counts = f"{self._ratios.least:,} to {self._ratios.most:,} open edges"
        return Withheld(f"not covered: the windows hold {counts}; ask for a run with p={p:.8g}")

    def log_density(self) -> xr.Dataset:
        """Return `log_density` and `log_density_error` along the covered counts `open_edges`.

        Ω(b) is the sum of q^clusters over the configurations with b open edges.
        """
        ratios = self._ratios
        counts = np.arange(ratios.least, ratios.most + 1)
        value = error = np.full(len(counts), np.nan)
        if not ratios.reason:
            value, error = ratios.log_density[counts], ratios.error(ratios.log_density_noise)
        variables = {"log_density": value, "log_density_error": error}
        along = {name: ("open_edges", values) for name, values in variables.items()}
        return xr.Dataset(along, {"open_edges": counts})

    def log_partition(self, p: float, confidence: float = 0.95) -> Estimate:
        """Return log Z, with Z the sum of p^open (1 − p)^closed q^clusters."""
        if isinstance(tilted := self._at(p), Withheld):
            return tilted
        return self._ratios.estimate(tilted.log_partition, confidence, scale=self.num_edges)

    def law(self, p: float) -> EdgeLaw:
        """Return the law of the number of open edges, with its peaks and its valley."""
        tilted, reason = self._at(p), self.log_partition(p).reason
        if isinstance(tilted, Tilted) and not reason:
            reason = None if tilted.valley is None else self.weight(p).reason
            if not reason:
                return tilted.law()
        unknown = np.full(self.num_edges + 1, np.nan)
        return EdgeLaw(unknown, unknown, reason=reason)

    def mean(
        self, name: str, p: float, confidence: float = 0.95, *, phase: Phase | None = None
    ) -> Estimate:
        """Return the mean of one of the `names`, in equilibrium or else within a phase."""
        _checks.choice("name", name, self.names)
        tilted = self._at(p) if _checked_phase(phase) is None else self._with_two_phases(p)
        if isinstance(tilted, Withheld):
            return tilted
        ratios, chances = self._ratios, tilted.chances(phase)
        if name == "open_edges":
            return ratios.estimate(chances @ tilted.counts, confidence)
        # Past a saturated run's windows the clusters stay as they are, but the edges do not.
        beyond = chances[ESTIMATE, tilted.counts > ratios.most].sum()
        if beyond > NEGLIGIBLE_MASS and name not in OF_CLUSTERS:
            return self._uncovered(p)
        if not np.isfinite(self._totals[name]).all():
            return Withheld("not finite: some draws are NaN or infinite")
        means, noise = ratios.means(self._totals[name])
        places = ratios.places(tilted.counts)
        return ratios.estimate(np.vecdot(chances, means[places] + noise[:, places]), confidence)

    def weight(self, p: float, phase: Phase = "ordered", confidence: float = 0.95) -> Estimate:
        """Return the probability of a phase. Its interval is symmetric in the log odds."""
        sign = 1 if _checks.choice("phase", phase, PHASES) == "ordered" else -1
        if isinstance(tilted := self._with_two_phases(p), Withheld):
            return tilted
        return _from_logit(self._ratios.estimate(sign * tilted.log_odds(), confidence))

    def barrier(self, p: float, phase: Phase | None = None, confidence: float = 0.95) -> Estimate:
        """Return log P(peak) − log P(valley) of the edge count, from a phase or the lower peak."""
        _checked_phase(phase)
        if isinstance(tilted := self._with_two_phases(p), Withheld):
            return tilted
        return self._ratios.estimate(tilted.barrier(phase), confidence)

    def coexistence(self, ratio: float = 1, confidence: float = 0.95) -> Estimate:
        """Return the p at which the ordered phase weighs `ratio` times the disordered one.

        With nothing wired, the ordered phase stands for q phases of the Potts model. So on a torus
        `ratio=q` comes much nearer to the infinite lattice's transition than equal weights do.
        """
        log_ratio = math.log(_one("ratio", _checks.real("ratio", ratio, 0, strict=True)))
        if self.reason:
            return Withheld(self.reason)
        if (p := equal_peaks(self._ratios)) is None:
            return Withheld(_NO_COEXISTENCE)
        for step in range(_NEWTON_STEPS):
            if isinstance(tilted := self._at(p), Withheld):
                return tilted
            if tilted.valley is None:
                lost = "one phase: the other is lost before their weights have that ratio"
                return Withheld(lost if step else _NO_COEXISTENCE)
            # The slope of the log odds in the logit of p is the distance between the phases.
            disordered, ordered = (tilted.chances(phase) @ tilted.counts for phase in PHASES)
            logits = special.logit(p) + (log_ratio - tilted.log_odds()) / (ordered - disordered)
            p = float(special.expit(logits[ESTIMATE]))
        return _from_logit(self._ratios.estimate(logits, confidence))

    def _estimates(self, p: float, names: Iterable[str], confidence: float) -> dict[str, Estimate]:
        return {
            "log_partition": self.log_partition(p, confidence),
            **{f"mean_{name}": self.mean(name, p, confidence) for name in names},
            **{f"weight_{phase}": self.weight(p, phase, confidence) for phase in PHASES},
            **{f"barrier_{phase}": self.barrier(p, phase, confidence) for phase in PHASES},
        }

    def along(
        self, p: ArrayLike, names: str | Iterable[str] | None = None, confidence: float = 0.95
    ) -> xr.Dataset:
        """Return log Z, means, and each phase's weight and barrier, at each of these p.

        As in a scan, an estimate such as `mean_clusters` comes with `mean_clusters_low`, `_high`
        and `_error`, and is NaN where it is withheld. `names` are by default all observables.
        """
        values = np.ravel(_checks.real("p", p, 0, 1))
        names = self.names if names is None else [names] if isinstance(names, str) else list(names)
        rows = [self._estimates(one, names, confidence) for one in values]
        variables = {
            name + suffix: ("p", [getattr(row[name], part) for row in rows])
            for name in (rows[0] if rows else ())
            for suffix, part in _ESTIMATE_PARTS.items()
        }
        return xr.Dataset(variables, {"p": values})

    def _shown_at(self, p: ArrayLike | None, coexistence: Estimate) -> list[float]:
        if p is None:
            return [] if coexistence.reason else [coexistence.value]
        return np.ravel(_checks.real("p", p, 0, 1)).tolist()

    def _effort(self) -> dict[str, int]:
        ratios, attrs = self._ratios, self.dataset.attrs
        return {
            "windows": len(attrs["range_of_windows"]) - 1,
            "least_count": ratios.least,
            "most_count": ratios.most,
            "chains": ratios.chains,
            "draws": ratios.draws,
            "burn_in": int(attrs["burn_in"]),
        }

    def summary(self, p: ArrayLike | None = None, confidence: float = 0.95) -> str:
        """Describe the run, and the equilibrium at one p or several; by default at coexistence."""
        attrs, coexistence = self.dataset.attrs, self.coexistence(1, confidence)
        effort = (
            "{windows:,} windows from {least_count:,} to {most_count:,} open edges, each with "
            "{chains:,} chains of up to {draws:,} draws after {burn_in:,} steps"
        )
        lines = [
            f"density of states at q = {self.q:.8g} on {attrs['num_vertices']:,} vertices and "
            f"{self.num_edges:,} edges{', a partial run' * bool(attrs['partial'])}",
            effort.format(**self._effort()),
        ]
        if self.reason:
            return "\n".join([*lines, str(Withheld(self.reason))])
        lines.append(f"The phases have equal weights at p = {coexistence}.")
        if coexistence.reason:
            lines[-1] = f"No p of coexistence ({coexistence.reason})."
        for one in self._shown_at(p, coexistence):
            law, estimates = self.law(one), self._estimates(one, self.names, confidence)
            if law.reason:
                lines.append(f"At p = {one:.8g}: {law}")
                continue
            peaks = " and ".join(f"{peak:,}" for peak in law.peaks)
            if law.valley is None:
                lines.append(f"At p = {one:.8g}, one peak at {peaks} open edges:")
                estimates = {k: v for k, v in estimates.items() if k.startswith(("log", "mean"))}
            else:
                valley = f"a valley at {law.valley:,}"
                lines.append(f"At p = {one:.8g}, peaks at {peaks} open edges and {valley}:")
            rows = [(name, str(estimate)) for name, estimate in estimates.items()]
            lines.append(_formats.table(rows, "<", indent=2))
        return "\n".join([*lines, f"Brackets are {100 * confidence:g}% confidence intervals."])

    def __repr__(self) -> str:
        return self.summary()

    def to_dict(self, p: ArrayLike | None = None, confidence: float = 0.95) -> dict[str, Json]:
        """Return what `summary` shows, as strict JSON."""
        coexistence, points = self.coexistence(1, confidence), []
        for one in self._shown_at(p, coexistence):
            law, estimates = self.law(one), self._estimates(one, self.names, confidence)
            found = {name: _with_reason(estimate) for name, estimate in estimates.items()}
            points.append({"p": one, "peaks": law.peaks, "valley": law.valley, **found})
        attrs = self.dataset.attrs
        entries = {name: attrs[name] for name in ("num_vertices", "num_edges", "q")}
        entries |= self._effort() | {"partial": bool(attrs["partial"]), "reason": self.reason}
        entries |= {"confidence": confidence, "coexistence": _with_reason(coexistence)}
        return {name: _formats.plain(x) for name, x in (entries | {"points": points}).items()}

    def plot(self, p: float | None = None, *, title: str | None = None) -> "Figure":
        """Draw the law at p, and the estimates around it, as `rc.plot.density_of_states` does."""
        from ..plot.density import density_of_states

        return density_of_states(self, p, title=title)


def _one(name: str, values: _checks.Array) -> float:
    if values.shape:
        remedy = ": the method along takes several" if name == "p" else ""
        raise ValueError(f"{name} must be one number, got shape {values.shape}{remedy}")
    return float(values)


def _one_p(p: float) -> float:
    if _checks.is_traced(p):
        raise TypeError("a density of states is read on the host, so p cannot be traced")
    return _one("p", _checks.real("p", p, 0, 1))


def _checked_phase(phase: Phase | None) -> Phase | None:
    return None if phase is None else _checks.choice("phase", phase, PHASES)


def _from_logit(logit: Estimate) -> Estimate:
    if logit.reason:
        return logit
    value, low, high = special.expit([logit.value, logit.low, logit.high]).tolist()
    slope = value * float(special.expit(-logit.value))
    return Estimate(value, low, high, slope * logit.standard_error)


def _with_reason(estimate: Estimate) -> dict[str, object]:
    return {**estimate._asdict(), "reason": estimate.reason}
