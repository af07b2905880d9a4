"""Formats that state n, and then list edges between 1 to n: Matrix Market, DIMACS and Pajek."""

import io
import re
from collections.abc import Hashable

import numpy as np

from .adjacency import matrix_listing
from .edge_list import edge_list
from .listing import Listing, Options, Size, counted, is_number, numbered_from_one
from .table import Row, Table

_is_commented_size = re.compile(r"%\s*(\d+)\s+\1\s+\d+").fullmatch


def matrix_market(table: Table, options: Options) -> Listing:
    """Read a matrix whose entries other than 0 are the edges, or an edge list under its banner."""
    first = next(table.rows(), Row(1, []))
    banner = next(iter(table.comments.values()), "").lower()
    if "array" in banner:
        return _dense_matrix_market(table)
    num_values = 0 if "pattern" in banner else 2 if "complex" in banner else 1
    is_size = len(first.fields) == 3 and all(field.isdecimal() for field in first.fields)
    if is_size and first.fields[0] == first.fields[1]:
        size, skip = first, 1
    elif is_size and (not num_values or int(first.fields[2]) == sum(1 for _ in table.rows(1))):
        raise ValueError(f"{first} gives a matrix that is not square, so it is no graph")
    elif lines := [line for line, text in table.comments.items() if _is_commented_size(text)]:
        size, skip = Row(lines[0], table.comments[lines[0]][1:].split()), 0
    else:
        return edge_list(table, options)
    n, _, m = map(int, size.fields)

    dtypes: dict[int, type] = {0: np.int64, 1: np.int64}
    dtypes |= dict.fromkeys(range(2, 2 + num_values), float)
    columns = table.numbers(skip, dtypes)
    if columns is None:
        entries = [_entry(row, num_values) for row in table.rows(skip)]
        columns = list(np.reshape(entries, (-1, len(dtypes))).T)
    if len(columns[0]) != m:
        raise ValueError(
            f"{size} states {m:,} entries but {len(columns[0]):,} follow, so the file may be cut "
            "short: fetch it again"
        )
    listing = numbered_from_one(np.column_stack(columns[:2]), n, lambda i: table.where(i + skip))
    if not num_values:
        return listing
    kept = np.flatnonzero(np.any(columns[2:], axis=0))
    values = -abs(columns[2]) if "skew" in banner else columns[2]
    return listing._replace(
        pairs=listing.pairs[kept],
        where=lambda index: listing.where(kept[index]),
        weights=values[kept] if num_values == 1 else None,
        remarks=[counted(m - len(kept), "zero", "skipped")],
    )


def _entry(row: Row, num_values: int) -> list[float]:
    try:
        values = [float(row.cell(2 + part) or 1) for part in range(num_values)]
        return [int(row.cell(0)), int(row.cell(1)), *values]
    except ValueError:
        raise ValueError(f"{row} is not a row, a column and a value") from None


def _dense_matrix_market(table: Table) -> Listing:
    from scipy.io import mmread

    matrix = mmread(io.BytesIO(table.data))
    if matrix.shape[0] != matrix.shape[1] or np.iscomplexobj(matrix):
        raise ValueError("its matrix is not square and real, so it is no graph")
    return matrix_listing(matrix)._replace(labels=range(1, len(matrix) + 1))


def dimacs(table: Table, options: Options) -> Listing:
    """Read "p kind n m", and then edges as "e u v", "a u v weight" or, in PACE's files, "u v"."""
    rows = (Row(line, text.split()) for line, text in table.lines())
    rows = (row for row in rows if row.fields and not row.fields[0].startswith("c"))
    first = next(rows, Row(1, []))
    if first.cell(0) != "p" or len(first.fields) != 4:
        raise ValueError(f"{first} is not a line such as 'p edge n m'")
    n, m = first.integers(2, 4)
    ends, weights, lines = [], [], []
    for row in rows:
        if row.fields[0] in ("n", "v", "x", "d"):  # facts about vertices
            continue
        is_tagged = row.fields[0] in ("e", "a")
        if not is_tagged and len(row.fields) != 2:
            raise ValueError(f"{row} is not an edge")
        ends.append(row.integers(is_tagged, is_tagged + 2))
        weights.append(row.fields[3] if len(row.fields) == 4 else "")
        lines.append(row.line)
    listing = numbered_from_one(ends, n, lambda index: f"line {lines[index]}")
    return listing._replace(weights=weights if any(weights) else None, size=Size(n, m, str(first)))


def pajek(table: Table, options: Options) -> Listing:
    """Read *Vertices, and then any of *Edges, *Arcs, *Edgeslist and *Arcslist."""
    n, section = 0, ""
    names: dict[int, Hashable] = {}
    arcs: list[tuple[list[int], str, int]] = []  # the ends, the weight and the line
    for row in Table(table.data, "space").rows():
        first = row.fields[0]
        if first.lower() in ("*partition", "*vector", "*permutation"):
            break  # what follows is about the vertices
        if first.startswith("*"):
            section = first.lower()
            if section in ("*network", "*vertices") and n:
                raise ValueError(f"{row} begins a second network: keep one in a file")
            if section == "*vertices":
                n = row.integers(1, 2)[0]
        elif section == "*vertices":
            names[row.integers(0, 1)[0]] = row.cell(1) or first
        elif section in ("*edges", "*arcs"):
            weight = row.cell(2) if is_number(row.cell(2)) else ""
            arcs.append((row.integers(0, 2), weight, row.line))
        elif section in ("*edgeslist", "*arcslist"):
            tail, *others = row.integers()
            arcs += [([tail, other], "", row.line) for other in others]
        else:
            raise ValueError(f"{row} is not under *Vertices, *Edges, *Arcs or a list of either")
    listing = numbered_from_one([arc[0] for arc in arcs], n, lambda i: f"line {arcs[i][2]}")
    labels = [names.get(vertex, vertex) for vertex in range(1, n + 1)] if names else []
    return listing._replace(
        labels=labels if len(set(labels)) == n else listing.labels,
        weights=[arc[1] or "1" for arc in arcs] if any(arc[1] for arc in arcs) else None,
    )
