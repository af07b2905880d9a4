"""The head of a run's burn-in: one observable after each of the first sweeps of each chain.

A result keeps it as a flat attribute, whose rows the coordinate `chain` numbers. With a dimension
of its own, it would repeat every row of `to_dataframe()` once for each sweep.
"""

import numpy as np
import xarray as xr

HEAD = "burn_in_head"
HEAD_DIM = "burn_in_sweep"
_LONGEST = 256


def length(burn_in: int) -> int:
    """Return how many sweeps of a burn-in are kept."""
    return min(int(burn_in), _LONGEST)


def rows(dataset: xr.Dataset) -> np.ndarray | None:
    """Return the head over (chain, sweep), if there is one and the chains have their numbers."""
    sweeps = length(dataset.attrs.get("burn_in", 0))
    if HEAD not in dataset.attrs or "chain" not in dataset.coords or not sweeps:
        return None
    flat, numbers = np.ravel(dataset.attrs[HEAD]), np.ravel(dataset["chain"])
    if flat.size % sweeps or not np.isin(numbers, np.arange(flat.size // sweeps)).all():
        return None
    if len(np.unique(numbers)) < len(numbers):  # after xr.concat, which kept one run's attributes
        return None
    return flat.reshape(-1, sweeps)[numbers.astype(int)]


def as_attribute(dataset: xr.Dataset) -> xr.Dataset:
    """Move the head from a variable over all of a run's chains into the attributes."""
    if HEAD not in dataset.variables:
        return dataset
    flat, without = dataset[HEAD].values.ravel(), dataset.drop_vars(HEAD)
    return without.assign_attrs({HEAD: flat}) if flat.size else without


def as_coordinate(dataset: xr.Dataset) -> xr.Dataset:
    """Undo `as_attribute`, so that the head follows its chains when they are renumbered."""
    head, without = rows(dataset), dataset.copy()
    without.attrs.pop(HEAD, None)
    return without if head is None else without.assign_coords({HEAD: (("chain", HEAD_DIM), head)})
