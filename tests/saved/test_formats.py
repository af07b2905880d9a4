"""Files written by earlier releases open whole. Never rewrite these files: add a folder."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr

import rcjax as rc
from rcjax.ensemble import store

FOLDER = Path(__file__).parent
MODEL = rc.RandomCluster(rc.graphs.tree(3, 3), 0.85, 3)
CALLS = {
    "coupling_times": lambda **options: rc.coupling_times(
        1, MODEL, 16, disagreement_at=[10, 30], **{"max_steps": 50} | options
    ),
    "block_coupling_times": lambda **options: rc.tree.block_coupling_times(1, MODEL, 8, **options),
    "samples": lambda **options: rc.sample(1, MODEL, chains=2, draws=10, burn_in=5, **options),
    "perfect_samples": lambda **options: rc.perfect_samples(1, MODEL, 8, **options),
    "mean_field_samples": lambda **options: rc.mean_field.sample(
        1, 30, 2.9, 3, chains=2, draws=10, burn_in=5, **options
    ),
    "escape_times": lambda **options: rc.mean_field.escape_times(
        1, 30, 2.8, 3, chains=8, **options
    ),
    "meeting_times": lambda **options: rc.mean_field.meeting_times(
        1, 30, 3.5, 3, pairs=8, start=("ordered", "disordered"), **options
    ),
    "scan": lambda **options: rc.scan(
        1, rc.coupling_times, graph=MODEL.graph, p=[0.8, 0.9], q=3, pairs=16, **options
    ),
}
TORUS = rc.RandomCluster(rc.graphs.torus((3, 4)), 0.6, 2)
SINCE_FORMAT_2 = {
    "samples_in_a_field": lambda **options: rc.sample(
        1, rc.Potts(TORUS.graph, 0.9, 3, field=0.2), chains=2, draws=10, every=2, **options
    ),
    "wolff_samples": lambda **options: rc.sample(
        1, TORUS, "wolff", chains=2, draws=10, configurations=True, **options
    ),
    "tree_samples": lambda **options: rc.tree.samples(1, MODEL, 8, **options),
    "rare_escape_time": lambda **options: rc.mean_field.rare_escape_time(
        1, 30, 2.8, 3, samples=500, **options
    ),
}
SAVED = [(1, kind) for kind in CALLS] + [(2, kind) for kind in CALLS | SINCE_FORMAT_2]


def data(result):
    if isinstance(result, np.ndarray | jax.Array):
        return xr.Dataset({"configuration": (("sample", "edge"), result)})
    return getattr(result, "dataset", result)


@pytest.mark.parametrize(("version", "kind"), SAVED)
def test_saved_file_opens_as_the_result_of_its_call(version, kind):
    saved = rc.load(FOLDER / f"format_{version}" / f"{kind}.nc")
    fresh = (CALLS | SINCE_FORMAT_2)[kind]()
    assert type(saved) is type(fresh)
    saved, fresh = data(saved), data(fresh)
    newer = fresh.variables.keys() - saved.variables.keys()
    xr.testing.assert_allclose(saved, fresh.drop_vars(newer), rtol=1e-9, atol=0)
    for name, value in saved.attrs.items():
        if not name.endswith("_version") and name != "remark":
            np.testing.assert_array_equal(fresh.attrs[name], value, name)


@pytest.mark.parametrize("version", [1, 2])
def test_saved_run_with_censored_pairs_goes_on(version, tmp_path):
    path = shutil.copy(FOLDER / f"format_{version}" / "coupling_times.nc", tmp_path)
    assert not rc.load(path).coalesced.all()
    call = CALLS["coupling_times"]
    assert call(max_steps=1000, out=path).dataset.equals(call(max_steps=1000).dataset)


@pytest.mark.parametrize("version", [1, 2])
def test_interrupted_run_has_no_zeros_for_missing_draws_and_goes_on(version, tmp_path):
    def call(**options):
        return rc.sample(1, MODEL, chains=2, draws=40, burn_in=5, configurations=True, **options)

    path = shutil.copy(FOLDER / f"format_{version}_partial" / "samples.nc", tmp_path)
    saved, whole = rc.load(path), call()
    assert 0 < saved.sizes["draw"] < 40
    for name in saved:
        np.testing.assert_array_equal(saved[name], whole[name].isel(draw=saved.draw))
    stored, _ = store.read(path)
    assert (stored.open_edges.notnull() == (stored.draw < saved.recorded)).all()
    assert call(out=path).equals(whole)
