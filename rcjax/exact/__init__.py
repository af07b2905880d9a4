"""Exact answers on small graphs, by enumerating every set of open edges."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
