"""What scalar kernels use beside Python's operators."""

from typing import Any

import numpy as np

# Kernels widen what they load: Numba would otherwise mix signed and unsigned types into floats.
int64: Any = np.int64
