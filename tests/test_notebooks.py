"""The cell with which every notebook starts, run against a stand-in for pip."""

import importlib.util
import json
import subprocess
from importlib.machinery import ModuleSpec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
FIRST_CELLS = {
    "".join(json.loads(path.read_bytes())["cells"][0]["source"])
    for path in ROOT.glob("notebooks/*.ipynb")
}
URL = "https://example.invalid/rcjax.git"


@pytest.fixture
def installs(monkeypatch):
    """Return a function that runs the cell, and gives what it asks pip to install."""

    def run(source, modules, status=0):
        asked = []

        def pip(command, **options):
            asked.append(command[-1])
            return subprocess.CompletedProcess(command, status, "", "the cause")

        specs = {name: ModuleSpec(name, None, origin=origin) for name, origin in modules.items()}
        (cell,) = FIRST_CELLS
        with monkeypatch.context() as patch:
            patch.setattr(importlib.util, "find_spec", specs.get)
            patch.setattr(subprocess, "run", pip)
            exec(cell.replace('SOURCE = ""', f"SOURCE = {source!r}"), {})
        return asked

    return run


def test_nothing_happens_where_rcjax_is_installed(installs):
    assert installs("", {"rcjax": "__init__.py"}) == installs(URL, {"rcjax": "__init__.py"}) == []


@pytest.mark.parametrize("cuda", ["", "cuda12", "cuda13"])
def test_extra_matches_the_plugin(installs, cuda):
    modules, extra = ({f"jax_{cuda}_plugin": None}, f"[{cuda}]") if cuda else ({}, "")
    for source in URL, f"git+{URL}":
        assert installs(source, modules) == [f"rcjax{extra} @ git+{URL}"]


def test_clone_named_rcjax_is_installed_by_path(installs, tmp_path, monkeypatch):
    clone = tmp_path.resolve() / "rcjax"
    clone.mkdir()
    (clone / "pyproject.toml").touch()
    monkeypatch.chdir(tmp_path)
    assert installs("rcjax", {"rcjax": None}) == [f"rcjax @ {clone.as_uri()}"]


def test_failures_name_their_cause(installs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for source in "", "rcjax":
        with pytest.raises(RuntimeError, match="set SOURCE"):
            installs(source, {})
    with pytest.raises(RuntimeError, match="the cause"):
        installs(URL, {}, status=1)
