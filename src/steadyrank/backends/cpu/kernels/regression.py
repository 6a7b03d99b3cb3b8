"""Iteratively reweighted least squares with Cauchy weights, for one target in each lane."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.gaussian import PIVOTS, place, sweep
from steadyrank.backends.cpu.kernels.jit import inlined, kernel
from steadyrank.backends.cpu.kernels.lane_math import get, put, where
from steadyrank.backends.cpu.kernels.lanes import LANES, load, spread, store, total

# Widths of the Cauchy weight, in median absolute residuals. The narrow steps let go of outliers
# that make up nearly half of the data; the last, wide one recovers the efficiency lost on the rest.
_WIDTHS = (0.5, 0.5, 0.5, 0.5, 1.0, 3.0)
# Coefficients that start at zero are held there firmly until the outliers show.
_STIFFNESS = (300.0, 30.0, 3.0, 1.0, 1.0, 1.0)
# The median is inferred from a lower quantile, since in a busy lane cars are there half of the time.
_SHARE, _MEDIANS_PER_SHARE = 0.4, 1.286
LEAST_WIDTH = 1e-6


@kernel
def reweigh(
    targets: NDArray,
    design: NDArray,
    penalties: NDArray,
    close: float,
    coefficients: NDArray,
    residuals: NDArray,
    sizes: NDArray,
) -> None:
    """Improve each column of `coefficients` as a fit of that column of `targets` on the columns of `design`.

    Fills `residuals`, and the one row of `sizes` with their median size. All are float32, in whole lanes.
    Lanes whose targets all start within `close` take only the last step.
    """
    count, rank = design.shape
    form, columns = (
        np.empty((place(rank, rank) + 1, LANES), np.float32),
        np.empty((PIVOTS * (rank + 1 + PIVOTS), LANES), np.float32),
    )
    misses, weights = np.empty((count, LANES), np.float32), np.empty((count, LANES), np.float32)
    for start in range(0, targets.shape[1], LANES):
        largest = _subtract_fit(targets, design, coefficients, start, misses)
        for step in range(0 if total(largest > close) else len(_WIDTHS) - 1, len(_WIDTHS)):
            width = _WIDTHS[step] * _typical_size(misses, largest) + LEAST_WIDTH
            width *= width
            for t in range(count):
                put(weights, t, width / (width + get(misses, t) * get(misses, t)))
            for a in range(rank):
                # Solving for the change keeps float32 accurate where the values dwarf their variation.
                ridge = _STIFFNESS[step] * penalties[a] * width
                pull, diagonal = -ridge * load(coefficients, a, start), 0 * width
                for t in range(count):
                    weighted = design[t, a] * get(weights, t)
                    pull += weighted * get(misses, t)
                    diagonal += weighted * design[t, a]
                put(form, place(rank, a), pull)
                put(form, place(a, a), diagonal * 1.0001 + ridge)  # damps what the data does not determine
                for b in range(a):
                    put(form, place(a, b), _weighted_product(weights, design, a, b))
            put(form, place(rank, rank), 0)
            sweep(form, rank + 1, columns)
            for a in range(rank):
                store(coefficients, a, start, load(coefficients, a, start) + get(form, place(rank, a)))
            largest = _subtract_fit(targets, design, coefficients, start, misses)
        store(sizes, 0, start, _typical_size(misses, largest))
        for t in range(count):
            store(residuals, t, start, get(misses, t))


@inlined
def _subtract_fit(
    targets: NDArray, design: NDArray, coefficients: NDArray, start: int, misses: NDArray
) -> Any:
    """Fill `misses` for the lanes from `start`, and return the largest size among them."""
    for t in range(len(misses)):
        put(misses, t, load(targets, t, start))
    for a in range(len(coefficients)):
        own = load(coefficients, a, start)
        for t in range(len(misses)):
            put(misses, t, get(misses, t) - design[t, a] * own)
    largest = spread(np.float32(0))
    for t in range(len(misses)):
        largest = max(largest, abs(get(misses, t)))
    return largest


@inlined
def _weighted_product(weights: NDArray, design: NDArray, a: int, b: int) -> Any:
    result = spread(np.float32(0))
    for t in range(len(weights)):
        result += design[t, a] * design[t, b] * get(weights, t)
    return result


@inlined
def _typical_size(values: NDArray, largest: Any) -> Any:
    """The median size if the values are Gaussian. Each pass quarters the logarithm of its range, to 1%."""
    low = spread(np.float32(LEAST_WIDTH / 10))
    ratio, needed = max(largest / low, 1), int(_SHARE * len(values)) + 1
    for _ in range(5):
        ratio = math.sqrt(math.sqrt(ratio))
        first = low * ratio
        second = first * ratio
        third = second * ratio
        under_first = under_second = under_third = 0 * low
        for t in range(len(values)):
            size = abs(get(values, t))
            under_first += size < first
            under_second += size < second
            under_third += size < third
        low = where(
            under_third < needed,
            third,
            where(under_second < needed, second, where(under_first < needed, first, low)),
        )
    return low * math.sqrt(ratio) * _MEDIANS_PER_SHARE
