import csv
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr

import rcjax as rc
from rcjax import cli

TREE = "couple tree --degree 3 --height 3 -q 3 --pairs 64 --engine xla"
REGULAR = "couple regular --degree 3 -n 8 -q 2 --pairs 64 --engine xla"
BAD_RANGES = ["0.5:0.6", "0.5:0.02:0.6", "0.5:0.6:0.03", "0:1:0", "0:1:1e-9", "0:inf:1", "0:nan:1"]
COMMAND = [sys.executable, "-c", "from rcjax.cli import main; main()"]


@pytest.fixture
def rcjax(monkeypatch, capsys, tmp_path):
    """Run a command line in an empty folder, and return its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))

    def run(line):
        monkeypatch.setattr(sys, "argv", ["rcjax", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code or 0, *capsys.readouterr()

    return run


def in_python(p, seed=0):
    model = rc.RandomCluster(rc.graphs.tree(3, 3), p, 3)
    return rc.coupling_times(seed, model, 64, engine="xla")


@pytest.mark.slow
def test_the_command_is_the_call(rcjax, tmp_path):
    status, text, errors = rcjax(f"{TREE} -p 0.85 --seed 5 --out run.nc --plot run.png")
    expected = in_python(0.85, 5)
    assert (status, errors) == (0, "")
    assert expected.summary() in text
    assert f"at most {expected.mixing_time_bound()} updates" in text
    np.testing.assert_array_equal(xr.load_dataset("run.nc").times, expected.times)
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")


def test_json_is_strict_under_censoring(rcjax):
    _, text, errors = rcjax(f"{TREE} -p 0.85 --max-steps 20 --json --progress")
    data = json.loads(text, parse_constant=pytest.fail)
    assert (data["mean"]["lower_bound"], data["mean"]["high"]) == (True, None)
    assert data["censored"] + data["coalesced"] == data["pairs"] == 64
    assert data["mixing_time"]["bound"] is None
    assert "/64 pairs" in errors


@pytest.mark.slow
def test_fresh_graphs_bound_no_mixing_time(rcjax):
    assert "its own graph" in rcjax(f"{REGULAR} -p 0.5 --fresh-graph")[1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{TREE} -p 1.5", "p must lie"),
        (f"{TREE} -p 0,85", "ambiguous"),
        (f"{TREE} -p 0.5,0.5", "repeats"),
        (f"{TREE} -p high", "not a number"),
        (f"{TREE} -p 0.5 -q 0.5", "q ≥ 1"),
        (f"{TREE} -p 0.5 --epsilon 2", "--epsilon"),
        (f"{TREE} -p 0.5 --fresh-graph", "random graph"),
        (f"{TREE} -p 0.5 --out none/run.nc", "does not exist"),
        (f"{TREE} -p 0.5 --out a.png --plot a.png", "overwrite"),
        (f"{TREE} -p 0.5 --out table.csv", "--csv"),
        (f"{TREE} -p 0.5,0.6 --out table.tsv", "netCDF"),
        (f"{TREE} -p 0.5 --csv table.csv", "needs a grid"),
        (f"{TREE} -p 0.5,0.6 --csv none/table.csv", "cannot write"),
        (f"{TREE} -p 0.5,0.6 --csv a.dat --out a.dat", "overwrite"),
        *((f"{TREE} -p {text}", "not a range") for text in BAD_RANGES),
        (f"{REGULAR} -p 0.5 -n 8:9:0.5", "not a whole number"),
        (TREE, "Missing option"),
        (f"{REGULAR} -p 0.5 -n 10,000", "ambiguous"),
        ("couple file none.txt -p 0.5 -q 2", "none.txt"),
    ],
)
def test_errors_are_one_line(rcjax, line, cause):
    status, text, errors = rcjax(line)
    assert status > 0
    assert (text, errors.count("\n")) == ("", 1)
    assert cause in errors
    assert not os.listdir()


def test_a_grid_is_the_scan(rcjax, tmp_path):
    status, text, _ = rcjax(f"{TREE} -p 0.8,0.9 --out grid.nc --plot grid.png")
    options = {"degree": 3, "height": 3, "q": 3, "pairs": 64, "engine": "xla"}
    expected = rc.scan(0, rc.coupling_times, graph=rc.graphs.tree, p=[0.8, 0.9], **options)
    assert status == 0
    assert str(rc.CouplingTimes(expected.isel(p=1)).mean()) in text.splitlines()[-2]
    np.testing.assert_array_equal(xr.load_dataset("grid.nc").times, expected.times)
    assert (tmp_path / "grid.png").exists()

    points = json.loads(rcjax(f"{TREE} -p 0.7,0.8,0.9 --out grid.nc --json")[1])["points"]
    assert [point["p"] for point in points] == [0.7, 0.8, 0.9]
    assert points[0]["result"]["mean"]["value"] == in_python(0.7, points[0]["seed"]).mean().value
    assert "lacks" in rcjax(f"{TREE} -p 0.7,0.8 --out grid.nc")[2]
    assert "(64 censored)" in rcjax(f"{TREE} -p 0.7,0.8 --max-steps 5")[1]


@pytest.mark.slow
def test_a_range_is_the_list_that_it_spells(rcjax):
    listed = rcjax(f"{TREE} -p 0.1,0.2,0.3,0.9 --height 3,2 --json")
    assert rcjax(f"{TREE} -p 0.1:0.3:0.1,0.9 --height 3:2:-1 --json") == listed
    assert json.loads(listed[1])["axes"] == {"height": [3, 2], "p": [0.1, 0.2, 0.3, 0.9]}


def test_the_csv_table_has_a_row_for_each_point(rcjax):
    points = json.loads(rcjax(f"{TREE} -p 0.8,0.9 -q 2,3 --csv table.csv --json")[1])["points"]
    with open("table.csv") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:2] == ["p", "q"]
    for row, point in zip(rows, points, strict=True):
        assert (float(row["p"]), float(row["q"])) == (point["p"], point["q"])
        assert int(row["seed"]) == point["seed"]
        assert float(row["mean_time"]) == point["result"]["mean"]["value"]


def test_a_grid_keeps_its_seeds(rcjax):
    points = json.loads(rcjax(f"{TREE} -p 0.8,0.9 --json")[1])["points"]
    assert [point["seed"] for point in points] == [220505138536768959, 440667272231387396]


@pytest.mark.slow
@pytest.mark.parametrize("coupling", ["--beta 0.7", f"-p {-np.expm1(-0.7)}"])
def test_weights_multiply_the_coupling_or_are_said_to_be_unused(rcjax, coupling):
    Path("ring.txt").write_text("1 2 2\n2 3 0.5\n3 4 0\n4 1 1\n")
    line = f"couple file ring.txt {coupling} -q 3 --pairs 64 --engine xla"
    status, _, errors = rcjax(f"{line} --weighted --out run.nc")
    assert (status, "not used" in errors) == (0, False)
    expected = -np.expm1(-0.7 * np.array([2, 0.5, 0, 1]))
    np.testing.assert_allclose(rc.load("run.nc").dataset.attrs["p"], expected)
    assert "weights are not used" in rcjax(line)[2]
    assert "--weighted needs weights" in rcjax(f"{line} --weighted --weights ignore")[2]
    assert "overwrite" in rcjax(f"{line} -q 2,3 --csv ring.txt")[2]


def test_ctrl_c_while_a_graph_is_read_is_only_an_interrupt(rcjax, monkeypatch):
    def stopped(*_, **__):
        raise KeyboardInterrupt

    Path("path.txt").write_text("1 2\n2 3\n")
    monkeypatch.setattr(np, "loadtxt", stopped)
    status, text, errors = rcjax("couple file path.txt -p 0.5 -q 2")
    assert (status, text, errors.count("\n")) == (130, "", 1)
    assert errors.startswith("rcjax: interrupted")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "engine"),
    [
        (f"{TREE} -p 0.85", "xla"),
        ("sample triangular --side 2 -p 0.5 -q 2 --draws 50 --engine xla", "xla"),
        ("sample honeycomb --side 2 -p 0.5 -q 2 --dynamics perfect --samples 50", "compiled"),
        ("mean-field sample -n 30 --lam 2.8 -q 3", "compiled"),
        ("mean-field escape -n 30 --lam 2.8 -q 3", "compiled"),
        ("mean-field escape -n 30 --lam 2.8 -q 3 --rare --samples 4000", "compiled"),
        ("mean-field theory -q 3", None),
        ("tree -p 0.8 -q 3", None),
    ],
)
def test_every_command_says_where_it_ran(rcjax, line, engine):
    text, data = rcjax(line)[1], json.loads(rcjax(f"{line} --json")[1])
    assert data.get("engine") == engine
    assert data["device"] in (jax.default_backend(), jax.devices()[0].device_kind, "cpu")
    assert f"on {data['device']}" in text
    assert engine is None or f"{engine} engine" in text


@pytest.mark.slow
def test_points_of_one_size_share_their_random_graph(rcjax):
    rcjax(f"{REGULAR} -p 0.4,0.5 --seed 3 --out grid.nc")
    tails = xr.load_dataset("grid.nc", group="parameters").edge_tails
    np.testing.assert_array_equal(tails, rc.graphs.random_regular(3, 3, 8).edges[:, 0])


def test_an_interrupt_prints_the_partial_result(rcjax, monkeypatch):
    partial = rc.CouplingTimes(in_python(0.85).dataset.assign_attrs(partial=1))

    def stopped(*_, **__):
        raise rc.Interrupted("stopped", partial)

    monkeypatch.setattr(rc, "coupling_times", stopped)
    status, text, errors = rcjax(f"{TREE} -p 0.85 --out run.nc")
    assert (status, text) == (130, "")
    assert "PARTIAL" in errors
    assert "resumes from run.nc" in errors


def test_distributed_without_a_cluster(rcjax, monkeypatch):
    def no_cluster(**_):
        raise ValueError("coordinator_address should be defined.")

    monkeypatch.setattr(jax.distributed, "initialize", no_cluster)
    status, _, errors = rcjax(f"--distributed {TREE} -p 0.85")
    assert status == 1
    assert "JAX_COORDINATOR_ADDRESS" in errors


@pytest.mark.slow
def test_two_processes_print_one_result():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    shared = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    shared |= {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}
    shared |= {"JAX_NUM_PROCESSES": "2", "JAX_PLATFORMS": "cpu"}
    line = [*COMMAND, "--distributed", *TREE.split(), "-p", "0.8,0.9", "--json"]
    processes = [
        subprocess.Popen(line, env=shared | {"JAX_PROCESS_ID": rank}, stdout=subprocess.PIPE)
        for rank in "01"
    ]
    try:
        first, second = (process.communicate(timeout=200)[0] for process in processes)
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    assert second == b""
    for point in json.loads(first)["points"]:
        assert point["result"]["mean"]["value"] == in_python(point["p"], point["seed"]).mean().value


@pytest.mark.slow
def test_cached_code_gives_the_same_result(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment["XDG_CACHE_HOME"] = str(tmp_path)
    line = [*COMMAND, *TREE.split(), "-p", "0.85"]
    for _ in range(2):
        done = subprocess.run(line, env=environment, capture_output=True, text=True, check=True)
        assert in_python(0.85).summary() in done.stdout
        assert list(tmp_path.glob("rcjax/*/jit_*"))


def test_help_imports_nothing_heavy():
    code = "import sys, rcjax.cli; assert not {'numba', 'scipy', 'xarray'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
