"""Pairs on graphs of different sizes."""

import functools
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import assert_mean
from typer.testing import CliRunner

import rcjax as rc
from rcjax.cli import app

PAIRS = 64
TREES = [rc.graphs.tree(3, 1), rc.graphs.tree(3, 2), rc.graphs.tree(2, 7), rc.Graph([], 1)]
OTHERS = [rc.graphs.complete(3), rc.graphs.complete(13).with_wired([[0, 1], [2, 3]]), TREES[3]]


def model_on(graph):
    return rc.RandomCluster(graph, 0.7, 5)


def one_of(graphs):
    return lambda key: graphs[np.asarray(jax.random.key_data(key))[0] % len(graphs)]


def couple(graphs=TREES, pairs=PAIRS, key=0, **options):
    return rc.coupling_times(key, model_on(graphs[0]), pairs, fresh_graph=one_of(graphs), **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("graphs", "options"), [(TREES, {}), (OTHERS, {"scan": "systematic"})], ids=["trees", "others"]
)
def test_each_pair_has_the_times_that_it_would_have_alone(graphs, options):
    result = couple(graphs, **options)
    assert set(result.num_edges) == {graph.num_edges for graph in graphs}
    for graph in graphs[:2]:
        alone = rc.coupling_times(0, model_on(graph), PAIRS, **options)
        own = result.num_edges == graph.num_edges
        assert (result.num_vertices[own] == graph.num_vertices).all()
        assert_array_equal(result.times[own], alone.times[own])
        assert_array_equal(result.cover_times[own], alone.cover_times[own])
    assert result.coalesced.all()
    assert not result.times[result.num_edges == 0].any()


@pytest.mark.slow
def test_sweeps_have_the_mixture_of_the_exact_laws():
    result = couple(pairs=1500)
    means = [rc.exact.coupling_time(model_on(g)).mean / g.num_edges for g in TREES[:3]]
    sweeps = result.times / np.maximum(result.num_edges, 1)
    assert_mean(sweeps, sum(means) / len(TREES))
    assert result.mean_sweeps().value == pytest.approx(sweeps.mean())
    assert result.mean_sweeps().standard_error == pytest.approx(sweeps.std(ddof=1) / 1500**0.5)
    assert couple(max_steps=5).mean_sweeps().lower_bound
    assert "0 to 7" in str(result)
    assert result.to_dict()["num_edges"] == result.num_edges.mean()
    with pytest.raises(AttributeError, match="different sizes"):
        _ = result.model


@pytest.mark.slow
def test_a_saved_run_extends_and_merges_when_a_later_graph_is_the_first_of_another_size(tmp_path):
    def rarely_larger(key):
        return TREES[1 if np.asarray(jax.random.key_data(key))[0] % 16 == 1 else 0]

    run = functools.partial(rc.coupling_times, model=model_on(TREES[0]), fresh_graph=rarely_larger)
    whole, path = run(0, pairs=PAIRS), tmp_path / "run.nc"
    alike = int(np.argmax(whole.num_edges > 2))
    first = run(0, pairs=alike, out=path)
    assert "own_edges" not in first.dataset.coords
    for _ in range(2):
        assert run(0, pairs=PAIRS, out=path).dataset.equals(whole.dataset)
    assert_array_equal(rc.load(path).num_edges, whole.num_edges)

    other = run(1, pairs=PAIRS)
    merged = rc.merge([first, other])
    assert_array_equal(merged.num_edges, [*first.num_edges, *other.num_edges])
    assert_array_equal(merged.times, [*first.times, *other.times])
    assert "num_edges" not in merged.dataset.attrs


def test_censored_pairs_go_on_from_their_checkpoint(tmp_path):
    assert couple(max_steps=9, out=tmp_path / "run.nc").censored
    assert couple(out=tmp_path / "run.nc").dataset.equals(couple().dataset)


def test_a_run_on_fresh_graphs_that_version_0_2_saved_goes_on(tmp_path):
    def draw(key):
        return rc.graphs.tree(3, 2, theta=0.5, key=key)

    saved = shutil.copy(Path(__file__).with_name("fresh_boundaries.nc"), tmp_path)
    assert rc.load(saved).censored
    run = functools.partial(rc.coupling_times, 0, model_on(TREES[1]), PAIRS, fresh_graph=draw)
    assert run(out=saved).dataset.equals(run().dataset)


@pytest.mark.slow
def test_the_default_budget_suits_the_largest_graph():
    large = rc.graphs.tree(3, 13)  # its cover time is beyond the small one's budget
    result = couple([TREES[0], large], pairs=4)
    assert result.num_edges.max() == large.num_edges
    assert result.coalesced.all()


@pytest.mark.slow
def test_a_scan_has_mean_sizes_and_sweeps(tmp_path):
    trees = {"graph": rc.graphs.galton_watson, "offspring": [0.2, 0.3, 0.5], "fresh_graph": True}
    scan = functools.partial(rc.scan, job=rc.coupling_times, height=[0, 2], p=0.7, q=5, **trees)
    data = scan(0, pairs=PAIRS, out=tmp_path / "scan.nc")
    point = rc.CouplingTimes(rc.load(tmp_path / "scan.nc").sel(height=2))
    assert len(set(point.num_edges)) > 3
    assert data.num_edges.values.tolist() == [0, point.num_edges.mean()]
    assert data.mean_sweeps.values.tolist() == [0, point.mean_sweeps().value]
    merged = rc.merge([data, scan(1, pairs=PAIRS)])
    assert merged.num_edges[1] == merged.own_edges[1].mean()
    assert_array_equal(merged.own_edges[1, :PAIRS], point.num_edges)
    rc.plot.scan(merged, per="sweep")


def test_a_list_of_offspring_laws_is_an_axis():
    def job(key, model):
        return np.ones((2, model.graph.num_edges), bool)

    laws = [[0, 1], np.array([0, 0, 1])]
    data = rc.scan(0, job, graph=rc.graphs.galton_watson, offspring=laws, height=2, p=0.5, q=2)
    assert data.offspring.values.tolist() == ["0,1", "0,0,1"]
    assert data.num_edges.values.tolist() == [2, 6]


@pytest.mark.parametrize(
    "options",
    [{"watch": [0]}, {"censor_to": [0, 1]}, {"upper": [True, False]}, {"disagreement_at": [1]}],
)
def test_options_that_name_edges_are_refused(options):
    with pytest.raises(ValueError, match=f"other sizes .* {next(iter(options))}"):
        couple(**options)


def test_a_function_that_ignores_its_key_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="randomness from that key"):
        rc.coupling_times(0, model_on(TREES[0]), PAIRS, fresh_graph=lambda _: rng.choice(TREES))


def command(text):
    return CliRunner().invoke(app, f"couple {text} -p 0.7 -q 5 --pairs {PAIRS}".split())


def test_the_commands(monkeypatch):
    monkeypatch.setattr("rcjax.cli._keep_compiled_code", lambda: None)
    trees = "galton-watson --offspring 1/5,0.3,0.5 --height 2 --fresh-graph"
    draw = functools.partial(rc.graphs.galton_watson, offspring=[0.2, 0.3, 0.5], height=2)
    expected = rc.coupling_times(0, model_on(draw(0)), PAIRS, fresh_graph=draw)
    data = json.loads(command(f"{trees} --json").stdout)
    assert data["mean_sweeps"]["value"] == expected.mean_sweeps().value
    assert "0 to 6 edges, drawn for each pair" in command(trees).stdout
    assert "(3 edges)" in command("erdos-renyi -n 3 --mean-degree 2").stdout
    assert "(3 edges)" in command("with-degrees --degrees 2 --counts 3 --simple").stdout
    for text, cause in (
        ("with-degrees --degrees 2,3 --counts 3", "each of the 2 degrees"),
        ("galton-watson --offspring 1/0 --height 2", "--offspring takes"),
    ):
        refused = command(text)
        assert cause in refused.output + str(refused.exception)
