"""Products between some observed cells and thin matrices, by PyTorch's CSR routines."""

import warnings

import torch
from torch import Tensor

# PyTorch calls CSR a beta once in a process, when the first such tensor is made.
with warnings.catch_warnings(action="ignore", category=UserWarning):
    torch.zeros((1, 1), device="cpu").to_sparse_csr()


class SparsityPattern:
    """Observations in rising order of row, then column. Cells may repeat.

    cuSPARSE needs sorted, distinct columns in each row, so repeats are merged before a product and copied
    out after a sampling. It is slow on a transposed operand, so the transpose has a CSR form of its own.
    """

    cell: Tensor | None
    repeats: Tensor | None

    def __init__(self, rows: Tensor, cols: Tensor, shape: tuple[int, int]) -> None:
        self.shape, self.rows, self.cols = shape, rows, cols
        numbers = rows.long() * shape[1] + cols
        distinct, cell, repeats = numbers.unique_consecutive(return_inverse=True, return_counts=True)
        self.cell, self.repeats = (cell.int(), repeats) if len(distinct) < len(rows) else (None, None)
        if self.cell is not None:
            rows, cols = (distinct // shape[1]).int(), (distinct % shape[1]).int()
        sorted_cols, order = cols.sort(stable=True)
        self.by_row = _starts(rows, shape[0]), cols
        self.by_column, self.column_order = (_starts(sorted_cols, shape[1]), rows[order]), order.int()

    def sample(self, left: Tensor, right: Tensor) -> Tensor:
        """Each observation's entry of `left @ right.T`."""
        if not (len(self.rows) and left.shape[1]):
            return left.new_zeros(len(self.rows))
        blank = _csr(self.by_row, left.new_zeros(len(self.column_order)), self.shape)
        entries = torch.sparse.sampled_addmm(blank, left.contiguous(), right.contiguous().T, beta=0).values()
        return entries if self.cell is None else entries.index_select(0, self.cell)

    def times(self, cells: Tensor, right: Tensor) -> Tensor:
        if not (len(self.rows) and right.shape[1]):
            return right.new_zeros((self.shape[0], right.shape[1]))
        return _csr(self.by_row, self._merged(cells), self.shape) @ right.contiguous()

    def transposed_times(self, cells: Tensor, left: Tensor) -> Tensor:
        if not (len(self.rows) and left.shape[1]):
            return left.new_zeros((self.shape[1], left.shape[1]))
        values = self._merged(cells).index_select(0, self.column_order)
        return _csr(self.by_column, values, self.shape[::-1]) @ left.contiguous()

    def _merged(self, cells: Tensor) -> Tensor:
        if self.repeats is None:
            return cells
        return torch.segment_reduce(cells, "sum", lengths=self.repeats, unsafe=True)


def _starts(lines: Tensor, count: int) -> Tensor:
    """CSR pointers, from each entry's line in rising order."""
    every = torch.arange(count + 1, dtype=lines.dtype, device=lines.device)
    return torch.searchsorted(lines, every, out_int32=True)


def _csr(indices: tuple[Tensor, Tensor], values: Tensor, shape: tuple[int, ...]) -> Tensor:
    return torch.sparse_csr_tensor(
        *indices, values.contiguous(), shape, device=values.device, check_invariants=False
    )
