import pytest


@pytest.fixture(autouse=True)
def _no_disk_cache(monkeypatch):
    """A command run in this process must not turn on JAX's cache for the other tests."""
    monkeypatch.setattr("rcjax.cli._keep_compiled_code", lambda: None)
