"""Matrix Market, GraphML and GML."""

import re
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np

from .edge_list import edge_list
from .listing import Listing, Options, counted, option
from .rows import Rows

GML_START = re.compile(r'(?:^|"[ \t]+)[ \t]*graph\s*\[', re.MULTILINE)


def matrix_market(text: str, banner: str, rows: Rows, options: Options) -> Listing:
    """Read a matrix whose entries other than 0 are the edges, or an edge list under its banner."""
    if "array" in banner:
        raise ValueError("dense Matrix Market is not read: use rc.graphs.from_sparse(mmread(…))")
    values = 0 if "pattern" in banner else 2 if "complex" in banner else 1
    first, entries = rows.fields[0] if rows.fields else (), rows.after(1)
    is_size = len(first) == 3 and all(field.isdecimal() for field in first)
    if is_size and first[0] != first[1] and int(first[2]) == len(entries.fields):
        raise ValueError(
            f"{rows.where(0)} gives a matrix that is not square, so it is no graph; if that line "
            f"is an edge, pass {option('header', 0)}"
        )
    if is_size and (first[0] == first[1] or not values):
        n, promised = int(first[0]), int(first[2])
        if promised != len(entries.fields):
            raise ValueError(
                f"{rows.where(0)} promises {promised:,} entries but {len(entries.fields):,} "
                "follow, so the file may be cut short. To read it as an edge list, pass "
                f"{option('header', 1)} to skip that line or {option('header', 0)} to keep it"
            )
    elif size := re.search(rf"^%\s*(\d+)\s+\1\s+{len(rows.fields)}\s*$", text, re.MULTILINE):
        n, entries = int(size[1]), rows
    else:
        return edge_list(rows, options)
    pairs, kept = [], []
    for index, row in enumerate(entries.fields):
        try:
            tail, head = int(row[0]), int(row[1])
            is_zero = values and len(row) > 2 and not any(map(float, row[2 : 2 + values]))
        except (ValueError, IndexError):
            raise ValueError(f"{entries.where(index)} is not a row, a column and a value") from None
        if not (1 <= tail <= n and 1 <= head <= n):
            raise ValueError(
                f"{entries.where(index)} lies outside rows and columns 1 to {n:,}: to read the "
                f"file as an edge list, pass {option('header', int(entries is not rows))}"
            )
        if not is_zero:
            pairs.append((tail - 1, head - 1))
            kept.append(index)
    if n >= 2**31:
        raise ValueError(f"its {n:,} vertices are too many: remove the size line")
    zeros = counted(len(entries.fields) - len(kept), "zero", "skipped")
    return Listing(
        "Matrix Market",
        np.array(pairs, np.int32).reshape(-1, 2),
        range(1, n + 1),
        lambda index: entries.where(kept[index]),
        [rows.remark, zeros, "values ignored" if values else ""],
    )


def graphml(text: str) -> Listing:
    """Read the nodes and edges in the file's order, which networkx's reader would not keep."""
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise ValueError(f"it is not valid XML ({error})") from None
    graphs = root.findall("{*}graph")
    if not root.tag.endswith("graphml") or len(graphs) != 1 or root.findall(".//{*}hyperedge"):
        raise ValueError("an XML file must be GraphML that holds one graph and no hyperedges")
    nodes = [node.get("id") for node in graphs[0].iterfind(".//{*}node")]
    edges = graphs[0].findall(".//{*}edge")
    default = str(graphs[0].get("edgedefault") == "directed").lower()
    directed = any(edge.get("directed", default) in ("true", "1") for edge in edges)
    arcs = [(edge.get("source"), edge.get("target")) for edge in edges]
    return _declared("GraphML", nodes, nodes, arcs, multigraph=not directed)


def gml(text: str) -> Listing:
    """Read GML. The labels are the nodes' `label` if those are distinct, else their `id`."""
    import networkx

    declared = re.search(r"\bmultigraph\s+1\b", text) is not None
    # networkx refuses repeats outside a multigraph, which would leave `repeats` no say.
    text = re.sub(r"\bmultigraph\s+[01]\b", "", text, count=1)
    text = GML_START.sub(r"\g<0> multigraph 1 ", text, count=1)
    try:
        network = networkx.parse_gml(text, label="id")
    except (networkx.NetworkXError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise ValueError(f"it is not valid GML ({' '.join(str(error).split())})") from None
    names = [network.nodes[node].get("label") for node in network]
    usable = len({name for name in names if isinstance(name, str | int)}) == len(names)
    nodes, multigraph = list(network), declared and not network.is_directed()
    return _declared("GML", nodes, names if usable else nodes, list(network.edges()), multigraph)


def _declared(
    format: str, nodes: Sequence[Any], labels: Sequence[Any], arcs: Sequence[Any], multigraph: bool
) -> Listing:
    number = {node: index for index, node in enumerate(nodes)}
    if len(number) < len(nodes) or None in number:
        raise ValueError("each node needs an id of its own")
    try:
        pairs = np.array([(number[u], number[v]) for u, v in arcs], np.int32).reshape(-1, 2)
    except KeyError as error:
        raise ValueError(f"an edge ends at {error}, which is not declared as a node") from None
    return Listing(format, pairs, labels, lambda i: f"the edge {arcs[i]!r}", multigraph=multigraph)
