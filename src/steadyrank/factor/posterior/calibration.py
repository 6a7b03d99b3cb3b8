"""What a table's gaps really hold beside the model's predictions, learned column by column from cells left
out.

Robust weights pull a prediction towards a skewed column's mode, and errors are seldom symmetric. So the
predictions are corrected to be means, and intervals come from the quantiles of the errors themselves.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from steadyrank.backends.cpu.threads import parallel_map
from steadyrank.factor.column_sample import ColumnSample, line_means, line_quantiles
from steadyrank.factor.per_column import PerColumn
from steadyrank.factor.scaling import ColumnScales
from steadyrank.factor.spread import fit_spreads, spreads

SCORES = np.array([-3, -2.5, -2, -1.645, -1.3, -0.7, 0, 0.7, 1.3, 1.645, 2, 2.5, 3])
_MIDDLE, _PROBABILITIES = len(SCORES) // 2, ndtr(SCORES)
_GAUSSIAN = SCORES * np.sqrt(np.pi / 2)  # for a mean size of 1
_PRIOR_CELLS = 2.0  # beyond a quantile
_TIE_MARGIN = 0.3  # of the mean error, times the share of ties
_MOST_HARM = 2.0
_CHANCE = 6.0  # a chi-squared of two degrees of freedom exceeds it one time in twenty


class Prediction(NamedTuple):
    """Of some cells, before calibration. In column units."""

    cols: NDArray
    means: NDArray
    variances: NDArray
    scales: NDArray
    ignorance: NDArray
    """From 0 in a typical row to 1 in a row that says nothing about the column."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibration(PerColumn):
    """A cell's mean is prediction + shifts + slopes * prediction."""

    shifts: NDArray
    slopes: NDArray
    spread_below: NDArray
    spread_above: NDArray
    errors: NDArray
    """Quantiles of the errors over their spread."""
    margins: NDArray
    """Added at both ends: the errors of ties are nearly all the same, and would be missed together."""
    marginals: NDArray
    """Quantiles of the values, for rows that say nothing."""

    @classmethod
    def of(cls, sample: ColumnSample, scales: ColumnScales, correct: bool = True) -> "Calibration":
        """Unless `correct`, the predictions stay as they are."""
        cells, clean, skews = sample.cells, sample.clean, scales.skews
        at = cells.cols, cells.means, cells.variances, cells.scales
        weights = correct * clean / spreads(fit_spreads(cells, cells.residuals, clean, skews), *at)
        shifts, slopes = _bias(cells.means, cells.values - cells.means, weights)
        errors = cells.residuals - shifts[:, None] - slopes[:, None] * cells.means
        # A wall shortens one side at low levels only, so each side has its own spread.
        below, above = parallel_map(
            lambda side: fit_spreads(cells, errors, clean & side, skews), [errors <= 0, errors > 0]
        )
        margins = _TIE_MARGIN * scales.tied_shares * line_means(np.abs(errors), clean)
        errors /= np.where(errors > 0, spreads(above, *at), spreads(below, *at))
        pooled = _drawn_to(_GAUSSIAN, errors.reshape(1, -1), clean.reshape(1, -1))
        means = line_means(cells.values, clean)[:, None]
        gaussian = means + line_means(np.abs(cells.values - means), clean)[:, None] * _GAUSSIAN
        own, drawn = (
            line_quantiles(cells.values, clean, at=_PROBABILITIES),
            _drawn_to(gaussian, cells.values, clean),
        )
        # Only outwards, and a hair further: an end just inside a tied value would miss all its ties.
        outwards = np.sign(SCORES)
        return cls(
            shifts=shifts,
            slopes=slopes,
            spread_below=below,
            spread_above=above,
            errors=_drawn_to(pooled, errors, clean),
            margins=margins,
            marginals=own + outwards * (np.maximum(outwards * (drawn - own), 0) + 1e-7),
        )

    def corrected(self, means: NDArray, cols: NDArray | slice) -> NDArray:
        return means + self.shifts[cols] + self.slopes[cols] * means

    def quantile(self, cells: Prediction, probability: NDArray | float) -> NDArray:
        score = ndtri(probability)
        informed, blind = (at_score(table, cells.cols, score) for table in (self.errors, self.marginals))
        sizes = np.where(
            informed > 0, spreads(self.spread_above, *cells[:4]), spreads(self.spread_below, *cells[:4])
        )
        informed = self.corrected(cells.means, cells.cols) + sizes * informed
        informed += np.sign(score) * self.margins[cells.cols]
        return informed + cells.ignorance * (blind - informed)

    def stretched(self, factor: float) -> "Calibration":
        """With the errors that much further from their median."""
        middle = self.errors[:, _MIDDLE, None]
        return replace(self, errors=middle + factor * (self.errors - middle))


def _bias(means: NDArray, residuals: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """A line through each column's residuals, kept as far as chance does not explain it."""
    centres, masses = line_means(means, weights), weights.sum(axis=1) + 1e-300
    gaps = means - centres[:, None]
    # A column that the others hardly predict has no slope to speak of.
    scatter = line_means(gaps**2 + 0.01 * residuals**2, weights) + 1e-300
    levels, slopes = line_means(residuals, weights), line_means(gaps * residuals, weights) / scatter
    pulls = (weights * (residuals - levels[:, None] - slopes[:, None] * gaps) / masses[:, None]) ** 2
    evidence = levels**2 / (pulls.sum(axis=1) + 1e-300) + (slopes * scatter) ** 2 / (
        np.sum(pulls * gaps**2, axis=1) + 1e-300
    )
    kept = np.maximum(1 - (_CHANCE / np.maximum(evidence, _CHANCE)) ** 2, 0) * (
        np.count_nonzero(weights, axis=1) > 20
    )
    shifts, slopes = kept * (levels - slopes * centres), kept * slopes
    # A shift that is slight for the loud rows can be gross for the quiet ones.
    before, after = (
        np.sum((weights * each) ** 2, axis=1)
        for each in (residuals, residuals - shifts[:, None] - slopes[:, None] * means)
    )
    return shifts * (after < _MOST_HARM * before), slopes * (after < _MOST_HARM * before)


def _drawn_to(prior: NDArray, lines: NDArray, chosen: NDArray) -> NDArray:
    """The lines' quantiles, drawn to the prior's where few cells lie beyond them."""
    beyond = chosen.sum(axis=1, keepdims=True) * np.minimum(_PROBABILITIES, 1 - _PROBABILITIES)
    own = line_quantiles(lines, chosen, at=_PROBABILITIES)
    return np.sort((beyond * own + _PRIOR_CELLS * prior) / (beyond + _PRIOR_CELLS), axis=1)


def at_score(table: NDArray, cols: NDArray, score: NDArray) -> NDArray:
    """Interpolated between the table's normal scores, and extrapolated beyond them."""
    at = np.clip(np.searchsorted(SCORES, score) - 1, 0, len(SCORES) - 2)
    low, high = table[cols, at], table[cols, at + 1]
    return low + (high - low) * (score - SCORES[at]) / (SCORES[at + 1] - SCORES[at])
