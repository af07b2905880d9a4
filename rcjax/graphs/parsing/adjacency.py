"""Formats with a line for each vertex: METIS, tables and lists of neighbours, and matrices."""

import collections
import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from .labels import number_labels
from .listing import Listing, Options, Size, is_number, numbered_from_one
from .table import Row, Table

Vertex = TypeVar("Vertex", int, str)


def metis(table: Table, options: Options) -> Listing:
    """Read "n m [code [count]]" and then the neighbours of the vertices 1 to n, a line each."""
    rows = itertools.dropwhile(lambda row: not row.fields, table.rows(blank=True))
    first = next(rows, Row(1, []))
    code = (first.cell(2) or "0").zfill(3)
    if not 2 <= len(first.integers()) <= 4 or len(code) > 3 or code.strip("01"):
        raise ValueError(f"{first} is not 'n m', or 'n m code' with a code such as 1, 10 or 11")
    n, m = int(first.fields[0]), int(first.fields[1])
    has_sizes, has_vertex_weights, has_weights = (digit == "1" for digit in code)
    start = has_sizes + has_vertex_weights * int(first.cell(3) or 1)

    def neighbourhoods() -> Iterator[tuple[Row, int, list[tuple[int, str]]]]:
        for vertex, row in enumerate(rows, 1):
            fields = row.fields[start:]
            if (fields and vertex > n) or (has_weights and len(fields) % 2):
                raise ValueError(f"{row} does not fit the sizes and the code on {first}")
            neighbours = row.integers(start, None, 1 + has_weights)
            weights = fields[1::2] if has_weights else [""] * len(fields)
            yield row, vertex, list(zip(neighbours, weights, strict=True))

    ends, weights = _mutual(neighbourhoods())
    listing = numbered_from_one(ends, n, lambda index: f"the edge {ends[index]}")
    size = Size(n, m, str(first))
    return listing._replace(weights=weights if has_weights else None, size=size, multigraph=True)


def neighbour_table(table: Table, options: Options) -> Listing:
    """Read the neighbours of vertex i from line i, with both counted from 0 or both from 1."""
    faults = []
    for origin in 0, 1:
        try:
            ends, _ = _mutual(_numbered_rows(table, origin))
        except ValueError as error:
            faults.append(f"counted from {origin}, {error}")
            continue
        pairs = np.array(ends, np.int32).reshape(-1, 2) - origin
        labels = range(origin, origin + pairs.max(initial=-1) + 1)
        return Listing(pairs, labels, str, multigraph=True)
    raise ValueError("; ".join(faults))


def adjacency_list(table: Table, options: Options) -> Listing:
    """Read lines of a vertex and its neighbours, with each edge given once or from both ends."""
    ends: list[str] = []
    rows: list[Row] = []
    for row in table.rows(options.header or 0):
        vertex, neighbours = _vertex_and_neighbours(row)
        # A loop stands for the line itself, so that isolated vertices are numbered too.
        ends += [label for other in (vertex, *neighbours) for label in (vertex, other)]
        rows += [row] * (1 + len(neighbours))
    pairs, labels = number_labels(ends, options.labels, table, lambda index: str(rows[index]))
    arcs = np.flatnonzero(np.diff([row.line for row in rows], prepend=0) == 0)
    return Listing(pairs[arcs], labels, lambda index: f"an edge on {rows[arcs[index]]}")


def adjacency_matrix(table: Table, options: Options) -> Listing:
    """Read a square of numbers, with or without names above it and to its left."""
    return matrix_listing(*_square(table, options.header or 0))


def matrix_listing(matrix: np.ndarray, names: list[str] | None = None) -> Listing:
    """Return the entries other than 0 as edges. Their values are weights unless all are 1."""
    pairs = np.argwhere(matrix)
    labels = names or range(len(matrix))
    values = matrix[matrix != 0]

    def where(index: int) -> str:
        return "the entry in row {}, column {}".format(*pairs[index] + 1)

    return Listing(pairs, labels, where, None if (values == 1).all() else values)


def recognise(table: Table) -> str | None:
    """Return the format of this module whose own checks the table passes, if there is one."""
    head, options = table.head(), Options()
    if len(head) < 3:
        return None
    width = max(len(row.fields) for row in head)
    with contextlib.suppress(ValueError):
        if int(head[0].fields[0]) < table.num_lines:
            listing = metis(table, options)
            if listing.size and len(listing.pairs) == listing.size.edges > 0:
                return "metis"
    with contextlib.suppress(ValueError):
        matrix, _ = _square(table, 0)
        # Three weighted edges make a square too, but hardly a symmetric one or one like these.
        is_usual = np.isin(matrix, (0, 1)).all() or not matrix.diagonal().any() or len(matrix) > 4
        if len(matrix) > 2 and (is_usual or (matrix == matrix.T).all()):
            return "adjacency-matrix"
    with contextlib.suppress(ValueError):
        pairs = neighbour_table(table, options).pairs
        is_triangle = len(pairs) == 3 and width == 2 and all(len(row.fields) == 2 for row in head)
        if not is_triangle and (pairs[:, 0] != pairs[:, 1]).all():
            return "neighbour-table"
    with contextlib.suppress(ValueError):
        # A label that is on more rows than a row is long rules a list out, without reading on.
        uses = collections.Counter(field for row in head for field in row.fields)
        if width > 2 and max(uses.values()) <= width and _mutual(_named_rows(table)):
            return "adjacency-list"
    return None


def _vertex_and_neighbours(row: Row) -> tuple[str, list[str]]:
    return row.fields[0].removesuffix(":"), [name for name in row.fields[1:] if name.strip(":")]


def _numbered_rows(table: Table, origin: int) -> Iterator[tuple[Row, int, list[tuple[int, str]]]]:
    for vertex, row in enumerate(table.rows(blank=True), origin):
        neighbours = row.integers()
        if not all(origin <= other <= table.num_lines for other in neighbours):
            raise ValueError(f"{row} lists a vertex that has no line")
        yield row, vertex, [(other, "") for other in neighbours]


def _named_rows(table: Table) -> Iterator[tuple[Row, str, list[tuple[str, str]]]]:
    for row in table.rows():
        vertex, neighbours = _vertex_and_neighbours(row)
        if any("." in other and is_number(other) for other in neighbours):
            raise ValueError(f"{row} holds a weight")
        yield row, vertex, [(other, "") for other in neighbours]


def _mutual(
    neighbourhoods: Iterable[tuple[Row, Vertex, list[tuple[Vertex, str]]]],
) -> tuple[list[tuple[Vertex, Vertex]], list[str]]:
    """Return the edges and their weights, stopping at the first that only one of its ends lists."""
    ends, weights = [], []
    done: set[Vertex] = set()
    expected: dict[Vertex, list[tuple[Vertex, str]]] = {}
    for row, vertex, arcs in neighbourhoods:
        backward = sorted(arc for arc in arcs if arc[0] in done)
        if vertex in done or backward != sorted(expected.pop(vertex, [])):
            raise ValueError(f"{row} and the lines above disagree on the edges of vertex {vertex}")
        for other, weight in arcs:
            if other not in done:
                ends.append((vertex, other))
                weights.append(weight)
                if other != vertex:
                    expected.setdefault(other, []).append((vertex, weight))
        done.add(vertex)
    if expected:
        raise ValueError(f"vertex {min(expected)} has no line, so the file may be cut short")
    return ends, weights


def _square(table: Table, skip: int) -> tuple[np.ndarray, list[str] | None]:
    """Return the matrix, and the names of its rows or columns if it has any."""
    width = len(table.head()[-1].fields) if table.head() else 0
    below_titles = itertools.dropwhile(
        lambda row: len(row.fields) not in (width - 1, width), table.rows(skip)
    )
    rows = list(itertools.islice(below_titles, width + 2))
    if not rows:
        raise ValueError("it holds no matrix")
    has_header = len(rows) > width or len(rows[0].fields) < width
    has_header |= not all(map(is_number, rows[0].fields[1:])) or not rows[0].fields[0]
    body = rows[has_header:]
    n = len(body)
    if width not in (n, n + 1) or any(len(row.fields) != width for row in body):
        raise ValueError(f"it is not a square: {rows[-1]} has {width} fields")
    above = rows[0].fields[-n:] if has_header else None
    beside = [row.fields[0] for row in body] if width > n else None
    if above and beside and above != beside:
        raise ValueError("its rows and its columns are named differently: put them in one order")
    if beside and not above and all(map(is_number, beside)):
        raise ValueError(f"it is not a square: it has {n} rows of {width} numbers")
    matrix = np.empty((n, n))
    for values, row in zip(matrix, body, strict=True):
        if not all(map(is_number, row.fields[-n:])):
            raise ValueError(f"{row} holds an entry that is not a number")
        values[:] = row.fields[-n:]
    return matrix, above or beside
