"""Exact answers on small graphs, by enumerating every set of open edges."""

from .._names import from_stub

__getattr__, __dir__, __all__ = from_stub(__name__, __file__)
