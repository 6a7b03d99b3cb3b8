"""Entries of a factored matrix `left @ right.T`, without forming it."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.jit import bare_kernel
from steadyrank.backends.cpu.threads import parallel_map, ranges

_PANEL = 1024
_FEW = 1 << 20  # multiplications, up to which NumPy is done before a new process has loaded the kernel


def entries(left: NDArray, right: NDArray, rows: NDArray, cols: NDArray) -> NDArray:
    """In the cells given by two 1-D index arrays, which must be in range. They may count from the end."""
    if len(rows) * left.shape[1] <= max(_FEW, left.size + right.size):
        return np.einsum("nk,nk->n", left[rows], right[cols], dtype=float)
    left, right, out = (
        np.ascontiguousarray(left, float),
        np.ascontiguousarray(right, float),
        np.empty(len(rows)),
    )

    def fill(span: tuple[int, int]) -> None:
        part = slice(*span)
        _dot_rows(left, right, rows[part].astype(np.int64), cols[part].astype(np.int64), out[part])

    parallel_map(fill, ranges(len(rows), 4))
    return out


@bare_kernel
def _dot_rows(left: NDArray, right: NDArray, rows: NDArray, cols: NDArray, out: NDArray) -> None:
    for k in range(len(out)):
        first, second, result = left[rows[k]], right[cols[k]], 0.0
        for a in range(len(first)):
            result += first[a] * second[a]
        out[k] = result


def largest_entry(left: NDArray, right: NDArray) -> float:
    """In size. Longest rows first, until Cauchy-Schwarz rules out the rest."""
    panels = []
    for factor in left, right:
        lengths = np.linalg.norm(factor, axis=1)
        order = np.argsort(-lengths)
        panels.append(
            [(lengths[order[k]], factor[order[k : k + _PANEL]]) for k in range(0, len(order), _PANEL)]
        )
    largest = 0.0
    for row_length, rows in panels[0]:
        for col_length, cols in panels[1]:
            if row_length * col_length <= largest:
                break
            largest = max(largest, float(np.abs(rows @ cols.T).max()))
    return largest
