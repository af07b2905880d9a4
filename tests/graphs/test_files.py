import gzip
import signal
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from scipy import io, sparse

import rcjax as rc

BANNER = "%%MatrixMarket matrix coordinate "
NUMBERED = [(1, 2), (2, 30), (30, 1), (30, 4)]
NAMED = [("New York", "Zürich"), ("Zürich", "Oslo"), ("Oslo", "New York")]
WORDS = [("ann", "bob"), ("bob", "cy")]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "graph"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return rc.graphs.read(path, **options)

    return read


def named_edges(graph):
    return [(graph.labels[tail], graph.labels[head]) for tail, head in graph.edges]


@pytest.mark.parametrize(
    "content",
    [
        "1 2\n2 30\n30 1\n30 4",
        "\ufeff1\t2 \r\n\r\n2\t30\r\n  30   1\r\n30\t4\r\n",
        "1 2\r2 30\r30 1\r30 4\r",
        gzip.compress(b"1,2\n2,30\n30,1\n30,4\n", mtime=0),
        "# a, b; c\n1 2 # it's \"first\n% more\n2 30 #two\n// and\n30 1\n30 4\n",
        "1, 2 # first; really\n2, 30\n30, 1\n30, 4\n",
        "1,\t2\n2,\t30\n30,\t1\n30,\t4\n",
        "1;2;0,5\n2;30;1,5\n30;1;2\n30;4;1,25\n",
        "1 2 0,5\n2 30 1,5\n30 1 2,0\n30 4 1,25\n",
        "1 2\t0.5\n2 30\t1.5\n30 1\t2\n30 4\t1\n",
        "1 2 {'weight': 3, 'c': 1}\n2 30 {}\n30 1 {'c': 2, 'd': 3}\n30 4 {'a': 1, 'b': 2}\n",
        "1\t\t2\n2\t\t30\n30\t1\n30\t4\n",
        "u,v,km\n1,2,7\n2,30,\n30,1,2\n30,4,1\n",
        "# Nodes: 4 Edges: 4\n1 2\n2 30\n30 1\n30 4\n",
        "1.0e+00 2.0e+00\n2.0e+00 3.0e+01\n3.0e+01 1.0e+00\n3.0e+01 4.0e+00\n",
        '"1","2"\n"2","30"\n"30","1"\n"30","4"\n',
        "left right\n1 2\n2 30\n30 1\n30 4\n",
        "Links from one to another, 2024\n\nleft right\n1 2\n2 30\n30 1\n30 4\n",
        "From Node  To Node  Weight\n1 2 5\n2 30 5\n30 1 5\n30 4 5\n",
        ",My graph,,\n,,,\n,a,b,\n,1,2,\n,2,30,\n,,,\n,30,1,\n,30,4,\n",
        "sep=;\nsource;target\n1;2\n2;30\n30;1\n30;4\n",
        ",a,b\n0,1,2\n1,2,30\n2,30,1\n3,30,4\n",
        "weight,Target,Source\n7,2,1\n7,30,2\n7,1,30\n7,4,30\n",
        "source,from,to\nweb,1,2\nweb,2,30\nweb,30,1\nweb,30,4\n",
        "4\n4\n1 2\n2 30\n30 1\n30 4\n",
        "A title\n1,2,1\n2,30,2\n30,1,1\n30,4,4\n",
        "#source target\n1 2\n2 30\n30 1\n30 4\n",
        "4 4 4\n1 2\n2 30\n30 1\n30 4\n",
        "1 2\n2 1\n2 30\n30 1\n30 4\n30 2\n1 30\n4 30\n",
        BANNER + "pattern symmetric\n1 2\n2 30\n30 1\n30 4\n",
        BANNER + "integer general\n1 2 9\n2 30 9\n30 1 9\n30 4 9\n",
    ],
)
def test_forms_of_one_numbered_graph(read, content):
    graph = read(content)
    assert (named_edges(graph), graph.labels) == (NUMBERED, [1, 2, 4, 30])


@pytest.mark.parametrize(
    ("content", "edges"),
    [
        ("New York,Zürich\nZürich,Oslo\nOslo,New York\n", NAMED),
        ("from\tto\nNew York\tZürich\nZürich\tOslo\nOslo\tNew York\n", NAMED),
        ('"New York" Zürich\nZürich \'Oslo\'\nOslo "New York"\n', NAMED),
        (
            'Our flights\ncity;other;km\n"New York" ; Zürich;6\nZürich;Oslo;1\nOslo;New York;5',
            NAMED,
        ),
        ("Links from A to B\nsource target\nann bob\nbob cy\n", WORDS),
        ("node1 node2\nann bob\nbob cy\n", WORDS),
        ("ann bob 0,5\nbob cy 1,5\n", WORDS),
        ("ann,bob,x;y\nbob,cy,z;w\n", WORDS),
        ("h i\ni j\n", [("h", "i"), ("i", "j")]),
        ("id,parent,child\n0,ann,bob\n1,bob,cy\n", WORDS),
        ("u v\nv x\n", [("u", "v"), ("v", "x")]),
        ("node1 node2\nnode2 node3\n", [("node1", "node2"), ("node2", "node3")]),
        ("ann bob\n", WORDS[:1]),
        ("Roe, J;O'Neil\nO'Neil;Room #2\n", [("Roe, J", "O'Neil"), ("O'Neil", "Room #2")]),
        ('"#a, b","c ""d"""\n"c ""d""",NA\n', [("#a, b", 'c "d"'), ('c "d"', "NA")]),
        ("007 010\n010 100\n", [("007", "010"), ("010", "100")]),
        ("1 a\n2 a\n2 b\n", [("1", "a"), ("2", "a"), ("2", "b")]),
        (f"{2**64} {2**64 + 1}\n-1 -1\n", [(2**64, 2**64 + 1), (-1, -1)]),
    ],
)
def test_labels(read, content, edges):
    assert named_edges(read(content)) == edges


@pytest.mark.parametrize(
    ("content", "line", "name", "value", "size"),
    [
        ("1 2\n2 3\n\n1 2\n", 4, "repeats", "merge", (3, 2)),
        ("1 2\n2 3\n2 1\n", 3, "repeats", "keep", (3, 3)),
        ("1 2\n2 1\n3 3\n3 3\n", 4, "repeats", "merge", (3, 2)),
        ("protein partner\nann bob\nbob cy\n", 1, "header", 1, (3, 2)),
        ("dan eve\nann bob\nbob cy\n", 1, "header", 0, (5, 3)),
        ("source target\nsource a\na b\n", 1, "header", 0, (4, 3)),
        ("# c\n4 3\n1 2\n2 3\n3 4\n", 2, "header", 1, (4, 3)),
        ("Figure 1\n1 2\n2 3\n", 1, "header", 1, (3, 2)),
        ("7 3\n1 2\n2 3\n3 4\n", 1, "header", 1, (7, 3)),
        ("a b\nc d\n", 1, "header", 0, (4, 2)),
        ("node1 node2\nnode3 node4\n", 1, "header", 0, (4, 2)),
        ("a A\nA b\n", 1, "labels", "text", (3, 2)),
        ("1 2 0.5\n2 3\n1 3\n", 1, "columns", (1, 2), (3, 3)),
        ("id,a,b\n1,5,6\n2,6,7\n", 1, "columns", (2, 3), (3, 2)),
        ("id,a,b\n0,x,y\n1,x,z\n", 1, "columns", (2, 3), (3, 2)),
        ("0.5 1 2\n1.5 2 3\n", 1, "columns", (2, 3), (3, 2)),
        ("1 2 3 4\n2 3\n3 4\n4\n", 1, "format", "adjacency-list", (4, 5)),
        ("a b c d\nb a c d\nc a b d\nd a b c\n", 1, "format", "adjacency-list", (4, 6)),
        ("2 5\n1 3\n2 4\n3 5\n4 1\n", 1, "format", "neighbour-table", (5, 5)),
        ("0 1 1\n1 0 0\n1 0 0\n", 1, "format", "adjacency-matrix", (3, 2)),
        ("ann,bob,n/a\nbob,cy,1\ncy,ann,2\n", 1, "weights", "ignore", (3, 3)),
        ("1;2;1,200\n2;3;4\n", 1, "weights", "ignore", (3, 2)),
        ("1 2 {'weight': 1}\n2 3 {'weight': -1}\n", 2, "weights", "ignore", (3, 2)),
        ("from,to,sign\nx,y,-1\ny,z,\n", 2, "weights", "ignore", (3, 2)),
        ("1 2\n2.0 3\n", 2, "labels", "numbers", (3, 2)),
        ("1 2\n01 3\n", 2, "labels", "text", (4, 2)),
        ("1 2\n2 3\n3 4\nTotal 3\n", 4, "labels", "text", (5, 4)),
        ("1,2\n2,NA\n3,NA\n", 2, "labels", "text", (4, 3)),
        ("\u00e9 a\na e\u0301\n", 2, "labels", "text", (3, 2)),
        ("a,b\na,b #note\n", 2, "labels", "text", (3, 2)),
        ("ann,bob\nbob,cy\nTotal,2\n", 3, "labels", "text", (5, 3)),
        ("ann,bob\nbob,cy\ncy,Ann\n", 3, "labels", "text", (4, 3)),
        ("a,b\nb,#REF!\nc,#REF!\n", 2, "labels", "text", (4, 3)),
        ("5,1.23457E+11\n6,1.23457E+11\n", 1, "labels", "text", (3, 2)),
        ("from,to\n7,500,2\n2,999\n", 2, "columns", (1, 2), (4, 2)),
        ("from,to\nRoe, J,Doe\nDoe,Poe\n", 2, "columns", (1, 2), (4, 2)),
        ("1 2;\n2 3;\n", 1, "labels", "text", (4, 2)),
        ("x y\na b\nb c\n", 1, "header", 1, (3, 2)),
        ("a pp b\nb pp c\n", 1, "columns", (1, 3), (3, 2)),
        ("1 2 3 4\n2 3\n3 4\n", 1, "columns", (1, 2), (4, 3)),
        ("Oslo Rome\nRome New York\n", 2, "columns", (1, 2), (3, 2)),
        ("a,b,start,end\n1,2,3,9\n2,3,6,7\n", 1, "columns", (1, 2), (3, 2)),
        ('"from" "to"\n"1" 5 6\n"2" 6 7\n', 1, "columns", (2, 3), (3, 2)),
    ],
)
def test_ambiguity_names_the_line_and_an_option_that_works(read, content, line, name, value, size):
    with pytest.raises(ValueError, match=rf"line {line} ") as error:
        read(content)
    assert f"{name}={value!r} (--{name} " in str(error.value)
    graph = read(content, **{name: value})
    assert (graph.num_vertices, graph.num_edges) == size


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no edges"),
        ("source,target\n", "no edges below"),
        ("1|2\n2|3\n", "one field each"),
        ("1,2\n#N/A,1\n2,3\n", "line 2 could be a comment or an edge"),
        ("from,to\n#DIV/0!,1\n2,3\n", "line 2 could be a comment or an edge"),
        ("1 2\n3\n2 3\n", "line 2 .* no vertex"),
        ("1\t2\t5\n2\t\t5\n3\t1\t5\n", "line 2 .* no vertex"),
        ("1,2\n3 4\n2,3\n", "line 2 .* no vertex"),
        ('a,b\n"c,d\n', "line 2 has a stray quote"),
        ("from,to\na,b\nfrom,to\nb,c\n", "line 3 .* repeats the header"),
        ('#b,c\na,"#b"\na,c\n', "line 1 could be a comment"),
        ("(1, 2)\n(2, 3)\n", "one field each"),
        ("9\n1 2\n2 3\n", "line 1 .* does not count"),
        ("1 2\n2 3\nsource target\n3 4\n", "line 3 .* among numbers"),
        ("# Nodes: 2 Edges: 2\n1 2\n2 3\n", "states 2 vertices"),
        ("# Nodes: 3 Edges: 3\n1 2\n2 1\n2 3\n3 2\n", "states 3 edges"),
        ("% sym unweighted\n% 3 4 4\n1 2\n2 3\n", "states 3 edges"),
        ("% bip unweighted\n1 1\n1 2\n", "bipartite KONECT"),
        (BANNER + "pattern general\n3 3 5\n1 2\n", "line 2 .* states 5"),
        (BANNER + "pattern general\n%3 3 5\n1 2\n", "line 2 .* states 5"),
        (BANNER + "pattern general\n3 3 1\n0 2\n", "line 3 .* outside 1 to 3"),
        (BANNER + "integer general\n2 3 1\n1 2 1\n", "not square"),
        ("a b\nb Zürich".encode("latin-1"), "line 2 is not UTF-8"),
        ("1 2".encode("utf-16-le"), "UTF-8"),
        (gzip.compress(b"1 2\n" * 50, mtime=0)[:-9], "gzip"),
        ("<graphml><graph>", "not valid XML"),
        ("<graphml><graph/><graph/></graphml>", "one graph"),
        ('<graphml><graph><node id="a"/><edge source="a" target="b"/></graph></graphml>', "'b'"),
        ("graph [ node [ id 1 ]", "not valid GML"),
    ],
)
def test_faulty_files_are_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    "options",
    [
        {"repeats": "sum"},
        {"header": -1},
        {"columns": (0, 1)},
        {"delimiter": "|"},
        {"labels": "x"},
        {"format": "dot"},
        {"weights": 0},
    ],
)
def test_bad_options_are_refused(read, options):
    with pytest.raises(ValueError, match="must be"):
        read("1 2\n", **options)


def test_the_report_accounts_for_every_line(read):
    reports = []
    read("# c\nu,v,w,x\n1,2,3,a\n2,1,3,b\n2,2,1,c\n", report=reports.append)
    assert reports[0].split(": ", 1)[1] == (
        "edge list, 2 vertices, 2 edges; comma-separated; 1 comment line skipped; line 2 "
        "('u v w x') skipped as a header; column 4 ignored; 1 repeat merged; 1 loop; weights from "
        "1 to 3"
    )


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_matrix_market_keeps_isolated_vertices_and_skips_zeros(tmp_path, symmetry):
    entries = [2.5, 2.5, 0, 0, 4], ([1, 0, 2, 1, 2], [0, 1, 1, 2, 2])
    io.mmwrite(tmp_path / "a.mtx", sparse.coo_array(entries, shape=(5, 5)), symmetry=symmetry)
    graph = rc.graphs.read(tmp_path / "a.mtx")
    assert (named_edges(graph), list(graph.labels)) == ([(2, 1), (3, 3)], [1, 2, 3, 4, 5])
    assert graph.weights.tolist() == [2.5, 4]


def test_a_commented_size_line_still_counts_the_vertices(read):
    graph = read(BANNER + "pattern symmetric\n%5 5 2\n2 1\n3 2\n")
    assert (graph.num_vertices, graph.num_edges) == (5, 2)


@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gml])
def test_graphml_and_gml(tmp_path, write):
    path, network = tmp_path / "graph.gz", nx.MultiGraph([*NAMED, NAMED[0], ("Oslo", "Oslo")])
    network.add_node("alone")
    write(network, path)
    graph = rc.graphs.read(path)
    assert (graph.labels, named_edges(graph)) == (list(network), list(network.edges()))
    assert rc.graphs.read(path, repeats="merge").num_edges == 4
    write(nx.Graph(NAMED).to_directed(), path)
    assert rc.graphs.read(path).num_edges == 3
    write(nx.DiGraph([*NAMED, NAMED[0][::-1]]), path)
    with pytest.raises(ValueError, match="--repeats merge"):
        rc.graphs.read(path)


def test_gml_with_undeclared_repeats(read):
    text = 'Creator "x"\ngraph\n[ node [id 1] node [id 2] ' + "edge [source 1 target 2] " * 2 + "]"
    with pytest.raises(ValueError, match="--repeats keep"):
        read(text)
    assert named_edges(read(text, repeats="keep")) == [(1, 2), (1, 2)]


@pytest.mark.parametrize("seed", range(60))
def test_a_written_list_is_read_back_or_refused(read, seed):
    rng = np.random.default_rng(seed)
    names = [[3, 1, 40, 7, 0], ["a b", "c,d", "é;", 'f"', "#g"], ["p", "q1", "rr", "s-t", "X"]][
        seed % 3
    ]
    edges = [(names[u], names[v]) for u, v in rng.integers(0, 5, (rng.integers(2, 12), 2))]
    rows = [["source", "target", "w"]] * rng.integers(2) + [[*edge, rng.random()] for edge in edges]
    width, delimiter = rng.integers(2, 4), rng.choice([" ", "\t", ",", ";", ", "])
    spell = (lambda x: '"' + str(x).replace('"', '""') + '"') if seed % 3 == 1 else str
    text = "\n".join(delimiter.join(map(spell, row[:width])) for row in rows)
    try:
        outcome = named_edges(read(text, repeats="keep"))
    except ValueError as error:
        if "header=0" not in str(error):
            raise
        outcome = named_edges(read(text, repeats="keep", header=0))
    assert outcome == edges


@pytest.mark.parametrize(
    ("content", "options", "weights"),
    [
        ("1 2 0.5\n2 3 0\n", {}, [0.5, 0]),
        ("1 2 0.5\n2 3 0\n", {"weights": "ignore"}, None),
        ("a;b;0,5\nb;c;1,200\n", {}, [0.5, 1.2]),
        ("Weight,to,from\n2,b,a\n3,c,b\n", {}, [2, 3]),
        ("from,to,km,cost\na,b,1,2\nb,c,3,4\n", {"weights": "cost"}, [2, 4]),
        ("1 2 7 2\n2 3 7 4\n", {"weights": 4}, [2, 4]),
        ("1 2 {'weight': np.float64(2.5), 'c': 1}\n2 3 {}\n", {}, [2.5, 1]),
        ("1 2 {}\n2 3 {'c': -1}\n", {}, None),
        ("1 2 red\n2 3 blue\n", {}, None),
        ("1 2 5\n2 3 6\n2 1 5\n3 2 6\n", {}, [5, 6]),
        ("1 2 5\n2 3 6\n2 1 7\n", {"repeats": "merge"}, None),
        ("1 2 5\n2 1 7\n", {"repeats": "keep"}, [5, 7]),
    ],
)
def test_weights(read, content, options, weights):
    graph = read(content, **options)
    assert graph.num_edges == 2
    assert (graph.weights if weights is None else graph.weights.tolist()) == weights


def test_weights_that_are_asked_for_must_exist(read):
    with pytest.raises(ValueError, match="no weights under the name 'cost'"):
        read("from,to,km\na,b,1\n", weights="cost")


def test_weights_are_couplings(read):
    graph = read("a b 2\nb c 0.5\n")
    model = rc.Potts(graph, 0.3 * graph.weights, 3)
    spin_sum = 3 * (np.exp(0.6) + 2) * (np.exp(0.15) + 2)
    assert rc.exact.log_partition(model) + 0.75 == pytest.approx(np.log(spin_sum))


@pytest.mark.parametrize(
    ("content", "labels", "edges"),
    [
        ("# Nodes: 4 Edges: 2\n1 2\n2 4\n", [1, 2, 3, 4], [(1, 2), (2, 4)]),
        ("4 2\n0 1 7\n1 3 7\n", [0, 1, 2, 3], [(0, 1), (1, 3)]),
        ("4\n2\n1 2\n2 4\n", [1, 2, 3, 4], [(1, 2), (2, 4)]),
        ("% asym positive\n% 1 3 3\n1 3 2\n", [1, 2, 3], [(1, 3)]),
        ("# Nodes: 3 Edges: 1\n10 20\n20 10\n", [10, 20, "isolated 1"], [(10, 20)]),
    ],
)
def test_stated_vertices_exist(read, content, labels, edges):
    graph = read(content)
    assert (list(graph.labels), named_edges(graph)) == (labels, edges)


@pytest.mark.parametrize("seed", range(12))
def test_plain_numbers_are_read_as_quoted_ones_are(read, seed):
    rng = np.random.default_rng(seed)
    ends = rng.integers([0, -50, 10**15][seed % 3], [400, 50, 10**15 + 99][seed % 3], (300, 2))
    rows = [(*pair, weight) for pair, weight in zip(ends.tolist(), rng.random(300), strict=True)]
    delimiter = " \t,;"[seed % 4]
    plain, quoted = (
        read("\n".join(delimiter.join(map(form.format, row)) for row in rows), repeats="keep")
        for form in ("{}", '"{}"')
    )
    assert named_edges(plain) == named_edges(quoted) == [row[:2] for row in rows]
    assert plain.labels == quoted.labels == np.unique(ends).tolist()
    assert plain.weights.tolist() == quoted.weights.tolist() == [row[2] for row in rows]


@pytest.mark.parametrize("delimiter", " \t,;")
@pytest.mark.parametrize("stem", ["v", "Zoë_"])
def test_plain_names_are_read_as_quoted_ones_are(read, delimiter, stem):
    rng = np.random.default_rng(0)
    rows = [(f"{stem}{u}", f"{stem}{v}", w) for u, v, w in rng.integers(1, 99, (300, 3)).tolist()]
    plain, quoted, padded = (
        read("\n".join(delimiter.join(map(form.format, row)) for row in rows), repeats="keep")
        for form in ("{}", '"{}"', "{} ")
    )
    assert named_edges(plain) == [row[:2] for row in rows]
    assert plain.labels == quoted.labels == padded.labels
    assert plain.weights.tolist() == quoted.weights.tolist() == [row[2] for row in rows]


@pytest.mark.parametrize("last", ["v7,", ",v7", "v7", "v7,v8,v9", "from,to", "#N/A,v7"])
def test_a_slip_far_below_names_is_found(read, last):
    with pytest.raises(ValueError, match="line 1002 "):
        read("from,to\n" + "".join(f"v{k},v{k + 1}\n" for k in range(1000)) + last)


@pytest.mark.parametrize("last", ["7 007", "7 8.5", "7", "7 8 9", "7 NaN", "#N/A 7"])
def test_a_slip_far_down_is_found(read, last):
    with pytest.raises(ValueError, match="line 1001 "):
        read("".join(f"{k} {k + 1}\n" for k in range(1000)) + last)


@pytest.fixture
def long_file(tmp_path):
    np.savetxt(tmp_path / "edges.txt", rc.graphs.random_regular(0, 4, 50_000).edges, fmt="%d")
    return tmp_path / "edges.txt"


def test_a_numeric_line_takes_under_100_bytes(long_file):
    rc.graphs.read(long_file)
    tracemalloc.start()
    try:
        graph = rc.graphs.read(long_file)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100 * graph.num_edges


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [0.001, 0.004, 0.008, 0.016, 0.03])
def test_ctrl_c_is_only_an_interrupt(long_file, seconds):
    def read_until_stopped():
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        for _ in range(100):
            rc.graphs.read(long_file)

    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            read_until_stopped()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
