"""A dense and a sparse block whose data lies on a device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadyrank.backends.block import Block, Line, Panel, Result
from steadyrank.backends.cpu.dense import DenseBlock
from steadyrank.backends.cpu.sparse import SparseBlock, select
from steadyrank.backends.torch import kernels
from steadyrank.backends.torch.array import DeviceArray, tensor_of, to_device
from steadyrank.backends.torch.pattern import SparsityPattern
from steadyrank.core.observations import Observations


class _OnDevice(Block):
    """Panels are large, to keep the device busy, and taken in turn, on the caller's thread and stream."""

    panel_cells, slab_cells = 1 << 25, 1 << 24
    kernels = kernels
    part_size = 1 << 26

    def map_over(self, function: Callable[[Any], Result], parts: Sequence[Any]) -> list[Result]:
        return [function(part) for part in parts]

    def sum_over_cells(self, function: Callable[[Panel], Any]) -> Any:
        shares = map(function, self.panels)
        first = next(shares)
        return self.total(sum(shares, first))

    def hold(self, array: NDArray) -> NDArray:
        return to_device(array, tensor_of(self.values).device)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
        return np.empty(shape, dtype, like=self.values)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
        return np.zeros(shape, dtype, like=self.values)

    def prepare(self, factor: NDArray, dtype: np.dtype | None = None) -> Any:
        return DeviceArray(tensor_of(self.hold(factor).astype(dtype or self.dtype, copy=False)).contiguous())


class DeviceDenseBlock(_OnDevice, DenseBlock):
    pass


@dataclass(eq=False, kw_only=True)
class DevicePanel(Panel):
    pattern: SparsityPattern

    def sample(self, left: NDArray, right: NDArray) -> Any:
        return DeviceArray(self.pattern.sample(tensor_of(left)[self.rows], tensor_of(right)))

    def line_sums(self, cells: NDArray, line: Line) -> Any:
        pattern, values = self.pattern, tensor_of(cells).double()
        if line == "rows":
            return DeviceArray(pattern.times(values, values.new_ones((pattern.shape[1], 1)))[:, 0])
        return DeviceArray(pattern.transposed_times(values, values.new_ones((pattern.shape[0], 1)))[:, 0])

    def spread(self, per_line: NDArray, line: Line) -> Any:
        if line == "rows":
            return DeviceArray(tensor_of(per_line)[self.rows].index_select(0, self.pattern.rows))
        return DeviceArray(tensor_of(per_line).index_select(0, self.pattern.cols))


class DeviceSparseBlock(_OnDevice, SparseBlock):
    """Observations are stored in the order of their rows, and each panel has its own `SparsityPattern`."""

    panels: list[Any]

    def __init__(
        self,
        observations: Observations,
        dtype: DTypeLike = np.float32,
        weights: NDArray | None = None,
        prices: NDArray | None = None,
    ) -> None:
        self.shape, self.order = observations.shape, np.argsort(observations.rows, kind="stable")
        rows, self.cols = (
            side.astype(np.int32, copy=False)[self.order] for side in (observations.rows, observations.cols)
        )
        edges = np.unique([0, *np.asarray(rows[self.panel_cells :: self.panel_cells]), self.shape[0]])
        starts = np.asarray(np.searchsorted(rows, edges.astype(np.int32)))
        self._parts = []
        for (first, last), span in zip(pairwise(edges.tolist()), pairwise(starts.tolist()), strict=True):
            index = slice(*span)
            own_rows, own_cols = tensor_of(rows[index] - first), tensor_of(self.cols[index])
            pattern = SparsityPattern(own_rows, own_cols, (last - first, self.shape[1]))
            self._parts.append((index, slice(first, last), pattern))
        weights, prices = select(weights, prices, self.order)
        self._fill(observations.values[self.order].astype(dtype, copy=False), weights, prices)

    def row_of_each(self) -> NDArray:
        return np.concatenate([DeviceArray(panel.pattern.rows + panel.rows.start) for panel in self.panels])

    def sample(self, left: NDArray, right: NDArray) -> NDArray:
        left, right = self.prepare(left), self.prepare(right)
        return np.concatenate([panel.sample(left, right) for panel in self.panels])

    def times(self, cells: NDArray, right: NDArray) -> NDArray:
        values, thin = tensor_of(cells), tensor_of(self.prepare(right, cells.dtype))
        return np.concatenate(
            [DeviceArray(panel.pattern.times(values[panel.index], thin)) for panel in self.panels]
        )

    def transposed_times(self, cells: NDArray, left: NDArray) -> NDArray:
        values, thin = tensor_of(cells), tensor_of(self.prepare(left, cells.dtype))

        def share(panel: Any) -> DeviceArray:
            return DeviceArray(panel.pattern.transposed_times(values[panel.index], thin[panel.rows]))

        return self.sum_over_cells(share)

    def _fill(self, values: NDArray, weights: NDArray | None, prices: NDArray | None) -> None:
        self.values, self.weights, self.prices = values, weights, prices
        self.panels = [
            DevicePanel(index, rows, *select(weights, prices, index, self.dtype), pattern=pattern)
            for index, rows, pattern in self._parts
        ]
