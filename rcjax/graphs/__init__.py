"""Graphs: trees, lattices, random graphs, boundaries, files and conversions."""

from .._names import from_stub

__getattr__, __dir__, __all__ = from_stub(__name__, __file__)
