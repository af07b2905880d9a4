"""The density of states against exact values, and its errors by how often they cover them."""

import itertools
import json
import math
import sys

import jax
import numpy as np
import pytest
import xarray as xr
from density import complete_graph
from scipy import special, stats
from support import P_VALUE, STANDARD_ERRORS, random_multigraph, reference

import rcjax as rc
from rcjax import cli
from rcjax.calls import windows
from rcjax.dynamics.edge_window import EdgeWindow
from rcjax.ensemble import driver

N, Q = 24, 10
LAM = float(rc.mean_field.lambda_c(Q))
P_C = LAM / N
COMPLETE, TORUS = rc.graphs.complete(N), rc.graphs.torus((8, 8))
ISING = [case for case in reference("torus_ising")["cases"] if case["L"] == 8]
OWN = {"first_edges": lambda snapshot: snapshot.configuration[:2]}


def assert_near(estimate, exact, precision=math.inf):
    assert estimate.reason is None
    assert abs(estimate.value - exact) <= STANDARD_ERRORS * estimate.standard_error
    assert estimate.standard_error < precision


def on_complete(seed=0, draws=2000, **options):
    return rc.density_of_states(seed, COMPLETE, Q, 8, draws, **{"observables": OWN} | options)


def on_torus(seed=0, q=2, chains=8, draws=300, **options):
    return rc.density_of_states(seed, TORUS, q, chains, draws, **{"batch": 16} | options)


@pytest.fixture(scope="module")
def complete():
    return on_complete()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_any_multigraph_boundary_and_real_q_against_enumeration(seed):
    rng = np.random.default_rng(seed)
    graph = rc.Graph(random_multigraph(rng, 9, 14).edges, 9, rng.permutation(9)[:4].reshape(2, 2))
    q = [1, 1.4, 2, 4.5, 7, 30][seed]
    draws = 3000 if q < 10 else 12_000  # a large q mixes slowly
    density = rc.density_of_states(seed, graph, q, draws=draws, observables=OWN)
    counts = np.bitwise_count(np.arange(2**14))
    for p in 0, 0.2, 0.7, 0.97, 1:
        model = rc.RandomCluster(graph, p, q)
        assert_near(density.log_partition(p), rc.exact.log_partition(model), 0.05)
        marginals = rc.exact.edge_marginals(model)
        assert_near(density.mean("open_edges", p), marginals.sum(), 0.1)
        assert_near(density.mean("first_edges[1]", p), marginals[1], 0.02)
        law, exact = density.law(p), np.bincount(counts, rc.exact.law(model))
        gaps = law.log_probability[exact > 0] - np.log(exact[exact > 0])
        assert (np.abs(gaps) <= STANDARD_ERRORS * law.error[exact > 0] + 1e-9).all()
    assert "boundary_connected" in density.names


@pytest.mark.slow
def test_complete_graph_through_its_first_order_transition(complete):
    exact = rc.mean_field
    for lam in 1, LAM, 8, 20:  # the last lies past the windows, where the graph is connected
        assert_near(complete.log_partition(lam / N), exact.log_partition(N, lam, Q), 0.1)
        assert_near(complete.mean("open_edges", lam / N), exact.mean_open_edges(N, lam, Q))
        assert_near(complete.mean("clusters", lam / N), exact.mean_clusters(N, lam, Q))
    assert_near(complete.mean("first_edges[0]", P_C), exact.mean_open_edges(N, LAM, Q) / 276)
    assert complete.mean("first_edges[0]", 0.9).reason.startswith("not covered")
    found = complete.log_density()
    assert found.open_edges[-1] < COMPLETE.num_edges * 2 / 3
    gaps = found.log_density - np.log(complete_graph.density(N, Q))[found.open_edges]
    assert (abs(gaps) <= STANDARD_ERRORS * found.log_density_error + 1e-9).all()


def test_phases_of_the_complete_graph(complete):
    law, exact = complete.law(P_C), complete_graph.log_law(N, Q, P_C)
    valley = complete_graph.valley(N, Q, P_C)
    assert law.valley == pytest.approx(valley, abs=3)
    assert law.peaks == pytest.approx((exact[:valley].argmax(), exact.argmax()), abs=2)
    assert_near(complete.weight(P_C, "disordered"), np.exp(exact[:valley]).sum(), 0.01)
    assert_near(complete.barrier(P_C, "ordered"), exact.max() - exact[valley], 0.15)
    assert complete.barrier(P_C) == complete.barrier(P_C, "disordered")
    within = special.softmax(exact[valley:]) @ np.arange(valley, len(exact))
    assert_near(complete.mean("open_edges", P_C, phase="ordered"), within, 0.5)
    assert_near(complete.coexistence(), complete_graph.coexistence(N, Q, P_C), 0.001)
    assert complete.weight(complete.coexistence(Q).value).value == pytest.approx(Q / (Q + 1))
    for one_phase in complete.weight(0.02), complete.barrier(0.02), complete.coexistence(1e30):
        assert one_phase.reason.startswith("one phase")
    assert complete.law(0.02).valley is None


@pytest.mark.slow
@pytest.mark.parametrize("p", [None, (0.3, 0.62), (0.95, 0.55)])
def test_ising_torus(p):
    density = on_torus(draws=3000, p=p)
    for case in ISING:
        assert_near(density.log_partition(case["p"]), case["log_Z"], 0.03)
        assert_near(density.mean("open_edges", case["p"]), 128 * case["edge_density"], 0.3)
    assert density.coexistence().reason.startswith("one phase")


@pytest.mark.slow
def test_range_of_p_leaves_windows_out_and_refuses_other_p():
    high = on_torus(q=10, draws=1000, p=[0.97, 0.99])
    assert high.log_density().open_edges[0] > 40
    assert_near(high.log_partition(0.98), math.log(10) + 64 * 9 * 0.02**4, 0.01)
    assert high.log_partition(0.5).reason.startswith("not covered")
    assert high.law(0.5).reason.startswith("not covered")
    assert windows.counts_to_cover(TORUS, 2, (0.1, 0.1)) == (0, 48)


def test_dense_graph_with_a_bottleneck_is_covered_whole():
    cliques = [*itertools.combinations(range(30), 2), *itertools.combinations(range(30, 60), 2)]
    assert windows.counts_to_cover(rc.Graph(cliques, 60), 3, None)[1] < len(cliques) / 2
    assert windows.counts_to_cover(rc.Graph([*cliques, (0, 30)], 60), 3, None) == (0, 871)


@pytest.mark.slow
def test_intervals_cover_exact_values():
    exact = {
        ("log_partition", P_C): rc.mean_field.log_partition(N, LAM, Q),
        ("mean", "open_edges", P_C): rc.mean_field.mean_open_edges(N, LAM, Q),
        ("mean", "clusters", P_C): rc.mean_field.mean_clusters(N, LAM, Q),
        ("weight", P_C): complete_graph.ordered_weight(N, Q, P_C),
        ("barrier", P_C, "disordered"): complete_graph.disordered_barrier(N, Q, P_C),
        ("coexistence",): complete_graph.coexistence(N, Q, P_C),
    }
    runs = [on_complete(seed, 300, burn_in=100) for seed in range(40)]
    for (method, *arguments), value in exact.items():
        estimates = [getattr(run, method)(*arguments) for run in runs]
        given = [estimate for estimate in estimates if not estimate.reason]
        assert len(given) >= 30, method
        misses = sum(not estimate.low <= value <= estimate.high for estimate in given)
        assert stats.binom.sf(misses - 1, len(given), 0.05) > 100 * P_VALUE, method
        scores = [(estimate.value - value) / estimate.standard_error for estimate in given]
        assert 0.55 < np.sqrt(np.mean(np.square(scores))) < 1.3, method


@pytest.mark.slow
def test_wrong_kernel_fails(monkeypatch):
    """Colouring with one colour too many samples another q, which the known ends of Ω expose."""
    built = EdgeWindow.advance

    def advance(self, seed, state, due):
        return built(rc._pytree.replace(self, q=self.q + 1, active=self.q + 1), seed, state, due)

    monkeypatch.setattr(EdgeWindow, "advance", advance)
    density = rc.density_of_states(0, rc.graphs.torus((8, 7)), 2, draws=1000)
    assert "where it is known" in density.log_partition(0.5).reason


def shifted(density, where, amount):
    """The run as if open chains had seen more edges between clusters, in units of their scatter."""
    data = density.dataset
    sums = data[["between_clusters", "visits"]].groupby(data.window).sum()
    means = (sums.between_clusters / sums.visits).sel(window=data.window).drop_vars("window")
    visits = data.visits.sum("place")
    deviations = (data.between_clusters - data.visits * means).sum("place") / visits
    scatter = deviations.groupby(data.window).std().values[data.window]
    extra = data.visits * (amount * scatter * (where & data.from_open))
    return rc.DensityOfStates(data.assign(between_clusters=data.between_clusters + extra))


def test_starts_that_disagree_give_no_estimate():
    density = on_torus(chains=16, draws=1000)
    one_window = shifted(density, density.dataset.window == 6, 8)
    assert "57 to 72 open edges remember their starts" in one_window.reason
    assert "across the windows" in shifted(density, True, 1.2).reason
    for withheld in one_window.log_partition(0.5), one_window.coexistence(), one_window.law(0.5):
        assert withheld.reason.startswith("chains disagree")
    assert np.isnan(one_window.log_density().log_density).all()
    assert "no estimate (chains disagree" in one_window.summary()
    assert one_window.plot().axes[0].texts


def test_chains_that_have_not_left_their_starts_give_no_estimate():
    assert on_torus(q=500, burn_in=0).reason.startswith(("too short", "chains disagree"))
    assert on_torus(draws=1).reason.startswith("too short")


@pytest.mark.slow
def test_saved_run_extends_to_the_bits_of_a_fresh_one_in_the_same_memory(tmp_path):
    out = tmp_path / "run.nc"
    short = on_torus(draws=203, out=out)
    assert rc.load(out).to_dict(0.5) == short.to_dict(0.5)
    longer, fresh = on_torus(chains=10, draws=901, out=out), on_torus(chains=10, draws=901)
    xr.testing.assert_equal(longer.dataset, fresh.dataset)
    assert on_torus(draws=2000).dataset.nbytes == short.dataset.nbytes
    with pytest.raises(ValueError, match="another q"):
        on_torus(q=3, chains=10, draws=901, out=out)


def test_interrupted_run_resumes(tmp_path, monkeypatch, ctrl_c):
    out, advance = tmp_path / "run.nc", driver.Worker.advance
    with monkeypatch.context() as patch:
        patch.setattr(driver.Worker, "advance", lambda self: (advance(self), ctrl_c()))
        with pytest.raises(rc.Interrupted):
            on_torus(out=out)
    assert rc.load(out).log_partition(0.5).reason.startswith("unfinished")
    xr.testing.assert_equal(on_torus(out=out).dataset, on_torus().dataset)


def test_merged_runs_pool_their_chains(tmp_path):
    first = on_torus(1, out=tmp_path / "first.nc")
    others = [on_torus(seed, draws=400) for seed in range(2, 5)]
    merged = rc.merge([tmp_path / "first.nc", *others], out=tmp_path / "all.nc")
    p, log_z = ISING[1]["p"], ISING[1]["log_Z"]
    assert_near(merged.log_partition(p), log_z, 0.7 * first.log_partition(p).standard_error)
    assert rc.load(tmp_path / "all.nc").to_dict(p) == merged.to_dict(p)
    assert merged.to_dict()["chains"] == 32
    with pytest.warns(UserWarning, match="more than once"):
        assert rc.merge([first, first]).to_dict(p) == first.to_dict(p)
    with pytest.raises(ValueError, match="differ in q"):
        rc.merge([first, on_torus(q=3)])


def test_tables_and_figure(complete):
    data = complete.along([0.02, P_C])
    assert data.mean_clusters_high[1] == complete.mean("clusters", P_C).high
    assert np.isnan(data.weight_ordered.values).tolist() == [True, False]
    (point,) = json.loads(json.dumps(complete.to_dict(), allow_nan=False))["points"]
    assert point["weight_ordered"]["value"] == pytest.approx(0.5, abs=0.02)
    assert "barrier_ordered" in repr(complete)
    figure = complete.plot(title="$5 or $6")
    assert len(figure.axes) == 6
    assert figure.get_suptitle() == "$5 or $6"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda _: on_torus(q=0.5), ValueError, r"q must lie in \[1"),
        (lambda _: on_torus(chains=5), ValueError, "must be even"),
        (lambda _: on_torus(chains=2), ValueError, "at least 4"),
        (lambda _: on_torus(p=(0.5, 2)), ValueError, "p must lie"),
        (lambda _: on_torus(p=[]), ValueError, "p is empty"),
        (lambda _: on_torus(observables={"clusters": len}), ValueError, "cannot be named"),
        (lambda _: rc.density_of_states(0, rc.Potts(TORUS, 1, 2), 2), TypeError, "model.graph"),
        (lambda _: jax.jit(lambda q: on_torus(q=q))(2.0), TypeError, "from the host"),
        (lambda run: run.mean("energy", 0.5), ValueError, "'open_edges', 'clusters'"),
        (lambda run: run.log_partition([0.1, 0.2]), ValueError, "along takes several"),
        (lambda run: run.barrier(0.02, "hot"), ValueError, "phase must be one of"),
        (lambda run: run.coexistence(0), ValueError, "ratio must lie"),
    ],
)
def test_bad_arguments(complete, call, error, message):
    with pytest.raises(error, match=message):
        call(complete)


def test_summarize_and_exact_point_here():
    frozen = np.repeat([[0.0], [1.0]], 50, axis=1)
    assert "rc.density_of_states" in rc.summarize(frozen)["x"].reason
    with pytest.raises(ValueError, match=r"rc\.density_of_states"):
        rc.exact.log_partition(rc.RandomCluster(TORUS, 0.5, 2))


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["rcjax", "density", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code or 0, *capsys.readouterr()

    monkeypatch.setattr(cli, "_keep_compiled_code", lambda: None)
    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.slow
def test_command_reports_saves_and_draws(command, tmp_path):
    np.savetxt("torus.txt", TORUS.edges, "%d")
    line = "file torus.txt -q 2 -p 0.55,0.62 --draws 500 --out run.nc"
    status, printed, _ = command(f"{line} --json --csv table.csv --plot run.png")
    assert status == 0
    for point, case in zip(json.loads(printed)["points"], ISING[::2], strict=True):
        found = point["log_partition"]
        assert abs(found["value"] - case["log_Z"]) < STANDARD_ERRORS * found["standard_error"]
    assert (tmp_path / "table.csv").read_text().startswith("p,log_partition,")
    assert (tmp_path / "run.png").stat().st_size
    assert rc.load("run.nc").summary([0.55, 0.62]) in command(line)[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("torus --side 8 -q 2 --only", "--only needs -p"),
        ("torus --side 8 -q 2 -p 0.5 --beta 1", "not both"),
        ("torus --side 8 -q 2 -p 1.5", "p must lie"),
        ("file graph.txt -q 2 --weighted", "--weighted does not apply"),
        ("file graph.txt -q 2 -p 0.5 --csv graph.txt", "would overwrite"),
    ],
)
def test_command_refuses(command, line, message):
    status, _, complaint = command(line)
    assert status == 1
    assert message in complaint


def test_command_takes_every_graph_that_sample_takes():
    groups = {group.name: group.typer_instance for group in cli.app.registered_groups}
    density, sample = (
        [c.name for c in groups[k].registered_commands] for k in ("density", "sample")
    )
    assert density == sample
