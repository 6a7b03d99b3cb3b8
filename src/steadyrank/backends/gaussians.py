"""What the automatic model asks of a back end: each row's Gaussian posterior, given a weight for every cell.

A row is x = (factors, offset, 1) and a column is z = (factors, 1, offset), so a cell's mean is x . z.
The prior on x is a mixture of Gaussians. A row's prior and noise share one scale, which is inverse gamma.
Symmetric matrices are packed: the lower triangle, row by row.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

LEAST_SHARE = 1e-4  # of a component in a row, below which the row teaches it nothing
LEAST_PIVOT = 1e-12
_LEAST_ROW_RETAINED = 1e-7  # below it, rounding decides
_LEAST_COLUMN_RETAINED = 0.2  # the columns' variances are approximate

lower_triangle = cache(np.tril_indices)
"""The rows and columns of a packed matrix's entries, by its size."""


def packed_places(size: int) -> NDArray:
    """For each entry of a square matrix, where it lies in the packed one."""
    (down, across), square = lower_triangle(size), np.empty((size, size), int)
    square[down, across] = square[across, down] = range(len(down))
    return square


class Mixture(NamedTuple):
    """Gaussians over x, whose last entry is constant."""

    weights: NDArray
    means: NDArray
    covariances: NDArray

    def merged(self) -> "Mixture":
        """The one Gaussian with the same mean and covariance."""
        mean = self.weights @ self.means
        gaps = self.means - mean
        covariance = np.tensordot(self.weights, self.covariances, 1) + gaps.T * self.weights @ gaps
        return Mixture(np.ones(1), mean[None], covariance[None])

    def transformed(self, change: NDArray) -> "Mixture":
        return Mixture(self.weights, self.means @ change.T, change @ self.covariances @ change.T)

    def natural(self) -> tuple[NDArray, NDArray]:
        """The log weights with each component's normalising constant, and the precisions."""
        free, precisions = self.covariances[:, :-1, :-1], np.zeros_like(self.covariances)
        precisions[:, :-1, :-1] = np.linalg.inv(free)
        return np.log(self.weights) - np.linalg.slogdet(free)[1] / 2, precisions

    def forms(self) -> tuple[NDArray, NDArray]:
        """Those log weights, and each component's A such that x' A x is the squared distance from it."""
        log_weights, forms = self.natural()
        pulls = (forms @ self.means[:, :, None])[:, :, 0]
        forms[:, -1] = forms[:, :, -1] = -pulls
        forms[:, -1, -1] = np.vecdot(pulls, self.means)
        return log_weights, forms


class RowSystem(NamedTuple):
    """What all rows share. `covariances` holds a matrix for each column, or just its diagonal."""

    means: NDArray
    covariances: NDArray
    noise: NDArray
    mixture: Mixture
    dof: float
    """Of the rows' scales."""
    dtype: Any


class WeightedRows(NamedTuple):
    """Some rows in CSR form.

    A cell's precision is its weight over its column's noise; a negative weight is 0.
    """

    indptr: NDArray
    cols: NDArray
    values: NDArray
    weights: NDArray
    counts: NDArray
    """How many of each row's cells tell of its scale."""
    shifts: NDArray
    """Added to each row's prior means. It may have no rows."""
    patterns: dict[Any, Any] | None = None
    """Where a solver may keep what it works out from `indptr` and `cols`, for their next pass."""

    def span(self, first: int, last: int) -> "WeightedRows":
        indptr, rows = self.indptr[first : last + 1], slice(first, last)
        cells = (each[indptr[0] : indptr[-1]] for each in self[1:4])
        return WeightedRows._make([indptr - indptr[0], *cells, self.counts[rows], self.shifts[rows], None])


class LeftOut(NamedTuple):
    """For each cell, what is known without it.

    Its variance is scales * (noise + row_variances) + col_variances.
    """

    means: NDArray
    row_variances: NDArray
    col_variances: NDArray
    scales: NDArray
    retained: NDArray
    """The share of its residual that a fit with the cell leaves: 1 - leverage."""
    misfits: NDArray
    """That smaller residual, squared, over the row's scale."""


class SolvedRows(NamedTuple):
    """On the host, but for `cells`, which stay where the solver holds its arrays."""

    means: NDArray
    misfits: NDArray
    """The weighted squares of each row's residuals, plus its squared distance from the prior."""
    shares: NDArray
    """Of each component in each row."""
    cells: LeftOut


class MomentSums(NamedTuple):
    """With v a row's scale: for each column, the sums of precision * E[x x' / v] and precision * y E[x / v].

    `components` holds each component's count, then its sum of E[x x' / v], without the shifts.
    """

    moments: NDArray
    targets: NDArray
    components: NDArray


class RowSolver(ABC):
    """Solves rows against one `RowSystem`."""

    piece_cells: int
    """How many cells to give it at a time."""
    system: RowSystem

    @abstractmethod
    def hold(self, array: NDArray) -> NDArray:
        """The array in the memory where `solve` leaves its cells."""

    @abstractmethod
    def map(self, function: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
        """`function` of each part, on as many threads as suits."""

    @abstractmethod
    def no_sums(self) -> MomentSums:
        """Zeros, for one thread's calls of `solve` to add to. Their rows may be longer than needed."""

    @abstractmethod
    def solve(self, rows: WeightedRows, sums: MomentSums | None, leave_out: bool) -> SolvedRows:
        """The rows' posteriors. `cells` is empty unless `leave_out`."""


def without_cell(
    precision: Any,
    value: Any,
    mean: Any,
    row_variance: Any,
    col_variance: Any,
    misfit: Any,
    freedom: Any,
    dof: Any,
) -> tuple[Any, Any, Any, Any, Any, Any]:
    """The fields of `LeftOut`, from the posterior with the cell. It takes numbers or arrays.

    `misfit` and `freedom` are the row's: its scale is (dof + misfit) / freedom.
    """
    residual, scale = value - mean, (dof + misfit) / freedom
    by_row = np.maximum(1 - precision * row_variance, _LEAST_ROW_RETAINED)
    by_column = np.maximum(1 - precision * col_variance / scale, _LEAST_COLUMN_RETAINED)
    retained = by_row * by_column
    others = dof + np.maximum(misfit - precision * residual * residual / by_row, 0)
    return (
        mean - residual * (1 / retained - 1),
        row_variance / by_row,
        col_variance / by_column,
        others / np.maximum(freedom - (precision > 0), dof),
        retained,
        residual * residual / scale,
    )
