"""The one way kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Enough to vectorise sums. Full fastmath would also assume away NaN, which marks gaps.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL, and keep it on disk between processes."""
    compile_with: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **compile_with)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return numba.njit(**compile_with)(function)
