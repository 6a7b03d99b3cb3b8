"""The rows' Gaussian posteriors on CPU cores, and the columns'."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadyrank.backends.cpu.kernels import cells as cell_kernels
from steadyrank.backends.cpu.kernels.gaussian import PIVOTS, pack_moments
from steadyrank.backends.cpu.kernels.lanes import LANES, aligned_empty, aligned_zeros, padded, padded_width
from steadyrank.backends.cpu.kernels.rows import PackedPrior, RowArrays, Scratch, solve_rows
from steadyrank.backends.cpu.kernels.sparse import gather_wide, scatter_wide
from steadyrank.backends.cpu.threads import parallel_map, ranges
from steadyrank.backends.gaussians import (
    LeftOut,
    MomentSums,
    RowSolver,
    RowSystem,
    SolvedRows,
    WeightedRows,
    lower_triangle,
    packed_places,
)

_PIECE_CELLS = 1 << 17  # so that the likelihood's temporaries stay in cache
_PIECE_WORK = 2e9  # multiplications, so that Ctrl-C is heard
_ROW_ENTRIES = 1 << 20  # of the packed matrices that a thread holds at a time


class CpuRowSolver(RowSolver):
    def __init__(self, system: RowSystem) -> None:
        (width, size), dtype, self.system = system.means.shape, system.dtype, system
        means, moments = padded(system.means, dtype), aligned_empty((width, _packed_width(size)), dtype)
        covariances = np.ascontiguousarray(system.covariances, dtype).reshape(width, -1, size)
        parallel_map(lambda cols: pack_moments(*cols, means, covariances, moments), ranges(width, size**2))
        variances = np.diagonal(covariances, 0, 1, 2) if covariances.shape[1] > 1 else covariances[:, 0]
        self.means, self.moments, self.variances = means, moments, padded(variances, dtype)
        self.inverse_noise = (1 / system.noise).astype(dtype)
        self.prior = _packed_prior(*system.mixture.forms(), system.dof, dtype)
        self.piece_cells = min(_PIECE_CELLS, int(_PIECE_WORK / (len(self.prior.forms) * size**2)))

    def hold(self, array: NDArray) -> NDArray:
        return array

    def map(self, function: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
        return parallel_map(function, parts)

    def no_sums(self) -> MomentSums:
        moments, targets = (aligned_zeros(like.shape, like.dtype) for like in (self.moments, self.means))
        return MomentSums(moments, targets, np.zeros((len(self.prior.forms), 1 + moments.shape[1])))

    def solve(self, rows: WeightedRows, sums: MomentSums | None, leave_out: bool) -> SolvedRows:
        step = padded_width(_ROW_ENTRIES // self.moments.shape[1])
        if len(rows.counts) <= step:
            return self._solved(rows, sums, leave_out)
        parts = [
            self._solved(rows.span(at, at + step), sums, leave_out) for at in range(0, len(rows.counts), step)
        ]
        means, misfits, shares, cells = zip(*parts, strict=True)
        left_out = LeftOut._make(map(np.concatenate, zip(*cells, strict=True)))
        return SolvedRows._make([*map(np.concatenate, (means, misfits, shares)), left_out])

    def _solved(self, rows: WeightedRows, sums: MomentSums | None, leave_out: bool) -> SolvedRows:
        pattern, height, count, size = rows[:2], len(rows.counts), len(rows.cols), self.prior.size
        arrays = _row_arrays(height, self.prior, rows.shifts, leave_out)
        misfits, freedom, _ = arrays.numbers
        freedom[:height] = self.prior.dof + rows.counts
        cells = aligned_empty((len(cell_kernels.LINES), padded_width(count + LANES)), self.system.dtype)
        cells[cell_kernels.VALUES, :count], cells[:, count:] = rows.values, 0
        precisions, pulls = cells[cell_kernels.PRECISIONS :]
        cell_kernels.weigh(*pattern, rows.weights, self.inverse_noise, cells, misfits)
        gather_wide(0, height, *pattern, precisions, self.moments, arrays.moments)
        gather_wide(0, height, *pattern, pulls, self.means, arrays.targets)
        solve_rows(arrays, self.prior, room := _scratch(self.prior), sums is not None)
        if sums is not None:
            scatter_wide(0, height, *pattern, precisions, arrays.moments, sums.moments)
            scatter_wide(0, height, *pattern, pulls, arrays.targets, sums.targets)
            sums.components[:, : room.taught.shape[1]] += room.taught @ np.ones(LANES)
        if leave_out:
            triangle = aligned_zeros((size - 1, self.means.shape[1]), self.system.dtype)
            cell_kernels.posterior_at_cells(
                *pattern, arrays.forms, arrays.means, self.means, self.variances, triangle, cells
            )
            cell_kernels.leave_out(rows.indptr, misfits, freedom, self.prior.dof, cells)
        left_out = LeftOut._make(cells[: len(LeftOut._fields), : count * leave_out])
        return SolvedRows(arrays.means[:height, :size], misfits[:height], arrays.shares.T[:height], left_out)


def column_posteriors(sums: MomentSums, centres: NDArray, covariance: NDArray) -> tuple[NDArray, NDArray]:
    """Means and covariances of z, with 0 for its constant. The prior is over a column's (factors, offset).

    A column is solved as a row is, once its 1 has changed places with its offset.
    """
    (width, size), dtype = (len(centres), len(covariance) + 1), sums.moments.dtype
    form, (order, packed, square) = np.zeros((1, size, size)), _swapped(size)
    form[0, :-1, :-1] = np.linalg.inv(covariance)
    prior = _packed_prior(np.zeros(1), form, 1, dtype)
    means, covariances = np.empty((width, size)), np.empty((width, size, size), dtype)

    def solve(span: tuple[int, int]) -> None:
        cols, count = slice(*span), span[1] - span[0]
        arrays, own = _row_arrays(count, prior, centres[cols], True), covariances[cols]
        np.take(sums.moments[cols], packed, 1, arrays.moments[:count], "clip")
        arrays.targets[:count, :size], arrays.targets[:, size:] = sums.targets[cols, order], 0
        solve_rows(arrays, prior, _scratch(prior), False)
        means[cols] = arrays.means[:count, order]
        np.negative(np.take(arrays.forms[:count], square, 1, own, "clip"), out=own)
        means[cols, -2] = own[:, -2] = own[:, :, -2] = 0

    parallel_map(solve, ranges(width, size**2 // 2))
    return means, covariances


def _packed_prior(log_weights: NDArray, forms: NDArray, dof: float, dtype: DTypeLike) -> PackedPrior:
    size = forms.shape[1]
    packed = np.ascontiguousarray(forms[:, *lower_triangle(size)], dtype)
    return PackedPrior(log_weights, packed, size, float(dof))


@cache
def _swapped(size: int) -> tuple[NDArray, NDArray, NDArray]:
    """With the last two entries swapped: where a vector's, a packed matrix's and a square one's come from."""
    order = np.r_[: size - 2, size - 1, size - 2]
    square = packed_places(size)[np.ix_(order, order)]
    packed = square[lower_triangle(size)]
    return order, np.pad(packed, (0, _packed_width(size) - len(packed))), square


def _row_arrays(height: int, prior: PackedPrior, shifts: NDArray, with_forms: bool) -> RowArrays:
    """All but the evidence of these rows is set."""
    parts, size, dtype, lines = len(prior.forms), prior.size, prior.forms.dtype, padded_width(height)
    matrices = aligned_empty((1 + with_forms, lines, _packed_width(size)), dtype)
    targets, means = aligned_empty((2, lines, padded_width(size)), dtype)
    numbers = np.zeros((3 + parts, lines), dtype)
    matrices[0, height:] = targets[height:] = means[:] = 0
    means[: len(shifts), : shifts.shape[1]], numbers[2, :height] = shifts, 1
    return RowArrays(
        matrices[0], targets, means, matrices[-1, : lines * with_forms], numbers[:3], numbers[3:]
    )


def _packed_width(size: int) -> int:
    return padded_width(size * (size + 1) // 2)


def _scratch(prior: PackedPrior) -> Scratch:
    (parts, entries), size = prior.forms.shape, prior.size
    lengths = [
        parts * entries,
        parts * (entries + 1),
        *2 * [padded_width(entries)],
        *3 * [padded_width(size)],
    ]
    edges = list(accumulate([*lengths, PIVOTS * (size + PIVOTS)], initial=0))
    lanes = aligned_zeros((edges[-1], LANES), prior.forms.dtype)
    forms, taught, *others = (lanes[start:end] for start, end in pairwise(edges))
    by_part = (each.reshape(parts, -1, LANES) for each in (forms, taught))
    return Scratch._make([*by_part, *others, np.zeros((parts, LANES))])
