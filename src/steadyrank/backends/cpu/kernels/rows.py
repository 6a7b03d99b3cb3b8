"""The kernels behind `backends.gaussians`.

Rows go in batches, one in each lane: a single row's matrices are too small, and its formulas too serial, to
fill the processor.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.gaussian import condition, mean_of, take_in
from steadyrank.backends.cpu.kernels.jit import bare_kernel, inlined
from steadyrank.backends.cpu.kernels.lane_math import get, put, where
from steadyrank.backends.cpu.kernels.lanes import LANES, load, spread, total
from steadyrank.backends.cpu.kernels.sparse import gather, gather_wide, scatter, scatter_wide
from steadyrank.backends.gaussians import LEAST_SHARE, MomentSums, SolvedRows, WeightedRows, without_cell

_without_cell = inlined(without_cell)
_at = np.uint64  # a signed index is tested at each use, in case it counts from the end


class PackedSystem(NamedTuple):
    """A `RowSystem` whose vectors fill whole lanes.

    `variances` are the diagonals of the columns' covariances.
    """

    means: NDArray
    moments: NDArray
    variances: NDArray
    inverse_noise: NDArray
    log_weights: NDArray
    prior_means: NDArray
    prior_precisions: NDArray
    dof: float


class Scratch(NamedTuple):
    """Room to solve a batch of rows."""

    # For each cell.
    precisions: NDArray
    pulls: NDArray
    # A line for each row of the batch.
    moments: NDArray
    targets: NDArray
    # For one row: its covariance, with the lower triangle doubled; its mean; the squares of that.
    triangle: NDArray
    # The rest have a lane for each row. Packed matrices: one for each component, and two more.
    forms: NDArray
    form: NDArray
    own: NDArray
    # Vectors.
    shifts: NDArray
    mean: NDArray
    centred: NDArray
    spare: NDArray
    weights: NDArray
    # In double precision.
    shares: NDArray
    freedom: NDArray


@bare_kernel
def solve_rows(
    rows: WeightedRows, system: PackedSystem, room: Scratch, sums: MomentSums, out: SolvedRows
) -> None:
    """Fill `out`, with its cells unless they are empty, and add to `sums` unless those are."""
    for first in range(0, len(rows.counts), LANES):
        count = min(len(rows.counts) - first, LANES)
        _collect_evidence(first, count, rows, system, room)
        _weigh_components(count, system, room)
        for lane in range(count):
            out.misfits[first + lane] = max(room.form[-1, lane], 0)
            for a in range(len(room.mean)):
                out.means[first + lane, a] = room.mean[a, lane]
            for part in range(len(room.shares)):
                out.shares[first + lane, part] = room.shares[part, lane]
            if len(out.cells.means):
                _posterior_at_cells(first + lane, lane, rows, system, room, out)
                _leave_cells_out(first + lane, rows, system, room, out)
        if len(sums.moments):
            _add_moments(count, system, room, sums)
            scatter_wide(
                0, count, rows.indptr[first:], rows.cols, room.precisions, room.moments, sums.moments
            )
            scatter(0, count, rows.indptr[first:], rows.cols, room.pulls, room.targets, sums.targets)


@bare_kernel
def _collect_evidence(
    first: int, count: int, rows: WeightedRows, system: PackedSystem, room: Scratch
) -> None:
    """Give `form` each row's sum of precision * (x . z - y)^2."""
    indptr, size = rows.indptr[first:], len(room.mean)
    for lane in range(count):
        energy = 0.0
        for k in range(_at(indptr[lane]), _at(indptr[lane + 1])):
            room.precisions[k] = max(rows.weights[k], 0) * system.inverse_noise[rows.cols[k]]
            room.pulls[k] = room.precisions[k] * rows.values[k]
            energy += room.pulls[k] * rows.values[k]
        room.shares[0, lane] = energy
    gather_wide(0, count, indptr, rows.cols, room.precisions, system.moments, room.moments)
    gather(0, count, indptr, rows.cols, room.pulls, system.means, room.targets)
    for lane in range(count):
        take_in(room.form, lane, room.moments[lane], room.targets[lane], size)
        room.form[-1, lane] += room.shares[0, lane]
        room.freedom[0, lane] = system.dof + rows.counts[first + lane]
        for a in range(size if len(rows.shifts) else 0):
            room.shifts[a, lane] = rows.shifts[first + lane, a]
    for lane in range(count, LANES):
        room.form[:, lane], room.freedom[0, lane] = 0, system.dof


@bare_kernel
def _weigh_components(count: int, system: PackedSystem, room: Scratch) -> None:
    """Each component's posterior and its share. Their average takes the place of the evidence in `form`."""
    forms, shares, peak = room.forms, room.shares, spread(-math.inf)
    for part in range(len(forms)):
        for a in range(len(room.mean)):
            put(room.mean, a, system.prior_means[part, a] + get(room.shifts, a))
        condition(forms[part], room.form, system.prior_precisions[part], room.mean, room.spare, shares[part:])
        misfit = spread(system.dof) + max(get(forms[part], len(room.form) - 1), 0)
        log_evidence = -(get(shares, part) + get(room.freedom, 0) * math.log(misfit)) / 2
        put(shares, part, system.log_weights[part] + log_evidence)
        peak = max(peak, get(shares, part))
    mass = spread(0.0)
    for part in range(len(forms)):
        put(shares, part, math.exp(max(get(shares, part) - peak, -60)))
        mass += get(shares, part)
    room.form[:] = 0
    for part in range(len(forms)):
        put(shares, part, get(shares, part) / mass)
        shares[part, count:] = 0
        put(room.weights, 0, where(get(shares, part) > 1e-12, get(shares, part), 0))
        share = get(room.weights, 0)
        if total(share):
            for at in range(len(room.form)):
                put(room.form, at, get(room.form, at) + share * get(forms[part], at))
    mean_of(room.form, room.mean)


@bare_kernel
def _posterior_at_cells(
    row: int, lane: int, rows: WeightedRows, system: PackedSystem, room: Scratch, out: SolvedRows
) -> None:
    """The mean of x . z in a row's cells, and its variance through the row and through the column."""
    triangle, free, at, zero = room.triangle, len(room.mean) - 1, 0, spread(room.mean.dtype.type(0))
    for a in range(free):
        for b in range(a):
            triangle[a, b] = -2 * room.form[at + b, lane]
        triangle[a, a], at = -room.form[at + a, lane], at + a + 1
    for a in range(free + 1):
        triangle[free, a], triangle[free + 1, a] = room.mean[a, lane], room.mean[a, lane] ** 2
    columns, cells, last = system.means, out.cells, rows.indptr[row + 1] - 1
    for k in range(rows.indptr[row], last + 1, 2):  # two at a time, which share the loads of the triangle
        k0, k1 = _at(k), _at(min(k + 1, last))
        col0, col1 = rows.cols[k0], rows.cols[k1]
        mean0 = mean1 = by_row0 = by_row1 = by_col0 = by_col1 = zero
        for start in range(0, columns.shape[1], LANES):
            inner0 = inner1 = zero
            for entry in range(_at(start), _at(free)):
                line = load(triangle, entry, start)
                inner0 += columns[col0, entry] * line
                inner1 += columns[col1, entry] * line
            column0, column1 = load(columns, col0, start), load(columns, col1, start)
            by_row0, by_row1 = by_row0 + inner0 * column0, by_row1 + inner1 * column1
            line = load(triangle, free, start)
            mean0, mean1 = mean0 + line * column0, mean1 + line * column1
            line = load(triangle, free + 1, start)
            by_col0 += line * load(system.variances, col0, start)
            by_col1 += line * load(system.variances, col1, start)
        cells.means[k0], cells.means[k1] = total(mean0), total(mean1)
        cells.row_variances[k0], cells.row_variances[k1] = max(total(by_row0), 0), max(total(by_row1), 0)
        cells.col_variances[k0], cells.col_variances[k1] = total(by_col0), total(by_col1)


@bare_kernel
def _leave_cells_out(
    row: int, rows: WeightedRows, system: PackedSystem, room: Scratch, out: SolvedRows
) -> None:
    means, by_row, by_col, scales, retained, misfits = out.cells
    misfit, freedom = out.misfits[row], system.dof + rows.counts[row]
    for k in range(_at(rows.indptr[row]), _at(rows.indptr[row + 1])):
        means[k], by_row[k], by_col[k], scales[k], retained[k], misfits[k] = _without_cell(
            room.precisions[k], rows.values[k], means[k], by_row[k], by_col[k], misfit, freedom, system.dof
        )


@bare_kernel
def _add_moments(count: int, system: PackedSystem, room: Scratch, sums: MomentSums) -> None:
    """Add the rows' moments to the components, and put each row's own in `moments` and `targets`."""
    mean, centred, target, own, size = room.mean, room.centred, room.spare, room.own, len(room.mean)
    target[:], own[:] = 0, 0
    for part in range(len(room.forms)):
        form, share, at = room.forms[part], get(room.shares, part), 0
        share = where(share > LEAST_SHARE, share, 0)
        if not total(share):
            continue
        sums.components[part, 0] += total(share)
        put(room.weights, 0, share)  # to take on the working precision
        put(room.weights, 1, share * get(room.freedom, 0) / (system.dof + max(get(form, len(form) - 1), 0)))
        weight = get(room.weights, 1)
        mean_of(form, mean)
        for a in range(size):
            put(centred, a, get(mean, a) - get(room.shifts, a))
            put(target, a, get(target, a) + weight * get(mean, a))
            varying = get(room.weights, 0) * (1 if a < size - 1 else 0)
            for b in range(a + 1):
                covariance = -varying * get(form, at + b)
                put(own, at + b, get(own, at + b) + covariance + weight * get(mean, a) * get(mean, b))
                sums.components[part, 1 + at + b] += total(
                    covariance + weight * get(centred, a) * get(centred, b)
                )
            at += a + 1
    for lane in range(count):
        for at in range(len(own)):
            room.moments[lane, at] = own[at, lane]
        for a in range(size):
            room.targets[lane, a] = target[a, lane]
