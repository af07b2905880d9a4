import functools
import shutil

import jax
import numpy as np
import pytest
import xarray as xr
from support import STANDARD_ERRORS

import rcjax as rc
from rcjax.ensemble import store

pytestmark = pytest.mark.filterwarnings("error")


def scan(key=0, job=rc.coupling_times, **changes):
    usual = {"graph": rc.graphs.torus, "shape": [4, 6], "p": [0.5, 0.7], "q": 3, "pairs": 64}
    return rc.scan(key, job, **usual | {"engine": "xla"} | changes)


def spy(calls):
    """A job that only records how it was called."""

    def job(key, **arguments):
        calls.append(arguments)
        return xr.Dataset({"value": key % 1000})

    return job


@pytest.mark.slow
def test_each_point_is_the_job_at_its_seed():
    data = scan()
    assert data.times.dims == ("shape", "p", "pair")
    assert (data.times.dtype, data.coalesced.dtype) == (np.int64, bool)
    assert len(np.unique(data.seed)) == 4
    assert data.num_edges.values.tolist() == [[4, 4], [6, 6]]
    assert (data.attrs["kind"], data.attrs["q"], data.attrs["partial"]) == ("scan", 3, 0)
    point = data.sel(shape=6, p=0.7)
    model = rc.RandomCluster(rc.graphs.torus(6), 0.7, 3)
    alone = rc.coupling_times(int(point.seed), model, 64, engine="xla")
    np.testing.assert_array_equal(point.times, alone.times)
    assert (point.mean_time, point.mean_time_low, point.mean_time_high) == alone.mean()[:3]
    assert rc.CouplingTimes(point).summary() == alone.summary()
    assert rc.CouplingTimes(point).mixing_time_bound() == alone.mixing_time_bound()
    assert not np.array_equal(scan(1).times, data.times)


def test_a_larger_grid_keeps_the_points_and_compiles_nothing(caplog):
    small = scan()
    with jax.log_compiles():
        large = scan(p=np.linspace(0.1, 0.9, 5).round(9)[::-1], q=[2.0, 3.0], shape=range(4, 7, 2))
    assert "Compiling" not in caplog.text
    np.testing.assert_array_equal(large.times.sel(q=3, p=small.p), small.times)


def test_a_censored_mean_is_only_a_bound():
    data = scan(max_steps=12)
    assert (data.censored > 0).all()
    assert data.mean_time.isnull().all()
    assert (data.mean_time_low < scan().mean_time).all()
    assert (data.budget == 12).all()


def test_options_that_vary_with_the_graph_still_forbid_a_mixing_bound():
    point = scan(watch=[0, 1]).isel(shape=0, p=0)
    with pytest.raises(ValueError, match="watched"):
        rc.CouplingTimes(point).mixing_time_bound()


@pytest.mark.slow
def test_perfect_samples_are_padded_with_nan():
    options = {"graph": rc.graphs.torus, "p": 1, "q": 2, "samples": 8, "engine": "xla"}
    data = rc.scan(0, rc.perfect_samples, shape=[4, 6], **options)
    assert data.configuration.dtype == np.float32
    np.testing.assert_array_equal(data.configuration.count("edge")[:, 0], data.num_edges)
    assert (data.configuration.mean("edge") == 1).all()


@pytest.mark.slow
def test_samples_gain_their_means():
    options = {"graph": rc.graphs.torus(6), "p": [0.3, 0.6], "q": 1, "engine": "xla"}
    dynamics = ["glauber", "swendsen-wang"]
    data = rc.scan(0, rc.sample, dynamics=dynamics, chains=4, draws=400, burn_in=20, **options)
    assert data.open_edges.dims == ("dynamics", "p", "chain", "draw")
    gap = abs(data.mean_open_edges - 6 * data.p)
    assert (gap < STANDARD_ERRORS * data.mean_open_edges_error).all()


@pytest.mark.slow
def test_dynamics_may_be_functions_of_the_model_or_an_object():
    @rc.pytree
    class Twice:
        inner: rc.SwendsenWang

        def __init__(self, model):
            self.inner = rc.SwendsenWang(model)

        def init(self, configuration):
            return self.inner.init(configuration)

        def step(self, key, state):
            first, second = jax.random.split(key)
            return self.inner.step(second, self.inner.step(first, state))

    ring = rc.graphs.torus(6)
    run = functools.partial(rc.scan, 0, rc.sample, graph=ring, q=2, chains=4, draws=400, burn_in=20)
    data = run(dynamics=[rc.SwendsenWang, Twice, "glauber"], p=[0.3, 0.6])
    assert data.dynamics.values.tolist() == ["SwendsenWang", "Twice", "glauber"]
    exact = [rc.exact.edge_marginals(rc.RandomCluster(ring, p, 2)).sum() for p in (0.3, 0.6)]
    gap = abs(data.mean_open_edges - np.array(exact))
    assert (gap < STANDARD_ERRORS * data.mean_open_edges_error).all()

    fixed = rc.SwendsenWang(rc.RandomCluster(ring, 0.3, 2))
    np.testing.assert_array_equal(run(dynamics=fixed, p=[0.3]).open_edges[0], data.open_edges[0, 0])
    with pytest.raises(ValueError, match="another p"):
        run(dynamics=fixed, p=[0.3, 0.6])
    with pytest.raises(ValueError, match="its own name"):
        run(dynamics=[lambda model: Twice(model), lambda model: fixed], p=0.3)


def test_variables_that_only_some_points_have_are_kept():
    def job(key, q):
        return xr.Dataset({"counts": ("colour", np.arange(q))} if q > 1 else {})

    counts = rc.scan(0, job, q=[1, 2, 3]).counts
    np.testing.assert_array_equal(counts, [[np.nan] * 3, [0, 1, np.nan], [0, 1, 2]])


def test_arguments_go_where_they_are_named():
    calls = []
    graphs = {"graph": rc.graphs.random_regular, "degree": 3, "n": [10, 12]}
    rc.scan(0, spy(calls), **graphs, model=rc.Potts, beta=[1, 2], q=3, fresh_graph=True, watch=[1])
    assert [call["model"].graph.num_vertices for call in calls] == [10, 10, 12, 12]
    assert calls[0]["model"].graph is calls[1]["model"].graph
    assert calls[1]["model"].p == pytest.approx(1 - np.exp(-2))
    assert calls[0].keys() == {"model", "fresh_graph", "watch"}
    assert [call["fresh_graph"](jax.random.key(1)).num_edges for call in calls] == [15, 15, 18, 18]

    data = rc.scan(0, spy(calls), graph=rc.graphs.torus, shape=[(2, 3), (4, 4)], p=0.5, q=2)
    assert data["shape"].values.tolist() == ["2x3", "4x4"]
    rc.scan(0, spy(calls), n=[10], lam=2.5, q=3)
    assert calls[-1] == {"n": 10, "lam": 2.5, "q": 3}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"p": [0.5, 1.5]}, "p must lie"),
        ({"p": []}, "at least one"),
        ({"p": [0.5, 0.5]}, "repeats"),
        ({"p": [0.5, 0.5 + 1e-15]}, "twelve digits"),
        ({"p": 0.5, "shape": 4}, "needs an axis"),
        ({"fresh_graph": True}, "takes a key"),
    ],
)
def test_bad_grids_are_refused_before_any_work(changes, message):
    calls = []
    with pytest.raises(ValueError, match=message):
        scan(job=spy(calls), **changes)
    assert not calls


@pytest.mark.slow
def test_a_saved_scan_extends_and_loses_nothing(tmp_path):
    out = tmp_path / "scan.nc"
    saved = functools.partial(scan, shape=6, out=out)
    xr.testing.assert_identical(saved(p=[0.5]), store.read(out)[0])
    xr.testing.assert_identical(saved(), scan(shape=6))
    before = out.read_bytes()
    for changes, message in [
        ({"key": 1}, "another key"),
        ({"q": 2}, "points that this grid lacks"),
        ({"p": [0.5]}, "points that this grid lacks"),
        ({"p": [0.1, 0.5, 0.7], "scan": "systematic"}, "another scan"),
        ({"pairs": 32}, "larger run"),
    ]:
        with pytest.raises(ValueError, match=message):
            saved(**changes)
    assert len(list(tmp_path.glob("scan.nc.points/*.nc"))) == 2
    shutil.rmtree(tmp_path / "scan.nc.points")
    with pytest.raises(ValueError, match="checkpoints are missing"):
        saved(scan="systematic")
    assert out.read_bytes() == before


def test_an_interrupted_scan_keeps_its_points_and_resumes(tmp_path):
    def stopping(key, model, **options):
        if model.p == 0.7:
            raise KeyboardInterrupt
        return rc.coupling_times(key, model, **options)

    out = tmp_path / "scan.nc"
    with pytest.raises(rc.Interrupted, match="1 of 2 points") as stopped:
        scan(job=stopping, shape=6, out=out)
    partial, whole = stopped.value.partial, scan(shape=6)
    assert partial is rc.last_partial()
    xr.testing.assert_identical(store.read(out)[0], partial)
    assert (partial.attrs["partial"], partial.done.values.tolist()) == (1, [True, False])
    assert partial.mean_time[1].isnull()
    assert repr(rc.CouplingTimes(partial.isel(p=0))) == repr(rc.CouplingTimes(whole.isel(p=0)))
    xr.testing.assert_identical(scan(shape=6, out=out), whole)


def test_words_in_a_figure_stay_text(tmp_path):
    words = [r"a $\no{$ b", "$x^$ 5% {0}"]
    means = {f"mean_time{part}": (("a", "b"), np.ones((2, 2))) for part in ("", "_low", "_high")}
    data = xr.Dataset(means, {"a": words, "b": words, "done": (("a", "b"), np.ones((2, 2), bool))})
    figure = rc.plot.scan(data, title=" ".join(words))
    figure.savefig(tmp_path / "scan.png")
    assert figure.get_suptitle() == " ".join(words)
