"""`rcjax sample`, run in this process."""

import json
import math
import sys

import pytest
import xarray as xr
from support import STANDARD_ERRORS, reference

from rcjax import cli

ISING = next(case for case in reference("torus_ising")["cases"] if case["L"] == 8)
TORUS = "torus --side 8 -q 2"


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["rcjax", "sample", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code or 0, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", ["chayes-machta", "perfect"])
def test_json_holds_the_exact_mean(command, dynamics):
    beta = -math.log1p(-ISING["p"])
    status, out, err = command(f"{TORUS} --beta {beta} --dynamics {dynamics} --json --derivatives")
    data = json.loads(out)
    found = data["estimates"]["open_edges"]
    assert (status, err, data["dynamics"]) == (0, "", dynamics)
    assert abs(found["mean"] - 128 * ISING["edge_density"]) < STANDARD_ERRORS * found["error"]
    assert data["derivatives"]["q"]["open_edges"]["mean"] < 0


def test_table_file_plot_and_progress(command, tmp_path):
    line = "torus --side 8 -q 2.5 -p 0.55 --out run.nc --plot run.png --progress"
    status, out, err = command(line)
    assert status == 0
    assert "chayes-machta, 8 × 1,000 draws" in out
    assert "largest_cluster" in out
    assert "chains" in err
    assert (tmp_path / "run.png").stat().st_size > 10_000
    with xr.open_dataset(tmp_path / "run.nc") as saved:
        assert saved.open_edges.shape == (8, 1000)


@pytest.mark.slow
def test_weighted_samples_have_the_exact_mean(command, tmp_path):
    (tmp_path / "path.txt").write_text("a b 3\nb c 0.25\n")
    _, out, _ = command("file path.txt --weighted --beta 0.5 -q 2 --json")
    found = json.loads(out)["estimates"]["open_edges"]
    exact = math.tanh(1.5 / 2) + math.tanh(0.125 / 2)  # a tree's edges are independent
    assert abs(found["mean"] - exact) < STANDARD_ERRORS * found["error"]


@pytest.mark.slow
def test_a_field_thinning_and_fresh_graphs(command):
    # At p = 0 the vertices are independent, on whatever graph.
    options = "--field 0.5 --every 2 --fresh-graph --draws 300 --json"
    data = json.loads(command(f"regular --degree 3 -n 8 -p 0 -q 2 {options}")[1])
    found = data["estimates"]["field_magnetisation"]
    assert (data["field"], data["every"], data["fresh_graph"]) == (0.5, 2, 1)
    assert abs(found["mean"] - math.tanh(0.25)) < STANDARD_ERRORS * found["error"]


def test_no_estimate_is_null_with_its_reason(command):
    _, out, _ = command("torus --side 8 -q 2.5 -p 0 --json")
    found = json.loads(out)["estimates"]["open_edges"]
    assert (found["mean"], found["reason"]) == (None, "frozen: every draw is 0")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (TORUS, "either -p or --beta"),
        (f"{TORUS} -p 0.5 --fresh-graph", "needs a random graph"),
        (f"{TORUS} -p 0.5 --field 1 --dynamics perfect", "has a field"),
        (f"{TORUS} -p 0.5 --every 2 --dynamics perfect", "--every does not apply"),
        ("torus --side 8 -q 2.5 -p 0.5 --field 1", "whole number q"),
        (f"{TORUS} -p 0.5 --beta 1", "either -p or --beta"),
        (f"{TORUS} --beta -1", "beta must lie in"),
        (f"{TORUS} -p 0.5 --dynamics metropolis", "perfect"),
        (f"{TORUS} -p 0.5 --samples 10", "--samples does not apply"),
        (f"{TORUS} -p 0.5 --dynamics perfect --burn-in 3", "--burn-in does not apply"),
        (f"{TORUS} -p 0.5 --dynamics perfect --max-steps 9", "larger --max-steps"),
        (f"{TORUS} -p 0.5 --configurations", "needs --out"),
        (f"{TORUS} -p 0.5 --plot nowhere/run.png", "cannot write"),
        ("tree --degree 3 --height 2 -p 0.5 -q 2.5 --dynamics potts-glauber", "whole number q"),
        ("file missing.txt -p 0.5 -q 2", "missing.txt"),
    ],
)
def test_errors_take_one_line(command, line, message):
    status, out, err = command(line)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


@pytest.mark.parametrize(
    "line",
    [
        f"{TORUS} --beta 0,88",
        f"{TORUS} --beta 1,25",
        "tree --degree 3 --height 2 -q 2 -p 0.5 --theta 0,5",
        "regular --degree 4 -q 2 -p 0.5 -n 2,500",
        "regular --degree 4 -q 2 -p 0.5 -n 12,500",
        "regular --degree 4 -q 2 -p 0.5 -n 500,1,000",
    ],
)
def test_a_comma_within_a_number_makes_no_grid(command, line):
    status, out, err = command(line)
    assert (status, out) == (2, "")
    assert "ambiguous" in err


@pytest.mark.slow
def test_a_grid_of_few_perfect_samples_has_plain_errors(command, tmp_path):
    line = f"{TORUS} --beta 0.3,0.4, --dynamics perfect --samples 60 --json"
    status, out, _ = command(f"{line} --out grid.nc --plot grid.png")
    found = [point["result"]["estimates"]["open_edges"] for point in json.loads(out)["points"]]
    assert status == 0
    assert (tmp_path / "grid.png").exists()
    errors = xr.load_dataset("grid.nc").mean_open_edges_error.values
    assert [one["error"] for one in found] == pytest.approx(errors)
    assert command(f"{line} --out grid.nc")[1] == out
