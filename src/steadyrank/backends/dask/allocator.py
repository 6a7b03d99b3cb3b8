"""Let a worker reuse freed memory while it solves.

Dask starts workers with MALLOC_TRIM_THRESHOLD_ set low. That also stops glibc from adapting its
threshold for mmap, so every temporary array is mapped and faulted in anew: a solve takes 1.5 times as long.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM, _MMAP = -1, -3  # mallopt's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
_LARGEST_MMAP, _FIRST_MMAP = 32 << 20, 128 << 10


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Use the thresholds that glibc would adapt to, and put the worker's own back afterwards."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdigit() or "MALLOC_MMAP_THRESHOLD_" in os.environ or platform.libc_ver()[0] != "glibc":
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_MMAP, _LARGEST_MMAP)
    mallopt(_TRIM, 2 * _LARGEST_MMAP)
    try:
        yield
    finally:
        mallopt(_MMAP, _FIRST_MMAP)
        mallopt(_TRIM, int(trim))
