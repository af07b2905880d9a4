"""Edge lists: one edge a line, with any labels. docs/graph-files.md states the rules."""

import re
import sys
from collections.abc import Sequence

import numpy as np

from . import sizes
from .header import header_length, header_or_edge, vertex_columns, weight_column
from .labels import number_integers, number_labels
from .listing import Listing, Options, counted, option
from .table import COMMENTS, Row, Table


def edge_list(table: Table, options: Options) -> Listing:
    """Read the rows as edges, below any titles and header."""
    if not table.head():
        raise ValueError("it has no edges, only blank lines and comments")
    if all(sum(map(bool, row.fields)) < 2 for row in table.head()):
        raise ValueError(
            f"{table.head()[0]} and the rest have one field each: put a space, tab, comma or "
            "semicolon between the two vertices, outside any quotes or brackets"
        )
    skip = header_length(table, options.columns) if options.header is None else options.header
    above, body = table.head()[:skip], table.head(skip)
    if not body:
        raise ValueError(f"it has no edges below its {counted(skip, 'header line')}")
    width = max(len(row.fields) for row in body)
    has_header = above and len(above[-1].fields) > 1 and not sizes.is_size_line(above[-1])
    header = above[-1] if has_header else None
    if header and table.delimiter == "space" and len(header.fields) > width:
        header = None  # its words do not stand above the columns
    if options.columns is None:
        _check_widths(table, body, header)
    columns = options.columns or vertex_columns(body, header)
    weighted = weight_column(body, header, columns, options)
    listing = _edges(table, skip, header, columns, weighted, options)

    _check_comments(table, body[0], listing)
    if options.header is None:
        _check_header(above, body[0], columns, listing)
    comments = "\n".join(table.comments.values())
    if size := sizes.stated_size(comments, above, listing, skipped=options.header is not None):
        listing = sizes.with_size(listing, size)
    ignored = [str(column + 1) for column in range(width) if column not in (*columns, weighted)]
    remarks = [
        f"{table.delimiter}-separated",
        counted(len(table.comments), "comment line", "skipped"),
        *(f"{row} skipped as a header" for row in above),
        f"column{'s' * (len(ignored) > 1)} {', '.join(ignored)} ignored" if ignored else "",
    ]
    return listing._replace(remarks=remarks)


def _edges(
    table: Table,
    skip: int,
    header: Row | None,
    columns: Sequence[int],
    weighted: int | None,
    options: Options,
) -> Listing:
    def where(index: int) -> str:
        return table.where(skip + index)

    if weighted in columns:
        raise ValueError("the weights cannot be in a column that holds vertices")
    dtypes: dict[int, type] = dict.fromkeys(columns, np.int64)
    dtypes |= {} if weighted is None else {weighted: float}
    if options.labels != "text" and (numbers := table.numbers(skip, dtypes)):
        values = None if weighted is None else numbers[2].copy()
        pairs, labels = number_integers(numbers[0], numbers[1])
        del numbers  # to make room for the list of labels
        return Listing(pairs, labels.tolist(), where, values)

    words = table.words(skip) if max(dtypes) < len(table.head(skip)[0].fields) else None
    if words and not (header and header.fields[0] in words[0]):
        ends = [""] * (2 * len(words[0]))
        ends[0::2], ends[1::2] = (words[column] for column in columns)
        weights = [] if weighted is None else words[weighted]
    else:
        ends, weights = _row_by_row(table, skip, header, columns, weighted, options)
    if weights and weights[0].startswith("{"):  # networkx's attributes
        found = [re.search(r"'weight': (?:np\.\w+\()?([^,})]+)", cell) for cell in weights]
        weights = [weight[1] if weight else "1" for weight in found] if any(found) else []
    return Listing(*number_labels(ends, options.labels, table, where), where, weights or None)


def _row_by_row(
    table: Table,
    skip: int,
    header: Row | None,
    columns: Sequence[int],
    weighted: int | None,
    options: Options,
) -> tuple[list[str], list[str]]:
    """Return the labels at the edges' ends, and the weights. This finds any faulty row."""
    ends, weights, first = [], [], table.head(skip)[0]
    for row in table.rows(skip):
        if len(row.fields) != len(first.fields) and options.columns is None:
            _check_widths(table, [first, row], header)
        if header and row.fields == header.fields and options.header is None:
            raise ValueError(f"{row} repeats the header: delete it, or put '# ' before it")
        for column in columns:
            if not row.cell(column):
                raise _no_vertex(table, row, column)
            ends.append(sys.intern(row.fields[column]))
        if weighted is not None:
            weights.append(row.cell(weighted))
    return ends, weights


def _no_vertex(table: Table, row: Row, column: int) -> ValueError:
    return ValueError(
        f"{row} has no vertex in {table.delimiter}-separated column {column + 1}: complete the "
        "line, or put '# ' before it if it is no edge"
    )


def _check_widths(table: Table, rows: list[Row], header: Row | None) -> None:
    """Refuse rows of unequal length, unless a header shows that the short ones lack only cells."""
    shortest, longest = (pick(rows, key=lambda row: len(row.fields)) for pick in (min, max))
    least, most = len(shortest.fields), len(longest.fields)
    if least == 1 and most <= 2:
        raise _no_vertex(table, shortest, 1)
    if least == most or (header and table.delimiter != "space" and most <= len(header.fields)):
        return
    remedies = [f"complete the line or quote labels that hold a {table.delimiter}"]
    if not header and len({row.fields[0] for row in table.head()}) == len(table.head()):
        as_lists = option("format", "adjacency-list")
        remedies.append(f"pass {as_lists} if a line is a vertex and its neighbours")
    if least > 1:
        remedies.append(f"pass {option('columns', (1, 2))} if the rest holds no part of a vertex")
    raise ValueError(
        f"{longest} has {most} fields but {shortest} has {least}: {', or '.join(remedies)}"
    )


def _check_header(above: list[Row], first: Row, columns: Sequence[int], listing: Listing) -> None:
    """Refuse a skipped row that may be an edge, and a first edge that may be a size line."""
    words = set(listing.labels) if above and isinstance(listing.labels[0], str) else set()
    for index, row in enumerate(above):
        if not sizes.is_size_line(row) and any(row.cell(column) in words for column in columns):
            raise header_or_edge(row, index)
    if len(listing.pairs) > 2 and sizes.could_count(first, listing.pairs[1:]):
        raise header_or_edge(first, len(above))


def _check_comments(table: Table, first: Row, listing: Listing) -> None:
    """Refuse a comment such as "#N/A,3" or "#tag,#other", which may be an edge."""
    words = listing.labels if isinstance(listing.labels[0], str) else ()
    has_tags = any(str(word).startswith(COMMENTS) for word in words)
    for line, comment in table.comments.items():
        # Above the edges, "#source,target" is taken to be a comment.
        like_label = r"[#%][^\W\d]" if has_tags or line > first.line else r"#\w+[/!?]"
        if re.match(like_label, comment) and len(table.split(comment[1:], line)) == len(
            first.fields
        ):
            raise ValueError(
                f"line {line} could be a comment or an edge: put a space after the {comment[0]} "
                "if it is a comment, or else correct or quote its label"
            )
