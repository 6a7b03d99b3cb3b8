"""Gaussian posteriors of a factor model's rows and columns, with robust weights on the cells.

A row is x = (factors, offset, 1) and a column is z = (factors, 1, offset), so a cell's mean is x . z.
Because the last entry of x is 1, one symmetric matrix holds a whole Gaussian as the quadratic form
x' A x. Second moments are kept packed: the lower triangle, row by row. Squares are padded to LANES.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.kernels.jit import kernel
from steadyrank.kernels.lanes import LANES, load, multiply_add, spread, store, total

BINS, BINS_PER_UNIT, LOWEST_BIN = 160, 4.0, -12.0  # a histogram of log(score ** 2)
_OUTLIER_SCALE = 4.0  # outliers are Cauchy with this scale, in column units
_LEAST_SLACK = 1e-7  # 1 - leverage, below which rounding decides


class Cells(NamedTuple):
    """CSR observations. `trust` scales a cell's precision; a negative one marks a cell held out."""

    indptr: NDArray
    cols: NDArray
    values: NDArray
    trust: NDArray


class Rows(NamedTuple):
    """`shifts` move the prior mean, `scales` multiply the variances, `counts` leave outliers out."""

    means: NDArray
    shifts: NDArray
    scales: NDArray
    counts: NDArray
    misfits: NDArray


class Columns(NamedTuple):
    """No value within a predictive variance of `floors` counts as far out."""

    means: NDArray
    moments: NDArray
    noise: NDArray
    floors: NDArray


class Prior(NamedTuple):
    """A mixture over rows. `log_weights` include each component's normalising constant."""

    log_weights: NDArray
    means: NDArray
    precisions: NDArray
    row_dof: float
    dof: float
    outlier_odds: float
    tolerance: float


class Sums(NamedTuple):
    """What a pass adds up. `tallies` holds, for each column: misfit, freedom, clean cells, row doubt.

    `components` holds each mixture component's count, then its packed moments. `histogram` holds the
    count in each bin, and the sum of (1 + score^2) times the density that an outlier would have.
    """

    moments: NDArray
    targets: NDArray
    tallies: NDArray
    components: NDArray
    histogram: NDArray


@kernel
def _add(target: NDArray, to: int, weight: float, source: NDArray, origin: int) -> None:
    scale = spread(target.dtype.type(weight))
    for lane in range(0, target.shape[1], LANES):
        store(target, to, lane, multiply_add(scale, load(source, origin, lane), load(target, to, lane)))


@kernel
def _dot(left: NDArray, i: int, right: NDArray, j: int) -> float:
    result = spread(left.dtype.type(0))
    for lane in range(0, left.shape[1], LANES):
        result = multiply_add(load(left, i, lane), load(right, j, lane), result)
    return np.float64(total(result))


@kernel
def _eliminate(form: NDArray, spare: NDArray) -> float:
    """Sweep a quadratic form in place, and return the log-determinant of its precision.

    It leaves minus the covariance, minus the mean in the last row, and the form's minimum in the corner.
    """
    size, log_det = len(form), 0.0
    for pivot in range(size - 1):
        diagonal = max(form[pivot, pivot], 1e-12)
        log_det += np.log(diagonal)
        for lane in range(form.shape[1]):
            spare[0, lane] = form[pivot, lane] / diagonal
        for row in range(size):
            factor = form[row, pivot]
            _add(form, row, -factor, spare, 0)
            form[row, pivot] = factor / diagonal
        for lane in range(form.shape[1]):
            form[pivot, lane] = spare[0, lane]
        form[pivot, pivot] = -1 / diagonal
    return log_det


@kernel
def _condition(
    form: NDArray, evidence: NDArray, precision: NDArray, centre: NDArray, spare: NDArray
) -> float:
    """Set `form` to the swept sum of the evidence and the prior whose mean is `centre[0]`."""
    last, corner = len(form) - 1, 0.0
    for row in range(last + 1):
        for lane in range(form.shape[1]):
            form[row, lane] = evidence[row, lane] + precision[row, lane]
    for row in range(last):
        pull = _dot(precision, row, centre, 0)
        form[row, last] -= pull
        form[last, row] -= pull
        corner += pull * centre[0, row]
    form[last, last] += corner
    return _eliminate(form, spare)


@kernel
def _unpack(evidence: NDArray, packed: NDArray, targets: NDArray, order: NDArray) -> None:
    """The form of sum w (x . z - y)^2 but for its constant, from sums of w z z' and w y z, reordered."""
    last, at = len(order) - 1, 0
    for a in range(last + 1):
        for b in range(a + 1):
            evidence[order[a], order[b]] = evidence[order[b], order[a]] = packed[at]
            at += 1
    for a in range(last + 1):
        evidence[last, order[a]] -= targets[a]
        evidence[order[a], last] -= targets[a]


@kernel
def _add_moments(packed: NDArray, form: NDArray, mean: NDArray, share: float, weight: float) -> None:
    """Add share * (covariance + weight * mean mean'), from a swept form."""
    at = 0
    for a in range(len(form)):
        doubt = share if a < len(form) - 1 else 0.0
        for b in range(a + 1):
            packed[at + b] += share * weight * mean[a] * mean[b] - doubt * form[a, b]
        at += a + 1


@kernel
def solve_columns(
    first: int,
    last: int,
    sums: Sums,
    precision: NDArray,
    centres: NDArray,
    means: NDArray,
    covariances: NDArray,
) -> None:
    """The posterior of some columns. The prior, `precision` and `centres`, is over (factors, offset)."""
    size = len(precision)
    order = np.arange(size)
    order[-2], order[-1] = size - 1, size - 2
    form, evidence, spare = np.zeros_like(precision), np.zeros_like(precision), np.zeros_like(precision)
    for col in range(first, last):
        _unpack(evidence, sums.moments[col], sums.targets[col], order)
        _condition(form, evidence, precision, centres[col:], spare)
        for a in range(size - 1):
            means[col, order[a]] = -form[size - 1, a]
            for b in range(size - 1):
                covariances[col, order[a], order[b]] = -form[a, b]


@kernel
def soften(first: int, last: int, cells: Cells, rows: Rows, columns: Columns) -> None:
    """Trust each cell by its distance from the present means, before the noise level can be relied on."""
    for row in range(first, last):
        start, end, level = cells.indptr[row], cells.indptr[row + 1], 0.0
        for k in range(start, end):
            residual = cells.values[k] - _dot(rows.means, row, columns.means, cells.cols[k])
            level += np.log(residual**2 + columns.noise[cells.cols[k]])
        level, rows.counts[row] = np.exp(level / max(end - start, 1)), 0
        for k in range(start, end):
            if cells.trust[k] >= 0:
                noise = columns.noise[cells.cols[k]]
                residual = cells.values[k] - _dot(rows.means, row, columns.means, cells.cols[k])
                cells.trust[k] = noise / (noise + 0.2 * (residual**2 + min(level, 4.0)))
                rows.counts[row] += 1


@kernel
def solve_rows(
    first: int,
    last: int,
    cells: Cells,
    rows: Rows,
    columns: Columns,
    prior: Prior,
    rounds: int,
    sums: Sums,
    out: NDArray,
) -> None:
    """Update the posterior of some rows, then the trust in their cells, up to `rounds` times each.

    With `rounds` 0 trust stays as it is. Non-empty `sums` are added to. A non-empty `out` takes each
    cell's residual without that cell, and its predictive variance.
    """
    parts, size, width = prior.precisions.shape
    dtype, end, learning = rows.means.dtype, size - 1, len(sums.moments) > 0
    forms, evidence = np.zeros((parts, size, width), dtype), np.zeros((size, width), dtype)
    mean, target, gain = np.zeros((1, width), dtype), np.zeros((1, width), dtype), np.zeros((1, width), dtype)
    packed = np.zeros((1, columns.moments.shape[1]), dtype)
    own, doubled = np.zeros_like(packed), np.zeros_like(packed)
    shares, order = np.zeros(parts), np.arange(size)
    for row in range(first, last):
        start, stop = cells.indptr[row], cells.indptr[row + 1]
        for _ in range(max(rounds, 1) if stop > start else 0):
            packed[:], target[:], energy = 0, 0, 0.0
            for k in range(start, stop):
                col = cells.cols[k]
                weight = max(cells.trust[k], 0) / columns.noise[col]
                _add(packed, 0, weight, columns.moments, col)
                _add(target, 0, weight * cells.values[k], columns.means, col)
                energy += weight * cells.values[k] * cells.values[k]
            _unpack(evidence, packed[0], target[0], order)
            evidence[end, end] += energy

            freedom, best = prior.row_dof + rows.counts[row], 0
            for part in range(parts):
                for a in range(end):
                    mean[0, a] = prior.means[part, a] + rows.shifts[row, a]
                log_det = _condition(forms[part], evidence, prior.precisions[part], mean, gain)
                misfit = prior.row_dof + max(forms[part, end, end], 0)
                shares[part] = prior.log_weights[part] - (log_det + freedom * np.log(misfit)) / 2
                best = part if shares[part] > shares[best] else best
            peak, mass = shares[best], 0.0
            for part in range(parts):
                shares[part] = np.exp(shares[part] - peak)
                mass += shares[part]

            own[:], target[:], rows.means[row] = 0, 0, 0
            for part in range(parts):
                share = shares[part] / mass
                if share > 1e-6:
                    weight = freedom / (prior.row_dof + max(forms[part, end, end], 0))
                    _mean_of(forms[part], mean)
                    _add(rows.means, row, share, mean, 0)
                    if learning:
                        _add(target, 0, share * weight, mean, 0)
                        _add_moments(own[0], forms[part], mean[0], share, weight)
                        for a in range(end):
                            mean[0, a] -= rows.shifts[row, a]
                        _add_moments(sums.components[part, 1:], forms[part], mean[0], share, weight)
                        sums.components[part, 0] += share
            form = forms[best]
            rows.misfits[row] = misfit = max(form[end, end], 0)
            rows.scales[row] = scale = (prior.row_dof + misfit) / freedom
            if rounds == 0:
                break

            _mean_of(form, mean)
            at = 0
            for a in range(size):  # its dot product with packed moments is the mean of (mean . z)^2
                for b in range(a + 1):
                    doubled[0, at + b] = 2 * mean[0, a] * mean[0, b]
                doubled[0, at + a] /= 2
                at += a + 1
            anchor = mean.copy()
            count = moved = 0.0
            for k in range(start, stop):
                col, value, held = cells.cols[k], np.float64(cells.values[k]), cells.trust[k] < 0
                noise = columns.noise[col]
                weight = max(cells.trust[k], 0) / noise
                _covariance_times(form, columns.means, col, gain)
                row_doubt = max(_dot(gain, 0, columns.means, col), 0)
                col_doubt = max(
                    _dot(doubled, 0, columns.moments, col) - _dot(anchor, 0, columns.means, col) ** 2, 0
                )
                residual = value - (
                    _dot(rows.means, row, columns.means, col) if held else _dot(mean, 0, columns.means, col)
                )
                row_slack = max(1 - weight * row_doubt, _LEAST_SLACK)
                col_slack = max(1 - weight * col_doubt / scale, 0.2)
                apart = residual / (row_slack * col_slack)
                others = max(misfit - weight * residual**2 / row_slack, 0) + prior.row_dof
                doubt = row_doubt / row_slack
                variance = (
                    others / max(freedom - (0 if held else 1), 1) * (noise + doubt) + col_doubt / col_slack
                )
                if len(out):
                    out[k, 0], out[k, 1] = apart, variance
                if held:
                    continue

                variance = max(variance, columns.floors[col])
                ratio = apart**2 / variance
                clean = _clean_chance(apart, variance + prior.tolerance, prior)
                expected = (residual**2 + col_doubt) / scale + row_doubt
                tail = (prior.dof + 1) / (
                    prior.dof + expected / (max(noise, columns.floors[col]) + prior.tolerance)
                )
                # Doubt about a cell scales its gain, however small the noise is beside the row's doubt.
                trust = clean * noise / (noise / tail + (1 - clean) * doubt)
                cells.trust[k] = trust
                count += clean
                if learning:
                    _add(sums.moments, col, weight, own, 0)
                    _add(sums.targets, col, weight * value, target, 0)
                    sums.tallies[col, 0] += trust * residual**2 / scale
                    sums.tallies[col, 1] += clean * row_slack * col_slack
                    sums.tallies[col, 2] += clean
                    sums.tallies[col, 3] += clean * doubt
                    place = int(min(max((np.log(ratio + 1e-30) - LOWEST_BIN) * BINS_PER_UNIT, 0), BINS - 1))
                    sums.histogram[place, 0] += 1
                    sums.histogram[place, 1] += (1 + ratio) * _outlier_density(apart, variance)

                change = trust / noise - weight
                if abs(change) * row_doubt > 0.1 * row_slack or abs(change) * residual**2 > scale:
                    # The next cells are judged without this one's old pull.
                    step = change / max(row_slack + trust / noise * row_doubt, _LEAST_SLACK)
                    _add(mean, 0, step * residual, gain, 0)
                    for a in range(end):
                        _add(form, a, step * gain[0, a], gain, 0)
                    misfit, moved = max(misfit + step * residual**2, 0), 1.0
            rows.counts[row] = count
            if not moved:
                break


@kernel
def _mean_of(form: NDArray, mean: NDArray) -> None:
    for a in range(len(form)):
        mean[0, a] = -form[len(form) - 1, a]
    mean[0, len(form) - 1] = 1


@kernel
def _covariance_times(form: NDArray, vectors: NDArray, which: int, out: NDArray) -> None:
    last = len(form) - 1
    for lane in range(0, form.shape[1], LANES):
        even = odd = spread(form.dtype.type(0))
        for a in range(0, last - 1, 2):
            even = multiply_add(spread(vectors[which, a]), load(form, a, lane), even)
            odd = multiply_add(spread(vectors[which, a + 1]), load(form, a + 1, lane), odd)
        if last % 2:
            even = multiply_add(spread(vectors[which, last - 1]), load(form, last - 1, lane), even)
        zero, minus = spread(form.dtype.type(0)), spread(form.dtype.type(-1))
        store(out, 0, lane, multiply_add(minus, even, multiply_add(minus, odd, zero)))
    out[0, last] = 0


@kernel
def _clean_chance(residual: float, variance: float, prior: Prior) -> float:
    """The chance that a residual comes from the t noise. `outlier_odds` holds the t density's constant."""
    thinness = min((prior.dof + 1) / 2 * np.log(1 + residual**2 / (variance * prior.dof)), 200)
    return 1 / (1 + prior.outlier_odds * np.exp(thinness) * _outlier_density(residual, variance))


@kernel
def _outlier_density(residual: float, variance: float) -> float:
    """The density of an outlier's score."""
    return np.sqrt(variance) / (np.pi * _OUTLIER_SCALE * (1 + (residual / _OUTLIER_SCALE) ** 2))
