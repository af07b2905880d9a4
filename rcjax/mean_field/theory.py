"""The limit n → ∞: thresholds, fixed points, drifts and free energy, all differentiable.

The notation is that of "Exponentially slow mixing in the mean-field Swendsen–Wang dynamics". With
z = λθ, the fixed-point equation exp(−λθ) = (1 − θ)/(1 + (q − 1)θ) reads λ = z + qz/(eᶻ − 1). The
right side is convex in z: its minimum is λ_s, and it takes the value λ at λΘ* and at λΘ_r.
"""

import functools
from typing import Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import xlogy

from .. import _checks
from .._checks import Array
from .._roots import bisect, implicit_root
from ..exact.ranges import Reals, apply, defined_where

Phase = Literal["disordered", "ordered"]
PHASES: tuple[Phase, ...] = get_args(Phase)

_SMALL_Z, _SMALL_THETA = 0.25, 0.125  # below these, series replace terms that would cancel

# Highest power first: ((z/2) coth(z/2) − 1)/z² in z², and (1 + u) log(1 + u) past its cubic term.
_COTH_SERIES = np.array(
    [-691 / 1307674368000, 1 / 47900160, -1 / 1209600, 1 / 30240, -1 / 720, 1 / 12]
)
_ENTROPY_SERIES = np.array([(-1) ** k / (k * (k - 1)) for k in range(22, 3, -1)])


def lambda_s(q: Reals) -> jax.Array:
    """Return λ_s, above which the ordered phase exists. It is q for q ≤ 2."""
    return apply(_lambda_s, _weight(q))


def lambda_c(q: Reals) -> jax.Array:
    """Return λ_c, at which the two phases have the same free energy. It is q for q ≤ 2."""
    return apply(_lambda_c, _weight(q))


def lambda_S(q: Reals) -> jax.Array:
    """Return λ_S = q, below which the disordered phase exists."""
    return apply(jnp.asarray, _weight(q))


def theta_lambda(lam: Reals) -> jax.Array:
    """Return θ_λ, the giant fraction of the Erdős–Rényi graph of mean degree `lam`; 0 up to 1."""
    return giant_fraction(lam, 1.0)


def giant_fraction(lam: Reals, q: Reals) -> jax.Array:
    """Return Θ_r, the giant fraction in the ordered phase, or 0 where there is no such phase."""
    return apply(_giant_fraction, _lam(lam), _weight(q))


def a_lambda(lam: Reals, q: Reals) -> jax.Array:
    """Return a_λ, the share of the largest colour class in the ordered phase; 1/q below λ_s."""
    return apply(lambda lam, q: _share(_giant_fraction(lam, q), q), _lam(lam), _weight(q, least=1))


def theta_star(lam: Reals, q: Reals) -> jax.Array:
    """Return Θ*, the unstable giant fraction between the phases. NaN unless λ_s ≤ λ < λ_S."""
    return apply(_theta_star, _lam(lam), _weight(q))


def theta_min(lam: Reals, q: Reals) -> jax.Array:
    """Return Θ_min, the giant fraction up to which `giant_drift` is 0, for λ > 0 and q > 1."""
    lam, q = _checks.real("lam", lam, 0, strict=True), _checks.real("q", q, 1, strict=True)
    return apply(lambda lam, q: jnp.maximum((q - lam) / (lam * (q - 1)), 0), lam, q)


def class_drift(share: Reals, lam: Reals, q: Reals) -> jax.Array:
    """Return F: the largest class's share after a Swendsen–Wang step, the rest being small."""
    return apply(_class_drift, _fraction("share", share), _lam(lam), _weight(q, least=1))


def giant_drift(theta: Reals, lam: Reals, q: Reals) -> jax.Array:
    """Return f: the giant fraction after a Chayes–Machta step in which the giant is active."""
    return apply(_giant_drift, _fraction("theta", theta), _lam(lam), _weight(q, least=1))


def free_energy(theta: Reals, lam: Reals, q: Reals) -> jax.Array:
    """Return the free energy per vertex above that of the disordered phase, for real q ≥ 1.

    One colour has the share (1 + (q − 1)θ)/q, and the others are equal. The stationary points are
    0, Θ* and Θ_r.
    """
    return apply(_free_energy, _fraction("theta", theta), _lam(lam), _weight(q, least=1))


def potts_free_energy(shares: Reals, lam: Reals) -> jax.Array:
    """Return `free_energy` for any shares of the q colours, given along the last axis."""
    x, lam = _fraction("shares", shares), _lam(lam)
    if not x.ndim or not (_checks.is_traced(x) or np.allclose(x.sum(-1), 1)):
        raise ValueError("shares must add up to 1 along the last axis: divide counts by n")
    q, total = x.shape[-1], x.sum(-1)
    energy = xlogy(x, q * x).sum(-1) - lam / 2 * ((x - 1 / q) ** 2).sum(-1)
    return defined_where(jnp.isclose(total, 1) & ~jnp.isnan(lam), energy, total, lam)


def barrier(lam: Reals, q: Reals, phase: Phase = "disordered") -> jax.Array:
    """Return the free energy per vertex from a phase up to Θ*. NaN unless λ_s ≤ λ < λ_S.

    The time to escape from that phase grows like exp(n · barrier).
    """
    _checks.choice("phase", phase, PHASES)
    return apply(functools.partial(_barrier, phase=phase), _lam(lam), _weight(q, least=1))


def p_from_lam(n: Reals, lam: Reals) -> jax.Array:
    """Return the edge probability p = λ/n."""
    return apply(jnp.asarray, _fraction("lam / n", _lam(lam) / _size(n)))


def lam_from_p(n: Reals, p: Reals) -> jax.Array:
    """Return λ = np."""
    return apply(jnp.multiply, _size(n), _fraction("p", p))


def beta_from_lam(n: Reals, lam: Reals) -> jax.Array:
    """Return β = −n log(1 − λ/n), where a pair of equal colours has the weight exp(β/n)."""
    return -jnp.log1p(-p_from_lam(n, lam)) * _size(n)


def lam_from_beta(n: Reals, beta: Reals) -> jax.Array:
    """Return λ = n(1 − exp(−β/n))."""
    return -jnp.expm1(-_checks.real("beta", beta, 0) / _size(n)) * _size(n)


def _fraction(name: str, value: Reals) -> Array:
    return _checks.real(name, value, 0, 1)


def _size(n: Reals) -> Array:
    return _checks.real("n", n, 1)


def _lam(lam: Reals) -> Array:
    return _checks.real("lam", lam, 0)


def _weight(q: Reals, least: float = 0) -> Array:
    return _checks.real("q", q, least, strict=least == 0)


def _share(theta: Array, q: Array) -> jax.Array:
    """The share of the colour that holds a giant cluster θ."""
    return jnp.asarray((1 + (q - 1) * theta) / q)


def _excess(z: jax.Array, lam: Array | float, q: Array) -> jax.Array:
    """z + qz/(eᶻ − 1) − λ, by a series where its terms would cancel."""
    small = z < _SMALL_Z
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


def _class_drift(share: Array, lam: Array, q: Array) -> jax.Array:
    return _share(_giant_within(share, lam), q)


def _giant_drift(theta: Array, lam: Array, q: Array) -> jax.Array:
    return _giant_within(_share(theta, q), lam)


def _saddle(lam: jax.Array, q: jax.Array) -> jax.Array:
    return _theta(implicit_root(_excess, _solve_unstable, lam, q), q)


@jax.jit
def _theta_star(lam: jax.Array, q: jax.Array) -> jax.Array:
    return defined_where(_in_window(lam, q), _saddle(lam, q), lam, q)


@jax.jit
def _free_energy(theta: jax.Array, lam: jax.Array, q: jax.Array) -> jax.Array:
    lead = (q - 1) * theta
    rest = (1 - theta) * jnp.log1p(-jnp.where(theta < 1, theta, 0))
    direct = (1 + lead) * jnp.log1p(lead) + (q - 1) * rest - lam * lead * theta / 2
    # Near q = 2 the barrier is of order θ⁴, so the lower orders must cancel on paper.
    small = jnp.maximum(lead, theta) < _SMALL_THETA
    up, down = (u**4 * jnp.polyval(_ENTROPY_SERIES, u) for u in (lead * small, -theta * small))
    series = lead * theta * ((q - lam) / 2 - q * (q - 2) * theta / 6) + up + (q - 1) * down
    return jnp.where(small, series, direct) / q


@functools.partial(jax.jit, static_argnames="phase")
def _barrier(lam: jax.Array, q: jax.Array, phase: Phase) -> jax.Array:
    floor = _free_energy(_giant_fraction(lam, q), lam, q) if phase == "ordered" else 0
    height = jnp.maximum(_free_energy(_saddle(lam, q), lam, q) - floor, 0)
    return defined_where(_in_window(lam, q), height, lam, q)
