"""Where an edge list's edges begin, and which columns hold their ends."""

import collections
import re
from collections.abc import Sequence

from .listing import is_number, option
from .rows import Row, Rows

LOOKAHEAD = 20
_NOUN = "(?:node|vertex|id|name|label|index|gene|protein|user)"
_END_NAMES = [
    [re.compile(f"{_NOUN}*({words}){_NOUN}*") for words in pair]
    for pair in [
        ("source|src|origin", "target|tgt|dst|dest|destination"),
        ("from", "to"),
        ("start", "end"),
        ("tail", "head"),
        ("parent", "child"),
    ]
]
# Names that head columns, but are as good for vertices.
_NUMBERED = re.compile(rf"({_NOUN}+|v|n|col|column)[012ab]|[uvij]")
_COUNTER = re.compile(r"(edge)?(id|index|no|number)?|row|unnamed0")


def header_length(rows: Rows, columns: Sequence[int]) -> int:
    """Count the titles, size lines and header above the first edge, or refuse to guess."""
    fields = rows.fields
    ends = [tuple(row[c] for c in columns if c < len(row)) for row in fields]
    uses = collections.Counter(label for pair in ends for label in pair)
    numbers = set(filter(is_number, uses))
    numeric = [len(pair) == 2 and numbers.issuperset(pair) for pair in ends]
    first = numeric.index(True) if True in numeric[:LOOKAHEAD] else len(fields)

    def recurring(index: int) -> set[str]:
        return {label for label in ends[index] if label and uses[label] > ends[index].count(label)}

    for index in reversed(range(min(first, LOOKAHEAD))):
        titled = not any(len(ends[above]) == 2 and recurring(above) for above in range(index))
        if titled and _names_the_ends(rows, index):
            return index + 1
    below = numeric[first:]
    numbered = bool(below) and below.count(False) <= len(below) // 20 + (len(below) > 2)
    for index, row in enumerate(fields[: min(len(fields) - 1, LOOKAHEAD)]):
        skip: bool | None
        if all(map(is_number, row)):
            skip = _is_size_line(row, fields[index + 1 :])
        elif numbered and index >= first:
            skip = False
        elif numbered:
            half_numeric = len(row) == len(fields[first]) and not numbers.isdisjoint(ends[index])
            if recurring(index) - numbers:
                skip = False if half_numeric else None
            else:
                skip = None if half_numeric else True
        else:
            skip = _is_heading(row, columns, recurring(index), fields[index + 1 : index + 1000])
        if skip is None:
            raise ValueError(
                f"{rows.where(index)} could be a title, header or size line, or an edge: pass "
                f"{option('header', index + 1)} to skip it, or {option('header', index)} to read it"
            )
        if not skip:
            return index
    return min(len(fields) - 1, LOOKAHEAD)


def vertex_columns(rows: Rows, skip: int) -> Sequence[int]:
    """Return the columns that the header names as the ends; else the first two that could be."""
    if not skip:
        return 0, 1
    names, body = [_plain(name) for name in rows.fields[skip - 1]], rows.fields[skip:]
    start, width = body[0][0] == "1", max(map(len, body))
    counts = all(row[0] == str(index) for index, row in enumerate(body, start))
    named = _named_columns(names) or [
        c for c, name in enumerate(names) if _NUMBERED.fullmatch(name)
    ]
    if counts and len(named) == 2 and len(names) + 1 == width and len(body) > 1:
        # R leaves its row numbers without a heading, but so does a path with unnamed weights.
        raise _choice_of_columns(rows, skip - 1, (named[0] + 1, named[1] + 1))
    if rows.delimiter == "space" and len(names) != width:
        return 0, 1
    if len(named) == 2:
        # Further right, "start, end" or "u, v" may as well describe an edge as be its ends.
        if min(named) >= 2 and not _END_NAMES[0][0].fullmatch(names[named[0]]):
            raise _choice_of_columns(rows, skip - 1, named)
        return named
    if len(names) >= 3 and (
        not rows.fields[skip - 1][0] or (counts and _COUNTER.fullmatch(names[0]))
    ):
        if names[0] and any(row[1] == "1" for row in body):
            raise _choice_of_columns(rows, skip - 1, (1, 2))
        return 1, 2
    return 0, 1


def _choice_of_columns(rows: Rows, index: int, other: Sequence[int]) -> ValueError:
    return ValueError(
        f"the header on {rows.where(index)} leaves open where the vertices are: pass "
        f"{option('columns', (1, 2))} or {option('columns', (other[0] + 1, other[1] + 1))}"
    )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _named_columns(row: Sequence[str]) -> list[int]:
    names, pairs = list(map(_plain, row)), []
    for patterns in _END_NAMES:
        tails, heads = ([c for c, name in enumerate(names) if p.fullmatch(name)] for p in patterns)
        pairs += [[tails[0], heads[0]]] if tails and heads else []
    return min(pairs, key=min, default=[])


def _names_the_ends(rows: Rows, index: int) -> bool:
    """Whether the row has names such as source and target, which no vertex below has."""
    row, below = rows.fields[index], rows.fields[index + 1 :]
    named = _named_columns(row)
    if not named or (rows.delimiter == "space" and below and len(row) > max(map(len, below))):
        return False
    names = {row[column] for column in named}
    return not any(
        other[c] in names for other in below if other != row for c in named if c < len(other)
    )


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
    largest = max([len(labels), *(int(label) for label in labels if label.isdecimal())])
    arcs = {other[:2] for other in below}
    counts = {m, m / 2} if all(arc[::-1] in arcs for arc in arcs) else {m}
    *vertices, edges = map(int, row)
    if len(set(vertices)) == 1 and edges in counts:
        if vertices[0] == len(labels) and all(len(other) != len(row) for other in below):
            return True
        if m > 1 and (vertices[0] == len(labels) or vertices[0] >= largest):
            return None
    edges_first = m > 3 and len(row) == 2 and (vertices[0], edges) == (m, len(labels))
    return None if edges_first else False


def _is_heading(
    row: Row, columns: Sequence[int], recurring: set[str], below: list[Row]
) -> bool | None:
    """Whether a line above edges with text labels is a title or header. None if in doubt."""
    if len(row) <= max(columns):
        return True if " " in row[0] or row[0].startswith("sep=") else None
    ends, width = [row[column] for column in columns], min(map(len, below))
    weights = [
        column
        for column in range(min(len(row), width))
        if column not in columns and all(is_number(other[column]) for other in below)
    ]
    if any(is_number(row[column]) for column in weights) or len(recurring) == 2:
        return False
    if recurring:
        return None if weights or _named_columns(ends) else False
    shapes = {_shape(label) for other in below for label in other[: max(columns) + 1]}
    alike = shapes.issuperset(map(_shape, ends))
    if weights or ends == ["x", "y"] or all(_NUMBERED.fullmatch(_plain(label)) for label in ends):
        return None if alike and not weights else True
    return False if alike and len(row) == width else None


def _shape(label: str) -> str:
    if re.search(r"\d{3}", label):  # a code such as YAL001C, which no heading resembles
        label = re.sub(r"[A-Za-z]", "@", label)
    return "a" if len(label) == 1 and label.isalpha() else re.sub(r"\d+", "0", label)
