"""Noise with a shape of its own in each column of a table, learned from the errors of cells left out.

A residual becomes a normal score in three steps: it is stretched where the value falls towards the wall of a
skewed column, divided by the spread at its level, and passed through the tail of its side. A cell is an
outlier only if it disagrees with its row by more than such errors usually do in its column.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from steadyrank.backends.bin_sums import BinSums
from steadyrank.backends.cpu.threads import line_by_line
from steadyrank.backends.formulas import ColumnTable
from steadyrank.factor.column_sample import ColumnSample, line_means, line_medians, line_quantiles
from steadyrank.factor.likelihoods.contamination import Contamination
from steadyrank.factor.likelihoods.likelihood import Cavity, Likelihood, Sites
from steadyrank.factor.likelihoods.tails import fit_tails
from steadyrank.factor.likelihoods.verdicts import LATEST_CUT, Shape, Verdicts, judge, stretch
from steadyrank.factor.scaling import ColumnScales
from steadyrank.factor.settings import SETTINGS
from steadyrank.factor.spread import INTERCEPT, fit_spreads, spreads

_PREDICTABLE = 0.5  # the share of a value's distance from the centre that its residual stays below
_FEWEST_IN_STATE, _TIGHT, _FARTHEST_STATE = 8, 0.15, 1e6
_WITHIN_TIES, _STEPS_IN_DEVIATIONS = 0.01, 2.5
_EM_STEPS, _NEGLIGIBLE = 2, 1e-3


@dataclass(frozen=True, eq=False, kw_only=True)
class ShapedNoise(Likelihood):
    """Arrays of sides have two entries for each column: below the prediction, and above it."""

    resolutions: NDArray
    """As `floors`, for values that come in steps; but these do not hold up the noise."""
    spread: NDArray
    typical_variances: NDArray
    """Of a residual at a scale of 1, when the `spread` was last set."""
    log_side_scales: NDArray
    side_heaviness: NDArray
    side_leads: NDArray
    """How far before the latest cut the outliers begin, in normal scores."""
    contamination: Contamination
    dof: float
    tolerance: float
    """Clean cells weigh as under Student's t with `dof`, and `tolerance` added to their variance."""

    @classmethod
    def of(
        cls, sample: ColumnSample, scales: ColumnScales, noise: NDArray, dof: float, tolerance: float
    ) -> "ShapedNoise":
        cells, width = sample.cells, len(noise)
        residuals = cells.residuals * line_by_line(stretch)(
            scales.skews[:, None], cells.means, cells.values
        ).astype(np.float32)
        unexplained = _unexplained(cells.values, cells.residuals, sample.present)
        floors = scales.floors * unexplained**2
        # The errors of ties would hide how the other values scatter.
        telling = sample.present & (cells.residuals**2 > _WITHIN_TIES * floors[:, None])
        spread = fit_spreads(cells, residuals, sample.clean & telling, scales.skews)
        sizes = np.abs(residuals) / spreads(spread, cells.cols, cells.means, cells.variances, cells.scales)
        sides = np.stack([residuals <= 0, residuals > 0], axis=1) & telling[:, None]
        log_sizes, struck = np.log(np.abs(cells.residuals) + 1e-30), (sample.present & ~sample.clean) * 1.0
        contamination = Contamination.of(log_sizes, struck, sample.present)
        shares = line_means(struck, sample.present)
        struck *= (contamination.share / np.maximum(shares, contamination.share + 1e-9))[:, None]
        for _ in range(_EM_STEPS):
            weights = (sides * (1 - struck[:, None])).reshape(2 * width, -1)
            tails = fit_tails(sizes.repeat(2, axis=0), weights, sample.clean.repeat(2, axis=0))
            shaped = cls(
                noise=noise,
                floors=floors,
                resolutions=(scales.steps / _STEPS_IN_DEVIATIONS) ** 2,
                spread=spread,
                typical_variances=noise + line_means(cells.row_variances, sample.clean),
                log_side_scales=np.log(tails.scales).reshape(width, 2),
                side_heaviness=tails.heaviness.reshape(width, 2),
                side_leads=np.maximum(LATEST_CUT - tails.cuts, 0).reshape(width, 2),
                contamination=contamination,
                dof=dof,
                tolerance=tolerance,
            )
            verdicts = shaped._verdicts(cells)
            if contamination.share < _NEGLIGIBLE:
                break
            struck = expit(verdicts.contamination_odds) * telling
            contamination = Contamination.of(log_sizes, struck, sample.present)
        far = (verdicts.outlier_odds > 0) & sample.present
        errors = contamination.explains(far.sum(axis=1), sample.present.sum(axis=1))
        states = _state_variances(cells.values, sample.present, far, struck=contamination.share) * ~errors
        return replace(shaped, floors=np.maximum(floors, (unexplained == 1) * states))

    def sites(self, cells: Cavity) -> Sites:
        return Sites(*self._verdicts(cells)[:2])

    def updated(self, sums: BinSums, least_noise: NDArray) -> Self:
        """The spreads stay as they are.

        If they rose with the noise, outliers would slip in and raise it further.
        """
        updated, spread = super().updated(sums, least_noise), self.spread.copy()
        typical = updated.noise + sums["row_variance"] / np.maximum(sums["clean"], 1e-9)
        spread[:, INTERCEPT] -= np.log(typical / self.typical_variances) / 2
        return replace(updated, spread=spread, typical_variances=typical)

    def scores(self, cells: Cavity) -> NDArray:
        """Normal scores: 4 is as rare in any column as four deviations are under Gaussian noise."""
        verdicts = self._verdicts(cells)
        # A cell that the fit rejects scores as the outliers of clean data do, however heavy the tail that it
        # is in.
        rejected = (verdicts.outlier_odds > 0) * np.sqrt(
            LATEST_CUT**2 + 2 * np.clip(verdicts.outlier_odds, 0, 4)
        )
        return np.copysign(np.maximum(verdicts.scores, rejected), cells.residuals)

    def log_density(self, cells: Cavity) -> NDArray:
        verdicts, scale = self._verdicts(cells), SETTINGS.outlier_scale
        noise = np.log(verdicts.slopes) - (verdicts.scores**2 + np.log(2 * np.pi)) / 2
        share = max(self.contamination.share, SETTINGS.least_outliers)
        return np.logaddexp(noise, np.log(share * scale / np.pi / (scale**2 + cells.residuals**2)))

    def _verdicts(self, cells: Cavity) -> Verdicts:
        return Verdicts._make(judge(self._table, *cells))

    @cached_property
    def _table(self) -> ColumnTable:
        by_side = (
            self.spread[:, INTERCEPT, None] + self.log_side_scales,
            np.maximum(self.side_heaviness, 1e-2),
            LATEST_CUT - self.side_leads,
        )
        lines = np.hstack([self.spread[:, :INTERCEPT], self.spread[:, INTERCEPT + 1 :], *by_side]).T
        least = np.sqrt(np.maximum(self.floors, self.resolutions) + 1e-24)
        struck = self.contamination.log_peak, self.contamination.log_size, self.contamination.log_deviation
        return ColumnTable(Shape._make([*lines, self.floors, least, self.dof, self.tolerance, *struck]))


@line_by_line
def _unexplained(values: NDArray, residuals: NDArray, present: NDArray) -> NDArray:
    """1 for a column that the rest of the row predicts neither near its centre nor far from it; else less."""
    distances, found = np.abs(values), np.ones(len(present))
    missed, varied = np.abs(residuals) / (distances + 1e-30), present & (distances > 0)
    for part in varied & (distances <= 1), varied & (distances > 1):
        enough = part.sum(axis=1) >= _FEWEST_IN_STATE
        found[enough] = np.minimum(found, line_medians(missed, part) / _PREDICTABLE)[enough]
    return found


@line_by_line
def _state_variances(values: NDArray, present: NDArray, far: NDArray, *, struck: float) -> NDArray:
    """A floor that takes in a column's second state, such as a running pump: `far` values, many or alike."""
    floors = np.zeros(len(far))
    for side in values < 0, values > 0:
        state = far & side & (np.abs(values) < _FARTHEST_STATE)
        low, middle, high = line_quantiles(np.abs(values), state, at=[0.25, 0.5, 0.75]).T
        counts = state.sum(axis=1)
        alike = (high - low < _TIGHT * middle) & (high > low)
        many = counts >= (SETTINGS.state_share + struck) * present.sum(axis=1)
        floors = np.maximum(floors, ((counts >= _FEWEST_IN_STATE) & (alike | many)) * (high / 2) ** 2)
    return floors
