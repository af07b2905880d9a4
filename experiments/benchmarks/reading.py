"""Reading graph files: a million numeric lines within 0.66 s and 100 MB, and then linear growth."""

import functools
import tracemalloc
from pathlib import Path

import numpy as np
from case import Case, scratch

from rcjax import graphs

SECONDS_PER_LINE = 0.66e-6
BYTES_PER_LINE = 100


@functools.cache
def edge_file(form, lines):
    rng, ring = np.random.default_rng(0), np.arange(lines // 2)
    pairs = np.concatenate([np.column_stack([ring, np.roll(ring, jump)]) for jump in (1, 2)])
    edges = rng.permutation(rng.permutation(ring)[pairs])
    path = Path(scratch().name, f"{form} {lines}.txt")
    if form == "numbers":
        np.savetxt(path, edges, fmt="%d")
    elif form == "names":
        np.savetxt(path, edges, fmt="v%d")
    else:
        rows = np.column_stack([edges, rng.random(lines)])
        np.savetxt(path, rows, fmt="%d,%d,%.4f", header="source,target,weight", comments="")
    return path


def peak_bytes(path):
    tracemalloc.start()
    try:
        graphs.read(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def reading(form, lines):
    has_targets = form != "names" and lines >= 10**6

    def prepare():
        path = edge_file(form, lines)
        if has_targets and (peak := peak_bytes(path)) > BYTES_PER_LINE * lines:
            raise MemoryError(f"reading took {peak / lines:.0f} bytes a line")
        return lambda: graphs.read(path).num_edges

    return Case(
        f"read an edge list of {form}, {lines:,} lines",
        prepare,
        (lambda: 1 / SECONDS_PER_LINE) if has_targets else None,
        target=1 if has_targets else None,
    )


CASES = [
    *(reading("numbers", lines) for lines in (100, 10**5, 10**6, 10**7)),
    reading("numbers and weights", 10**6),
    *(reading("names", lines) for lines in (10**5, 10**6)),
]
