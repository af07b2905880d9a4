"""The built-in dynamics by name. Importing this needs no JAX, so `rcjax --help` can read it."""

import pkgutil
from collections.abc import Mapping

# Each class takes (model, *, engine).
ON_GRAPH: Mapping[str, str] = {
    "glauber": "rcjax.dynamics.glauber:Glauber",
    "swendsen-wang": "rcjax.dynamics.swendsen_wang:SwendsenWang",
    "chayes-machta": "rcjax.dynamics.chayes_machta:ChayesMachta",
    "potts-glauber": "rcjax.dynamics.potts_glauber:PottsGlauber",
    "wolff": "rcjax.dynamics.wolff:Wolff",
}

# Each class takes (n, lam, q, *, engine).
ON_COMPLETE_GRAPH: Mapping[str, str] = {
    "swendsen-wang": "rcjax.dynamics.complete.swendsen_wang:SwendsenWang",
    "chayes-machta": "rcjax.dynamics.complete.chayes_machta:ChayesMachta",
    "potts-glauber": "rcjax.dynamics.complete.potts_glauber:PottsGlauber",
    "glauber": "rcjax.dynamics.complete.glauber:Glauber",
}


def load(table: Mapping[str, str], name: str) -> type:
    """Import the class that has this name in the table."""
    return pkgutil.resolve_name(table[name])


def name_of(table: Mapping[str, str], cls: type) -> str | None:
    """Return the name of this very class in the table. A subclass has none."""
    place = f"{cls.__module__}:{cls.__qualname__}"
    return next((name for name in table if table[name] == place), None)
