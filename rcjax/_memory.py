"""How much memory a run may use."""

import psutil


def require_memory(what: str, needed: int, free: int | None = None) -> None:
    """Refuse what needs more bytes than are free, by default on the host."""
    free = psutil.virtual_memory().available if free is None else free
    if needed > free:
        raise MemoryError(
            f"{what} would need {needed / 1e9:,.1f} GB; {free / 1e9:,.1f} GB are free"
        )
