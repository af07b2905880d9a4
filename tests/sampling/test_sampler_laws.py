"""Every sampler against exact laws, and wrong kernels against the same tests."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import P_VALUE, STANDARD_ERRORS, assert_mean, chi_square, model_of, reference

import rcjax as rc
from rcjax._pytree import replace
from rcjax.engines.engine import Engine
from rcjax.engines.spins import recolour

CASES = reference("small_graphs")["cases"]
PARAMETERS = sorted({(case["p"], case["q"]) for case in CASES})
DYNAMICS = ("glauber", "swendsen-wang", "chayes-machta", "potts-glauber", "perfect")
CHAINS = 1500

# A loop, a doubled edge, two wired classes, an edge within a class and an isolated vertex.
AWKWARD = rc.Graph([(0, 1), (0, 1), (1, 2), (2, 2), (2, 3), (3, 4), (0, 5)], 7, [[3, 4], [5]])
UNEQUAL = np.array([0.3, 0.6, 0.9, 0.5, 0.2, 0.7, 0.45])
EXTREME = np.array([0.3, 0.0, 1.0, 1.0, 0.6, 0.7, 1e-12])


def takes(dynamics, q):
    if dynamics in ("swendsen-wang", "potts-glauber"):
        return q % 1 == 0
    return dynamics == "glauber" or q >= 1


def side_by_side(cases):
    """The disjoint union, whose law is the product of the cases' laws: one shape to compile."""
    edges, wired, n = [], [], 0
    for case in cases:
        edges += [(u + n, v + n) for u, v in case["edges"]]
        wired += [[v + n for v in members] for members in case["boundary"]]
        n += case["n"]
    return rc.RandomCluster(rc.Graph(edges, n, wired), cases[0]["p"], cases[0]["q"])


def codes(configurations):
    return np.asarray(configurations) @ (1 << np.arange(configurations.shape[-1]))


def independent(model, dynamics):
    if dynamics == "perfect":
        return rc.perfect_samples(1, model, CHAINS)
    active = {"active": max(int(model.q) // 2, 1)} if dynamics == "chayes-machta" else {}
    burn_in = 400 if dynamics == "chayes-machta" and model.q > 3 else 80
    run = rc.sample(1, model, dynamics, CHAINS, 1, burn_in, configurations=True, **active)
    return run.configuration.values[:, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dynamics", "p", "q"), [(d, p, q) for d in DYNAMICS for p, q in PARAMETERS if takes(d, q)]
)
def test_small_graphs(dynamics, p, q):
    cases = [case for case in CASES if (case["p"], case["q"]) == (p, q)]
    model = side_by_side(cases)
    drawn = independent(model, dynamics)
    assert_mean(drawn, np.concatenate([case["edge_marginals"] for case in cases]))
    labels = np.asarray(rc.cluster_labels(model.graph, drawn))
    clusters = (labels == np.arange(labels.shape[1])).sum(axis=1)
    assert_mean(clusters, sum(case["mean_clusters"] for case in cases))
    cuts = np.cumsum([len(case["edges"]) for case in cases])
    for case, part in zip(cases, np.split(drawn, cuts, axis=1), strict=False):
        if case["graph"] in ("K4", "multigraph"):
            assert chi_square(codes(part), rc.exact.law(model_of(case))) > P_VALUE


@pytest.mark.slow
def test_perfect_samples_on_a_tree():
    case = next(c for c in CASES if c["graph"] == "root_wired_tree" and c["q"] == 7.3)
    drawn = rc.perfect_samples(2, model_of(case), 30_000)
    assert (drawn.dtype, drawn.shape) == (bool, (30_000, 9))
    assert chi_square(codes(drawn), rc.exact.law(model_of(case))) > P_VALUE


def test_perfect_samples_keep_their_work_and_never_return_the_quick_ones(tmp_path):
    model = side_by_side([case for case in CASES if case["q"] == 3])
    with pytest.raises(rc.BudgetExhausted, match="larger max_steps") as stop:
        rc.perfect_samples(1, model, CHAINS, max_steps=900, out=tmp_path / "run.nc")
    assert 0 < stop.value.partial.finished.sum() < CHAINS
    resumed = rc.perfect_samples(1, model, CHAINS, out=tmp_path / "run.nc")
    assert np.array_equal(resumed, rc.perfect_samples(1, model, CHAINS))


def test_perfect_samples_need_monotonicity():
    with pytest.raises(ValueError, match="q"):
        rc.perfect_samples(0, rc.RandomCluster(AWKWARD, 0.5, 0.5), 10)


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_ising_torus(dynamics):
    side = 32 if dynamics == "swendsen-wang" else 8
    for case in (case for case in reference("torus_ising")["cases"] if case["L"] == side):
        model = rc.RandomCluster(rc.graphs.torus((side, side)), case["p"], 2)
        exact = case["edge_density"] * model.graph.num_edges
        if dynamics == "perfect":
            assert_mean(rc.perfect_samples(3, model, 1000).sum(axis=1), exact)
        else:
            found = rc.summarize(rc.sample(3, model, dynamics), "open_edges")["open_edges"]
            assert abs(found.mean - exact) < STANDARD_ERRORS * found.error < 0.05 * exact


@jax.jit
def advanced(chain, state, steps):
    def run(key):
        def step(time, state):
            return chain.step(jax.random.fold_in(key, time), state)

        return jax.lax.fori_loop(0, steps, step, state)

    return jax.vmap(run)(jax.random.split(jax.random.key(4), 20_000))


def potts_law(model):
    """The law of AWKWARD's colours, by enumeration, indexed by their digits in base q."""
    q, n = int(model.q), AWKWARD.num_vertices
    colours = np.array(list(itertools.product(range(q), repeat=n)))
    agree = np.equal(*colours[:, AWKWARD.edges].transpose(2, 0, 1))
    weights = np.where(agree, 1, 1 - model.p).prod(axis=1) * (colours[:, 3] == colours[:, 4])
    return weights / weights.sum(), q ** np.arange(n)[::-1]


@pytest.mark.slow
@pytest.mark.parametrize(("q", "active"), [(3, 0), (2.5, 1), (3.7, 2), (3, 3)])
def test_one_step_follows_the_exact_matrix(q, active):
    model, start = rc.RandomCluster(AWKWARD, UNEQUAL, q), np.array([1, 0, 0, 1, 1, 0, 0], bool)
    if active:
        chain = rc.ChayesMachta(model, active=active)
        row = rc.exact.transition_matrix(model, "chayes-machta", active)[codes(start)]
    else:
        chain = rc.SwendsenWang(model)
        row = rc.exact.transition_matrix(model, "swendsen-wang")[codes(start)]
    assert chi_square(codes(advanced(chain, chain.init(start), 1).configuration), row) > P_VALUE


@pytest.mark.slow
@pytest.mark.parametrize("p", [0.6, UNEQUAL, EXTREME], ids=["equal", "unequal", "extreme"])
def test_colours_have_the_potts_law(p):
    model = rc.RandomCluster(AWKWARD, p, 3)
    law, digits = potts_law(model)
    chain = rc.PottsGlauber(model)
    assert chi_square(advanced(chain, chain.init(), 60) @ digits, law) > P_VALUE
    chain = rc.SwendsenWang(replace(model, p=np.full(7, p)))
    assert chi_square(advanced(chain, chain.init("open"), 60).colours @ digits, law) > P_VALUE


@pytest.mark.slow
def test_wrong_kernels_fail():
    model = rc.RandomCluster(AWKWARD, UNEQUAL, 3)
    for chain in rc.SwendsenWang(model), rc.ChayesMachta(model):
        for candidate, right in (
            (chain, True),
            (replace(chain, representatives=np.arange(7, dtype=np.int32)), False),
            (replace(chain, q=chain.q + 1), False),
            (replace(chain, p=chain.p * 0.95), False),
        ):
            drawn = advanced(candidate, chain.init(), 60).configuration
            assert (chi_square(codes(drawn), rc.exact.law(model)) > P_VALUE) == right
    chain, (law, digits) = rc.PottsGlauber(model), potts_law(model)
    weak = replace(chain, pulls=replace(chain.pulls, strengths=chain.pulls.strengths // 10 * 9))
    assert chi_square(advanced(weak, chain.init(), 60) @ digits, law) < P_VALUE


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", [rc.SwendsenWang, rc.PottsGlauber])
def test_three_hundred_colours(dynamics):
    model = rc.RandomCluster(AWKWARD, 1 - (1 - UNEQUAL) / 30, 300)
    chain, exact = dynamics(model), rc.exact.law(model)
    keys = jax.random.split(jax.random.key(5), 20_000)
    start = np.random.default_rng(0).choice(128, len(keys), p=exact)[:, None] >> np.arange(7) & 1
    start = jnp.asarray(start, bool)
    if dynamics is rc.SwendsenWang:
        colours = jax.jit(jax.vmap(lambda k, s: chain.step(k, chain.init(s))))(keys, start).colours
    else:
        colours = jax.jit(jax.vmap(lambda k, s: rc.colour_clusters(k, model, s)))(keys, start)
        for time in range(5):
            colours = jax.vmap(chain.step)(jax.random.split(jax.random.key(time), 20_000), colours)
    for vertex in 1, 4, 6:
        assert chi_square(colours[:, vertex], np.full(300, 1 / 300)) > P_VALUE
    keys = jax.random.split(jax.random.key(6), 20_000)
    edges = jax.jit(jax.vmap(lambda k, c: rc.percolate_colours(k, model, c)))(keys, colours)
    assert chi_square(codes(edges), exact) > P_VALUE


def test_potts_glauber_at_a_hub_whose_weights_would_overflow():
    # 2,000 parallel edges to one neighbour and 2,001 to another: the odds are e^β to 1.
    edges = [(0, 1)] * 2000 + [(0, 2)] * 2001
    chain = rc.PottsGlauber(rc.Potts(rc.Graph(edges, 3), 1.0, 300))
    pulls, start = chain.pulls, np.int32([0, 299, 256])
    uniforms = (np.arange(1000)[:, None] + 0.5) / 1000
    hub = jax.vmap(lambda u: recolour(pulls, Engine.COMPILED, start, np.uint32([0]), u)[0])(
        uniforms
    )
    assert set(hub.tolist()) == {256, 299}
    assert (hub == 256).mean() == pytest.approx(np.e / (1 + np.e), abs=1e-3)
