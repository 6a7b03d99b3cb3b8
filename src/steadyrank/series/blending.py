"""Weigh the predictors of a gap, and size its error, by how much is known around it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use
from numpy.typing import NDArray
from scipy.special import ndtr

from steadyrank.factor.posterior.calibration import SCORES

_DISTANCES = np.array([1.5, 3.5, 12.5])
_PRIOR_CELLS = 30.0
_STEPS, _LARGEST_RATIO, _RIDGE = 6, 8.0, 10.0


class Surroundings(NamedTuple):
    """Of some gaps, in column units."""

    cols: NDArray
    predictions: NDArray
    """A line for each predictor. The first is the factor model's, from the row alone."""
    row_spreads: NDArray
    """The size of that one's error."""
    distances: NDArray
    """To the column's nearest reading, in steps."""
    far_distances: NDArray
    """To its nearest reading on the other side."""
    blank: NDArray
    """Whether nothing at all was read at that step."""
    volatilities: NDArray
    """The size of the column's changes around there."""
    levels: NDArray

    @property
    def kinds(self) -> NDArray:
        return 2 * np.searchsorted(_DISTANCES, self.distances) + self.blank


@dataclass(frozen=True, eq=False)
class Blend:
    weights: NDArray
    """Of each predictor, for each kind of gap."""
    coefficients: NDArray
    """For the logarithm of an error's size: one for each feature, then one for each column."""
    reach: float
    """The longest distance that was tried."""
    errors: NDArray
    """Quantiles of the errors over their sizes."""

    @classmethod
    def of(cls, gaps: Surroundings, values: NDArray, width: int) -> "Blend":
        misses, kinds = (gaps.predictions - values).T, gaps.kinds
        weights = np.array(
            [_weights(misses[kinds == kind], kind % 2 == 1) for kind in range(2 * len(_DISTANCES) + 2)]
        )
        errors, reach = -np.sum(misses * weights[kinds], axis=1), float(gaps.distances.max())
        features, sizes = _features(gaps, reach), np.abs(errors) + 1e-6
        centres, counts = features.mean(axis=0), np.bincount(gaps.cols, minlength=width) + _RIDGE
        features -= centres
        solver = np.linalg.inv(features.T @ features + _RIDGE * np.eye(len(centres)))
        logs = np.log(sizes + sizes.mean() / 100)
        slopes, columns = solver @ (features.T @ logs), np.zeros(width)
        level = np.log(np.mean(sizes / np.exp(features @ slopes)))
        for _ in range(_STEPS):  # a gamma regression, by turns for the features and the columns
            ratios = (
                np.minimum(sizes / np.exp(level + features @ slopes + columns[gaps.cols]), _LARGEST_RATIO) - 1
            )
            level += ratios.mean()
            slopes += (step := solver @ (features.T @ ratios))
            columns += (
                np.bincount(gaps.cols, ratios - ratios.mean() - features @ step, width) - _RIDGE * columns
            ) / counts
        quantiles = np.quantile(
            errors / np.exp(level + features @ slopes + columns[gaps.cols]), ndtr(SCORES), method="weibull"
        )
        return cls(weights, np.append(slopes, columns + level - centres @ slopes), reach, quantiles)

    def means(self, gaps: Surroundings) -> NDArray:
        return np.einsum("pn,np->n", gaps.predictions, self.weights[gaps.kinds])

    def sizes(self, gaps: Surroundings) -> NDArray:
        features = _features(gaps, self.reach)
        slopes, columns = np.split(self.coefficients, [features.shape[1]])
        return np.exp(features @ slopes + columns[gaps.cols])


def _weights(misses: NDArray, blank: bool) -> NDArray:
    """Those of least squared error that are positive and add up to 1, drawn to equal ones where cells are
    few.
    """
    count = misses.shape[1]
    prior = np.append(not blank, np.ones(count - 1)) / (count - blank)
    if not len(misses):
        return prior
    misses = np.clip(misses, *np.array([-3, 3]) * np.quantile(np.abs(misses), 0.99))
    misses = np.vstack([misses / (np.linalg.norm(misses) + 1e-30), np.ones(count)])
    found = scipy.optimize.nnls(misses, np.append(np.zeros(len(misses) - 1), 1))[0]
    return (
        found / found.sum()
        + (prior - found / found.sum()) * _PRIOR_CELLS / (_PRIOR_CELLS + len(misses)) ** 1.5
    )


def _features(gaps: Surroundings, reach: float) -> NDArray:
    near, far = (np.log(np.minimum(each, reach)) for each in (gaps.distances, gaps.far_distances))
    row, time, level = (np.log(each + 1e-3) for each in (gaps.row_spreads, gaps.volatilities, gaps.levels))
    blank = gaps.blank.astype(float)
    return np.column_stack(
        [near, near**2 / 2, far, blank, blank * near, row * (1 - blank), row * near, time, level]
    )
