"""Disorder averages against enumeration, over ensembles of two equally likely models."""

import functools

import jax
import numpy as np
import pytest
import xarray as xr
from support import STANDARD_ERRORS

import rcjax as rc
from rcjax.dynamics.registry import ON_GRAPH

PATH = rc.Graph([(0, 1), (1, 2), (2, 3), (3, 4)], 5, [[0, 1]])
BUNDLE = rc.Graph([(0, 1), (0, 1), (0, 1), (2, 3)], 5, [[2, 3, 4]])
MODELS = [rc.RandomCluster(graph, 0.6, 3) for graph in (PATH, BUNDLE)]
DILUTED = [rc.RandomCluster(PATH, p, 3) for p in (0.2, np.array([0.9, 0, 1, 0.8]))]


def coin(key):
    return int(np.asarray(jax.random.key_data(key))[0]) % 2


def fresh_graph(key):
    return MODELS[coin(key)].graph


def open_edges(model):
    return float(rc.exact.edge_marginals(model).sum())


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", ON_GRAPH)
def test_each_chain_has_the_law_of_its_own_graph(dynamics):
    run = rc.sample(0, MODELS[0], dynamics, 16, 1500, fresh_graph=fresh_graph)
    on_bundle = run.boundary_connected.max("draw").values == 0
    assert 2 < on_bundle.sum() < 14
    assert run.start.values.tolist() == ["open", "closed"] * 8
    for chains, own, other in (~on_bundle, *MODELS), (on_bundle, *MODELS[::-1]):
        found = rc.summarize(run.open_edges.values[chains])["x"]
        assert abs(found.mean - open_edges(own)) < STANDARD_ERRORS * found.error
        assert abs(found.mean - open_edges(other)) > STANDARD_ERRORS * found.error


@pytest.mark.slow
def test_errors_cover_the_average_over_a_fresh_p_which_no_analysis_takes_for_known():
    whole = rc.sample(0, MODELS[0], chains=1200, draws=60, fresh_graph=lambda k: DILUTED[coin(k)])
    exact = np.mean(list(map(open_edges, DILUTED)))
    runs = [whole.isel(chain=slice(k, k + 24)) for k in range(0, 1200, 24)]
    found = [rc.summarize(run, "open_edges")["open_edges"] for run in runs]
    scores = np.array([(one.mean - exact) / one.error for one in found])
    assert np.mean(np.abs(scores) < 1.96) >= 0.86
    assert 0.6 < scores.std() < 1.3
    assert "disagree" in rc.summarize(runs[0].assign_attrs(fresh_graph=0))["open_edges"].reason

    assert "p" not in whole.attrs
    for run in runs[0], runs[0].assign_coords(p=0.6):  # as in a scan over the template's p
        assert "own p" in rc.derivatives(run).p["clusters"].reason
        with pytest.raises(ValueError, match="one p"):
            rc.estimate(run, "energy")
        with pytest.raises(ValueError, match="disorder average"):
            rc.reweight(run, q=3.1)


@pytest.mark.slow
def test_starts_follow_the_chains_and_a_saved_run_extends(tmp_path):
    def run(chains, draws, **options):
        return rc.sample(0, MODELS[0], "glauber", chains, draws, 3, every=2, **options)

    same = run(3, 9, fresh_graph=lambda key: PATH)
    xr.testing.assert_equal(same, run(3, 9))
    saved = functools.partial(run, out=tmp_path / "run.nc")
    saved(2, 4, fresh_graph=fresh_graph)
    longer = saved(5, 9, fresh_graph=fresh_graph, batch=2)
    xr.testing.assert_equal(longer, run(5, 9, fresh_graph=fresh_graph))
    for other in None, lambda key: MODELS[1 - coin(key)].graph:
        with pytest.raises(ValueError, match="another"):
            saved(6, 9, fresh_graph=other)


def test_a_dynamics_of_ones_own_is_built_for_each_chain():
    class Own(rc.SwendsenWang):
        pass

    run = functools.partial(rc.sample, 0, MODELS[0], chains=16, draws=5, fresh_graph=fresh_graph)
    xr.testing.assert_equal(run(dynamics=Own), run())


def test_a_scan_draws_a_graph_for_each_chain():
    graphs = {"graph": rc.graphs.random_regular, "degree": 3, "n": 8, "fresh_graph": True}
    scan = rc.scan(0, rc.sample, **graphs, p=[0.4, 0.5], q=2, draws=200)
    assert scan.fresh_graph == 1
    assert (scan.dp_open_edges > 0).all()
    assert "own disorder" in str(rc.summarize(scan.sel(p=0.5)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fresh_graph": True}, "function"),
        ({"fresh_graph": lambda key: None}, "must return a Graph"),
        ({"fresh_graph": lambda key: rc.RandomCluster(PATH, 0.5, 2)}, "q = 2"),
        ({"fresh_graph": fresh_graph, "dynamics": rc.SwendsenWang(MODELS[0])}, "own dynamics"),
    ],
)
def test_bad_disorder_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rc.sample(0, MODELS[0], **options)
