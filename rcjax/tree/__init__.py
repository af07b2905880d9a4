"""Trees: the recursion and its fixed points, exact answers, exact samples and spatial mixing."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
