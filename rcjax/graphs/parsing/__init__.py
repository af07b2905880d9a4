"""From a file to edges, labels and weights."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...graph import Graph
from ..repeats import count_distinct, without_repeats
from . import formats
from .listing import Listing, Options, counted, is_number, option
from .table import Table, load


def parse(
    path: str | os.PathLike[str],
    format: str | None,
    delimiter: str | None,
    repeats: str,
    options: Options,
) -> tuple[Graph, str]:
    """Return the file's graph, and an account of what was read."""
    file = Path(path).expanduser()
    try:
        announced = formats.by_extension(file) if format is None else None
        table = Table(load(file), delimiter)
        if format is None:
            found, listing = formats.read_listing(table, announced, options)
        else:
            found = formats.FORMATS[format]
            listing = formats.read_as(found, table, options)
        _check_size(listing)
        given = _weights(listing, options)
        rule = "keep" if listing.multigraph and repeats == "auto" else repeats
        edges, weights = without_repeats(listing.pairs, given, rule, listing.where)
        graph = Graph(edges, len(listing.labels), labels=listing.labels, weights=weights)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    remarks = [
        f"Read {path}: {found.title}, {graph.num_vertices:,} vertices, {len(edges):,} edges",
        *listing.remarks,
        counted(len(listing.pairs) - len(edges), "repeat", "merged"),
        counted(len(edges) - count_distinct(edges), "repeat", "kept") if rule == "keep" else "",
        counted(int((edges[:, 0] == edges[:, 1]).sum()), "loop"),
    ]
    if weights is not None and len(weights):
        remarks.append(f"weights from {weights.min():g} to {weights.max():g}")
    elif given is not None:
        remarks.append("weights dropped, since those of a merged edge differ")
    return graph, "; ".join(filter(None, remarks))


def _check_size(listing: Listing) -> None:
    """Refuse a file whose edges, counted with or without repeats, are not as many as it states."""
    if not listing.labels:
        raise ValueError("it lists no vertices")
    size = listing.size
    if size and size.edges != len(listing.pairs):
        distinct = count_distinct(listing.pairs)
        if distinct != size.edges:
            remedy = "it may be cut short, so fetch it again" if distinct < size.edges else None
            raise ValueError(
                f"{size.where} states {size.edges:,} edges, but the file has {distinct:,}: "
                f"{remedy or 'correct one or the other'}"
            )


def _weights(listing: Listing, options: Options) -> np.ndarray | None:
    """Return the weights as numbers, which must be finite and not negative."""
    cells = listing.weights
    if cells is None and options.weights not in ("auto", "ignore"):
        raise ValueError(f"its edges have no weights under the name {options.weights!r}")
    if cells is None or options.weights == "ignore":
        return None
    weights = cells if isinstance(cells, np.ndarray) else _as_numbers(cells)
    faulty = ~(np.isfinite(weights) & (weights >= 0))
    if faulty.any():
        index = int(faulty.argmax())
        fault = f"has {str(cells[index])!r} for a weight: write it as a plain number"
        if weights[index] < 0:
            fault = "has a negative weight, and negative couplings are another model: correct it"
        raise ValueError(
            f"{listing.where(index)} {fault}, or pass {option('weights', 'ignore')} to give all "
            "edges the same coupling"
        )
    return weights


def _as_numbers(cells: Sequence[str]) -> np.ndarray:
    """Return NaN for what is no number. A comma is a decimal mark unless it may mark thousands."""
    cells = [cell.strip('" \n\t') for cell in cells]
    like_thousands = re.compile(r"-?[1-9]\d{0,2},\d{3}").fullmatch
    has_points = any("." in cell for cell in cells)
    if not has_points and any("," in cell and not like_thousands(cell) for cell in cells):
        cells = [cell.replace(",", ".") for cell in cells]
    return np.array([float(cell) if is_number(cell) else np.nan for cell in cells])
