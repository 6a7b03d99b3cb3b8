"""Refuse a result that cannot fit in memory, before allocating it."""

import psutil


def require_memory(n_bytes: float, what: str, alternative: str) -> None:
    """Raise MemoryError, naming `what`, its size and the `alternative`, if it exceeds the free memory."""
    free = psutil.virtual_memory().available
    if n_bytes > free:
        raise MemoryError(f"{what} needs {n_bytes / 1e9:,.1f} GB and {free / 1e9:,.1f} GB is free; {alternative}")
