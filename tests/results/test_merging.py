"""Merged results hold every replica once, and come back from their files."""

import functools
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr

import rcjax as rc

pytestmark = pytest.mark.filterwarnings("error")

GRAPH = rc.graphs.tree(3, 3)
MODEL = rc.RandomCluster(GRAPH, 0.85, 3)
SAVED = Path(__file__).parents[1] / "saved" / "format_1"


def coupling(seed, count=8, **options):
    return rc.coupling_times(seed, MODEL, count, disagreement_at=[10, 30], **options)


def draws(seed, count=8, draws=200, **options):
    return rc.sample(seed, MODEL, chains=count, draws=draws, burn_in=20, **options)


def escapes(seed, count=8, **options):
    return rc.mean_field.escape_times(seed, 30, 2.8, 3, chains=count, **options)


def perfect(seed, count=8, **options):
    return rc.perfect_samples(seed, MODEL, count, **options)


def tree_samples(seed, count=8, **options):
    return rc.tree.samples(seed, MODEL, count, **options)


def scan(job, size, seed, count=8, **options):
    return rc.scan(seed, job, graph=GRAPH, p=[0.8, 0.85], q=3, **{size: count}, **options)


CALLS = {
    "coupling": (coupling, "times", "pair"),
    "draws": (draws, "clusters", "chain"),
    "escapes": (escapes, "times", "chain"),
    "perfect": (perfect, "configuration", "sample"),
    "tree": (tree_samples, "configuration", "sample"),
    "scan of times": (functools.partial(scan, rc.coupling_times, "pairs"), "times", "pair"),
    "scan of draws": (functools.partial(scan, rc.sample, "chains"), "clusters", "chain"),
    "scan of perfect": (
        functools.partial(scan, rc.perfect_samples, "samples"),
        "configuration",
        "sample",
    ),
}


def data(result):
    if isinstance(result, np.ndarray | jax.Array):
        return xr.Dataset({"configuration": (("sample", "edge"), result)})
    return getattr(result, "dataset", result)


@pytest.mark.slow
@pytest.mark.parametrize("kind", CALLS)
def test_results_and_files_merge_and_load(kind, tmp_path):
    call, name, dim = CALLS[kind]
    paths = [tmp_path / f"{seed}.nc" for seed in range(2)]
    runs = [call(seed, 8 + seed, out=path) for seed, path in enumerate(paths)]
    merged = rc.merge(runs)
    assert type(merged) is type(runs[0])
    expected = xr.concat(
        [data(run)[name] for run in runs], dim, coords="minimal", compat="override"
    )
    np.testing.assert_array_equal(data(merged)[name], expected)
    for _ in range(2):
        from_files = rc.merge(paths, out=tmp_path / "all.nc")
    for other in from_files, rc.load(tmp_path / "all.nc"):
        assert type(other) is type(merged)
        xr.testing.assert_equal(data(other), data(merged))
    with pytest.raises(ValueError, match="would be lost"):
        rc.merge(paths, out=paths[0])
    with pytest.raises(ValueError, match="another path"):
        call(0, 100, out=tmp_path / "all.nc")
    assert data(rc.merge([tmp_path / "all.nc", call(2)])).sizes[dim] == 25

    if kind == "scan of perfect":
        with pytest.raises(ValueError, match="share a seed"):
            rc.merge([paths[1], tmp_path / "all.nc"])
    else:
        with pytest.warns(UserWarning, match="more than once"):
            assert data(rc.merge([paths[1], tmp_path / "all.nc", paths[0]])).sizes[dim] == 17


@pytest.mark.slow
def test_statistics_are_those_of_all_replicas():
    one, other = coupling(0), coupling(1, 24)
    merged = rc.merge([one, other])
    assert merged.mean().value == pytest.approx(np.r_[one.times, other.times].mean())
    expected = (one.disagreement().probability + 3 * other.disagreement().probability) / 4
    np.testing.assert_allclose(merged.disagreement().probability, expected)
    assert merged.mixing_time_bound() > 0
    runs = [draws(seed, 7) for seed in range(4)]
    found, first = rc.summarize(rc.merge(runs))["clusters"], rc.summarize(runs[0])["clusters"]
    assert found.error == pytest.approx(first.error / 2, rel=0.3)
    assert rc.merge(runs).start.values[6:9].tolist() == ["open", "open", "closed"]
    scans = [scan(rc.coupling_times, "pairs", seed) for seed in range(2)]
    np.testing.assert_allclose(rc.merge(scans).mean_time, sum(s.mean_time for s in scans) / 2)


@pytest.mark.slow
def test_rare_escapes(tmp_path):
    def scanned(seed):
        return rc.scan(seed, rc.mean_field.rare_escape_time, n=[40], lam=4.9, q=10, samples=2000)

    scans = [scanned(seed) for seed in range(2)]
    runs = [rc.mean_field.rare_escape_time(s.seed.item(), 40, 4.9, 10, samples=2000) for s in scans]
    merged = rc.merge(runs, out=tmp_path / "all.nc")
    assert (merged.samples, merged.paths) == (4000, runs[0].paths + runs[1].paths)
    assert merged.log_time == pytest.approx(np.mean([run.log_time for run in runs]), abs=0.02)
    assert merged.log_error == pytest.approx(runs[0].log_error / 2**0.5, rel=0.3)
    assert rc.load(tmp_path / "all.nc") == merged
    assert rc.merge(scans).mean_time.item() == pytest.approx(merged.mean().value)


@pytest.mark.slow
def test_a_repeated_replica_is_taken_where_it_went_further():
    with pytest.warns(UserWarning, match="8 chains occur more than once"):
        merged = rc.merge([escapes(0, max_steps=3), escapes(0, 12)])
    np.testing.assert_array_equal(merged.times, escapes(0, 12).times)
    with pytest.warns(UserWarning, match="4 chains"):
        merged = rc.merge([draws(0, 8, 100), draws(0, 4, 200)])
    assert merged.recorded.values.tolist() == [100] * 4 + [200] * 4
    assert merged.clusters.count("draw").values.tolist() == [100] * 4 + [200] * 4
    with pytest.warns(UserWarning, match="8 pairs"):
        merged = rc.merge([coupling(0), coupling(0, 12)])
    xr.testing.assert_equal(merged.dataset.disagreements, coupling(0, 12).dataset.disagreements)


@pytest.mark.slow
def test_released_files_merge_with_new_runs(tmp_path):
    path = shutil.copy(SAVED / "samples.nc", tmp_path)
    new = rc.sample(2, MODEL, chains=2, draws=10, burn_in=5)
    assert rc.merge([path, new]).sizes == {"chain": 4, "draw": 10}


def test_what_cannot_be_merged():
    other = rc.sample(1, rc.RandomCluster(GRAPH, 0.8, 3), draws=200, burn_in=20)
    overlapping = [rc.merge([coupling(0), coupling(seed)]) for seed in (1, 2)]
    for results, message in [
        ([], "empty"),
        (draws(0), "must be a list"),
        ([draws(0), 3], "got int"),
        ([draws(0), coupling(1)], "one kind"),
        ([draws(0), other], r"differ in p \(0.85 and 0.8\)"),
        ([draws(0), draws(1)[["clusters"]]], "different variables"),
        ([draws(0), draws(1).isel(draw=slice(50, None))], "select after merging"),
        ([xr.concat([draws(0), draws(1)], "chain")], "xr.concat"),
        ([escapes(0, max_steps=3), escapes(1)], "extend the first"),
        ([perfect(0, 12)[3:9], perfect(0, 12)], "share a seed"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            rc.merge(results)
    with pytest.warns(UserWarning, match="once"), pytest.raises(ValueError, match="leave one"):
        rc.merge(overlapping)
