"""Every kernel compiles for CUDA, which needs the compiler but no GPU."""

import jax
import numpy as np
import pytest

import rcjax as rc
from rcjax.engines import compilers

cuda = pytest.importorskip("numba_cuda_mlir.cuda")

PATH = rc.Graph([(0, 1), (1, 2)], 3, [[0, 2]])
STAR = rc.Graph([(0, v) for v in range(1, 50)], 50)
TRIANGLE = rc.Graph([(0, 1), (1, 2), (2, 0)], 3)


def glauber_step(graph):
    chain = rc.Glauber(rc.RandomCluster(graph, 0.5, 2), engine="compiled")
    return chain.advance(0, chain.init())


USES = {
    "narrow tree": lambda: glauber_step(PATH),
    "wide tree": lambda: glauber_step(STAR),
    "any graph": lambda: glauber_step(TRIANGLE),
}


@pytest.mark.parametrize("use", USES)
def test_kernel_compiles_to_ptx(use, monkeypatch):
    from numba_cuda_mlir import tools, types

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
