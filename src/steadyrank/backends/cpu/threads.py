"""A thread pool for serial kernels.

Numba's own pools die after a fork or under concurrent callers, and a spinning BLAS pool beside ours
slows both. So work is split here, and BLAS is held to one thread while it runs.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, wraps
from math import isqrt
from typing import Any, NamedTuple, TypeVar

import numba
import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from steadyrank.core.team import current_team

Part = TypeVar("Part")
Result = TypeVar("Result")
_RANGE_ENTRIES = 1 << 17
_LARGE_BLOCK = 31 << 20  # bytes; glibc learns from none above 32 MiB
_THREAD_CELLS, _THREADS_AT_EASE = 1 << 13, 4


def thread_count() -> int:
    """The cores this process may use, or NUMBA_NUM_THREADS, which joblib also sets in its workers.

    Inside `parallel_map` it is 1.
    """
    if getattr(_own, "busy", False):
        return 1
    cores = int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    return min(cores, current_team().threads or cores)  # a Dask worker has its own allowance


def threads_for(cells: int) -> int:
    """Each costs the others time at the interpreter's lock, so their number grows as the work's root."""
    return min(thread_count(), max(isqrt(cells // _THREAD_CELLS), 1))


def coarseness() -> int:
    """By how much pieces of work grow, so that many threads do not queue for that lock."""
    return max(thread_count() // _THREADS_AT_EASE, 1)


def parallel_map(function: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """`function` of each part, in order, on all cores."""
    if len(parts) <= 1 or (count := min(thread_count(), len(parts))) == 1:
        return [function(part) for part in parts]
    results: list[Any] = [None] * len(parts)
    waiting = iter(range(len(parts)))

    def work() -> None:
        _own.busy = True
        try:
            for index in waiting:
                results[index] = function(parts[index])
        finally:  # after an error or Ctrl-C, leave the other threads nothing more to start
            for _ in waiting:
                pass
            _own.busy = False

    others = [_pool().submit(work) for _ in range(count - 1)]
    work()
    for other in others:
        if not other.cancel():
            other.result()
    return results


def parallel_sum(function: Callable[[Part], Any], parts: Sequence[Part]) -> Any:
    """The sum of `function` over the parts, in a fixed order, with one running sum a thread."""

    def add_up(share: Sequence[Part]) -> Any:
        running = function(share[0])
        for part in share[1:]:
            running += function(part)
        return running

    if len(parts) == 1:
        return function(parts[0])
    count = min(thread_count(), len(parts))
    shares = [parts[len(parts) * k // count : len(parts) * (k + 1) // count] for k in range(count)]
    return summed(parallel_map(add_up, shares))


def line_by_line(function: Callable[..., NDArray]) -> Callable[..., NDArray]:
    """Share out a function whose positional arrays and result all have one entry for each line."""

    @wraps(function)
    def in_parts(*arrays: NDArray, **options: Any) -> NDArray:
        parts = ranges(len(arrays[0]), 2 * arrays[0][:1].size)
        if len(parts) <= 1:
            return function(*arrays, **options)
        return np.concatenate(
            parallel_map(lambda lines: function(*(each[slice(*lines)] for each in arrays), **options), parts)
        )

    return in_parts


def summed(terms: Sequence[Any]) -> Any:
    """The sum of numbers, or of new arrays, in the place of the first."""
    first, *others = terms
    if not (np.ndim(first) and others):
        return sum(others, first)

    def add(rows: tuple[int, int]) -> None:
        for other in others:
            first[slice(*rows)] += other[slice(*rows)]

    parallel_map(add, ranges(len(first), first[:1].size))
    return first


def ranges(count: int, entries_each: int) -> list[tuple[int, int]]:
    """Cut `count` items into cache-sized ranges, each worth a thread's while."""
    step = max(_RANGE_ENTRIES // max(entries_each, 1), 1)
    return [(first, min(first + step, count)) for first in range(0, count, step)]


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Where the limit is process-wide, the last caller to leave lifts it."""
    with _hold.lock:
        libraries = _blas()
        if not _hold.callers:
            _hold.limit = libraries.process_wide.limit(limits=1)
            _give_up_control()
        _hold.callers += 1
    try:
        with libraries.per_thread.limit(limits=1):
            yield
    finally:
        with _hold.lock:
            _hold.callers -= 1
            if not _hold.callers:
                _hold.limit.restore_original_limits()
                _give_up_control()


class _BlasLibraries(NamedTuple):
    process_wide: ThreadpoolController
    per_thread: ThreadpoolController
    """MKL, and OpenMP builds of OpenBLAS: a limit binds only the thread that sets it."""


@cache
def _blas() -> _BlasLibraries:
    """The scope depends on the build and the system, so set a limit and see what another thread finds."""
    blas = ThreadpoolController().select(user_api="blas")
    with blas.limit(limits=1), ThreadPoolExecutor(1) as other:
        here, there = blas.info(), other.submit(blas.info).result()
    paths: dict[bool, list[str]] = {False: [], True: []}
    for mine, theirs in zip(here, there, strict=True):
        paths[mine["num_threads"] != theirs["num_threads"]].append(mine["filepath"])
    return _BlasLibraries(blas.select(filepath=paths[False]), blas.select(filepath=paths[True]))


def _give_up_control() -> None:
    """Until the thread that set OpenBLAS's limit leaves a `with` block, threadpoolctl ignores all others."""
    with _blas().process_wide.select(user_api=[]).limit():
        pass


class _BlasHold:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.limit: Any = None


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count() - 1, "steadyrank", _limit_own_blas)


def _limit_own_blas() -> None:
    """For good: a pool thread runs nothing but our work."""
    with _hold.lock:
        _blas().per_thread.limit(limits=1)


def _forget_threads() -> None:
    _pool.cache_clear()
    _hold.lock = threading.Lock()


_hold, _own = _BlasHold(), threading.local()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
# glibc hands freed memory back to the system until it has seen a large block go. Each piece of work would
# then fault its temporaries in anew, which on several threads takes a sixth of the time.
np.empty(_LARGE_BLOCK, np.uint8)
