"""Where runs go, with CPU devices that stand in for cards, and a clock that gives their speed."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest

import rcjax as rc
from rcjax.engines import cpu, cuda
from rcjax.ensemble import batch, placement, sizing, worker

TREE = rc.RandomCluster(rc.graphs.tree(3, 4), 0.85, 3)
SLOWDOWN = 250
real_machine, real_obstacle = placement.machine, cuda.obstacle.__wrapped__


@pytest.fixture
def rounds(monkeypatch):
    """Give the machine two cores and two cards, and list each round's place, load and seconds."""
    host, *cards = jax.local_devices(backend="cpu")
    log, advance = [], batch.Batch.advance

    def timed(self, *arguments):
        outcome = advance(self, *arguments)
        steps = int(outcome.scans) * self.size.round.steps
        # On a card a replica is slow, but thousands take no longer than one.
        slowness = len(self.busy) if self.on_host else max(SLOWDOWN, len(self.busy) / 50)
        self.seconds = steps * slowness * self.run.cost.nanoseconds / 1e9
        log.append(SimpleNamespace(on_host=self.on_host, busy=len(self.busy), time=self.seconds))
        return outcome

    def machine():
        chosen = jax.config.values["jax_default_device"]
        if chosen is None:
            return placement.Machine(host, tuple(cards))
        return placement.Machine(host, ()) if chosen == host else placement.Machine(None, (chosen,))

    monkeypatch.setattr(cpu, "CORES", 2)
    monkeypatch.setattr(placement, "machine", machine)
    monkeypatch.setattr(placement, "name_of", lambda device: "cpu" if device == host else "card")
    monkeypatch.setattr(cuda, "obstacle", lambda card: None)
    monkeypatch.setattr(batch.Batch, "advance", timed)
    return log


def on_host(call):
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        return call()


@pytest.mark.slow
def test_few_replicas_run_on_the_host_and_many_on_the_cards_with_the_same_bits(rounds):
    few, many = (rc.coupling_times(0, TREE, pairs).dataset for pairs in (200, 20_000))
    assert (few.device, many.device) == ("cpu", "card")
    assert many.isel(pair=slice(200)).equals(few)
    assert rc.sample(0, TREE, draws=10).device == "cpu"


@pytest.mark.slow
def test_default_device_overrides_the_choice(rounds):
    assert on_host(lambda: rc.coupling_times(0, TREE, 20_000)).dataset.device == "cpu"
    with jax.default_device(jax.local_devices(backend="cpu")[1]):
        assert rc.coupling_times(0, TREE, 8).dataset.device == "card"


def test_default_device_is_read_from_jax():
    host = jax.local_devices(backend="cpu")[1]
    with jax.default_device(host):
        assert real_machine() == (host, ())
        assert rc.coupling_times(0, TREE, 8).dataset.device == "cpu"


@pytest.mark.slow
def test_stragglers_finish_on_the_host_and_the_run_is_no_slower_than_there(rounds, monkeypatch):
    # Few pairs are left when the others have met, and some wait a hundred times as long.
    model = rc.RandomCluster(rc.graphs.complete(9), np.r_[[0.75] * 36], 40)
    monkeypatch.setattr(worker, "_RECOMPILE_SECONDS", 1e-3)
    monkeypatch.setattr(batch.Batch, "_set_pace", lambda self, _: setattr(self, "pace", 8))

    def call():
        rounds.clear()
        result = rc.coupling_times(0, model, 8000, disagreement_at=[50, 5000]).dataset
        return result, sum(each.time for each in rounds)

    expected, host_seconds = on_host(call)
    result, seconds = call()
    assert result.device == "card and cpu"
    assert result.equals(expected)
    assert seconds < host_seconds
    assert max(each.busy for each in rounds if each.on_host) <= SLOWDOWN * 2


@pytest.mark.slow
def test_mean_field_chains_stay_on_one_kind_of_device(rounds, monkeypatch, tmp_path):
    monkeypatch.setattr(worker, "_RECOMPILE_SECONDS", 1e-6)

    def escape(chains, **options):
        return rc.mean_field.escape_times(0, 60, 2.8, 3, chains=chains, **options).dataset.device

    assert escape(8000) == "card"
    assert escape(4, out=tmp_path / "run.nc") == "cpu"
    assert escape(8000, out=tmp_path / "run.nc") == "cpu"


@pytest.mark.slow
def test_only_the_rows_of_finished_samples_leave_a_card(rounds):
    def call():
        return rc.perfect_samples(0, TREE, 20_000)

    on_cards = call()
    assert not all(each.on_host for each in rounds)
    np.testing.assert_array_equal(on_cards, on_host(call))


@pytest.mark.slow
def test_batch_is_never_larger_than_the_host_can_hold_or_save(rounds, monkeypatch, tmp_path):
    monkeypatch.setattr(sizing, "SAVED_BYTES_PER_SECOND", 2e4)
    rc.coupling_times(0, TREE, 40_000, out=tmp_path / "run.nc")
    assert 2 * max(each.busy for each in rounds) * (30 / 4 + 32) <= 30 * 2e4


def test_job_that_does_not_fit_a_card_runs_on_the_host(rounds, monkeypatch):
    monkeypatch.setattr(sizing, "_free_on", lambda card: 100)
    assert rc.coupling_times(0, TREE, 20_000).dataset.device == "cpu"


def fake_card(capability="9.0", platform="cuda 13000"):
    client = SimpleNamespace(platform_version=platform)
    return SimpleNamespace(device_kind="the card", compute_capability=capability, client=client)


@pytest.mark.parametrize(
    ("installed", "card", "cause"),
    [
        ({"jax-cuda12-pjrt": "0.11"}, fake_card(), r'is missing: .*"\.\[cuda12\]"'),
        ({"jax-cuda13-pjrt": "0.11"}, fake_card(), r'is missing: .*"\.\[cuda13\]"'),
        ({"jax-cuda13-pjrt": "0.11", cuda.COMPILER: "0.4.2"}, fake_card(), "is too old: .*cuda13"),
        ({"jax-cuda13-pjrt": "0.11", cuda.COMPILER: "0.10"}, fake_card("7.0"), "CUDA 13.*cuda12"),
        ({"jax-cuda12-pjrt": "0.11", cuda.COMPILER: "0.6.1"}, fake_card("6.0"), "for CUDA 12$"),
        ({cuda.COMPILER: "0.6.1"}, fake_card(platform="rocm 7"), "NVIDIA"),
    ],
)
def test_card_that_cannot_run_the_kernels_leaves_them_to_the_host(
    installed, card, cause, rounds, monkeypatch
):
    monkeypatch.setattr(cuda, "version_of", installed.get)
    monkeypatch.setattr(cuda, "obstacle", lambda _: real_obstacle(card))
    with pytest.warns(UserWarning, match=cause):
        result = rc.coupling_times(0, TREE, 20_000).dataset
    assert (result.device, result.engine) == ("cpu", "compiled")


def test_volta_runs_the_kernels_under_cuda_12(monkeypatch):
    monkeypatch.setattr(cuda, "version_of", {"jax-cuda12-pjrt": "1", cuda.COMPILER: "0.6.1"}.get)
    assert real_obstacle(fake_card("7.0")) is None
