"""A run in its own process, slowed down so that the tests can stop it half-way."""

import argparse
import resource
import signal
import sys
import time

import jax
import numpy as np

import rcjax as rc
from rcjax.ensemble import driver, hosts, inputs, placement, worker


def job(name, pairs=600, **options):
    model = rc.RandomCluster(rc.graphs.tree(3, 6), 0.8, 3)
    if name == "unlike":  # one pair alone, and so one process, draws a graph that is no tree
        loop = rc.Graph(np.r_[model.graph.edges[:-1], [[0, 0]]], model.graph.num_vertices)
        odd = jax.random.key_data(inputs.key_of(jax.random.key(0), 5)).tolist()

        def draw(key):
            return loop if jax.random.key_data(key).tolist() == odd else model.graph

        return rc.coupling_times(0, model, 40, fresh_graph=draw, **options).dataset
    if name == "sample":
        return rc.sample(0, model, "glauber", chains=24, draws=200, burn_in=10, **options)
    return rc.coupling_times(0, model, pairs, disagreement_at=[200, 900], **options).dataset


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--job", default="couple")
    parser.add_argument("--out")
    parser.add_argument("--pause", type=float, default=0)
    parser.add_argument("--checkpoint", type=float, default=driver.CHECKPOINT_SECONDS)
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--disk", type=int)
    parser.add_argument("--port", type=int)
    parser.add_argument("--rank", type=int)
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may have left it ignored
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", options.devices)
    if options.port:
        hosts._PART_BYTES = 1000
        address = f"127.0.0.1:{options.port}"
        jax.distributed.initialize(
            address,
            2,
            options.rank,
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
            heartbeat_timeout_seconds=10,
        )
    if options.devices > 1:
        placement.machine = lambda: placement.Machine(None, tuple(jax.local_devices()))
        placement.can_run = lambda *_: True
        placement.name_of = lambda _: "cpu"
    driver.CHECKPOINT_SECONDS, driver._WORK_PER_SAVE = options.checkpoint, 0
    advance = worker.Worker.advance

    def slow_advance(self):
        for batch in self.batches if options.pause else ():
            batch.pace = 1 / 4  # short rounds, which leave pairs in mid-flight
        advance(self)
        print("round", flush=True)
        if options.disk:
            sys.dont_write_bytecode = True  # the limit would cut Python's own files short
            resource.setrlimit(resource.RLIMIT_FSIZE, (options.disk, options.disk))
        time.sleep(options.pause)

    worker.Worker.advance = slow_advance
    try:
        result = job(options.job, out=options.out, batch=12)
        print("sum", sum(int(np.sum(values)) for values in result.values()))
    except rc.Interrupted as stopped:
        print("partial", stopped.partial.dataset.partial, stopped.partial is rc.last_partial())
        raise
