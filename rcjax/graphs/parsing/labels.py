"""From the labels at the ends of the edges to vertex numbers."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal

import numpy as np

from .listing import is_number, option
from .table import Table

Numbering = tuple[np.ndarray, Sequence[Hashable]]  # the pairs of vertices, and their labels

_AS_TEXT = f"pass {option('labels', 'text')}"
_MAX_EXPONENT = 5  # a number with more digits left unwritten has probably been rounded
# A piece of a field that was cut at the wrong place, or a comment that was taken for a label.
_is_fragment = re.compile(
    r"^[^(\[]*[)\]]|[(\[][^)\]]*$|[,;:]$|^\d+ \d+$|^\W+$|^[#%]|(^|\s)(#\D|//)"
).search


def number_integers(tails: np.ndarray, heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of vertices and their labels, which are these integers in order."""
    least, most = min(tails.min(), heads.min()), max(tails.max(), heads.max())
    if least < 0 or most > 8 * len(tails):
        labels = np.concatenate([tails, heads])
        labels.sort()
        labels = labels[np.append(True, labels[1:] != labels[:-1])]
        ends = [labels.searchsorted(column).astype(np.int32) for column in (tails, heads)]
        return np.column_stack(ends), labels
    # Where the labels are dense, a table of them all is much faster than sorting.
    present = np.zeros(most + 1, bool)
    present[tails] = present[heads] = True
    number = np.cumsum(present, dtype=np.int32) - 1
    return np.column_stack([number[tails], number[heads]]), np.flatnonzero(present)


def number_labels(
    ends: list[str], rule: str, table: Table, where: Callable[[int], str]
) -> Numbering:
    """Number the labels: in increasing order if all are numbers, else as they first appear.

    Args:
        ends: the labels of the first edge's ends, then the second's, and so on.
        rule: "auto", "text" or "numbers", as in `read`.
        table: the text that they come from.
        where: describes the edge at an index.
    """
    names = list(dict.fromkeys(ends))
    values = {name: Decimal(name) for name in names if is_number(name)}

    def found(name: str) -> str:
        return f"{name!r} on {where(ends.index(name) // 2)}"

    if rule == "numbers" and len(values) < len(names):
        word = next(name for name in names if name not in values)
        raise ValueError(f"the label {found(word)} is not a number")
    if rule == "auto":
        _refuse_mixed_columns(ends, names, values, found)
        _refuse_slips(names, values, table, found)
    labels: Sequence[Hashable] = names
    number = {name: index for index, name in enumerate(names)}
    if len(values) == len(names) and rule != "text":
        spelling = dict(sorted((value, name) for name, value in values.items()))
        rank = {value: index for index, value in enumerate(spelling)}
        number = {name: rank[value] for name, value in values.items()}
        padded = rule == "auto" and any(map(re.compile(r"0\d").match, names))  # 007 is not quite 7
        whole = all(value == int(value) for value in spelling)
        labels = list(map(int, spelling)) if whole and not padded else list(spelling.values())
    return np.fromiter(map(number.__getitem__, ends), np.int32, len(ends)).reshape(-1, 2), labels


def _refuse_mixed_columns(
    ends: list[str], names: list[str], values: dict[str, Decimal], found: Callable[[str], str]
) -> None:
    if len(values) in (0, len(names)):
        return
    mostly_numbers = 2 * sum(name in values for name in ends) >= len(ends)
    usual = "numbers" if mostly_numbers else "words"
    for column in ends[0::2], ends[1::2]:
        strays = [name for name in column if (name in values) != mostly_numbers]
        if 0 < len(strays) < len(column):
            raise ValueError(
                f"the label {found(strays[0])} stands among {usual}: correct the line, or put '# ' "
                f"before it if it is no edge, or {_AS_TEXT} if that is a vertex"
            )


def _refuse_slips(
    names: list[str], values: dict[str, Decimal], table: Table, found: Callable[[str], str]
) -> None:
    quoted = set(re.findall(rb'"([^"\n]*)"', table.data))
    seen: dict[Decimal | str, str] = {}
    for name in names:
        value = values.get(name)
        twin = seen.setdefault(_as_read(name) if value is None else value, name)
        if twin != name:
            merge = f"pass {option('labels', 'numbers')}" if len(values) == len(names) else None
            raise ValueError(
                f"{found(name)} may be the vertex {found(twin)}: {merge or 'spell them alike'} if "
                f"it is, or {_AS_TEXT} if not"
            )
        if value is None:
            is_odd = _is_fragment(name) and name.encode() not in quoted
        else:
            is_odd = value != int(value) or int(value.as_tuple().exponent) > _MAX_EXPONENT
        if is_odd:
            raise ValueError(
                f"the label {found(name)} is neither a plain name nor a whole number written in "
                f"full: correct it, or {_AS_TEXT} if that is a vertex"
            )


def _as_read(name: str) -> str:
    """Reduce a label to what a reader sees, without its case, spacing and final punctuation."""
    if not name.isascii():
        letters = unicodedata.normalize("NFKC", name)
        name = "".join(letter for letter in letters if unicodedata.category(letter) != "Cf")
    return " ".join(name.casefold().rstrip(".!?").split())
