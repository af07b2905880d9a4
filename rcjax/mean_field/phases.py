"""The metastable phases at finite n, and what it means to have escaped from one. On the host."""

import math
from typing import NamedTuple, overload

import jax
import numpy as np

from .. import _checks
from ..model import MOST_COLOURS
from . import theory
from .theory import PHASES, Phase


class Target(NamedTuple):
    """The states whose largest class or cluster is at least `level` if `upwards`, else at most."""

    level: int
    upwards: bool

    @overload
    def reached(self, largest: jax.Array) -> jax.Array: ...
    @overload
    def reached(self, largest: np.ndarray | int) -> np.ndarray: ...
    def reached(self, largest: _checks.Array | int) -> _checks.Array | bool:
        """Tell whether a largest class or cluster of this size lies in the target. Traceable."""
        return (largest == self.level) | ((largest > self.level) == self.upwards)

    def __str__(self) -> str:
        return f"{'at least' if self.upwards else 'at most'} {self.level}"


def check_parameters(n: int, lam: float, q: float) -> tuple[int, float, float]:
    """Return one model on the complete graph as Python numbers, with 0 ≤ lam ≤ n and q > 0."""
    n = _checks.integer("n", n, 1)
    if _checks.is_traced(lam, q):
        raise TypeError("this function runs on the host, so lam and q cannot be traced")
    if np.ndim(lam) or np.ndim(q):
        raise ValueError("lam and q must be single numbers here: loop over several")
    return n, float(_checks.real("lam", lam, 0, n)), float(_checks.real("q", q, 0, strict=True))


def check_phase(lam: float, q: float, phase: Phase) -> None:
    """Refuse a phase that does not exist: disordered needs λ < λ_S, and ordered λ ≥ λ_s."""
    if _checks.choice("phase", phase, PHASES) == "disordered":
        if lam < theory.lambda_S(q):
            return
        needed = f"below lambda_S = {q:g}"
    else:
        if theory.giant_fraction(lam, q) > 0:
            return
        needed = f"above lambda_s = {float(theory.lambda_s(q)):.8g}"
    raise ValueError(f"there is no {phase} phase at lam = {lam:.8g}, q = {q:g}: take lam {needed}")


def phase_giant(n: int, lam: float, q: float, phase: Phase) -> int:
    """Return the size of the giant cluster at a phase's fixed point: 0, or nΘ_r rounded.

    Below λ_s, where it is only a place to start from, "ordered" means all n vertices.
    """
    n, lam, q = check_parameters(n, lam, q)
    return round(n * _giant_fraction(lam, q, phase))


def phase_counts(n: int, lam: float, q: int, phase: Phase) -> np.ndarray:
    """Return the q colour counts at a phase's fixed point, largest first, as int64.

    The ordered phase gives the first colour n·a_λ vertices, rounded; all else is spread evenly.
    Below λ_s, where it is only a place to start from, "ordered" means one colour alone.
    """
    q = _checks.integer("q", q, 1, MOST_COLOURS)
    n, lam, _ = check_parameters(n, lam, q)
    theta, even_share = _giant_fraction(lam, q, phase), (n + q - 1) // q
    first = max(round(n * (1 + (q - 1) * theta) / q), even_share)
    each, spare = divmod(n - first, max(q - 1, 1))
    return np.r_[first, each + (np.arange(q - 1) < spare)].astype(np.int64)


def class_target(n: int, lam: float, q: int, start: Phase | str) -> Target:
    """Return the largest classes at which a spin chain has escaped from the phase `start`.

    Upwards, the level is the ordered fixed point's. The largest class is hardly ever as low as
    n/q, so downwards the level is about its median in the disordered phase: the median largest of
    q independent Binomial(n, 1/q) counts, with its excess over n/q widened by (1 − λ/q)^(−1/2) as
    the phase's fluctuations are, but not beyond half way to the unstable fixed point.
    """
    from scipy import stats

    disordered, ordered = (int(phase_counts(n, lam, q, phase)[0]) for phase in PHASES)
    _check_escape(lam, q, start)
    median = int(stats.binom.ppf(0.5 ** (1 / q), n, 1 / q))
    widened = (median - n / q) / math.sqrt(1 - lam / q)
    half_way = n * (1 - 1 / q) * float(theory.theta_star(lam, q)) / 2
    return _target(n, start, max(disordered, median, int(n / q + min(widened, half_way))), ordered)


def cluster_target(n: int, lam: float, q: float, start: Phase | str) -> Target:
    """Return the largest clusters at which an FK chain has escaped from the phase `start`.

    Upwards, the level is the ordered fixed point's. Downwards it is about the median largest
    cluster of the disordered phase, a random graph of mean degree λ/q: the least size that log 2
    clusters or fewer are expected to exceed.
    """
    from scipy.special import gammaln

    n, lam, q = check_parameters(n, lam, q)
    _check_escape(lam, q, start)
    degree = lam / q
    size = np.arange(1, n ** (2 / 3) + 2)  # enough even for a critical graph
    trees = np.exp((size - 1) * np.log(size * degree) - size * degree - gammaln(size + 1)) / size
    larger = n * (1 - degree / 2 - trees.cumsum())
    typical = 1 + int((larger > math.log(2)).sum())
    return _target(n, start, typical, phase_giant(n, lam, q, "ordered"))


def _giant_fraction(lam: float, q: float, phase: Phase) -> float:
    if _checks.choice("phase", phase, PHASES) == "disordered":
        return 0.0
    return float(theory.giant_fraction(lam, q)) or 1.0


def _check_escape(lam: float, q: float, start: str) -> None:
    _checks.choice("start", start, PHASES)
    if q <= 2:
        raise ValueError(
            f"an escape needs two phases, which never coexist at q = {q:g}: take q > 2"
        )
    for phase in PHASES:
        check_phase(lam, q, phase)


def _target(n: int, start: str, disordered: int, ordered: int) -> Target:
    if disordered >= ordered:
        raise ValueError(f"the two phases overlap at n = {n}: take a larger n")
    return Target(ordered, True) if start == "disordered" else Target(disordered, False)
