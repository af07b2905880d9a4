import json

import pytest
from support import reference
from typer.testing import CliRunner

from rcjax.cli import app


@pytest.fixture(autouse=True)
def _no_disk_cache(monkeypatch):
    monkeypatch.setattr("rcjax.cli._keep_compiled_code", lambda: None)


def run(*arguments):
    return CliRunner().invoke(app, ["tree", *map(str, arguments)], catch_exceptions=False).stdout


@pytest.mark.slow
def test_json_matches_the_reference():
    case = reference("tree_recursion")["cases"][1]
    data = json.loads(run("-p", case["p"], "-q", case["q"], "--degree", 3, "--json", "--check"))
    assert data["regime"] == "between p_u and p_s"
    assert [point["y"] for point in data["fixed_points"]] == pytest.approx(case["fixed_points"])
    for name in ("p_u", "p_c", "p_s", "beta_star", "dbeta_star_dp", "dy_star_dq"):
        assert data[name] == pytest.approx(case[name], rel=1e-10)
    assert data["check"]["closed_form"]["beta_star"] == pytest.approx(case["beta_star"])


@pytest.mark.parametrize(("p", "regime"), [(0, "below p_u"), (0.75, "at p_u or p_s"), (1, "above")])
def test_text_and_plot(p, regime, tmp_path):
    text = run("-p", p, "-q", 3, "--plot", tmp_path / "g.png")
    assert regime in text
    assert "nan" not in text
    assert (tmp_path / "g.png").read_bytes().startswith(b"\x89PNG")
