"""Immutable dataclasses that JAX can trace, with validation that runs only on construction."""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

import jax

T = TypeVar("T")


def static(*, default: Any = dataclasses.MISSING) -> Any:
    """Mark a field as part of the compiled program: it must hash, and changing it recompiles."""
    return dataclasses.field(default=default, metadata={"static": True})


def _assemble(cls: type[T], fields: dict[str, Any]) -> T:
    instance = object.__new__(cls)
    vars(instance).update(fields)
    return instance


def replace(instance: T, **changes: Any) -> T:
    """Copy a `pytree` instance with some fields changed, without validating them."""
    return _assemble(type(instance), vars(instance) | changes)


def _assign_once(self: Any, name: str, value: Any) -> None:
    if name in vars(self):
        raise AttributeError(f"{type(self).__name__} is immutable: build a new one to set {name}")
    vars(self)[name] = value


@dataclass_transform(field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """Make a class an immutable dataclass whose fields are traced unless marked `static`.

    The class may define its own `__init__`. JAX rebuilds instances without calling it.
    """
    fields = dataclasses.fields(dataclasses.dataclass(cls, eq=False))  # type: ignore[arg-type]
    fixed = [field.name for field in fields if field.metadata.get("static")]
    traced = [field.name for field in fields if field.name not in fixed]

    def flatten(instance: T) -> tuple[list[Any], tuple[Any, ...]]:
        values = vars(instance)
        children = [(jax.tree_util.GetAttrKey(name), values[name]) for name in traced]
        return children, tuple(values[name] for name in fixed)

    def unflatten(constants: tuple[Any, ...], children: Any) -> T:
        return _assemble(cls, dict(zip(fixed + traced, (*constants, *children), strict=True)))

    cls.__setattr__ = _assign_once  # type: ignore[method-assign]
    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
    return cls
