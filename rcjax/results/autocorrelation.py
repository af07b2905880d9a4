"""The variance of the mean of correlated draws, and their autocorrelation time.

Draws are averaged in short blocks, whose autocovariances about the mean of all chains are summed
for as long as they stay positive (Geyer's rule). Blocks make this one pass over the draws, and lift
a slow mode of small amplitude out of the noise. Centring each chain on its own mean would hide the
very modes that matter.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft, special

_BLOCKS_PER_ROOT = 16  # N draws make 16 √N blocks, so that both their length and number grow
_LEAST_BLOCKS = 8  # in one chain
_MANY_CHAINS = 32  # from here on the spread of the chains' means is precise enough to use
_LEAST_TAUS = 4  # a chain of fewer autocorrelation times cuts off the sum
_LEAST_MEMORY, _MEMORY_ERRORS = 0.1, 4
_UPPER_LEVEL = 0.975
# Madras and Sokal have 2 for a fixed window. One that is chosen from the draws adds to that.
_TAU_VARIANCE = 3


class Correlation(NamedTuple):
    """What the autocovariances tell of a series.

    Attributes:
        error: the standard error of the mean of all draws.
        freedom: the degrees of freedom of that error.
        tau: the integrated autocorrelation time ½ + Σ ρ(t).
        tau_error: its standard error, infinite if the chains are so short that it is only a bound.
        remembers: whether the chains' last draws still depend on their first.
    """

    error: float
    freedom: float
    tau: float
    tau_error: float
    remembers: bool


def measure(scores: np.ndarray) -> Correlation:
    """Analyse an array over (chain, draw) that has mean 0 and variance 1."""
    chains, draws = scores.shape
    length = max(1, min(math.isqrt(scores.size) // _BLOCKS_PER_ROOT, draws // _LEAST_BLOCKS))
    count = draws // length
    blocks = scores[:, : count * length].reshape(chains, count, length) @ np.full(
        length, 1 / length
    )
    blocks -= blocks.mean()

    padded = fft.next_fast_len(2 * count, real=True)
    power = (np.abs(fft.rfft(blocks, padded)) ** 2).sum(axis=0)
    products = fft.irfft(power, padded)[:count]  # summed over all pairs of blocks, by lag
    window = _window(products)
    lags = np.arange(window)
    both_ways = np.where(lags > 0, 2, 1)
    pairs = chains * (count - lags)
    # The share of all pairs that lie in the window is what subtracting the mean took from the sum.
    share = min(float(both_ways @ pairs) / blocks.size**2, 0.5)
    variance = both_ways @ products[:window] / blocks.size**2 / (1 - share)
    variance *= count * length / draws
    tau = length * both_ways @ (products[:window] / pairs) / 2 / (1 - share)
    # Alternating draws can make the sum vanish. No error falls below the one for this many draws.
    most_draws = scores.size * max(math.log10(scores.size), 1)
    variance, tau = max(variance, 1 / most_draws), max(tau, scores.size / most_draws / 2)
    if chains >= _MANY_CHAINS:
        variance = max(variance, scores.mean(axis=1).var(ddof=1) / chains)

    remembers = _remembers(blocks)
    cut_off = remembers or draws < _LEAST_TAUS * tau
    tau_error = math.inf if cut_off else tau * math.sqrt(_TAU_VARIANCE * (both_ways @ (1 / pairs)))
    return Correlation(math.sqrt(variance), 1 / share - 1, float(tau), float(tau_error), remembers)


def widening(freedom: float) -> float:
    """Return the factor by which an uncertain error must grow for ±1.96 errors to cover 95%."""
    return float(special.stdtrit(freedom, _UPPER_LEVEL) / special.ndtri(_UPPER_LEVEL))


def split_r_hat(scores: np.ndarray) -> float:
    """Compare the variance of all draws with that within each half of each chain."""
    half = scores.shape[1] // 2
    halves = scores[:, :half], scores[:, -half:]
    means = np.concatenate([part.mean(axis=1) for part in halves])
    squares = np.concatenate([np.einsum("cd,cd->c", part, part) / half for part in halves])
    within = (squares - means**2).mean() * half / (half - 1)
    return math.sqrt((half - 1) / half + means.var(ddof=1) / within) if within > 0 else math.inf


def _window(products: np.ndarray) -> int:
    """Return the number of lags before the first pair of them whose sum is not positive."""
    sums = products[:-1:2] + products[1::2]
    ends = np.flatnonzero(sums[1:] <= 0)
    return 2 * (int(ends[0]) + 1) if len(ends) else len(products)


def _remembers(blocks: np.ndarray) -> bool:
    end = max(blocks.shape[1] // _LEAST_BLOCKS, 1)
    first, last = blocks[:, :end].mean(axis=1), blocks[:, -end:].mean(axis=1)
    products = first * last
    least = _LEAST_MEMORY * math.sqrt((first @ first) * (last @ last))
    return bool(products.sum() > max(least, _MEMORY_ERRORS * math.sqrt(products @ products)))
