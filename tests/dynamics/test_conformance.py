"""What every dynamics in the registry must do. A new one is tested as soon as it is listed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from support import P_VALUE, assert_mean, chi_square

import rcjax as rc
from rcjax.dynamics import registry
from rcjax.dynamics.registry import ON_COMPLETE_GRAPH, ON_GRAPH

# A doubled edge, a loop and a wired class.
GRAPH = rc.Graph([(0, 1), (0, 1), (1, 2), (2, 2), (2, 3), (3, 0)], 4, [[1, 3]])
MODEL = rc.RandomCluster(GRAPH, 0.55, 3)
N, LAM, Q = 8, 3.0, 3
KEYS = jax.random.split(jax.random.key(0), 3)
EVERY = [(table, name) for table in ("graph", "complete") for name in
         (ON_GRAPH if table == "graph" else ON_COMPLETE_GRAPH)]  # fmt: skip

every = pytest.mark.parametrize(("table", "name"), EVERY)


def build(table, name, strength=0.55, larger=False):
    if table == "graph":
        graph = rc.graphs.torus((3, 3)) if larger else GRAPH
        return registry.load(ON_GRAPH, name)(rc.RandomCluster(graph, strength, 3))
    return registry.load(ON_COMPLETE_GRAPH, name)(N + 40 * larger, 6 * strength, Q)


def sample(table, name, key=0, **options):
    if table == "graph":
        return rc.sample(key, MODEL, name, configurations=True, **options)
    return rc.mean_field.sample(key, N, LAM, Q, name, **options)


def run(dynamics, key, state):
    keys = jax.random.split(key, 4)
    return jax.lax.scan(lambda state, key: (dynamics.step(key, state), None), state, keys)[0]


@pytest.mark.slow
@every
def test_the_law_is_exact(table, name):
    found = sample(table, name, chains=3000, draws=1, burn_in=60).isel(draw=0)
    if table == "graph":
        codes = found.configuration.values @ (1 << np.arange(6))
        assert chi_square(codes, rc.exact.law(MODEL)) > P_VALUE
        assert chi_square(codes, rc.exact.law(rc.RandomCluster(GRAPH, 0.55, 2))) < P_VALUE
    else:
        assert_mean(found.clusters, rc.mean_field.mean_clusters(N, LAM, Q))
        with pytest.raises(AssertionError):
            assert_mean(found.clusters, rc.mean_field.mean_clusters(N, LAM, Q - 1))


@pytest.mark.slow
@every
def test_nested_vmap_under_jit_gives_the_bits_of_single_chains(table, name):
    def last(key, strength):
        dynamics = build(table, name, strength)
        return run(dynamics, key, dynamics.init())

    strengths = np.array([0.3, 0.8])
    mapped = jax.jit(jax.vmap(jax.vmap(last, (0, None)), (None, 0)))(KEYS, strengths)
    single = jax.jit(last)
    for row, column in np.ndindex(2, 3):
        chosen = jax.tree.map(lambda leaf: np.asarray(leaf)[row, column], mapped)  # noqa: B023
        jax.tree.map(np.testing.assert_array_equal, chosen, single(KEYS[column], strengths[row]))


@every
def test_steps_trace_under_strict_promotion(table, name):
    def last(strength):
        dynamics = build(table, name, strength)
        state = run(dynamics, KEYS[0], dynamics.init())
        if table == "complete":
            state, _ = dynamics.step_and_observe(KEYS[1], state)
        return state

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        shapes = jax.eval_shape(last, 0.5)
    first = build(table, name).init()
    assert [(a.shape, a.dtype) for a in jax.tree.leaves(shapes)] == [
        (a.shape, a.dtype) for a in jax.tree.leaves(first)
    ]


@pytest.mark.slow
@every
def test_the_key_checker_passes_fresh_keys_and_catches_a_reused_one(table, name):
    dynamics = build(table, name)
    first = dynamics.init()
    with jax.debug_key_reuse(True):
        jax.jit(run)(dynamics, jax.random.key(1), first)
        assert (
            sample(table, name, jax.random.key(1), chains=2, draws=2, burn_in=1, every=2).sizes[
                "draw"
            ]
            == 2
        )
        with pytest.raises(jax.errors.KeyReuseError):
            jax.jit(lambda key: dynamics.step(key, dynamics.step(key, first)))(jax.random.key(1))


@pytest.mark.slow
@every
def test_a_saved_run_goes_on_from_its_checkpoint_to_the_same_bits(table, name, tmp_path):
    options = {"burn_in": 3, "batch": 2, "out": tmp_path / "run.nc"}
    sample(table, name, chains=2, draws=4, **options)
    with xr.open_datatree(options["out"]) as saved:
        assert saved["checkpoint"].sizes["parked"] == 2
    longer = sample(table, name, chains=3, draws=9, **options)
    xr.testing.assert_equal(longer, sample(table, name, chains=3, draws=9, burn_in=3, batch=2))


@pytest.mark.slow
@every
def test_the_head_of_the_burn_in_is_the_series_before_the_draws(table, name):
    whole = sample(table, name, chains=2, draws=300, burn_in=0)
    late = sample(table, name, chains=2, draws=1, burn_in=299)
    witness = late.attrs["burn_in_witness"]
    assert witness == ("open_edges" if "open_edges" in whole else "largest_cluster")
    np.testing.assert_array_equal(late.burn_in_head.reshape(2, 256), whole[witness][:, :256])
    assert "burn_in_head" not in whole.attrs


@pytest.mark.slow
@every
def test_a_foreign_state_is_refused(table, name):
    dynamics, larger = build(table, name), build(table, name, larger=True)
    state = larger.init("ordered") if table == "complete" else larger.init()
    with pytest.raises(Exception, match="belongs to"):
        jax.block_until_ready(dynamics.step(KEYS[0], state))
    for no_state in ({"configuration": jnp.zeros(6, bool)}, jnp.zeros(4)):
        with pytest.raises(TypeError, match="the state must"):
            dynamics.step(KEYS[0], no_state)
    with pytest.raises(ValueError, match=r"vmap|shape"):
        dynamics.step(KEYS[0], jax.tree.map(lambda a: jnp.stack([a, a]), dynamics.init()))


@pytest.mark.slow
@every
@pytest.mark.parametrize("strength", [-0.1, 1.5, np.nan])
def test_a_traced_parameter_out_of_range_is_refused(table, name, strength):
    def first_step(strength):
        dynamics = build(table, name, strength)
        return dynamics.step(KEYS[0], dynamics.init())

    with pytest.raises(Exception, match="traced"):
        jax.block_until_ready(jax.vmap(first_step)(np.array([0.5, strength])))
