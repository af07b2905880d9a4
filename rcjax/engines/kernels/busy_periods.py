"""The queue's running sums as scalar loops, which on a CPU are several times faster than XLA's."""

from typing import Any

from .scalars import int64, uint64


def serve(totals: Any, sizes: Any, untested: Any, delays: Any, counts: Any, labels: Any) -> None:
    """Fill the fields of a `Percolation`, given as zeros, without an unpredictable branch."""
    vertex = size = label = pairs = 0
    for colour in range(len(counts)):
        end, wait = vertex + int64(counts[colour]), -1.0
        while vertex < end:
            here = uint64(vertex)
            wait += 1 - delays[here] / (end - vertex)
            first = -int64(wait <= 0)
            wait = wait if wait > 0 else 0.0
            sizes[uint64(max(vertex - 1, 0))] = size & first
            size = (size & ~first) + 1
            label ^= (label ^ int64(labels[here])) & first
            totals[uint64(label)] += 1
            pairs += int64(wait)
            vertex += 1
    sizes[vertex - 1], untested[0] = size, pairs


def pack_last(sizes: Any, more: Any) -> None:
    """Add each of more clusters at the first of its own places, counted from the far end."""
    place = len(sizes)
    for k in range(len(more)):
        place -= int64(more[k])
        sizes[uint64(min(place, len(sizes) - 1))] += more[k]
