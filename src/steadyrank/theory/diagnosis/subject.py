"""What the checks need to know of a `Solution` or a `Model`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array, csr_array

from steadyrank.core.errors import InputError, InputTypeError, option
from steadyrank.core.matrices import Absent, Matrix, as_observations
from steadyrank.core.observations import Observations
from steadyrank.tables.read import censored_matrix

LEADING_SHARE = 0.9
"""A model keeps many faint components that its priors hold in check. Those with this much variance count."""
_HARDLY_BETTER = 0.93  # of the baseline's error
_SAMPLE = 1_000_000


class Subject(NamedTuple):
    """`left` and `right` are orthonormal. `doubts` are those that the result raises by itself."""

    matrix: Matrix
    left: NDArray
    right: NDArray
    errors: coo_array
    labels: tuple[Callable[[NDArray], NDArray], Callable[[NDArray], NDArray]]
    doubts: list[str]
    is_model: bool = False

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
    matrix = censored_matrix(data, absent)[0]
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
    posterior, subspace, flagged = model.posterior, model.subspace, model.review().flagged
    before = np.cumsum(subspace.variances) - subspace.variances
    rank = np.count_nonzero(before < LEADING_SHARE * subspace.variances.sum())
    left = (posterior.row_factors - subspace.centre) @ subspace.rotation[:, :rank]
    left[model.row_counts == 0] = 0
    left /= np.linalg.norm(left, axis=0)
    errors = coo_array((np.ones(len(flagged.rows)), (flagged.rows, flagged.cols)), model.shape)
    errors.sum_duplicates()
    labels = model.table.rows.take, model.table.cols.take
    return Subject(model.table.matrix, left, subspace.axes[:, :rank], errors, labels, _doubts(model), True)


def _doubts(model: Any) -> list[str]:
    """What a user should act on, whatever the components look like."""
    doubts, (error, baseline), matrix = [], model.posterior.held_out, model.table.matrix
    if error >= _HARDLY_BETTER * baseline > 0:
        words = "no better" if error >= baseline else f"only {1 - error / baseline:.0%} better"
        doubts.append(
            f"On held-out cells it predicts {words} than each column's mean, so its fills say little, "
            "and it finds only values that are strange in their own column."
        )
    if model.posterior.rank_limited:
        doubts.append(
            f"More factors were still helping at rank {model.rank}, the most that is tried for data "
            "of this size: "
            f"give a higher {option('rank')}."
        )
    if isinstance(matrix, Observations) and _are_counts_without_zeros(matrix.values[:_SAMPLE]):
        doubts.append(
            "The values look like counts whose zeros were left out, and absent cells were taken as unknown. "
            f"If they are zeros, pass {option('absent', 'zero')}."
        )
    return doubts


def _are_counts_without_zeros(values: NDArray) -> bool:
    """Whole numbers from 1, each rarer than the last, with a long tail: no rating scale looks so."""
    values = values[~np.isnan(values)]
    if not len(values) or values.min() != 1 or (values % 1).any():
        return False
    ones, twos, threes = (np.count_nonzero(values == count) for count in (1, 2, 3))
    return bool(ones > twos > threes and 3 * ones > len(values) and values.max() > 5)
