"""How large a column's errors are at each level, and in rows of each scale.

    log spread = log(predictive variance) / 2 + intercept + slope * level + bend * max(level - knee, 0)
                 + exponent * log(row's scale) / 2

The level is the prediction on the column's own scale, which is logarithmic as far as the column is skewed.
The coefficients have a line for each column. A line of zeros leaves the predictive deviation as it is.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.cpu.threads import line_by_line
from steadyrank.factor.cavity import Cavity
from steadyrank.factor.column_sample import line_means

SKEW, LOWEST, HIGHEST, INTERCEPT, SLOPE, KNEE, BEND, EXPONENT = COEFFICIENTS = range(8)
_NEAREST_WALL = 0.1  # of the centre's distance from the wall that a skewed column's values stop at
# The priors' weights, in cells, for the intercept, slope, bend and exponent; levels count in deviations.
_PRIOR_CELLS = np.array([5.0, 25.0, 10.0, 10.0])
_STEPS, _LARGEST_RATIO = 4, 8.0


def height_above_wall(skews: NDArray, values: NDArray) -> NDArray:
    """As a multiple of the centre's. The wall is that of a shifted lognormal, at -1 / skew."""
    return np.maximum(1 + skews * values, _NEAREST_WALL)


def spreads(
    coefficients: NDArray, cols: NDArray, means: NDArray, variances: NDArray, scales: NDArray
) -> NDArray:
    return spreads_at([line[cols] for line in coefficients.T], means.astype(np.float32), variances, scales)


def spreads_at(
    coefficients: Sequence[NDArray], means: NDArray, variances: NDArray, scales: NDArray
) -> NDArray:
    """From each cell's own coefficients."""
    skews, lowest, highest, intercepts, slopes, knees, bends, exponents = coefficients
    levels = _levels(skews, np.minimum(np.maximum(means, lowest), highest))
    logs = (
        intercepts + slopes * levels + bends * np.maximum(levels - knees, 0) + exponents * np.log(scales) / 2
    )
    return np.sqrt(variances) * np.exp(logs)


def fit_spreads(cells: Cavity, residuals: NDArray, chosen: NDArray, skews: NDArray) -> NDArray:
    """The coefficients under which the `chosen` residuals of each line have a mean size of 1: a gamma
    regression.
    """
    clean = chosen.astype(np.float32)
    levels = _levels(skews[:, None].astype(np.float32), cells.means.astype(np.float32))
    centres = line_means(levels, clean)
    deviations = np.sqrt(line_means((levels - centres[:, None].astype(np.float32)) ** 2, clean))
    deviations += 0.1 * np.minimum(np.abs(skews), 1)  # predictions that hardly vary say nothing of a slope
    levels = (levels - centres[:, None].astype(np.float32)) / deviations[:, None].astype(np.float32)
    features = np.stack(
        [clean, levels, np.maximum(levels - 1, 0), np.log(cells.scales) / 2], 1, dtype=np.float32
    )
    features *= clean[:, None]
    sizes = np.abs(residuals) / np.sqrt(cells.variances) * clean
    gram = np.vecdot(features[:, :, None], features[:, None]) + np.diag(_PRIOR_CELLS)
    found, counts = np.zeros((len(skews), 4)), clean.sum(axis=1) + 1e-9
    found[:, 0] = np.log(line_means(sizes, clean) + 1e-3)
    for _ in range(_STEPS):
        gradient = _gradient(features, sizes, found) - _PRIOR_CELLS * (found - np.average(found, 0, counts))
        found += np.linalg.solve(gram, gradient[..., None])[..., 0]
    intercepts, slopes, bends, exponents = found.T
    slopes, bends = slopes / deviations, bends / deviations
    ends = _range_of_means(cells, chosen)
    return np.column_stack(
        [skews, *ends, intercepts - slopes * centres, slopes, centres + deviations, bends, exponents]
    )


@line_by_line
def _gradient(features: NDArray, sizes: NDArray, coefficients: NDArray) -> NDArray:
    logs = (coefficients[:, None].astype(np.float32) @ features)[:, 0]
    misses = np.minimum(sizes * np.exp(np.clip(-logs, -30, 30)), _LARGEST_RATIO) - 1
    return (features @ misses[..., None])[..., 0]


def _levels(skews: NDArray, means: NDArray) -> NDArray:
    """They rise away from the wall."""
    return np.log(height_above_wall(skews, means))


def _range_of_means(cells: Cavity, chosen: NDArray) -> tuple[NDArray, NDArray]:
    """Nothing is extrapolated beyond it."""
    means = cells.means * chosen
    return means.min(axis=1, initial=0), means.max(axis=1, initial=0)
