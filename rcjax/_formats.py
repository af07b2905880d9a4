"""How results are shown: as a table for a person, or as plain values for JSON."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

Json: TypeAlias = "dict[str, Json] | list[Json] | str | int | float | bool | None"


def table(rows: Iterable[Sequence[str]], align: str = "<>", indent: int = 0) -> str:
    """Return the rows as lines with aligned columns.

    Args:
        rows: the cells. A row may be shorter than the others, or empty.
        align: "<" or ">" for each column. The last one also serves all later columns.
        indent: the spaces before each line.
    """
    rows = list(rows)
    count = max(map(len, rows), default=0)
    widths = [max(len(row[k]) for row in rows if k < len(row)) for k in range(count)]
    sides = align.ljust(count, align[-1])
    lines = (
        "  ".join(f"{cell:{sides[k]}{widths[k]}}" for k, cell in enumerate(row)) for row in rows
    )
    return "\n".join((" " * indent + line).rstrip() for line in lines)


def plain(value: object) -> Json:
    """Return the value in the types of strict JSON, in which NaN and infinity are null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    raise TypeError(f"{type(value).__name__} has no form in JSON")
