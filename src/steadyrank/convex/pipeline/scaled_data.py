"""Put the user's data into the block that suits it, in the orientation and units that solvers expect.

Every choice is made for the whole matrix, so the members of a team all make the same one.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import frexp, sqrt

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.block import Block, Panel
from steadyrank.backends.cpu.dense import DenseBlock
from steadyrank.backends.cpu.mapped import MappedBlock, is_mapped
from steadyrank.backends.cpu.sparse import SparseBlock
from steadyrank.convex.pipeline.footprint import require_memory_for_data
from steadyrank.convex.pipeline.repeats import has_repeats
from steadyrank.core.devices import OnDevice
from steadyrank.core.errors import InputError
from steadyrank.core.hashing import scrambled
from steadyrank.core.matrices import Matrix, as_array, as_observations
from steadyrank.core.observations import Observations
from steadyrank.core.team import current_team

DENSE_SHARE = 0.3
"""With this share of the cells observed, dense arrays take about as much memory as triples."""
_SAMPLE_SIZE = 20_000


@dataclass(frozen=True)
class ScaledData:
    """`block` holds the data divided by `unit`, transposed if that makes its rows the longer side."""

    block: Block
    transposed: bool
    unit: float
    scale: float
    """The median size of the block's non-zero values."""
    from_array: bool
    borrowed: bool = False
    """Whether the block is a view of an array in memory that the caller may go on to change."""

    @cached_property
    def detached(self) -> "ScaledData":
        """A copy with data of its own, so that a result stays right if the caller's array changes."""
        if not self.borrowed:
            return self
        return replace(self, block=DenseBlock(self.block.values.copy(order="K"), self.unit), borrowed=False)

    def root_mean_square(self, bounds: tuple[float, float]) -> float:
        """Of the block's values, pulled in to the bounds."""
        block, (low, high) = self.block, np.array(bounds) / (self.block.extent or 1)

        def squares(panel: Panel) -> float:
            values = block.residual(panel, block.zeros(block.values[panel.index].shape, float))
            values = (values / (block.extent or 1)).clip(min(low, 0), max(high, 0))
            return float(np.vdot(values, values))

        return block.extent * sqrt(block.sum_over_cells(squares) / block.count)

    def checksum(self) -> int:
        """A hash of the cells and their values, whatever their order and however a team shares them."""
        block, unit = self.block, 1.0 if isinstance(self.block, DenseBlock) else self.unit
        rows = block.hold(scrambled(np.arange(block.shape[0], dtype=np.int64) + (block.team.offset + 2**32)))
        cols = block.hold(scrambled(np.arange(block.shape[1], dtype=np.int64)))

        def hashes(panel: Panel) -> NDArray:
            values = block.values[panel.index].astype(float) * unit
            keys = scrambled(values.view(np.int64) ^ panel.spread(rows, "rows")) ^ panel.spread(
                cols, "columns"
            )
            if panel.weights is not None:  # rounded, since their mean depends on the order of summing
                keys += panel.weights.astype(np.float16).view(np.int16)
            return scrambled(keys[~np.isnan(values)]).sum(keepdims=True)

        return int(block.sum_over_cells(hashes)[0]) % 2**64


def scale_data(
    matrix: Matrix,
    *,
    may_be_dense: bool = True,
    weights: NDArray | None = None,
    prices: NDArray | None = None,
) -> ScaledData:
    """`weights` and `prices` have one entry for each of the matrix's observations."""
    team, from_array = current_team(), not isinstance(matrix, Observations)
    transposed = team.by_columns if team.remote else matrix.shape[0] < matrix.shape[1]
    count = len(matrix) if isinstance(matrix, Observations) else _observed(matrix)
    if not (observed := team.total(count)):
        raise InputError("data has no observed value")
    fills = observed >= DENSE_SHARE * team.total(matrix.shape[0] * matrix.shape[1])
    dense = may_be_dense and weights is None and fills and not has_repeats(matrix)
    require_memory_for_data(matrix, count, dense)
    scale = _shared_median_size(matrix.values if isinstance(matrix, Observations) else matrix, count)
    # A power of two divides exactly, and data in ordinary units need not be copied at all.
    unit = 1.0 if 2.0**-12 < scale < 2.0**12 else 2.0 ** frexp(scale)[1]
    if dense:
        array = as_array(matrix) if isinstance(matrix, Observations) else matrix
        kind = _kinds(array)[0]
        borrowed = from_array and kind is DenseBlock and not team.remote
        return ScaledData(
            kind(array.T if transposed else array, unit), transposed, unit, scale / unit, from_array, borrowed
        )
    seen = as_observations(matrix)
    if transposed:
        seen = Observations(seen.cols, seen.rows, seen.values, seen.shape[::-1])
    block = _kinds(seen.values)[1](seen, seen.values.dtype, weights, prices)
    del block.order  # as large as the block itself, and no exact call needs it
    if unit != 1:
        block = block.with_values(block.values / np.float64(unit))
    return ScaledData(block, transposed, unit, scale / unit, from_array)


def _kinds(values: NDArray) -> tuple[type[DenseBlock], type[SparseBlock]]:
    """The blocks for the memory that holds `values`."""
    if isinstance(values, OnDevice):
        from steadyrank.backends.torch.blocks import DeviceDenseBlock, DeviceSparseBlock

        return DeviceDenseBlock, DeviceSparseBlock
    return MappedBlock if is_mapped(values) else DenseBlock, SparseBlock


def _observed(array: NDArray) -> int:
    block = _kinds(array)[0](array)
    return sum(block.map(lambda panel: int(np.count_nonzero(~np.isnan(array[panel.index])))))


def _shared_median_size(values: NDArray, count: int) -> float:
    """The median of the members' medians, weighted by their observations; 1 if all values are zero."""
    median = _median_size(values)
    medians, counts = current_team().gather(np.array([median, count * (median > 0)])).T
    order = np.argsort(medians)
    return float(medians[order[np.searchsorted(counts[order].cumsum(), counts.sum() / 2)]]) or 1.0


def _median_size(values: NDArray) -> float:
    """Of the non-zero values, from a sample if that holds enough of them; 0 if there are none at all."""
    if values.size > _SAMPLE_SIZE:
        sample = np.abs(values.flat[np.random.default_rng(0).integers(values.size, size=_SAMPLE_SIZE)])
        if np.count_nonzero(sample > 0) >= 100:
            return float(np.median(sample[sample > 0]))
    sizes = np.abs(values[(values > 0) | (values < 0)])
    return float(np.median(sizes)) if sizes.size else 0.0
