"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Enough to vectorise sums. Full fastmath would also assume away NaN, which marks gaps.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a serial function that releases the GIL, and keep it on disk between processes."""
    options |= {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return numba.njit(**options)(function)


def bare_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so need not count references to its arrays.

    The counts are atomic and shared between threads. In a loop of small calls they cost more than the work.
    """
    return kernel(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Any:
    """A bare kernel too short to be worth a call."""
    return kernel(function, _nrt=False, forceinline=True)
