"""Graphs from files."""

import os
from collections.abc import Callable, Sequence
from typing import Literal, get_args

from .. import _checks
from ..graph import Graph
from .parsing import parse
from .parsing.formats import FORMATS
from .parsing.listing import Options
from .parsing.table import DELIMITERS
from .repeats import Repeats

FormatName = Literal[
    "edge-list",
    "matrix-market",
    "graphml",
    "gexf",
    "gml",
    "graph6",
    "pajek",
    "dimacs",
    "metis",
    "adjacency-list",
    "neighbour-table",
    "adjacency-matrix",
]
Labels = Literal["auto", "text", "numbers"]


def read(
    path: str | os.PathLike[str],
    format: FormatName | None = None,
    *,
    weights: Literal["auto", "ignore"] | str | int = "auto",
    repeats: Repeats = "auto",
    header: int | None = None,
    columns: Sequence[int] | None = None,
    delimiter: Literal["space", "tab", "comma", "semicolon"] | None = None,
    labels: Labels = "auto",
    report: Callable[[str], object] | None = None,
) -> Graph:
    """Read a graph from a file in UTF-8, gzipped or not.

    Where a file can be read in two ways, the error names the line and the option that settles it.
    The vertices' names become `graph.labels`, and the edges' weights `graph.weights`.

    Args:
        path: the file.
        format: by default the file's first lines or its extension decide, and an edge list is the
            last resort.
        weights: "ignore", or the column (a heading, or a number from 1) or attribute that holds
            them. Negative weights are refused unless they are ignored.
        repeats: "merge" counts a repeated edge once, and "keep" makes parallel edges. "auto" merges
            a list that gives every edge once in each direction, and refuses other repeats.
        header: how many lines stand above the first edge, not counting comments and blank lines.
        columns: the two columns that hold the vertices, counted from 1.
        delimiter: "space" (any run of spaces and tabs), "tab", "comma" or "semicolon".
        labels: "text" keeps 1, 01 and 1.0 apart, and "numbers" makes them one vertex.
        report: a function, such as `print`, that is given an account of what was read.
    """
    if format is not None:
        _checks.choice("format", format, FORMATS)
    if isinstance(weights, bool):
        weights = "auto" if weights else "ignore"
    elif not isinstance(weights, str):
        weights = _checks.integer("the column of weights, counted from 1,", weights, 1) - 1
    if header is not None:
        header = _checks.integer("header", int(header) if isinstance(header, bool) else header)
    if columns is not None:
        columns = [_checks.integer("a column, counted from 1,", one, 1) - 1 for one in columns]
        if len(columns) != 2 or columns[0] == columns[1]:
            raise ValueError("columns must be two different column numbers, such as 1 and 2")
    separator = None
    if delimiter is not None:
        names = {character: name for name, character in DELIMITERS.items()}
        separator = _checks.choice("delimiter", names.get(delimiter, delimiter), DELIMITERS)
    _checks.choice("repeats", repeats, get_args(Repeats))
    _checks.choice("labels", labels, get_args(Labels))
    options = Options(header, columns, labels, weights)
    graph, account = parse(path, format, separator, repeats, options)
    if report is not None:
        report(account)
    return graph
