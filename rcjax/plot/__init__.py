"""Figures. Each function draws plain data, and returns the Matplotlib figure."""

from .._names import from_stub

__getattr__, __dir__, __all__ = from_stub(__name__, __file__)
