"""Walk a matrix a few rows at a time, so that temporaries stay small."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.matrices import Matrix, as_observations
from steadyrank.core.observations import Observations

BLOCK_CELLS = 1 << 20


def row_blocks(height: int, width: int) -> Iterator[slice]:
    step = max(BLOCK_CELLS // width, 1)
    return (slice(start, start + step) for start in range(0, height, step))


def observed_blocks(matrix: Matrix) -> Iterator[tuple[Observations, NDArray]]:
    """The observations of whole rows, and where each lies in the flattened values of `matrix`."""
    if isinstance(matrix, Observations):
        yield as_observations(matrix), np.flatnonzero(~np.isnan(matrix.values))
        return
    height, width = matrix.shape
    for block in row_blocks(height, width):
        places = np.flatnonzero(~np.isnan(matrix[block]))
        values = matrix[block].ravel()[places]
        places += block.start * width
        yield Observations(*np.divmod(places, width), values, (height, width)), places


def observed_counts(matrix: Matrix) -> tuple[NDArray, NDArray]:
    """The number of observations in each row and in each column."""
    if isinstance(matrix, Observations):
        seen, (height, width) = as_observations(matrix), matrix.shape
        return np.bincount(seen.rows, minlength=height), np.bincount(seen.cols, minlength=width)
    present = ~np.isnan(matrix)
    return np.count_nonzero(present, axis=1), np.count_nonzero(present, axis=0)
