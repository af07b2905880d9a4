"""`rcjax check`, on whatever device the tests have."""

import functools

import jax
import pytest

from rcjax import selftest
from rcjax.cli import check
from rcjax.engines import agreement, cuda


@pytest.mark.slow
def test_check_lists_what_it_found(capsys, monkeypatch):
    monkeypatch.setattr(selftest, "gpu_fault", lambda: None)
    check.command()
    printed = capsys.readouterr().out
    assert jax.__version__ in printed
    assert jax.devices()[0].device_kind in printed
    assert printed.count("equals plain XLA") >= 10
    assert printed.endswith("All is well.\n")


@pytest.fixture
def brief(monkeypatch):
    uses = selftest.uses()
    monkeypatch.setattr(selftest, "uses", functools.partial(dict, one=uses["swendsen-wang"]))
    monkeypatch.setattr(selftest, "speed", lambda device: 1.0)


def keeps_every_edge(among, edges, colours):
    pass


@pytest.mark.slow
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="a GPU does not run this kernel")
@pytest.mark.usefixtures("brief")
def test_wrong_kernel_fails_the_check(capsys, monkeypatch):
    monkeypatch.setattr(agreement, "narrow", keeps_every_edge)
    jax.clear_caches()
    with pytest.raises(ValueError, match="wrong on this device"):
        check.command()
    jax.clear_caches()
    assert "DIFFERS" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="there is a GPU")
@pytest.mark.usefixtures("brief")
def test_plugin_without_a_gpu_fails_the_check(monkeypatch):
    monkeypatch.setattr(cuda, "plugin_cuda", lambda: 13)
    with pytest.raises(ValueError, match="CUDA 13 is installed, but it has no GPU"):
        check.command()
