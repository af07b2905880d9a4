"""Edge lists: one edge a line, with any labels."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .header import header_length, vertex_columns
from .listing import Listing, Options, counted, is_number, option
from .rows import COMMENTS, Row, Rows

MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
# What a spreadsheet leaves of a label: an error, or a long number rounded to six digits.
_SPOILT = re.compile(r"#(N/A\b|NAME\?|[A-Z/0]{3,6}!)|\d(\.\d{1,5})?E\+(1[1-9]|[2-9]\d)$")


def edge_list(rows: Rows, options: Options) -> Listing:
    """Read the rows as edges, below any titles and header."""
    if not rows.fields:
        raise ValueError("it has no edges, only blank lines and comments")
    if any(row[0].lower() == "*vertices" for row in rows.fields[:3]):
        raise ValueError("Pajek files are not read: use rc.graphs.from_networkx(nx.read_pajek(…))")
    if max(map(len, rows.fields)) < 2:
        raise ValueError(
            f"{rows.where(0)} and the rest have one field each: put a space, tab, comma or "
            "semicolon between the two vertices, outside any quotes"
        )
    for line, comment in rows.comments.items():
        if _SPOILT.match(comment):
            raise ValueError(f"line {line} begins with a spreadsheet error: correct or delete it")
    if options.columns is None and re.match(r"[ea] \d+ \d+", " ".join(rows.fields[-1])):
        _refuse_dimacs(rows)
    skip = (
        header_length(rows, options.columns or (0, 1)) if options.header is None else options.header
    )
    body = rows.after(skip)
    if not body.fields:
        raise ValueError(f"it has no edges below its {counted(skip, 'header line')}")
    header = rows.fields[skip - 1] if skip else ()
    if options.header is None and header in body.fields and not all(map(is_number, header)):
        again = body.where(body.fields.index(header))
        raise ValueError(f"{again} repeats the header: delete it, or put # before it")
    columns = options.columns or vertex_columns(rows, skip)
    ends = _ends(body, columns)
    if options.columns is None:
        _check_columns(body, columns, ends, header)
    labels, number = _vertices(body, ends, options.labels)
    ignored = [str(c + 1) for c in range(max(map(len, body.fields))) if c not in columns]
    remarks = [
        rows.remark,
        *(f"{rows.where(index)} skipped as a header" for index in range(skip)),
        f"column{'s' * (len(ignored) > 1)} {', '.join(ignored)} ignored" if ignored else "",
    ]
    pairs = np.fromiter(map(number.__getitem__, ends), np.int32, len(ends)).reshape(-1, 2)
    return Listing(f"{rows.delimiter}-separated edge list", pairs, labels, body.where, remarks)


def _refuse_dimacs(rows: Rows) -> None:
    for index, row in enumerate(rows.fields):
        if row[0] == "p" and len(row) == 4 and not is_number(row[1]):
            raise ValueError(
                f"{rows.where(index)} begins a DIMACS graph: to read its edges, pass "
                f"{option('header', index + 1)} and {option('columns', (2, 3))}"
            )


def _ends(body: Rows, columns: Sequence[int]) -> list[str]:
    """Return the labels of the first edge's ends, then the second's, and so on."""
    ends = [row[c] if c < len(row) else "" for row in body.fields for c in columns]
    if "" in ends:
        index, side = divmod(ends.index(""), 2)
        raise ValueError(
            f"{body.where(index)} has no vertex in {body.delimiter}-separated column "
            f"{columns[side] + 1}: complete the line or put # before it, or set header, columns or "
            "delimiter (--header, --columns, --delimiter)"
        )
    return ends


def _check_columns(body: Rows, columns: Sequence[int], ends: list[str], header: Row) -> None:
    """Refuse tables whose other columns seem to hold vertices too."""
    fields, remedy = body.fields, option("columns", tuple(c + 1 for c in columns))
    if re.match(r"% bip\b", body.comments.get(1, "")):
        raise ValueError(
            "line 1 declares a bipartite KONECT graph, whose sides are numbered separately: rename "
            f"one side, or pass {remedy} if equal numbers are one vertex"
        )
    widths = list(map(len, fields))
    least, most = min(widths), max(widths)
    if most == 2:
        return
    if least == most == len(fields) and all(set(row) <= {"0", "1"} for row in fields):
        raise ValueError(
            f"it looks like an adjacency matrix: use rc.graphs.from_sparse, or {remedy}"
        )
    if least < most:
        longest, labels = widths.index(most), set(ends)
        words = not all(map(is_number, labels)) and not is_number(fields[longest][least])
        spilled = words and not fields[longest][-1].startswith("{") and body.delimiter == "space"
        spilled |= len(header) == least and body.delimiter == "comma"
        if spilled or (most - least > 1 and labels.issuperset(fields[longest][2:-1])):
            raise ValueError(
                f"{body.where(longest)} has {most} fields but {body.where(widths.index(least))} "
                f"has {least}: give one edge a line and quote labels that hold a {body.delimiter}, "
                f"or pass {remedy} to ignore the rest"
            )
    elif tuple(columns) == (0, 1):
        first, second, third = ({row[column] for row in fields} for column in range(3))
        for odd, other, better in (second, first, (1, 3)), (first, second, (2, 3)):
            is_link = odd <= {"-", "--", "->", "<->"} or (
                other & third and not odd & (other | third)
            )
            if (
                is_link
                and not any(map(is_number, odd))
                and (len(odd) == 1 or not all(map(is_number, third)))
            ):
                raise ValueError(
                    f"column 3 of {body.where(0)} seems to hold a vertex: pass "
                    f"{option('columns', better)} if it does, or else {remedy}"
                )


def _vertices(body: Rows, ends: list[str], rule: str) -> tuple[list[Any], dict[str, int]]:
    """Number the labels: in increasing order if all are numbers, else as they first appear."""
    names = list(dict.fromkeys(ends))
    words = [name for name in names if not is_number(name)]

    def where(name: str) -> str:
        return body.where(ends.index(name) // 2)

    for marker in {word[0] for word in words if word.startswith(COMMENTS)}:
        for line, comment in body.comments.items():
            if re.match(rf"{marker}\S.*[,;\t]", comment):
                raise ValueError(
                    f"line {line} could be a comment, or an edge since other labels begin with "
                    f"{marker}: quote its label, or put a space after the {marker}"
                )
    if rule == "numbers" and words:
        raise ValueError(f"{where(words[0])} has the label {words[0]!r}, which is not a number")
    if rule == "auto":
        for name in filter(_SPOILT.match, names):
            raise ValueError(
                f"{where(name)} has {name!r}, which a spreadsheet seems to have put in place of a "
                f"label: restore the label, or pass {option('labels', 'text')} if that is a vertex"
            )
        if _has_footer(names, words, ends):
            raise ValueError(
                f"{body.where(-1)} looks like a footer: put # before it, or pass "
                f"{option('labels', 'text')} if it is an edge"
            )
        if words and _are_strays(set(words), ends):
            raise ValueError(
                f"{where(words[0])} has the label {words[0]!r} among numbers: correct the line or "
                f"put # before it, or pass {option('labels', 'text')} if that is a vertex"
            )
        if any(all(map(_is_cut, ends[side::2])) for side in (0, 1)):
            raise ValueError(
                f"{body.where(0)} splits into the labels {ends[0]!r} and {ends[1]!r}: remove the "
                f"punctuation around the vertices, or pass {option('labels', 'text')} to keep it"
            )
        seen: dict[Any, str] = {}
        for name in names:
            if (twin := seen.setdefault(_meaning(name), name)) != name:
                merge = "spell them alike" if words else f"pass {option('labels', 'numbers')}"
                raise ValueError(
                    f"{name!a} on {where(name)} may be the vertex {twin!a} on {where(twin)}: "
                    f"{merge} if it is, or pass {option('labels', 'text')} if not"
                )
    if words or rule == "text":
        return names, {name: index for index, name in enumerate(names)}
    values = {name: Decimal(name) for name in names}
    spelling = dict(sorted((value, name) for name, value in values.items()))
    index_of = {value: index for index, value in enumerate(spelling)}
    # 007 is not quite 7, and 3.000 beside 999 is hardly 3.
    spelt = r"0\d" if all("." in name for name in names) else r"0\d|\d{1,3}\.\d{3}$"
    as_typed = rule == "auto" and any(map(re.compile(spelt).match, names))
    whole = not as_typed and all(value == int(value) for value in spelling)
    labels: list[Any] = list(map(int, spelling)) if whole else list(spelling.values())
    return labels, {name: index_of[value] for name, value in values.items()}


def _are_strays(words: set[str], ends: list[str]) -> bool:
    """Whether the words look like accidents in a list of numbers: a footer, a gap or a slip."""
    lines = {index // 2 for index, name in enumerate(ends) if name in words}
    m = len(ends) // 2
    few = m > 2 and len(lines) <= max(1, m // 20)
    return few or (len(lines) < m and MISSING.issuperset(map(str.lower, words)))


def _has_footer(names: list[str], words: list[str], ends: list[str]) -> bool:
    """Whether the last line, like "Total,3", has a new word and then the list's only number."""
    lone_number = len(ends) > 4 and len(words) == len(names) - 1 and is_number(ends[-1])
    return bool(lone_number) and set(ends[:-2]).isdisjoint(ends[-2:])


def _is_cut(name: str) -> bool:
    """Whether a label seems to have been cut from its line at the wrong place."""
    unbalanced = any(name.count(left) != name.count(right) for left, right in ("()", "[]"))
    return unbalanced or name.endswith((",", ";", ":")) or bool(re.fullmatch(r"\d+ \d+", name))


def _meaning(name: str) -> Any:
    """Reduce a label to what a reader sees: its value, or its letters without a remark after."""
    if not name.isascii():
        letters = unicodedata.normalize("NFKC", name)
        name = "".join(letter for letter in letters if unicodedata.category(letter) != "Cf")
    name = re.sub(r"\s+(#\D|//).*", "", name) if " " in name else name
    name = name.casefold() if len(name) > 2 else name  # a and A are often meant to differ
    return Decimal(name) if is_number(name) else " ".join(name.split())
