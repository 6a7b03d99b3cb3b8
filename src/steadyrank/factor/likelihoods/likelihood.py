"""What a likelihood is given and what it answers.

Back ends solve only weighted Gaussians. So a likelihood looks at what the other cells predict for each cell,
and answers with the Gaussian observation that stands in for it. Its formulas are plain NumPy, which also
runs on a device's arrays. Those of every sweep are each a `Formula`, for speed.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma, ndtri

from steadyrank.backends.bin_sums import BinSums
from steadyrank.factor.cavity import Cavity
from steadyrank.factor.per_column import PerColumn
from steadyrank.factor.settings import SETTINGS

_MOST_POOLING = 1000.0  # degrees of freedom
_SURE = 27.0  # log odds beyond which a cell has no weight at all, however large its value


class Sites(NamedTuple):
    """The Gaussian stand-ins: `values`, by default the cells' own, with precision weights / noise."""

    weights: NDArray
    clean: NDArray
    """The chance that a cell is no outlier."""
    values: NDArray | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Likelihood(PerColumn, ABC):
    """Every array has an entry for each column. `noise` is the variance that a weight of 1 stands for."""

    noise: NDArray
    floors: NDArray
    """No cell is judged by a smaller variance: in a column of ties, the other values are ordinary."""

    @abstractmethod
    def sites(self, cells: Cavity) -> Sites: ...

    @abstractmethod
    def log_density(self, cells: Cavity) -> NDArray:
        """Of each value, given its cavity, with the outliers' part."""

    def scores(self, cells: Cavity) -> NDArray:
        """Signed distances from the predictions, for `threshold`."""
        return cells.residuals / np.sqrt(cells.variances)

    def quantile(self, probability: NDArray | float) -> NDArray:
        """Of a clean cell's score."""
        return ndtri(probability)

    def threshold(self, false_alarm: float) -> float:
        """The size that a clean cell's score exceeds with probability `false_alarm`."""
        return float(-self.quantile(false_alarm / 2))

    def variances(self) -> NDArray:
        """Of clean noise in each column."""
        return self.noise

    def draw(self, cols: NDArray, scales: NDArray, rng: np.random.Generator) -> NDArray:
        """Clean noise for cells in these columns, in rows of these scales."""
        return self.quantile(rng.random(len(cols))) * np.sqrt(scales * self.noise[cols])

    def tally(self, cells: Cavity, fitted: NDArray, sums: BinSums) -> None:
        """Add what `updated` needs besides "misfit" and "freedom". Cells not `fitted` are held out."""

    def updated(self, sums: BinSums, least_noise: NDArray) -> Self:
        """The parameters for the next sweep, from the sums over all cells."""
        noise = pooled_variances(sums["misfit"], sums["freedom"], least_noise)
        return replace(self, noise=np.maximum(noise, self.noise / SETTINGS.fastest_cooling))


def pooled_variances(misfit: NDArray, freedom: NDArray, least: NDArray) -> NDArray:
    """Each column's misfit / freedom, drawn to a common one as far as chance explains their differences.

    This is Smyth's (2004) moderated variance.
    """
    common = max(misfit.sum(), least.min()) / max(freedom.sum(), 1e-3)
    informed, strength = freedom >= 4, _MOST_POOLING
    if informed.sum() > 1:
        half = freedom[informed] / 2
        logs = np.log(misfit[informed] / freedom[informed] + least[informed]) + np.log(half) - digamma(half)
        centre = np.average(logs, weights=half)
        trigamma = (1 + (1 / 2 + 1 / (6 * half)) / half) / half  # its series, since SciPy's is slow
        excess = np.average((logs - centre) ** 2 - trigamma, weights=half)
        common, strength = np.exp(centre), 2 + 2 / max(excess, 2 / _MOST_POOLING)
    return np.maximum((misfit + strength * common) / (freedom + strength), least)


def robust_sites(
    outlier_log_odds: NDArray, tail_weights: NDArray, doubts: NDArray
) -> tuple[NDArray, NDArray]:
    """The weights, and the chances of being clean. `doubts` are the rows' variances over the noise.

    That chance scales a cell's pull on its row, however small its noise is beside the row's doubt.
    """
    odds = np.exp(np.clip(outlier_log_odds, -40, _SURE))
    clean = (outlier_log_odds < _SURE) / (1 + odds)
    pull = tail_weights * clean
    return pull / (1 + odds * pull * doubts), clean
