"""Whole-number times grouped into cells, for fitting a law to them and testing it."""

from typing import NamedTuple

import numpy as np

from .survival import LifeTable

_LEAST_EVENTS = 50
_LEAST_IN_CELL = 8
_LEAST_CELLS = 4
_CELLS_POWER = 0.35  # a test's cells grow in number as this power of the events


class Cells(NamedTuple):
    """The times between each two cuts. The last cell holds those that are censored."""

    cuts: np.ndarray
    counts: np.ndarray
    events: int
    purpose: str  # such as "a Gumbel fit", for messages

    @staticmethod
    def of(table: LifeTable, purpose: str) -> "Cells":
        """Give each distinct time a cell, or raise a ValueError if the times allow no fit."""
        events = int(table.events.sum())
        if events < _LEAST_EVENTS:
            raise ValueError(f"{purpose} needs {_LEAST_EVENTS} uncensored times, not {events}")
        if (table.leaving > table.events)[:-1].any():
            raise ValueError(f"{purpose} needs all censoring to be at the budget: finish the run")
        seen = table.events > 0
        times, counts = table.times[seen].astype(float), table.events[seen]
        cuts = (times[1:] + times[:-1]) / 2
        if events < table.size:
            cuts, counts = np.r_[cuts, table.times[-1] + 0.5], np.r_[counts, table.size - events]
        return Cells(cuts, counts, events, purpose)

    def for_test(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the cuts and counts of cells that suit Pearson's test."""
        wanted = self.events**_CELLS_POWER + 2
        cuts, counts = self.pooled(max(self.events / wanted, _LEAST_IN_CELL))
        if len(counts) < _LEAST_CELLS:
            raise ValueError(f"the times take too few distinct values to test {self.purpose}")
        return cuts, counts

    def pooled(self, least: float) -> tuple[np.ndarray, np.ndarray]:
        """Merge neighbouring cells until each holds `least` times, or for the last half as many."""
        below, step = self.counts.cumsum(), int(np.ceil(least))
        kept = [int(below.searchsorted(step))]
        while kept[-1] < len(self.cuts) and below[-1] - below[kept[-1]] >= least / 2:
            kept.append(int(below.searchsorted(below[kept[-1]] + step)))
        return self.cuts[kept[:-1]], np.diff(below[kept[:-1]], prepend=0, append=below[-1])
