"""Products between some observed cells and thin matrices."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from steadyrank.backends.torch.device import fused_kernels

_SEGMENT = 512  # cells of one line, for one program
_ENTRIES = 1 << 26  # of the largest temporary


class SparsityPattern:
    """Observations in rising order of row. Cells may repeat."""

    def __init__(self, rows: Tensor, cols: Tensor, shape: tuple[int, int]) -> None:
        self.shape, self.rows, self.cols = shape, rows, cols
        self.by_row = _Lines(rows, cols, None, shape[0])

    @cached_property
    def by_column(self) -> "_Lines":
        cols, order = self.cols.sort(stable=True)
        return _Lines(cols, self.rows[order], order.int(), self.shape[1])

    def sample(self, left: Tensor, right: Tensor) -> Tensor:
        """Each observation's entry of `left @ right.T`."""
        if not (len(self.rows) and left.shape[1]):
            return left.new_zeros(len(self.rows))
        if fused := fused_kernels(left.device):
            return fused.sample(self.rows, self.cols, left.contiguous(), right.contiguous())
        parts = (side.split(max(_ENTRIES // left.shape[1], 1)) for side in (self.rows, self.cols))
        return torch.cat([(left[rows] * right[cols]).sum(1) for rows, cols in zip(*parts, strict=True)])

    def times(self, cells: Tensor, right: Tensor) -> Tensor:
        return self.by_row.sums(cells.contiguous(), right.contiguous())

    def transposed_times(self, cells: Tensor, left: Tensor) -> Tensor:
        return self.by_column.sums(cells.contiguous(), left.contiguous())


class _Lines:
    """The cells in the order of their `lines`, with their places on the other side and among the values."""

    def __init__(self, lines: Tensor, others: Tensor, order: Tensor | None, count: int) -> None:
        self.others, self.order = others, order
        every = torch.arange(count + 1, dtype=lines.dtype, device=lines.device)
        self.starts = torch.searchsorted(lines, every, out_int32=True)
        # Long lines are cut, or one program would keep the whole device waiting.
        cuts = torch.arange(0, len(lines), _SEGMENT, dtype=torch.int32, device=lines.device)
        self.segments = torch.cat([self.starts, cuts]).unique()
        self.owners = lines[self.segments[:-1]]

    def sums(self, cells: Tensor, thin: Tensor) -> Tensor:
        """For each line, the sum of its cells times their rows of `thin`."""
        out = thin.new_zeros((len(self.starts) - 1, thin.shape[1]))
        if not (len(cells) and thin.shape[1]):
            return out
        if fused := fused_kernels(thin.device):
            fused.add_products(self.segments, self.owners, self.others, self.order, cells, thin, out)
            return out
        weights = cells if self.order is None else cells[self.order]
        return embedding_bag(self.others, thin, self.starts[:-1], mode="sum", per_sample_weights=weights)
