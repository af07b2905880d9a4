"""Turns one scalar kernel into the source that each compiler is given."""

import ast
import contextlib
import functools
import hashlib
import inspect
import types
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

Kernel: TypeAlias = Callable[..., None]
Function: TypeAlias = Callable[..., Any]


class Signature(NamedTuple):
    """A kernel, and the types of its arrays: the state, the scratch, and then the inputs."""

    kernel: Kernel
    state: tuple[np.dtype, ...]
    scratch: tuple[np.dtype, ...]
    inputs: tuple[np.dtype, ...]

    @property
    def dtypes(self) -> tuple[np.dtype, ...]:
        """The types in the order of the kernel's parameters."""
        return (*self.state, *self.scratch, *self.inputs)

    def invocation(self, array: str, own_scratch: str) -> str:
        """Return the source text that calls the kernel for the replica `i`.

        It finds table k by the names `start{k}` and `width{k}`, and the replicas' rows in `rows`.

        Args:
            array: the text of a flat array, with the fields `address`, `length` and `dtype`.
            own_scratch: the text of the row of scratch to use.
        """
        written, columns = len(self.state), len(self.state + self.inputs)
        rows = [f"rows[i * {columns} + {k}]" for k in range(columns)]
        rows[written:written] = [own_scratch] * len(self.scratch)
        arrays = (
            array.format(
                address=f"start{k} + {row} * width{k} * {dtype.itemsize}",
                length=f"width{k}",
                dtype=dtype,
            )
            for k, (row, dtype) in enumerate(zip(rows, self.dtypes, strict=True))
        )
        return f"kernel({', '.join(arrays)})"


def entry(
    text: str, kernel: Kernel, jit: Callable[[Function], Function], names: Mapping[str, object]
) -> Function:
    """Return the function `entry` that the text defines, with `kernel` and the names in scope.

    Neither compiler can spread a tuple of arrays over a call, so an entry is written as text. The
    kernel and all that it calls are copied and given to `jit`, so that one source serves both.
    """
    of_device = {name: names[name] for name in ("ON_GPU", "prefetch") if name in names}
    sources = [text, f"ON_GPU={names['ON_GPU']}", inspect.getsource(_Leaner)]

    @functools.cache
    def rebind(function: types.FunctionType) -> Function:
        scope = function.__globals__ | of_device | {"unsigned": np.uint64, "signed": np.int64}
        sources.append(inspect.getsource(function))
        for name in function.__code__.co_names:
            if inspect.isfunction(scope.get(name)):
                scope[name] = rebind(scope[name])
            elif name == "prefetch" and name in of_device:
                sources.append("prefetching")
            elif isinstance(scope.get(name), int | float):
                sources.append(f"{name}={scope[name]}")
        return jit(types.FunctionType(_lean_code(function), scope))

    scope: dict[str, Any] = {"__name__": kernel.__module__, "kernel": rebind(kernel), **names}
    # The compilers want a source file, so the entry borrows the kernel's place in its own.
    text = "\n" * (kernel.__code__.co_firstlineno - 1) + text.lstrip()
    exec(compile(text, inspect.getfile(kernel), "exec"), scope)
    # The disk caches go by name and watch one file only, so the name carries all the code.
    digest = hashlib.sha256("".join(sources).encode()).hexdigest()[:16]
    scope["entry"].__qualname__ = f"{kernel.__name__}_{digest}"
    return scope["entry"]


class _Leaner(ast.NodeTransformer):
    """Rewrites two things that the compilers handle in more generality than a kernel needs."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        """An unsigned index skips the check for counting from the end, which no kernel does."""
        self.generic_visit(node)
        if not isinstance(node.slice, ast.Constant):
            node.slice = ast.Call(ast.Name("unsigned", ast.Load()), [node.slice], [])
        return node

    def visit_For(self, node: ast.For) -> ast.AST | list[ast.stmt]:
        """A plain counter takes fewer instructions than an iterator over `range(start, stop)`."""
        self.generic_visit(node)
        match node.iter:
            case ast.Call(ast.Name("range"), [_] | [_, _] as bounds):
                start, stop = ["0", *map(ast.unparse, bounds)][-2:]
                now, end = f"_now{node.lineno}", f"_end{node.lineno}"
                first, loop = ast.parse(
                    f"{now}, {end} = signed({start}), signed({stop})\n"
                    f"while {now} < {end}: {ast.unparse(node.target)} = {now}; {now} += 1"
                ).body
                for part in *ast.walk(first), *ast.walk(loop):
                    ast.copy_location(part, node)
                cast(ast.While, loop).body += node.body
                return [first, loop]
        return node


def _lean_code(function: types.FunctionType) -> types.CodeType:
    tree = _Leaner().visit(ast.parse(inspect.getsource(function)))
    ast.increment_lineno(ast.fix_missing_locations(tree), function.__code__.co_firstlineno - 1)
    module = compile(tree, function.__code__.co_filename, "exec")
    codes = (constant for constant in module.co_consts if isinstance(constant, types.CodeType))
    return next(code for code in codes if code.co_name == function.__name__)


def keep_on_disk(dispatcher: Any) -> None:
    """Give a compiler's function a disk cache, whose failure costs only a compilation."""
    with contextlib.suppress(RuntimeError):  # neither the install nor the user's cache is writable
        dispatcher.enable_caching()
        dispatcher._cache = _Forgiving(dispatcher._cache)


class _Forgiving:
    def __init__(self, cache: Any) -> None:
        self.cache = cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self.cache, name)

    def load_overload(self, *arguments: object) -> object:
        try:
            return self.cache.load_overload(*arguments)
        except Exception:  # a damaged pickle can raise anything
            with contextlib.suppress(OSError):
                self.cache.flush()
            return None

    def save_overload(self, *arguments: object) -> None:
        with contextlib.suppress(Exception):
            self.cache.save_overload(*arguments)
