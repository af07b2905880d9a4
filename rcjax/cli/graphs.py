"""The graph subcommands that `rcjax couple` and `rcjax sample` share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import rcjax as rc

from .common import Degree, note

Vertices = Annotated[int, typer.Option("-n", help="Number of vertices.")]
Side = Annotated[int | None, typer.Option(help="Vertices along each axis.")]
Dim = Annotated[int | None, typer.Option(help="Number of axes, with --side.  [default: 2]")]
Shape = Annotated[str | None, typer.Option(help="Unequal sides, such as 8,8,4.")]


@dataclasses.dataclass(frozen=True)
class GraphSource:
    """The graph that a command line asks for.

    Attributes:
        build: takes a key or a seed and returns the graph.
        description: a few words for a title.
        random: whether the key matters.
        path: the file that the graph is read from, if any.
    """

    build: Callable[[Any], "rc.Graph"]
    description: str
    random: bool = False
    path: Path | None = None


def tree(
    degree: Degree,
    height: Annotated[int, typer.Option(help="Edges from the root to a leaf.")],
    regular: Annotated[bool, typer.Option("--regular", help="Give the root Δ children.")] = False,
    boundary: Annotated[str, typer.Option(help="wired, free or root-wired.")] = "wired",
    theta: Annotated[float | None, typer.Option(help="Wire each leaf with this chance.")] = None,
    extra: Annotated[
        int, typer.Option(help="Q: this many random leaves follow --partition instead.")
    ] = 0,
    extra_leaves: Annotated[
        str | None, typer.Option(help="Those Q leaves by vertex number, such as 7,8,12.")
    ] = None,
    partition: Annotated[
        str | None,
        typer.Option(
            help="A class for each of the Q leaves, such as 1,1,2. 0 is the main class and -1 is "
            "free.  [default: one class of their own]"
        ),
    ] = None,
) -> GraphSource:
    """On a tree whose inner vertices have Δ − 1 children."""
    if extra and extra_leaves:
        raise ValueError("give either --extra or --extra-leaves, not both")
    given = _numbers("--extra-leaves", extra_leaves)
    options = {"regular": regular, "boundary": boundary, "theta": theta, "extra": given or extra}
    classes = _numbers("--partition", partition)
    description = f"{boundary} {'regular ' * regular}tree of degree {degree} and height {height}"
    if theta is not None:
        description += f", θ = {theta:g}"
    if given or extra:
        description += f", Q = {len(given) if given else extra}"
    return GraphSource(
        lambda key: rc.graphs.tree(degree, height, partition=classes, key=key, **options),  # type: ignore[arg-type]
        description,
        random=theta is not None or extra > 0,
    )


def regular(degree: Degree, n: Vertices) -> GraphSource:
    """On a uniform random regular graph."""
    return GraphSource(
        lambda key: rc.graphs.random_regular(key, degree, n),
        f"random {degree}-regular graph on {n:,} vertices",
        random=True,
    )


def complete(n: Vertices) -> GraphSource:
    """On the complete graph."""
    return GraphSource(lambda _: rc.graphs.complete(n), f"complete graph on {n:,} vertices")


def torus(side: Side = None, dim: Dim = None, shape: Shape = None) -> GraphSource:
    """On a periodic lattice."""
    sides = _sides(side, dim, shape)
    return GraphSource(lambda _: rc.graphs.torus(sides), f"torus {' × '.join(map(str, sides))}")


def box(
    side: Side = None,
    dim: Dim = None,
    shape: Shape = None,
    boundary: Annotated[
        Literal["free", "wired"], typer.Option(help="Of the outer faces.")
    ] = "free",
) -> GraphSource:
    """On a lattice with a free or wired boundary."""
    sides = _sides(side, dim, shape)
    return GraphSource(
        lambda _: rc.graphs.box(sides, boundary), f"{boundary} box {' × '.join(map(str, sides))}"
    )


def file(
    path: Annotated[Path, typer.Argument(help="The graph file. It may be gzipped.")],
    repeats: Annotated[
        Literal["auto", "merge", "keep"],
        typer.Option(
            help="merge or keep repeated edges. auto merges a list that gives every edge once in "
            "each direction, and refuses other repeats."
        ),
    ] = "auto",
    header: Annotated[
        int | None,
        typer.Option(
            help="Lines of title and header above the first edge, not counting comments and blank "
            "lines.  [default: detected]"
        ),
    ] = None,
    columns: Annotated[
        str | None, typer.Option(help="The two columns of vertices, counted from 1, such as 2,3.")
    ] = None,
    delimiter: Annotated[
        Literal["space", "tab", "comma", "semicolon"] | None,
        typer.Option(help="What separates the fields.  [default: detected]"),
    ] = None,
    labels: Annotated[
        Literal["auto", "text", "numbers"],
        typer.Option(help="text keeps 1, 01 and 1.0 apart; numbers makes them one vertex."),
    ] = "auto",
) -> GraphSource:
    """On a graph from an edge list, Matrix Market, GraphML or GML file."""
    chosen = _numbers("--columns", columns)

    @functools.cache
    def read() -> "rc.Graph":
        return rc.graphs.read(
            path,
            repeats=repeats,
            header=header,
            columns=chosen,
            delimiter=delimiter,
            labels=labels,
            report=note,
        )

    return GraphSource(lambda _: read(), path.name, path=path)


def add_graph_commands(app: typer.Typer, command: Callable[..., Any]) -> None:
    """Register `command(source, ...)` once per kind of graph, with that graph's options added."""
    for describe in tree, regular, complete, torus, box, file:
        app.command(describe.__name__, help=describe.__doc__)(_joined(describe, command))


def _joined(describe: Callable[..., GraphSource], command: Callable[..., Any]) -> Any:
    of_graph = inspect.signature(describe).parameters
    _, *of_command = inspect.signature(command).parameters.values()

    def joined(**options: Any) -> Any:
        source = describe(**{name: options.pop(name) for name in of_graph})
        return command(source, **options)

    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in (*of_graph.values(), *of_command)]
    joined.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    joined.__annotations__ = {one.name: one.annotation for one in parameters}
    return joined


def _numbers(flag: str, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"{flag} takes whole numbers with commas between, got {text!r}") from None


def _sides(side: int | None, dim: int | None, shape: str | None) -> list[int]:
    sides = _numbers("--shape", shape and shape.replace("x", ","))
    if sides and side is None and dim is None:
        return sides
    if sides or side is None:
        raise ValueError("give either --side, with --dim if it is not 2, or --shape")
    if dim is not None and not 1 <= dim <= 30:
        raise ValueError(f"--dim must be from 1 to 30, got {dim}")
    return [side] * (dim or 2)
