"""The rows' Gaussian posteriors on CPU cores, and the columns'."""

import threading
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.gaussian import pack_moments, solve_columns
from steadyrank.backends.cpu.kernels.lanes import LANES, aligned_empty, aligned_zeros, padded, padded_width
from steadyrank.backends.cpu.kernels.rows import PackedSystem, Scratch, solve_rows
from steadyrank.backends.cpu.threads import parallel_map, ranges
from steadyrank.backends.gaussians import LeftOut, MomentSums, RowSolver, RowSystem, SolvedRows, WeightedRows

_PIECE_CELLS = 1 << 15  # so that the likelihood's temporaries stay in cache
_PIECE_WORK = 2e9  # multiplications, so that Ctrl-C is heard


class CpuRowSolver(RowSolver):
    def __init__(self, system: RowSystem) -> None:
        (width, size), dtype, self.system = system.means.shape, system.dtype, system
        means, moments = padded(system.means, dtype), aligned_empty((width, _packed_width(size)), dtype)
        covariances = np.ascontiguousarray(system.covariances, dtype).reshape(width, -1, size)
        parallel_map(lambda cols: pack_moments(*cols, means, covariances, moments), ranges(width, size**2))
        variances = (
            np.diagonal(covariances, axis1=1, axis2=2) if covariances.shape[1] > 1 else covariances[:, 0]
        )
        log_weights, precisions = system.mixture.natural()
        self.packed = PackedSystem(
            means,
            moments,
            padded(variances, dtype),
            (1 / system.noise).astype(dtype),
            log_weights,
            system.mixture.means.astype(dtype),
            precisions.astype(dtype),
            float(system.dof),
        )
        self.unsummed, self.rooms = self._sums(0), threading.local()
        self.piece_cells = min(_PIECE_CELLS, int(_PIECE_WORK / (len(log_weights) * size**2)))

    def hold(self, array: NDArray) -> NDArray:
        return array

    def map(self, function: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
        return parallel_map(function, parts)

    def no_sums(self) -> MomentSums:
        return self._sums(len(self.packed.means))

    def solve(self, rows: WeightedRows, sums: MomentSums | None, leave_out: bool) -> SolvedRows:
        (parts, size), dtype, height = self.packed.prior_means.shape, self.system.dtype, len(rows.counts)
        cells = LeftOut(*(np.empty(len(rows.cols) * leave_out, dtype) for _ in LeftOut._fields))
        out = SolvedRows(np.empty((height, size), dtype), np.empty(height), np.empty((height, parts)), cells)
        rows = rows._replace(
            values=rows.values.astype(dtype, copy=False), shifts=np.ascontiguousarray(rows.shifts, dtype)
        )
        solve_rows(rows, self.packed, self._room(len(rows.cols)), sums or self.unsummed, out)
        return out

    def _sums(self, width: int) -> MomentSums:
        packed = self.packed
        moments, targets = (
            aligned_zeros((width, like.shape[1]), like.dtype) for like in (packed.moments, packed.means)
        )
        return MomentSums(moments, targets, np.zeros((len(packed.log_weights), 1 + moments.shape[1])))

    def _room(self, cell_count: int) -> Scratch:
        """Each thread keeps its own."""
        if not hasattr(self.rooms, "scratch"):
            self.rooms.scratch = self._scratch()
        precisions, pulls = np.empty((2, cell_count), self.system.dtype)
        return self.rooms.scratch._replace(precisions=precisions, pulls=pulls)

    def _scratch(self) -> Scratch:
        (parts, size), dtype = self.packed.prior_means.shape, self.system.dtype
        entries, shares = size * (size + 1) // 2, aligned_zeros((parts + 1, LANES), float)
        lengths = [parts * entries, entries, entries, *5 * [size]]
        lanes = aligned_zeros((sum(lengths), LANES), dtype)
        forms, *others = (lanes[start:end] for start, end in pairwise(accumulate(lengths, initial=0)))
        lines = aligned_zeros((LANES + size + 1, padded_width(size)), dtype)
        return Scratch._make(
            [
                *np.empty((2, 0), dtype),
                aligned_zeros((LANES, _packed_width(size)), dtype),
                lines[:LANES],
                lines[LANES:],
                forms.reshape(parts, entries, LANES),
                *others,
                shares[:parts],
                shares[parts:],
            ]
        )


def column_posteriors(sums: MomentSums, centres: NDArray, covariance: NDArray) -> tuple[NDArray, NDArray]:
    """Means and covariances of z, with 0 for its constant. The prior is over a column's (factors, offset)."""
    (width, size), dtype = (len(centres), len(covariance) + 1), sums.moments.dtype
    precision, centres = (np.ascontiguousarray(part, dtype) for part in (np.linalg.inv(covariance), centres))
    means, covariances = np.zeros((width, size)), np.zeros((width, size, size), dtype)
    parallel_map(
        lambda cols: solve_columns(*cols, sums.moments, sums.targets, precision, centres, means, covariances),
        ranges(width, size**2),
    )
    return means, covariances


def _packed_width(size: int) -> int:
    return padded_width(size * (size + 1) // 2)
