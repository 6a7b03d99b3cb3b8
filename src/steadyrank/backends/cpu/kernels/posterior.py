"""The posterior of a factor model's rows, given a weight for every cell.

A row is x = (factors, offset, 1) and a column is z = (factors, 1, offset), so a cell's mean is x . z.
A row's noise and prior share one random scale, and its prior is a mixture. Rows go in batches, one in each
lane: a single row's matrices are too small, and its formulas too serial, to fill the processor.
"""

import math

from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.gaussian import condition, mean_of, take_in
from steadyrank.backends.cpu.kernels.jit import bare_kernel
from steadyrank.backends.cpu.kernels.lane_math import get, put, where
from steadyrank.backends.cpu.kernels.lanes import LANES, spread, total
from steadyrank.backends.cpu.kernels.records import (
    FREEDOM,
    LIVE,
    MISFIT,
    MOVED,
    SCALE,
    Cells,
    Columns,
    Prior,
    Rows,
    Scratch,
    Sums,
)
from steadyrank.backends.cpu.kernels.sparse import gather, gather_wide, scatter, scatter_wide
from steadyrank.backends.cpu.kernels.trust import judge_cells


@bare_kernel
def solve_rows(
    chosen: NDArray,
    cells: Cells,
    rows: Rows,
    columns: Columns,
    prior: Prior,
    judge: bool,
    room: Scratch,
    sums: Sums,
    out: NDArray,
) -> int:
    """Update the posterior of the `chosen` rows, longest first, and with `judge` the trust in their cells.

    The rows which that moved come to the front of `chosen`, and their number is returned. Non-empty `sums`
    are added to. A non-empty `out` takes each cell's residual without that cell, and its predictive variance.
    """
    moved = 0
    for first in range(0, len(chosen), LANES):
        batch = chosen[first : first + LANES]
        _collect_evidence(batch, cells, rows, columns, prior, room)
        _weigh_components(prior, room)
        _average_components(batch, rows, prior, room)
        if len(sums.moments):
            _add_moments(len(batch), prior, room, sums)
        if judge:
            judge_cells(batch, cells, rows, columns, prior, room, sums, out)
            for lane in range(len(batch)):
                chosen[moved] = batch[lane]
                moved += room.numbers[MOVED, lane] > 0
    return moved


@bare_kernel
def _collect_evidence(
    batch: NDArray, cells: Cells, rows: Rows, columns: Columns, prior: Prior, room: Scratch
) -> None:
    ends, cols, weights, pulls = room.pattern
    size, at = len(room.mean), 0
    for lane, row in enumerate(batch):
        energy = 0.0
        for k in range(cells.indptr[row], cells.indptr[row + 1]):
            weight = max(cells.trust[k], 0) / columns.noise[cells.cols[k]]
            cols[at], weights[at], pulls[at] = cells.cols[k], weight, weight * cells.values[k]
            energy += weight * cells.values[k] * cells.values[k]
            at += 1
        ends[lane + 1], room.numbers[MISFIT, lane] = at, energy
    gather_wide(0, len(batch), ends, cols, weights, columns.moments, room.moments)
    gather(0, len(batch), ends, cols, pulls, columns.means, room.targets)
    put(room.numbers, LIVE, 0)
    for lane, row in enumerate(batch):
        take_in(room.form, lane, room.moments[lane], room.targets[lane], size)
        room.form[-1, lane] += room.numbers[MISFIT, lane]
        room.numbers[LIVE, lane], room.numbers[FREEDOM, lane] = 1, prior.row_dof + rows.counts[row]
        for a in range(size):
            room.shifts[a, lane] = rows.shifts[row, a]
    for lane in range(len(batch), LANES):
        room.form[:, lane], room.numbers[FREEDOM, lane] = 0, prior.row_dof


@bare_kernel
def _weigh_components(prior: Prior, room: Scratch) -> None:
    """Each component's posterior and its share. The likeliest takes the place of the evidence in `form`."""
    forms, shares, freedom, peak = room.forms, room.shares, get(room.numbers, FREEDOM), spread(-math.inf)
    for part in range(len(forms)):
        for a in range(len(room.mean)):
            put(room.mean, a, prior.means[part, a] + get(room.shifts, a))
        condition(forms[part], room.form, prior.precisions[part], room.mean, room.spare, shares[part:])
        misfit = spread(prior.row_dof) + max(get(forms[part], len(room.form) - 1), 0)
        put(shares, part, prior.log_weights[part] - (get(shares, part) + freedom * math.log(misfit)) / 2)
        peak = max(peak, get(shares, part))
    mass = spread(0.0)
    for part in range(len(forms)):
        best = get(shares, part) == peak
        if total(best):
            for at in range(len(room.form)):
                put(room.form, at, where(best, get(forms[part], at), get(room.form, at)))
        put(shares, part, math.exp(get(shares, part) - peak))
        mass += get(shares, part)
    for part in range(len(forms)):
        put(shares, part, get(shares, part) / mass * get(room.numbers, LIVE))


@bare_kernel
def _average_components(batch: NDArray, rows: Rows, prior: Prior, room: Scratch) -> None:
    average, misfit = room.spare, max(get(room.form, len(room.form) - 1), 0)
    average[:] = 0
    for part in range(len(room.forms)):
        share = get(room.shares, part)
        mean_of(room.forms[part], room.mean)
        for a in range(len(average)):
            put(average, a, get(average, a) + where(share > 1e-9, share, 0) * get(room.mean, a))
    put(room.numbers, MISFIT, misfit)
    put(room.numbers, SCALE, (spread(prior.row_dof) + misfit) / get(room.numbers, FREEDOM))
    for lane, row in enumerate(batch):
        rows.misfits[row], rows.scales[row] = room.numbers[MISFIT, lane], room.numbers[SCALE, lane]
        for a in range(len(average)):
            rows.means[row, a] = average[a, lane]


@bare_kernel
def _add_moments(count: int, prior: Prior, room: Scratch, sums: Sums) -> None:
    """Add the rows' moments, weighted by the inverse of their scales, to the components and the columns."""
    mean, centred, target, own, size = room.mean, room.anchor, room.spare, room.own, len(room.mean)
    target[:], own[:] = 0, 0
    for part in range(len(room.forms)):
        form, share, at = room.forms[part], get(room.shares, part), 0
        share = where(share > 1e-4, share, 0)
        if not total(share):
            continue
        sums.components[part, 0] += total(share)
        put(room.gain, 0, share)  # to take on the working precision
        put(
            room.gain,
            1,
            share * get(room.numbers, FREEDOM) / (prior.row_dof + max(get(form, len(form) - 1), 0)),
        )
        weight = get(room.gain, 1)
        mean_of(form, mean)
        for a in range(size):
            put(centred, a, get(mean, a) - get(room.shifts, a))
            put(target, a, get(target, a) + weight * get(mean, a))
            doubted = get(room.gain, 0) * (1 if a < size - 1 else 0)
            for b in range(a + 1):
                doubt = -doubted * get(form, at + b)
                put(own, at + b, get(own, at + b) + doubt + weight * get(mean, a) * get(mean, b))
                sums.components[part, 1 + at + b] += total(doubt + weight * get(centred, a) * get(centred, b))
            at += a + 1
    for lane in range(count):
        for at in range(len(own)):
            room.moments[lane, at] = own[at, lane]
        for a in range(size):
            room.targets[lane, a] = target[a, lane]
    ends, cols, weights, pulls = room.pattern
    scatter_wide(0, count, ends, cols, weights, room.moments, sums.moments)
    scatter(0, count, ends, cols, pulls, room.targets, sums.targets)
