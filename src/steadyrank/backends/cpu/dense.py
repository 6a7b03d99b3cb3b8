"""A block that is a 2-D array in this process's memory, with NaN in the gaps."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadyrank.backends.block import Line, Panel
from steadyrank.backends.cpu.host import HostBlock
from steadyrank.backends.cpu.threads import coarseness, threads_for
from steadyrank.core.team import team_property

_MIN_PANEL_ROWS = 64  # thinner slabs make matrix products slow


class DenseBlock(HostBlock):
    """The data is `array / unit`. The array may be any view: it is neither copied nor changed."""

    @property
    def panel_cells(self) -> int:
        return coarseness() << 16

    def __init__(self, array: NDArray, unit: float = 1.0) -> None:
        self.values, self.unit, self.shape = array, unit, (array.shape[0], array.shape[1])
        count = -(-len(array) // max(self.panel_cells // array.shape[1], _MIN_PANEL_ROWS))
        if count > 1:
            count += -count % min(threads_for(array.size), count)
        edges = sorted({len(array) * k // max(count, 1) for k in range(count + 1)})
        self.panels = [DensePanel(slice(*rows), slice(*rows)) for rows in pairwise(edges)]

    @team_property
    def extent(self) -> float:
        return super().extent / self.unit

    def astype(self, dtype: DTypeLike) -> Self:
        if self.values.dtype == dtype and self.values.flags.c_contiguous and self.unit == 1:
            return self
        copy = self.empty(self.shape, dtype)
        self.map(
            lambda panel: np.multiply(
                self.values[panel.index], np.float64(1 / self.unit), out=copy[panel.index]
            )
        )
        return type(self)(copy)

    def residual(self, panel: Panel, estimate: NDArray) -> NDArray:
        data = self.values[panel.index].ravel()
        return self.kernels.subtract_observed(data, 1 / self.unit, estimate.ravel()).reshape(estimate.shape)

    def prepare(self, factor: NDArray, dtype: np.dtype | None = None) -> NDArray:
        return np.ascontiguousarray(factor, dtype or self.dtype)

    def times(self, cells: NDArray, right: NDArray) -> NDArray:
        right, out = self.prepare(right, cells.dtype), self.empty((len(cells), right.shape[1]), cells.dtype)
        self.map(lambda panel: np.matmul(cells[panel.index], right, out=out[panel.rows]))
        return out

    def transposed_times(self, cells: NDArray, left: NDArray) -> NDArray:
        left = self.prepare(left, cells.dtype)
        return self.sum_over_cells(lambda panel: cells[panel.index].T @ left[panel.rows])


@dataclass(eq=False)
class DensePanel(Panel):
    def sample(self, left: NDArray, right: NDArray) -> NDArray:
        return left[self.rows] @ right.T

    def line_sums(self, cells: NDArray, line: Line) -> NDArray:
        return (cells @ np.ones(cells.shape[1], cells.dtype) if line == "rows" else cells.sum(axis=0)).astype(
            float
        )

    def spread(self, per_line: NDArray, line: Line) -> NDArray:
        return per_line[self.rows, None] if line == "rows" else per_line
