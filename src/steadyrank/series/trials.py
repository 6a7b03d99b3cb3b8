"""Readings hidden on purpose, to weigh the predictors against each other and to measure their errors."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.series.grid import Gaps

_MOST_CELLS, _SHARE = 40_000, 0.05
_RUNS = ((1, 0.012), (5, 0.008), (20, 0.008))  # lengths, and their shares of the cells
_BLACKOUT = 4, 0.006


def hide(gaps: Gaps, wanted: NDArray, period: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """A mask of the cells to hide; and for each whether it copies a `wanted` gap, whole periods away.

    The others are gaps of a few usual kinds, so that each kind that may be asked for has been tried.
    """
    (length, width), size = gaps.mask.shape, gaps.mask.size
    thinning = min(_MOST_CELLS / (_SHARE * size), 1)
    own = gaps.take(wanted & ~np.asarray(gaps.mask.all(axis=0))[gaps.cols])
    # Gaps that begin and end together are chosen together. Of a very long one, only the start is copied.
    chances = rng.random(1 << 16, np.float32)[(own.before * 40_503 + own.after * 9_973) & 0xFFFF]
    chosen = chances < thinning * _SHARE * size / max(len(own.places), 1)
    chosen &= own.steps - own.before <= max(length // 20, 1)
    shift = period * max(int(rng.integers(length // 4, length // 2 + 1)) // period, 1)
    copies, hidden = (own.places[chosen] - shift * width) % size, np.zeros((length, width), bool)
    hidden.flat[copies] = True
    for (run, share), lines in zip((*_RUNS, _BLACKOUT), (*[width] * len(_RUNS), 1), strict=True):
        if run <= length // 20 or run == 1:
            struck = rng.random((length // run + 1, lines), np.float32) < thinning * share
            hidden |= struck.repeat(run, axis=0)[:length]
    hidden &= ~gaps.mask
    return hidden, np.isin(np.flatnonzero(hidden), copies)
