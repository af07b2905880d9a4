from typing import get_args

import numpy as np
import pytest
from typer.testing import CliRunner

import rcjax as rc
from rcjax.cli.common import P, Seed, new_app
from rcjax.cli.graphs import Format, on_each_graph
from rcjax.graphs.parsing.formats import FORMATS


def invoke(line, *arguments):
    app, seen = new_app(""), []

    def command(source, p: P, seed: Seed = 0):
        seen.extend([source, source.build(seed), p])

    for on_graph in on_each_graph(command):
        app.command()(on_graph)
    result = CliRunner().invoke(
        app, [*line.split(), *arguments, "-p", "0.5"], catch_exceptions=False
    )
    assert seen[2] == 0.5
    return *seen[:2], result


@pytest.mark.parametrize(
    ("line", "build", "random"),
    [
        ("tree --degree 3 --height 4", lambda g: g.tree(3, 4), False),
        (
            "tree --degree 4 --height 2 --regular --boundary root-wired --theta 0.5 --seed 7",
            lambda g: g.tree(4, 2, regular=True, boundary="root-wired", theta=0.5, key=7),
            True,
        ),
        ("tree --degree 3 --height 3 --extra 2", lambda g: g.tree(3, 3, extra=2, key=0), True),
        (
            "tree --degree 3 --height 2 --extra-leaves 3,4,6 --partition -1,1,1",
            lambda g: g.tree(3, 2).with_wired([[5], [4, 6]]),
            False,
        ),
        ("regular --degree 3 -n 20 --seed 2", lambda g: g.random_regular(2, 3, 20), True),
        ("complete -n 5", lambda g: g.complete(5), False),
        ("torus --side 4", lambda g: g.torus((4, 4)), False),
        ("torus --shape 2,3,4", lambda g: g.torus((2, 3, 4)), False),
        ("triangular --side 3", lambda g: g.triangular((3, 3)), False),
        ("honeycomb --shape 2,3", lambda g: g.honeycomb((2, 3)), False),
        ("box --side 3 --dim 3 --boundary wired", lambda g: g.box((3, 3, 3), "wired"), False),
    ],
)
def test_each_subcommand_builds_its_graph(line, build, random):
    source, graph, _ = invoke(line)
    expected = build(rc.graphs)
    assert source.random == random
    assert np.array_equal(graph.edges, expected.edges)
    assert np.array_equal(graph.wiring, expected.wiring)


def test_file_says_what_it_read_on_standard_error(tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text("x;y;z\n0;a;b\n0;a;b\n0;b;c\n")
    options = "--header 1 --columns 2,3 --delimiter semicolon --repeats merge --labels text"
    _, graph, result = invoke(f"file {options}", str(path))
    assert (graph.labels, result.stdout) == (["a", "b", "c"], "")
    assert "3 vertices, 2 edges" in result.stderr
    assert "1 repeat merged" in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("torus", "either --side"),
        ("torus --side 3 --shape 3,3", "either --side"),
        ("torus --side 3 --dim 0", "--dim must"),
        ("box --shape 3,a", "whole numbers"),
        ("tree --degree 3 --height 2 --extra 1 --extra-leaves 3", "not both"),
    ],
)
def test_contradictions_are_refused(line, message):
    with pytest.raises(ValueError, match=message):
        invoke(line)


def test_the_command_offers_every_format():
    assert set(get_args(Format)) == set(FORMATS)
