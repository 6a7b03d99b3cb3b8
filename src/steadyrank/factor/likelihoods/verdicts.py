"""The formula by which `ShapedNoise` judges a cell."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.backends.formulas import Formula
from steadyrank.factor.likelihoods.contamination import log_falloff
from steadyrank.factor.likelihoods.likelihood import robust_sites
from steadyrank.factor.likelihoods.tails import normal_scores
from steadyrank.factor.spread import height_above_wall, spreads_at

LATEST_CUT = 4.3  # where a Gaussian's density falls to that of one outlier in some thousand cells


class Shape(NamedTuple):
    """Of the noise. The first seven are the coefficients of `factor.spread`, but for its intercept."""

    skews: NDArray
    lowest: NDArray
    highest: NDArray
    slopes: NDArray
    knees: NDArray
    bends: NDArray
    exponents: NDArray
    # For values below their predictions, and above. The intercepts include the sides' scales.
    intercepts_below: NDArray
    intercepts_above: NDArray
    heaviness_below: NDArray
    heaviness_above: NDArray
    cuts_below: NDArray
    cuts_above: NDArray
    floors: NDArray
    least_deviations: NDArray
    dof: float
    tolerance: float
    # Of the contamination.
    log_peak: float
    log_size: float
    log_deviation: float


class Verdicts(NamedTuple):
    weights: NDArray
    clean: NDArray
    scores: NDArray
    """The sizes of the normal scores."""
    slopes: NDArray
    """Of the scores, in the values."""
    contamination_odds: NDArray
    outlier_odds: NDArray
    """Both are log odds against clean noise."""


@Formula
def judge(at: Shape, *cavity: NDArray) -> Verdicts:
    """`cavity` holds the fields of a `Cavity` after its columns."""
    values, means, residuals, variances, noise, row_variances, scales = cavity
    distances, above = np.abs(residuals) + 1e-20, residuals > 0
    intercepts = np.where(above, at.intercepts_above, at.intercepts_below)
    heaviness = np.where(above, at.heaviness_above, at.heaviness_below)
    coefficients = at.skews, at.lowest, at.highest, intercepts, at.slopes, at.knees, at.bends, at.exponents
    slopes = stretch(at.skews, means, values) / spreads_at(coefficients, means, variances, scales)
    sizes = np.minimum(distances * slopes, 1e12)
    scores, slopes = normal_scores(sizes, heaviness), slopes / np.sqrt(1 + (heaviness * sizes) ** 2)

    struck = at.log_peak - log_falloff((np.log(distances) - at.log_size) / at.log_deviation)
    struck = struck + scores**2 / 2 - np.log(2 * slopes * distances + 1e-30)
    odds = np.maximum((scores**2 - np.where(above, at.cuts_above, at.cuts_below) ** 2) / 2, struck)
    by_floor = np.minimum(distances / at.least_deviations, 1e12)
    odds = np.minimum(odds, (by_floor**2 - LATEST_CUT**2) / 2)

    tolerated = np.maximum(variances, at.floors) + at.tolerance * scales
    sites = robust_sites(odds, (at.dof + 1) / (at.dof + residuals**2 / tolerated), row_variances / noise)
    return Verdicts(*sites, np.minimum(scores, by_floor), slopes, struck, odds)


def stretch(skews: NDArray, means: NDArray, values: NDArray) -> NDArray:
    """Near its wall a skewed column varies less, so a fall towards the wall is rarer than its size says."""
    return np.sqrt(np.maximum(height_above_wall(skews, means) / height_above_wall(skews, values), 1))
