"""Runs what users copy: the examples of the README and the docs, the experiments, the notebooks."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parent.parent


def files(*patterns):
    paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def run(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command}\n{done.stderr}"


@files("README.md", "docs/*.md")
def test_page(path, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    text = path.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (path.parent / target).exists(), f"broken link to {target}"
    if code := re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        (tmp_path / "example.py").write_text("\n".join(code), encoding="utf-8")
        run([sys.executable, "example.py"], tmp_path)
    for block in re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        for line in re.findall(r"(?:^|&& )(rcjax .*)", block.replace("\\\n", ""), re.MULTILINE):
            run(shlex.split(line, comments=True), tmp_path)


@files("experiments/[0-9]*.py")
def test_experiment(path, tmp_path):
    run([sys.executable, path, "--out", tmp_path], tmp_path)
    assert {file.suffix for file in tmp_path.iterdir()} >= {".nc", ".png"}


@files("notebooks/*.ipynb")
def test_notebook(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    assert "image/png" in nbformat.writes(notebook), "stored without its figures"
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    assert "image/png" in nbformat.writes(notebook)
