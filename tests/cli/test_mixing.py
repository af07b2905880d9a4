import json

import pytest
from typer.testing import CliRunner

import rcjax as rc
from rcjax.cli import app, couple, mixing

K4 = "mixing complete -n 4 -q 3 --pairs 256 --epsilon 0.2"


def rcjax(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def in_python(seed, p, **options):
    return rc.mixing_profile(seed, rc.RandomCluster(rc.graphs.complete(4), p, 3), 256, **options)


@pytest.mark.slow
def test_the_command_is_the_call(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line, expected = f"{K4} -p 0.6 --confidence 0.9 --out run.nc", in_python(0, 0.6, confidence=0.9)
    assert expected.summary(0.2) in rcjax(f"{line} --plot run.png")
    assert (tmp_path / "run.png").stat().st_size
    data = json.loads(rcjax(f"{line} --json"))
    assert data["lower"] == expected.lower.tolist() == rc.load("run.nc").lower.tolist()
    assert (data["mixing_time"]["low"], data["mixing_time"]["high"]) == expected.mixing_time(0.2)
    assert data["relaxation_time"]["high"] == expected.coupling_times.relaxation_time(0.9).high


def test_a_grid_tabulates_the_mixing_time_at_its_epsilon(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = rcjax(f"{K4} -p 0.3,0.6 --out scan.nc --csv scan.csv")
    point = rc.load("scan.nc").sel(p=0.6)
    low, high = in_python(int(point.seed), 0.6).mixing_time(0.2)
    assert f"0.6  [{low}, {high}]" in text
    assert "mixing_time_high" in (tmp_path / "scan.csv").read_text()


def test_it_takes_every_graph_that_couple_does_and_refuses_a_small_q():
    names = [{each.name for each in module.app.registered_commands} for module in (couple, mixing)]
    assert names[0] == names[1]
    with pytest.raises(ValueError, match="needs q ≥ 1"):
        rcjax("mixing complete -n 4 -p 0.5 -q 0.5")
