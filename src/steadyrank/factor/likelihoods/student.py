"""Student's t noise with the same tails in every column, and Cauchy outliers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, stdtrit

from steadyrank.backends.bin_sums import BinSums
from steadyrank.backends.formulas import ColumnTable, Formula
from steadyrank.factor.likelihoods.likelihood import Cavity, Likelihood, Sites, robust_sites
from steadyrank.factor.settings import SETTINGS

GAUSSIAN_DOF = 1000.0
_DOFS = np.append(np.geomspace(1, 64, 19), [150, GAUSSIAN_DOF])[:, None]
_PEAKS = np.exp(-betaln(0.5, _DOFS / 2)) / np.sqrt(_DOFS)
_MEDIAN_SQUARES = stdtrit(_DOFS, 0.75) ** 2
_BINS, _BINS_PER_UNIT, _LOWEST_BIN = 100, 3.0, -6.0  # a histogram of log(score ** 2)
_SQUARES = np.exp(_LOWEST_BIN + (np.arange(_BINS) + 0.5) / _BINS_PER_UNIT)
_EM_STEPS = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class StudentNoise(Likelihood):
    dof: float = GAUSSIAN_DOF
    outlier_share: float = 0.0
    score_scale: float = 1.0
    """What the predictive scale must be multiplied by, for the scores to follow the t distribution."""

    @cached_property
    def _table(self) -> ColumnTable:
        share = max(self.outlier_share, SETTINGS.least_outliers)
        peak = np.log1p(-share) - betaln(0.5, self.dof / 2) - np.log(self.dof) / 2
        return ColumnTable(_Parameters(self.floors, self.dof, peak, share, SETTINGS.outlier_scale))

    def sites(self, cells: Cavity) -> Sites:
        arrays = cells.residuals, cells.variances, cells.row_variances, cells.noise
        return Sites(*_sites(self._table, cells.cols, *arrays))

    def log_density(self, cells: Cavity) -> NDArray:
        at = self._table.at(cells.cols)
        variances = np.maximum(cells.variances, at.floors)
        return np.logaddexp(*_log_parts(at, cells.residuals, variances)) - np.log(variances) / 2

    def scores(self, cells: Cavity) -> NDArray:
        return cells.residuals / np.sqrt(
            np.maximum(cells.variances * self.score_scale**2, self.floors[cells.cols])
        )

    def quantile(self, probability: NDArray | float) -> NDArray:
        return stdtrit(self.dof, probability)

    def variances(self) -> NDArray:
        dof = max(self.dof, 4.0)  # heavier tails are outliers, and count as no variance
        return self.noise * dof / (dof - 2)

    def tally(self, cells: Cavity, fitted: NDArray, sums: BinSums) -> None:
        found = _tallied(self._table, cells.cols, cells.residuals, cells.variances, fitted)
        sums.add(("scores", "outliers"), _BINS, found[0].astype(np.int32), found[1:])

    def updated(self, sums: BinSums, least_noise: NDArray) -> Self:
        """The likeliest tails for the binned scores, by expectation-maximisation for each degree
        of freedom.
        """
        updated, used = super().updated(sums, least_noise), sums["scores"] > 0
        if not used.any():
            return updated
        counts, squares = sums["scores"][used], _SQUARES[used]
        outlying = sums["outliers"][used] / (counts * (1 + squares))
        median = squares[np.searchsorted(np.cumsum(counts), counts.sum() * (1 - self.outlier_share) / 2)]
        square_scales, shares = np.clip(median / _MEDIAN_SQUARES, 0.1, 10), max(self.outlier_share, 0.01)
        for _ in range(_EM_STEPS):
            bases = 1 + squares / (_DOFS * square_scales)
            clean = (1 - shares) * _PEAKS / np.sqrt(square_scales) * bases ** (-(_DOFS + 1) / 2)
            densities = clean + shares * outlying + 1e-300
            clean /= densities
            weights = clean / bases
            square_scales = np.clip(weights @ (counts * squares) / (weights @ counts + 1e-300), 0.1, 10)[
                :, None
            ]
            shares = np.clip(1 - clean @ counts / counts.sum(), 1e-6, SETTINGS.most_outliers)[:, None]
        # A slight prior for light tails decides among few scores.
        best = np.argmax(np.log(densities) @ counts - 5 / _DOFS[:, 0])
        # A noise level from few cells is itself uncertain.
        dof = min(float(_DOFS[best, 0]), max(float(sums["freedom"].sum()) / 2, 2))
        scale, share = float(np.sqrt(square_scales[best, 0])), float(np.ravel(shares)[best])
        return replace(updated, dof=dof, outlier_share=share, score_scale=scale)


class _Parameters(NamedTuple):
    floors: NDArray
    dof: float
    log_peak: float
    """Of the clean scores' density, with their share."""
    outlier_share: float
    outlier_scale: float


@Formula
def _sites(
    at: _Parameters, residuals: NDArray, variances: NDArray, row_variances: NDArray, noise: NDArray
) -> tuple[NDArray, NDArray]:
    variances = np.maximum(variances, at.floors)
    clean, outliers = _log_parts(at, residuals, variances)
    return robust_sites(
        outliers - clean, (at.dof + 1) / (at.dof + residuals**2 / variances), row_variances / noise
    )


@Formula
def _tallied(at: _Parameters, residuals: NDArray, variances: NDArray, fitted: NDArray) -> tuple[NDArray, ...]:
    """Each score's bin, its count, and its density as an outlier times what evens that out within a bin."""
    variances = np.maximum(variances, at.floors)
    squares = residuals**2 / variances
    places = (np.log(np.maximum(1e-30, squares)) - _LOWEST_BIN) * _BINS_PER_UNIT
    outlying = (1 + squares) * _outlier_density(at, residuals, variances)
    return np.clip(places, 0, _BINS - 1), fitted, fitted * outlying


def _log_parts(at: _Parameters, residuals: NDArray, variances: NDArray) -> tuple[NDArray, NDArray]:
    """The log densities of a score as noise and as an outlier, each with its share."""
    clean = at.log_peak - (at.dof + 1) / 2 * np.log(1 + residuals**2 / variances / at.dof)
    return clean, np.log(at.outlier_share * _outlier_density(at, residuals, variances))


def _outlier_density(at: _Parameters, residuals: NDArray, variances: NDArray) -> NDArray:
    """Of an outlier's score."""
    return np.sqrt(variances) * (at.outlier_scale / np.pi) / (at.outlier_scale**2 + residuals**2)
