"""Exact independent samples on a tree or a unicyclic graph."""

import jax

from .. import _checks, _random
from .._memory import require_memory
from .._random import Key
from ..model import RandomCluster
from ..tree.finite.forest import forest_of
from ..tree.finite.sampling import _chances, _draw


def samples(key: Key, model: RandomCluster, samples: int) -> jax.Array:
    """Draw exact independent configurations of a tree or a unicyclic graph, for any q > 0.

    The upward pass is shared, and the samples are drawn in batches of bounded size. The first k
    samples of a larger call equal those of a call for k.

    Args:
        key: a JAX key or an integer seed.
        model: with at most one wired class.
        samples: how many. Each takes a byte per edge; more than memory holds are refused.

    Returns:
        bool, shape (samples, edges), in the order of `graph.edges`.
    """
    key, count = _random.as_key(key), _checks.integer("samples", samples, 1)
    forest = forest_of(model)
    require_memory(f"{count:,} samples", count * model.graph.num_edges)
    return _draw(key, forest, _chances(forest, model.p, model.q), count)
