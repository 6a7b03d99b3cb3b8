"""Student's t noise with the same tails in every column, and Cauchy outliers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, stdtrit

from steadyrank.backends.bin_sums import BinSums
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

    def sites(self, cells: Cavity) -> Sites:
        variances = np.maximum(cells.variances, self.floors[cells.cols])
        bases = 1 + cells.residuals * cells.residuals / (variances * self.dof)
        noise, outliers = self._log_parts(cells, variances, bases)
        return robust_sites(cells, outliers - noise, (1 + 1 / self.dof) / bases)

    def log_density(self, cells: Cavity) -> NDArray:
        variances = np.maximum(cells.variances, self.floors[cells.cols])
        bases = 1 + cells.residuals**2 / (variances * self.dof)
        return np.logaddexp(*self._log_parts(cells, variances, bases)) - np.log(variances) / 2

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
        variances = np.maximum(cells.variances, self.floors[cells.cols])
        squares = cells.residuals * cells.residuals / variances
        places = (np.log(np.maximum(squares, 1e-30)) - _LOWEST_BIN) * _BINS_PER_UNIT
        bins = np.clip(places, 0, _BINS - 1).astype(np.int64)
        sums.add("scores", _BINS, bins, fitted)
        # This product varies less within a bin than the density does.
        sums.add("outliers", _BINS, bins, fitted * (1 + squares) * _outlier_density(cells, variances))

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

    def _log_parts(self, cells: Cavity, variances: NDArray, bases: NDArray) -> tuple[NDArray, NDArray]:
        """The log densities of a score as noise and as an outlier, each with its share."""
        share = max(self.outlier_share, SETTINGS.least_outliers)
        peak = float(np.log1p(-share) - betaln(0.5, self.dof / 2) - np.log(self.dof) / 2)
        return peak - (self.dof + 1) / 2 * np.log(bases), np.log(share * _outlier_density(cells, variances))


def _outlier_density(cells: Cavity, variances: NDArray) -> NDArray:
    """Of an outlier's score."""
    scale = SETTINGS.outlier_scale
    return np.sqrt(variances) * (scale / np.pi) / (scale**2 + cells.residuals * cells.residuals)
