"""What a repeated pair of vertices means in a list of edges."""

from collections.abc import Callable

import numpy as np

RULES = ("auto", "merge", "keep")


def without_repeats(pairs: np.ndarray, repeats: str, where: Callable[[int], str]) -> np.ndarray:
    """Return the pairs that count as edges, in their order.

    Args:
        pairs: vertex numbers, shape (m, 2).
        repeats: "keep" all; "merge" to keep the first of each; or "auto", which merges a list that
            gives every edge once in each direction and refuses any other repeat.
        where: describes the pair at an index, for the error.
    """
    if repeats not in RULES:
        raise ValueError(f"repeats must be 'auto', 'merge' or 'keep', got {repeats!r}")
    if repeats == "keep":
        return pairs
    tails, heads = pairs.astype(np.int64).T
    codes = np.minimum(tails, heads) << 32 | np.maximum(tails, heads)
    _, first, edge = np.unique(codes, return_index=True, return_inverse=True)
    if len(first) == len(pairs):
        return pairs
    if repeats == "auto":
        times, balance = np.bincount(edge), np.bincount(edge, np.sign(heads - tails))
        if balance.any() or (times != 1 + (tails != heads)[first]).any():
            _, distinct = np.unique(tails << 32 | heads, return_index=True)
            # An exact copy is the likelier mistake, so it is named before a reversed one.
            innocent = distinct if len(distinct) < len(pairs) else first
            culprit = np.setdiff1d(np.arange(len(pairs)), innocent)[0]
            original = np.flatnonzero(edge == edge[culprit])[0]
            raise ValueError(
                f"{where(culprit)} repeats {where(original)}: pass repeats='merge' "
                "(--repeats merge) to count a repeated edge once, or repeats='keep' "
                "(--repeats keep) for parallel edges"
            )
    return pairs[np.sort(first)]
