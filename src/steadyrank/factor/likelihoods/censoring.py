"""Censored cells under any likelihood. `limits` holds a `factor.limits.CELL` for each of the cells."""

import numpy as np
from numpy.typing import NDArray

from steadyrank.factor.likelihoods.likelihood import Cavity, Sites
from steadyrank.factor.limits import draws_beyond, moments_beyond

# All sites change at once. Without some weight on each, a column of non-detects would swing ever further.
_LEAST_INFORMATION = 0.2
_DEEPEST = 6.0  # column units past its limit; nothing else would stop a column with no value at all
_MOST_DOUBT = 1.5  # a column's doubt loosens its sites, which adds to that doubt


def nearest(cells: Cavity, limits: NDArray) -> Cavity:
    """With the value nearest to its prediction that a censored cell may have. It is judged by that."""
    at, own, gaps, deviations = _censored(cells, limits)
    residuals = gaps * (own["side"] * gaps > 0) * deviations / np.hypot(deviations, own["softness"])
    return _with_residuals(cells, at, residuals)


def drawn(cells: Cavity, limits: NDArray) -> Cavity:
    """With a draw for each censored cell. The other cells alone would show one side of the errors."""
    at, own, gaps, deviations = _censored(cells, limits)
    residuals = draws_beyond(gaps, deviations, own["side"], own["softness"], own["chance"])
    return _with_residuals(cells, at, residuals)


def censored_sites(sites: Sites, cells: Cavity, limits: NDArray) -> tuple[Sites, NDArray]:
    """Expectation propagation's sites, and as how many observations each cell counts for the noise."""
    at, own, gaps, deviations = _censored(cells, limits)
    moves, lost = moments_beyond(gaps, deviations, own["side"], own["softness"])
    held = np.maximum(lost, _LEAST_INFORMATION)
    weights, freedom = sites.weights.copy(), np.ones_like(sites.clean)
    values = np.array(cells.values if sites.values is None else sites.values)
    doubts = deviations**2 / (cells.scales[at] * cells.noise[at]) - 1
    weights[at] = np.minimum(weights[at], 1) * held / (1 + doubts * (1 - held))
    depths = own["side"] * (deviations * moves / held - gaps)
    values[at] = own["end"] + own["side"] * np.minimum(depths, _DEEPEST)
    freedom[at] = np.minimum(moves**2 * (1 / held - 1) + lost, 2)
    return Sites(weights, sites.clean, values), freedom


def _censored(cells: Cavity, limits: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    at = np.flatnonzero(limits["side"])
    own = limits[at]
    by_row = cells.scales[at] * (cells.noise[at] + cells.row_variances[at])
    variances = np.minimum(cells.variances[at], _MOST_DOUBT * by_row)
    return at, own, own["end"] - cells.means[at], np.sqrt(variances, dtype=float)


def _with_residuals(cells: Cavity, at: NDArray, own: NDArray) -> Cavity:
    values, residuals = cells.values.copy(), cells.residuals.copy()
    values[at], residuals[at] = cells.means[at] + own, own
    return cells._replace(values=values, residuals=residuals)
