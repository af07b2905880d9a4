"""What scalar kernels use beside Python's operators."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

# Flat arrays. Their entries are of a machine type, which a type checker would mix up with `int`.
Integers: TypeAlias = np.ndarray[tuple[int], Any]
Floats: TypeAlias = np.ndarray[tuple[int], Any]
Value: TypeAlias = Any  # a number in a kernel, and a JAX array where plain JAX shares the function

# Kernels widen what they load: Numba would otherwise mix signed and unsigned types into floats.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
float64: Callable[[Any], float] = np.float64
uint32: Callable[[Any], int] = np.uint32  # type: ignore[assignment]

# Each compiler fills this in. A CPU pays for branches that it mispredicts, and a GPU for stores.
ON_GPU = False


def prefetch(array: Integers, index: int) -> None:
    """Tell a CPU that an entry will be needed soon. Any index is safe, and nothing changes."""
