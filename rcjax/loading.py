"""Reading saved results back."""

import os
from typing import Any

from .ensemble import store
from .jobs import perfect
from .results.coupling import CouplingTimes

_PRESENT = {"coupling times": CouplingTimes, "perfect samples": perfect.present}


def load(path: str | os.PathLike[str]) -> Any:
    """Return what the call that wrote this file returned, or its partial result if it is unfinished."""
    result, _ = store.read(path)
    return _PRESENT[result.attrs["kind"]](result)
