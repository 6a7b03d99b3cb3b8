"""Every unlabelled in-memory form of a matrix, checked and brought to one of two: an array or triples."""

from typing import Any, Literal

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from steadyrank.core.errors import InputError
from steadyrank.core.memory import require_memory
from steadyrank.core.observations import Observations, as_real, infinite_cell

Absent = Literal["missing", "zero"]
Matrix = NDArray[np.floating] | Observations


def as_matrix(data: Any, absent: Absent = "missing") -> Matrix:
    """A 2-D float array with NaN for gaps if `data` is dense, else its triples. Neither may be written to."""
    if absent not in ("missing", "zero"):
        raise InputError(f"absent must be 'missing' or 'zero', not {absent!r}")
    if isinstance(data, Observations):
        matrix: Matrix = data
    elif np.ndim(data) != 2:
        raise InputError(f"data must be a 2-D matrix or Observations; it has {np.ndim(data)} dimensions")
    elif scipy.sparse.issparse(data):
        matrix = _stored_entries(data)
    else:
        matrix = as_real(data, "data")
    if absent == "zero" and isinstance(matrix, Observations):
        matrix = _with_zeros(matrix)
    values = matrix.values if isinstance(matrix, Observations) else matrix
    # fmax and fmin skip NaN without a temporary of the data's size.
    largest = np.fmax.reduce(values, axis=None, initial=np.nan)
    if np.isnan(largest):
        raise InputError("data has no observed value")
    if np.isinf(largest) or np.isinf(np.fmin.reduce(values, axis=None)):
        raise infinite_cell(*np.unravel_index(np.isinf(values).argmax(), values.shape))
    return matrix


def as_observations(matrix: Matrix) -> Observations:
    """The triples of `matrix`, without its gaps."""
    if isinstance(matrix, Observations):
        gaps = np.isnan(matrix.values)
        return matrix.take(~gaps) if gaps.any() else matrix
    known, shape = ~np.isnan(matrix), (matrix.shape[0], matrix.shape[1])
    if not isinstance(matrix, np.ndarray):
        rows, cols = np.nonzero(known)
        return Observations(rows, cols, matrix[rows, cols], shape)
    # `nonzero` is slower, and its strided indices slow every later pass.
    rows = np.repeat(np.arange(shape[0]), np.count_nonzero(known, axis=1))
    return Observations(rows, np.broadcast_to(np.arange(shape[1]), shape)[known], matrix[known], shape)


def joined(first: Observations, second: Observations | None) -> Observations:
    """The observations of both, in the shape of the last."""
    if second is None or (not len(second) and second.shape == first.shape):
        return first
    rows, cols = (
        np.append(a, b.astype(a.dtype)) for a, b in ((first.rows, second.rows), (first.cols, second.cols))
    )
    return Observations(rows, cols, np.append(first.values, second.values), second.shape)


def as_array(observations: Observations, fill: float = np.nan) -> NDArray[np.floating]:
    """The dense form of triples that hold no cell twice."""
    array = np.full(observations.shape, fill, observations.values.dtype, like=observations.values)
    array[observations.rows, observations.cols] = observations.values
    return array


def cell_numbers(observations: Observations) -> NDArray[np.int64]:
    """Each observation's cell, counted row by row."""
    return observations.rows.astype(np.int64) * observations.shape[1] + observations.cols


def first_repeat(observations: Observations) -> tuple[int, int] | None:
    """A cell that is observed more than once, if there is one."""
    cells = np.sort(cell_numbers(observations))
    repeated = cells[1:][cells[1:] == cells[:-1]]
    return divmod(int(repeated[0]), observations.shape[1]) if len(repeated) else None


def _stored_entries(data: Any) -> Observations:
    if data.format == "dia":  # its conversions drop stored zeros, so convert a pattern of ones
        stored = type(data)((np.ones(data.data.shape), data.offsets), shape=data.shape).tocoo()
        return Observations(
            stored.row, stored.col, np.ravel(data.tocsr()[stored.row, stored.col]), data.shape
        )
    stored = data.tocoo(copy=False)
    return Observations(stored.row, stored.col, stored.data, data.shape)


def _with_zeros(observations: Observations) -> Matrix:
    height, width = observations.shape
    require_memory(
        8 * height * width,
        f"absent='zero' makes all {height:,} x {width:,} cells observations, which",
        "pass fewer rows or columns, or leave absent='missing'",
    )
    if first_repeat(observations) is None:
        return as_array(observations, fill=0.0)
    rows, cols = np.nonzero(as_array(observations, fill=np.inf) == np.inf)
    return Observations(
        np.concatenate([observations.rows, rows]),
        np.concatenate([observations.cols, cols]),
        np.concatenate([observations.values, np.zeros(len(rows), like=rows)]),
        observations.shape,
    )
