"""Exact independent samples on a tree or a unicyclic graph."""

import jax
import jax.numpy as jnp
import xarray as xr

from .. import _checks, _random
from .._memory import require_memory
from .._pytree import pytree
from ..ensemble import driver
from ..ensemble.job import Cost, Run
from ..ensemble.jobs.passage import Passage, Walk
from ..model import RandomCluster, for_chains
from ..tree.finite.sampling import Sampler, sampler_for

KIND = "tree samples"
_NANOSECONDS_PER_VERTEX, _BYTES_PER_VERTEX = 5, 16


@pytree
class _Draw(Walk[jax.Array]):
    """A walk that starts at an exact sample, and so has arrived."""

    sampler: Sampler

    def start(self, key: jax.Array, given: jax.Array) -> jax.Array:
        return self.sampler.draw(key[None])[0]

    def arrived(self, state: jax.Array) -> jax.Array:
        return jnp.bool_(True)

    def values(self, state: jax.Array) -> dict[str, jax.Array]:
        return {"configuration": state}


def samples(
    key: _random.Key,
    model: RandomCluster,
    samples: int,
    *,
    out: driver.Out = None,
    progress: bool = False,
    batch: int | None = None,
) -> jax.Array:
    """Draw exact independent configurations of a tree or a unicyclic graph, for any q > 0.

    The upward pass is shared, and the samples are drawn in batches of bounded size. The first k
    samples of a larger call equal those of a call for k. Without `out`, `progress` and `batch` the
    call is one compiled program, which works under `jit` and `vmap`.

    Args:
        key: a JAX key or an integer seed.
        model: with at most one wired class.
        samples: how many. Each takes a byte per edge; more than memory holds are refused.
        out: a netCDF file for checkpoints and the result. A run found there is resumed or extended.
        progress: whether to show a progress bar.
        batch: how many samples are drawn at once; by default what suits the device.

    Returns:
        bool, shape (samples, edges), in the order of `graph.edges`.
    """
    key, count = _random.for_purpose(key, KIND), _checks.integer("samples", samples, 1)
    sampler, n = sampler_for(for_chains(model)), model.graph.num_vertices
    require_memory(f"{count:,} samples", count * model.graph.num_edges)
    if out is None and not progress and batch is None:
        return sampler.draw_first(key, count)
    if _checks.is_traced(key, sampler):
        raise TypeError("out, progress and batch need the host: leave them out under jit or vmap")
    spec = Run(
        KIND,
        Passage(_Draw(sampler), None),
        Cost(_NANOSECONDS_PER_VERTEX * n, _BYTES_PER_VERTEX * n),
        count,
        budget=1,
        parameters=model.to_parameters(),
        present=present,
        replica_dim="sample",
        dims={"configuration": ("edge",)},
    )
    return driver.run(key, spec, out=out, progress=progress, batch=batch)


def present(dataset: xr.Dataset) -> jax.Array | xr.Dataset:
    """Return the configurations, or a partial run's Dataset, whose `finished` rows are exact."""
    return dataset if dataset.attrs["partial"] else jnp.asarray(dataset["configuration"].values)
