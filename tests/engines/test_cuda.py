"""Every kernel compiles for CUDA, which needs the compiler but no GPU."""

import jax
import numpy as np
import pytest

import rcjax as rc
from rcjax.engines import compilers

cuda = pytest.importorskip("numba_cuda_mlir.cuda")

RING = rc.Potts(rc.graphs.torus(23), 1.0, 3)
STAR = rc.Graph([(0, v) for v in range(1, 50)], 50)


def one_step(chain):
    return chain.step(0, chain.init())


USES = {
    "narrow tree": lambda: one_step(rc.Glauber(rc.RandomCluster(rc.graphs.tree(3, 2), 0.5, 2))),
    "wide tree": lambda: one_step(rc.Glauber(rc.RandomCluster(STAR, 0.5, 2))),
    "any graph": lambda: one_step(rc.Glauber(RING)),
    "clusters": lambda: (one_step(rc.SwendsenWang(RING)), rc.observe(RING.graph, "open")),
    "spins": lambda: one_step(rc.PottsGlauber(RING)),
    "mean-field edges": lambda: one_step(rc.mean_field.Glauber(13, 2.0, 11)),
    "mean-field spins": lambda: one_step(rc.mean_field.PottsGlauber(13, 2.0, 11)),
}


@pytest.mark.parametrize("use", USES)
def test_kernel_compiles_to_ptx(use, monkeypatch):
    from numba_cuda_mlir import tools, types

    jax.clear_caches()  # a function that is already traced would not request its kernels
    requests = set()
    monkeypatch.setattr(compilers, "launcher", lambda *request: requests.add(request[:2]))
    monkeypatch.setattr(
        tools,
        "get_gpu_compute_capability",
        lambda as_type=str: (9, 0) if as_type is tuple else "sm_90",
    )
    jax.eval_shape(USES[use])
    assert requests
    for kernel, dtypes in requests:
        tables = [getattr(types, np.dtype(dtype).name)[:, ::1] for dtype in (np.int32, *dtypes)]
        entry = compilers.cuda_entry(kernel, len(dtypes))
        ptx, _ = cuda.compile_ptx(entry, (types.int64, *tables), cc=(9, 0))
        assert ".entry" in ptx
        assert "st.global" in ptx
