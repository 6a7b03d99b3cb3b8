"""The posterior of a factor model's rows, with a robust weight on every cell.

A row is x = (factors, offset, 1) and a column is z = (factors, 1, offset), so a cell's mean is x . z.
A row's noise and prior share one random scale, and its prior is a mixture.
"""

import numpy as np
from numpy.typing import NDArray

from steadyrank.kernels.gaussian import add, add_moments, condition, covariance_times, dot, mean_of, unpack
from steadyrank.kernels.jit import bare_kernel
from steadyrank.kernels.records import Cells, Columns, Prior, Rows, Scratch, Sums

BINS, BINS_PER_UNIT, LOWEST_BIN = 160, 4.0, -12.0  # a histogram of log(score ** 2)
OUTLIER_SCALE = 4.0  # outliers are Cauchy with this scale, in column units
LEAST_SLACK = 1e-7  # 1 - leverage, below which rounding decides
_PLAIN = 2.0  # a squared score below which a cell starts as clean


@bare_kernel
def soften(first: int, last: int, cells: Cells, rows: Rows, columns: Columns) -> None:
    """Trust each cell by its distance from the present means, before the noise level can be relied on."""
    for row in range(first, last):
        start, end, level = cells.indptr[row], cells.indptr[row + 1], 0.0
        for k in range(start, end):
            residual = cells.values[k] - dot(rows.means, row, columns.means, cells.cols[k])
            level += np.log(residual**2 + columns.noise[cells.cols[k]])
        level, rows.counts[row] = np.exp(level / max(end - start, 1)), 0
        for k in range(start, end):
            if cells.trust[k] >= 0:
                noise = columns.noise[cells.cols[k]]
                residual = cells.values[k] - dot(rows.means, row, columns.means, cells.cols[k])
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
            residual = cells.values[k] - dot(rows.means, row, columns.means, col)
            ratio = residual**2 / (noise * rows.scales[row])
            clean = _clean_chance(residual, noise * rows.scales[row], prior) if ratio > _PLAIN else 1.0
            cells.trust[k] = clean * (prior.dof + 1) / (prior.dof + ratio)
            rows.counts[row] += clean


@bare_kernel
def solve_rows(
    first: int,
    last: int,
    cells: Cells,
    rows: Rows,
    columns: Columns,
    prior: Prior,
    rounds: int,
    room: Scratch,
    sums: Sums,
    out: NDArray,
) -> None:
    """Update the posterior of some rows, then the trust in their cells, up to `rounds` times each.

    With `rounds` 0 trust stays as it is. Non-empty `sums` are added to. A non-empty `out` takes each
    cell's residual without that cell, and its predictive variance.
    """
    for row in range(first, last):
        if cells.indptr[row] < cells.indptr[row + 1]:
            for _ in range(max(rounds, 1)):
                form = room.forms[_update_row(row, cells, rows, columns, prior, room, sums)]
                if not rounds or not _judge_cells(row, form, cells, rows, columns, prior, room, sums, out):
                    break


@bare_kernel
def _update_row(
    row: int, cells: Cells, rows: Rows, columns: Columns, prior: Prior, room: Scratch, sums: Sums
) -> int:
    """Return the likeliest component. The row's weighted mean and moments stay in `target` and `own`."""
    forms, evidence, shares, order, mean, target, gain, _, packed, own = room
    packed[:], target[:], energy, end = 0, 0, 0.0, len(evidence) - 1
    for k in range(cells.indptr[row], cells.indptr[row + 1]):
        col = cells.cols[k]
        weight = max(cells.trust[k], 0) / columns.noise[col]
        add(packed, 0, weight, columns.moments, col)
        add(target, 0, weight * cells.values[k], columns.means, col)
        energy += weight * cells.values[k] * cells.values[k]
    unpack(evidence, packed[0], target[0], order)
    evidence[end, end] += energy

    freedom, best = prior.row_dof + rows.counts[row], 0
    for part in range(len(forms)):
        for a in range(end):
            mean[0, a] = prior.means[part, a] + rows.shifts[row, a]
        log_det = condition(forms[part], evidence, prior.precisions[part], mean, gain)
        misfit = prior.row_dof + max(forms[part, end, end], 0)
        shares[part] = prior.log_weights[part] - (log_det + freedom * np.log(misfit)) / 2
        best = part if shares[part] > shares[best] else best
    peak, mass = shares[best], 0.0
    for part in range(len(forms)):
        shares[part] = np.exp(shares[part] - peak)
        mass += shares[part]

    own[:], target[:], rows.means[row] = 0, 0, 0
    for part in range(len(forms)):
        share = shares[part] / mass
        if share > 1e-9:
            mean_of(forms[part], mean)
            add(rows.means, row, share, mean, 0)
        if share > 1e-4 and len(sums.moments):
            weight = freedom / (prior.row_dof + max(forms[part, end, end], 0))
            add(target, 0, share * weight, mean, 0)
            add_moments(own[0], forms[part], mean[0], share, weight)
            add(mean, 0, -1.0, rows.shifts, row)
            add_moments(sums.components[part, 1:], forms[part], mean[0], share, weight)
            sums.components[part, 0] += share
    rows.misfits[row] = max(forms[best, end, end], 0)
    rows.scales[row] = (prior.row_dof + rows.misfits[row]) / freedom
    return best


@bare_kernel
def _judge_cells(
    row: int,
    form: NDArray,
    cells: Cells,
    rows: Rows,
    columns: Columns,
    prior: Prior,
    room: Scratch,
    sums: Sums,
    out: NDArray,
) -> bool:
    """Trust each cell by how well the others predict it. Return whether that moved the row."""
    mean, anchor, gain, doubled, at = room.mean, room.anchor, room.gain, room.packed, 0
    mean_of(form, mean)
    mean_of(form, anchor)
    for a in range(len(form)):  # its dot product with packed moments is the mean of (anchor . z)^2
        for b in range(a + 1):
            doubled[0, at + b] = 2 * mean[0, a] * mean[0, b]
        doubled[0, at + a] /= 2
        at += a + 1
    scale, misfit, freedom = rows.scales[row], rows.misfits[row], prior.row_dof + rows.counts[row]
    rows.counts[row], moved = 0, False
    for k in range(cells.indptr[row], cells.indptr[row + 1]):
        if cells.trust[k] < 0:
            continue
        col, value = cells.cols[k], np.float64(cells.values[k])
        noise, floor = columns.noise[col], columns.floors[col]
        weight, residual = cells.trust[k] / noise, value - dot(mean, 0, columns.means, col)
        covariance_times(form, columns.means, col, gain)
        row_doubt = max(dot(gain, 0, columns.means, col), 0)
        col_doubt = max(dot(doubled, 0, columns.moments, col) - dot(anchor, 0, columns.means, col) ** 2, 0)

        # Take the cell out of its row, of its column and of the row's scale.
        row_slack = max(1 - weight * row_doubt, LEAST_SLACK)
        col_slack = max(1 - weight * col_doubt / scale, 0.2)
        apart, doubt = residual / (row_slack * col_slack), row_doubt / row_slack
        others = (prior.row_dof + max(misfit - weight * residual**2 / row_slack, 0)) / (freedom - 1)
        variance = others * (noise + doubt) + col_doubt / col_slack
        if len(out):
            out[k, 0], out[k, 1] = apart, variance
        variance = max(variance, floor)

        clean = _clean_chance(apart, variance + prior.tolerance, prior)
        expected = (residual**2 + col_doubt) / scale + row_doubt
        tail = (prior.dof + 1) / (prior.dof + expected / (max(noise, floor) + prior.tolerance))
        # The chance of being clean scales a cell's gain, however small the noise is beside the doubt.
        cells.trust[k] = trust = clean * noise / (noise / tail + (1 - clean) * doubt)
        rows.counts[row] += clean
        if len(sums.moments):
            add(sums.moments, col, weight, room.own, 0)
            add(sums.targets, col, weight * value, room.target, 0)
            sums.tallies[col, 0] += trust * residual**2 / scale
            sums.tallies[col, 1] += clean * row_slack * col_slack
            sums.tallies[col, 2] += clean
            sums.tallies[col, 3] += clean * doubt
            ratio = apart**2 / variance
            place = int(min(max(0.0, (np.log(ratio + 1e-30) - LOWEST_BIN) * BINS_PER_UNIT), BINS - 1))
            sums.histogram[place, 0] += 1
            sums.histogram[place, 1] += (1 + ratio) * _outlier_density(apart, variance)

        change = trust / noise - weight
        if abs(change) * row_doubt > 0.1 * row_slack or abs(change) * residual**2 > scale:
            # The next cells are judged without this one's old pull.
            step = change / max(row_slack + trust / noise * row_doubt, LEAST_SLACK)
            add(mean, 0, step * residual, gain, 0)
            for a in range(len(form) - 1):
                add(form, a, step * gain[0, a], gain, 0)
            misfit, moved = max(misfit + step * residual**2, 0), True
    return moved


@bare_kernel
def _clean_chance(residual: float, variance: float, prior: Prior) -> float:
    """The chance that a residual comes from the t noise. `outlier_odds` holds the t density's constant."""
    thinness = min((prior.dof + 1) / 2 * np.log(1 + residual**2 / (variance * prior.dof)), 200)
    return 1 / (1 + prior.outlier_odds * np.exp(thinness) * _outlier_density(residual, variance))


@bare_kernel
def _outlier_density(residual: float, variance: float) -> float:
    """The density of an outlier's score."""
    return np.sqrt(variance) / (np.pi * OUTLIER_SCALE * (1 + (residual / OUTLIER_SCALE) ** 2))
