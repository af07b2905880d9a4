"""The numbers of vertices and edges that an edge list states, which are binding."""

import re

import numpy as np

from ..._memory import require_memory
from ...graph import MAX_VERTICES
from ..repeats import count_distinct
from .listing import Listing, Size
from .table import Row

_BYTES_PER_LABEL = 80
_IN_COMMENTS = [
    r"^#\s*nodes:\s*(?P<n>\d+)[\s,;]+edges:\s*(?P<m>\d+)",  # SNAP
    r"\A% a?sym\b.*\n%\s*(?P<m>\d+) (?P<n>\d+) (?P=n)$",  # KONECT
]


def is_size_line(row: Row) -> bool:
    """Tell whether a row has the form "n m" or "n n m", or is one whole number."""
    whole = all(field.isdecimal() for field in row.fields)
    return whole and len(row.fields) <= 3 and len(set(row.fields[:-1])) <= 1


def could_count(row: Row, pairs: np.ndarray) -> bool:
    """Tell whether a row could be the size line of these edges, given once or both ways."""
    if not is_size_line(row) or len(row.fields) == 1:
        return False
    n, m = int(row.fields[0]), int(row.fields[-1])
    has_m = len(pairs) == m or len(pairs) == 2 * m == 2 * count_distinct(pairs)
    return has_m and n >= len(np.unique(pairs))


def stated_size(comments: str, above: list[Row], listing: Listing, skipped: bool) -> Size | None:
    """Return the size in the comments or above the edges. Rows that the user `skipped` must fit."""
    for pattern in _IN_COMMENTS:
        if stated := re.search(pattern, comments, re.IGNORECASE | re.MULTILINE):
            where = f"the comment {stated[0].splitlines()[-1]!r}"
            return Size(int(stated["n"]), int(stated["m"]), where)
    lines = list(filter(is_size_line, above))
    if not lines:
        return None
    row = Row(lines[0].line, [field for line in lines for field in line.fields])
    n, m = len(listing.labels), len(listing.pairs)
    first, last = int(row.fields[0]), int(row.fields[-1])
    if could_count(row, listing.pairs) or (len(row.fields) > 1 and first >= n and not skipped):
        return Size(first, last, str(row))
    if not skipped and row.fields not in ([str(n)], [str(m)]):
        raise ValueError(
            f"{row} does not count the {n:,} vertices or the {m:,} edges below it: complete the "
            "line if it is an edge, or else write the sizes as '# Nodes: n Edges: m' in its place"
        )
    return None


def with_size(listing: Listing, size: Size) -> Listing:
    """Add the isolated vertices that the file counts."""
    labels, n = listing.labels, size.vertices
    if not len(labels) <= n <= MAX_VERTICES:
        raise ValueError(
            f"{size.where} states {n:,} vertices, but the edges name {len(labels):,}: correct it"
        )
    for numbers in (range(1, n + 1), range(n)) if len(labels) < n else ():
        if isinstance(labels[0], int) and labels[0] in numbers and labels[-1] in numbers:
            pairs = np.array(labels, np.int32)[listing.pairs] - numbers.start
            return listing._replace(pairs=pairs, labels=numbers, size=size)
    require_memory(f"the {n:,} vertices of {size.where}", _BYTES_PER_LABEL * (n - len(labels)))
    unnamed = [f"isolated {count + 1}" for count in range(n - len(labels))]
    return listing._replace(labels=[*labels, *unnamed], size=size)
