"""The scalar loops that a CPU runs against the parallel scans that a GPU runs."""

import jax
import numpy as np
import pytest

from rcjax.dynamics.complete import queue


@pytest.mark.parametrize("colours", [1, 3, 7])
def test_both_forms_give_the_same_clusters(colours, monkeypatch):
    rng, n = np.random.default_rng(colours), 50
    keys = jax.random.split(jax.random.key(0), 300)
    counts = rng.multinomial(n, rng.dirichlet(np.full(colours, 0.5), 300))
    chances = np.r_[0, 1, rng.random(298) ** 3]

    def percolate_and_pack(key, p, counts):
        clusters = queue.percolate(key, n, p, counts, colours)
        return clusters, queue.pack_last(0 * clusters.sizes, clusters.sizes * (clusters.sizes < 4))

    results = []
    for scalar in (True, False):
        monkeypatch.setattr(queue, "_scalar", lambda scalar=scalar: scalar)
        results.append(jax.jit(jax.vmap(percolate_and_pack))(keys, chances, counts))
    jax.tree.map(np.testing.assert_array_equal, *results)
    assert (results[0][0].sizes.sum(axis=1) == n).all()
