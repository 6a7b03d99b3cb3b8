"""Products between a sparse pattern in CSR order and thin matrices whose width is a multiple of LANES.

Each kernel covers the rows `first` to `last`, and keeps several loads in flight. For narrow matrices it
goes through a row's observations once for each set of lanes. For wide ones that would fetch each
column's factor from a far cache several times, so the `_wide` forms read more of it at once.
"""

import numpy as np
from numpy.typing import NDArray

from steadyrank.kernels.jit import kernel
from steadyrank.kernels.lanes import LANES, load, multiply_add, prefetch, spread, store, total

_AHEAD = 24  # observations


@kernel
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
                sum0 = multiply_add(own, load(right, cols[k0], lane), sum0)
                sum1 = multiply_add(own, load(right, cols[k1], lane), sum1)
                sum2 = multiply_add(own, load(right, cols[k2], lane), sum2)
                sum3 = multiply_add(own, load(right, cols[k3], lane), sum3)
            out[k0], out[k1], out[k2], out[k3] = total(sum0), total(sum1), total(sum2), total(sum3)


@kernel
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
                sum0 = multiply_add(spread(values[k]), load(right, cols[k], lane), sum0)
                sum1 = multiply_add(spread(values[k + 1]), load(right, cols[k + 1], lane), sum1)
                sum2 = multiply_add(spread(values[k + 2]), load(right, cols[k + 2], lane), sum2)
                sum3 = multiply_add(spread(values[k + 3]), load(right, cols[k + 3], lane), sum3)
            for k in range(end - (end - start) % 4, end):
                sum0 = multiply_add(spread(values[k]), load(right, cols[k], lane), sum0)
            one = spread(out.dtype.type(1))
            store(
                out,
                row,
                lane,
                multiply_add(one, multiply_add(one, sum0, sum1), multiply_add(one, sum2, sum3)),
            )


@kernel
def scatter(
    first: int, last: int, indptr: NDArray, cols: NDArray, values: NDArray, left: NDArray, out: NDArray
) -> None:
    """out = Z.T @ left, where Z holds `values`."""
    out[:] = 0
    for row in range(first, last):
        for lane in range(0, left.shape[1], LANES):
            own = load(left, row, lane)
            for k in range(indptr[row], indptr[row + 1]):
                col = cols[k]
                store(out, col, lane, multiply_add(spread(values[k]), own, load(out, col, lane)))


@kernel
def gather_wide(
    first: int, last: int, indptr: NDArray, cols: NDArray, values: NDArray, right: NDArray, out: NDArray
) -> None:
    zero, end = spread(out.dtype.type(0)), right.shape[1] - LANES
    for row in range(first, last):
        for lane0 in range(0, end + 1, 4 * LANES):
            lane1, lane2, lane3 = (
                min(lane0 + LANES, end),
                min(lane0 + 2 * LANES, end),
                min(lane0 + 3 * LANES, end),
            )
            sum0 = sum1 = sum2 = sum3 = zero
            for k in range(indptr[row], indptr[row + 1]):
                value, col = spread(values[k]), cols[k]
                sum0 = multiply_add(value, load(right, col, lane0), sum0)
                sum1 = multiply_add(value, load(right, col, lane1), sum1)
                sum2 = multiply_add(value, load(right, col, lane2), sum2)
                sum3 = multiply_add(value, load(right, col, lane3), sum3)
            store(out, row, lane0, sum0)
            store(out, row, lane1, sum1)
            store(out, row, lane2, sum2)
            store(out, row, lane3, sum3)


@kernel
def scatter_wide(
    first: int, last: int, indptr: NDArray, cols: NDArray, values: NDArray, left: NDArray, out: NDArray
) -> None:
    out[:] = 0
    for row in range(first, last):
        for k in range(indptr[row], indptr[row + 1]):
            value, col, coming = spread(values[k]), cols[k], cols[min(k + _AHEAD, len(cols) - 1)]
            for lane in range(0, left.shape[1], LANES):
                prefetch(out, coming, lane)
                store(out, col, lane, multiply_add(value, load(left, row, lane), load(out, col, lane)))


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
