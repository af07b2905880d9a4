"""From text to rows of fields: delimiters, quotes, comments and padding."""

import dataclasses
import re

from .listing import DELIMITERS, NUMBER, counted

COMMENTS = ("#", "%", "//")
Row = tuple[str, ...]

_QUOTED = r""""((?:[^"]|"")*)"|'([^']*)'"""
_WORD = re.compile(rf"\s*(?:(?:{_QUOTED})(?!\S)|(?:[#%]|//).*|(\{{.*\}}|\S+))")
_CELLS = {
    d: re.compile(rf" *(?:(?:{_QUOTED}) *(?:[#%].*)?|([^{d}]*?)(?:\s[#%](?:\s.*)?)?)({d}|$)")
    for d in "\t;,"
}
_needs_care = re.compile(r"""["'#%{/]""").search
# Spaces, not commas, separate "1 2 x,y" and "a b 0,5".
_is_spaced = re.compile(rf"{NUMBER} +{NUMBER}(\s|$)|[^\s,;]+ +[^\s,;]+( +-?\d+([.,]\d+)?)+$").match


@dataclasses.dataclass
class Rows:
    """The lines that are neither blank nor comments, split into fields."""

    fields: list[Row]
    lines: list[int]
    comments: dict[int, str]
    delimiter: str

    def where(self, index: int) -> str:
        """Describe a row for an error."""
        text = DELIMITERS[self.delimiter].replace("\t", " ").join(self.fields[index])
        return f"line {self.lines[index]} ({text[:60] + '…' * (len(text) > 60)!r})"

    def after(self, count: int) -> "Rows":
        """Return all but the first rows."""
        return dataclasses.replace(self, fields=self.fields[count:], lines=self.lines[count:])

    @property
    def remark(self) -> str:
        """How many comments there were."""
        return counted(len(self.comments), "comment line", "skipped")


def split_rows(text: str, delimiter: str | None) -> Rows:
    """Split the text at the named delimiter, or at the one that fits it best."""
    lines, comments = {}, {}
    for number, line in enumerate(text.split("\n"), 1):
        content = line.strip().lstrip(",; \t")
        if content.startswith(COMMENTS) and not line.lstrip().startswith((",", ";")):
            comments[number] = content
        elif content:
            lines[number] = line
    delimiter = delimiter or _detect(list(lines.values())[:: len(lines) // 500 + 1])
    rows = Rows([], [], comments, delimiter)
    for number, line in lines.items():
        try:
            fields = _split(line, DELIMITERS[delimiter])
        except ValueError as error:
            raise ValueError(f"line {number} {error}") from None
        if fields:
            rows.fields.append(fields)
            rows.lines.append(number)
    if not all(map(all, rows.fields)):
        rows.fields = _without_padding(rows.fields, delimiter)
    return rows


def _split(line: str, delimiter: str) -> Row:
    if not _needs_care(line):
        if delimiter == " ":
            return tuple(line.split())
        fields = [field.strip() for field in line.split(delimiter)]
    else:
        fields = []
        for match in (_WORD if delimiter == " " else _CELLS[delimiter]).finditer(line.rstrip()):
            double, single, bare = match.group(1, 2, 3)
            if bare and bare.startswith('"'):
                raise ValueError('has a stray quote: close it on that line, and write " as ""')
            fields.append((bare or single or (double or "").replace('""', '"')).strip())
    while fields and not fields[-1]:
        fields.pop()
    return tuple(fields)


def _detect(sample: list[str]) -> str:
    """Choose the delimiter that splits the most lines, then the one that leaves clean labels."""
    sample = [re.sub(r'"[^"]*"|\{.*\}', "x", line).strip() for line in sample]
    sample = [re.sub(r"\s[#%]\s.*", "", line) for line in sample]
    scores = {}
    for name in "tab", "semicolon", "comma":
        split = [line.split(DELIMITERS[name]) for line in sample if not _is_spaced(line)]
        ends = [[field.strip() for field in fields if field.strip()][:2] for fields in split]
        ends = [pair for pair in ends if len(pair) == 2]
        scores[name] = len(ends), sum(not re.search("[\t;,]", "".join(pair)) for pair in ends)
    best = max(scores, key=scores.__getitem__)
    spaced = sum(len(line.split()) > 1 and DELIMITERS[best] not in line for line in sample[-1:])
    if not scores[best][0] or (
        2 * scores[best][0] <= len(sample) and (spaced or _is_spaced(sample[-1]))
    ):
        return "space"
    # Tabs and spaces may be mixed, as long as no cell holds a space or is empty.
    if best == "tab" and not any(
        re.search(r"\S +\S|\t *\t", line) for line in sample if "\t" in line
    ):
        return "tab" if scores[best][0] == len(sample) else "space"
    return best


def _without_padding(rows: list[Row], delimiter: str) -> list[Row]:
    """Drop tabs that only align or indent, and leading columns that are empty throughout."""
    if delimiter == "tab":
        filled = [tuple(filter(None, row)) for row in rows]
        if len(set(map(len, filled))) == 1:
            return filled
    margin = min(next(index for index, field in enumerate(row) if field) for row in rows)
    return [row[margin:] for row in rows]
