"""What `rc.sample` returns, saves, reuses and refuses."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import rcjax as rc
from rcjax.calls import observables
from rcjax.dynamics.observables import Snapshot
from rcjax.ensemble import store
from rcjax.ensemble.jobs import draws

GRAPH = rc.graphs.box((4, 4), "wired")
MODEL = rc.Potts(GRAPH, 0.8, 3)


def joined_to(vertex):
    return {"joined": lambda state: state.labels[5] == state.labels[vertex], "pair": pair}


def pair(state):
    return state.colours[5:7]


def run(model=MODEL, chains=4, draws=30, burn_in=5, **options):
    options = {"observables": joined_to(6), "configurations": True, "batch": 4} | options
    return rc.sample(0, model, "auto", chains, draws, burn_in, **options)


@pytest.mark.slow
def test_the_dataset_describes_its_configurations():
    found = run()
    assert (found.attrs["kind"], found.attrs["dynamics"]) == ("samples", "swendsen-wang")
    assert found.start.values.tolist() == ["open", "closed"] * 2
    assert all(found[name].dims[:2] == ("chain", "draw") for name in found)
    labels = np.asarray(rc.cluster_labels(GRAPH, found.configuration.values))
    assert np.array_equal(found.open_edges, found.configuration.sum("edge"))
    assert np.array_equal(found.joined, labels[..., 5] == labels[..., 6])
    assert np.array_equal(found.pair, found.colours[..., 5:7])
    assert np.array_equal(found.colours, np.take_along_axis(found.colours.values, labels, -1))
    assert found[["clusters", "magnetisation"]].to_dataframe().shape == (120, 3)
    assert found.attrs["colourless_observables"] == "joined"


@pytest.mark.slow
def test_draws_depend_on_neither_engine_nor_sizes():
    whole = run()
    xr.testing.assert_equal(run(engine="xla"), whole)
    xr.testing.assert_equal(run(chains=9).isel(chain=slice(4)), whole)
    assert np.array_equal(run(burn_in=15, draws=20).clusters, whole.clusters[:, 10:])


def test_a_saved_run_extends_and_belongs_to_its_functions(tmp_path):
    out = tmp_path / "run.nc"
    run(draws=28, out=out)
    xr.testing.assert_equal(run(chains=6, out=out), run(chains=6))
    saved = out.read_bytes()
    for change in (
        {"observables": joined_to(7)},
        {"observables": None},
        {"configurations": False},
        {"start": "open"},
        {"burn_in": 6},
    ):
        with pytest.raises(ValueError, match="holds a run with another"):
            run(chains=6, out=out, **change)
    assert out.read_bytes() == saved


def test_other_values_and_equal_functions_compile_nothing():
    run()
    compiled = []

    def listen(event, duration, **_):
        compiled.append(event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        run(rc.Potts(GRAPH, 0.3, 7))
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not any(compiled)


def test_a_function_is_known_by_the_values_that_it_closes_over():
    shapes = Snapshot(*[jax.ShapeDtypeStruct((2000,), np.int32)] * 4)
    weights, shift = [np.zeros(2000)], [0.1]

    def function(state):
        return jax.jit(lambda sizes: jnp.dot(sizes, weights[0]))(state.sizes) + shift[0]

    seen = [
        observables.traced("f", function, shapes, 1),
        observables.traced("f", function, shapes, 1),
    ]
    weights[0] = 1.0 * (np.arange(2000) == 1000)
    seen.append(observables.traced("f", function, shapes, 1))
    shift[0] += 1e-15
    seen.append(observables.traced("f", function, shapes, 1))
    assert seen[0] == seen[1]
    assert len(set(seen)) == 3


@pytest.mark.slow
def test_starts():
    stuck = rc.RandomCluster(GRAPH, 1 - 1e-12, 500)
    found = run(stuck, draws=35, burn_in=0).open_edges[:, 0]
    assert (found[::2] == 24).all()
    assert (found[1::2] < 24).all()
    given = run(stuck, draws=35, burn_in=0, start=np.ones(24, bool))
    assert (given.start == "given").all()
    assert (given.open_edges == 24).all()
    assert (run(rc.RandomCluster(GRAPH, 1, 500), draws=35, burn_in=0).open_edges == 24).all()


def test_a_partial_run_counts_the_draws_that_it_has_reached(tmp_path):
    whole = run(out=tmp_path / "run.nc")
    raw, _ = store.read(tmp_path / "run.nc")
    raw = raw.assign_coords(elapsed=("chain", [30, 28, 9, 0])).assign_attrs(partial=1)
    partial = draws.present(raw)
    assert partial.recorded.values.tolist() == [25, 23, 4, 0]
    assert partial.sizes["draw"] == 25
    assert np.array_equal(partial.configuration[1, :23], whole.configuration[1, :23])
    assert (
        rc.summarize(partial)["clusters"].tau
        == rc.summarize(whole.isel(chain=[0, 1], draw=slice(23)))["clusters"].tau
    )


@pytest.mark.slow
def test_a_graph_without_edges():
    found = rc.sample(0, rc.Potts(rc.Graph([], 3), 1.0, 1), "potts-glauber", 2, 2, 0)
    assert (found.clusters == 3).all()
    assert (found.magnetisation == 1).all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dynamics": "metropolis"}, ValueError, "dynamics must be one of"),
        ({"chains": 0}, ValueError, "chains must be at least 1"),
        ({"draws": 2.5}, ValueError, "whole number"),
        ({"burn_in": -1}, ValueError, "burn_in"),
        ({"active": 2}, ValueError, "chayes-machta"),
        ({"start": "ordered"}, ValueError, "start must be one of"),
        ({"start": [True]}, ValueError, "one entry per edge"),
        ({"observables": pair}, TypeError, "dict of functions"),
        ({"observables": {"clusters": pair}}, ValueError, "cannot be named"),
        ({"observables": {"a/b": pair}}, ValueError, "cannot be named"),
        ({"observables": {"f": 3}}, TypeError, "must be a function"),
        ({"observables": {"f": lambda state: state}}, TypeError, "one real number or array"),
        ({"observables": {"f": lambda state: int(state.labels[0])}}, TypeError, "JAX function"),
        ({"observables": {"f": pair}, "dynamics": "glauber"}, TypeError, "None for this dynamics"),
        ({"draws": 10**12}, MemoryError, "would need"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        rc.sample(0, MODEL, **options)


@pytest.mark.slow
def test_a_lattice_notes_its_periods_which_do_not_identify_the_run(tmp_path):
    torus, path = rc.graphs.torus((3, 4)), tmp_path / "run.nc"
    bare = rc.RandomCluster(rc.Graph(torus.edges, torus.num_vertices), 0.5, 2)
    assert "periods" not in rc.sample(0, bare, chains=2, draws=2, burn_in=0, out=path).attrs
    rc.sample(0, rc.RandomCluster(torus, 0.5, 2), chains=2, draws=3, burn_in=0, out=path)
    assert rc.load(path).periods.tolist() == [3, 4]
