"""From a file to rows of fields: encoding, comments, delimiters and quotes."""

import csv
import functools
import gzip
import io
import itertools
import re
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .listing import is_number

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "space": " "}
COMMENTS = ("#", "%", "//")
HEAD_ROWS = 200  # the rows from which the layout is decided

_CSV_BYTE = re.compile(rb"""["'#%/({]""")
_needs_csv = re.compile(_CSV_BYTE.pattern.decode()).search
# What holds no delimiter: quotes, brackets, a comment, and a decimal comma after two words.
_OPAQUE = re.compile(r'"[^"]*"|\(.*?\)|\{.*\}|\s[#%]\s.*|(?<=\w) +\w+ +-?\d+,\d+$')
_LEADING_ZERO = re.compile(rb"0(?<![^\s,;]0)\d")


class Row(NamedTuple):
    """The fields of a line, without empty ones at its end."""

    line: int
    fields: list[str]

    def cell(self, column: int) -> str:
        """Return the field in a column, which is empty if the row stops before it."""
        return self.fields[column] if column < len(self.fields) else ""

    def integers(self, start: int = 0, stop: int | None = None, step: int = 1) -> list[int]:
        """Return the fields in a range of columns, which must be whole numbers."""
        fields = self.fields[start:stop:step]
        if len(self.fields) < (stop or 0) or not all(map(str.isdecimal, fields)):
            raise ValueError(f"{self} lacks a whole number where one belongs")
        return list(map(int, fields))

    def __str__(self) -> str:
        text = " ".join(self.fields)
        return f"line {self.line} ({text[:60] + '…' * (len(text) > 60)!r})"


def load(path: Path) -> bytes:
    """Return the file's text as UTF-8 with plain line ends, which is its most compact form."""
    data = path.read_bytes()
    try:
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        data = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read().encode()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"the gzip data is damaged ({error}): fetch the file again") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text: save the file as UTF-8") from None
    if b"\0" in data:
        raise ValueError("it holds NUL bytes, so it is not plain text: save it as UTF-8")
    return data


class Table:
    """A text whose lines are split into fields only when they are asked for."""

    def __init__(self, data: bytes, delimiter: str | None) -> None:
        self.data = data
        self.num_lines = data.count(b"\n") + 1
        self.comments: dict[int, str] = {}  # by line, as far as the text has been read
        filled = (text for _, text in self.lines() if text.strip(",; \t"))
        self.delimiter = delimiter or _delimiter(list(itertools.islice(filled, HEAD_ROWS)))

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield the number and text of each line that is not a comment."""
        for number, line in enumerate(io.BytesIO(self.data), 1):
            text = line.decode().rstrip()
            if text.lstrip().startswith(COMMENTS):
                self.comments[number] = text.lstrip()
            else:
                yield number, text

    def rows(self, skip: int = 0, *, blank: bool = False) -> Iterator[Row]:
        """Yield the rows after the first `skip`, with the blank ones if asked."""
        rows = (Row(number, self.split(text, number)) for number, text in self.lines())
        return itertools.islice((row for row in rows if blank or row.fields), skip, None)

    def head(self, skip: int = 0) -> list[Row]:
        """Return the rows that show the layout, after the first `skip`."""
        return list(itertools.islice(self.rows(skip), HEAD_ROWS))

    def split(self, text: str, line: int) -> list[str]:
        """Return the fields of the text of a line."""
        delimiter = DELIMITERS[self.delimiter]
        if not _needs_csv(text):
            fields = text.split(None if delimiter == " " else delimiter)
        else:
            text = " ".join(text.split()) if delimiter == " " else text
            quoted = [_special_parts(delimiter).sub(_for_csv, text)]
            try:
                (fields,) = csv.reader(
                    quoted, strict=True, skipinitialspace=True, delimiter=delimiter
                )
            except csv.Error:
                raise ValueError(
                    f'line {line} has a stray quote: close it on that line, and write " as ""'
                ) from None
        fields = [field.strip() for field in fields]
        while fields and not fields[-1]:
            fields.pop()
        return fields

    def where(self, index: int) -> str:
        """Describe a row for an error."""
        return str(next(self.rows(index)))

    def numbers(self, skip: int, dtypes: Mapping[int, type]) -> list[np.ndarray] | None:
        """Return these columns, many times faster than `rows` and in a tenth of the memory.

        The result is None unless the rows are equally long and their numbers plainly written.
        """
        return self._in_bulk(skip, dtypes, unplain=_LEADING_ZERO)

    def words(self, skip: int) -> list[list[str]] | None:
        """Return all the columns, several times faster than `rows`.

        The result is None unless the rows are equally long, with no empty, padded or quoted field.
        """
        dtypes = dict.fromkeys(range(len(next(self.rows(skip)).fields)), object)
        arrays = self._in_bulk(skip, dtypes, _CSV_BYTE, converter=sys.intern)
        if arrays is None:
            return None
        columns = [array.tolist() for array in arrays]
        if self.delimiter == "space":
            return columns
        is_plain = all(word and word == word.strip() for word in set().union(*columns))
        return columns if is_plain else None

    def _in_bulk(
        self,
        skip: int,
        dtypes: Mapping[int, type],
        unplain: re.Pattern[bytes],
        converter: Callable[[str], object] | None = None,
    ) -> list[np.ndarray] | None:
        first = next(self.rows(skip), None)
        if first is None or max(dtypes) >= len(first.fields):
            return None
        stream = io.BytesIO(self.data)
        start = sum(map(len, itertools.islice(stream, first.line - 1)))
        marked = any(self.data.find(mark.encode(), start) >= 0 for mark in (*COMMENTS, '"'))
        if marked or unplain.search(self.data, start):
            return None
        record = [(str(column), dtypes.get(column, "S1")) for column in range(len(first.fields))]
        delimiter = None if self.delimiter == "space" else DELIMITERS[self.delimiter]
        try:
            # Before version 2.3, NumPy only warns when it rounds 1.5 to a whole number.
            with warnings.catch_warnings(action="error", category=DeprecationWarning):
                values = np.loadtxt(
                    stream,
                    record,
                    comments=None,
                    delimiter=delimiter,
                    converters=converter,
                    ndmin=1,
                    encoding="utf-8",
                )
        except (ValueError, DeprecationWarning):
            return None
        return [values[str(column)] for column in dtypes]


@functools.cache
def _special_parts(delimiter: str) -> re.Pattern[str]:
    """Match a field in quotes or brackets, or a comment at the end of a line."""
    field = r""""(?P<double>(?:[^"]|"")*)"|'(?P<single>[^']*)'|(?P<group>\([^()]*\)|\{.*\})"""
    padding, comment = ("", r" (#|%|//).*") if delimiter == " " else (" *", r"\s[#%](\s.*|$)")
    start, end = f"(?<![^{delimiter}]){padding}", f"{padding}(?={delimiter}|$|{comment})"
    return re.compile(f"{start}(?:{field}){end}|{comment}")


def _for_csv(part: re.Match[str]) -> str:
    if part["double"] is not None:
        return f'"{part["double"]}"'
    content = part["single"] or part["group"]
    return '"{}"'.format(content.replace('"', '""')) if content else ""


def _delimiter(lines: list[str]) -> str:
    """Choose a delimiter that splits most lines, if possible into numbers or clean labels."""
    sample = [_OPAQUE.sub(" x ", line) for line in lines[len(lines) // 2 :]]  # below any titles

    def score(name: str) -> tuple[bool, int, bool, int]:
        rows = [line.split(None if name == "space" else DELIMITERS[name]) for line in sample]
        starts = [[field.strip() for field in row if field.strip()][:2] for row in rows]
        pairs = [start for start in starts if len(start) == 2]
        numbers = sum(all(map(is_number, pair)) for pair in pairs)
        clean = sum(not re.search("[\t;,]", "".join(pair)) for pair in pairs)
        # Spaces come last among those that split, since labels may hold them.
        splits = name == "space" or 2 * len(pairs) >= len(sample)
        return splits, numbers, name != "space", clean

    best = max(DELIMITERS, key=score)
    # Tabs that are doubled or mixed with spaces only align columns, if rows are then equally long.
    is_uneven = any("\t\t" in line or "\t" not in line for line in lines)
    is_aligned = is_uneven and len({len(line.split()) for line in lines}) == 1
    has_spaced_cells = any(re.search(r"\S +\S", line) for line in lines if "\t" in line)
    return "space" if best == "tab" and is_aligned and not has_spaced_cells else best
