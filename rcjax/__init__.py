"""The random-cluster and Potts models in JAX.

Importing rcjax turns on JAX's 64-bit mode and changes no other setting. Without it, a caller's
own `jit` or `grad` would round p to float32 before rcjax saw it.
"""

import os
import sys

from ._names import from_stub

# JAX is left unimported where possible, so that `rcjax --help` need not wait for it.
if "jax" in sys.modules:
    sys.modules["jax"].config.update("jax_enable_x64", True)
else:
    os.environ["JAX_ENABLE_X64"] = "1"

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = from_stub(__name__, __file__)
