"""A user's own dynamics and conditions, in `rc.sample`, `rc.scan` and `rc.first_passage`."""

import subprocess
import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from support import P_VALUE, assert_mean, chi_square

import rcjax as rc
from rcjax.ensemble import store

GRAPH = rc.Graph([(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)], 4)
MODEL = rc.RandomCluster(GRAPH, 0.6, 2)
FREE = rc.RandomCluster(GRAPH, 0.3, 1)
SMALL = {"chains": 2, "draws": 6, "burn_in": 2}


class State(NamedTuple):
    configuration: jax.Array
    steps: int


class Plain:
    """Independent percolation, in a class that is no pytree."""

    def __init__(self, model):
        self.p = float(model.p)

    def init(self, configuration):
        return State(configuration, 0)

    def step(self, key, state):
        return State(jax.random.bernoulli(key, self.p, (5,)), state.steps + 1)

    def observe(self, state):
        return {"clock": state.steps, "first_two": state.configuration[:2]}


@rc.pytree
class Mixed:
    cluster: rc.SwendsenWang
    local: rc.Glauber
    sweeps: int = rc.static(default=1)

    def init(self, configuration):
        return State(configuration, 0)

    def step(self, key, state):
        keys = jax.random.split(key, self.sweeps + 1)
        is_open = self.cluster.step(keys[0], self.cluster.init(state.configuration)).configuration
        for key in keys[1:]:
            is_open = self.local.step(key, self.local.init(is_open)).configuration
        return State(is_open, state.steps + 1)


def mixed(model, sweeps=1):
    return Mixed(rc.SwendsenWang(model), rc.Glauber(model), sweeps)


def all_open(state):
    return state.configuration.all()


def first_array(state):
    return jax.tree.leaves(state)[0]


def compilations(call):
    events = []

    def listen(event, duration, **_):
        events.append(event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        call()
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    return sum(events)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "dynamics"),
    [(FREE, Plain), (MODEL, mixed), (MODEL, rc.Glauber(MODEL, scan="systematic", updates=2))],
)
def test_objects_sample_the_exact_law(model, dynamics):
    run = rc.sample(0, model, dynamics, 3000, 1, 40, configurations=True)
    codes = run.configuration.values[:, 0] @ (1 << np.arange(5))
    assert chi_square(codes, rc.exact.law(model)) > P_VALUE
    assert "magnetisation" not in run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cls"), [("swendsen-wang", rc.SwendsenWang), ("potts-glauber", rc.PottsGlauber)]
)
def test_a_name_a_class_an_object_and_an_unchanged_subclass_agree(name, cls):
    class Unchanged(cls):
        pass

    by_name = rc.sample(0, MODEL, name, **SMALL)
    for same in (cls, cls(MODEL), lambda model: cls(model)):
        xr.testing.assert_identical(rc.sample(0, MODEL, same, **SMALL), by_name)
    own = rc.sample(0, MODEL, Unchanged, **SMALL)
    xr.testing.assert_equal(own, by_name)
    assert "magnetisation" in own
    assert own.attrs["dynamics"] == "Unchanged"


@pytest.mark.slow
def test_a_subclass_with_its_own_step_is_labelled_and_saved_afresh(tmp_path):
    class Emptying(rc.SwendsenWang):
        def __init__(self, model):
            super().__init__(model)
            self.model, self.shift = model, 1

        def step(self, key, state):
            colours = (state.colours + self.shift) % 2
            moved = super().step(key, state)
            return moved._replace(configuration=jnp.zeros(5, bool), colours=colours)

    options = {"chains": 2, "burn_in": 0, "configurations": True, "out": tmp_path / "run.nc"}
    rc.sample(0, MODEL, Emptying, draws=3, **options)
    run = rc.sample(0, MODEL, Emptying, draws=6, **options)
    assert (run.clusters == 4).all()
    assert run.colours[0, :, 0].values.tolist() == [1, 0] * 3


@pytest.mark.slow
def test_own_values_are_recorded_and_scanned():
    run = rc.sample(0, FREE, Plain(FREE), configurations=True, **SMALL)
    assert (run.attrs["dynamics"], run.attrs["unit"]) == ("Plain", "steps")
    np.testing.assert_array_equal(run.clock[0], np.arange(3, 9))
    np.testing.assert_array_equal(run.first_two, run.configuration[..., :2])
    grid = rc.scan(0, rc.sample, graph=GRAPH, p=[0.2, 0.7], q=1, dynamics=Plain, draws=200)
    for p in grid.p.values:
        assert_mean(grid.open_edges.sel(p=p).values.ravel(), 5 * p)


@pytest.mark.slow
def test_new_values_in_a_pytree_compile_nothing():
    rc.sample(0, MODEL, mixed, **SMALL)
    assert not compilations(lambda: rc.sample(0, rc.RandomCluster(GRAPH, 0.2, 3), mixed, **SMALL))


@pytest.mark.slow
def test_a_pytree_may_hold_python_numbers(tmp_path):
    @rc.pytree
    class Coins(Plain):
        p: float

    run = rc.sample(0, FREE, Coins(1.0), out=tmp_path / "run.nc", **SMALL)
    assert (run.open_edges == 5).all()
    with pytest.raises(ValueError, match="another dynamics"):
        rc.sample(0, FREE, Coins(0.5), out=tmp_path / "run.nc", **SMALL)
    start = State(np.zeros(5, bool), 0)
    assert (rc.first_passage(0, Coins(1.0), start, all_open, 2).times == 1).all()


@pytest.mark.slow
def test_after_an_upgrade_a_function_is_known_by_what_it_repeats(tmp_path):
    out, longer = tmp_path / "run.nc", SMALL | {"draws": 9}
    rc.sample(0, FREE, Plain, out=out, **SMALL)
    result, checkpoint = store.read(out)
    store.write(out, result.assign_attrs(jax_version="0.1", dynamics_digest="0" * 64), checkpoint)
    other = Plain(FREE)
    other.p = 0.9
    with pytest.raises(ValueError, match="does not repeat"):
        rc.sample(0, FREE, other, out=out, **longer)
    xr.testing.assert_equal(
        rc.sample(0, FREE, Plain, out=out, **longer), rc.sample(0, FREE, Plain, **longer)
    )


@pytest.mark.slow
def test_a_changed_object_is_run_as_it_is_now_and_refused_by_a_saved_run(tmp_path):
    out, dynamics = tmp_path / "run.nc", Plain(FREE)
    rc.sample(0, FREE, dynamics, out=out, **SMALL)
    longer = SMALL | {"draws": 9}
    xr.testing.assert_equal(
        rc.sample(0, FREE, Plain, out=out, **longer), rc.sample(0, FREE, Plain, **longer)
    )
    dynamics.p = 1.0
    assert (rc.sample(0, FREE, dynamics, **SMALL).open_edges == 5).all()
    for other in (dynamics, "glauber"):
        with pytest.raises(ValueError, match="another dynamics"):
            rc.sample(0, FREE, other, out=out, **longer)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("saved", "other"),
    [
        (mixed(MODEL), mixed(MODEL, sweeps=2)),
        (mixed(MODEL), mixed(rc.RandomCluster(GRAPH, 0.61, 2))),
        (rc.Glauber(MODEL, scan="systematic"), "glauber"),
        (rc.Glauber(MODEL, censor_to=[0]), rc.Glauber(MODEL, censor_to=[1])),
        ("glauber", rc.Glauber(MODEL, updates=2)),
    ],
)
def test_a_saved_run_refuses_other_options(saved, other, tmp_path):
    rc.sample(0, MODEL, saved, out=tmp_path / "run.nc", **SMALL)
    with pytest.raises(ValueError, match="another dynamics"):
        rc.sample(0, MODEL, other, out=tmp_path / "run.nc", **SMALL)


@pytest.mark.slow
def test_another_process_knows_the_same_object():
    code = (
        "import runpy, sys; sys.path[:0] = sys.argv[2:]; own = runpy.run_path(sys.argv[1]); "
        "print(own['rc'].sample(0, own['MODEL'], own['mixed'], 2, 6, 2).dynamics_digest)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, __file__, *sys.path], text=True)
    assert printed.strip() == rc.sample(0, MODEL, mixed, **SMALL).dynamics_digest


@pytest.mark.slow
def test_a_changed_function_on_the_host_is_refused(tmp_path):
    def on_host(factor):
        def value(state):
            shape = jax.ShapeDtypeStruct((), np.int64)
            count = state.configuration.sum()
            return jax.pure_callback(lambda x: factor * x, shape, count, vmap_method="expand_dims")

        return value

    def sample(factor, draws):
        own = {"scaled": on_host(factor)}
        return rc.sample(0, MODEL, "auto", 2, draws, 2, observables=own, out=tmp_path / "a.nc")

    def passage(factor, replicas):
        def arrived(state):
            return on_host(factor)(state) > 3

        first, out = State(np.zeros(5, bool), 0), tmp_path / "b.nc"
        return rc.first_passage(0, Plain(FREE), first, arrived, replicas, out=out)

    for call in sample, passage:
        call(1, 4), call(1, 6)
        with pytest.raises(ValueError, match="has changed"):
            call(2, 8)


@pytest.mark.slow
def test_passage_times_are_geometric():
    dynamics = Plain(rc.RandomCluster(GRAPH, 0.7, 1))
    result = rc.first_passage(0, dynamics, dynamics.init(np.zeros(5, bool)), all_open, 4000)
    assert result.arrived.all()
    assert result.kind == "passage times"
    law = np.r_[0, 0.7**5 * (1 - 0.7**5) ** np.arange(200)]
    assert chi_square(result.times, law) > P_VALUE
    at_once = rc.first_passage(0, dynamics, dynamics.init(np.ones(5, bool)), all_open, 4)
    assert at_once.arrived.all()
    assert not at_once.times.any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dynamics", "arrived"),
    [
        (rc.Glauber(MODEL), all_open),
        (rc.SwendsenWang(MODEL), lambda state: (state.colours == 1).all()),
        (rc.PottsGlauber(MODEL), lambda colours: (colours == 1).all()),
        (rc.Coupling(MODEL, updates=2), lambda pair: pair.coalesced),
        (rc.mean_field.SwendsenWang(12, 2.5, 3), lambda counts: counts.max() > 9),
    ],
)
def test_passages_are_censored_and_go_on(dynamics, arrived, tmp_path):
    def run(replicas, max_steps, first=None, arrived=arrived, out=tmp_path / "run.nc"):
        first = dynamics.init() if first is None else first
        return rc.first_passage(0, dynamics, first, arrived, replicas, max_steps, out=out, batch=8)

    whole, short = run(16, 5000, out=None), run(8, 3)
    assert whole.arrived.all()
    assert short.censored
    np.testing.assert_array_equal(short.times, np.minimum(whole.times[:8], 3))
    np.testing.assert_array_equal(run(16, 5000).times, whole.times)
    with pytest.raises(ValueError, match="another arrived"):
        run(16, 5000, arrived=lambda state: ~arrived(state))
    first = dynamics.init()
    moved = (dynamics.step(seed, first) for seed in range(20))
    other = next(s for s in moved if not np.array_equal(*map(first_array, (s, first))))
    with pytest.raises(ValueError, match="another start"):
        run(16, 5000, first=other)


def changed(**members):
    return type("Changed", (Plain,), members)(FREE)


@pytest.mark.parametrize(
    ("dynamics", "cause"),
    [
        (3, "init and step"),
        (rc.SwendsenWang(MODEL), "another p"),
        (rc.Coupling(FREE), "no field configuration"),
        (changed(step=lambda self, key, state: state.configuration), "shaped like the first"),
        (changed(observe=lambda self, state: {"clusters": 1}), "cannot be named"),
        (changed(labels=lambda self, s: s.configuration), r"labels must have shape \(4,\)"),
    ],
)
def test_what_is_no_dynamics_of_the_model_is_refused(dynamics, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        rc.sample(0, FREE, dynamics)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"dynamics": rc.Glauber}, "object with step"),
        ({"start": "closed"}, r"dynamics\.init\('closed'\)"),
        ({"arrived": lambda state: state.configuration}, "one truth value"),
        ({"arrived": lambda state: bool(state.configuration.all())}, "JAX function"),
        ({"replicas": 0}, "replicas"),
    ],
)
def test_bad_passages_are_refused(changes, cause):
    glauber = rc.Glauber(MODEL)
    arguments = {"dynamics": glauber, "start": glauber.init(), "arrived": all_open}
    with pytest.raises((TypeError, ValueError), match=cause):
        rc.first_passage(0, **arguments | changes)
