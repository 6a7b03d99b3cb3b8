"""Products between a sparse pattern in CSR order and thin matrices whose width is a multiple of LANES.

Each kernel covers the rows `first` to `last`, and keeps several loads in flight. For narrow matrices it
goes through a row's observations once for each set of lanes. For wide ones that would fetch each
column's factor from a far cache several times, so the `_wide` forms read more of it at once.
"""

import numpy as np
from numpy.typing import NDArray

from steadyrank.kernels import lane_math  # noqa: F401  (the operators)
from steadyrank.kernels.jit import bare_kernel, inlined, kernel
from steadyrank.kernels.lanes import LANES, load, prefetch, spread, store, total

_AHEAD = 16  # observations
_TILE = 4 * LANES


@inlined
def row_product(left: NDArray, row: int, right: NDArray, col: int) -> float:
    """left[row] . right[col]"""
    result = spread(left.dtype.type(0))
    for lane in range(0, left.shape[1], LANES):
        result += load(left, row, lane) * load(right, col, lane)
    return np.float64(total(result))


@bare_kernel
def sample(
    first: int, last: int, indptr: NDArray, cols: NDArray, left: NDArray, right: NDArray, out: NDArray
) -> None:
    """out[k] = left[row of k] . right[cols[k]]"""
    zero = spread(out.dtype.type(0))
    for row in range(first, last):
        end = indptr[row + 1] - 1
        for k0 in range(indptr[row], end + 1, 4):
            k1, k2, k3 = min(k0 + 1, end), min(k0 + 2, end), min(k0 + 3, end)
            sum0 = sum1 = sum2 = sum3 = zero
            for lane in range(0, left.shape[1], LANES):
                own = load(left, row, lane)
                sum0 += own * load(right, cols[k0], lane)
                sum1 += own * load(right, cols[k1], lane)
                sum2 += own * load(right, cols[k2], lane)
                sum3 += own * load(right, cols[k3], lane)
            out[k0], out[k1], out[k2], out[k3] = total(sum0), total(sum1), total(sum2), total(sum3)


@bare_kernel
def gather(
    first: int, last: int, indptr: NDArray, cols: NDArray, values: NDArray, right: NDArray, out: NDArray
) -> None:
    """out = Z @ right, where Z holds `values`."""
    zero = spread(out.dtype.type(0))
    for row in range(first, last):
        start, end = indptr[row], indptr[row + 1]
        for lane in range(0, right.shape[1], LANES):
            sum0 = sum1 = sum2 = sum3 = zero
            for k in range(start, end - 3, 4):
                sum0 += values[k] * load(right, cols[k], lane)
                sum1 += values[k + 1] * load(right, cols[k + 1], lane)
                sum2 += values[k + 2] * load(right, cols[k + 2], lane)
                sum3 += values[k + 3] * load(right, cols[k + 3], lane)
            for k in range(end - (end - start) % 4, end):
                sum0 += values[k] * load(right, cols[k], lane)
            store(out, row, lane, (sum0 + sum1) + (sum2 + sum3))


@bare_kernel
def scatter(
    first: int, last: int, indptr: NDArray, cols: NDArray, values: NDArray, left: NDArray, out: NDArray
) -> None:
    """out += Z.T @ left, where Z holds `values`."""
    for row in range(first, last):
        for lane in range(0, left.shape[1], LANES):
            own = load(left, row, lane)
            for k in range(indptr[row], indptr[row + 1]):
                col = cols[k]
                store(out, col, lane, load(out, col, lane) + values[k] * own)


@inlined
def _tile(start: int, width: int) -> tuple[int, int, int]:
    """Where the three sets of lanes after `start` begin. Past the edge, the last one repeats."""
    end = width - LANES
    return min(start + LANES, end), min(start + 2 * LANES, end), min(start + 3 * LANES, end)


@bare_kernel
def gather_wide(
    first: int, last: int, indptr: NDArray, cols: NDArray, values: NDArray, right: NDArray, out: NDArray
) -> None:
    for lane0 in range(0, right.shape[1], _TILE):
        lane1, lane2, lane3 = _tile(lane0, right.shape[1])
        for row in range(first, last):
            sum0 = sum1 = sum2 = sum3 = spread(out.dtype.type(0))
            for k in range(indptr[row], indptr[row + 1]):
                value, col = values[k], cols[k]
                sum0 += value * load(right, col, lane0)
                sum1 += value * load(right, col, lane1)
                sum2 += value * load(right, col, lane2)
                sum3 += value * load(right, col, lane3)
            store(out, row, lane0, sum0)
            store(out, row, lane1, sum1)
            store(out, row, lane2, sum2)
            store(out, row, lane3, sum3)


@bare_kernel
def scatter_wide(
    first: int, last: int, indptr: NDArray, cols: NDArray, values: NDArray, left: NDArray, out: NDArray
) -> None:
    for start in range(0, left.shape[1], _TILE):
        stop = min(start + _TILE, left.shape[1])
        for row in range(first, last):
            for k in range(indptr[row], indptr[row + 1]):
                value, col, coming = values[k], cols[k], cols[min(k + _AHEAD, indptr[last] - 1)]
                for lane in range(start, stop, LANES):
                    prefetch(out, coming, lane)
                    store(out, col, lane, load(out, col, lane) + value * load(left, row, lane))


@kernel
def sort_by_row(rows: NDArray, height: int) -> tuple[NDArray, NDArray]:
    """A stable counting sort: the CSR row pointers, and the position of each sorted observation."""
    indptr = np.zeros(height + 1, np.int64)
    for row in rows:
        indptr[row + 1] += 1
    indptr = np.cumsum(indptr)
    free = indptr[:-1].copy()
    order = np.empty(len(rows), np.int64)
    for k, row in enumerate(rows):
        order[free[row]] = k
        free[row] += 1
    return indptr, order
