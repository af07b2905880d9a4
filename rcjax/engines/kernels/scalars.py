"""What scalar kernels use beside Python's operators."""

from typing import Any

import numpy as np

# Kernels widen what they load: Numba would otherwise mix signed and unsigned types into floats.
int64: Any = np.int64
float64: Any = np.float64
# An unsigned index skips the check for counting from the end.
uint32: Any = np.uint32
uint64: Any = np.uint64
