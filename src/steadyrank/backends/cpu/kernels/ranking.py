"""The largest entries of each row."""

import math

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import inlined, kernel
from steadyrank.backends.cpu.kernels.lane_math import get, put
from steadyrank.backends.cpu.kernels.lanes import LANES, load, spread, store, total
from steadyrank.backends.cpu.kernels.sparse import row_product

BATCH = 8  # rows that share each load of a tile; a byte has a bit for each
_LOWEST_BIT = np.array([(byte & -byte).bit_length() - 1 for byte in range(256)])


@inlined
def insert(cols: NDArray, values: NDArray, row: int, col: int, value: float) -> float:
    """Put an entry into a row's falling list, and return the new last value. Ties keep order."""
    at = last = values.shape[1] - 1
    while at and values[row, at - 1] < value:
        values[row, at], cols[row, at] = values[row, at - 1], cols[row, at - 1]
        at -= 1
    values[row, at], cols[row, at] = value, col
    return values[row, last]


@kernel
def best_in_rows(matrix: NDArray, cols: NDArray, values: NDArray) -> None:
    """Insert each row's entries into its sorted list `values`, which starts at -inf."""
    for row in range(matrix.shape[0]):
        worst = values[row, -1]
        for col in range(matrix.shape[1]):
            if matrix[row, col] > worst:
                worst = insert(cols, values, row, col, matrix[row, col])


@kernel
def best_in_product(
    left: NDArray,
    tiles: tuple,
    given: tuple,
    links: tuple,
    barred: tuple,
    logits: tuple,
    cols: NDArray,
    values: NDArray,
) -> None:
    """`best_in_rows` of `left @ right.T + offsets + given @ links`, without the `barred` cells.

    `tiles` holds `right`; the same, LANES rows at a time and transposed; the offsets; for each tile the
    largest length of a row; and the largest offset. Where, by Cauchy and Schwarz, a tile cannot reach any
    list of the batch, only its entries with a large enough link are computed.

    `given` is (indptr, cols, values), `barred` (indptr, cols), and `links` has a fixed number of
    (cols, values) a row. Unless `logits` is a pair of empty factors, positive entries are multiplied by the
    logistic function of their product.
    """
    rows, right, offsets, lengths, top_offset = tiles
    rank, size = left.shape[1], min(BATCH, len(left))
    added, touched = np.zeros((size, len(lengths) * LANES), np.float32), np.zeros(len(lengths), np.uint8)
    own, products = np.zeros((rank, BATCH), np.float32), np.empty((BATCH, LANES), np.float32)
    reach, worst = np.empty(size, np.float32), np.empty(size, np.float32)
    for first in range(0, len(left), BATCH):
        count = min(BATCH, len(left) - first)
        for slot in range(count):
            square = 1e-30
            for k in range(rank):
                own[k, slot] = left[first + slot, k]
                square += own[k, slot] ** 2
            reach[slot] = 1.0001 * math.sqrt(square)  # a margin for rounding
            worst[slot] = -np.inf
            _add_sparse(first + slot, slot, given, links, barred, added, touched)
        shortest = -np.inf  # the length below which a column needs a link to enter a list
        for tile in range(len(lengths)):
            start, linked = tile * LANES, touched[tile]
            if lengths[tile] >= shortest:
                _multiply(own, right, tile * rank, products)
                shortest = np.inf
                for slot in range(count):
                    scores = get(products, slot) + get(offsets, tile)
                    if linked >> slot & 1:
                        scores += load(added, slot, start)
                        store(added, slot, start, 0)
                    if total(scores > worst[slot]):
                        put(products, slot, scores)
                        worst[slot] = _offer(products, slot, first + slot, start, logits, cols, values)
                    shortest = min(shortest, (worst[slot] - top_offset) / reach[slot])
            else:
                while linked:
                    slot = _LOWEST_BIT[linked]
                    linked &= np.uint8(linked - 1)
                    scores, bound = load(added, slot, start) + get(offsets, tile), reach[slot] * lengths[tile]
                    store(added, slot, start, 0)
                    if total(scores + bound > worst[slot]):
                        put(products, slot, scores)
                        for lane in range(LANES):
                            if products[slot, lane] + bound > worst[slot]:
                                products[slot, lane] += row_product(left, first + slot, rows, start + lane)
                        worst[slot] = _offer(products, slot, first + slot, start, logits, cols, values)
            touched[tile] = 0


@inlined
def _offer(
    scores: NDArray, slot: int, row: int, start: int, logits: tuple, cols: NDArray, values: NDArray
) -> float:
    worst = values[row, -1]
    for lane in range(LANES):
        score = scores[slot, lane]
        if score > max(worst, 0) and len(logits[0]):
            score /= np.float32(1 + math.exp(-row_product(logits[0], row, logits[1], start + lane)))
        if score > worst:
            worst = insert(cols, values, row, start + lane, score)
    return worst


@inlined
def _multiply(own: NDArray, right: NDArray, start: int, out: NDArray) -> None:
    sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = sum7 = spread(np.float32(0))
    for k in range(len(own)):
        lanes = get(right, np.uint64(start + k))
        sum0, sum1 = sum0 + own[k, 0] * lanes, sum1 + own[k, 1] * lanes
        sum2, sum3 = sum2 + own[k, 2] * lanes, sum3 + own[k, 3] * lanes
        sum4, sum5 = sum4 + own[k, 4] * lanes, sum5 + own[k, 5] * lanes
        sum6, sum7 = sum6 + own[k, 6] * lanes, sum7 + own[k, 7] * lanes
    for slot, lanes in enumerate((sum0, sum1, sum2, sum3, sum4, sum5, sum6, sum7)):
        put(out, slot, lanes)


@inlined
def _add_sparse(
    row: int, slot: int, given: tuple, links: tuple, barred: tuple, added: NDArray, touched: NDArray
) -> None:
    (indptr, sources, weights), (targets, strengths), sums = given, links, added[slot]
    bit = np.uint8(1 << slot)
    for k in range(indptr[row], indptr[row + 1]):
        source, weight = sources[k], weights[k]
        for place in range(targets.shape[1]):
            col = targets[source, place]
            sums[col] += weight * strengths[source, place]
            touched[col // np.uint32(LANES)] |= bit
    for col in barred[1][barred[0][row] : barred[0][row + 1]]:
        sums[col] = -np.inf
        touched[col // np.uint32(LANES)] |= bit
