"""Public names that are listed in a package's `__init__.pyi` and imported on first use.

lazy_loader does the same, but refuses a name that lives outside the package.
"""

import ast
import importlib
from collections.abc import Callable
from pathlib import Path


def from_stub(
    package: str, file: str
) -> tuple[Callable[[str], object], Callable[[], list[str]], list[str]]:
    """Return a package's `__getattr__`, `__dir__` and `__all__`."""
    stub = ast.parse(Path(file).with_suffix(".pyi").read_bytes())
    origins = {
        alias.name: "." * line.level + (line.module or alias.name)
        for line in stub.body
        if isinstance(line, ast.ImportFrom)
        for alias in line.names
    }

    def find(name: str) -> object:
        if name not in origins:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(origins[name], package)
        return module if origins[name] == f".{name}" else getattr(module, name)

    return find, lambda: sorted(origins), sorted(origins)
