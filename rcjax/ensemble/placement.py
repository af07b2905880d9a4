"""Whether replicas run on the accelerators or on the host.

A GPU is fast only in bulk: one of its threads is far slower than a core, and every launch has a
price. The figures are those of prototypes of the kernels on an H100.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import jax
from jax.extend import core

from .._pytree import Tree
from ..engines import bridge, cpu, cuda
from . import programs
from .job import Run

THREAD_SLOWDOWN = 250  # of one replica's kernel on a GPU, against a core
CARD_CORES = 50  # how many cores a full GPU is worth
_LAUNCH_NANOSECONDS = 4e3
_WAIT_NANOSECONDS = 4e4  # for a kernel's launch from Python, or a look at a loop's condition
_OPERATIONS_PER_LAUNCH = 20  # that XLA fuses
_TURNS = 8  # taken to be the length of a loop that depends on its data


class Machine(NamedTuple):
    """The devices that a run may use."""

    host: jax.Device | None
    cards: tuple[jax.Device, ...]


class Demands(NamedTuple):
    """What one step asks of a card."""

    nanoseconds: float  # the work of one replica, on a core
    overhead: float  # the nanoseconds that launches take, however few replicas there are
    serial: bool  # whether a replica keeps only one thread busy

    def on_card(self, replicas: float) -> float:
        """Return the nanoseconds for a step of so many replicas on one card."""
        slowness = max(THREAD_SLOWDOWN * self.serial, replicas / CARD_CORES)
        return self.overhead + slowness * self.nanoseconds

    def host_share(self, replicas: int, cards: int) -> float:
        """Return the host's time for a step of so many replicas, as a fraction of the cards'."""
        return max(replicas / cpu.CORES, 1) * self.nanoseconds / self.on_card(replicas / cards)


def machine() -> Machine:
    """Return this process's devices, or only those that `jax.default_device` asks for."""
    chosen = jax.config.values["jax_default_device"]
    named = chosen is None or isinstance(chosen, str)
    devices = jax.local_devices(backend=chosen) if named else [chosen]
    if devices[0].platform == "cpu":
        return Machine(devices[0], ())
    try:
        host = jax.local_devices(backend="cpu")[0] if chosen is None else None
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out
        host = None
    return Machine(host, tuple(devices))


def name_of(device: jax.Device) -> str:
    """Return "cpu", or the model of an accelerator."""
    return device.device_kind


def demands_of(run: Run, key: jax.Array, given: Tree) -> Demands:
    """Read what a step asks of a card off its traced program."""
    program = programs.one_step.trace(run.job, key, given).jaxpr.jaxpr
    serial = any(
        operation.primitive is bridge.primitive and operation.params["call"].parallel is None
        for operation in _operations(program)
    )
    return Demands(run.cost.nanoseconds, _overhead(program), serial)


def _operations(program: core.Jaxpr) -> Iterator[core.JaxprEqn]:
    for operation in program.eqns:
        yield operation
        for inner in core.jaxprs_in_params(operation.params):
            yield from _operations(inner)


def _overhead(program: core.Jaxpr) -> float:
    total = 0.0
    for operation in program.eqns:
        name = operation.primitive.name
        inner = [_overhead(part) for part in core.jaxprs_in_params(operation.params)]
        if name == "scan":
            total += operation.params["length"] * (sum(inner) + _LAUNCH_NANOSECONDS)
        elif name == "while":
            total += _TURNS * (sum(inner) + _WAIT_NANOSECONDS)
        elif name == "cond":
            total += min(inner)
        elif operation.primitive is bridge.primitive or "callback" in name:
            total += _WAIT_NANOSECONDS
        else:
            total += sum(inner) + _LAUNCH_NANOSECONDS / _OPERATIONS_PER_LAUNCH
    return total


def can_run(demands: Demands, card: jax.Device) -> bool:
    """Tell whether a card can run the step by itself, and if not then warn with the remedy."""
    obstacle = cuda.obstacle(card) if demands.serial else None
    if obstacle is not None:
        warnings.warn(f"the kernels run on the host, as {obstacle}", stacklevel=1)
    return obstacle is None
