"""Robust row and column offsets, which the low-rank part is fitted on top of."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyrank.estimate import Kind
from steadyrank.losses.cellwise import Absolute, CellLoss, Quantile, Squared
from steadyrank.observations import Observations

_ROUNDS = 10
_KAPPA = 2.0  # in robust deviations


class Offsets(NamedTuple):
    rows: NDArray
    cols: NDArray

    def removed(self, cells: Observations) -> Observations:
        values = cells.values - self.rows[cells.rows] - self.cols[cells.cols]
        return Observations(cells.rows, cells.cols, values, cells.shape)


def deviation(residuals: NDArray, least: float) -> float:
    """The median absolute residual, scaled to a Gaussian's deviation."""
    return max(1.4826 * float(np.median(np.abs(residuals))), least)


def quantile_level(loss: CellLoss | None) -> float | None:
    return loss.level if isinstance(loss, Quantile) else 0.5 if isinstance(loss, Absolute) else None


def fit_offsets(cells: Observations, kind: Kind, loss: CellLoss | None, least: float) -> Offsets:
    """Huber estimates, shrunk by a prior whose variance is learned. A table has column offsets only."""
    lines, offsets = (cells.rows, cells.cols), [np.zeros(side) for side in cells.shape]
    shrinkage, residuals, level = [5.0, 5.0 if kind == "ratings" else 1e-3], cells.values.copy(), 0.0
    for _ in range(_ROUNDS):
        kappa = np.inf if isinstance(loss, Squared) else _KAPPA * deviation(residuals, least)
        weights = 1 / np.maximum(np.abs(residuals) / kappa, 1)
        noise = np.mean((weights * residuals) ** 2)
        level += (shift := weights @ residuals / weights.sum())
        residuals -= shift
        for axis in (1, 0) if kind == "ratings" else (1,):
            support = np.bincount(lines[axis], weights, cells.shape[axis])
            sums = np.bincount(lines[axis], weights * residuals, cells.shape[axis]) + support * offsets[axis]
            updated = sums / (support + shrinkage[axis])
            residuals -= (updated - offsets[axis])[lines[axis]]
            offsets[axis] = updated
            if kind == "ratings" and noise:
                variance = np.mean((updated**2 + noise / (support + shrinkage[axis]))[support > 0])
                shrinkage[axis] = noise / variance
    if (quantile := quantile_level(loss)) is not None:
        level += np.quantile(residuals, quantile)
    return Offsets(offsets[0], offsets[1] + level)
