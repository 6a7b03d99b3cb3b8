"""A block of observations in CSR order, in this process's memory."""

import copy
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadyrank.backends.block import Line, Panel
from steadyrank.backends.cpu.host import HostBlock
from steadyrank.backends.cpu.kernels import sparse as kernels
from steadyrank.backends.cpu.kernels.lanes import LANES, aligned_empty, aligned_zeros, padded, padded_width
from steadyrank.backends.cpu.threads import coarseness, parallel_map, summed, threads_for
from steadyrank.core.observations import Observations

_PANEL_SIZE = 1 << 17
_NEAR_CACHE = 1 << 19  # bytes


class SparseBlock(HostBlock):
    """Row i holds the observations `indptr[i]` to `indptr[i + 1]` of `cols` and `values`.

    Repeated cells stay apart. `order` gives each stored observation's position in the input, or is a
    slice if that was in order. `shares` gives the range of rows that each thread takes in a product.
    """

    order: NDArray | slice

    def __init__(
        self,
        observations: Observations,
        dtype: DTypeLike = np.float32,
        weights: NDArray | None = None,
        prices: NDArray | None = None,
    ) -> None:
        self.shape = observations.shape
        rows, self.order = observations.rows, slice(None)
        if np.all(rows[:-1] <= rows[1:]):
            self.indptr = np.append(
                np.searchsorted(rows, np.arange(self.shape[0], dtype=rows.dtype)), len(rows)
            )
        else:
            self.indptr, self.order = kernels.sort_by_row(rows, self.shape[0])
        self.cols = self._stored(observations.cols, np.uint32)
        threads = threads_for(len(observations))
        self.shares = self._split(threads)
        self._panel_rows = self._split(
            threads * -(-len(observations) // (threads * _PANEL_SIZE * coarseness()))
        )
        weights, prices = select(weights, prices, self.order)
        self._fill(self._stored(observations.values, dtype), weights, prices)

    def with_values(self, values: NDArray) -> Self:
        """The same cells holding other values, given in stored order, in their precision."""
        block = copy.copy(self)
        block.__dict__.pop("extent", None)
        block._fill(values, self.weights, self.prices)
        return block

    def astype(self, dtype: DTypeLike) -> Self:
        return self.with_values(self.values.astype(dtype, copy=False))

    def residual(self, panel: Panel, estimate: NDArray) -> NDArray:
        return self.values[panel.index] - estimate

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
        return aligned_empty(shape, dtype)

    def row_of_each(self) -> NDArray:
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(self.indptr))

    def prepare(self, factor: NDArray, dtype: np.dtype | None = None) -> NDArray:
        dtype, width = dtype or self.dtype, factor.shape[1]
        ready = factor.dtype == dtype and width == padded_width(width) and factor.flags.c_contiguous
        return factor if ready and factor.ctypes.data % 64 == 0 else padded(factor, dtype)

    def sample(self, left: NDArray, right: NDArray) -> NDArray:
        """The observed entries of `left @ right.T`, in stored order."""
        left, right, out = self.prepare(left), self.prepare(right), np.empty_like(self.values)
        parallel_map(
            lambda rows: kernels.sample(*rows, self.indptr, self.cols, left, right, out), self.shares
        )
        return out

    def times(self, cells: NDArray, right: NDArray) -> NDArray:
        thin = self.prepare(right, cells.dtype)
        out = aligned_empty((self.shape[0], thin.shape[1]), cells.dtype)
        gather = kernels.gather_wide if right.shape[1] > LANES else kernels.gather
        parallel_map(lambda rows: gather(*rows, self.indptr, self.cols, cells, thin, out), self.shares)
        return out[:, : right.shape[1]]

    def transposed_times(self, cells: NDArray, left: NDArray) -> NDArray:
        thin = self.prepare(left, cells.dtype)
        far = left.shape[1] > LANES or self.shape[1] * thin[0].nbytes > _NEAR_CACHE
        scatter = kernels.scatter_wide if far else kernels.scatter

        def share(rows: tuple[int, int]) -> NDArray:
            out = aligned_zeros((self.shape[1], thin.shape[1]), cells.dtype)
            scatter(*rows, self.indptr, self.cols, cells, thin, out)
            return out

        return self.total(summed(parallel_map(share, self.shares))[:, : left.shape[1]])

    def _stored(self, array: NDArray, dtype: DTypeLike) -> NDArray:
        """A copy in stored order."""
        order, out = self.order, np.empty(len(array), dtype)

        def fill(part: slice) -> None:
            out[part] = array[part if isinstance(order, slice) else order[part]]

        parallel_map(fill, self.parts(0, len(out)))
        return out

    def _split(self, count: int) -> list[tuple[int, int]]:
        """Ranges of rows with about equal work; a row costs as much as a few observations."""
        work = self.indptr + 4 * np.arange(len(self.indptr))
        edges = np.searchsorted(work, np.linspace(0, work[-1], max(count, 1) + 1))
        return list(pairwise(np.unique(edges).tolist()))

    def _fill(self, values: NDArray, weights: NDArray | None, prices: NDArray | None) -> None:
        self.values, self.weights, self.prices = values, weights, prices
        self.panels = []
        for first, last in self._panel_rows:
            index = slice(int(self.indptr[first]), int(self.indptr[last]))
            scales = select(weights, prices, index, self.dtype)
            indptr = self.indptr[first : last + 1] - index.start
            self.panels.append(
                SparsePanel(
                    index,
                    slice(first, last),
                    *scales,
                    indptr=indptr,
                    cols=self.cols[index],
                    width=self.shape[1],
                )
            )


@dataclass(eq=False, kw_only=True)
class SparsePanel(Panel):
    indptr: NDArray = field(repr=False)
    cols: NDArray = field(repr=False)
    width: int

    def sample(self, left: NDArray, right: NDArray) -> NDArray:
        out = np.empty(len(self.cols), left.dtype)
        kernels.sample(0, len(self.indptr) - 1, self.indptr, self.cols, left[self.rows], right, out)
        return out

    def line_sums(self, cells: NDArray, line: Line) -> NDArray:
        if line == "columns":
            return np.bincount(self.cols, cells, self.width).astype(float, copy=False)  # int if empty
        height = len(self.indptr) - 1
        return np.bincount(np.repeat(np.arange(height), np.diff(self.indptr)), cells, height)

    def spread(self, per_line: NDArray, line: Line) -> NDArray:
        return (
            per_line[self.cols] if line == "columns" else np.repeat(per_line[self.rows], np.diff(self.indptr))
        )


def select(
    weights: NDArray | None, prices: NDArray | None, index: NDArray | slice, dtype: DTypeLike = float
) -> tuple[NDArray | None, NDArray | None]:
    """Part of both arrays. If they are one array they stay one, which losses take as a short cut."""
    chosen = None if weights is None else weights[index].astype(dtype, copy=False)
    if prices is weights:
        return chosen, chosen
    return chosen, None if prices is None else prices[index].astype(dtype, copy=False)
