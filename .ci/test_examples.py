"""Runs what users copy: the examples of the README and the docs, the experiments, the notebooks."""

import math
import re
import shlex
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parent.parent
# A block of code, and the block of text that follows it at once, which is its output.
EXAMPLE = re.compile(
    r"^```(python|sh)\n(.*?)^```\n(?:\n*```text\n(?!rcjax )(.*?)^```)?", re.MULTILINE | re.DOTALL
)
NUMBER = re.compile(r"(\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)")
END_OF_BLOCK = "=== end of block ==="


def files(*patterns):
    paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def run(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return done.stdout


def same_number(shown, printed):
    """Another processor may round the last digit that is shown in the other direction."""
    shown, printed = (Decimal(text.replace(",", "")) for text in (shown, printed))
    exponent = shown.as_tuple().exponent
    return math.isclose(
        shown, printed, rel_tol=1e-8, abs_tol=1.01 * 10**exponent if exponent else 0
    )


def same_line(shown, printed):
    shown, printed = (NUMBER.split(" ".join(line.split())) for line in (shown, printed))
    return shown[::2] == printed[::2] and all(map(same_number, shown[1::2], printed[1::2]))


def check_output(shown, printed):
    """A page may leave lines out, and may put … in their place."""
    remaining = iter(printed.splitlines())
    for line in shown.splitlines():
        if line.strip() not in ("", "…", "..."):
            found = any(same_line(line, other) for other in remaining)
            assert found, f"the page shows\n{line}\nbut its example prints\n{printed}"


def test_a_stale_output_is_noticed():
    printed = "pairs  4,096\nmean  0.4093 ± 1.2e-05\ndone"
    check_output("pairs 4,096\n…\ndone", printed)
    check_output("mean  0.4094 ± 1.2e-05", printed)
    for stale in "pairs  4,097", "mean  0.4095 ± 1.2e-05", "mean  0.4093", "done\npairs  4,096":
        with pytest.raises(AssertionError):
            check_output(stale, printed)


@files("README.md", "docs/*.md")
def test_page(path, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.delenv("XLA_FLAGS", raising=False)
    text = path.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (path.parent / target).exists(), f"broken link to {target}"
    examples = EXAMPLE.findall(text)

    if blocks := [(code, shown) for language, code, shown in examples if language == "python"]:
        program = f"print({END_OF_BLOCK!r})\n".join(code for code, _ in blocks)
        (tmp_path / "example.py").write_text(program, encoding="utf-8")
        outputs = run([sys.executable, "example.py"], tmp_path).split(END_OF_BLOCK)
        for (_, shown), printed in zip(blocks, outputs, strict=True):
            check_output(shown, printed)

    for language, code, shown in examples:
        commands = re.findall(r"(?:^|&& )(rcjax .*)", code.replace("\\\n", ""), re.MULTILINE)
        if language == "sh" and commands:
            outputs = [run(shlex.split(command, comments=True), tmp_path) for command in commands]
            check_output(shown, "".join(outputs))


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
