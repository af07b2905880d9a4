"""The complete graph with p = lam / n: theory, chains, exact answers and escape times."""

from .._names import from_stub

__getattr__, __dir__, __all__ = from_stub(__name__, __file__)
