"""What every reader is given and returns, and the wording that they share."""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ...graph import MAX_VERTICES

NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?"
is_number = re.compile(NUMBER).fullmatch


class Options(NamedTuple):
    """The arguments of `read` that the readers need, with columns counted from 0."""

    header: int | None = None
    columns: Sequence[int] | None = None
    labels: str = "auto"
    weights: str | int = "auto"

    def weight_names(self, *usual: str) -> tuple[str, ...]:
        """Return the headings or attributes that may hold the weights, the best first."""
        return usual if self.weights in ("auto", "ignore") else (str(self.weights).casefold(),)


class Size(NamedTuple):
    """The numbers of vertices and edges that a file states, and the place where it does."""

    vertices: int
    edges: int
    where: str


class Listing(NamedTuple):
    """A file's pairs of vertices, before repeats are dealt with."""

    pairs: np.ndarray
    labels: Sequence[Hashable]
    where: Callable[[int], str]  # describes the pair at an index
    weights: Sequence[str] | np.ndarray | None = None
    size: Size | None = None
    remarks: Sequence[str] = ()
    multigraph: bool = False  # whether the format says that repeats are parallel edges


def numbered_from_one(
    ends: Sequence[Sequence[int]] | np.ndarray, n: int, where: Callable[[int], str]
) -> Listing:
    """Return the listing of edges between the vertices 1 to n."""
    if n > MAX_VERTICES:
        raise ValueError(f"it states {n:,} vertices, and the limit is {MAX_VERTICES:,}")
    pairs = np.reshape(ends, (-1, 2))
    outside = ((pairs < 1) | (pairs > n)).any(axis=1)
    if outside.any():
        raise ValueError(f"{where(int(outside.argmax()))} has a vertex outside 1 to {n:,}")
    return Listing(pairs.astype(np.int32) - 1, range(1, n + 1), where)


def counted(count: int, noun: str, verb: str = "") -> str:
    """Return a remark such as "2 repeats merged", or nothing for a count of 0."""
    return f"{count:,} {noun}{'s' * (count > 1)} {verb}".strip() if count else ""


def option(name: str, value: str | int | tuple[int, ...]) -> str:
    """Spell an option both as the Python argument and as the command's flag."""
    flag = ",".join(map(str, value)) if isinstance(value, tuple) else value
    return f"{name}={value!r} (--{name} {flag})"
