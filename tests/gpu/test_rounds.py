"""Every job's round, compiled for an H100: its memory, its copies and its launches."""

from typing import NamedTuple

import jax
import numpy as np
import pytest
from gpu import deviceless
from gpu.deviceless import compile_for_h100, on_h100

import rcjax as rc
from rcjax.ensemble import driver, placement, programs, sizing

pytestmark = deviceless.needs_plugin


def tree(size):
    return rc.RandomCluster(rc.graphs.tree(3, size.bit_length()), 0.85, 3)


def regular(size):
    return rc.RandomCluster(rc.graphs.random_regular(0, 3, size), 0.85, 3)


def on_graph(dynamics):
    return lambda size: rc.sample(0, regular(size), dynamics, 4096, 10)


def mean_field(dynamics):
    return lambda size: rc.mean_field.sample(0, size, 2.8, 3, dynamics, 4096, 10)


JOBS = {
    "pairs on a tree": lambda size: rc.coupling_times(0, tree(size), 4096),
    "pairs on a graph": lambda size: rc.coupling_times(0, regular(size), 4096),
    "disagreements": lambda size: rc.coupling_times(0, tree(size), 4096, disagreement_at=[9, 99]),
    "mixing profile": lambda size: rc.mixing_profile(0, tree(size), 4096),
    "perfect samples": lambda size: rc.perfect_samples(0, tree(size), 4096),
    "escapes": lambda size: rc.mean_field.escape_times(0, size, 2.8, 3, chains=4096),
    "meetings": lambda size: rc.mean_field.meeting_times(0, size, 3.5, 3, pairs=4096),
    **{
        name: on_graph(name)
        for name in ("glauber", "swendsen-wang", "chayes-machta", "potts-glauber")
    },
    **{
        f"mean-field {name}": mean_field(name)
        for name in ("glauber", "swendsen-wang", "chayes-machta", "potts-glauber")
    },
}


class Plan(NamedTuple):
    run: object
    shapes: programs.Shapes
    size: sizing.Size
    demands: placement.Demands


class Planned(BaseException):
    pass


@pytest.fixture
def plan(monkeypatch):
    def catch(*arguments):
        raise Planned(*arguments)

    def plan(call, memory=deviceless.H100_BYTES, processes=1):
        with monkeypatch.context() as patch, pytest.raises(Planned) as caught:  # noqa: PT012
            patch.setattr(driver, "Worker", catch)
            call()
        run, key, shapes, *_ = caught.value.args
        demands, cards = placement.demands_of(run, key, shapes.given), (deviceless.card(memory),)
        with monkeypatch.context() as patch:
            patch.setattr(jax, "process_count", lambda: processes)
            size = sizing.on_cards(
                run, shapes, run.replicas // processes, None, True, cards, demands
            )
        return Plan(run, shapes, size, demands)

    return plan


def compiled_round(plan):
    run, shapes, size, _ = plan
    number, flag = on_h100((np.int64(0), np.True_), (size.slots,))
    orders = programs.Orders(number, number, flag, on_h100(np.zeros(3, np.int64)))
    shared, states = on_h100((run.job, jax.random.key(0))), on_h100(shapes.state, (size.slots,))
    # One step to a scan, so that launches count those of a step.
    one_step = size.round._replace(steps=1)
    return compile_for_h100(programs.advance(False), one_step, *shared, orders, states)


def planned_bytes(plan):
    run, shapes, size, _ = plan
    draws = size.round.steps * size.round.scans * programs.nbytes(shapes.draw)
    return programs.nbytes(run.job) + size.slots * (sizing.slot_bytes(run, shapes) + 2 * draws)


@pytest.mark.slow
@pytest.mark.parametrize("name", JOBS)
def test_round_fits_its_plan_copies_no_state_and_launches_no_more_on_a_larger_graph(name, plan):
    small, large = (plan(lambda size=size: JOBS[name](size)) for size in (1000, 16_000))
    few, many = compiled_round(small), compiled_round(large)
    assert many.bytes <= planned_bytes(large)
    clocks = 64 * large.size.slots
    assert not [shape for shape in many.copied if deviceless.entries(shape) > clocks]
    # XLA fuses a little differently at each size, and its running sums have logarithmic depth.
    assert many.launches <= few.launches + 16
    assert many.open_loops <= few.open_loops


def test_copy_of_a_state_is_noticed():
    chain = rc.Glauber(tree(1000))

    def wasteful(key, states):
        def step(states, _):
            moved = jax.vmap(chain.step, (None, 0))(key, states)
            return moved, (moved.cells != states.cells).sum()

        return jax.lax.scan(step, states, length=5)

    arguments = on_h100(jax.random.key(0)), on_h100(chain.init(), (64,))
    assert "u16[64,2048]" in compile_for_h100(jax.jit(wasteful), *arguments).copied


@pytest.mark.slow
@pytest.mark.parametrize("memory", [deviceless.H100_BYTES, 16 * 2**30])
def test_slurm_job_of_the_manual_fits_sixteen_cards_and_can_be_saved_in_time(memory, plan):
    job = plan(lambda: rc.coupling_times(0, regular(100_000), 10**6), memory, processes=16)
    run, shapes, size, _ = job
    states, slots = on_h100(shapes.state, (size.slots,)), on_h100(np.zeros(size.piece, int))
    number, flag = on_h100((np.int64(0), np.True_), (size.slots,))
    shared = on_h100((run.job, jax.random.key(0)))
    peak = max(
        compiled_round(job).bytes,
        compile_for_h100(programs.refill, *shared, number, number, flag, states).bytes,
        compile_for_h100(programs.park, shared[0], states, slots).bytes,
    )
    assert peak <= planned_bytes(job) <= 0.75 * memory
    saved = sizing.parked_bytes(run, shapes)
    assert saved <= 150_000 / 4 + 64
    assert 16 * size.slots * saved <= 30 * sizing.SAVED_BYTES_PER_SECOND
    assert size.slots >= 500


def test_cluster_dynamics_are_parallel_and_glauber_is_not(plan):
    serial = {name for name in JOBS if plan(lambda name=name: JOBS[name](1000)).demands.serial}
    assert not serial & {"swendsen-wang", "chayes-machta", "mean-field swendsen-wang", "escapes"}
    assert serial >= {"pairs on a tree", "pairs on a graph", "glauber", "potts-glauber"}
