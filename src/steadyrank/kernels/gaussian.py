"""Small Gaussians, held as quadratic forms.

A vector x ends with a 1, so one symmetric matrix A holds a whole Gaussian as x' A x. Second moments
are kept packed: the lower triangle, row by row. The rows of every matrix are padded to LANES.
Cached kernels in other files do not notice a change to this one.
"""

import numpy as np
from numpy.typing import NDArray

from steadyrank.kernels.jit import bare_kernel, inlined, kernel
from steadyrank.kernels.lanes import LANES, load, multiply_add, spread, store, total


@inlined
def add(target: NDArray, to: int, weight: float, source: NDArray, origin: int) -> None:
    scale = spread(target.dtype.type(weight))
    for lane in range(0, target.shape[1], LANES):
        store(target, to, lane, multiply_add(scale, load(source, origin, lane), load(target, to, lane)))


@inlined
def dot(left: NDArray, i: int, right: NDArray, j: int) -> float:
    result = spread(left.dtype.type(0))
    for lane in range(0, left.shape[1], LANES):
        result = multiply_add(load(left, i, lane), load(right, j, lane), result)
    return np.float64(total(result))


@bare_kernel
def _eliminate(form: NDArray, spare: NDArray) -> float:
    """Sweep a quadratic form in place, and return the log-determinant of its precision.

    It leaves minus the covariance, minus the mean in the last row, and the form's minimum in the corner.
    """
    size, log_det = len(form), 0.0
    for pivot in range(size - 1):
        diagonal = max(form[pivot, pivot], 1e-12)
        log_det += np.log(diagonal)
        for lane in range(form.shape[1]):
            spare[0, lane] = form[pivot, lane] / diagonal
        for row in range(size):
            factor = form[row, pivot]
            add(form, row, -factor, spare, 0)
            form[row, pivot] = factor / diagonal
        for lane in range(form.shape[1]):
            form[pivot, lane] = spare[0, lane]
        form[pivot, pivot] = -1 / diagonal
    return log_det


@bare_kernel
def condition(form: NDArray, evidence: NDArray, precision: NDArray, centre: NDArray, spare: NDArray) -> float:
    """Set `form` to the swept sum of the evidence and the prior whose mean is `centre[0]`."""
    last, corner = len(form) - 1, 0.0
    for row in range(last + 1):
        for lane in range(form.shape[1]):
            form[row, lane] = evidence[row, lane] + precision[row, lane]
    for row in range(last):
        pull = dot(precision, row, centre, 0)
        form[row, last] -= pull
        form[last, row] -= pull
        corner += pull * centre[0, row]
    form[last, last] += corner
    return _eliminate(form, spare)


@bare_kernel
def unpack(evidence: NDArray, packed: NDArray, targets: NDArray, order: NDArray) -> None:
    """The form of sum w (x . z - y)^2 but for its constant, from sums of w z z' and w y z, reordered."""
    last, at = len(order) - 1, 0
    for a in range(last + 1):
        for b in range(a + 1):
            evidence[order[a], order[b]] = evidence[order[b], order[a]] = packed[at]
            at += 1
    for a in range(last + 1):
        evidence[last, order[a]] -= targets[a]
        evidence[order[a], last] -= targets[a]


@bare_kernel
def mean_of(form: NDArray, mean: NDArray) -> None:
    for a in range(len(form)):
        mean[0, a] = -form[len(form) - 1, a]
    mean[0, len(form) - 1] = 1


@bare_kernel
def covariance_times(form: NDArray, vectors: NDArray, which: int, out: NDArray) -> None:
    """out[0] = covariance @ vectors[which], from a swept form."""
    last = len(form) - 1
    for lane in range(0, form.shape[1], LANES):
        even = odd = spread(form.dtype.type(0))
        for a in range(0, last - 1, 2):
            even = multiply_add(spread(vectors[which, a]), load(form, a, lane), even)
            odd = multiply_add(spread(vectors[which, a + 1]), load(form, a + 1, lane), odd)
        if last % 2:
            even = multiply_add(spread(vectors[which, last - 1]), load(form, last - 1, lane), even)
        zero, minus = spread(form.dtype.type(0)), spread(form.dtype.type(-1))
        store(out, 0, lane, multiply_add(minus, even, multiply_add(minus, odd, zero)))
    out[0, last] = 0


@bare_kernel
def add_moments(packed: NDArray, form: NDArray, mean: NDArray, share: float, weight: float) -> None:
    """Add share * (covariance + weight * mean mean'), from a swept form."""
    at = 0
    for a in range(len(form)):
        doubt = share if a < len(form) - 1 else 0.0
        for b in range(a + 1):
            packed[at + b] += share * weight * mean[a] * mean[b] - doubt * form[a, b]
        at += a + 1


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
    size = len(precision)
    order = np.arange(size)
    order[-2], order[-1] = size - 1, size - 2
    form, evidence, spare = np.zeros_like(precision), np.zeros_like(precision), np.zeros_like(precision)
    for col in range(first, last):
        unpack(evidence, moments[col], targets[col], order)
        condition(form, evidence, precision, centres[col:], spare)
        for a in range(size - 1):
            means[col, order[a]] = -form[size - 1, a]
            for b in range(size - 1):
                covariances[col, order[a], order[b]] = -form[a, b]
