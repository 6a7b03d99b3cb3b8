"""Small Gaussians, held as quadratic forms, LANES of them at a time: one in each lane.

A vector x ends with a 1, so one symmetric matrix A holds a whole Gaussian as x' A x. Symmetric matrices
are packed: the lower triangle, row by row. A vector or a form here has a row for each of its entries.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import bare_kernel, inlined, kernel, pasted
from steadyrank.backends.cpu.kernels.lane_math import get, put
from steadyrank.backends.cpu.kernels.lanes import spread
from steadyrank.backends.gaussians import LEAST_PIVOT

PIVOTS = 4  # that share one pass over a form


@inlined
def place(a: int, b: int) -> int:
    """Where entry (a, b) lies in a packed matrix."""
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


@pasted
def sweep(form: NDArray, size: int, columns: NDArray) -> Any:
    """Eliminate all variables, and return the log determinant of their precision.

    That leaves minus the covariance, minus the mean in the last row, and the minimum in the corner.
    Four variables go at a time. Their columns are moved into `columns`, with minus the identity in the place
    of their own block B = L D L'; then the sweep is the subtraction of C inverse(B) C'.
    `columns` is room for PIVOTS * (size + PIVOTS) rows.
    """
    logs, product, block = spread(0.0), spread(1.0), PIVOTS * size
    for first in range(0, size - 1, PIVOTS):
        count = min(size - 1 - first, PIVOTS)
        for k in range(PIVOTS):
            at = (first + k) * (first + k + 1) // 2
            for a in range(size if k < count else 0):
                put(columns, PIVOTS * a + k, get(form, at))
                put(form, at, 0)
                at += 1 if a < first + k else a + 1
            for a in range(0 if k < count else size):
                put(columns, PIVOTS * a + k, 0)
        for k in range(PIVOTS * PIVOTS):
            identity = 1.0 if k % (PIVOTS + 1) == 0 else 0.0
            put(columns, block + k, identity)  # so that idle pivots change nothing
            if k < PIVOTS * count:
                put(columns, block + k, get(columns, PIVOTS * first + k))
                put(columns, PIVOTS * first + k, -identity)

        d0 = max(get(columns, block), LEAST_PIVOT)
        f0, b1, b2, b3 = 1 / d0, get(columns, block + 4), get(columns, block + 8), get(columns, block + 12)
        l10, l20, l30 = f0 * b1, f0 * b2, f0 * b3
        d1 = max(get(columns, block + 5) - l10 * b1, LEAST_PIVOT)
        f1, c2, c3 = 1 / d1, get(columns, block + 9) - l20 * b1, get(columns, block + 13) - l30 * b1
        l21, l31 = f1 * c2, f1 * c3
        d2 = max(get(columns, block + 10) - l20 * b2 - l21 * c2, LEAST_PIVOT)
        f2, e3 = 1 / d2, get(columns, block + 14) - l30 * b2 - l31 * c2
        l32 = f2 * e3
        d3 = max(get(columns, block + 15) - l30 * b3 - l31 * c3 - l32 * e3, LEAST_PIVOT)
        f3, product = 1 / d3, product * d0 * d1 * d2 * d3

        at = 0
        for row in range(0, PIVOTS * size, PIVOTS):
            own0 = get(columns, row)
            own1 = get(columns, row + 1) - l10 * own0
            own2 = get(columns, row + 2) - l20 * own0 - l21 * own1
            own3 = get(columns, row + 3) - l30 * own0 - l31 * own1 - l32 * own2
            put(columns, row + 1, own1)
            put(columns, row + 2, own2)
            put(columns, row + 3, own3)
            own0, own1, own2, own3 = own0 * f0, own1 * f1, own2 * f2, own3 * f3
            for col in range(0, row + 1, PIVOTS):
                entry = get(form, at) - own0 * get(columns, col) - own1 * get(columns, col + 1)
                put(form, at, entry - own2 * get(columns, col + 2) - own3 * get(columns, col + 3))
                at += 1
        if first % 16 == 16 - PIVOTS or first + PIVOTS >= size - 1:
            logs, product = logs + math.log(product), spread(1.0)
    return logs


@bare_kernel
def pack_moments(first: int, last: int, means: NDArray, covariances: NDArray, out: NDArray) -> None:
    """Some columns' second moments. `covariances` holds a matrix for each, or its diagonal as a row."""
    size = covariances.shape[2]
    for col in range(first, last):
        mean, packed, at = means[col], out[col], 0
        for a in range(size):
            for b in range(a + 1):
                packed[at + b] = mean[a] * mean[b]
            if covariances.shape[1] == size:
                for b in range(a + 1):
                    packed[at + b] += covariances[col, a, b]
            else:
                packed[at + a] += covariances[col, 0, a]
            at += a + 1
        packed[at:] = 0


@kernel
def absorb_cells(
    cols: NDArray, rows: NDArray, values: NDArray, noise: NDArray, means: NDArray, covariances: NDArray
) -> None:
    """Kalman updates of the columns' posteriors: values[k] = rows[k] . means[cols[k]] + noise of that
    variance.
    """
    gain = np.empty(means.shape[1])
    for k, col in enumerate(cols):
        mean, covariance, variance, residual = means[col], covariances[col], noise[k], values[k]
        for a in range(len(gain)):
            inner = 0.0
            for b in range(len(gain)):
                inner += covariance[a, b] * rows[k, b]
            gain[a], variance, residual = (
                inner,
                variance + inner * rows[k, a],
                residual - mean[a] * rows[k, a],
            )
        for a in range(len(gain)):
            step = gain[a] / variance
            mean[a] += step * residual
            for b in range(len(gain)):
                covariance[a, b] -= step * gain[b]
