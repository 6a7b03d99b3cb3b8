"""Which rows of a sparse pattern share the most columns, without forming their table."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import kernel
from steadyrank.backends.cpu.kernels.ranking import insert

_at = np.uint64  # a signed index is tested at each use, in case it counts from the end


@kernel
def largest_products(
    first: int, last: int, left: tuple, right: tuple, partners: NDArray, products: NDArray
) -> None:
    """The largest entries off the diagonal in some rows of `left @ right`, which is square.

    Both are (indptr, cols, values) with positive values. `products` starts at 0.
    """
    (indptr, cols, values), (right_indptr, right_cols, right_values) = left, right
    sums, met = np.zeros(len(partners), np.float32), np.empty(len(partners) + 1, np.uint32)
    for row in range(first, last):
        count = _at(0)
        for k in range(indptr[row], indptr[row + 1]):
            value, middle = values[k], cols[k]
            for at in range(_at(right_indptr[middle]), _at(right_indptr[middle + 1])):
                other = right_cols[at]
                met[count], so_far = other, sums[other]
                count += _at(so_far == 0)
                sums[other] = so_far + value * right_values[at]
        sums[row], least = 0, products[row, -1]
        for other in met[:count]:
            if sums[other] > least:
                least = insert(partners, products, row, other, sums[other])
            sums[other] = 0


@kernel
def closest_rows(
    first: int,
    last: int,
    by_row: tuple,
    by_col: tuple,
    weights: NDArray,
    totals: NDArray,
    effort: tuple,
    partners: NDArray,
    shared: NDArray,
) -> None:
    """For some rows, others that probably have the largest weighted cosine, and the weight that they share.

    `by_row` and `by_col` are the sorted (indptr, indices) of a pattern and its transpose. `weights` are the
    columns', and `totals` their sums by row. `effort` is (probes, reach, ratio). Candidates lie within
    `reach` places of the row in the lists of its first `probes` columns, and are at most `ratio` times
    as long.
    """
    (indptr, cols), (col_indptr, col_rows), (probes, reach, ratio) = by_row, by_col, effort
    sums, met = np.zeros(len(totals), np.float32), np.empty(probes * (2 * reach + 1) + 1, np.uint32)
    own, scales = np.zeros(len(weights), np.float32), 1 / np.sqrt(totals)
    for row in range(first, last):
        mine, count = cols[indptr[row] : indptr[row + 1]], _at(0)
        for col in mine[:probes]:
            start, end, weight = col_indptr[col], col_indptr[col + 1], weights[col]
            if end - start > 2 * reach + 1:
                centre = start + np.searchsorted(col_rows[start:end], row)
                start = min(max(centre - reach, start), end - 2 * reach - 1)
                end = start + 2 * reach + 1
            for at in range(_at(start), _at(end)):
                other = col_rows[at]
                met[count], so_far = other, sums[other]
                count += _at(so_far == 0)
                sums[other] = so_far + weight
        sums[row], least = 0, shared[row, -1]
        for other in met[:count]:
            promise, sums[other] = sums[other] * scales[other], 0
            if promise > least and indptr[other + 1] - indptr[other] <= ratio * len(mine):
                least = insert(partners, shared, row, other, promise)
        for col in mine:
            own[col] = weights[col]
        for place in range(shared.shape[1]):
            if shared[row, place]:
                other, weight = partners[row, place], np.float32(0)
                for at in range(_at(indptr[other]), _at(indptr[other + 1])):
                    weight += own[cols[at]]
                shared[row, place] = weight
        for col in mine:
            own[col] = 0
