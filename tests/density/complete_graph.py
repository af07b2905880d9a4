"""The exact density of states of a small complete graph, by sums of positive terms."""

import functools
import math

import numpy as np
from numpy.polynomial import Polynomial
from scipy import optimize, special


@functools.cache
def density(n, q):
    """Ω(b) for b = 0, …, n(n − 1)/2, from the polynomials that count connected graphs."""
    connected, whole = {1: Polynomial([1])}, {0: Polynomial([1])}
    any_of = {k: Polynomial([1, 1]) ** k - 1 for k in range(n)}
    for size in range(2, n + 1):
        connected[size] = sum(
            math.comb(size - 2, k - 1) * any_of[k] * connected[k] * connected[size - k]
            for k in range(1, size)
        )
    for size in range(1, n + 1):
        whole[size] = sum(
            q * math.comb(size - 1, k - 1) * connected[k] * whole[size - k]
            for k in range(1, size + 1)
        )
    return whole[n].coef


def log_law(n, q, p):
    omega = density(n, q)
    return special.log_softmax(np.log(omega) + np.arange(len(omega)) * special.logit(p))


def valley(n, q, p):
    (found,) = 1 + np.flatnonzero(np.diff(np.sign(np.diff(log_law(n, q, p)))) > 0)
    return found


def ordered_weight(n, q, p):
    return np.exp(log_law(n, q, p)[valley(n, q, p) :]).sum()


def disordered_barrier(n, q, p):
    law, place = log_law(n, q, p), valley(n, q, p)
    return law[:place].max() - law[place]


def coexistence(n, q, near):
    return optimize.brentq(lambda p: ordered_weight(n, q, p) - 0.5, 0.9 * near, 1.05 * near)
