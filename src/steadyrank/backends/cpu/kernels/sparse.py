"""Products between a sparse pattern in CSR order and thin matrices whose width is a multiple of LANES.

Each kernel covers the rows `first` to `last`, and keeps several loads in flight. For narrow matrices it
goes through a row's observations once for each set of lanes. For wide ones that would fetch each
column's factor from a far cache several times, so the `_wide` forms read more of it at once.
`scatter_wide` also fetches ahead, which pays for any output that the near caches cannot hold.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels import lane_math  # noqa: F401  (the operators)
from steadyrank.backends.cpu.kernels.jit import bare_kernel, inlined
from steadyrank.backends.cpu.kernels.lanes import LANES, load, prefetch, spread, store, total

_AHEAD = 24  # observations
_TILE = 4 * LANES
_at = np.uint64  # a signed index is tested at each use, in case it counts from the end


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
    for row in range(first, last):
        end, first_lanes = indptr[row + 1] - 1, load(left, row, 0)
        for k in range(indptr[row], end + 1, 4):
            k0, k1, k2, k3 = _at(k), _at(min(k + 1, end)), _at(min(k + 2, end)), _at(min(k + 3, end))
            col0, col1, col2, col3 = cols[k0], cols[k1], cols[k2], cols[k3]
            sum0, sum1 = first_lanes * load(right, col0, 0), first_lanes * load(right, col1, 0)
            sum2, sum3 = first_lanes * load(right, col2, 0), first_lanes * load(right, col3, 0)
            for lane in range(LANES, left.shape[1], LANES):
                own = load(left, row, lane)
                sum0 += own * load(right, col0, lane)
                sum1 += own * load(right, col1, lane)
                sum2 += own * load(right, col2, lane)
                sum3 += own * load(right, col3, lane)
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
                sum0 += values[_at(k)] * load(right, cols[_at(k)], lane)
                sum1 += values[_at(k + 1)] * load(right, cols[_at(k + 1)], lane)
                sum2 += values[_at(k + 2)] * load(right, cols[_at(k + 2)], lane)
                sum3 += values[_at(k + 3)] * load(right, cols[_at(k + 3)], lane)
            for k in range(_at(end - (end - start) % 4), _at(end)):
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
            for k in range(_at(indptr[row]), _at(indptr[row + 1])):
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
            for k in range(_at(indptr[row]), _at(indptr[row + 1])):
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
    end = _at(indptr[last] - 1)
    for lane0 in range(0, left.shape[1], _TILE):
        lane1, lane2, lane3 = _tile(lane0, left.shape[1])
        for row in range(first, last):
            own0, own1 = load(left, row, lane0), load(left, row, lane1)
            own2, own3 = load(left, row, lane2), load(left, row, lane3)
            for k in range(_at(indptr[row]), _at(indptr[row + 1])):
                value, col, coming = values[k], cols[k], cols[min(k + _at(_AHEAD), end)]
                _add(out, col, coming, lane0, value * own0)
                if lane1 > lane0:
                    _add(out, col, coming, lane1, value * own1)
                if lane2 > lane1:
                    _add(out, col, coming, lane2, value * own2)
                if lane3 > lane2:
                    _add(out, col, coming, lane3, value * own3)


@inlined
def _add(out: NDArray, col: int, coming: int, lane: int, addend: Any) -> None:
    """Add to some lanes of row `col`, and start fetching those of the row `coming`."""
    prefetch(out, coming, lane)
    store(out, col, lane, load(out, col, lane) + addend)


def sort_by_row(rows: NDArray, height: int) -> tuple[NDArray, NDArray]:
    """A stable counting sort: the CSR row pointers, and the position of each sorted observation."""
    rows = np.ascontiguousarray(rows, np.int32 if height < 2**31 else np.int64)
    indptr, order = (
        np.zeros(height + 2, np.int64),
        np.empty(len(rows), np.int32 if len(rows) < 2**31 else np.int64),
    )
    _count_and_place(rows, indptr, order)
    return indptr[:-1], order


def by_column(values: NDArray, cols: NDArray, width: int) -> Iterator[NDArray]:
    """The `values` that lie in each of `width` columns."""
    edges, order = sort_by_row(cols, width)
    return (values[order[start:end]] for start, end in pairwise(edges))


@bare_kernel
def _count_and_place(rows: NDArray, indptr: NDArray, order: NDArray) -> None:
    """A row's pointer starts one place too late, and moves to its end as the row is filled."""
    for k in range(len(rows)):
        indptr[rows[k] + 2] += 1
    for row in range(2, len(indptr)):
        indptr[row] += indptr[row - 1]
    for k in range(len(rows)):
        order[indptr[rows[k] + 1]] = k
        indptr[rows[k] + 1] += 1
