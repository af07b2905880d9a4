"""One ensemble job over a grid of parameters and sizes."""

import contextlib
import functools
import inspect
import itertools
import numbers
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

import jax
import numpy as np
import xarray as xr
from tqdm import tqdm

from . import _random
from .ensemble import driver, hosts, interrupts, store
from .graph import Graph
from .model import RandomCluster
from .results import grid

Job: TypeAlias = Callable[..., grid.Outcome]
Label: TypeAlias = float | str
Arguments: TypeAlias = dict[str, object]

# A job's other options, such as `watch`, may take a list as their one value.
AXES = (
    *("p", "beta", "q", "lam", "theta", "dynamics"),
    *("n", "degree", "mean_degree", "height", "side", "shape"),
)
_LISTS = ("degrees", "offspring")  # one value of these is a list, and an axis a list of lists
_SEED_DIGITS = 15  # hexadecimal, so that a seed fits in int64


def scan(
    key: _random.Key,
    job: Job,
    *,
    graph: Graph | Callable[..., Graph] | None = None,
    model: Callable[..., RandomCluster] = RandomCluster,
    out: driver.Out = None,
    progress: bool = False,
    **arguments: object,
) -> xr.Dataset:
    """Run a job at every point of a grid, and return one labelled Dataset.

    This measures coupling times on two trees, each at two values of p::

        rc.scan(0, rc.coupling_times, graph=rc.graphs.tree, degree=3, height=[6, 8],
                p=[0.8, 0.85], q=3, pairs=1024)

    Points are independent. Each has a `seed` made from the key and its own values, so a larger
    grid repeats the points of a smaller one. Points of one shape share their compiled code.

    Args:
        key: a JAX key or an integer seed.
        job: an ensemble function, such as `rc.coupling_times`, `rc.sample` or
            `rc.mean_field.sample`.
        graph: a graph, or a function that makes one. If that takes a `key`, points that give it
            the same arguments share one graph, or with `fresh_graph=True` each pair draws its own.
        model: a function that makes the model, such as `rc.Potts`; by default `rc.RandomCluster`.
        out: a netCDF file for the result. The points' checkpoints go in the folder `out`.points.
            The same call resumes; one with more points, replicas or budget extends.
        progress: whether to show progress bars.
        **arguments: each goes to `graph` or `model` if they have a parameter of its name, else to
            the job. A list, range or array is an axis if it is theirs or is named p, beta, q,
            lam, n, degree, mean_degree, height, side, shape, theta or dynamics. A tuple is one
            value, and so is a list of numbers for `degrees` or `offspring`.
            `dynamics` may be a function from the model to a dynamics, such as its class, which is
            called at each point. Along an axis it is labelled by its `name`, or else `__name__`.

    Returns:
        The job's variables with the axes in front, and by point the coordinates `seed`, `done` and
        whatever else varies. Waiting times add `censored`, `mean_time` and `median_time`, and
        samples add `mean_open_edges` and the like, each with `_error`, and `_low` and `_high` at
        95%. An estimate is NaN if the chains have not mixed, or censoring leaves only its `_low`.
    """
    if not callable(job) or not callable(model):
        raise TypeError("job and model must be functions: give p and q as arguments of their own")
    driver.check_concrete("scans", key, arguments)
    key = _random.as_key(key)
    builder = _Builder(key, graph, model)
    arguments |= {name: _as_tuples(arguments[name]) for name in _LISTS if name in arguments}
    labelled = [name for name in arguments if name in AXES or name in builder.parameters]
    axes = {name: _values(arguments[name]) for name in labelled if _is_axis(arguments[name])}
    if not axes:
        raise ValueError("a scan needs an axis: give a list for p, q, lam or a size")

    labels = {name: _labels(name, values) for name, values in axes.items()}

    # Every model is built first, so that a bad value is refused before hours of work.
    calls = {}
    for position in itertools.product(*(range(len(values)) for values in axes.values())):
        given = arguments | {name: axes[name][k] for name, k in zip(axes, position, strict=True)}
        seed = _seed(key, "point", {name: given[name] for name in labelled})
        calls[position] = seed, builder.job_arguments(given)
    return _run(key, job, labels, calls, out, progress)


class _Builder:
    """Turns a point's values into the job's arguments, making each graph once."""

    def __init__(
        self,
        key: jax.Array,
        graph: Graph | Callable[..., Graph] | None,
        model: Callable[..., RandomCluster],
    ) -> None:
        self.key, self.graph, self.model = key, graph, model
        self.needs_model = graph is not None or model is not RandomCluster
        self.of_graph = set(inspect.signature(graph).parameters if callable(graph) else ())
        self.of_model = set(inspect.signature(model).parameters if self.needs_model else ())
        self.parameters = self.of_graph | self.of_model
        self.graphs: dict[int, Graph] = {}

    def job_arguments(self, given: Arguments) -> Arguments:
        own = {name: value for name, value in given.items() if name not in self.parameters}
        if not self.needs_model:
            return own
        graph = self.graph
        if callable(graph):
            sizes = {name: value for name, value in given.items() if name in self.of_graph}
            make, seed = functools.partial(graph, **sizes), _seed(self.key, "graph", sizes)
            if seed not in self.graphs:
                random = "key" in self.of_graph
                self.graphs[seed] = make(key=_random.as_key(seed)) if random else make()
            graph = self.graphs[seed]
        if own.get("fresh_graph") is True:
            if "key" not in self.of_graph:
                raise ValueError("fresh_graph=True needs graph to be a function that takes a key")
            own["fresh_graph"] = lambda key: make(key=key)
        offered = given if graph is None else given | {"graph": graph}
        wanted = {name: value for name, value in offered.items() if name in self.of_model}
        return own | {"model": self.model(**wanted)}


def _as_tuples(value: object) -> object:
    """Turn a list of numbers into a tuple, which is one value, and so each of a list of lists."""
    if not _is_axis(value):
        return value
    entries = _values(value)
    return tuple(entries) if all(map(np.isscalar, entries)) else list(map(_as_tuples, entries))


def _is_axis(value: object) -> bool:
    return isinstance(value, list | range) or getattr(value, "ndim", 0) > 0


def _values(axis: object) -> list[object]:
    return list(axis) if isinstance(axis, list | range) else np.asarray(axis).tolist()


def _labels(name: str, values: list[object]) -> list[Label]:
    """Return an axis's labels, which must differ and be all numbers or all words."""
    labels = [label for value in values if (label := _label(name, value)) is not None]
    if len(labels) < len(values) or len({isinstance(label, str) for label in labels}) != 1:
        raise ValueError(f"the axis {name} must list at least one value: numbers, words or shapes")
    if len(set(labels)) < len(labels):
        remedy = "give each its own name" if name == "dynamics" else "for one shape, write a tuple"
        raise ValueError(f"the axis {name} repeats a value, in {labels}: {remedy}")
    return labels


def _label(name: str, value: object) -> Label | None:
    """Return the number or word that stands for a value of this argument, if there is one."""
    if name == "dynamics" and (callable(value) or hasattr(value, "step")):
        maker = value.func if isinstance(value, functools.partial) else value
        names = (getattr(value, "name", None), getattr(maker, "__name__", type(value).__name__))
        return next(word for word in names if isinstance(word, str))
    if isinstance(value, tuple | list):
        separator = "," if name in _LISTS else "x"
        return separator.join(map(str, np.ravel(value))) if all(map(np.isscalar, value)) else None
    if isinstance(value, np.generic | np.ndarray | jax.Array) and value.ndim == 0:
        value = value.item()
    if isinstance(value, int | float | str):
        return value
    return float(value) if isinstance(value, numbers.Real) else None


def _seed(key: jax.Array, purpose: str, values: Arguments) -> int:
    words = []
    for name in sorted(values):
        if (label := _label(name, values[name])) is not None:
            # Twelve digits, so that 3 is 3.0 and a finer `linspace` meets a coarser one's points.
            words += [name, label if isinstance(label, str) else f"{label:.12g}"]
    return int(store.digest(jax.random.key_data(key), purpose, *words)[:_SEED_DIGITS], 16)


def _run(
    key: jax.Array,
    job: Job,
    axes: Mapping[str, list[Label]],
    calls: dict[grid.Position, tuple[int, Arguments]],
    out: driver.Out,
    progress: bool,
) -> xr.Dataset:
    identity = {"kind": "scan", "key": np.asarray(jax.random.key_data(key))}
    seeds = {seed for seed, _ in calls.values()}
    if len(seeds) < len(calls):
        raise ValueError("two points of the grid agree to twelve digits: space them further apart")
    points: dict[grid.Position, xr.Dataset] = {}

    def result() -> xr.Dataset:
        data = grid.combine(axes, points)
        return data.assign_attrs(identity, job=data.attrs.get("kind", getattr(job, "__name__", "")))

    with contextlib.ExitStack() as stack:
        path, saved = None, set()
        if out is not None:
            path = hosts.on_first(lambda: stack.enter_context(store.claim(out)))
            saved = hosts.on_first(lambda: _saved_seeds(path, identity, seeds))
        # Saved points go first: their checkpoints refuse other parameters before new work begins.
        order = sorted(calls, key=lambda position: calls[position][0] not in saved)
        bar = tqdm(
            order, unit="point", leave=False, disable=not progress or jax.process_index() > 0
        )
        try:
            for position in stack.enter_context(bar):
                seed, options = calls[position]
                options |= {"progress": True} if progress else {}
                options |= {} if path is None else {"out": _point_file(path, seed)}
                point = grid.tabulate(job(seed, **options)).assign_attrs(seed=seed)
                if isinstance(model := options.get("model"), RandomCluster):
                    point.attrs.setdefault("num_edges", model.graph.num_edges)
                points[position] = point
        except BaseException as error:
            if not points:
                raise
            partial = result()
            interrupts.remember(partial)
            if path is not None and len(points) > len(saved) and jax.process_index() == 0:
                with contextlib.suppress(OSError):  # the first error is the one to report
                    store.write(path, partial)
            if isinstance(error, KeyboardInterrupt):
                where = f"the same call resumes from {out}" if out else "see rc.last_partial()"
                message = f"stopped with {len(points):,} of {len(calls):,} points done; {where}"
                raise interrupts.Interrupted(message, partial) from None
            raise
        data = result()
        if path is not None:
            hosts.on_first(lambda: store.write(path, data))
        return data


def _folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.points")


def _point_file(path: Path, seed: int) -> Path:
    return _folder(path) / f"{seed}.nc"


def _saved_seeds(path: Path, identity: Mapping[str, object], seeds: set[int]) -> set[int]:
    """Return the points in the file, having checked that this scan would lose none of them."""
    saved: set[int] = set()
    if path.exists():
        data, _ = store.read(path)
        store.check_same_run(path, data.attrs, identity)
        saved = set(data["seed"].values[data["done"].values].tolist())
    if saved - seeds:
        raise ValueError(
            f"{path} holds points that this grid lacks: include them, or choose another path"
        )
    if not all(_point_file(path, seed).exists() for seed in saved):
        raise ValueError(
            f"{path} cannot be extended, since checkpoints are missing from {_folder(path)}: "
            "read it with rc.load, or choose another path"
        )
    _folder(path).mkdir(exist_ok=True)
    return saved
