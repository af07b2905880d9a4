"""Where an edge list's edges begin, and which columns hold their ends and weights."""

import re
from collections.abc import Sequence

from .listing import Options, is_number, option
from .sizes import is_size_line
from .table import Row, Table

MAX_TITLES = 20
_NOUNS = "(node|vertex|id|name|label|index)*"
_END_NAMES = [
    (f"{_NOUNS}(source|src|origin){_NOUNS}", f"{_NOUNS}(target|tgt|dst|dest|destination){_NOUNS}"),
    (f"{_NOUNS}from{_NOUNS}", f"{_NOUNS}to{_NOUNS}"),
    ("start|tail|parent", "end|head|child"),
    ("u|i|(node|vertex)(id)?[1a]", "v|j|(node|vertex)(id)?[2b]"),
]
_WEIGHT_NAMES = ("weight", "weights", "w")
# A number with any marks in it, or the attributes that networkx writes.
_may_be_weight = re.compile(r"[-+−]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?|\{.*\}").fullmatch


def header_length(table: Table, columns: Sequence[int] | None) -> int:
    """Count the titles, size lines and header above the first edge, or refuse to guess."""
    head = table.head()
    typical = head[len(head) // 2 :]
    width = max(len(row.fields) for row in typical)
    for index, row in enumerate(head[:MAX_TITLES]):
        if len(row.fields) > 1 and all(map(is_number, row.fields)):
            break
        is_sentence = table.delimiter == "space" and len(row.fields) > width
        if not is_sentence and _names_the_ends(row, head):
            return index + 1
    ends = columns or _filled_columns(typical)[:2]
    numeric = [column for column in range(width) if _mostly_numbers(typical, column)]
    is_numbered = set(ends) <= set(numeric)
    for index, row in enumerate(head[:-1]):
        if is_size_line(row) and len(row.fields) != len(head[-1].fields):
            continue
        numbers = [is_number(row.cell(column)) for column in (ends if is_numbered else numeric)]
        if (numbers and all(numbers)) or (not is_numbered and _recurs(table, index, ends)):
            return index
        is_title = len(row.fields) == 1 and re.search(r"\s|^sep=", row.fields[0])
        is_header = numbers and not any(numbers) and (is_numbered or len(row.fields) == width)
        if not (is_title or is_header):
            raise header_or_edge(row, index)
    return len(head) - 1


def header_or_edge(row: Row, index: int) -> ValueError:
    """Return the question about the row at this index."""
    return ValueError(
        f"{row} could be a title, header or size line, or an edge: pass "
        f"{option('header', index + 1)} if it is no edge, or {option('header', index)} if it is"
    )


def vertex_columns(body: list[Row], header: Row | None) -> Sequence[int]:
    """Return the columns that the header names as the ends, else the first two, or ask."""
    filled = _filled_columns(body)
    if header and (named := _named_columns(header)):
        if len(header.fields) <= filled[-1]:  # R leaves its row numbers without a heading
            raise _choice_of_columns(header, named, [column + 1 for column in named])
        if min(named) >= 2 and not header.fields[named[0]].casefold().startswith("source"):
            raise _choice_of_columns(header, (0, 1), named)  # start and end may describe an edge
        return named
    if header and len(header.fields) > filled[-1]:
        headed = [c for c in filled if header.cell(c).casefold() not in ("", *_WEIGHT_NAMES)]
        filled = headed if len(headed) > 1 else filled
    first, second, *others = ({row.cell(column) for row in body} - {""} for column in filled)
    is_plain = not header and (first & second or all(map(str.isdecimal, first | second)))
    if header and others and not first & second and all(map(is_number, first)):
        raise _choice_of_columns(header, filled[1:3], filled[:2])  # the first may number the rows
    for column, labels in zip(filled[2:], others, strict=True):
        if labels & (first | second) and not is_plain:
            partner = filled[1] if labels & second else filled[0]
            raise _choice_of_columns(header or body[0], filled[:2], (partner, column))
    return filled[:2]


def weight_column(
    body: list[Row], header: Row | None, ends: Sequence[int], options: Options
) -> int | None:
    """Return the column that is asked for or headed "weight", else numbers after the vertices."""
    if isinstance(options.weights, int) or options.weights == "ignore":
        return options.weights if isinstance(options.weights, int) else None
    headings = [heading.casefold() for heading in header.fields] if header else []
    for name in options.weight_names(*_WEIGHT_NAMES):
        if name in headings and headings.index(name) in set(_filled_columns(body)) - set(ends):
            return headings.index(name)
    following = max(ends) + 1
    cells = [row.cell(following) for row in body]
    numbers = list(filter(_may_be_weight, cells))
    # A column with gaps is only another attribute, unless it shows that the graph is signed.
    is_weights = numbers and (all(cells) or any(number[0] in "-−" for number in numbers))
    return following if is_weights and options.weights == "auto" else None


def _filled_columns(rows: list[Row]) -> list[int]:
    return sorted({column for row in rows for column, field in enumerate(row.fields) if field})


def _mostly_numbers(rows: list[Row], column: int) -> bool:
    return 2 * sum(bool(is_number(row.cell(column))) for row in rows) > len(rows)


def _recurs(table: Table, index: int, ends: Sequence[int]) -> bool:
    labels = {table.head()[index].cell(column) for column in ends} - {""}
    return any(row.cell(column) in labels for row in table.rows(index + 1) for column in ends)


def _named_columns(row: Row) -> list[int]:
    names = [re.sub(r"[\W_]", "", name.casefold()) for name in row.fields]
    for tail, head in _END_NAMES:
        tails = [column for column, name in enumerate(names) if re.fullmatch(tail, name)]
        heads = [column for column, name in enumerate(names) if re.fullmatch(head, name)]
        if tails and heads:
            return [tails[0], heads[0]]
    return []


def _names_the_ends(row: Row, head: list[Row]) -> bool:
    """Tell whether a row names the two columns, and not as node1 among node30, or u among x."""

    def stem(name: str) -> str:
        return re.sub(
            r"\d+$|(?<![a-z])[a-z]$", lambda end: "0" if end[0].isdecimal() else "a", name
        )

    named = _named_columns(row)
    stems = {stem(row.fields[column]) for column in named} - set(row.fields)
    labels = (
        other.cell(column) for other in head if other.fields != row.fields for column in named
    )
    return bool(named) and stems.isdisjoint(map(stem, labels))


def _choice_of_columns(row: Row, *choices: Sequence[int]) -> ValueError:
    spelt = (option("columns", (tail + 1, head + 1)) for tail, head in choices)
    return ValueError(
        f"{row} leaves open which columns are the vertices: pass {' or '.join(spelt)}"
    )
