"""Small Gaussians, held as quadratic forms, LANES of them at a time: one in each lane.

A vector x ends with a 1, so one symmetric matrix A holds a whole Gaussian as x' A x. Symmetric matrices
are packed: the lower triangle, row by row. A vector or a form here has a row for each of its entries.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import bare_kernel, inlined, kernel, subroutine
from steadyrank.backends.cpu.kernels.lane_math import get, put
from steadyrank.backends.cpu.kernels.lanes import spread
from steadyrank.backends.gaussians import LEAST_PIVOT

PIVOTS = 4  # that share one pass over a form


@inlined
def place(a: int, b: int) -> int:
    """Where entry (a, b) lies in a packed matrix."""
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


@subroutine
def condition(
    form: NDArray, evidence: NDArray, precision: NDArray, centre: NDArray, spare: NDArray, log_det: NDArray
) -> None:
    """Set `form` to the swept sum of the evidence and a prior, and `log_det` to that of its precision.

    Sweeping leaves minus the covariance, minus the mean in the last row, and the minimum in the corner.
    `spare` is room for `sweep`.
    """
    last, at, corner = len(centre) - 1, 0, spread(0.0)
    for a in range(last):
        for b in range(a + 1):
            put(form, at + b, get(evidence, at + b) + precision[a, b])
        at += a + 1
    for a in range(last):
        pull = spread(form.dtype.type(0))
        for b in range(last):
            pull += precision[a, b] * get(centre, b)
        put(form, at + a, get(evidence, at + a) - pull)
        corner += pull * get(centre, a)
    put(form, at + last, get(evidence, at + last) + corner)

    logs, product = spread(0.0), spread(1.0)
    for pivot in range(0, last, PIVOTS):
        product *= sweep(form, last + 1, pivot, min(last - pivot, PIVOTS), spare)
        if pivot % 16 == 16 - PIVOTS or pivot + PIVOTS >= last:
            logs, product = logs + math.log(product), spread(1.0)
    put(log_det, 0, logs)


@inlined
def sweep(form: NDArray, size: int, first: int, count: int, columns: NDArray) -> Any:
    """Eliminate up to PIVOTS variables from `first` on, and return the product of their pivots.

    `columns` is room for PIVOTS * (size + 1) rows. Once a variable's column is taken out of the form, and has
    -1 in the place of the pivot, its sweep is one outer product. Those of all are subtracted in one pass.
    """
    product, factors = spread(1.0), PIVOTS * size
    for k in range(count):
        for a in range(size):
            at = place(a, first + k)
            put(columns, PIVOTS * a + k, get(form, at))
            put(form, at, 0)
    for k in range(count):
        pivot = PIVOTS * (first + k)
        diagonal = max(get(columns, pivot + k), LEAST_PIVOT)
        product, factor = product * diagonal, -1 / diagonal
        put(columns, pivot + k, -1)
        put(columns, factors + k, factor)
        for later in range(k + 1, count):
            ratio = factor * get(columns, PIVOTS * (first + later) + k)
            for at in range(0, factors, PIVOTS):
                put(columns, at + later, get(columns, at + later) + ratio * get(columns, at + k))
            put(columns, PIVOTS * (first + later) + k, 0)
    for k in range(count, PIVOTS):
        for at in range(k, factors + PIVOTS, PIVOTS):
            put(columns, at, 0)
    at = 0
    for row in range(0, factors, PIVOTS):
        own0 = get(columns, factors) * get(columns, row)
        own1 = get(columns, factors + 1) * get(columns, row + 1)
        own2 = get(columns, factors + 2) * get(columns, row + 2)
        own3 = get(columns, factors + 3) * get(columns, row + 3)
        for col in range(0, row + 1, PIVOTS):
            entry = get(form, at) + own0 * get(columns, col) + own1 * get(columns, col + 1)
            put(form, at, entry + own2 * get(columns, col + 2) + own3 * get(columns, col + 3))
            at += 1
    return product


@inlined
def mean_of(form: NDArray, mean: NDArray) -> None:
    last = len(mean) - 1
    for a in range(last):
        put(mean, a, -get(form, place(last, a)))
    put(mean, last, 1)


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
