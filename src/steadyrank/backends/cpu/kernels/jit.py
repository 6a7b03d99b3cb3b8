"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

from steadyrank.backends.cpu.kernels.sources import source_digest
from steadyrank.core.garbage import collection_paused

# Enough to vectorise sums. Full fastmath would also assume away NaN, which marks gaps.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a serial function that releases the GIL, and keep it on disk between processes."""
    options |= _OPTIONS | {"nogil": True, "no_cfunc_wrapper": True}
    # Numba checks only the function's own file, but names the cached code after the function.
    function.__qualname__ += f"_{source_digest(function)}"
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        compiled = numba.njit(**options)(function)
    compiled.compile = collection_paused()(compiled.compile)  # it takes a seventh of the compiler's time
    return compiled


def bare_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so need not count references to its arrays.

    The counts are atomic and shared between threads. In a loop of small calls they cost more than the work.
    """
    return kernel(function, _nrt=False)


def subroutine(function: Callable[..., Any]) -> Any:
    """A step that only bare kernels call. It compiles faster, since Python needs no way into it."""
    return register_jitable(_nrt=False, **_OPTIONS)(function)


def pasted(function: Callable[..., Any]) -> Any:
    """A long step with one caller. As a function of its own, it would be compiled once more."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A formula that becomes part of each kernel that calls it. It may take and return lanes."""
    return register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function)
