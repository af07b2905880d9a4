"""Graphs from files."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from .. import _checks
from ..graph import Graph
from .parsing import parse
from .parsing.listing import DELIMITERS, Options


def read(
    path: str | os.PathLike[str],
    *,
    repeats: str = "auto",
    header: int | None = None,
    columns: Sequence[int] | None = None,
    delimiter: str | None = None,
    labels: str = "auto",
    report: Callable[[str], Any] | None = None,
) -> Graph:
    """Read an edge list or a Matrix Market, GraphML or GML file, in UTF-8, gzipped or not.

    The content decides the format. Where a file can be read in two ways, the error names the line
    and the option that settles it. The vertices' names become `graph.labels`; weights are ignored.

    Args:
        path: the file.
        repeats: "merge" counts a repeated edge once, and "keep" makes parallel edges. "auto" merges
            a list that gives every edge once in each direction, and refuses other repeats.
        header: how many lines stand above the first edge, not counting comments and blank lines.
        columns: the two columns that hold the vertices, counted from 1.
        delimiter: "space" (any run of spaces and tabs), "tab", "comma" or "semicolon".
        labels: "text" keeps 1, 01 and 1.0 apart, and "numbers" makes them one vertex.
        report: a function, such as `print`, that is given an account of what was read.
    """
    if header is not None:
        header = _checks.integer("header", int(header) if isinstance(header, bool) else header)
    if columns is not None:
        columns = [_checks.integer("a column, counted from 1,", one, 1) - 1 for one in columns]
        if len(columns) != 2 or columns[0] == columns[1]:
            raise ValueError("columns must be two different column numbers, such as 1 and 2")
    if delimiter is not None:
        names = {character: name for name, character in DELIMITERS.items()}
        delimiter = _checks.choice("delimiter", names.get(delimiter, delimiter), DELIMITERS)
    _checks.choice("labels", labels, ("auto", "text", "numbers"))
    edges, names_in_file, account = parse(
        path, Options(repeats, header, columns, delimiter, labels)
    )
    graph = Graph(edges, len(names_in_file), labels=names_in_file)
    if report is not None:
        report(account)
    return graph
