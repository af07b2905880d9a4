"""Graphs: trees, lattices, random regular graphs, boundaries, files and conversions."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
