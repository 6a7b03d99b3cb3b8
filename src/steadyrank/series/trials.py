"""Readings hidden on purpose, to weigh the predictors against each other and to measure their errors."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.series.smoothing import neighbours

_MOST_CELLS, _SHARE = 40_000, 0.05
_RUNS = ((1, 0.012), (5, 0.008), (20, 0.008))  # lengths, and their shares of the cells
_BLACKOUT = 4, 0.006


def hide(gaps: NDArray, wanted: NDArray, period: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """The cells to hide; and among them those that copy the `wanted` gaps, whole periods away.

    The others are gaps of a few usual kinds, so that each kind that may be asked for has been tried.
    """
    (length, width), thinning = gaps.shape, min(_MOST_CELLS / (_SHARE * gaps.size), 1)
    before, after = neighbours(gaps)
    # Gaps that begin and end together are chosen together. Of a very long one, only the start is copied.
    chances = rng.random(1 << 16, np.float32)[(before * 40_503 + after * 9_973) & 0xFFFF]
    copied = wanted & (chances < thinning * _SHARE * gaps.size / max(wanted.sum(), 1))
    copied &= np.arange(length, dtype=np.int32)[:, None] - before <= max(length // 20, 1)
    shift = period * max(int(rng.integers(length // 4, length // 2 + 1)) // period, 1)
    copied = np.roll(copied, -shift, axis=0) & ~gaps
    hidden = copied.copy()
    for (run, share), lines in zip((*_RUNS, _BLACKOUT), (*[width] * len(_RUNS), 1), strict=True):
        if run <= length // 20 or run == 1:
            hidden |= (rng.random((length // run + 1, lines), np.float32) < thinning * share).repeat(
                run, axis=0
            )[:length]
    return hidden & ~gaps, copied
