"""Chains on graphs of different sizes."""

import functools

import jax
import numpy as np
import pytest
import xarray as xr

import rcjax as rc
from rcjax.dynamics.registry import ON_GRAPH

CHAINS = 16
FREE = rc.Graph([(0, 1), (1, 2)], 3)
WIRED = rc.Graph([(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 5), (5, 6)], 8, [[5, 6]])
GRAPHS = [FREE, WIRED, rc.Graph([], 1)]
OBSERVABLES = {"root": lambda s: s.sizes[s.labels[0]], "open": lambda s: s.configuration.sum()}


def fresh_graph(key):
    return GRAPHS[np.asarray(jax.random.key_data(key))[0] % 3]


def sample(graph=FREE, dynamics="auto", chains=CHAINS, field=0, key=0, **options):
    model = rc.Potts(graph, 0.9, 3, field)
    return rc.sample(key, model, dynamics, chains, 40, 5, **options)


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", ON_GRAPH)
def test_each_chain_has_the_draws_that_it_would_have_alone(dynamics):
    options = {"field": 0.3 * (dynamics == "wolff"), "observables": OBSERVABLES}
    run = sample(FREE, dynamics, fresh_graph=fresh_graph, **options)
    assert set(run.own_edges.values) == {0, 2, 7}
    own, alone = (run.own_vertices == 8).values, sample(WIRED, dynamics, **options)
    xr.testing.assert_allclose(
        run.drop_vars(["own_vertices", "own_edges"]).isel(chain=own),
        alone.isel(chain=own),
        rtol=1e-14,
    )
    np.testing.assert_array_equal(*(x.burn_in_head.reshape(CHAINS, -1)[own] for x in (run, alone)))
    assert not run.boundary_connected[~own].any()
    lone = run.isel(chain=run.own_vertices == 1)
    assert not lone.open_edges.any()
    assert (lone[["clusters", "second_moment", "fourth_moment"]].to_array() == 1).all()


@pytest.mark.slow
def test_each_chain_may_have_its_own_p_as_well():
    def fresh_model(key):
        graph = fresh_graph(key)
        return rc.RandomCluster(graph, np.arange(graph.num_edges) % 2, 3)

    run = sample(fresh_graph=fresh_model)
    assert (run.open_edges == run.own_edges // 2).all()


@pytest.mark.slow
def test_a_saved_run_extends_to_a_larger_graph_and_merges(tmp_path):
    def rarely_larger(key):
        word = np.asarray(jax.random.key_data(key))[0]
        return WIRED.with_wired([]) if word % 8 == 1 else GRAPHS[word % 2 * 2]

    run = functools.partial(sample, WIRED, fresh_graph=rarely_larger, observables=OBSERVABLES)
    whole = run()
    small = int(np.argmax(whole.own_edges.values == 7))
    first = run(chains=small, out=tmp_path / "run.nc")
    assert first.own_edges.max() == 2
    xr.testing.assert_equal(run(out=tmp_path / "run.nc"), whole)
    merged = rc.merge([whole, run(key=1)])
    np.testing.assert_array_equal(merged.own_edges[:CHAINS], whole.own_edges)
    with pytest.raises(ValueError, match="one number of vertices"):
        rc.estimate(merged, "energy")


@pytest.mark.slow
def test_a_scan_gives_energies_where_the_number_of_vertices_is_fixed():
    graphs = {"graph": rc.graphs.erdos_renyi, "n": 7, "mean_degree": [2], "fresh_graph": True}
    point = rc.scan(0, rc.sample, **graphs, p=0.5, q=1, chains=32, draws=100).isel(mean_degree=0)
    assert point.num_edges == point.own_edges.mean()
    assert point.energy_low < -point.num_edges / 7 < point.energy_high  # at q = 1 all edges agree


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"configurations": True}, "configurations"),
        ({"start": [True, False]}, "edge by edge"),
        ({"dynamics": "glauber", "every": 0.5}, "every below 1"),
        ({"dynamics": lambda model: rc.SwendsenWang(model)}, "your own"),
        ({"observables": {"mean": lambda s: s.configuration.mean()}}, "observable mean"),
        ({"observables": {"all": lambda s: s.sizes}}, "observable all"),
        ({"observables": {"dot": lambda s: s.sizes @ np.ones(3)}}, "observable dot"),
        ({"observables": {"full": lambda s: s.configuration.all()}}, "observable full"),
        ({"observables": {"ends": lambda s: s.labels[0] == s.labels[-1]}}, "observable ends"),
        ({"observables": {"big": lambda s: 3 * s.sizes.max() > len(s.sizes)}}, "observable big"),
    ],
)
def test_what_needs_one_size_is_refused(options, cause):
    with pytest.raises(ValueError, match=f"other sizes .* {cause}"):
        sample(fresh_graph=fresh_graph, **options)
