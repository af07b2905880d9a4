"""Trees: the recursion and its fixed points, exact answers, exact samples and spatial mixing."""

from .._names import from_stub

__getattr__, __dir__, __all__ = from_stub(__name__, __file__)
