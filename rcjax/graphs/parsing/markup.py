"""Formats that declare their vertices: GraphML, GEXF, GML and graph6.

networkx reads only the last. Its other readers reorder edges, or fail on unused attributes.
"""

import html
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias
from xml.etree import ElementTree

import numpy as np

from .listing import Listing, Options
from .table import Table

Attributes: TypeAlias = Mapping[str, str]  # by their names in lower case
Arc: TypeAlias = tuple[Hashable, Hashable, Attributes]
Block: TypeAlias = "list[tuple[str, str | Block]]"  # GML's keys and values


def graphml(table: Table, options: Options) -> Listing:
    """Read the nodes and edges in the file's order."""
    root, graph = _one_graph(table, "graphml")
    keys = [key for key in root.iterfind("{*}key") if key.get("for", "all") in ("edge", "all")]
    names = {key.get("id"): key.get("attr.name", key.get("id", "")).casefold() for key in keys}
    defaults = {names[key.get("id")]: key.findtext("{*}default", "") for key in keys}
    edges = graph.findall(".//{*}edge")
    arcs: list[Arc] = []
    for edge in edges:
        given = {names.get(data.get("key"), ""): data.text or "" for data in edge}
        arcs.append((edge.get("source"), edge.get("target"), defaults | given))
    usual = str(graph.get("edgedefault") == "directed").lower()
    directed = any(edge.get("directed", usual) in ("true", "1") for edge in edges)
    nodes = [node.get("id") for node in graph.iterfind(".//{*}node")]
    return _declared(nodes, nodes, arcs, options)._replace(multigraph=not directed)


def gexf(table: Table, options: Options) -> Listing:
    """Read the nodes and edges in the file's order."""
    _, graph = _one_graph(table, "gexf")
    nodes, edges = graph.findall(".//{*}node"), graph.findall(".//{*}edge")
    declared = graph.iterfind("{*}attributes[@class='edge']/{*}attribute")
    names = {one.get("id"): one.get("title", "").casefold() for one in declared}
    arcs: list[Arc] = []
    for edge in edges:
        values = edge.iterfind(".//{*}attvalue")
        given = {names.get(value.get("for"), ""): value.get("value", "") for value in values}
        arcs.append((edge.get("source"), edge.get("target"), edge.attrib | given))
    directed = any(edge.get("type", graph.get("defaultedgetype")) == "directed" for edge in edges)
    ids, labels = ([node.get(name) for node in nodes] for name in ("id", "label"))
    return _declared(ids, labels, arcs, options)._replace(multigraph=not directed)


def gml(table: Table, options: Options) -> Listing:
    """Read GML. The edges come in networkx's order."""
    import networkx

    graphs = _blocks(_parse_gml(table.data.decode()), "graph")
    if len(graphs) != 1:
        raise ValueError("it must hold one graph")
    facts = _attributes(graphs[0])
    nodes, edges = ([*map(_attributes, _blocks(graphs[0], key))] for key in ("node", "edge"))
    ids, labels = ([_gml_value(node.get(name)) for node in nodes] for name in ("id", "label"))
    directed = facts.get("directed") == "1"
    network: networkx.MultiGraph = networkx.MultiDiGraph() if directed else networkx.MultiGraph()
    network.add_nodes_from(ids)
    for edge in edges:
        network.add_edge(_gml_value(edge.get("source")), _gml_value(edge.get("target")), all=edge)
    listing = _declared(ids, labels, list(network.edges(data="all")), options)
    return listing._replace(multigraph=facts.get("multigraph") == "1" and not directed)


def graph6(table: Table, options: Options) -> Listing:
    """Read one graph in graph6 or sparse6."""
    import networkx

    codes = table.data.split()
    if len(codes) != 1:
        raise ValueError(
            f"it holds {len(codes):,} graphs: put the line of one in a file of its own"
        )
    is_sparse = codes[0].startswith((b":", b">>sparse6<<"))
    try:
        network = (networkx.from_sparse6_bytes if is_sparse else networkx.from_graph6_bytes)(*codes)
    except (networkx.NetworkXError, IndexError) as error:
        raise ValueError(f"its code is not valid ({error})") from None
    pairs = np.array(list(network.edges()), np.int32).reshape(-1, 2)
    return Listing(pairs, range(len(network)), str, multigraph=True)


def _declared(
    ids: Sequence[Hashable], labels: Sequence[Hashable], arcs: Sequence[Arc], options: Options
) -> Listing:
    """Number the nodes. They go by their labels if those are distinct, else by their ids."""
    number = {node: index for index, node in enumerate(ids)}
    if len(number) < len(ids) or None in number or "" in number:
        raise ValueError("each node needs an id of its own")
    try:
        pairs = np.array([(number[u], number[v]) for u, v, _ in arcs], np.int32).reshape(-1, 2)
    except KeyError as error:
        raise ValueError(f"an edge ends at {error}, which is not declared as a node") from None
    weights = None
    for name in options.weight_names("weight", "value"):
        if weights is None and any(attributes.get(name) for *_, attributes in arcs):
            weights = [attributes.get(name) or "1" for *_, attributes in arcs]
    usable = len(set(labels) - {None, ""}) == len(ids)
    return Listing(pairs, labels if usable else ids, lambda i: f"the edge {arcs[i][:2]!r}", weights)


def _one_graph(table: Table, tag: str) -> tuple[ElementTree.Element, ElementTree.Element]:
    try:
        root = ElementTree.fromstring(table.data.decode().lstrip())
    except ElementTree.ParseError as error:
        raise ValueError(f"it is not valid XML ({error})") from None
    graphs = root.findall("{*}graph")
    if not root.tag.endswith(tag) or len(graphs) != 1 or root.findall(".//{*}hyperedge"):
        raise ValueError("an XML file must be GraphML or GEXF, with one graph and no hyperedges")
    return root, graphs[0]


def _parse_gml(text: str) -> Block:
    words = re.findall(r'"[^"]*"|#.*|[\[\]]|[^\s\[\]"]+', text)
    tokens = (word for word in words if not word.startswith("#"))
    unclosed: list[Block] = [[]]
    for key in tokens:
        if key == "]" and len(unclosed) > 1:
            unclosed.pop()
        elif not key[0].isalpha() and key[0] != "_":
            raise ValueError(f"it is not valid GML: {key[:60]!r} stands where a key should")
        elif (value := next(tokens, "[")) == "[":
            inner: Block = []
            unclosed[-1].append((key.casefold(), inner))
            unclosed.append(inner)
        else:
            unclosed[-1].append((key.casefold(), value))
    if len(unclosed) > 1:
        raise ValueError("it is not valid GML: a bracket stays open, so it may be cut short")
    return unclosed[0]


def _blocks(block: Block, name: str) -> list[Block]:
    return [value for key, value in block if key == name and isinstance(value, list)]


def _attributes(block: Block) -> Attributes:
    return {key: value for key, value in block if isinstance(value, str)}


def _gml_value(token: str | None) -> int | str:
    if token is None or not re.fullmatch(r"[+-]?[0-9]+", token):
        return html.unescape((token or "").strip('"'))
    return int(token)
