"""Small Gaussians, held as quadratic forms, LANES of them at a time: one in each lane.

A vector x ends with a 1, so one symmetric matrix A holds a whole Gaussian as x' A x. Symmetric matrices
are packed: the lower triangle, row by row. A vector or a form here has a row for each of its entries.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import bare_kernel, inlined, kernel
from steadyrank.backends.cpu.kernels.lane_math import get, put
from steadyrank.backends.cpu.kernels.lanes import LANES, spread
from steadyrank.backends.gaussians import LEAST_PIVOT


@inlined
def place(a: int, b: int) -> int:
    """Where entry (a, b) lies in a packed matrix."""
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


@bare_kernel
def take_in(evidence: NDArray, lane: int, moments: NDArray, targets: NDArray, size: int) -> None:
    """Give a lane the form of sum w (x . z - y)^2 but for its constant, from sums of w z z' and w y z."""
    for at in range(len(evidence)):
        evidence[at, lane] = moments[at]
    for a in range(size):
        evidence[place(size - 1, a), lane] -= targets[a]
    evidence[-1, lane] -= targets[size - 1]


@bare_kernel
def condition(
    form: NDArray, evidence: NDArray, precision: NDArray, centre: NDArray, spare: NDArray, log_det: NDArray
) -> None:
    """Set `form` to the swept sum of the evidence and a prior, and `log_det` to that of its precision.

    Sweeping leaves minus the covariance, minus the mean in the last row, and the minimum in the corner.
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
    for pivot in range(last):
        product *= sweep(form, pivot, spare)
        if pivot % 8 == 7 or pivot == last - 1:
            logs, product = logs + math.log(product), spread(1.0)
    put(log_det, 0, logs)


@inlined
def sweep(form: NDArray, pivot: int, column: NDArray) -> Any:
    """Eliminate one variable, and return its pivot. `column` is room for a vector."""
    diagonal = max(get(form, place(pivot, pivot)), LEAST_PIVOT)
    inverse = 1 / diagonal
    for a in range(len(column)):
        put(column, a, get(form, place(a, pivot)))
    add_outer(form, -inverse, column, len(column))
    for a in range(len(column)):
        put(form, place(a, pivot), get(column, a) * inverse)
    put(form, place(pivot, pivot), -inverse)
    return diagonal


@inlined
def add_outer(form: NDArray, factor: Any, vector: NDArray, count: int) -> None:
    """Add factor * vector vector' to the first `count` rows and columns."""
    at = 0
    for a in range(count):
        scaled = factor * get(vector, a)
        for b in range(a + 1):
            put(form, at + b, get(form, at + b) + scaled * get(vector, b))
        at += a + 1


@inlined
def mean_of(form: NDArray, mean: NDArray) -> None:
    last = len(mean) - 1
    for a in range(last):
        put(mean, a, -get(form, place(last, a)))
    put(mean, last, 1)


@kernel
def solve_columns(
    first: int,
    last: int,
    moments: NDArray,
    targets: NDArray,
    precision: NDArray,
    centres: NDArray,
    means: NDArray,
    covariances: NDArray,
) -> None:
    """The posterior of some columns. The prior, `precision` and `centres`, is over (factors, offset)."""
    size, dtype = len(precision) + 1, moments.dtype
    order, entries = np.arange(size), size * (size + 1) // 2
    order[-2], order[-1] = size - 1, size - 2  # a column's 1 comes before its offset
    form, evidence = np.zeros((entries, LANES), dtype), np.zeros((entries, LANES), dtype)
    centre, spare = np.zeros((size, LANES), dtype), np.zeros((size, LANES), dtype)
    packed, target, log_det = np.zeros(entries, dtype), np.zeros(size, dtype), np.zeros((1, LANES))
    for start in range(first, last, LANES):
        cols = range(start, min(start + LANES, last))
        for col in cols:
            for a in range(size):
                target[a] = targets[col, order[a]]
                for b in range(a + 1):
                    packed[place(a, b)] = moments[col, place(order[a], order[b])]
            take_in(evidence, col - start, packed, target, size)
            for a in range(size - 1):
                centre[a, col - start] = centres[col, a]
        condition(form, evidence, precision, centre, spare, log_det)
        for col in cols:
            for a in range(size - 1):
                means[col, order[a]] = -form[place(size - 1, a), col - start]
                for b in range(size - 1):
                    covariances[col, order[a], order[b]] = -form[place(a, b), col - start]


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
