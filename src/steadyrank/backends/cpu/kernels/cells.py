"""Between the rows' posteriors and their cells, which lie in CSR order."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels import lane_math  # noqa: F401  (the operators)
from steadyrank.backends.cpu.kernels.jit import bare_kernel, inlined
from steadyrank.backends.cpu.kernels.lanes import LANES, load, spread, store, total
from steadyrank.backends.gaussians import without_cell

_without_cell = inlined(without_cell)
_at = np.uint64  # a signed index is tested at each use, in case it counts from the end

MEANS, ROW_VARIANCES, COL_VARIANCES, MISFITS, FREEDOM, VALUES, PRECISIONS, PULLS = LINES = range(8)
"""The lines of `cells`. The first six end as the fields of `LeftOut`."""


@bare_kernel
def weigh(
    indptr: NDArray,
    cols: NDArray,
    weights: NDArray,
    inverse_noise: NDArray,
    cells: NDArray,
    energies: NDArray,
) -> None:
    """From the values: the precisions, the pulls, and each row's sum of precision * value^2."""
    for row in range(len(indptr) - 1):
        energy = 0.0
        for k in range(_at(indptr[row]), _at(indptr[row + 1])):
            precision, value = max(weights[k], np.float32(0)) * inverse_noise[cols[k]], cells[VALUES, k]
            cells[PRECISIONS, k], cells[PULLS, k] = precision, precision * value
            energy += precision * value * value
        energies[row] = energy


@bare_kernel
def posterior_at_cells(
    indptr: NDArray,
    cols: NDArray,
    forms: NDArray,
    means: NDArray,
    columns: NDArray,
    variances: NDArray,
    triangle: NDArray,
    cells: NDArray,
) -> None:
    """The mean of x . z, and its variance through the row and through the column.

    `triangle` is room, all 0, for a row's covariance.
    """
    free, zero = len(triangle), spread(means.dtype.type(0))
    for row in range(len(indptr) - 1):
        at, last = 0, indptr[row + 1] - 1
        for a in range(free):
            for b in range(_at(a)):
                triangle[a, b] = -2 * forms[row, _at(at) + b]
            triangle[a, a], at = -forms[row, at + a], at + a + 1
        for k in range(indptr[row], last + 1, 2):  # two at a time, which share the loads of the triangle
            k0, k1 = _at(k), _at(min(k + 1, last))
            col0, col1 = cols[k0], cols[k1]
            mean0 = mean1 = by_row0 = by_row1 = by_col0 = by_col1 = zero
            for start in range(0, columns.shape[1], LANES):
                inner0 = inner1 = zero
                for entry in range(_at(start), _at(free)):
                    line = load(triangle, entry, start)
                    inner0 += columns[col0, entry] * line
                    inner1 += columns[col1, entry] * line
                column0, column1 = load(columns, col0, start), load(columns, col1, start)
                by_row0, by_row1 = by_row0 + inner0 * column0, by_row1 + inner1 * column1
                line = load(means, row, start)
                mean0, mean1 = mean0 + line * column0, mean1 + line * column1
                by_col0 += line * line * load(variances, col0, start)
                by_col1 += line * line * load(variances, col1, start)
            cells[MEANS, k0], cells[MEANS, k1] = total(mean0), total(mean1)
            cells[ROW_VARIANCES, k0], cells[ROW_VARIANCES, k1] = total(by_row0), total(by_row1)
            cells[COL_VARIANCES, k0], cells[COL_VARIANCES, k1] = total(by_col0), total(by_col1)


@bare_kernel
def leave_out(indptr: NDArray, misfits: NDArray, freedom: NDArray, dof: float, cells: NDArray) -> None:
    """From the posterior with each cell to that without it. `cells` has room for LANES more."""
    for row in range(len(indptr) - 1):
        for k in range(indptr[row], indptr[row + 1], LANES):  # the next row writes over what is too much
            store(cells, MISFITS, k, misfits[row])
            store(cells, FREEDOM, k, freedom[row])
    for k in range(0, indptr[-1], LANES):
        found = _without_cell(
            load(cells, PRECISIONS, k),
            load(cells, VALUES, k),
            load(cells, MEANS, k),
            max(load(cells, ROW_VARIANCES, k), 0),
            load(cells, COL_VARIANCES, k),
            load(cells, MISFITS, k),
            load(cells, FREEDOM, k),
            dof,
        )
        for line in range(len(found)):
            store(cells, line, k, found[line])
