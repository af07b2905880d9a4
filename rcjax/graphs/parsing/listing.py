"""What every reader is given and returns, and the wording that they share."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "space": " "}
NUMBER = r"[+-]?[0-9]+(?:\.[0-9]*)?(?:[eE][+-]?[0-9]{1,2})?"
is_number = re.compile(NUMBER).fullmatch


class Options(NamedTuple):
    """The arguments of `read`, with columns counted from 0."""

    repeats: str = "auto"
    header: int | None = None
    columns: Sequence[int] | None = None
    delimiter: str | None = None
    labels: str = "auto"


class Listing(NamedTuple):
    """A file's pairs of vertices, before repeats are dealt with."""

    format: str
    pairs: np.ndarray
    labels: Sequence[Any]
    where: Callable[[int], str]  # describes the pair at an index
    remarks: Sequence[str] = ()
    multigraph: bool = False  # whether the format says that repeats are parallel edges


def counted(count: int, noun: str, verb: str = "") -> str:
    """Return a remark such as "2 repeats merged", or nothing for a count of 0."""
    return f"{count:,} {noun}{'s' * (count > 1)} {verb}".strip() if count else ""


def option(name: str, value: Any) -> str:
    """Spell an option both as the Python argument and as the command's flag."""
    flag = ",".join(map(str, value)) if isinstance(value, tuple) else value
    return f"{name}={value!r} (--{name} {flag})"
