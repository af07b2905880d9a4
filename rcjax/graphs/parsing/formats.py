"""The formats, and how a file's is decided."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from . import adjacency, markup, numbered
from .edge_list import edge_list
from .listing import Listing, Options, option
from .table import Table


class Format(NamedTuple):
    """A format's name in prose, its extensions, how its files begin, and its reader if any."""

    title: str
    extensions: str = ""
    signature: str = ""
    reader: Callable[[Table, Options], Listing] | None = None


_XML = r"\A\s*(?=<)(?s:.*?)<(\w+:)?"
_TOP = r"\A(\s*(#|%|//).*\n)*\s*"  # the first line that is not a comment
_DIMACS = r"\A(\s*[c#%].*\n)*\s*p[ \t]+"
FORMATS = {
    "edge-list": Format("edge list", reader=edge_list),
    "matrix-market": Format("Matrix Market", "", r"\A\s*%+ ?MatrixMarket", numbered.matrix_market),
    "gexf": Format("GEXF", ".gexf", _XML + "gexf", markup.gexf),
    "graphml": Format("GraphML", ".graphml", _XML + r"graphml|\A\s*<[?!]", markup.graphml),
    "gml": Format("GML", ".gml", r'(^|"[ \t]+)[ \t]*graph\s*\[', markup.gml),
    "graph6": Format("graph6", ".g6 .s6 .graph6", r"\A>>(graph|sparse)6<<", markup.graph6),
    "pajek": Format("Pajek", ".net .paj", _TOP + r"\*(vertices|network)\b", numbered.pajek),
    "dimacs": Format(
        "DIMACS or PACE",
        ".dimacs .col .clq .gr .max",
        _DIMACS + r"(?!w?cnf|hs)[a-z]\w+([ \t]+\d+){2,}[ \t]*$",
        numbered.dimacs,
    ),
    "metis": Format("METIS", ".graph .metis .chaco", "", adjacency.metis),
    "adjacency-list": Format("adjacency list", ".adjlist", "", adjacency.adjacency_list),
    "neighbour-table": Format("table of neighbours", "", "", adjacency.neighbour_table),
    "adjacency-matrix": Format("adjacency matrix", ".adjmat", "", adjacency.adjacency_matrix),
}
_NOT_READ = [
    Format("UCINET DL", ".dl", r"\Adl[\s,]+(n[rcm]?\s*=|n\s+\d|format\b)"),
    Format("Graphviz DOT", ".dot .gv", _TOP + r'(strict\s+)?(di)?graph\s*("[^"]*"|\w*)\s*\{'),
    Format("LEDA", ".gw .lgr", _TOP + r"LEDA\.GRAPH"),
    Format("JSON", ".json .cyjs", r'\A\s*(\{\s*"|\[\s*[\[{])'),
    Format("GDF", ".gdf", r"\Anodedef>"),
    Format("GraphStream DGS", ".dgs", r"\ADGS00\d"),
    Format("Tulip", ".tlp", r"\A\(tlp\b"),
    Format("Netdraw VNA", ".vna", r"\A\*(node|tie) data"),
    Format("Trivial Graph Format", ".tgf"),
    Format("LGL", ".lgl"),
    Format("digraph6", ".d6", r"\A>>digraph6<<"),
    Format("Harwell–Boeing", ".hb .rb .rsa .psa .rua"),
    Format("TSPLIB", ".tsp .hcp", r"^(NODE_COORD|EDGE_DATA|EDGE_WEIGHT)_SECTION"),
    Format("SteinLib STP", ".stp", r"^SECTION Graph"),
    Format("DIMACS formula or hypergraph", ".cnf .hgr", _DIMACS + r"(w?cnf|hs)\s+\d"),
    Format("bipartite KONECT", "", r"\A% bip\b"),
    Format("spreadsheet", ".xlsx .xls .ods"),
    Format("binary array", ".mat .npy .npz .parquet .pkl .pickle .gpickle .gt"),
    Format("zip, tar, bzip2, xz or zstd", ".zip .tar .tgz .bz2 .xz .zst"),
]
_SIGNATURE_BYTES = 2**16


def by_extension(path: Path) -> Format | None:
    """Return the format that the file's name announces, or refuse one that is not read."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    known = (one for one in (*FORMATS.values(), *_NOT_READ) if suffix in one.extensions.split())
    return _readable(next(known, None))


def read_listing(
    table: Table, announced: Format | None, options: Options
) -> tuple[Format, Listing]:
    """Read a table in the format of its first lines, else of its name, else of its rows."""
    start = table.data[:_SIGNATURE_BYTES].decode(errors="ignore")
    signed = (one for one in (*FORMATS.values(), *_NOT_READ) if one.signature)
    found = next((one for one in signed if re.search(one.signature, start, re.I | re.M)), None)
    is_markup = found in (FORMATS["gexf"], FORMATS["graphml"], FORMATS["gml"])
    if (options.header is not None or options.columns is not None) and not is_markup:
        found = announced if announced == FORMATS["adjacency-list"] else FORMATS["edge-list"]
    if found or announced is None:
        found = _readable(found) or _by_rows(table)
        return found, read_as(found, table, options)
    try:
        return announced, read_as(announced, table, options)
    except ValueError as error:
        is_even = {len(row.fields) for row in table.head()} in ({2}, {3})
        may_be_edges = is_even and announced != FORMATS["adjacency-matrix"]
        otherwise = f"; if it is an edge list, pass {option('format', 'edge-list')}" * may_be_edges
        raise ValueError(f"read as {announced.title}, {error}{otherwise}") from None


def read_as(format: Format, table: Table, options: Options) -> Listing:
    """Read a table in a format, and refuse options that it would ignore."""
    assert format.reader is not None
    has_header = format.reader in (edge_list, adjacency.adjacency_list, adjacency.adjacency_matrix)
    if format.reader is not edge_list and (options.columns or (options.header and not has_header)):
        raise ValueError(f"header and columns do not apply to {format.title}: leave them out")
    has_names = format.reader in (edge_list, markup.graphml, markup.gexf, markup.gml)
    if options.weights not in ("auto", "ignore") and not has_names:
        raise ValueError(f"{format.title} has one place for weights: leave that option out")
    return format.reader(table, options)


def _readable(format: Format | None) -> Format | None:
    if format is not None and format.reader is None:
        raise ValueError(
            f"{format.title} files are not read: save the graph as GraphML, or as an edge list in "
            "which no two vertices share a label"
        )
    return format


def _by_rows(table: Table) -> Format:
    name = adjacency.recognise(table) or "edge-list"
    if name in ("edge-list", "metis"):  # no edge list passes the checks of METIS by chance
        return FORMATS[name]
    raise ValueError(
        f"{table.head()[0]} and the rest form a valid {FORMATS[name].title}: pass "
        f"{option('format', name)} to read that, or {option('format', 'edge-list')} if each line "
        "is one edge"
    )
