"""The dynamics that a call is given: built from a name, or the user's own, and its identity."""

import dataclasses
import inspect
import numbers
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr

from .. import _checks
from .._checks import Array
from .._pytree import Tree, pytree, replace, static
from ..dynamics import registry
from ..engines.engine import EngineChoice
from ..engines.spins import MAX_COLOURS
from ..ensemble import store
from ..model import MOST_COLOURS
from . import functions
from .functions import Fingerprint

_MOST_THINNING = 10**6  # a run cannot be stopped between two draws


def automatic(
    q: float, active: int | None, most_colours: int = MAX_COLOURS
) -> tuple[str, int | None]:
    """Return the name that "auto" stands for, and its number of active colours."""
    if q.is_integer() and q <= most_colours:
        return "swendsen-wang", active
    if q > 1:
        return "chayes-machta", min(int(q), MOST_COLOURS) if active is None else active
    return "glauber", active


def built_in(
    table: Mapping[str, str], name: str, *model: object, active: int | None, engine: EngineChoice
) -> Tree:
    """Build the dynamics that has this name in a table of the registry."""
    cls = registry.load(table, _checks.choice("dynamics", name, table))
    if active is not None and "active" in inspect.signature(cls).parameters:
        return cls(*model, active=active, engine=engine)
    if active not in (None, 1):
        raise ValueError(f"active applies only to 'chayes-machta': leave it out for {name!r}")
    return cls(*model, engine=engine)


def spaced(dynamics: Tree, every: float, built_in: bool = True) -> tuple[Tree, Fraction]:
    """Return the dynamics to run for a draw every so many steps, and that distance exactly.

    For a part of a step, the step is shortened to the nearest whole number of updates.
    """
    wanted = _checks.real("every", every, 0, strict=True)
    if wanted.ndim or (wanted > 1 and wanted % 1):
        raise ValueError(f"every must be one whole number, or a fraction below 1, got {every}")
    if wanted >= 1:
        return dynamics, Fraction(_checks.integer("every", every, 1, _MOST_THINNING))
    if not built_in or not hasattr(dynamics, "updates"):
        raise ValueError(
            f"every={every} needs a built-in dynamics whose sweep is many updates, such as "
            "glauber or potts-glauber: for this one, every must be a whole number"
        )
    whole = int(dynamics.updates)
    updates = max(round(float(wanted) * whole), 1)
    return replace(dynamics, updates=updates), Fraction(updates, whole)


@dataclasses.dataclass(frozen=True)
class _Closure:
    """An object that JAX cannot trace. The fingerprint beside it decides what is recompiled."""

    value: object = dataclasses.field(compare=False)


@pytree
class Held:
    """A user's object or function as a pytree. Its arrays are traced, if it is a pytree itself."""

    traced: Tree
    closure: _Closure | None = static()
    fingerprint: Fingerprint | None = static()

    @staticmethod
    def of(value: object, built_in: bool = False) -> "Held":
        """Hold the value, as yet with no fingerprint."""
        if built_in or survives_tracing(value):
            return Held(value, None, None)
        return Held(None, _Closure(value), None)

    @property
    def value(self) -> Tree:
        """The object itself."""
        return self.traced if self.closure is None else self.closure.value

    def _traced_in(self, use: Callable[..., Tree], *arrays: Tree) -> tuple[ClosedJaxpr, Tree]:
        return functions.trace(lambda held, *given: use(held.value, *given), self, *arrays)

    def shapes(self, use: Callable[..., Tree], *arrays: Tree) -> Tree:
        """Return the shapes of `use(value, *arrays)`."""
        return self._traced_in(use, *arrays)[1]

    def identified(self, use: Callable[..., Tree], *arrays: Tree) -> "Held":
        """Add the fingerprint of `use(value, *arrays)`, for any arrays of these shapes."""
        program, _ = self._traced_in(use, *arrays)
        return Held(self.traced, self.closure, functions.fingerprint(program))

    @property
    def opaque(self) -> bool:
        """Whether the value calls the host, so that `digest` does not settle what it does."""
        return self.fingerprint is not None and self.fingerprint.opaque

    @property
    def digest(self) -> str:
        """A hash of what the value computes, and of the arrays that it holds."""
        assert self.fingerprint is not None
        arrays = map(functions.as_numbers, jax.tree.leaves(self.traced))
        return store.digest(self.fingerprint.digest, *arrays)


def survives_tracing(value: object, but_for: Collection[str] = ()) -> bool:
    """Tell whether JAX can take the value apart into numbers, and put all of it together again."""
    leaves, structure = jax.tree.flatten(value)
    if not all(isinstance(leaf, Array | numbers.Number | np.generic) for leaf in leaves):
        return False
    rebuilt = jax.tree.unflatten(structure, leaves)
    return getattr(value, "__dict__", {}).keys() <= {*getattr(rebuilt, "__dict__", {}), *but_for}


def is_built_in(dynamics: object) -> bool:
    """Tell whether a name, options and a model say all about this dynamics."""
    return bool(registry.name_of(registry.ON_GRAPH, type(dynamics))) and hasattr(dynamics, "model")


def identify(
    given: object, held: Held, use: Callable[..., Tree], *shapes: Tree
) -> tuple[Held, dict[str, object]]:
    """Return the dynamics for a job to hold, and the attributes by which a saved run knows it.

    A built-in one is known by its name and options, and any other by what it computes.

    Args:
        given: the dynamics as the caller gave it.
        held: the form of it that runs.
        use: calls all of the dynamics that the job will, on arrays of the shapes that follow.
        shapes: the other arguments of `use`.
    """
    options, name = dict(getattr(given, "options", {})), str(getattr(given, "name", ""))
    if is_built_in(given):
        name = name or str(registry.name_of(registry.ON_GRAPH, type(given)))
        # A call with no field lacks that attribute, so the name must tell it that a file differs.
        in_field = vars(given)["model"].field_if_any is not None
        return held, options | {"dynamics": f"{name} (in a field)" if in_field else name}
    if name.partition(" ")[0] in ("", *registry.ON_GRAPH):  # no run may pass for a built-in one
        name = type(given).__name__
    held = held.identified(use, *shapes)
    return held, options | {"dynamics": name, "dynamics_digest": held.digest}


def entries(state: Tree) -> int:
    """Return how many numbers a state holds, or 1 if none."""
    return max(sum(map(np.size, jax.tree.leaves(state))), 1)


def settled(first: Tree, following: Tree) -> Tree:
    """Return a first state in the dtypes of the state that follows it, if their shapes agree."""
    before, after = (jax.tree.map(np.shape, state) for state in (first, following))
    if jax.tree.flatten(before) != jax.tree.flatten(after):
        raise TypeError(f"step must return a state shaped like the first, {before}, got {after}")
    if any(jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) for leaf in jax.tree.leaves(following)):
        raise TypeError("a state cannot hold a key: use the fresh one that each step is given")
    return jax.tree.map(lambda old, new: jnp.asarray(old).astype(new.dtype), first, following)
