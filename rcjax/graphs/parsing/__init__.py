"""From a file to edges and labels. Nothing here imports JAX."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..repeats import without_repeats
from . import formats
from .edge_list import edge_list
from .listing import Listing, Options, counted
from .rows import split_rows


def parse(path: str | os.PathLike[str], options: Options) -> tuple[np.ndarray, Sequence[Any], str]:
    """Return the file's edges, its vertices' labels, and an account of what was read."""
    try:
        listing = _listing(_text(Path(path).expanduser()), options)
        if not listing.labels:
            raise ValueError("it lists no vertices")
        rule = "keep" if listing.multigraph and options.repeats == "auto" else options.repeats
        edges = without_repeats(listing.pairs, rule, listing.where)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    parallel = len(edges) - len(without_repeats(edges, "merge", str)) if rule == "keep" else 0
    remarks = [
        *listing.remarks,
        counted(len(listing.pairs) - len(edges), "repeat", "merged"),
        counted(parallel, "repeat", "kept"),
        counted(int((edges[:, 0] == edges[:, 1]).sum()), "loop"),
    ]
    size = f"{len(listing.labels):,} vertices, {len(edges):,} edges"
    account = "; ".join([f"Read {path}: {listing.format}, {size}", *filter(None, remarks)])
    return edges, listing.labels, account


def _text(path: Path) -> str:
    data = path.read_bytes()
    try:
        stream = io.BytesIO(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)
        text = io.TextIOWrapper(stream, encoding="utf-8-sig").read()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"the gzip data is damaged ({error}): fetch the file again") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text: save the file as UTF-8") from None
    if "\0" in text:
        raise ValueError("it holds NUL bytes, so it is not plain text: save it as UTF-8")
    return text


def _listing(text: str, options: Options) -> Listing:
    if re.match(r"\s*<(\?xml|!|(\w+:)?graphml)", text):
        reader = formats.graphml
    elif formats.GML_START.search(text):
        reader = formats.gml
    else:
        rows = split_rows(text, options.delimiter)
        banner = re.match(r"\s*%+ ?MatrixMarket(.*)", text, re.IGNORECASE)
        if banner and options.header is None and options.columns is None:
            return formats.matrix_market(text, banner[1].lower(), rows, options)
        return edge_list(rows, options)
    if options != Options(options.repeats):
        raise ValueError("header, columns, delimiter and labels are for edge lists: leave them out")
    return reader(text)
