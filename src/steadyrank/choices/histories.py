"""Each row's choices, with their strengths."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from steadyrank.core.observations import Observations


def histories_of(observations: Observations, *, counted: bool) -> csr_array:
    """One entry for each chosen cell, in sorted rows.

    If the values are `counted`, a cell's strength is log2(1 + their sum), and a sum of 0 is no choice.
    Otherwise it is 1. No value may be NaN.
    """
    values = observations.values if counted else np.ones(len(observations), np.float32)
    index = np.int32 if len(observations) < 2**31 else np.int64
    cells = observations.rows.astype(index, copy=False), observations.cols.astype(index, copy=False)
    histories = csr_array((values, cells), observations.shape)
    histories.eliminate_zeros()
    strengths = (
        np.log1p(histories.data, dtype=float) / np.log(2) if counted else np.ones(histories.nnz, np.float32)
    )
    histories.data = strengths.astype(np.float32, copy=False)
    return histories


def row_of_each(matrix: csr_array) -> NDArray:
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def without_cells(matrix: csr_array, dropped: NDArray) -> csr_array:
    """`dropped` is a mask over the stored entries."""
    if not dropped.any():
        return matrix
    changed = csr_array((matrix.data * ~dropped, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
    changed.eliminate_zeros()
    return changed


def scaled(histories: csr_array, col_scales: NDArray) -> csr_array:
    """Each row over the fourth root of its squared length, so that no busy row sets the directions."""
    rows = row_of_each(histories)
    squares = np.bincount(rows, histories.data**2, histories.shape[0])
    values = histories.data * (squares.clip(1e-30) ** -0.25).astype(np.float32)[rows]
    values *= col_scales[histories.indices]
    return csr_array((values, histories.indices, histories.indptr), histories.shape)
