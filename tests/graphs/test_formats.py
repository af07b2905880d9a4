"""The formats other than edge lists, and files that can pass for an edge list."""

import ast
import gzip
import re
from pathlib import Path
from typing import get_args

import networkx as nx
import numpy as np
import pytest
from scipy import io

import rcjax as rc
from rcjax.graphs.files import FormatName
from rcjax.graphs.parsing.formats import FORMATS

FILES = Path(__file__).with_name("files")
PRISM = "12 13 14 23 25 36 45 46 56"
PAW = "01 02 12 23"


def spelt(graph):
    """Return edges between labels of one character as sorted words."""
    ends = ([str(graph.labels[vertex]) for vertex in edge] for edge in graph.edges)
    return " ".join(sorted("".join(sorted(pair)) for pair in ends))


def follow_advice(path):
    """Read the file, and take the first option that each refusal offers."""
    options = {}
    while True:
        try:
            return rc.graphs.read(path, **options)
        except ValueError as error:
            advice = re.search(r"(\w+)=(\S+|\(\d, \d\)) \(--", str(error))
            if advice is None or advice[1] in options:
                raise
            options[advice[1]] = ast.literal_eval(advice[2])


@pytest.mark.parametrize(
    ("name", "n", "edges", "asks"),
    [
        ("metis-cubic.graph", 6, PRISM, False),
        ("metis-advice.graph", 4, "12 13 14 23 24 34", False),
        ("metis-path.graph", 4, "12 23 34", False),
        ("neighbour-table.txt", 6, "01 02 03 12 14 25 34 35 45", True),
        ("matrix-float.txt", 4, PAW, True),
        ("matrix-labelled.csv", 4, "ab ac bc cd", True),
        ("stated-isolated.gr", 5, "12 23 35", False),
        ("flow.max", 3, "12 23", False),
        ("signed.txt", 4, "12 14 23 34", True),
        ("signed.gml", 3, "01 12", True),
        ("nan-attribute.gml", 2, "01", False),
        ("tuple-labels.txt", 4, "(0, 0)(0, 1) (0, 0)(1, 0) (0, 1)(1, 1) (1, 0)(1, 1)", False),
    ],
)
@pytest.mark.parametrize("renamed", [False, True])
def test_the_file_or_its_advice_gives_the_right_graph(tmp_path, name, n, edges, asks, renamed):
    path = tmp_path / ("graph.txt" if renamed else name)
    path.write_bytes((FILES / name).read_bytes())
    if asks:
        with pytest.raises(ValueError, match="pass "):
            rc.graphs.read(path)
    graph = follow_advice(path) if asks else rc.graphs.read(path)
    assert (graph.num_vertices, spelt(graph)) == (n, edges)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nodelist.dl", "UCINET"),
        ("size-line-off.txt", "states 9 edges, but the file has 4"),
        ("snap-cut-short.txt", "states 6 edges, but the file has 3"),
    ],
)
def test_no_option_is_offered_for_a_file_that_none_can_mend(name, message):
    with pytest.raises(ValueError, match=message):
        follow_advice(FILES / name)


def test_a_full_stop_is_a_question_whose_answer_gives_the_triangle(tmp_path):
    with pytest.raises(ValueError, match=r"'Lima\.' on line 3 .* spell them alike"):
        rc.graphs.read(FILES / "full-stop.csv")
    (tmp_path / "a.csv").write_text((FILES / "full-stop.csv").read_text().replace(".", ""))
    assert spelt(rc.graphs.read(tmp_path / "a.csv")) == "LimaOslo LimaRome OsloRome"


def write_metis(network, path):
    lines = [f"% a comment\n{len(network)} {network.size()} 11"]
    for around in network.adj.values():
        lines.append(" ".join(["9", *(f"{v + 1} {edge['weight']}" for v, edge in around.items())]))
    path.write_text("\n".join(lines))


def write_dimacs(network, path):
    arcs = [f"a {u + 1} {v + 1} {w}" for u, v, w in network.to_directed().edges(data="weight")]
    path.write_text("\n".join(["c it's, really", f"p sp {len(network)} {len(arcs)}", *arcs]))


def write_matrix(network, path):
    np.savetxt(path, nx.to_numpy_array(network), delimiter=",")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("name", "write", "weighted"),
    [
        ("a.graph", write_metis, True),
        ("a.txt", write_metis, True),
        ("a.gr", write_dimacs, True),
        ("a.net", nx.write_pajek, True),
        ("a.gexf", nx.write_gexf, True),
        ("a.graphml", nx.write_graphml, True),
        ("a.gml", nx.write_gml, True),
        ("a.mtx", lambda network, path: io.mmwrite(path, nx.adjacency_matrix(network)), True),
        ("a.mtx", lambda network, path: io.mmwrite(path, nx.to_numpy_array(network)), True),
        ("a.adjmat", write_matrix, True),
        ("a.adjlist", nx.write_adjlist, False),
        ("a.G6", lambda network, path: nx.write_graph6(network, path, header=False), False),
        ("a.txt", nx.write_sparse6, False),
    ],
)
def test_a_written_graph_is_read_back(tmp_path, name, write, weighted, seed):
    network = nx.gnm_random_graph(9, 8, seed=seed)
    network.add_node(9)
    nx.set_edge_attributes(network, {(u, v): 1 + u + v for u, v in network.edges}, "weight")
    write(network, tmp_path / name)
    zipped = tmp_path / f"{name}.gz"
    zipped.write_bytes(gzip.compress((tmp_path / name).read_bytes().replace(b"\n", b"\r\n")))
    for graph in map(rc.graphs.read, (tmp_path / name, zipped)):
        assert graph.num_vertices == 10
        assert sorted(np.sort(graph.edges).tolist()) == sorted(map(list, network.edges))
        if weighted:
            np.testing.assert_array_equal(graph.weights, 1 + graph.edges.sum(axis=1))
        else:
            assert graph.weights is None


@pytest.mark.parametrize("seed", range(20))
def test_cubic_graphs_in_metis_form_are_whole_or_refused(tmp_path, seed):
    network = nx.random_regular_graph(3, 6 + 2 * seed, seed=seed)
    rows = [" ".join(str(v + 1) for v in network[u]) for u in range(len(network))]
    lines = [f"{len(network)} {network.size()}", *rows]
    for path in tmp_path / "a.graph", tmp_path / "a.txt":
        path.write_text("\n".join(lines))
        edges = rc.graphs.read(path).edges.tolist()
        assert sorted(edges) == sorted(map(sorted, network.edges))
        path.write_text("\n".join(lines[:-1]))
        with pytest.raises(ValueError, match="cut short"):
            follow_advice(path)


@pytest.mark.parametrize(
    ("name", "content", "n", "edges"),
    [
        ("a.graph", "4 1\n\n3\n2\n", 4, "23"),
        ("a.graph", "a b\nb c\n", 3, "ab bc"),
        ("a.net", "1 2\n2 3\n", 3, "12 23"),
        ("a.graph", 'graph [ node [ id 1 label "x" ] node [ id 2 size 1e5 ] ]', 2, ""),
        ("a.txt", "*Vertices 4\n*Edgeslist\n1 2 3\n*Arcs\n2 3\n", 4, "12 13 23"),
        ("a.paj", '*Network x\n*Vertices 2\n1 "a"\n*Edges\n1 2\n*Vector y\n*Vertices 2\n', 2, "2a"),
        ("a.col", "p edge 3 1\ne 1 2\ne 2 1\n", 3, "12"),
        ("a.adjlist", "a: b c\nb: a\nc: a\nd:\n", 4, "ab ac"),
        ("a.txt", "Ties\nx y z\nx 0 1 0\ny 1 0 1\nz 0 1 0\n", 3, "xy yz"),
        ("a.txt", "1 2 5\n2 3 5\n3 1 5\n", 3, "12 13 23"),
        ("a.txt", "2 3\n3 1\n1 2\n", 3, "12 13 23"),
    ],
)
def test_small_files(tmp_path, name, content, n, edges):
    (tmp_path / name).write_text(content)
    graph = follow_advice(tmp_path / name)
    assert (graph.num_vertices, spelt(graph)) == (n, edges)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.graph", "3 2\n2\n1 3\n1\n", "line 4 .* disagree"),
        ("a.graph", "2 1 1\n2 5\n1 6\n", "line 3 .* disagree"),
        ("a.graph", "3 3\n2\n1 3\n2\n", "states 3 edges"),
        ("a.gr", "p tw 3 3\n1 2\n2 3\n", "states 3 edges"),
        ("a.gr", "p tw 3 1\n1 4\n", "line 2 has a vertex outside"),
        ("a.gr", f"p tw {2**40} 0\n", "limit"),
        ("a.net", "*Vertices 2\n*Matrix\n0 1\n1 0\n", "line 3 .* is not under"),
        ("a.g6", "A_\nBw\n", "2 graphs"),
        ("a.adjmat", ",a,b\nb,0,1\na,1,0\n", "named differently"),
        ("a.txt", "graph G {\n1 -- 2\n}\n", "DOT"),
        ("a.txt", '{"nodes": [], "links": []}', "JSON"),
        ("a.txt", "p cnf 3 1\n1 2 0\n", "formula"),
        ("a.txt", "LEDA.GRAPH\nstring\nint\n", "LEDA"),
        ("a.tgf", "1 a\n2 b\n#\n1 2\n", "Trivial Graph Format"),
        ("a.xlsx", "PK\0", "spreadsheet"),
    ],
)
def test_faulty_and_foreign_files_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        follow_advice(tmp_path / name)


def test_the_type_lists_the_formats():
    assert set(get_args(FormatName)) == set(FORMATS)
