"""The limit n → ∞: thresholds, fixed points, drifts and free energy, all differentiable.

The notation is that of "Exponentially slow mixing in the mean-field Swendsen–Wang dynamics". With
z = λθ, the fixed-point equation exp(−λθ) = (1 − θ)/(1 + (q − 1)θ) reads λ = z + qz/(eᶻ − 1). The
right side is convex in z: its minimum is λ_s, and it takes the value λ at λΘ* and at λΘ_r.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import xlogy
from jax.typing import ArrayLike

from .. import _checks
from .._checks import Array
from .._roots import bisect, implicit_root

PHASES = ("disordered", "ordered")

# Highest power first: ((z/2) coth(z/2) − 1)/z² in z², and (1 + u) log(1 + u) past its cubic term.
_COTH_SERIES = np.array(
    [-691 / 1307674368000, 1 / 47900160, -1 / 1209600, 1 / 30240, -1 / 720, 1 / 12]
)
_ENTROPY_SERIES = np.array([(-1) ** k / (k * (k - 1)) for k in range(22, 3, -1)])


def lambda_s(q: ArrayLike) -> jax.Array:
    """Return λ_s, above which the ordered phase exists. It is q for q ≤ 2."""
    return _lambda_s(_weight(q))


def lambda_c(q: ArrayLike) -> jax.Array:
    """Return λ_c, at which the two phases have the same free energy. It is q for q ≤ 2."""
    return _lambda_c(_weight(q))


def lambda_S(q: ArrayLike) -> jax.Array:
    """Return λ_S = q, below which the disordered phase exists."""
    return jnp.asarray(_weight(q))


def theta_lambda(lam: ArrayLike) -> jax.Array:
    """Return θ_λ, the giant fraction of the Erdős–Rényi graph of mean degree `lam`; 0 up to 1."""
    return giant_fraction(lam, 1.0)


def giant_fraction(lam: ArrayLike, q: ArrayLike) -> jax.Array:
    """Return Θ_r, the giant fraction in the ordered phase, or 0 where there is no such phase."""
    return _giant_fraction(_lam(lam), _weight(q))


def a_lambda(lam: ArrayLike, q: ArrayLike) -> jax.Array:
    """Return a_λ, the share of the largest colour class in the ordered phase; 1/q below λ_s."""
    return _share(giant_fraction(lam, q), _weight(q, least=1))


def theta_star(lam: ArrayLike, q: ArrayLike) -> jax.Array:
    """Return Θ*, the unstable giant fraction between the phases. NaN unless λ_s ≤ λ < λ_S."""
    return _theta_star(_lam(lam), _weight(q))


def theta_min(lam: ArrayLike, q: ArrayLike) -> jax.Array:
    """Return Θ_min, the giant fraction up to which `giant_drift` is 0, for λ > 0 and q > 1."""
    lam, q = _checks.real("lam", lam, 0, strict=True), _checks.real("q", q, 1, strict=True)
    return jnp.maximum((q - lam) / (lam * (q - 1)), 0)


def class_drift(share: ArrayLike, lam: ArrayLike, q: ArrayLike) -> jax.Array:
    """Return F: the largest class's share after a Swendsen–Wang step, the rest being small."""
    q = _weight(q, least=1)
    return _share(_giant_within(_checks.real("share", share, 0, 1), _lam(lam)), q)


def giant_drift(theta: ArrayLike, lam: ArrayLike, q: ArrayLike) -> jax.Array:
    """Return f: the giant fraction after a Chayes–Machta step in which the giant is active."""
    return _giant_within(_share(_checks.real("theta", theta, 0, 1), _weight(q, 1)), _lam(lam))


def free_energy(theta: ArrayLike, lam: ArrayLike, q: ArrayLike) -> jax.Array:
    """Return the free energy per vertex above that of the disordered phase, for real q ≥ 1.

    One colour has the share (1 + (q − 1)θ)/q, and the others are equal. The stationary points are
    0, Θ* and Θ_r.
    """
    return _free_energy(_checks.real("theta", theta, 0, 1), _lam(lam), _weight(q, least=1))


def potts_free_energy(shares: ArrayLike, lam: ArrayLike) -> jax.Array:
    """Return `free_energy` for any shares of the q colours, given along the last axis."""
    x = _checks.real("shares", shares, 0, 1)
    if not x.ndim or not (_checks.is_traced(x) or np.allclose(x.sum(-1), 1)):
        raise ValueError("shares must add up to 1 along the last axis: divide counts by n")
    q = x.shape[-1]
    return xlogy(x, q * x).sum(-1) - _lam(lam) / 2 * ((x - 1 / q) ** 2).sum(-1)


def barrier(lam: ArrayLike, q: ArrayLike, phase: str = "disordered") -> jax.Array:
    """Return the free energy per vertex from a phase up to Θ*. NaN unless λ_s ≤ λ < λ_S.

    The time to escape from that phase grows like exp(n · barrier).
    """
    return _barrier(_lam(lam), _weight(q, least=1), _checks.choice("phase", phase, PHASES))


def p_from_lam(n: ArrayLike, lam: ArrayLike) -> jax.Array:
    """Return the edge probability p = λ/n."""
    return jnp.asarray(_checks.real("lam / n", _lam(lam) / _size(n), 0, 1))


def lam_from_p(n: ArrayLike, p: ArrayLike) -> jax.Array:
    """Return λ = np."""
    return jnp.asarray(_size(n) * _checks.real("p", p, 0, 1))


def beta_from_lam(n: ArrayLike, lam: ArrayLike) -> jax.Array:
    """Return β = −n log(1 − λ/n), where a pair of equal colours has the weight exp(β/n)."""
    return -jnp.log1p(-p_from_lam(n, lam)) * _size(n)


def lam_from_beta(n: ArrayLike, beta: ArrayLike) -> jax.Array:
    """Return λ = n(1 − exp(−β/n))."""
    return -jnp.expm1(-_checks.real("beta", beta, 0) / _size(n)) * _size(n)


def _size(n: ArrayLike) -> Array:
    return _checks.real("n", n, 1)


def _lam(lam: ArrayLike) -> Array:
    return _checks.real("lam", lam, 0)


def _weight(q: ArrayLike, least: float = 0) -> Array:
    return _checks.real("q", q, least, strict=least == 0)


def _share(theta: Array, q: Array) -> jax.Array:
    """The share of the colour that holds a giant cluster θ."""
    return jnp.asarray((1 + (q - 1) * theta) / q)


def _excess(z: jax.Array, lam: Array | float, q: Array) -> jax.Array:
    """z + qz/(eᶻ − 1) − λ, by a series where its terms would cancel."""
    small = z < 0.25
    near, far = jnp.where(small, z, 0), jnp.where(small, 1, z)
    series = (q - lam) + (1 - q / 2) * near + q * near**2 * jnp.polyval(_COTH_SERIES, near**2)
    return jnp.where(small, series, far - lam - q * far * jnp.exp(-far) / jnp.expm1(-far))


def _slope(z: jax.Array, q: Array) -> jax.Array:
    return jax.jvp(lambda z: _excess(z, 0.0, q), (z,), (jnp.ones_like(z),))[1]


def _solve_spinodal(q: jax.Array) -> jax.Array:
    return jnp.where(q > 2, bisect(lambda z: _slope(z, q), 0, 2 * jnp.log1p(q)), 0)


def _solve_stable(lam: jax.Array, q: jax.Array) -> jax.Array:
    return bisect(lambda z: _excess(z, lam, q), _solve_spinodal(q), lam)


def _solve_unstable(lam: jax.Array, q: jax.Array) -> jax.Array:
    return bisect(lambda z: -_excess(z, lam, q), 0, _solve_spinodal(q))


def _theta(z: jax.Array, q: Array) -> jax.Array:
    return jnp.expm1(-z) / (jnp.expm1(-z) - q * jnp.exp(-z))


@jax.jit
def _lambda_s(q: jax.Array) -> jax.Array:
    return jnp.where(q > 2, _excess(implicit_root(_slope, _solve_spinodal, q), 0.0, q), q)


@jax.jit
def _lambda_c(q: jax.Array) -> jax.Array:
    return jnp.where(q > 2, _excess(2 * jnp.log1p(jnp.where(q > 2, q - 2, 0)), 0.0, q), q)


def _has_giant(lam: jax.Array, q: jax.Array) -> jax.Array:
    return jnp.where(q > 2, lam >= _lambda_s(jax.lax.stop_gradient(q)), lam > q)


def _in_window(lam: jax.Array, q: jax.Array) -> jax.Array:
    return _has_giant(lam, q) & (lam < q)


@jax.jit
def _giant_fraction(lam: jax.Array, q: jax.Array) -> jax.Array:
    z = implicit_root(_excess, _solve_stable, lam, q)
    return jnp.where(_has_giant(lam, q), _theta(z, q), 0)


@jax.jit
def _giant_within(share: jax.Array, lam: jax.Array) -> jax.Array:
    """The giant of a percolated set with this share of the vertices, as a share of them all."""
    return share * _giant_fraction(lam * share, 1.0)


def _saddle(lam: jax.Array, q: jax.Array) -> jax.Array:
    return _theta(implicit_root(_excess, _solve_unstable, lam, q), q)


@jax.jit
def _theta_star(lam: jax.Array, q: jax.Array) -> jax.Array:
    return jnp.where(_in_window(lam, q), _saddle(lam, q), math.nan)


@jax.jit
def _free_energy(theta: jax.Array, lam: jax.Array, q: jax.Array) -> jax.Array:
    lead = (q - 1) * theta
    rest = (1 - theta) * jnp.log1p(-jnp.where(theta < 1, theta, 0))
    direct = (1 + lead) * jnp.log1p(lead) + (q - 1) * rest - lam * lead * theta / 2
    # Near q = 2 the barrier is of order θ⁴, so the lower orders must cancel on paper.
    small = jnp.maximum(lead, theta) < 0.125
    up, down = (u**4 * jnp.polyval(_ENTROPY_SERIES, u) for u in (lead * small, -theta * small))
    series = lead * theta * ((q - lam) / 2 - q * (q - 2) * theta / 6) + up + (q - 1) * down
    return jnp.where(small, series, direct) / q


@functools.partial(jax.jit, static_argnames="phase")
def _barrier(lam: jax.Array, q: jax.Array, phase: str) -> jax.Array:
    floor = _free_energy(_giant_fraction(lam, q), lam, q) if phase == "ordered" else 0
    height = jnp.maximum(_free_energy(_saddle(lam, q), lam, q) - floor, 0)
    return jnp.where(_in_window(lam, q), height, math.nan)
