"""Immutable dataclasses that JAX can trace, with validation that runs only on construction."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias, TypeVar, dataclass_transform

import jax

T = TypeVar("T")

Tree: TypeAlias = Any  # arrays in any nest of containers, which no type can spell out


def static(*, default: object = dataclasses.MISSING) -> Any:
    """Mark a field as part of the compiled program: it must hash, and changing it recompiles."""
    return dataclasses.field(default=default, metadata={"static": True})


def _assemble(cls: type[T], fields: dict[str, object]) -> T:
    instance = object.__new__(cls)
    vars(instance).update(fields)
    return instance


def replace(instance: T, **changes: object) -> T:
    """Copy a `pytree` instance with some fields changed, without validating them."""
    return _assemble(type(instance), vars(instance) | changes)


def _assign_once(self: object, name: str, value: object) -> None:
    if vars(self).get(name, value) is not value:
        raise AttributeError(f"{type(self).__name__} is immutable: build a new one to set {name}")
    vars(self)[name] = value


def _register(cls: Any) -> None:
    """Tell JAX of a class. Its fields are looked up later, since a decorator may yet add some."""

    def flatten(instance: object) -> tuple[list[Tree], tuple[Hashable, ...]]:
        fixed, traced = cls._field_names
        children = [(jax.tree_util.GetAttrKey(name), getattr(instance, name)) for name in traced]
        return children, tuple(getattr(instance, name) for name in fixed)

    def unflatten(constants: tuple[Hashable, ...], children: Iterable[Tree]) -> object:
        fixed, traced = cls._field_names
        return _assemble(cls, dict(zip(fixed + traced, (*constants, *children), strict=True)))

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)


def _register_subclass(base: Any) -> Callable[..., None]:
    def hook(cls: Any, **options: object) -> None:
        super(base, cls).__init_subclass__(**options)
        if "_registered" not in vars(cls):  # it may have two such bases
            cls._registered = True
            _register(cls)

    return hook


@dataclass_transform(field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """Make a class an immutable dataclass whose fields are traced unless marked `static`.

    The class may define its own `__init__`. JAX rebuilds instances without calling it, from the
    annotated fields alone. A subclass needs the decorator only if it adds fields.
    """
    target: Any = cls
    if not hasattr(target, "_field_names"):  # or else it was registered as a subclass
        _register(target)
        target.__init_subclass__ = classmethod(_register_subclass(target))
        target.__setattr__ = _assign_once
    fields = dataclasses.fields(dataclasses.dataclass(target, eq=False, repr=False))
    fixed = [field.name for field in fields if field.metadata.get("static")]
    target._field_names = fixed, [field.name for field in fields if field.name not in fixed]
    if target.__repr__ is object.__repr__:
        target.__repr__ = _brief
    return cls


def _brief(self: Any) -> str:
    """Show each field in a few characters: an array by its shape, a nested object by its class."""

    def shown(value: object) -> str:
        if getattr(value, "ndim", 0):
            return f"{value.dtype}{list(value.shape)}"  # type: ignore[attr-defined]
        if isinstance(value, tuple):
            return f"({', '.join(map(shown, value))})"
        if type(value).__repr__ is _brief:
            return f"{type(value).__name__}(…)"
        return repr(str(value)) if isinstance(value, str) else str(value)

    names = [field.name for field in dataclasses.fields(self)]
    fields = ", ".join(f"{name}={shown(getattr(self, name))}" for name in names)
    return f"{type(self).__name__}({fields})"
