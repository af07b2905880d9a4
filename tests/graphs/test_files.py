import gzip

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
        "1 2 0.5\n2 30\n30 1\n30 4 0\n",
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
        ("from\tto\nNew York\tZürich\nZürich\t\tOslo\nOslo\tNew York\n", NAMED),
        ('"New York" Zürich\nZürich \'Oslo\'\nOslo "New York"\n', NAMED),
        (
            'Our flights\ncity;other;km\n"New York" ; Zürich;6\nZürich;Oslo;1\nOslo;New York;5',
            NAMED,
        ),
        ("Links from A to B\nsource target\nann bob\nbob cy\n", WORDS),
        ("node1 node2\nann bob\nbob cy\n", WORDS),
        ("ann bob 0,5\nbob cy 1,5\n", WORDS),
        ("ann,bob,x;y\nbob,cy,z;w\n", WORDS),
        ("ann,bob,n/a\nbob,cy,1\ncy,ann,2\n", [*WORDS, ("cy", "ann")]),
        ("node1 node2\nnode2 node3\n", [("node1", "node2"), ("node2", "node3")]),
        ("a b\nc d\n", [("a", "b"), ("c", "d")]),
        ("ann bob\n", WORDS[:1]),
        ("YAL001C YBR123W\nYCL002C YDR004W\n", [("YAL001C", "YBR123W"), ("YCL002C", "YDR004W")]),
        ("a A\nA b\n", [("a", "A"), ("A", "b")]),
        ("999;3.000\n3.000;5\n", [("999", "3.000"), ("3.000", "5")]),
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
        ("9\n1 2\n2 3\n", 1, "header", 1, (3, 2)),
        ("1 2\n2.0 3\n", 2, "labels", "numbers", (3, 2)),
        ("1 2\n01 3\n", 2, "labels", "text", (4, 2)),
        ("1 2\n2 3\n3 4\nTotal 3\n", 4, "labels", "text", (5, 4)),
        ("1,2\n2,NA\n3,NA\n", 2, "labels", "text", (4, 3)),
        ("\u00e9 a\na e\u0301\n", 2, "labels", "text", (3, 2)),
        ("a,b\nc,b #note\n", 2, "labels", "text", (4, 2)),
        ("ann,bob\nbob,cy\nTotal,2\n", 3, "labels", "text", (5, 3)),
        ("ann,bob\nbob,cy\ncy,Ann\n", 3, "labels", "text", (4, 3)),
        ("a,b\nb,#REF!\nc,#REF!\n", 2, "labels", "text", (4, 3)),
        ("5,1.23457E+11\n6,1.23457E+11\n", 1, "labels", "text", (3, 2)),
        ("from,to\n7,500,2\n2,999\n", 2, "columns", (1, 2), (4, 2)),
        ("from,to\nRoe, J,Doe\nDoe,Poe\n", 2, "columns", (1, 2), (4, 2)),
        ("1 2;\n2 3;\n", 1, "labels", "text", (4, 2)),
        ("(1, 2)\n(2, 3)\n", 1, "labels", "text", (4, 2)),
        ("x y\na b\nb c\n", 1, "header", 1, (3, 2)),
        ("a pp b\nb pp c\n", 1, "columns", (1, 3), (3, 2)),
        ("1 2 3 4\n2 3\n3 4\n", 1, "columns", (1, 2), (4, 3)),
        ("Oslo Rome\nRome New York\n", 2, "columns", (1, 2), (3, 2)),
        ("a,b,start,end\n1,2,8,9\n2,3,6,7\n", 1, "columns", (1, 2), (3, 2)),
        ('"from" "to"\n"1" 5 6\n"2" 6 7\n', 1, "columns", (2, 3), (3, 2)),
        ("% bip unweighted\n1 1\n1 2\n", 1, "columns", (1, 2), (2, 2)),
        (BANNER + "pattern general\n3 3 5\n1 2\n", 2, "header", 1, (2, 1)),
        (BANNER + "pattern general\n3 3 1\n0 2\n", 3, "header", 1, (2, 1)),
        (BANNER + "integer general\n2 3 1\n1 2 1\n", 2, "header", 0, (3, 2)),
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
        ("1,2\n#N/A,1\n2,3\n", "line 2 begins with a spreadsheet error"),
        ("1 2\n3\n2 3\n", "line 2 .* no vertex"),
        ("1\t2\t5\n2\t\t5\n3\t1\t5\n", "line 2 .* no vertex"),
        ("1,2\n3 4\n2,3\n", "line 2 .* no vertex"),
        ('a,b\n"c,d\n', "line 2 has a stray quote"),
        ("from,to\na,b\nfrom,to\nb,c\n", "line 3 .* repeats the header"),
        ("a,#b\n#b,c\na,c\n", "line 2 could be a comment"),
        ("0 1 1\n1 0 0\n1 0 0\n", "adjacency matrix"),
        ("p edge 3 2\ne 1 2\ne 2 3\n", "DIMACS.*--header 1.*--columns 2,3"),
        ("*Vertices 2\n1 a\n2 b\n*Edges\n1 2\n", "Pajek"),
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
    [{"repeats": "sum"}, {"header": -1}, {"columns": (0, 1)}, {"delimiter": "|"}, {"labels": "x"}],
)
def test_bad_options_are_refused(read, options):
    with pytest.raises(ValueError, match="must be"):
        read("1 2\n", **options)


def test_the_report_accounts_for_every_line(read):
    reports = []
    read("# c\nu,v,w\n1,2,3\n2,1,3\n2,2,1\n", report=reports.append)
    assert reports[0].split(": ", 1)[1] == (
        "comma-separated edge list, 2 vertices, 2 edges; 1 comment line skipped; line 2 ('u,v,w') "
        "skipped as a header; column 3 ignored; 1 repeat merged; 1 loop"
    )


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_matrix_market_keeps_isolated_vertices_and_skips_zeros(tmp_path, symmetry):
    entries = [2.5, 2.5, 0, 0, -1], ([1, 0, 2, 1, 2], [0, 1, 1, 2, 2])
    io.mmwrite(tmp_path / "a.mtx", sparse.coo_array(entries, shape=(5, 5)), symmetry=symmetry)
    graph = rc.graphs.read(tmp_path / "a.mtx")
    assert (named_edges(graph), list(graph.labels)) == ([(2, 1), (3, 3)], [1, 2, 3, 4, 5])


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
