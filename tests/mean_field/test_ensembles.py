"""Samples, escape times and meeting times on the complete graph, and the chains' starts."""

import jax
import numpy as np
import pytest
import xarray as xr
from support import assert_mean, reference

from rcjax import load, mean_field
from rcjax.dynamics.registry import ON_COMPLETE_GRAPH as DYNAMICS

CASES = reference("mean_field")["cases"]
FK = [case for case in CASES if case["kind"] == "fk" and case["n"] == 30]


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_samples_have_the_reference_means(dynamics):
    allowed = {"glauber": lambda q: True, "chayes-machta": lambda q: q >= 1}
    for case in FK:
        if allowed.get(dynamics, lambda q: q % 1 == 0)(case["q"]):
            draws = mean_field.sample(1, 30, case["lam"], case["q"], dynamics, 64, 40)
            assert_mean(draws.clusters.mean("draw"), case["mean_clusters"])
            assert ("open_edges" in draws) == (dynamics != "chayes-machta")
            if "open_edges" in draws:
                assert_mean(draws.open_edges.mean("draw"), case["mean_open_edges"])
    assert list(draws.start[:2]) == ["disordered", "ordered"]
    if "counts" in draws:
        assert (draws.counts.sum("colour") == 30).all()
        assert (draws.counts.max("colour") == draws.largest_class).all()


@pytest.mark.slow
def test_hitting_times_match_the_reference():
    for case in CASES:
        if case["kind"] == "sw" and case["n"] == 24 and case["q"] == 3:
            result = mean_field.escape_times(
                2, 24, case["lam"], 3, chains=2000, start=case["start"], target=case["k"]
            )
            assert result.escaped.all()
            assert_mean(result.times, case["mean_hitting_time"])


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_escapes_are_censored_and_resume_to_the_same_times(dynamics, tmp_path):
    def run(chains, **options):
        return mean_field.escape_times(3, 30, 2.8, 3, dynamics, chains, "ordered", **options)

    whole = run(16)
    assert whole.escaped.all()
    assert "ordered phase's fixed point" in whole.summary()
    short = run(8, max_steps=5, out=tmp_path / "run.nc")
    np.testing.assert_array_equal(short.times, np.minimum(whole.times[:8], 5))
    np.testing.assert_array_equal(short.escaped, whole.times[:8] <= 5)
    assert short.censored
    np.testing.assert_array_equal(run(16, out=tmp_path / "run.nc", batch=8).times, whole.times)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "fixed", "changes"),
    [
        (
            mean_field.sample,
            {"dynamics": "chayes-machta", "chains": 2, "draws": 3, "burn_in": 2},
            {"active": 2, "cutoff": 3, "burn_in": 1, "start": "ordered"},
        ),
        (
            mean_field.escape_times,
            {"dynamics": "chayes-machta", "chains": 2, "max_steps": 5},
            {"active": 2, "target": 29, "start": "ordered"},
        ),
        (mean_field.meeting_times, {"pairs": 2}, {"start": ("disordered", "ordered")}),
    ],
)
def test_a_saved_run_loads_and_refuses_other_parameters(function, fixed, changes, tmp_path):
    path = tmp_path / "run.nc"
    arguments = {"key": 0, "n": 30, "lam": 2.8, "q": 3, "out": path} | fixed
    result = function(**arguments)
    others = {"key": 1, "n": 31, "lam": 2.81, "q": 3.01, "dynamics": "potts-glauber"}
    if function is mean_field.meeting_times:
        others["q"] = 4
    for name, value in (others | changes).items():
        with pytest.raises(ValueError, match=r"run\.nc"):
            function(**arguments | {name: value})
    loaded = load(path)
    assert type(loaded) is type(result)
    xr.testing.assert_identical(*(getattr(x, "dataset", x) for x in (loaded, result)))


@pytest.mark.slow
def test_a_saved_sample_is_extended_and_guards_its_start(tmp_path):
    def run(draws, start=((0, 1), (5, 2)), **options):
        return mean_field.sample(4, 30, 2.8, 3, "glauber", 3, draws, 0, start=start, **options)

    run(5, out=tmp_path / "run.nc")
    xr.testing.assert_equal(run(7, out=tmp_path / "run.nc"), run(7))
    with pytest.raises(ValueError, match="first_state"):
        run(7, start=[(0, 1)], out=tmp_path / "run.nc")


@pytest.mark.slow
def test_pairs_meet_outside_the_window_and_not_across_a_barrier():
    for lam in 3.0, 14.0:
        assert mean_field.meeting_times(5, 2000, lam, 10, pairs=8, max_steps=200).coalesced.all()

    def potts(lam):
        starts = "ordered", "ordered"
        return mean_field.meeting_times(5, 200, lam, 3, "potts-glauber", 8, starts, 200)

    assert potts(1.5).coalesced.all()
    assert not potts(4.0).coalesced.any()
    assert "only the distance between these two starts" in potts(4.0).summary()


@pytest.mark.slow
def test_pairs_that_have_met_stay_together():
    for couple in mean_field.SwendsenWangCoupling, mean_field.PottsGlauberCoupling:
        coupling = couple(24, 2.8, 3)
        pair = coupling.init([12, 9, 3], [12, 9, 3])
        for seed in range(50):
            pair = coupling.step(seed, pair)
            assert coupling.met(pair)


@pytest.mark.slow
@pytest.mark.parametrize(("lam", "q"), [(3.2, 3), (2.0, 3), (1.5, 0.5)])
def test_the_ordered_graph_is_simple_and_has_the_fixed_points_giant(lam, q):
    n, chain = 3000, mean_field.Glauber(3000, lam, q)
    state, giant = chain.init("ordered"), mean_field.phase_giant(n, lam, q, "ordered")
    assert chain.largest(state) == giant
    chain.init(state.edges[: state.open_edges])  # would refuse a loop or a repeat
    if giant < n:
        after = chain.step(0, state)
        assert abs(chain.largest(after) - giant) < 5 * n**0.5
        assert abs(after.open_edges - state.open_edges) < 5 * (lam * n) ** 0.5
        assert after.events < 2 * lam * n / min(q, 1)
        assert after.steps == n * (n - 1) // 2


def test_a_thousand_colours_keep_every_vertex():
    for dynamics in mean_field.SwendsenWang, mean_field.PottsGlauber:
        chain = dynamics(5000, 1.0, 1000)
        counts = chain.step(0, chain.init())
        assert counts.sum() == 5000
        assert counts.min() >= 0
        assert_mean(counts[256:], 5)


@pytest.mark.slow
def test_parameters_may_be_traced():
    def first_step(lam, q):
        chain = mean_field.ChayesMachta(30, lam, q)
        return chain.step(0, chain.init())

    mapped = jax.vmap(first_step)(np.array([1.0, 4.0]), np.array([1.5, 2.0]))
    np.testing.assert_array_equal(mapped[1], first_step(4.0, 2.0))
    ordered = jax.jit(lambda: mean_field.SwendsenWang(30, 2.8, 3).init("ordered"))()
    np.testing.assert_array_equal(ordered, mean_field.phase_counts(30, 2.8, 3, "ordered"))


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", [mean_field.SwendsenWang, mean_field.ChayesMachta])
def test_a_step_takes_a_few_words_per_vertex(dynamics):
    chain = dynamics(10**6, 2.9, 100)
    compiled = dynamics.step_and_observe.lower(chain, 0, chain.init()).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 40 * 10**6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mean_field.escape_times(0, 60, 2.5, 3, start="ordered"), "no ordered phase"),
        (lambda: mean_field.escape_times(0, 60, 3.5, 3), "no disordered phase"),
        (lambda: mean_field.escape_times(0, 60, 2.8, 3, start=[20, 20, 20]), "pass target"),
        (lambda: mean_field.escape_times(0, 60, 2.8, 3, target=20), "already"),
        (lambda: mean_field.escape_times(0, 60, 2.8, 3, target=61), "at most 60"),
        (lambda: mean_field.sample(0, 60, 2.8, 2.5, "swendsen-wang"), "needs a whole q"),
        (lambda: mean_field.meeting_times(0, 60, 2.8, 3, start=None), "two starts"),
        (lambda: mean_field.sample(0, 60, 61, 3), "lam must lie"),
        (lambda: mean_field.sample(0, 60, 2.8, 3, "wolff"), "dynamics must be"),
        (lambda: mean_field.sample(0, 60, 2.8, 3, active=2), "applies only"),
        (lambda: mean_field.sample(0, 60, 2.8, 3, start=[20, 20, 21]), "add up to"),
        (lambda: mean_field.sample(0, 60, 2.8, 3, start=[30, 30]), "each of 3 colours"),
        (lambda: mean_field.sample(0, 60, 2.8, 3, "glauber", start=[(0, 1), (1, 0)]), "twice"),
        (lambda: mean_field.ChayesMachta(60, 2.8, 2.5, active=3), "at most 2"),
        (lambda: mean_field.ChayesMachta(60, 2.8, 0.5), "q must lie"),
        (lambda: mean_field.SwendsenWang(60, [2.8, 2.9], 3), "one number"),
        (lambda: mean_field.meeting_times(0, 60, 2.8, 3, start=["ordered"] * 2), "same sorted"),
        (lambda: mean_field.meeting_times(0, 60, 2.8, 3, "glauber"), "dynamics must be"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", ["swendsen-wang", "potts-glauber"])
@pytest.mark.parametrize(("n", "gap"), [(30, 0), (30, 1e-12), (49, 0)])
def test_every_edge_within_a_colour_is_open_at_p_1(dynamics, n, gap):
    run = mean_field.sample(0, n, n - gap, 2, dynamics, chains=2, draws=5, start="ordered")
    assert (run.open_edges == n * (n - 1) // 2).all()


@pytest.mark.slow
def test_meetings_start_from_one_colour_on_both_sides_of_a_threshold():
    below, above = (mean_field.meeting_times(0, 1000, lam, 2, pairs=400) for lam in (2, 2.001))
    assert_mean(below.times - above.times, 0)
    assert "one-colour (1000, 0) and disordered (500, 500)" in " ".join(above.summary().split())


@pytest.mark.slow
def test_the_engine_is_chosen_as_elsewhere():
    compiled, plain = (
        mean_field.sample(0, 30, 2.8, 2.5, draws=5, engine=engine) for engine in ("auto", "xla")
    )
    assert (compiled.engine, plain.engine) == ("compiled", "xla")
    assert (plain.dynamics, plain.active) == ("chayes-machta", 2)
    xr.testing.assert_equal(compiled, plain)
    for dynamics in "glauber", "potts-glauber":
        with pytest.raises(ValueError, match="no form in plain XLA"):
            mean_field.escape_times(0, 30, 2.8, 3, dynamics, engine="xla")
