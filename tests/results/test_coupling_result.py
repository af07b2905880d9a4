import numpy as np
import pytest
import xarray as xr
from scipy import stats
from support import STANDARD_ERRORS

import rcjax as rc

# At q = 1 an edge agrees for ever once it has been updated, so T is the cover time.
EDGES = 6
PERCOLATION = rc.RandomCluster(rc.graphs.torus(EDGES), 0.6, 1)
MODEL = rc.RandomCluster(rc.graphs.torus(EDGES), 0.7, 4)


def run(model=MODEL, **options):
    return rc.coupling_times(0, model, 2000, engine="xla", **options)


def block_times(times, limit=2**62):
    variables = {"times": ("pair", np.minimum(times, limit)), "coalesced": ("pair", times <= limit)}
    return rc.CouplingTimes(xr.Dataset(variables, attrs={"kind": "block coupling times"}))


@pytest.mark.slow
def test_excess_over_the_cover_time():
    assert run(PERCOLATION).excess()[:3] == (0, 0, 0)
    result, censored = run(), run(max_steps=15)
    cover = result.mean_cover_time()
    coupons = EDGES * (1 / np.arange(1, EDGES + 1)).sum()
    assert abs(cover.value - coupons) < STANDARD_ERRORS * cover.standard_error
    assert result.excess().value == pytest.approx(result.mean().value - cover.value)
    assert result.excess().standard_error == pytest.approx(
        stats.sem(result.times - result.cover_times)
    )
    assert censored.excess().lower_bound
    assert censored.excess().value < result.excess().value
    assert result.to_dict()["mean_excess"] == result.excess()._asdict()


def test_the_model_is_kept():
    model = run().model
    assert (model.p, model.q) == (0.7, 4)
    np.testing.assert_array_equal(model.graph.edges, MODEL.graph.edges)


@pytest.mark.slow
def test_disagreement():
    result = run(PERCOLATION, disagreement_at=[0, 3, 10])
    data = result.disagreement(1 - 1e-6)
    exact = (1 - 1 / EDGES) ** data.time
    assert data.probability.dims == ("time", "edge")
    assert ((data.low <= exact) & (exact <= data.high)).all()
    assert (abs(data.probability - exact) <= STANDARD_ERRORS * data.standard_error).all()
    with pytest.raises(ValueError, match="partial"):
        rc.CouplingTimes(result.dataset.assign_attrs(partial=1)).disagreement()
    with pytest.raises(ValueError, match="disagreement_at"):
        run().disagreement()


@pytest.mark.parametrize(("pairs", "epsilon"), [(11, 0.25), (100, 0.25), (5000, 0.01)])
def test_the_bound_is_the_least_order_statistic_that_is_one(pairs, epsilon):
    rank = block_times(np.arange(pairs, 0, -1)).mixing_time_bound(epsilon)
    law = stats.binom(pairs, 1 - epsilon)
    assert law.cdf(rank - 2) < 0.95 <= law.cdf(rank - 1)
    assert block_times(np.arange(pairs, 0, -1), rank).mixing_time_bound(epsilon) == rank
    with pytest.raises(ValueError, match="censored"):
        block_times(np.arange(pairs, 0, -1), rank - 1).mixing_time_bound(epsilon)


def test_the_bound_exceeds_the_spectral_lower_bound():
    relaxation = 1 / rc.exact.spectral_gap(MODEL)
    assert run().mixing_time_bound(0.01) >= (relaxation - 1) * np.log(1 / 0.02)


@pytest.mark.slow
def test_systematic_scan_is_bounded_in_whole_sweeps():
    result = run(scan="systematic")
    bound = result.mixing_time_bound(0.05)
    assert bound % EDGES == 0
    assert bound >= result.quantile(0.95).value


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"upper": np.arange(EDGES) > 0}, "all open"),
        ({"lower": np.arange(EDGES) == 0}, "all closed"),
        ({"watch": [2]}, "watched"),
        ({"watch": [2], "censor_to": [2, 3]}, "updated"),
        ({"max_steps": 10}, "censored"),
    ],
)
def test_runs_that_bound_no_mixing_time(options, reason):
    with pytest.raises(ValueError, match=reason):
        run(**options).mixing_time_bound()


def test_more_runs_that_bound_no_mixing_time():
    dataset = run().dataset
    with pytest.raises(ValueError, match="its own graph"):
        rc.CouplingTimes(dataset.assign_attrs(fresh_graph=1)).mixing_time_bound()
    with pytest.raises(ValueError, match="partial"):
        rc.CouplingTimes(dataset.assign_attrs(partial=1)).mixing_time_bound()
    with pytest.raises(ValueError, match="at least 11 pairs"):
        block_times(np.arange(10)).mixing_time_bound()


def test_block_coupling_times_have_no_cover_times():
    result = block_times(np.arange(1, 100))
    assert not hasattr(result, "cover_times")
    assert "cover" not in result.summary()
    assert "mean_excess" not in result.to_dict()
