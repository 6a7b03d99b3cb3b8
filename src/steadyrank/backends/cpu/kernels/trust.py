"""How far each cell is trusted: its robust weight in the factor model of `posterior`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.kernels.gaussian import add_outer, covariance_times, dot, mean_of, variance_along
from steadyrank.backends.cpu.kernels.jit import bare_kernel, inlined
from steadyrank.backends.cpu.kernels.lane_math import get, put, where
from steadyrank.backends.cpu.kernels.lanes import spread, total
from steadyrank.backends.cpu.kernels.records import (
    FREEDOM,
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
from steadyrank.backends.cpu.kernels.sparse import row_product, sample

BINS, BINS_PER_UNIT, LOWEST_BIN = 160, 4.0, -12.0  # a histogram of log(score ** 2)
OUTLIER_SCALE = 4.0  # outliers are Cauchy with this scale, in column units
LEAST_SLACK = 1e-7  # 1 - leverage, below which rounding decides
_PLAIN = 2.0  # a squared score below which a cell starts as clean
# The rows of `Scratch.cell`: what is known of each lane's present cell, then the verdict on it.
_TRUST, _VALUE, _NOISE, _FLOOR, _SQUARE = range(5)
_APART, _VARIANCE, _NEW_TRUST, _MISFIT, _SLACK, _CLEAN, _DOUBT, _BIN, _WILD = range(5, 14)
CELL_ROWS = _WILD + 1


@bare_kernel
def soften(first: int, last: int, cells: Cells, rows: Rows, columns: Columns) -> None:
    """Trust each cell by its distance from the present means, before the noise level can be relied on."""
    for row in range(first, last):
        start, end, level = cells.indptr[row], cells.indptr[row + 1], 0.0
        for k in range(start, end):
            residual = cells.values[k] - row_product(rows.means, row, columns.means, cells.cols[k])
            level += np.log(residual**2 + columns.noise[cells.cols[k]])
        level, rows.counts[row] = np.exp(level / max(end - start, 1)), 0
        for k in range(start, end):
            if cells.trust[k] >= 0:
                noise = columns.noise[cells.cols[k]]
                residual = cells.values[k] - row_product(rows.means, row, columns.means, cells.cols[k])
                cells.trust[k] = noise / (noise + 0.2 * (residual**2 + min(level, 4.0)))
                rows.counts[row] += 1


@bare_kernel
def resume(first: int, last: int, cells: Cells, rows: Rows, columns: Columns, prior: Prior) -> None:
    """Recover a fit's last trust from its means and scales, so that one round settles most rows."""
    for row in range(first, last):
        rows.counts[row] = 0
        for k in range(cells.indptr[row], cells.indptr[row + 1]):
            col = cells.cols[k]
            noise = max(columns.noise[col], columns.floors[col]) + prior.tolerance
            residual = cells.values[k] - row_product(rows.means, row, columns.means, col)
            ratio = residual**2 / (noise * rows.scales[row])
            clean = _clean_chance(residual, noise * rows.scales[row], prior) if ratio > _PLAIN else 1.0
            cells.trust[k] = clean * (prior.dof + 1) / (prior.dof + ratio)
            rows.counts[row] += clean


@bare_kernel
def judge_cells(
    batch: NDArray,
    cells: Cells,
    rows: Rows,
    columns: Columns,
    prior: Prior,
    room: Scratch,
    sums: Sums,
    out: NDArray,
) -> None:
    """Trust each cell by how well the others predict it, and mark the rows that this moved.

    The first row must be the longest.
    """
    mean_of(room.form, room.mean)
    mean_of(room.form, room.anchor)
    put(room.numbers, MOVED, 0)
    cell = room.cell
    for lane, row in enumerate(batch):
        rows.counts[row] = 0
        _doubled_square(room.anchor[:, lane], room.targets[lane], room.moments[lane])
    ends, cols, _, squares = room.pattern
    sample(0, len(batch), ends, cols, room.moments, columns.moments, squares)
    for step in range(cells.indptr[batch[0] + 1] - cells.indptr[batch[0]]):
        put(cell, _TRUST, -1)
        for lane, row in enumerate(batch):
            k = cells.indptr[row] + step
            if k < cells.indptr[row + 1]:
                col = cells.cols[k]
                cell[_TRUST, lane], cell[_VALUE, lane] = cells.trust[k], cells.values[k]
                cell[_NOISE, lane], cell[_FLOOR, lane] = columns.noise[col], columns.floors[col]
                cell[_SQUARE, lane] = squares[ends[lane] + step]
                for a in range(len(room.loadings)):
                    room.loadings[a, lane] = columns.means[col, a]
        _judge(prior, room, len(sums.moments) > 0)
        for lane, row in enumerate(batch):
            if cell[_TRUST, lane] >= 0:
                k = cells.indptr[row] + step
                cells.trust[k] = cell[_NEW_TRUST, lane]
                rows.counts[row] += cell[_CLEAN, lane]
                if len(out):
                    out[k, 0], out[k, 1] = cell[_APART, lane], cell[_VARIANCE, lane]
                if len(sums.moments):
                    for tally in range(sums.tallies.shape[1]):
                        sums.tallies[cells.cols[k], tally] += cell[_MISFIT + tally, lane]
                    sums.histogram[int(cell[_BIN, lane]), 0] += 1
                    sums.histogram[int(cell[_BIN, lane]), 1] += cell[_WILD, lane]


@inlined
def _doubled_square(strided: NDArray, vector: NDArray, out: NDArray) -> None:
    """What a column's packed moments are multiplied by, to give the mean of (vector . z)^2."""
    at = 0
    for a in range(len(strided)):
        vector[a] = strided[a]
        for b in range(a + 1):
            out[at + b] = 2 * vector[a] * vector[b]
        out[at + a] /= 2
        at += a + 1


@bare_kernel
def _judge(prior: Prior, room: Scratch, tallied: bool) -> None:
    """The verdict on one cell of each row."""
    cell, numbers, loadings = room.cell, room.numbers, room.loadings
    live = 1 - (get(cell, _TRUST) < 0)
    noise, floor = where(live, get(cell, _NOISE), 1), get(cell, _FLOOR)
    scale, misfit = get(numbers, SCALE), get(numbers, MISFIT)
    weight, residual = max(get(cell, _TRUST), 0) / noise, get(cell, _VALUE) - dot(room.mean, loadings)
    squared, anchored = residual * residual, spread(0.0) + dot(room.anchor, loadings)
    row_doubt = max(spread(0.0), variance_along(room.form, loadings))
    col_doubt = max(get(cell, _SQUARE) - anchored * anchored, 0)

    # Take the cell out of its row, of its column and of the row's scale.
    row_slack = max(1 - weight * row_doubt, LEAST_SLACK)
    col_slack = max(1 - weight * col_doubt / scale, 0.2)
    apart, doubt = residual / (row_slack * col_slack), row_doubt / row_slack
    others = (prior.row_dof + max(misfit - weight * squared / row_slack, 0)) / (get(numbers, FREEDOM) - 1)
    variance = others * (noise + doubt) + col_doubt / col_slack
    put(cell, _APART, apart)
    put(cell, _VARIANCE, variance)
    variance = max(variance, floor)

    clean = _clean_chance(apart, variance + prior.tolerance, prior)
    expected = (squared + col_doubt) / scale + row_doubt
    tail = (prior.dof + 1) / (prior.dof + expected / (max(noise, floor) + prior.tolerance))
    # The chance of being clean scales a cell's gain, however small the noise is beside the doubt.
    trust = clean * noise / (noise / tail + (1 - clean) * doubt)
    put(cell, _NEW_TRUST, trust)
    put(cell, _CLEAN, clean)
    if tallied:
        ratio = apart * apart / variance
        put(cell, _MISFIT, trust * squared / scale)
        put(cell, _SLACK, clean * row_slack * col_slack)
        put(cell, _DOUBT, clean * doubt)
        put(cell, _BIN, min(max(0, (math.log(ratio + 1e-30) - LOWEST_BIN) * BINS_PER_UNIT), BINS - 1))
        put(cell, _WILD, (1 + ratio) * _outlier_density(apart, variance))

    change = trust / noise - weight
    moves = live * max(abs(change) * row_doubt > 0.1 * row_slack, abs(change) * squared > scale)
    if total(moves):  # the next cells are judged without this one's old pull
        step = where(moves, change / max(row_slack + trust / noise * row_doubt, LEAST_SLACK), 0)
        put(numbers, MISFIT, max(misfit + where(moves, step * squared, 0), 0))
        put(numbers, MOVED, max(get(numbers, MOVED), moves))
        covariance_times(room.form, loadings, room.gain)
        for a in range(len(loadings) - 1):
            put(room.mean, a, get(room.mean, a) + where(moves, step * residual, 0) * get(room.gain, a))
        put(room.spare, 0, step)  # to take on the working precision
        add_outer(room.form, get(room.spare, 0), room.gain, len(loadings) - 1)


@inlined
def _clean_chance(residual: Any, variance: Any, prior: Prior) -> Any:
    """The chance that a residual comes from the t noise. `outlier_odds` holds the t density's constant."""
    thinness = min((prior.dof + 1) / 2 * math.log(1 + residual * residual / (variance * prior.dof)), 200)
    return 1 / (1 + prior.outlier_odds * math.exp(thinness) * _outlier_density(residual, variance))


@inlined
def _outlier_density(residual: Any, variance: Any) -> Any:
    """The density of an outlier's score."""
    return math.sqrt(variance) / (math.pi * (OUTLIER_SCALE + residual * residual / OUTLIER_SCALE))
