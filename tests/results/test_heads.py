"""The head of the burn-in follows its chains, and gives the user's Dataset no dimension."""

import numpy as np
import pytest
import xarray as xr

import rcjax as rc
from rcjax.ensemble.jobs import heads
from rcjax.results.draws import Draws

MODEL = rc.RandomCluster(rc.graphs.torus((3, 3)), 0.55, 2)
SIZES = {"chains": 4, "draws": 300, "burn_in": 7}


def head(run):
    return heads.rows(Draws(run).dataset)


@pytest.mark.slow
def test_a_run_has_one_row_for_each_draw_and_keeps_its_head(tmp_path):
    run, other = (rc.sample(k, MODEL, **SIZES, out=tmp_path / f"{k}.nc") for k in range(2))
    first = rc.sample(0, MODEL, chains=4, draws=7, burn_in=0).open_edges.values
    merged = rc.merge([run.isel(chain=[3, 0]), tmp_path / "1.nc"], out=tmp_path / "both.nc")
    for whole in run, rc.load(tmp_path / "0.nc"):
        assert len(whole.to_dataframe()) == 4 * 300
        np.testing.assert_array_equal(head(whole), first)
    np.testing.assert_array_equal(head(run.isel(chain=[2, 1])), first[[2, 1]])
    np.testing.assert_array_equal(head(run.isel(chain=2)), first[[2]])
    for whole in merged, rc.load(tmp_path / "both.nc"):
        assert len(whole.to_dataframe()) == 6 * 300
        np.testing.assert_array_equal(head(whole), [*first[[3, 0]], *head(other)])
    assert head(xr.concat([run, other], "chain")) is None


@pytest.mark.slow
def test_each_point_of_a_scan_keeps_its_own_head_and_periods(tmp_path):
    grid = {"graph": rc.graphs.torus, "shape": [(3, 3), (9,)], "p": [0.5, 0.6], "q": 2}
    scan = rc.scan(0, rc.sample, **grid, **SIZES, out=tmp_path / "scan.nc")
    merged = rc.merge([scan, rc.scan(1, rc.sample, **grid, **SIZES)])
    assert set(scan.dims) == set(merged.dims) == {"shape", "p", "chain", "draw"}
    for label, shape in ("3x3", (3, 3)), ("9", (9,)):
        point = {"shape": label, "p": 0.6}
        model = rc.RandomCluster(rc.graphs.torus(shape), 0.6, 2)
        alone = rc.sample(int(scan.sel(point).seed), model, **SIZES)
        for whole in scan, rc.load(tmp_path / "scan.nc"), merged:
            np.testing.assert_array_equal(head(whole.sel(point))[:4], head(alone))
            assert tuple(Draws(whole.sel(point)).facts["periods"]) == shape
