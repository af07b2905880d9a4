"""Where an edge list's edges begin, and which columns hold their ends."""

import collections
import re
from collections.abc import Sequence

from .listing import is_number, option
from .rows import Row, Rows

LOOKAHEAD = 20
_NOUN = "(?:node|vertex|id|name|label|index|gene|protein|user)"
_TAIL = re.compile(rf"{_NOUN}*(source|src|from|start|tail|origin|parent){_NOUN}*")
_HEAD = re.compile(rf"{_NOUN}*(target|tgt|dst|dest|destination|to|end|head|child){_NOUN}*")
_NUMBERED = re.compile(rf"({_NOUN}+|v|n|col|column)[012ab]|[uvij]")
_COUNTER = re.compile(r"(edge)?(id|index|no|number)?|row|unnamed0")


def header_length(rows: Rows, columns: Sequence[int]) -> int:
    """Count the titles, size lines and header above the first edge, or refuse to guess."""
    fields = rows.fields
    ends = [tuple(row[c] for c in columns if c < len(row)) for row in fields]
    uses = collections.Counter(label for pair in ends for label in pair)
    numbers = set(filter(is_number, uses))
    numeric = [len(pair) == 2 and numbers.issuperset(pair) for pair in ends]

    def recurs(index: int) -> bool:
        return any(uses[label] > ends[index].count(label) for label in ends[index] if label)

    for index, row in enumerate(fields[:LOOKAHEAD]):
        if numeric[index]:
            break
        if (named := _named_columns(row)) and index + 1 < len(fields):
            below = (other for other in fields[index + 1 :] if other != row)
            if not any(other[c] == row[c] for other in below for c in named if c < len(other)):
                if all(len(ends[above]) < 2 or not recurs(above) for above in range(index)):
                    return index + 1
    first = numeric.index(True) if True in numeric[:LOOKAHEAD] else len(fields)
    below = numeric[first:]
    numbered = bool(below) and below.count(False) <= len(below) // 20 + (len(below) > 2)
    for index, row in enumerate(fields[:-1][:LOOKAHEAD]):
        if (
            all(map(is_number, row))
            and (sized := _is_size_line(row, fields[index + 1 :])) is not False
        ):
            verdict = sized
        elif numbered and index >= first:
            verdict = False
        elif numbered:
            alike = len(row) == len(fields[first]) and numbers.intersection(ends[index])
            is_vertex = any(uses[label] > 1 for label in set(ends[index]) - numbers)
            verdict = None if alike or is_vertex else True
            if alike and is_vertex:
                verdict = False
        else:
            verdict = _is_heading(
                row, ends[index], recurs(index), fields[index + 1 :][:1000], columns
            )
        if verdict is None:
            raise ValueError(
                f"{rows.where(index)} could be a title, header or size line, or an edge: pass "
                f"{option('header', index + 1)} to skip it, or {option('header', index)} to read it"
            )
        if not verdict:
            return index
    return min(len(fields) - 1, LOOKAHEAD)


def vertex_columns(header: Row, body: list[Row]) -> Sequence[int]:
    """Return the columns that the header names as the ends; else the first two that could be."""
    counts = all(row[0] == str(index + (body[0][0] == "1")) for index, row in enumerate(body))
    # R's write.table leaves its row numbers without a heading.
    if (
        counts
        and len(header) >= 2
        and len(body) > 1
        and all(len(r) == len(header) + 1 for r in body)
    ):
        if _named_columns(header) or all(map(_NUMBERED.fullmatch, map(_plain, header[:2]))):
            header = ("", *header)
    numbered = [c for c, name in enumerate(header) if _NUMBERED.fullmatch(_plain(name))]
    if named := _named_columns(header) or (numbered if len(numbered) == 2 else None):
        return named
    if len(header) >= 3 and (not header[0] or (counts and _COUNTER.fullmatch(_plain(header[0])))):
        return 1, 2
    return 0, 1


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _named_columns(row: Row) -> list[int] | None:
    found = [
        [column for column, name in enumerate(row) if pattern.fullmatch(_plain(name))]
        for pattern in (_TAIL, _HEAD)
    ]
    return [found[0][0], found[1][0]] if all(found) else None


def _is_size_line(row: Row, below: list[Row]) -> bool | None:
    """Whether these numbers count the vertices and edges below. None if that is open to doubt."""
    if len(row) > 3 or not all(field.isdecimal() for field in row):
        return False
    below = [other for other in below if len(other) > 1]
    sizes, m = set(map(int, row)), len(below)
    if not below or (len(row) > 1 and not sizes & {m, m / 2}):
        return False
    labels = {label for other in below for label in other[:2]}
    if len(row) == 1:
        return True if sizes & {m, len(labels)} else None
    largest = max((int(label) for label in labels if label.isdecimal()), default=0)
    same_width = any(len(other) == len(row) for other in below)
    for *vertices, edges in map(int, row), map(int, row[::-1]):
        if len(set(vertices)) == 1 and edges in (m, m / 2):
            if vertices[0] == len(labels) and not same_width:
                return True
            if vertices[0] == len(labels) or (
                edges == m > 1 and vertices[0] >= max(largest, len(labels))
            ):
                return None
    return False


def _is_heading(
    row: Row, ends: Row, recurs: bool, below: list[Row], columns: Sequence[int]
) -> bool | None:
    """Whether a line above edges with text labels is a title or header. None if in doubt."""
    if len(ends) < 2:
        return True if " " in row[0] or row[0].startswith("sep=") else None
    width = min(map(len, below))
    weights = [
        column
        for column in range(min(len(row), width))
        if column not in columns and all(is_number(other[column]) for other in below)
    ]
    if weights and not any(is_number(row[column]) for column in weights):
        return None if recurs else True
    if recurs or weights:
        return None if _named_columns(ends) and not weights else False
    shapes = {_shape(label) for other in below for label in other[: max(columns) + 1]}
    alike = shapes.issuperset(map(_shape, ends))
    if all(_NUMBERED.fullmatch(_plain(label)) for label in ends):
        return None if alike else True
    return False if alike and len(row) == width else None


def _shape(label: str) -> str:
    return "a" if len(label) == 1 and label.isalpha() else re.sub(r"\d+", "0", label)
