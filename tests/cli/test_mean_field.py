"""`rcjax mean-field`, run in this process."""

import json
import sys
import warnings

import numpy as np
import pytest
import xarray as xr
from support import reference

from rcjax import cli, mean_field

MODEL = "-n 30 --lam 2.8 -q 3"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["rcjax", "mean-field", *line.split()])
        monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)  # main replaces it
        with pytest.raises(SystemExit) as stop:
            cli.main()
        printed = capsys.readouterr()
        assert (stop.value.code or 0) == status, printed.err
        return printed.err if status else printed.out

    return run


def test_theory_matches_the_reference(run, tmp_path):
    for case in reference("mean_field")["cases"]:
        if case["kind"] == "constants":
            found = json.loads(run(f"theory --lam {case['lam']!r} -q {case['q']} --json"))
            found["theta_r"] = found["giant_fraction"]
            for name in "lambda_s", "lambda_c", "a_lambda", "theta_r", "theta_star", "theta_min":
                assert found[name] == pytest.approx(case[name], abs=1e-9)
    assert "disordered and ordered" in run("theory -q 10 --plot theory.png")
    assert (tmp_path / "theory.png").stat().st_size
    assert "none" in run("theory -q 0.5 --lam 1")


def test_sample_saves_what_it_summarises(run, tmp_path):
    found = json.loads(run(f"sample {MODEL} --json --out run.nc --plot run.png"))
    draws = xr.load_dataset("run.nc")
    assert found["estimates"]["largest_class"]["mean"] == pytest.approx(
        float(draws.largest_class.mean())
    )
    assert (tmp_path / "run.png").stat().st_size
    assert "largest_class" in run(f"sample {MODEL} --out run.nc")


@pytest.mark.slow
def test_escape_agrees_with_python_and_with_the_estimator(run, tmp_path):
    direct = json.loads(run(f"escape {MODEL} --chains 500 --json --out run.nc --plot run.png"))
    times = mean_field.escape_times(0, 30, 2.8, 3, chains=500).times
    np.testing.assert_array_equal(xr.load_dataset("run.nc").times, times)
    rare = json.loads(run(f"escape {MODEL} --rare --samples 4000 --json --plot rare.png"))
    assert rare["target"] == direct["target"]
    error = np.hypot(rare["mean"]["standard_error"], direct["mean"]["standard_error"])
    assert abs(rare["mean"]["value"] - direct["mean"]["value"]) < 4.5 * error
    assert (tmp_path / "run.png").stat().st_size
    assert (tmp_path / "rare.png").stat().st_size


def test_a_grid_of_rare_estimates_has_a_table(run, tmp_path):
    line = (
        "escape -n 30 --lam 2.8,2.9, -q 3 --rare --samples 4000 --csv a.csv --plot a.png --out a.nc"
    )
    points = json.loads(run(f"{line} --json"))["points"]
    table = np.genfromtxt("a.csv", delimiter=",", names=True)
    assert table["mean_time"].tolist() == [point["result"]["mean"]["value"] for point in points]
    assert xr.load_dataset("a.nc").mean_time.values.tolist() == table["mean_time"].tolist()
    assert (tmp_path / "a.png").stat().st_size


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("escape -n 30 --lam 2 -q 3 --start ordered", "no ordered phase"),
        (f"escape {MODEL} --rare --dynamics glauber --active 2", "only to 'chayes-machta'"),
        (f"escape {MODEL} --rare --chains 5", "--chains does not apply"),
        (f"escape {MODEL} --samples 1000", "only to --rare"),
        (f"escape {MODEL} --confidence 95", "--confidence"),
        (f"sample {MODEL} --out run.png --plot run.png", "overwrite"),
        ("sample -n 30 --lam 2 -q 2.5", "whole q"),
        ("theory -q -1", "q must lie"),
    ],
)
def test_bad_input_gets_one_line(run, line, message):
    error = run(line, 1)
    assert message in error
    assert error.count("\n") == 1
