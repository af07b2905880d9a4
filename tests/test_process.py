"""What importing rcjax does to its process, and the processes in which it refuses to work."""

import signal
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

import rcjax as rc

TORUS = rc.RandomCluster(rc.graphs.torus((4, 4)), 0.3, 2)
TREE = rc.RandomCluster(rc.graphs.tree(3, 2), 0.85, 3)
SWENDSEN_WANG, GLAUBER = rc.SwendsenWang(TORUS), rc.Glauber(TORUS)


def python(code):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)


@pytest.mark.slow
def test_children_keep_their_32_bits_and_forked_ones_are_told_to_spawn():
    done = python("""
import multiprocessing, subprocess, sys
import rcjax as rc
child = [sys.executable, "-c", "import jax; print(jax.numpy.ones(1).dtype)"]
print(subprocess.check_output(child, text=True).strip())

def mean_time(p):
    return rc.coupling_times(0, rc.RandomCluster(rc.graphs.tree(3, 2), p, 3), 8).times.mean()

def in_forked_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(mean_time, [0.5]).get(timeout=100)

print(in_forked_pool() == mean_time(0.5))
in_forked_pool()
""")
    assert done.stdout.split() == ["float32", "True"]
    assert 'get_context("spawn")' in done.stderr.splitlines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize("order", ["import rcjax; {}", "{}; import rcjax"])
def test_sigterm_ends_a_distributed_process_outside_a_run(order):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    join = (
        f"jax.distributed.initialize('{address}', 1, 0, coordinator_bind_address='{address}', "
        "cluster_detection_method='deactivate')"
    )
    code = f"import jax, signal; {order.format(join)}; signal.raise_signal(signal.SIGTERM)"
    assert python(code).returncode == -signal.SIGTERM


CALLS = {
    "model": lambda: rc.RandomCluster(TORUS.graph, 0.5, 2),
    "coupling times": lambda: rc.coupling_times(0, TORUS, 4),
    "sample": lambda: rc.sample(0, TORUS),
    "perfect samples": lambda: rc.perfect_samples(0, TORUS, 4),
    "cluster step": lambda: SWENDSEN_WANG.step(jax.random.key(0), SWENDSEN_WANG.init()),
    "glauber step": lambda: GLAUBER.step(jax.random.key(0), GLAUBER.init()),
    "glauber start": GLAUBER.init,
    "colours": lambda: rc.colour_clusters(0, TORUS, "closed"),
    "observe": lambda: rc.observe(TORUS.graph, np.ones(32, bool)),
    "cluster sizes": lambda: rc.mean_field.cluster_sizes(0, 1000, 0.5),
    "gap": lambda: rc.mean_field.spectral_gap(30, 2.8, 3),
    "rare escape": lambda: rc.mean_field.rare_escape_time(0, 24, 7.0, 10),
    "marginals": lambda: rc.tree.edge_marginals(TREE),
    "decay rate": lambda: rc.tree.decay_rate(0.85, 3, 3),
}


@pytest.mark.parametrize("name", CALLS)
def test_32_bit_mode_is_refused(name):
    with jax.enable_x64(False), pytest.raises(ValueError, match="64-bit mode"):
        CALLS[name]()
