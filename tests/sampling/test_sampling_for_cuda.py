"""The sampling kernels compile for CUDA, by the engines' own check."""

import jax
import pytest
from engines import test_cuda

import rcjax as rc
from rcjax.dynamics.observables import observe

RING = rc.graphs.torus(23)


def potts_step():
    chain = rc.PottsGlauber(rc.Potts(RING, 1.0, 3), engine="compiled")
    return chain.step(0, chain.init())


def cluster_step():
    chain = rc.SwendsenWang(rc.Potts(RING, 1.0, 3), engine="compiled")
    return chain.step(0, chain.init())


def labels_and_census():
    return observe(RING, "open", engine="compiled")


@pytest.mark.parametrize("use", [potts_step, cluster_step, labels_and_census])
def test_kernel_compiles(use, monkeypatch):
    jax.clear_caches()  # a function that is already traced would not request its kernels
    monkeypatch.setitem(test_cuda.USES, "sampling", use)
    test_cuda.test_kernel_compiles_to_ptx("sampling", monkeypatch)
