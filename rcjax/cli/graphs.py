"""The graph subcommands that `rcjax couple` and `rcjax sample` share."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

import rcjax as rc

from .common import Degree, note, with_options

if TYPE_CHECKING:
    from .._random import Key

T = TypeVar("T")

Vertices = Annotated[int, typer.Option("-n", help="Number of vertices.")]
Side = Annotated[int | None, typer.Option(help="Vertices along each axis.")]
Dim = Annotated[int | None, typer.Option(help="Number of axes, with --side.  [default: 2]")]
Shape = Annotated[str | None, typer.Option(help="Unequal sides, such as 8,8,4.")]
Cells = Annotated[int | None, typer.Option(help="Cells along each axis.")]
TwoSides = Annotated[str | None, typer.Option(help="Unequal sides, such as 8,12.")]
Format = Literal[
    "edge-list", "matrix-market", "graphml", "gexf", "gml", "graph6", "pajek", "dimacs", "metis",
    "adjacency-list", "neighbour-table", "adjacency-matrix",
]  # fmt: skip


@dataclasses.dataclass(frozen=True)
class GraphSource:
    """The graph that a command line asks for.

    Attributes:
        build: takes a key or a seed and returns the graph.
        description: a few words for a title.
        random: whether the key matters.
        weighted: whether the graph's weights multiply the coupling.
    """

    build: Callable[["Key"], "rc.Graph"]
    description: str
    random: bool = False
    weighted: bool = False

    def model(self, seed: int, p: float | None, beta: float | None, q: float) -> "rc.RandomCluster":
        """Return the model on the graph of this seed, from whichever of p and β is given."""
        if (p is None) == (beta is None):
            raise ValueError("Missing option, or one too many: give either -p or --beta")
        graph = self.build(seed)
        weights = graph.weights if self.weighted else 1.0
        if weights is None:
            raise ValueError(f"--weighted needs weights, and none were kept of {self.description}")
        if graph.weights is not None and not self.weighted:
            note("The weights are not used: --weighted multiplies each edge's coupling by its own.")
        if beta is not None:
            return rc.RandomCluster(graph, rc.Potts(graph, beta * weights, 1).p, q)
        assert p is not None
        uniform = rc.RandomCluster(graph, p, q)
        return rc.RandomCluster(graph, 1 - (1 - p) ** weights, q) if self.weighted else uniform

    def for_each_replica(self) -> Callable[["Key"], "rc.Graph"]:
        """Return the function for `fresh_graph`, if the graph is random."""
        if not self.random:
            raise ValueError(
                "--fresh-graph needs a random graph: regular, erdos-renyi, with-degrees, "
                "galton-watson, or a tree with --theta"
            )
        return self.build

    def parameters(self, p: float | None, beta: float | None) -> dict[str, float]:
        """Return the p of an edge of weight 1, with β if that was given."""
        if p is None:
            assert beta is not None
            return {"p": -math.expm1(-beta), "beta": beta}
        return {"p": p}


def tree(
    degree: Degree,
    height: Annotated[int, typer.Option(help="Edges from the root to a leaf.")],
    regular: Annotated[bool, typer.Option("--regular", help="Give the root Δ children.")] = False,
    boundary: Annotated[
        Literal["wired", "free", "root-wired"], typer.Option(help="Of the leaves.")
    ] = "wired",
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
    classes = _numbers("--partition", partition)
    description = f"{boundary} {'regular ' * regular}tree of degree {degree} and height {height}"
    if theta is not None:
        description += f", θ = {theta:g}"
    if given or extra:
        description += f", Q = {len(given) if given else extra}"

    def build(key: "Key") -> "rc.Graph":
        return rc.graphs.tree(
            degree,
            height,
            regular=regular,
            boundary=boundary,
            theta=theta,
            extra=given or extra,
            partition=classes,
            key=key,
        )

    return GraphSource(build, description, random=theta is not None or extra > 0)


def regular(degree: Degree, n: Vertices) -> GraphSource:
    """On a uniform random regular graph."""
    return GraphSource(
        lambda key: rc.graphs.random_regular(key, degree, n),
        f"random {degree}-regular graph on {n:,} vertices",
        random=True,
    )


def erdos_renyi(
    n: Vertices, mean_degree: Annotated[float, typer.Option(help="Expected degree of a vertex.")]
) -> GraphSource:
    """On an Erdős–Rényi graph, whose edges are independent."""
    return GraphSource(
        lambda key: rc.graphs.erdos_renyi(key, n, mean_degree),
        f"Erdős–Rényi graph of mean degree {mean_degree:g} on {n:,} vertices",
        random=True,
    )


def with_degrees(
    degrees: Annotated[str, typer.Option(help="The degree of each vertex, such as 3,2,2,1.")],
    counts: Annotated[
        str | None, typer.Option(help="How many vertices have each of them.  [default: one each]")
    ] = None,
    simple: Annotated[
        bool, typer.Option("--simple", help="Allow no loops or repeated edges.")
    ] = False,
) -> GraphSource:
    """On a uniform pairing of half-edges with given degrees: the configuration model."""
    import numpy as np

    from ..graph import MAX_VERTICES

    listed = _numbers("--degrees", degrees) or []
    repeats = _numbers("--counts", counts) or [1] * len(listed)
    if len(repeats) != len(listed) or min(repeats) < 0 or not 0 < sum(repeats) <= MAX_VERTICES:
        raise ValueError(
            f"--counts must give a number of vertices for each of the {len(listed):,} degrees, "
            f"with a sum from 1 to {MAX_VERTICES:,}, got {counts!r}"
        )
    each = np.repeat(listed, repeats)
    kind = "graph" if simple else "multigraph"
    return GraphSource(
        lambda key: rc.graphs.with_degrees(key, each, simple=simple),
        f"random {kind} with degrees {each.min()} to {each.max()} on {len(each):,} vertices",
        random=True,
    )


def galton_watson(
    offspring: Annotated[
        str, typer.Option(help="The probabilities of 0, 1, 2, … children, such as 0.1,0.3,0.6.")
    ],
    height: Annotated[int, typer.Option(help="Edges from the root to the wired level.")],
    survive: Annotated[
        bool, typer.Option("--survive", help="Condition the tree on reaching that level.")
    ] = False,
) -> GraphSource:
    """On a Galton–Watson tree whose last level is wired."""
    try:
        chances = [float(Fraction(part)) for part in offspring.split(",")]
    except (ValueError, ArithmeticError):
        raise ValueError(
            f"--offspring takes probabilities with commas between, such as 0.5,1/4,1/4, "
            f"got {offspring!r}"
        ) from None
    mean = sum(children * chance for children, chance in enumerate(chances))
    return GraphSource(
        lambda key: rc.graphs.galton_watson(key, chances, height, survive=survive),
        f"{'surviving ' * survive}Galton–Watson tree of mean {mean:.4g} and height {height}",
        random=True,
    )


def complete(n: Vertices) -> GraphSource:
    """On the complete graph."""
    return GraphSource(lambda _: rc.graphs.complete(n), f"complete graph on {n:,} vertices")


def torus(side: Side = None, dim: Dim = None, shape: Shape = None) -> GraphSource:
    """On a periodic square or cubic lattice."""
    sides = _sides(side, dim, shape)
    return GraphSource(lambda _: rc.graphs.torus(sides), f"torus {_spelt(sides)}")


def triangular(side: Cells = None, shape: TwoSides = None) -> GraphSource:
    """On the periodic triangular lattice."""
    sides = _sides(side, None, shape)
    return GraphSource(lambda _: rc.graphs.triangular(sides), f"triangular lattice {_spelt(sides)}")


def honeycomb(side: Cells = None, shape: TwoSides = None) -> GraphSource:
    """On the periodic honeycomb lattice, with two vertices a cell."""
    sides = _sides(side, None, shape)
    return GraphSource(lambda _: rc.graphs.honeycomb(sides), f"honeycomb lattice {_spelt(sides)}")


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
    return GraphSource(lambda _: rc.graphs.box(sides, boundary), f"{boundary} box {_spelt(sides)}")


def file(
    path: Annotated[Path, typer.Argument(help="The graph file. It may be gzipped.")],
    format: Annotated[
        Format | None, typer.Option(help="[default: by the file's first lines or its extension]")
    ] = None,
    weighted: Annotated[
        bool, typer.Option("--weighted", help="Multiply each edge's coupling β by its weight.")
    ] = False,
    weights: Annotated[
        str, typer.Option(help="ignore, or the heading, column number or attribute of the weights.")
    ] = "auto",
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
    """On a graph from a file: an edge list, METIS, DIMACS, Pajek, GraphML and others."""
    chosen = _numbers("--columns", columns)

    @functools.cache
    def read() -> "rc.Graph":
        return rc.graphs.read(
            path,
            format,
            weights=int(weights) if weights.isdecimal() else weights,
            repeats=repeats,
            header=header,
            columns=chosen,
            delimiter=delimiter,
            labels=labels,
            report=note,
        )

    return GraphSource(lambda _: read(), f"{path.name}{', weighted' * weighted}", weighted=weighted)


KINDS: list[Callable[..., GraphSource]] = [
    tree, regular, erdos_renyi, with_degrees, galton_watson,
    complete, torus, triangular, honeycomb, box, file,
]  # fmt: skip


def on_each_graph(command: Callable[..., T]) -> list[Callable[..., T]]:
    """Return `command(source, ...)` for each kind of graph, with that graph's name and options."""
    return [_joined(describe, command) for describe in KINDS]


def _joined(describe: Callable[..., GraphSource], command: Callable[..., T]) -> Callable[..., T]:
    of_graph = inspect.signature(describe).parameters
    _, *of_command = inspect.signature(command).parameters.values()

    def joined(**options: object) -> T:
        source = describe(**{name: options.pop(name) for name in of_graph})
        return command(source, **options)

    joined.__name__, joined.__doc__ = describe.__name__.replace("_", "-"), describe.__doc__
    return with_options(joined, [*of_graph.values(), *of_command])


def _spelt(sides: list[int]) -> str:
    return " × ".join(map(str, sides))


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
        raise ValueError("give either --side or --shape; --dim goes with --side")
    if dim is not None and not 1 <= dim <= 30:
        raise ValueError(f"--dim must be from 1 to 30, got {dim}")
    return [side] * (dim or 2)
