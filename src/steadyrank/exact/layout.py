"""Put the user's data into the block that suits it, in the orientation and units that solvers expect."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import frexp, sqrt

import numpy as np
from numpy.typing import NDArray

from steadyrank.blocks.base import Block
from steadyrank.blocks.dense import DenseBlock
from steadyrank.blocks.sparse import SparseBlock
from steadyrank.matrices import Matrix, as_array, as_observations, first_repeat
from steadyrank.observations import Observations

DENSE_SHARE = 0.3
"""With this share of the cells observed, dense arrays take about as much memory as triples."""
_SAMPLE_SIZE = 20_000


@dataclass(frozen=True)
class Layout:
    """`block` holds the data divided by `unit`, transposed if that makes its rows the longer side."""

    block: Block
    transposed: bool
    unit: float
    scale: float
    """The median size of the block's non-zero values."""
    from_array: bool

    @cached_property
    def detached(self) -> "Layout":
        """The layout with data of its own, so that a result stays right if the caller's array changes."""
        if not isinstance(self.block, DenseBlock):
            return self
        return replace(self, block=DenseBlock(self.block.values.copy(order="K"), self.block.unit))


def lay_out(
    matrix: Matrix, *, may_be_dense: bool = True, weights: NDArray | None = None, prices: NDArray | None = None
) -> Layout:
    """`weights` and `prices` have one entry for each of the matrix's observations."""
    transposed = matrix.shape[0] < matrix.shape[1]
    scale = _median_size(matrix.values if isinstance(matrix, Observations) else matrix)
    # A power of two divides exactly, and data in ordinary units need not be copied at all.
    unit = 1.0 if 2.0**-12 < scale < 2.0**12 else 2.0 ** frexp(scale)[1]
    block: Block
    if may_be_dense and weights is None and _fills_an_array(matrix):
        array = as_array(matrix) if isinstance(matrix, Observations) else matrix
        block = DenseBlock(array.T if transposed else array, unit)
    else:
        seen = as_observations(matrix)
        if transposed:
            seen = Observations(seen.cols, seen.rows, seen.values, seen.shape[::-1])
        block = SparseBlock(seen, seen.values.dtype, weights, prices)
        if unit != 1:
            block = block.with_values(block.values / np.float64(unit))
    return Layout(block, transposed, unit, scale / unit, not isinstance(matrix, Observations))


def _fills_an_array(matrix: Matrix) -> bool:
    needed = DENSE_SHARE * matrix.shape[0] * matrix.shape[1]
    if isinstance(matrix, Observations):
        return len(matrix) >= needed and first_repeat(matrix) is None
    return DenseBlock(matrix).count >= needed


def _median_size(values: NDArray) -> float:
    """From a sample if that holds enough non-zero values; 1 if there are none at all."""
    if values.size > _SAMPLE_SIZE:
        sample = np.abs(values.flat[np.random.default_rng(0).integers(values.size, size=_SAMPLE_SIZE)])
        if np.count_nonzero(sample > 0) >= 100:
            return float(np.median(sample[sample > 0]))
    sizes = np.abs(values[(values > 0) | (values < 0)])
    return float(np.median(sizes)) if sizes.size else 1.0
