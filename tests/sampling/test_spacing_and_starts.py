"""Draws that are more or less than a sweep apart, and a start for each chain."""

import functools

import numpy as np
import pytest
import xarray as xr
from support import P_VALUE, assert_mean, chi_square

import rcjax as rc

MODEL = rc.RandomCluster(rc.Graph([(0, 1), (0, 1), (1, 2), (2, 3), (3, 0), (1, 3)], 4), 0.55, 3)
ON_GRAPH = functools.partial(rc.sample, 0, MODEL)
MEAN_FIELD = functools.partial(rc.mean_field.sample, 0, 8, 3.0, 3)


@pytest.mark.slow
@pytest.mark.parametrize("sample", [ON_GRAPH, MEAN_FIELD])
def test_thinned_draws_are_those_of_the_whole_run_and_extend(sample, tmp_path):
    run, path = functools.partial(sample, chains=2, burn_in=7), tmp_path / "run.nc"
    whole = run(draws=30)
    run(draws=4, every=3, out=path)
    thinned = run(draws=10, every=3, out=path)
    xr.testing.assert_equal(
        thinned, whole.isel(draw=slice(2, None, 3)).assign_coords(draw=range(10))
    )
    np.testing.assert_array_equal(thinned.burn_in_head, whole.burn_in_head)
    assert (thinned.every, thinned.burn_in) == (3, 7)
    assert "every" not in whole.attrs
    with pytest.raises(ValueError, match="every 3 sweeps"):
        run(draws=100, out=path)


@pytest.mark.slow
def test_a_fraction_of_a_sweep_is_that_many_updates_and_keeps_the_law():
    run = ON_GRAPH("glauber", 2000, 2, 30, every=0.3, configurations=True)
    assert run.every == 2 / 6
    assert run.burn_in == 30
    edges = run.configuration.values
    assert (edges[:, 0] != edges[:, 1]).sum(axis=1).max() == 2
    assert chi_square(edges[:, 1] @ (1 << np.arange(6)), rc.exact.law(MODEL)) > P_VALUE
    early = ON_GRAPH("glauber", 2000, 90, 0, every=0.3, configurations=True)
    np.testing.assert_array_equal(run.burn_in_head.reshape(-1, 30), early.open_edges[:, 2::3])


@pytest.mark.slow
def test_potts_glauber_takes_a_fraction_on_any_graph_and_on_the_complete_one():
    colours = ON_GRAPH("potts-glauber", 200, 2, 5, every=0.25, configurations=True).colours.values
    assert (colours[:, 0] != colours[:, 1]).sum(axis=1).max() == 1
    run = MEAN_FIELD("potts-glauber", 2000, 2, 30, every=0.25)
    assert abs(run.counts.diff("draw")).sum("colour").max() == 4
    assert_mean(run.clusters[:, 0], rc.mean_field.mean_clusters(8, 3.0, 3))


@pytest.mark.parametrize("every", [0, -1, 2.5, np.nan, [1, 2], 1e7, 0.5])
def test_a_bad_distance_is_refused(every):
    with pytest.raises(ValueError, match="every"):
        ON_GRAPH("swendsen-wang", every=every)


@pytest.mark.slow
def test_each_chain_takes_its_own_start():
    given = np.random.default_rng(0).random((3, 6)) < 0.5
    run = functools.partial(ON_GRAPH, "glauber", 3, 4, 0, configurations=True)
    for starts in given, ["open", given[1], "closed"]:
        together = run(start=starts)
        for chain, start in enumerate(starts):
            xr.testing.assert_equal(together.isel(chain=chain), run(start=start).isel(chain=chain))
    with pytest.raises(ValueError, match="2 starts for 3 chains"):
        run(start=given[:2])


@pytest.mark.slow
def test_each_chain_on_the_complete_graph_takes_its_own_start():
    run, starts = functools.partial(MEAN_FIELD, "potts-glauber", 2, 4, 0), [[0, 8, 0], "disordered"]
    for chain, start in enumerate(starts):
        xr.testing.assert_equal(
            run(start=starts).isel(chain=chain), run(start=start).isel(chain=chain)
        )
