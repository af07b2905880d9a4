"""Checks an installation: what it has, whether its kernels are right, and how fast it runs."""

import functools
import platform
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from . import __version__, graphs
from ._pytree import Tree
from .calls.coupling import coupling_times
from .dynamics import registry
from .dynamics.complete.pair import GlauberPair
from .dynamics.coupling import Coupling
from .dynamics.edge_window import EdgeWindow
from .dynamics.observables import Snapshot, cluster_labels, observe
from .engines import cpu, cuda
from .engines.counts import count_open
from .engines.engine import Engine
from .engines.sizes import rank_sizes
from .graph import FEW_CHILDREN, Graph
from .model import RandomCluster
from .observables import structure_factor, wrapping

_PACKAGES = ("jax", "jaxlib", "jax-cuda12-plugin", "jax-cuda13-plugin", "numba", cuda.COMPILER)
_REPLICAS, _STEPS = 4, 3
_BLOCKS = 8  # in which pairs on the complete graph pass through all their stages
_PAIRS = 4096


class Comparison(NamedTuple):
    """One use of the compiled engine on the default device, and a second opinion on it."""

    name: str
    against: str | None  # None if there is no other way to compute it on this machine
    equal: bool


def versions() -> dict[str, str]:
    """Return the versions of what is installed, by name."""
    found = {package: cuda.version_of(package) for package in _PACKAGES}
    installed = {package: version for package, version in found.items() if version}
    return {"rcjax": __version__, "python": platform.python_version(), **installed}


def devices() -> list[jax.Device]:
    """Return the default device, and then the host if that is another."""
    hidden = "cpu" not in (jax.config.values["jax_platforms"] or "cpu")
    host = [] if hidden else jax.local_devices(backend="cpu")[:1]
    return list(dict.fromkeys([jax.local_devices()[0], *host]))


def describe(device: jax.Device) -> str:
    """Say how many of this kind of device there are, and which engines run on it."""
    if device.platform == "cpu":
        return f"{cpu.CORES} cores; engines compiled and xla"
    count, obstacle = jax.local_device_count(device.platform), cuda.obstacle(device)
    engines = "engines compiled and xla" if obstacle is None else f"no kernels, as {obstacle}"
    return f"{count} card{'s' * (count > 1)}; {engines}"


def gpu_fault() -> str | None:
    """Return why no GPU works although JAX's CUDA plugin is installed, or None."""
    major, device = cuda.plugin_cuda(), devices()[0]
    if major is None:
        return None
    if device.platform != "cpu":
        return cuda.obstacle(device)
    cause = "check the driver with nvidia-smi"
    if platforms := jax.config.values["jax_platforms"]:
        cause = f"JAX_PLATFORMS is {platforms}"
    elif major == 13:
        cause += '; CUDA 13 needs version 580, and ".[cuda12]" suits older ones'
    return f"JAX's plugin for CUDA {major} is installed, but it has no GPU: {cause}"


def _steps(build: Callable[..., Any], engine: Engine) -> Tree:
    dynamics = build(engine=engine)

    def chain(keys: jax.Array) -> Tree:
        first = jax.tree.map(jax.numpy.asarray, dynamics.init())
        return jax.lax.scan(lambda state, key: (dynamics.step(key, state), None), first, keys)[0]

    return jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0), (_REPLICAS, _STEPS)))


def _in_window(model: RandomCluster, engine: Engine) -> EdgeWindow:
    if engine is Engine.XLA:
        raise ValueError("this dynamics has no form in plain XLA")
    return EdgeWindow(model, np.linspace(0, 1, 60), model.graph.num_edges // 3)


def _complete_pairs(engine: Engine) -> Tree:
    if engine is Engine.XLA:
        raise ValueError("this dynamics has no form in plain XLA")
    coupling = GlauberPair(100, 2.8, 3)

    def chains(key: jax.Array) -> Tree:
        state = coupling.init(key)
        state = jax.lax.fori_loop(0, _BLOCKS, lambda _, old: coupling.advance(old, 10**9), state)
        return state.cells, state.counts, state.covered_at, state.met_at

    return jax.jit(jax.vmap(chains))(jax.random.split(jax.random.key(0), _REPLICAS))


def _on_lattice(graph: Graph, is_open: np.ndarray, engine: Engine) -> Tree:
    labels = cluster_labels(graph, is_open, engine=engine)
    snapshots = Snapshot(jax.numpy.asarray(is_open), labels, jax.numpy.zeros_like(labels), None)
    observables = wrapping(graph, engine=engine), structure_factor(graph, engine=engine)
    return [jax.jit(jax.vmap(observable))(snapshots) for observable in observables]


def uses() -> dict[str, Callable[[Engine], Tree]]:
    """Return small computations by name, which between them run every kernel."""
    leaves = 2 * FEW_CHILDREN
    star = Graph([(0, leaf) for leaf in range(1, leaves)], leaves, [range(1, leaves, 2)])
    torus = RandomCluster(graphs.torus((16, 20)), 0.6, 3)
    builders: dict[str, Callable[..., object]] = {
        f"pairs on a {name}": functools.partial(Coupling, RandomCluster(graph, 0.6, 2))
        for name, graph in {"tree": graphs.tree(3, 5), "star": star, "torus": torus.graph}.items()
    }
    for name in registry.ON_GRAPH:
        builders[name] = functools.partial(registry.load(registry.ON_GRAPH, name), torus)
    for name in registry.ON_COMPLETE_GRAPH:
        chain = registry.load(registry.ON_COMPLETE_GRAPH, name)
        builders[f"mean-field {name}"] = functools.partial(chain, 100, 2.8, 3)
    builders["window of the edge count"] = functools.partial(_in_window, torus)
    is_open = np.random.default_rng(0).random((_REPLICAS, torus.graph.num_edges)) < 0.5
    pair = Coupling(torus).init(is_open[0], is_open[0] & is_open[1])
    sizes = jax.numpy.arange(100, dtype=np.int32) % 37
    return {
        **{name: functools.partial(_steps, build) for name, build in builders.items()},
        "open edges of a pair": lambda engine: count_open(pair, jax.numpy.bool_(True), engine),
        "mean-field pairs": _complete_pairs,
        "mean-field observables": lambda engine: rank_sizes(sizes, 10, engine),
        "observables": lambda engine: observe(torus.graph, is_open, engine=engine),
        "lattice observables": functools.partial(_on_lattice, torus.graph, is_open),
    }


def comparisons() -> Iterator[Comparison]:
    """Compare the kernels with plain XLA or, where they have no such form, with the host's."""
    _, *hosts = devices()
    for name, use in uses().items():
        found = use(Engine.COMPILED)
        try:
            against, expected = "plain XLA", use(Engine.XLA)
        except ValueError:  # the same arguments were accepted just now, so it is the engine
            if not hosts:
                yield Comparison(name, None, True)
                continue
            with jax.default_device(hosts[0]):
                against, expected = "the host", use(Engine.COMPILED)
        yield Comparison(name, against, jax.tree.all(jax.tree.map(np.array_equal, found, expected)))


def speed(device: jax.Device) -> float:
    """Return the pair-updates per second of the README's job on one device, once compiled."""
    model = RandomCluster(graphs.tree(3, 10), 0.85, 3)
    with jax.default_device(device):
        coupling_times(0, model, _PAIRS)
        started = time.perf_counter()
        return float(coupling_times(0, model, _PAIRS).times.sum() / (time.perf_counter() - started))
