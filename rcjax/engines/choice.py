"""Which engine runs."""

import warnings
from importlib.util import find_spec

import jax

from .. import _checks

# XLA leaves half of an AVX-512 register unused unless asked. Only an outermost jit can ask.
WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}

_COMPILERS = {"cpu": "numba", "gpu": "numba_cuda_mlir"}


def resolve(engine: str) -> str:
    """Return "compiled" or "xla". "auto" is the faster one that can run on the default device."""
    if _checks.choice("engine", engine, ("auto", "compiled", "xla")) == "xla":
        return engine
    backend = jax.default_backend()
    if backend in _COMPILERS and find_spec(_COMPILERS[backend]):
        return "compiled"
    problem = f"the compiled engine does not run on {backend}"
    if backend in _COMPILERS:
        target = '".[cuda]"' if backend == "gpu" else "."
        problem += f" without {_COMPILERS[backend]}: run `pip install {target}` in rcjax's folder"
    if engine == "compiled":
        raise ValueError(problem)
    warnings.warn(f"using the slower xla engine, as {problem}", stacklevel=3)
    return "xla"
