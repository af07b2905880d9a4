"""What a repeated pair of vertices means in a list of edges."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np

from .. import _checks

Repeats = Literal["auto", "merge", "keep"]


def count_distinct(pairs: np.ndarray) -> int:
    """Count the different edges among pairs of vertices, whichever end comes first."""
    codes = _codes(pairs)
    codes.sort()
    return len(codes) - int(np.count_nonzero(codes[1:] == codes[:-1]))


def without_repeats(
    pairs: np.ndarray, weights: np.ndarray | None, repeats: str, where: Callable[[int], str]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the pairs that count as edges, in their order, and their weights.

    Args:
        pairs: vertex numbers, shape (m, 2).
        weights: one per pair, or None. They become None if those of a merged edge differ.
        repeats: "keep" all; "merge" to keep the first of each; or "auto", which merges a list that
            gives every edge once in each direction and refuses any other repeat.
        where: describes the pair at an index, for the error.
    """
    _checks.choice("repeats", repeats, get_args(Repeats))
    if repeats == "keep" or count_distinct(pairs) == len(pairs):
        return pairs, weights
    order = np.argsort(_codes(pairs), kind="stable")
    is_copy = np.diff(_codes(pairs)[order]) == 0
    originals, copies = order[:-1][is_copy], order[1:][is_copy]
    if repeats == "auto":
        is_exact = pairs[originals, 0] == pairs[copies, 0]
        num_loops = np.count_nonzero(pairs[:, 0] == pairs[:, 1])
        has_triples = (is_copy[1:] & is_copy[:-1]).any()
        if is_exact.any() or has_triples or 2 * len(copies) + num_loops != len(pairs):
            # An exact copy is the likelier mistake, so it is named before a reversed one.
            culprit = np.lexsort([copies, ~is_exact])[0]
            raise ValueError(
                f"{where(copies[culprit])} repeats {where(originals[culprit])}: pass "
                "repeats='merge' (--repeats merge) to count a repeated edge once, or "
                "repeats='keep' (--repeats keep) for parallel edges"
            )
    edges = np.delete(pairs, copies, axis=0)
    if weights is None or not np.array_equal(weights[originals], weights[copies], equal_nan=True):
        return edges, None
    return edges, np.delete(weights, copies)


def _codes(pairs: np.ndarray) -> np.ndarray:
    """Return one number for each pair, the same for both orders of its ends."""
    codes = np.minimum(pairs[:, 0], pairs[:, 1]).astype(np.int64)
    codes <<= 32
    codes |= np.maximum(pairs[:, 0], pairs[:, 1])
    return codes
