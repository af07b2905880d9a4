"""The scalar loops that a CPU runs against the parallel scans that a GPU runs."""

import jax
import numpy as np
import pytest

from rcjax.dynamics.complete import queue
from rcjax.engines.engine import Engine
from rcjax.engines.queue import pack_last


@pytest.mark.slow
@pytest.mark.parametrize("colours", [1, 3, 7])
def test_both_forms_give_the_same_clusters(colours):
    rng, n = np.random.default_rng(colours), 50
    keys = jax.random.split(jax.random.key(0), 300)
    counts = rng.multinomial(n, rng.dirichlet(np.full(colours, 0.5), 300))
    chances = np.r_[0, 1, rng.random(298) ** 3]

    def percolate_and_pack(engine, key, p, counts):
        clusters = queue.percolate(key, n, p, counts, engine, colours)
        return clusters, pack_last(
            0 * clusters.sizes, clusters.sizes * (clusters.sizes < 4), engine
        )

    run = jax.jit(jax.vmap(percolate_and_pack, (None, 0, 0, 0)), static_argnums=0)
    results = [run(engine, keys, chances, counts) for engine in Engine]
    jax.tree.map(np.testing.assert_array_equal, *results)
    assert (results[0][0].sizes.sum(axis=1) == n).all()
