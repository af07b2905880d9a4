"""Meeting times of two coupled spin chains."""

from collections.abc import Sized

from jax.tree_util import Partial

from ... import _checks, _random
from ...dynamics.complete.spins import SpinChain, SpinCoupling
from ...engines.engine import EngineChoice
from ...ensemble import driver
from ...ensemble.job import Run
from ...ensemble.jobs.passage import Passage, Until, step_budget
from ...mean_field.starts import Start
from ...results.passage import PassageTimes
from . import catalogue

_SHOWN_COLOURS = 5


def meeting_times(
    key: _random.Key,
    n: int,
    lam: float,
    q: int,
    dynamics: str = "swendsen-wang",
    pairs: int = 100,
    start: tuple[Start, Start] = ("one-colour", "disordered"),
    max_steps: int | None = None,
    *,
    engine: EngineChoice = "auto",
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> PassageTimes:
    """Count the steps until two coupled chains have the same colour counts.

    The coupling is not monotone. P(T > t) bounds the total variation distance between the laws of
    the counts from these two starts only, and so gives no bound on the mixing time.

    Args:
        key: a JAX key or an integer seed.
        n: the number of vertices.
        lam: n p.
        q: the number of colours.
        dynamics: "swendsen-wang", on sorted counts, or "potts-glauber", on labelled counts and with
            one sweep to a step.
        pairs: the number of independent pairs.
        start: two starts, each "one-colour", "ordered", "disordered" or q counts. Two of the first
            two kinds favour different colours.
        max_steps: the steps after which a pair is censored; by default 1e8 / n, and at least 1000.
        engine: "auto", "compiled" or, except for Glauber dynamics, "xla".
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many pairs run at once; by default what suits the device.
    """
    pairs = _checks.integer("pairs", pairs, 1)
    if isinstance(start, str) or not isinstance(start, Sized) or len(start) != 2:
        raise ValueError("start must hold two starts, such as ('one-colour', 'disordered')")
    setup = catalogue.set_up(n, lam, q, dynamics, start, None, engine)
    if not isinstance(setup.chain, SpinChain):
        raise ValueError(f"dynamics must be one on colours, which {dynamics!r} is not")
    coupling = setup.chain.coupled()
    first = coupling.init(*start)
    counts = "labelled counts" if coupling.labelled else "sorted counts"
    if coupling.met(first):
        raise ValueError(f"the two starts have the same {counts}: choose two that differ")
    one, other = map(_described, start, first.tolist())
    remark = (
        f"{setup.description}, on {counts}, from the starts {one} and {other}.\n"
        "The times bound only the distance between these two starts, not the mixing time."
    )
    cost = setup.cost
    spec = Run(
        "meeting times",
        Passage(Until(coupling, first, Partial(SpinCoupling.met, coupling)), "coalesced"),
        cost._replace(nanoseconds=2 * cost.nanoseconds, scratch_bytes=2 * cost.scratch_bytes),
        pairs,
        step_budget(max_steps, setup.chain.n),
        setup.parameters | {f"start_{k}": catalogue.record_of(start[k]) for k in range(2)},
        present=PassageTimes,
        replica_dim="pair",
        notes=setup.notes | {"remark": remark},
        portable=False,
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)


def _described(start: Start, counts: list[int]) -> str:
    shown = [*map(str, counts[:_SHOWN_COLOURS]), *["…"] * (len(counts) > _SHOWN_COLOURS)]
    return f"{catalogue.name_of(start)} ({', '.join(shown)})"
