"""The random-cluster and Potts models in JAX.

Importing rcjax turns on JAX's 64-bit mode. Without it, a caller's own `jit` or `grad` would round p
to float32 before rcjax saw it. It also keeps `jax.distributed` from swallowing SIGTERM.
"""

from . import _process
from ._names import from_stub

_process.prepare()

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = from_stub(__name__, __file__)
