"""Coupling times."""


class CouplingTimes:
    """Coupling times."""

    def __init__(self, dataset) -> None:
        self.dataset = dataset
        self.times, self.coalesced = dataset.times.values, dataset.coalesced.values
