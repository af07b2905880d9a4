"""The two Glauber kernels compile for CUDA, by the engines' own check."""

import pytest
from engines import test_cuda

from rcjax import mean_field


@pytest.mark.parametrize("dynamics", [mean_field.Glauber, mean_field.PottsGlauber])
def test_kernel_compiles(dynamics, monkeypatch):
    chain = dynamics(13, 2.0, 11)
    monkeypatch.setitem(test_cuda.USES, "mean field", lambda: chain.step(0, chain.init()))
    test_cuda.test_kernel_compiles_to_ptx("mean field", monkeypatch)
