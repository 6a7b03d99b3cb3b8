"""What the checks need to know of a `Solution` or a `Model`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array, csr_array

from steadyrank.core.errors import InputError, InputTypeError
from steadyrank.core.matrices import Absent, Matrix, as_observations
from steadyrank.core.observations import Observations
from steadyrank.tables import numeric_matrix

LEADING_SHARE = 0.9
"""A model keeps many faint components that its priors hold in check. Those with this much variance count."""


class Subject(NamedTuple):
    """`left` and `right` are orthonormal. `doubts` are those that the result raises by itself."""

    matrix: Matrix
    left: NDArray
    right: NDArray
    errors: coo_array
    labels: tuple[Callable[[NDArray], NDArray], Callable[[NDArray], NDArray]]
    doubts: list[str]

    def clean_cells(self) -> csr_array:
        """The cells that are observed and not in error, each once."""
        shape = self.errors.shape
        if isinstance(self.matrix, Observations):
            seen = as_observations(self.matrix)
            observed = csr_array((np.ones(len(seen), bool), (seen.rows, seen.cols)), shape)
            return observed > self.errors.astype(bool).tocsr()
        mask = ~np.isnan(self.matrix)
        mask[self.errors.coords] = False
        index = np.int32 if mask.size < 2**31 else np.int64
        cols = np.broadcast_to(np.arange(shape[1], dtype=index), shape)[mask]
        indptr = np.pad(np.count_nonzero(mask, axis=1), (1, 0)).cumsum(dtype=index)
        return csr_array((np.ones(len(cols), bool), cols, indptr), shape)


def of_solution(
    solution: Any, data: Any, absent: Absent, labels: tuple[ArrayLike, ArrayLike] | None
) -> Subject:
    if data is None:
        raise InputTypeError("a Solution is judged against its data: call trust(solution, data)")
    outliers = solution.sparse()
    if not isinstance(outliers, np.ndarray | coo_array):
        raise InputTypeError("trust needs a solution of data in this process's memory, not of Dask data")
    matrix = numeric_matrix(data, absent)
    if matrix.shape != solution.shape:
        raise InputError(f"data has shape {matrix.shape}, but the solution has shape {solution.shape}")
    rows, cols = map(np.arange, solution.shape) if labels is None else map(np.asarray, labels)
    if (*rows.shape, *cols.shape) != solution.shape:
        raise InputError(f"labels must name each row and each column of the shape {solution.shape}")
    doubts = [] if solution.converged else [f"The solver stopped short, at a gap of {solution.gap:.2g}."]
    return Subject(matrix, solution.U, solution.Vt.T, coo_array(outliers), (rows.take, cols.take), doubts)


def of_model(model: Any) -> Subject:
    if model.fitted_rows is not None:
        raise InputError("a model from fold_in has not fitted its columns; pass the model that fit returned")
    model.require_data("trust", "fit a sample of the rows on one machine, and judge that")
    estimate, subspace, flagged = model.estimate, model.subspace, model.review().flagged
    before = np.cumsum(subspace.variances) - subspace.variances
    rank = np.count_nonzero(before < LEADING_SHARE * subspace.variances.sum())
    left = (estimate.row_factors - subspace.centre) @ subspace.rotation[:, :rank]
    left[model.row_counts == 0] = 0
    left /= np.linalg.norm(left, axis=0)
    errors = coo_array((np.ones(len(flagged.rows)), (flagged.rows, flagged.cols)), model.shape)
    errors.sum_duplicates()
    doubts = []
    if estimate.held_out_error >= estimate.baseline_error > 0:
        doubts.append("On held-out cells it predicts no better than the column centres.")
    labels = model.table.rows.take, model.table.cols.take
    return Subject(model.table.matrix, left, subspace.axes[:, :rank], errors, labels, doubts)
